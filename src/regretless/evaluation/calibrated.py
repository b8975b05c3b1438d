"""Intervals for one look, which miss about as often as they say. docs/theory.md explains them.

Each limit is the farther of two. One is Student's, with the degrees of freedom of Welch (1947,
"The Generalization of Student's Problem"). The other allows for skewness by the cube of Wilson and
Hilferty (1931, "The Distribution of Chi-Square"), after adding half of the most extreme row that
might have been missed, much as Fay and Feuer (1997, "Confidence Intervals for Directly
Standardized Rates") add a whole one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from regretless.core.arrays import Floats
from regretless.evaluation.moments import Cumulants, Leverage

_UNSEEN_ROWS = 0.5
_FEWEST_ROWS = 2.5  # effective ones, on a side
_FEWEST_HEAVY_ROWS = 8.0  # among uneven weights
_FEWEST_HEAVY_UNITS = 5.0
_MOST_BEND = 0.25  # a little over what half a row gives alone
# Uneven weights get only this share of the error rate, if they are few or may come from a
# logger that learns: it gives up on an action after a run of bad luck.
_IF_UNEVEN, _SETTLED = 0.7, 100
_SETTLED_UNITS = 30  # degrees of freedom, where only the units' sizes are uneven
# Weights average 1. Rounded propensities move that a little; more means rows that never came up.
_ROUNDING, _STANDARD_ERRORS = 0.006, 3.7


class Spread(NamedTuple):
    """Of all the rewards, whichever action earned them."""

    lowest: float
    highest: float
    mean: float
    variance: float

    @staticmethod
    def of(rewards: Floats) -> "Spread":
        return Spread(*(float(f(rewards)) for f in (np.min, np.max, np.mean, np.var)))

    @property
    def two_valued(self) -> float:
        """The variance as a share of the most that the range allows: 1 for rewards of 0 and 1."""
        widest = (self.mean - self.lowest) * (self.highest - self.mean)
        return min(self.variance / widest, 1.0) if widest > 0 else 1.0

    def clipped(self, low: float, high: float) -> tuple[float, float]:
        """Limits on a mean, kept within an end of the range at which rewards pile up."""
        reach = math.inf if self.two_valued > 0.999 else math.sqrt(self.variance)
        if self.mean - self.lowest <= reach:
            low = max(low, self.lowest)
        if self.highest - self.mean <= reach and self.variance:
            high = min(high, self.highest)
        return low, high

    def surprises(self, own: float, other: float) -> tuple[float, float]:
        """How far below and above a policy's mean reward, `own`, its next reward might lie.

        A reward of 0 or 1 can be either under any policy. But the extremes of a measurement move
        with its mean, so the lowest belongs to the worse policy and the highest to the better.
        """
        if self.lowest == self.highest:
            return 0.0, 1.0
        below = own - (1 - self.two_valued) * max(own - other, 0) - self.lowest
        above = self.highest - own - (1 - self.two_valued) * max(other - own, 0)
        return max(below, 0.0), max(above, 0.0)


def trusted(found: Cumulants) -> bool:
    """False if the estimate rests on a few rows, or on heavy ones that have not come up."""
    weights = zip(found.mean_weights, found.mean_weight_errors, strict=True)
    return found.mean_weights[0] > 0 and not (
        any(mean and 1 - mean > max(_ROUNDING, _STANDARD_ERRORS * error) for mean, error in weights)
        or any(0 < side.rows < _FEWEST_ROWS for side in found.leverages)
        or any(s.uneven and s.heavy_rows < _FEWEST_HEAVY_ROWS for s in found.row_leverages)
    )


def calibrated_interval(
    found: Cumulants,
    spread: Spread,
    levels: tuple[float, float],
    misses: tuple[float, float],
    fixed_odds: bool,
) -> tuple[float, float]:
    """How far the limits lie below and above the estimate.

    `levels` are the two sides' mean rewards, and `misses` the probabilities of a miss at each end.
    """
    (first_down, first_up), (second_down, second_up) = (
        spread.surprises(*each) for each in (levels, levels[::-1])
    )
    correction, freedom = _welch(found.leverages)
    rows_uneven, units_uneven = (
        any(side.uneven for side in sides) for sides in (found.row_leverages, found.leverages)
    )
    shaky = units_uneven and freedom < _SETTLED_UNITS
    shaky |= units_uneven and rows_uneven and (not fixed_odds or freedom < _SETTLED)
    by_row = _imbalance(found.row_leverages)  # which a group of many units would hide
    imbalance = max(by_row, _imbalance(found.leverages))
    even, tail = max(1 - 3 * imbalance, 0), 1 - spread.two_valued
    # A small group beside a large one, such as a holdout, has missed a typical event, and not the
    # most extreme that the large one saw. That is the extreme times `two_valued`.
    lopsided = by_row if fixed_odds and all(side.squares for side in found.row_leverages) else 0.0
    first, second = (_heaviest_share(found, side) * spread.two_valued**lopsided for side in (0, 1))
    jumps = max(first * first_down, second * second_up), max(first * first_up, second * second_down)
    # A sample understates a long tail. Like groups of 0 and 1 need little allowance.
    allowance = 2 * (imbalance * (1 - lopsided) + even) * tail - 0.6 * even * (1 - tail)
    third = found.third * (1 + allowance)
    inward = lopsided * (1 - tail / 2)  # how far skewness is trusted to draw the other limit in

    def margin(sign: int, jump: float, miss: float) -> float:
        miss *= _IF_UNEVEN if shaky else 1
        student = -float(stdtrit(freedom, miss)) * math.sqrt(found.variance * correction)
        # If like groups do not differ their tails cancel, so the limit toward zero is Student's.
        kept = 1 - even * min(2 * tail, 1) * (sign * found.value < 0)
        unseen = _UNSEEN_ROWS * kept
        error = math.sqrt(found.variance * correction + unseen * jump**2)
        if not (error**3):
            return 0.0
        bend = (sign * third * kept + unseen * jump**3) / error**3 / 6
        bend = min(bend, _MOST_BEND) if bend > 0 else inward * max(bend, -_MOST_BEND / 2)
        z = bend - float(ndtri(miss))
        cube = 1 + 2 * bend * z + (2 * bend * z) ** 2 / 3
        return max(student * min(cube, 1), error * z * cube)

    return margin(-1, jumps[0], misses[0]), margin(1, jumps[1], misses[1])


def _imbalance(sides: tuple[Leverage, Leverage]) -> float:
    first, second = (side.squares for side in sides)
    return abs(first - second) / (first + second or 1)


def _heaviest_share(found: Cumulants, side: int) -> float:
    """The part of a side's estimate that its heaviest row makes, with some of its unit's others."""
    row, (total, squares, _) = found.heaviest[side], found.leverages[side]
    weight = math.sqrt(row * max(row, squares / (total or 1)))
    return weight / (found.rows * found.mean_weights[side] or 1)


def _welch(sides: tuple[Leverage, Leverage]) -> tuple[float, float]:
    """Bessel's correction to the variance, and its degrees of freedom."""
    used = [side for side in sides if side.squares]
    if not used:
        return 1.0, math.inf
    shares = np.array([side.squares for side in used]) / sum(side.squares for side in used)
    rows = np.maximum([side.rows for side in used], 2)
    # A heavy unit's rows are seldom copies of each other, so the variance rests on more than it.
    heavy = np.maximum([side.heavy_rows for side in used], np.minimum(rows, _FEWEST_HEAVY_UNITS))
    return float(shares @ (rows / (rows - 1))), float(1 / np.sum(shares**2 / (heavy - 1)))
