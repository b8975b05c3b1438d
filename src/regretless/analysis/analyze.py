"""`analyze`."""

from collections.abc import Callable, Iterable, Mapping

from regretless.analysis.actions import measure_actions
from regretless.analysis.comparing import Comparisons
from regretless.analysis.findings import ActionResult, Contender, Uplift
from regretless.analysis.notes import notes_on
from regretless.analysis.personalizing import fit_policies
from regretless.analysis.request import checked
from regretless.analysis.result import Analysis
from regretless.analysis.training import train
from regretless.analysis.verdict import INCONCLUSIVE, detectable_lift, rows_needed
from regretless.core.actions import Action
from regretless.evaluation.betting import Estimate
from regretless.evaluation.measurement import CALIBRATED, PROVEN
from regretless.evaluation.wording import Style
from regretless.logs.log import Log
from regretless.logs.usable import candidates
from regretless.policies.description import describe
from regretless.policies.scoring import Boosted, Cases

_STEPS = 4


def analyze(
    log: Log,
    *,
    control: Action | None = None,
    max_share: Mapping[Action, float] | None = None,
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
        by: A column in each of whose segments to measure the policy's lift.
        guardrails: Columns of other outcomes, on which to measure it too.
        alpha: The probability that an interval misses.
        guaranteed: Hold out half the rows, and give intervals that are proven at any sample size.
        progress: Called with the steps done and their total.
    """
    request = checked(log, alpha, guaranteed, control, max_share, by, guardrails)
    report = progress or (lambda done, total: None)
    training = train(request)
    report(1, _STEPS)
    actions = measure_actions(training.estimator, request.alpha)
    report(2, _STEPS)
    policies = fit_policies(request, training, actions)
    report(3, _STEPS)
    analysis = _in_users_terms(Comparisons(request, training, actions, policies))
    report(4, _STEPS)
    return analysis


def _in_users_terms(compared: Comparisons) -> Analysis:
    """With the actions' own names, and the reward's own sign."""
    request, training, actions = compared.request, compared.training, compared.actions
    log, policies, estimator = request.log, compared.policies, training.estimator
    names, sign, best = log.actions, log.objective.sign, actions.best
    model, bins = estimator.predictor.model, list(estimator.predictor.bins)

    def name(code: int | None) -> str | None:
        return None if code is None else names[code]

    def single(code: int) -> ActionResult:
        measured, rows = actions.values[code], int(log.counts[code])
        value = measured.estimate(request.alpha).times(sign)
        return ActionResult(rows, value, sign * measured.uncut, code not in actions.partial)

    over_control, needed = compared.policy_over_control(), None
    if compared.verdict == INCONCLUSIVE:
        needed = rows_needed(len(log), compared.open_leads())
    deciding = [
        compared.between_leaders,
        *(compared.over_rivals(policies.used) if policies.used else []),
    ]
    low, high = estimator.reward_range(actions.answers)
    columns = candidates(log) if log.context is None else None
    shares = policies.best_guess.probabilities(training.examples.contexts).mean(axis=0)
    rule = policies.rule
    logged = actions.answers.rewards.mean
    if estimator.predictor.emphasis:
        logged = actions.values[best].value - actions.lifts[best].value
    return Analysis(
        log=log,
        verdict=compared.verdict,
        best_action=names[best],
        singles={names[code]: single(code) for code in actions.ranked},
        leads={names[code]: lead.times(sign) for code, lead in compared.leads.items()},
        losers=[names[code] for code in compared.losers],
        control=name(request.control),
        against_control={names[c]: lift.times(sign) for c, lift in compared.over_control.items()},
        relative_to_control={
            names[c]: compared.relative_to_control(c) for c in compared.over_control
        },
        policy_against_control=over_control and over_control.times(sign),
        contenders={kind: _contender(compared, kind) for kind in policies.personalized},
        personalized=policies.kind,
        policy_kind=compared.used,
        policy=policies.best_guess,
        shares={names[code]: float(shares[code]) for code in actions.ranked if shares[code] > 1e-9},
        max_share={n: cap for n, cap in zip(names, request.caps.tolist(), strict=True) if cap < 1},
        rule=describe(rule, training.examples.contexts),
        rule_policy=rule,
        rule_is_exact=rule is policies.best_guess,
        uplift=Uplift(
            Boosted(names, bins, model.effects[-1]) if model else policies.single,
            best if request.control is None else request.control,
            sign,
        ),
        untreated=name(request.untreated),
        profit_curve={share: lift.times(sign) for share, lift in compared.curve().items()},
        reference=name(compared.reference),
        by=request.by,
        segments={label: lift.times(sign) for label, lift in compared.segments().items()},
        outcomes=compared.effects(log.objective.outcomes if log.objective.worth else ()),
        guardrails=compared.effects(request.guardrails),
        usable_context=columns.usable if columns else [],
        logged=sign * logged,
        reward_range=Estimate(low, low, high).times(sign)[1:],
        capped_share=actions.answers.rows_cut / len(log),
        interval=PROVEN if any(each.method == PROVEN for each in deciding) else CALIBRATED,
        observational=log.observational,
        confidence=1 - request.alpha,
        training_rows=len(training.rows) if model else 0,
        held_out_rows=len(log) - len(training.rows) * bool(training.held_out_from),
        detectable_lift=detectable_lift(compared.between_leaders, request.alpha) if model else None,
        rows_needed=needed.rows if needed else None,
        rows_needed_is_more=bool(needed and needed.is_more),
        notes=notes_on(training, actions, compared.found, columns),
        style=Style.of(log, actions.values[best].estimate(request.alpha)),
    )


def _contender(compared: Comparisons, kind: str) -> Contender:
    policy, sign = compared.policies.personalized[kind], compared.request.log.objective.sign
    return Contender(
        policy,
        compared.value(kind).times(sign),
        compared.lift(kind).times(sign),
        sign * compared.uncut_lift(kind),
        describe(policy, compared.training.examples.contexts)
        if isinstance(policy, Cases)
        else None,
        compared.policies.varies[kind],
    )
