"""`analyze`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from regretless.analysis.actions import measure_actions
from regretless.analysis.breakdowns import GAIN, amounts_of
from regretless.analysis.comparing import Comparisons
from regretless.analysis.differences import difference
from regretless.analysis.emphasis import TimeWindow
from regretless.analysis.findings import ActionResult, Contender, Effect, Uplift
from regretless.analysis.limits import use_of
from regretless.analysis.notes import notes_on, spare_columns
from regretless.analysis.over_time import STRETCHES, Change, TimeBins
from regretless.analysis.personalizing import fit_policies, handed_over
from regretless.analysis.request import AnalysisRequest, checked
from regretless.analysis.result import Analysis
from regretless.analysis.training import train
from regretless.analysis.verdict import INCONCLUSIVE, SINGLE_ACTION, detectable_lift, rows_needed
from regretless.core.actions import Action
from regretless.core.arrays import Floats
from regretless.core.usage import Limit
from regretless.evaluation.betting import Estimate
from regretless.evaluation.measurement import CALIBRATED, PROVEN
from regretless.evaluation.wording import Style
from regretless.logs.log import Log
from regretless.policies.description import Description, describe
from regretless.policies.scoring import Boosted, Cases, ScoringPolicy

_STEPS = 4


def analyze(
    log: Log,
    *,
    control: Action | None = None,
    max_share: Mapping[Action, float] | None = None,
    budget: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    by: str | None = None,
    guardrails: Iterable[str] | None = None,
    alpha: float = 0.05,
    guaranteed: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Analysis:
    """Compare the actions, say whether choosing by context beats the best one, and give a policy.

    Args:
        log: What `read_log` returned. With no context, only the actions are compared.
        control: The action to measure the others against.
        max_share: For some actions, the largest share of rows that the policy may give them.
        budget: The most that it may spend on average, as in `{"per_decision": 0.3}`.
        at_most: For some outcomes, the highest mean that it may bring about.
        by: A column in each of whose segments to measure the policy's gain.
        guardrails: Columns of other outcomes, on which to measure it too.
        alpha: The probability that an interval misses.
        guaranteed: Hold out half the rows, and give intervals that are proven at any sample size.
        progress: Called with the steps done and their total.
    """
    request = checked(log, alpha, guaranteed, control, max_share, budget, at_most, by, guardrails)
    report = progress or (lambda done, total: None)
    compared = _compare(request, None, report)
    change = compared.change()
    over_time = compared.over_time(change.pair if change else None)
    if change and change.window:
        compared = _compare(request, change.window, report)
    analysis = _in_users_terms(compared, change, over_time)
    report(_STEPS, _STEPS)
    return analysis


def _compare(
    request: AnalysisRequest, window: TimeWindow | None, report: Callable[[int, int], None]
) -> Comparisons:
    training = train(request, window)
    report(1, _STEPS)
    stretches = STRETCHES if window else 1
    actions = measure_actions(training.estimator, request.alpha / stretches)
    report(2, _STEPS)
    if request.control not in actions.values:  # it did not run in the window
        request = request._replace(control=None)
    policies = fit_policies(request, training, actions)
    report(3, _STEPS)
    time_bins = None if window else TimeBins.of(training.rows, request.log.design.time)
    return Comparisons(request, training, actions, policies, time_bins, stretches)


def _in_users_terms(
    compared: Comparisons, change: Change | None, over_time: dict[str, Estimate]
) -> Analysis:
    """With the actions' own names, and the reward's own sign."""
    request, training, actions = compared.request, compared.training, compared.actions
    log, policies, estimator = request.log, compared.policies, training.estimator
    names, sign, best, measured = log.actions, log.objective.sign, actions.best, compared.measured
    model, bins = estimator.predictor.model, list(estimator.predictor.bins)

    always_offered = training.examples.on_offer().all(axis=0)

    def name(code: int | None) -> str | None:
        return None if code is None else names[code]

    def single(code: int) -> ActionResult:
        mean, rows = actions.values[code], int(actions.rows[code])
        value = mean.estimate(request.alpha).times(sign)
        offered = bool(always_offered[code])
        return ActionResult(rows, value, sign * mean.uncut, code not in actions.partial, offered)

    verdict, needed = INCONCLUSIVE if change and change.unsettles else compared.verdict, None
    if verdict == INCONCLUSIVE and not (change or actions.outlier):
        needed = rows_needed(len(log), compared.open_leads())
    deciding = [
        compared.between_leaders,
        *(compared.over_rivals(policies.used) if policies.used else []),
    ]
    low, high = estimator.reward_range(actions.answers)
    columns, shares = spare_columns(request), policies.shares(training)
    handed = {p: handed_over(p, request, training) for p in {policies.best_guess, policies.rule}}
    logged = actions.answers.rewards.mean
    if estimator.predictor.emphasis:
        logged = actions.values[best].value - actions.lifts[best].value
    counted = int(actions.rows.sum())
    gain, segments = compared.gain(policies.best_guess), compared.segments()
    over_control = compared.over_control
    return Analysis(
        log=log,
        verdict=verdict,
        best_action=names[best],
        singles={names[code]: single(code) for code in actions.ranked},
        leads={names[code]: lead.times(sign) for code, lead in compared.leads.items()},
        losers=[names[code] for code in compared.losers],
        control=name(request.control),
        against_control={names[code]: lift.times(sign) for code, lift in over_control.items()},
        relative_to_control={names[c]: compared.relative_to_control(c) for c in over_control},
        contenders={kind: _contender(compared, kind) for kind in policies.personalized},
        personalized=policies.kind,
        policy_kind=policies.used or SINGLE_ACTION,
        policy=handed[policies.best_guess],
        eligibility=request.eligibility,
        shares={names[code]: float(shares[code]) for code in actions.ranked if shares[code] > 1e-9},
        max_share={n: cap for n, cap in zip(names, request.caps.tolist(), strict=True) if cap < 1},
        allowed=float(policies.single.probabilities([{}])[0, best]),
        limits=_uses(compared, shares),
        reference=name(compared.reference),
        gain=gain.times(sign),
        gain_rows=round(measured[GAIN, "rows"]),
        relative_gain=compared.relative_gain(),
        outlier=actions.outlier,
        gain_without_outlier=sign * measured[GAIN, "others"].value if actions.outlier else None,
        change=change,
        over_time={label: each.times(sign) for label, each in over_time.items()},
        rule=_described(compared, handed[policies.rule]),
        rule_policy=handed[policies.rule],
        rule_gain=compared.gain(policies.rule).times(sign),
        uplift=Uplift(
            Boosted(names, bins, model.effects[-1]) if model else policies.single,
            best if request.control is None else request.control,
            sign,
        ),
        untreated=name(request.untreated),
        profit_curve={share: lift.times(sign) for share, lift in compared.curve().items()},
        by=request.by,
        segments={label: lift.times(sign) for label, lift in segments.items()},
        segment_rows={label: measured["segment", label, "rows"] for label in segments},
        outcome_effects=_effects(compared, log.objective.outcomes if log.objective.worth else ()),
        guardrail_effects=_effects(compared, request.guardrails),
        usable_context=columns.usable,
        logged=sign * logged,
        reward_range=Estimate(low, low, high).times(sign)[1:],
        capped_share=actions.answers.rows_cut / len(log),
        interval=PROVEN if any(each.method == PROVEN for each in deciding) else CALIBRATED,
        confidence=1 - request.alpha,
        training_rows=len(training.rows) if model else 0,
        held_out_rows=len(log) - len(training.rows) if training.held_out_from else counted,
        detectable_lift=detectable_lift(compared.between_leaders, request.alpha) if model else None,
        rows_needed=needed.rows if needed else None,
        rows_needed_is_more=bool(needed and needed.is_more),
        notes=notes_on(request, training, actions, measured, columns),
        style=Style.of(log, actions.values[best].estimate(request.alpha), gain),
    )


def _described(compared: Comparisons, rule: ScoringPolicy) -> Description:
    assert isinstance(rule, Cases)
    examples = compared.training.examples
    return describe(rule, examples.contexts, examples.on_offer())


def _contender(compared: Comparisons, kind: str) -> Contender:
    policy, sign = compared.policies.personalized[kind], compared.request.objective.sign
    return Contender(
        policy,
        compared.measured[kind].estimate(compared.request.alpha).times(sign),
        compared.lifts[kind].times(sign),
        sign * compared.uncut_lift(kind),
        _described(compared, policy) if isinstance(policy, Cases) else None,
        bool(policy.bins),
    )


def _effects(compared: Comparisons, outcomes: Sequence[str]) -> dict[str, Effect]:
    log, alpha, effects = compared.request.log, compared.request.alpha, {}
    for outcome in outcomes:
        measured, spread, *_ = compared.on_amounts(
            partial(amounts_of, outcome, log.objective.outcomes)
        )
        effects[outcome] = Effect(
            difference(measured[GAIN].estimate, alpha, len(outcomes)),
            measured[GAIN, "before"].value,
            measured[GAIN, "after"].value,
            {log.actions[c]: m.estimate(alpha) for c, m in measured.items() if isinstance(c, int)},
            (spread.lowest, spread.highest) == (0, 1) and spread.two_valued > 0.999,
        )
    return effects


def _uses(compared: Comparisons, shares: Floats) -> dict[Limit, Estimate]:
    objective, uses = compared.request.objective, {}
    amounts, certain = objective.uses(compared.request.log.actions)
    for at, limit in enumerate(objective.limits):
        uses[limit] = Estimate(*[float(certain[at, 0] @ shares)] * 3)
        if amounts[at].any():
            measured = compared.on_amounts(partial(use_of, objective, at)).found
            uses[limit] = measured[GAIN, "after"].estimate(compared.request.alpha)
    return uses
