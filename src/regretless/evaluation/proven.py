"""Intervals on a comparison that are proven at any sample size. docs/theory.md has the proof."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.options import Range
from regretless.evaluation.betting import Terms, lower_limit, open_ended, over_baselines
from regretless.evaluation.comparison import Comparison
from regretless.evaluation.grid import Grid
from regretless.evaluation.histogram import Histogram
from regretless.evaluation.units import UnitSums
from regretless.logs.summary import merged


def scaled(rewards: Floats, reward_range: Range) -> Floats:
    """Rewards cut to the range, on a scale from 0 to 1."""
    low, high = reward_range
    cut: Floats = np.clip(rewards, low, high, dtype=np.float64)
    cut -= low
    cut /= high - low
    return cut


@dataclass(frozen=True)
class ProvenSums:
    """With c the first side's weight less the second's, and r the reward scaled to [0, 1]."""

    largest: tuple[float | None, float | None]  # weight of each side; 0 if there is no second
    emphasis: float  # in total
    # Without units, grids over (c, r), or if no largest weight is known over the two bounds below.
    # With units, each one's sums of the emphasis and of c and c r, or of the two bounds.
    tables: dict[int, Grid | Histogram] | UnitSums

    @staticmethod
    def of(comparison: Comparison, rewards: Floats, counted: Floats | None) -> "ProvenSums":
        """`counted` replaces the comparison's emphasis."""
        first, second, _, units, _ = comparison
        largest = first.largest, 0.0 if second is None else second.largest
        sizes = np.ones(len(rewards)) if counted is None else counted
        at = slice(None) if counted is None else np.flatnonzero(counted)
        factors = first.weights if second is None else first.weights - second.weights
        factors, columns = factors * sizes, []
        if second is not None and largest[1] is None:
            # c r + max(-c, 0) is never negative, and is too high by the policies' distance.
            earned, offset = factors * rewards, first.distances(second) * sizes
            columns = [sign * earned + np.maximum(-sign * factors, 0) - offset for sign in (1, -1)]
        tables: dict[int, Grid | Histogram] | UnitSums
        if units is not None:
            columns = [sizes, *(columns or [factors, factors * rewards])]
            tables = UnitSums.of(units[at], *(each[at] for each in columns))
        else:
            grids = [Grid.of(each[at]) for each in columns] or [Grid.of(factors[at], rewards[at])]
            tables = dict(enumerate(grids))
        return ProvenSums(largest, float(sizes.sum()), tables)

    def __add__(self, other: "ProvenSums") -> "ProvenSums":
        tables = merged(self.tables, other.tables)
        return ProvenSums(self.largest, self.emphasis + other.emphasis, tables)

    def limits(self, misses: tuple[float, float], monitoring: bool) -> tuple[float, float]:
        """On the scale of rewards from 0 to 1."""
        (first, second), sums = self.largest, np.empty((3, 0))
        if isinstance(self.tables, UnitSums):
            sums = self.tables.table()[1]
            fill = sums[0].sum() / (largest := sums[0].max(initial=1e-300)) / max(sums.shape[1], 1)
            sums = sums / largest  # so that a unit's sum is bounded as a row is
        else:
            fill = self.emphasis / max(self.tables[0].counts.sum(), 1)

        def terms(upper: bool, baseline: float) -> Terms:
            """The upper limit is found as the lower one for 1 - r."""
            if second is None:
                grid = Grid.of(sums[1 + upper]) if sums.size else self._grid(upper)
                return Terms(grid.factors, grid.counts, 1.0)
            if sums.size:
                grid = Grid.of((sums[1] - sums[2] if upper else sums[2]) - baseline * sums[1])
                values = grid.factors
            else:
                grid = self._grid(0)
                values = grid.factors * ((1 - grid.rewards if upper else grid.rewards) - baseline)
            floor = max(baseline * (first or 0), (1 - baseline) * second)
            return Terms(values, grid.counts, floor, 0.0 if second else baseline)

        def limit(upper: bool) -> float:
            if first is None or second is None:
                mixture = [open_ended(terms(upper, 0.0))]
            else:
                mixture = over_baselines(partial(terms, upper), first + second, monitoring)
            return lower_limit(mixture, misses[upper], 0.0 if second == 0 else -1.0, fill)

        return limit(False), (second == 0) - limit(True)

    def _grid(self, index: int) -> Grid | Histogram:
        return Grid() if isinstance(self.tables, UnitSums) else self.tables[index]
