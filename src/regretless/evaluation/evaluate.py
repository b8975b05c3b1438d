"""`evaluate`."""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed, shown
from regretless.core.options import number
from regretless.evaluation.betting import Estimate
from regretless.evaluation.estimator import Estimator
from regretless.evaluation.measurement import CALIBRATED, PROVEN, Measurement, relative_lift
from regretless.evaluation.predicted import PredictedRows, Predictor
from regretless.evaluation.rankings import ranking_note, refuse_too_deep, weights_by_position
from regretless.evaluation.remembered import with_saved_objective
from regretless.evaluation.result import Diagnostics, Evaluation
from regretless.evaluation.reuse import fair_use
from regretless.evaluation.support import Support, refuse_unsupported
from regretless.evaluation.targets import Choices, Target, target_of
from regretless.evaluation.textbook import direct_sums, estimators
from regretless.evaluation.wording import Style, interval_notes
from regretless.features.column_bins import binned, choose_bins
from regretless.logs.log import Log
from regretless.logs.rows import Rows

_MODEL_ROWS, _MODEL_CELLS, _MODEL_ACTIONS = 100_000, 4_000_000, 500
_FEW_ROWS = 100
_POLICY, _AGAINST, _LIFT = "the policy", "the other policy", "the lift"
_LOGGER = "the logger"


def evaluate(
    log: Log,
    policy: Any = None,
    *,
    column: str | None = None,
    against: Any = None,
    alpha: float = 0.05,
    guaranteed: bool = False,
    monitoring: bool = False,
) -> Evaluation:
    """Estimate the mean reward that a policy would have earned on a log.

    Args:
        log: What `read_log` returned.
        policy: A learner, a fixed policy, an action's id, or a function from a context to one.
        column: In place of `policy`, the column that holds its action for each row.
        against: Another policy or action. The lift is then over that, not over the logger.
        alpha: The probability that an interval misses.
        guaranteed: Give wider intervals, which are proven at any sample size.
        monitoring: Give proven intervals that hold at every look, for a log that is still growing.
    """
    if not isinstance(log, Log):
        raise InputError(f"evaluate takes what read_log returned, not {shown(log)}.")
    alpha = number("alpha", alpha, 0, 1, strict=True)
    if monitoring and log.reward_range is None and not log.summary.binary:
        raise InputError("Monitoring needs --reward-range, so that every look uses the same one.")
    asked = {_POLICY: (policy, column)} | ({} if against is None else {_AGAINST: (against, None)})
    targets, start = {}, 0.0
    notes: list[str] = []
    for name, (each, its_column) in asked.items():
        use = fair_use(log, each, proven=guaranteed or monitoring)
        targets[name] = target_of(log, each, its_column, use.by_fold)
        log, start, notes = targets[name].log, max(start, use.start), notes + use.notes
    for each, _ in asked.values():
        log, said = with_saved_objective(log, each)
        notes += said
    predictor = Predictor.of(log)
    if (
        log.context
        and not (log.ranked or log.options.over)
        and len(log.actions) <= _MODEL_ACTIONS
        and all(t.trusted_context for t in targets.values())
    ):
        rows = log.sample(min(_MODEL_ROWS, _MODEL_CELLS / max(len(log.context), len(log.actions))))
        bins = choose_bins(rows.contexts)
        predictor = predictor.with_model(bins, binned(bins, rows.contexts), rows)
    reads_context = any(target.reads_context for target in targets.values())
    estimator = Estimator(log, predictor, bool(guaranteed), bool(monitoring), reads_context)
    needed = _needed_on_offer(log, targets.values())
    if needed:
        notes.append(f"Only the rows on which {listed(needed)} could be chosen are used.")
    estimator.prepare = partial(_usable, start, needed) if start or needed else None
    chooses = {name: (target.choose, target.most) for name, target in targets.items()}
    answers = estimator.measure(
        _Questions(chooses, log.counts > 0), partial(_refuse, log, [*asked])
    )

    found, sign = answers.found, log.objective.sign
    own: Measurement = found[_POLICY]
    low, high = estimator.reward_range(answers)
    unseen = {name: found[name, "support"].unseen for name in asked}
    value = _widened(own.estimate(alpha), unseen[_POLICY] * (high - low))
    lift = _widened(found[_LIFT].estimate(alpha), sum(unseen.values()) * (high - low))
    if missed := sum(unseen.values()):
        notes.append(
            f"The logger could not have made {100 * missed:.2g}% of the choices. The intervals "
            "allow for any reward there."
        )
    if log.ranked:
        notes.append(ranking_note(found[_POLICY, "positions"]))
    textbook = estimators(own, found["direct"], own.cumulants.rows)
    kind = "snips" if predictor.model is None else "dr"
    if (
        kind == "snips"
        and not log.ranked
        and not _balanced(own.mean_weight)
        and answers.rows >= _FEW_ROWS
    ):
        # SNIPS would give choices missing from the log the others' mean, or follow a single row.
        kind, moved = "dr", textbook["dr"] - own.uncut
        value, lift = (_moved(each, moved) for each in (value, lift))
        notes.append("The estimate shown is the doubly robust one, as the weights are uneven.")
    other = None if against is None else found[_AGAINST]

    untried = {
        *found[_POLICY, "support"].missed,
        *(log.summary.offered or ()),
    } - log.summary.chosen.keys()
    heaviest = own.cumulants.heaviest[0]
    diagnostics = Diagnostics(own.first.effective_rows, heaviest, own.mean_weight, sorted(untried))
    proven = [name for name in (*asked, _LIFT) if found[name].method == PROVEN]
    return Evaluation(
        answers.rows,
        *value.times(sign),
        lift=lift.times(sign),
        relative_lift=other and relative_lift(found[_LIFT], own, other, alpha, sign),
        against=other and other.estimate(alpha).times(sign),
        logged=sign * (found[_LOGGER].value if _LOGGER in found else answers.rewards.mean),
        estimators={name: sign * each for name, each in textbook.items()},
        estimator=kind,
        interval=PROVEN if proven else CALIBRATED,
        reward_range=Estimate(low, low, high).times(sign)[1:],
        capped=answers.rows_cut > 0,
        capped_share=answers.rows_cut / answers.rows,
        uncut={"value": sign * own.uncut, "lift": sign * found[_LIFT].uncut},
        observational=log.observational,
        confidence=1 - alpha,
        monitoring=monitoring,
        minimize=sign < 0,
        diagnostics=diagnostics,
        notes=[
            *log.notes,
            *_weight_notes(diagnostics, answers.rows),
            *notes,
            *interval_notes(estimator, answers, proven),
        ],
        style=Style.of(log, value, lift),
    )


