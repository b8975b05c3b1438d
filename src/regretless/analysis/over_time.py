"""A lead in each period of the log, and whether it changed along the way.

One change is looked for, at the likeliest place. It must stand out from how much the lead moves
between periods anyway, so that a weekly cycle in a large log does not pass for one.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from regretless.analysis.actions import offering
from regretless.analysis.differences import Difference, difference
from regretless.analysis.emphasis import TimeWindow, times_of
from regretless.analysis.questions import Asked, both
from regretless.core.arrays import Floats, Ints
from regretless.evaluation.comparison import Comparison, Side
from regretless.evaluation.estimator import Estimator
from regretless.evaluation.evidence import Evidence
from regretless.evaluation.measurement import Measurement
from regretless.evaluation.predicted import PredictedRows
from regretless.logs.design import DAY, HOUR
from regretless.logs.rows import Rows

STRETCHES = 2  # either might have been the one to count, so their intervals allow for both
_LENGTHS = (60, 600, HOUR, 6 * HOUR, *(days * DAY for days in (1, 2, 7, 28, 91, 364)))
_STEPS = {DAY: "day", HOUR: "hour", 60: "minute"}
_EARLIEST = 365 * DAY  # smaller numbers are not seconds since 1970
_MOST_PERIODS, _FEWEST_ROWS = 31, 30  # of each action, on average
_FALSE_ALARMS, _IF_EXPECTED = 0.01, 0.03
_MUCH_RARER = 0.75  # of the earlier mean
_PROBABLY, _CLEARLY = 2.5, 4.0  # standard errors


@dataclass(frozen=True)
class TimeBins:
    starts: Floats  # in seconds since 1970
    end: float
    step: float  # of the clock that labels them: a day, an hour or a minute
    numbered: str | None  # the column, if it holds no times but numbers, as of weeks

    @staticmethod
    def of(rows: Rows, column: str | None) -> "TimeBins | None":
        if rows.times is None:
            return None
        times = rows.times[np.isfinite(rows.times)]
        span, shortest = np.ptp(times), DAY if not (times % DAY).any() else 0
        fitting = (each for each in _LENGTHS if each >= shortest and span < each * _MOST_PERIODS)
        length = next(fitting, math.ceil(span / _MOST_PERIODS / DAY) * DAY)
        step = max(step for step in _STEPS if step <= length)
        if numbered := column if times.max() < _EARLIEST else None:
            length, step = span // _MOST_PERIODS + 1, 1
        first, end = times.min() // step * step, (times.max() // step + 1) * step
        counts = np.bincount(((times - first) // length).astype(np.int64))
        starts, held, fewest = [], math.inf, _FEWEST_ROWS * len(rows.names)
        for period in np.flatnonzero(counts):
            if held >= fewest and counts[period:].sum() >= fewest:
                starts.append(first + period * length)
                held = 0
            held += counts[period]
        return TimeBins(np.array(starts), end, step, numbered) if len(starts) > 1 else None

    def label(self, period: int) -> str:
        if self.numbered:
            return f"{self.numbered} {self.starts[period]:.0f}"
        form = "%Y-%m-%d" if self.step == DAY else "%Y-%m-%d %H:%M"
        return datetime.fromtimestamp(self.starts[period], UTC).strftime(form)

    def since(self, period: int) -> str:
        """The time from that period's start to the end of the log."""
        if self.numbered:
            return f"the rows from {self.label(period)} on"
        count, name = round((self.end - self.starts[period]) / self.step), _STEPS[self.step]
        return f"the last {name}" if count == 1 else f"the last {count:,} {name}s"

    def compare(self, key: Any, chunk: PredictedRows, whole: Comparison) -> Asked:
        """Each period's rows are taken apart, so that all periods cost as much as one pass."""
        periods = self._of(chunk.rows)
        ends = np.cumsum(np.bincount(periods))
        for period, at in enumerate(np.split(np.argsort(periods, kind="stable"), ends[:-1])):
            if len(at):
                first, second = (Side(*_rows_of(side[:2], at)) for side in whole[:2])  # type: ignore[index]
                part = Comparison(first, second, *_rows_of(whole[2:], at))
                yield (key, "period", period), Evidence.of_rows(part, chunk.rewards[at])

    def between_actions(self, pairs: list[tuple[int, int]], chunk: PredictedRows) -> Asked:
        """Each pair's lead, and the sums of each one's outcomes."""
        periods, sizes = self._of(chunk.rows), np.abs(chunk.rows.outcomes).sum(axis=1)
        for pair in pairs:
            (first, second), among = map(chunk.always, pair), offering(chunk, *pair)
            yield from self.compare(pair, chunk, chunk.compare(first, second, among))
            for code in pair:
                at = np.flatnonzero(both(chunk.rows.actions == code, among))
                total = partial(np.bincount, periods[at], minlength=len(self.starts))
                sums = [total(sizes[at] ** power) for power in range(3)]
                yield (pair, code, "sizes"), np.array(sums, np.float64)

    def _of(self, rows: Rows) -> np.ndarray:
        return self.starts[1:].searchsorted(times_of(rows), "right").astype(np.uint8)

    def series(self, key: Any, measured: dict[Any, Any]) -> dict[int, Measurement]:
        """In the periods that have rows of both sides."""
        whole = measured[key]
        parts = {at: measured.get((key, "period", at)) for at in range(len(self.starts))}
        return {
            at: part.measurement(whole.spread, whole.origin, whole.fixed_odds)
            for at, part in parts.items()
            if part and part.sides[:, 0].all()
        }


