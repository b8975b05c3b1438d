"""How much each row counts, where not all count alike.

A log may begin as a test at fixed odds, and go on with a logger that hardly explores. The later
rows' heavy weights would drown the test. So they are weighted by their precision, as in Hadad and
others (2021, "Confidence Intervals for Policy Evaluation in Adaptive Experiments").
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regretless.core.arrays import Floats
from regretless.logs.rows import Rows

_ROUNDING = 0.015  # of a propensity
_RUN = 50  # rows in a row
_WORTH_EMPHASIS, _WORTH_KEEPING = 0.5, 0.4


@dataclass(frozen=True)
class Emphasis:
    odds: Floats  # each action's propensity in the test
    later: float  # how much another row counts, beside one of the test's

    def in_test(self, rows: Rows) -> np.ndarray:
        return np.abs(rows.probabilities / self.odds[rows.actions] - 1) <= _ROUNDING

    def __call__(self, rows: Rows) -> Floats:
        return np.where(self.in_test(rows), 1.0, self.later)


@dataclass(frozen=True)
class TimeWindow:
    """It counts only the rows on one side of a time."""

    start: float
    late: bool
    within: Callable[[Rows], Floats] | None = None

    def __call__(self, rows: Rows) -> Floats:
        inside = np.where((times_of(rows) >= self.start) == self.late, 1.0, 0.0)
        return inside * self.within(rows) if self.within else inside


def times_of(rows: Rows) -> Floats:
    assert rows.times is not None
    return rows.times


def emphasis_for(rows: Rows) -> Emphasis | None:
    """`rows` are in the log's order. None if all rows should count alike."""
    width = len(rows.names)
    tried, first = np.unique(rows.actions, return_index=True)
    if len(tried) < width or rows.offers is not None:
        return None
    for odds in (np.full(width, 1 / width), rows.probabilities[first]):
        test = Emphasis(odds, 0.0).in_test(rows)
        if abs(odds.sum() - 1) > _ROUNDING or test.all() or not _is_one_test(rows, test, odds):
            continue
        actions, weights = rows.actions[~test], 1 / rows.probabilities[~test]
        means, squares, fourths = (
            np.bincount(actions, weights**n, width) / len(actions) for n in (1, 2, 4)
        )
        precision = float(np.max(1 / odds) / squares.max())
        # Where heavy rows are missing or few, their mean square says nothing of their variance.
        heavy_rows = len(actions) * squares**2 / fourths.clip(1e-300)
        if np.all(heavy_rows >= 30) and np.all(1 - means <= 3 * np.sqrt(squares / len(actions))):
            if precision > _WORTH_EMPHASIS:
                return None
            if precision * len(actions) >= _WORTH_KEEPING * test.sum():
                return Emphasis(odds, precision)
        return Emphasis(odds, 0.0)
    return None


def _is_one_test(rows: Rows, test: np.ndarray, odds: Floats) -> bool:
    """Rows picked by their propensity are a fair test only if whole stretches of the log had it."""
    runs = np.diff(np.flatnonzero(np.diff(test, prepend=False, append=False)))[::2]
    if not len(runs) or runs[runs >= _RUN].sum() < 0.9 * test.sum():
        return False
    expected = odds * test.sum()
    counts = np.bincount(rows.actions[test], minlength=len(odds))
    # A log that is sorted by its propensities has such stretches too.
    is_sorted = any(np.all(sign * np.diff(rows.probabilities) >= 0) for sign in (1, -1))
    return not is_sorted and bool(
        np.all(np.abs(counts - expected) <= 5 * np.sqrt(expected) + 0.1 * expected)
    )
