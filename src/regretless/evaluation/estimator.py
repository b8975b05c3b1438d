"""Passes over a log that measure any number of comparisons at once.

One pass gives calibrated intervals. A second gives proven ones, for the comparisons that need them.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from regretless.core.errors import InputError
from regretless.core.options import Range
from regretless.evaluation.calibrated import Spread
from regretless.evaluation.comparison import Comparison
from regretless.evaluation.evidence import Evidence
from regretless.evaluation.measurement import Proof
from regretless.evaluation.predicted import PredictedRows, Predictor
from regretless.evaluation.proven import ProvenSums, scaled
from regretless.evaluation.reward_range import (
    SLICES,
    AssumedRange,
    RewardSums,
    evident_range,
    range_from_slice,
)
from regretless.logs.log import Log
from regretless.logs.rows import Rows

# For a chunk: keys, each with a comparison or else a summary that `merged` can add up.
# It must be fit to send to another process.
Questions: TypeAlias = Callable[[PredictedRows], Iterator[tuple[Hashable, Any]]]


class Answers(NamedTuple):
    found: dict[Any, Any]  # by key: a `Measurement` for a comparison, or else the total
    rewards: Spread  # in their own units
    rows: int
    rows_cut: int
    removed: float  # from the sum of the rewards, by that cutting


@dataclass
class Estimator:
    log: Log
    predictor: Predictor
    guaranteed: bool = False
    monitoring: bool = False
    reads_context: bool = False  # the questions do, whether or not the predictor does
    held: PredictedRows | None = None  # the whole log, if it is in memory already
    prepare: Callable[[Rows], Rows] | None = None  # changes each chunk first
    own_rewards: bool = True  # False if that puts another column in their place
    assumed: AssumedRange | None = None  # by the proven intervals, once there are any

    def measure(self, questions: Questions, check: Callable[[Any], None] | None = None) -> Answers:
        """`check` sees what the first pass found, and may refuse before any second one."""
        first = self._gather(partial(_first_pass, questions, self.predictor.stated_range))
        if first is None:
            raise InputError("This log cannot tell: the policy was chosen on all of its rows.")
        spread, origin = first["rewards"].spread, self.predictor.origin
        rewards = spread._replace(
            lowest=spread.lowest + origin,
            highest=spread.highest + origin,
            mean=spread.mean + origin,
        )
        if spread.lowest == spread.highest and (known := self._known_range()):
            spread = spread._replace(lowest=known[0], highest=known[1])
        found = dict(first["totals"])
        unexplained = _unexplained(spread, first["residuals"])
        for key, evidence in first["evidence"].items():
            found[key] = measured = evidence.measurement(spread, origin, self.fixed_odds)
            if measured.second is not None:
                found[key] = replace(measured, spread=unexplained)
        if check:
            check(found)
        proven = self.guaranteed or self.monitoring
        asked = [key for key in first["evidence"] if found[key].cumulants.rows]
        if unproven := {key for key in asked if proven or not found[key].trusted}:
            self.assumed = assumed = self.assumed or self._assume_range(spread)
            for key, sums in self._gather(
                partial(_second_pass, questions, unproven, assumed)
            ).items():
                found[key] = replace(found[key], proof=Proof(sums, assumed, self.monitoring))
        return Answers(
            found, rewards, int(first["rewards"].rows), int(first["cut"][0]), float(first["cut"][1])
        )

    def reward_range(self, answers: Answers) -> Range:
        """The range stated; or else the one that a proof assumed; or else that of the rewards."""
        origin, seen = self.predictor.origin, answers.rewards
        if self.predictor.stated_range:
            return self.predictor.stated_range
        if self.log.summary.binary:
            return self.log.payoff_range()
        if self.assumed:
            return self.assumed.ends[0] + origin, self.assumed.ends[1] + origin
        return seen.lowest, seen.highest

    @cached_property
    def fixed_odds(self) -> bool:
        return self.log.randomized or self.log.strata is not None

    def _known_range(self) -> Range | None:
        """Less the origin."""
        origin, known = self.predictor.origin, self.predictor.stated_range
        if known is None and self.log.summary.binary and self.own_rewards:
            known = self.log.payoff_range()
        return known and (known[0] - origin, known[1] - origin)

    def _assume_range(self, spread: Spread) -> AssumedRange:
        if known := self._known_range():
            return AssumedRange(known)
        if evident := evident_range(spread):
            return evident
        plain = replace(self.predictor, bins=(), model=None)
        slices = replace(self, predictor=plain, reads_context=False)._gather(_slices)
        return range_from_slice([slices[share] for share in SLICES], spread)

    def _gather(self, summarize: Callable[[PredictedRows], Any]) -> Any:
        if self.held is not None:
            return summarize(self.held)
        work = partial(_predict_and, summarize, self.prepare, self.predictor)
        return self.log.gather(work, self.reads_context or bool(self.predictor.bins))


def _predict_and(
    summarize: Callable[[PredictedRows], Any],
    prepare: Callable[[Rows], Rows] | None,
    predictor: Predictor,
    rows: Rows,
) -> Any:
    rows = prepare(rows) if prepare else rows
    return summarize(predictor(rows)) if len(rows) else None


def _first_pass(questions: Questions, stated: Range | None, chunk: PredictedRows) -> dict[str, Any]:
    raw = chunk.rows.rewards
    removed = None if stated is None else raw - raw.clip(*stated)
    cut = np.zeros(2) if removed is None else np.array([np.count_nonzero(removed), removed.sum()])
    found: dict[str, Any] = {"evidence": {}, "totals": {}}
    for key, asked in questions(chunk):
        if isinstance(asked, Comparison):
            found["evidence"][key] = Evidence.of_rows(asked, chunk.rewards, removed)
        else:
            found["totals"][key] = asked
    residuals = None if chunk.predicted is None else RewardSums.of(chunk.residuals)
    return {**found, "rewards": RewardSums.of(chunk.rewards), "residuals": residuals, "cut": cut}


def _unexplained(rewards: Spread, residuals: RewardSums | None) -> Spread:
    """A large reward that the context foretold does not move a difference between policies."""
    if residuals is None or rewards.two_valued > 0.999:
        return rewards
    lowest, highest, _, variance = residuals.spread
    left = Spread(rewards.mean + lowest, rewards.mean + highest, rewards.mean, variance)
    return left if variance < rewards.variance / 2 else rewards


def _second_pass(
    questions: Questions, keys: Collection[Hashable], assumed: AssumedRange, chunk: PredictedRows
) -> dict[Hashable, ProvenSums]:
    rewards, found = scaled(chunk.rewards, assumed.ends), {}
    kept = 1.0 * (chunk.rows.draws >= assumed.left_out) if assumed.left_out else None
    for key, asked in questions(chunk):
        if key in keys:
            counted = asked.emphasis
            if kept is not None:
                counted = kept if counted is None else kept * counted
            found[key] = ProvenSums.of(asked, rewards, counted)
    return found


def _slices(chunk: PredictedRows) -> dict[float, RewardSums]:
    return {share: RewardSums.of(chunk.rewards[chunk.rows.draws < share]) for share in SLICES}