@dataclass(frozen=True)
class _Questions:
    policies: dict[str, tuple[Callable[[Rows], Choices], Floats]]
    tried: np.ndarray  # for each action, whether any row has it

    def __call__(self, chunk: PredictedRows) -> Iterator[tuple[Hashable, Any]]:
        sides = {}
        for name, (choose, most) in self.policies.items():
            choices = choose(chunk.rows)
            sides[name] = side = chunk.drawing(choices.probabilities, most)
            yield name, chunk.compare(side, None)
            yield (name, "support"), Support.of(chunk.rows, choices, side.weights, self.tried)
            if chunk.rows.positions is not None:
                yield (name, "positions"), weights_by_position(chunk.rows, side.weights)
            if name == _POLICY:
                yield "direct", direct_sums(chunk, choices.probabilities, side)
        if chunk.emphasis is not None:
            yield _LOGGER, chunk.compare(chunk.logger, None)
        yield _LIFT, chunk.compare(sides[_POLICY], sides.get(_AGAINST) or chunk.logger)


def _refuse(log: Log, names: list[str], found: dict[Any, Any]) -> None:
    for name in names:
        refuse_too_deep(name, found[name, "positions"] if log.ranked else {})
        refuse_unsupported(log, name, found[name], found[name, "support"])
        if log.recorded_propensities:
            found[name].refuse_excess(name)


def _needed_on_offer(log: Log, targets: Collection[Target]) -> list[str]:
    """The action of each policy that has only one, in a test whose arms ran at different times."""
    compares = len(targets) > 1 or log.options.randomized
    if log.own_contexts or log.summary.offered is None or not compares:
        return []
    return [log.actions[t.most.argmax()] for t in targets if np.count_nonzero(t.most) == 1]


def _usable(start: float, needed: list[str], rows: Rows) -> Rows:
    offered = rows.on_offer()[:, [rows.names.index(name) for name in needed]].all(axis=1)
    return rows.where((rows.draws >= start) & offered)


def _widened(estimate: Estimate, slack: float) -> Estimate:
    return Estimate(estimate.value, estimate.low - slack, estimate.high + slack)


def _moved(estimate: Estimate, by: float) -> Estimate:
    return estimate._replace(value=min(max(estimate.value + by, estimate.low), estimate.high))


def _balanced(mean_weight: float) -> bool:
    return 0.8 < mean_weight < 1.25


def _weight_notes(found: Diagnostics, rows: float) -> list[str]:
    notes = [
        f"Effective sample size: for this policy, the {rows:,.0f} rows are worth about "
        f"{found.effective_rows:,.0f}"
        + (", too few to say much." if found.effective_rows < _FEW_ROWS else "."),
        f"Weights: the largest is {found.largest_weight:,.5g} and the mean is "
        f"{found.mean_weight:.3g}"
        + (
            ", near 1 as it should be."
            if _balanced(found.mean_weight)
            else ". It should be near 1: the log is short of rare actions, a few rows dominate, or "
            "the propensities are wrong. Go by the interval."
        ),
    ]
    if found.untried_actions:
        notes.append(f"The logger never tried {listed(found.untried_actions)}.")
    return notes
