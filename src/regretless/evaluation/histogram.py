"""Any number of weighted rewards in a small table, with no need to know the rewards' range."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.arrays import Floats
from regretless.core.options import Range

_ROWS, _UNUSUAL = 100, 20  # needed for a range: rows, and rewards other than the median
# How far past the rest a reward may lie, in spans, and be no outlier; and if alone, no mistake.
_FENCE, _FAR_FENCE = 2.0, 20.0


@dataclass(frozen=True)
class Histogram:
    """Rows whose two weights are as far apart, and whose rewards as far from the median, to within
    a quarter or so, are held as their means and count."""

    cells: Floats = field(default_factory=lambda: np.empty((4, 0)))  # in the order of `of`

    @staticmethod
    def of(
        rewards: Floats, first: ArrayLike = 0, second: ArrayLike = 0, counts: ArrayLike = 1
    ) -> "Histogram":
        if not len(rewards):
            return Histogram()
        *columns, sizes = np.broadcast_arrays(rewards, first, second, counts)
        apart = rewards - _ranked(rewards, sizes, [sizes.sum() / 2])[0]
        factors = columns[1] - columns[2]
        across = np.sign(factors) * np.round(2.5 * np.log2(1 + 32 * abs(factors)))
        up = np.sign(apart) * np.round(3 * (np.log2(abs(apart) + 2.0**-1000) + 1001))
        _, member, cell = np.unique(across * 2**14 + up, return_index=True, return_inverse=True)
        totals = np.bincount(cell, sizes)
        # Means are taken about one member, so that equal values stay as they are.
        means = [
            each[member] + np.bincount(cell, sizes * (each - each[member][cell])) / totals
            for each in columns
        ]
        return Histogram(np.array([*means, totals]))

    @property
    def rewards(self) -> Floats:
        return self.cells[0]  # type: ignore[no-any-return]

    @property
    def factors(self) -> Floats:
        """The first side's weight less the second's."""
        return self.cells[1] - self.cells[2]  # type: ignore[no-any-return]

    @property
    def counts(self) -> Floats:
        return self.cells[3]  # type: ignore[no-any-return]

    @property
    def rows(self) -> float:
        return float(self.counts.sum())

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram.of(*np.hstack([self.cells, other.cells]))

    def halved(self) -> "Histogram":
        return Histogram((self.cells * [[1], [1], [1], [0.5]])[:, self.counts > 0.1])

    def usual_range(self) -> Range | None:
        """The lowest and highest reward, outliers aside; None until there are enough to tell.

        A reward is an outlier if it lies far beyond all but a few of the others. The few grow as
        the square root of the rows, so that rare large sales are not taken for outliers for long.
        """
        rewards, counts = self.rewards, self.counts
        if (rows := self.rows) < _ROWS:
            return None
        unusual = counts[rewards != _ranked(rewards, counts, [rows / 2])[0]].sum()
        if unusual < _UNUSUAL:
            return None
        few = math.floor(min(1 + math.sqrt(rows) / 10, unusual / _UNUSUAL))
        return self._fenced(_ranked(rewards, counts, [few + 0.5, rows - few - 0.5]), _FENCE)

    def full_range(self, at_least: Range | None) -> Range:
        """That of all the rewards, unless a single one lies so far out that it may be a mistake."""
        ranks = [min(1.5, self.rows / 2), max(self.rows - 1.5, self.rows / 2)]
        others = np.append(_ranked(self.rewards, self.counts, ranks), at_least or [])
        return self._fenced(others, _FAR_FENCE)

    def _fenced(self, core: Floats, fence: float) -> Range:
        room, rewards = fence * np.ptp(core), self.rewards
        near = rewards[(core.min() - room <= rewards) & (rewards <= core.max() + room)]
        return float(near.min(initial=core.min())), float(near.max(initial=core.max()))


def _ranked(values: Floats, counts: Floats, ranks: list[float]) -> Floats:
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(counts[order]), ranks)]]