def _rows_of(columns: Iterable[Any], at: Ints) -> list[Any]:
    return [None if column is None else column[at] for column in columns]


class Change(NamedTuple):
    """Of one action's lead over another. The first led early, or else late."""

    pair: tuple[int, int]
    time_bins: TimeBins
    period: int  # the first of the late ones
    early: Difference
    late: Difference
    late_share: float  # of the rows
    unripe: bool  # outcomes are much rarer late, as if some had yet to come

    @property
    def window(self) -> TimeWindow | None:
        """The rows that say most about what will happen next, if those are not all."""
        early, late = self.early.direction, self.late.direction
        enough = self.late_share >= (0.5 if not early else 0 if late else 0.25)
        if self.unripe or (enough and early != late):
            return TimeWindow(float(self.time_bins.starts[self.period]), not self.unripe)
        return None

    @property
    def unsettles(self) -> bool:
        """Whether a lead rests on late rows that are too few, or too young, to go by."""
        if self.unripe:
            return self.late.direction * (self.late.value / 2 - self.early.value) > 0
        return self.late.direction not in (0, self.early.direction) and self.late_share < 0.5


def find_change(
    estimator: Estimator,
    time_bins: TimeBins,
    pairs: list[tuple[int, int]],
    measured: dict[Any, Any],
    alpha: float,
) -> Change | None:
    """`measured` has the answers to `TimeBins.between_actions`."""
    series, scanned = {pair: time_bins.series(pair, measured) for pair in pairs}, []
    for pair, leads in series.items():
        for period in [*leads][1:]:
            falls = [_fall(measured[pair, code, "sizes"], period) for code in pair]
            # Where outcomes clearly thin out, a change is expected, and needs less proof.
            expected = max(falls) > _CLEARLY
            miss = _IF_EXPECTED if expected else _FALSE_ALARMS / len(pairs) / (len(leads) - 1)
            z, dispersion = _scan(leads, period)
            if z > -ndtri(miss / 2):
                scanned.append((z, pair, period, miss, dispersion, falls))
    if not scanned:
        return None
    _, pair, period, miss, dispersion, falls = max(scanned)
    # Periods may share units, and have few events, so the two stretches are measured afresh.
    stretches = estimator.measure(partial(_stretches, pair, time_bins.starts[period])).found
    lower, higher = sorted(each.estimate(miss) for each in stretches.values())
    margin = math.hypot(lower.high - lower.value, higher.value - higher.low) * dispersion**0.5
    early, late = (difference(stretches[late].estimate, alpha, STRETCHES) for late in (False, True))
    if higher.value - lower.value <= margin or not (sign := early.direction or late.direction):
        return None
    early, late = early.times(sign), late.times(sign)
    unripe = (max if late.value > early.value else min)(falls) > _PROBABLY
    rows = [stretches[late].cumulants.rows for late in (False, True)]
    pair = pair if sign > 0 else (pair[1], pair[0])
    return Change(pair, time_bins, period, early, late, rows[1] / sum(rows), unripe)


def _scan(leads: dict[int, Measurement], split: int) -> tuple[float, float]:
    """The change at that period in standard errors, and by how much the lead's own movement
    raises their square."""
    table = np.array([[m.value, m.cumulants.variance, m.cumulants.rows] for m in leads.values()])
    late, means, variance, squares = np.array([*leads]) >= split, [], 0.0, 0.0
    for values, variances, rows in (table[~late].T, table[late].T):
        means.append(np.average(values, weights=rows))
        variance += (own := variances @ rows**2 / rows.sum() ** 2)
        squares += rows @ (values - means[-1]) ** 2 / (own * rows.sum() or math.inf)
    dispersion = max(squares / max(len(leads) - 2, 1), 1.0)
    return abs(means[1] - means[0]) / math.sqrt(variance * dispersion or 1e-300), dispersion


def _stretches(pair: tuple[int, int], start: float, chunk: PredictedRows) -> Asked:
    first, second = map(chunk.always, pair)
    for late in (False, True):
        among = both((times_of(chunk.rows) >= start) == late, offering(chunk, *pair))
        yield late, chunk.compare(first, second, among)


def _fall(sizes: Floats, split: int) -> float:
    """In standard errors, if it is a large one. `sizes` has each period's rows, sum and squares."""
    early = sizes[:, :split][:, sizes[0, :split] > 0]
    rows, totals, squares = np.column_stack([early.sum(axis=1), sizes[:, split:].sum(axis=1)])
    before, after = means = totals / rows.clip(1)
    if after >= _MUCH_RARER * before or not rows[1]:
        return 0.0
    variances = squares / rows - means**2
    # The late periods may differ from the early ones as much as those do from each other.
    between = early[0] @ (early[1] / early[0] - before) ** 2 / max(len(early[0]) - 1, 1)
    variances += max(between - variances[0], 0)
    return float((before - after) / math.sqrt((variances / rows).sum() or 1e-300))
