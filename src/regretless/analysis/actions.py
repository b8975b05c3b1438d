"""Each action's value if everyone got it, and how the actions compare."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from regretless.core.arrays import Ints, Mask
from regretless.core.errors import shown
from regretless.evaluation.estimator import Answers, Estimator
from regretless.evaluation.measurement import Measurement
from regretless.evaluation.predicted import PredictedRows
from regretless.evaluation.reward_range import RewardSums

_ENOUGH_ROWS = 30
_MOST_RIVALS, _CONTENDS_WITHIN = 8, 3.0  # standard errors of the leader


class Outlier(NamedTuple):
    """One row that makes most of an outcome's variance."""

    outcome: int
    size: float
    share: float  # of the outcome's total


@dataclass(frozen=True)
class ActionValues:
    """By each action's code. If offers change, on the rows that offered it."""

    values: dict[int, Measurement]
    lifts: dict[int, Measurement]  # over the logger
    partial: list[int]  # those that the logger could not choose in some contexts
    alpha: float
    answers: Answers

    def beats_logger(self, code: int) -> bool:
        """Allowing for the number of actions."""
        lift = self.lifts[code]
        return lift.estimate(self.alpha / len(self.lifts)).low > 0 and lift.uncut > 0

    @property
    def rows(self) -> Ints:
        """Of each action, among those that count."""
        return self.answers.found["rows"]  # type: ignore[no-any-return]

    @cached_property
    def outlier(self) -> Outlier | None:
        for outcome, sizes in self.answers.found.get("sizes", {}).items():
            share = sizes.highest / (sizes.total or 1)
            if sizes.highest**2 > sizes.squares / 2 and max(0.1, 20 / sizes.rows) < share < 1:
                return Outlier(outcome, sizes.highest, share)
        return None

    @cached_property
    def known(self) -> list[int]:
        """The actions with enough rows to be called the best, highest estimate first."""
        rows = {code: value.first.effective_rows for code, value in self.values.items()}
        enough = min(_ENOUGH_ROWS, max(rows.values()) / 3)
        codes = [code for code in rows if rows[code] >= enough]
        codes = [code for code in codes if code not in self.partial] or codes
        return sorted(codes, key=lambda code: -self.lifts[code].value)

    @cached_property
    def best(self) -> int:
        """The leader among those shown to beat the logger, else among all."""
        return next(filter(self.beats_logger, self.known), self.known[0])

    @cached_property
    def ranked(self) -> list[int]:
        everyone = sorted(self.values, key=lambda code: -self.values[code].value)
        return list(dict.fromkeys([self.best, *self.known, *everyone]))

    @property
    def rivals(self) -> list[int]:
        """The best action, and the others that might truly be."""
        best = self.values[self.best]

        def contends(code: int) -> bool:
            error = np.hypot(best.standard_error, self.values[code].standard_error)
            behind = self.lifts[self.best].value - self.lifts[code].value
            return bool(behind <= _CONTENDS_WITHIN * error)

        return list(filter(contends, self.ranked[: len(self.known)]))[:_MOST_RIVALS]


def measure_actions(estimator: Estimator, alpha: float) -> ActionValues:
    log = estimator.log
    codes = np.flatnonzero(log.counts).tolist()

    def refuse_excess(found: dict[Any, Measurement]) -> None:
        for code in codes if log.recorded_propensities else ():
            found[code].refuse_excess(f"action {shown(log.actions[code])}")

    answers = estimator.measure(partial(_each_action, codes, log.summary.binary), refuse_excess)
    codes = [code for code in codes if answers.found["rows"][code]]  # some rows may not count
    values = {code: answers.found[code] for code in codes}
    least = log.min_propensity or log.summary.smallest
    short = [code for code in codes if not log.randomized and values[code].falls_short(least)]
    lifts = {code: answers.found[code, "lift"] for code in codes}
    return ActionValues(values, lifts, short, alpha, answers)


def between_actions(
    pairs: list[tuple[int, int]], chunk: PredictedRows
) -> Iterator[tuple[Hashable, Any]]:
    """Each pair's first less its second. If offers change, also each one's mean on those rows."""
    for pair in pairs:
        (first, second), among = map(chunk.always, pair), offering(chunk, *pair)
        yield pair, chunk.compare(first, second, among)
        for code, side in zip(pair, (first, second), strict=True) if among is not None else ():
            yield (pair, code), chunk.compare(side, None, among)


def _each_action(
    codes: list[int], binary: bool, chunk: PredictedRows
) -> Iterator[tuple[Hashable, Any]]:
    for code in codes:
        side, among = chunk.always(code), offering(chunk, code)
        yield code, chunk.compare(side, None, among)
        yield (code, "lift"), chunk.compare(side, chunk.logger, among)
    counted = slice(None) if chunk.emphasis is None else chunk.emphasis > 0
    yield "rows", np.bincount(chunk.rows.actions[counted], minlength=len(chunk.rows.names))
    if not binary and chunk.rows.weights is None:
        yield "sizes", dict(enumerate(map(RewardSums.of, np.abs(chunk.rows.outcomes[counted].T))))


def offering(chunk: PredictedRows, *codes: int) -> Mask | None:
    """The rows that had all those actions on offer."""
    return None if chunk.rows.offers is None else np.asarray(chunk.offered[:, [*codes]].all(axis=1))
