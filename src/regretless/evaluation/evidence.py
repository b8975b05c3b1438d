"""The mergeable summary behind every lift: that of a log, of a campaign and of the service.

A weight is a policy's probability of the logged action over the logger's. Each side's mean reward
is self-normalized, and one unit's rows are summed before their variance is taken.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit
from xxhash import xxh3_64_intdigest

from regretless.core.arrays import Floats, Ints
from regretless.core.errors import InputError
from regretless.core.limits import MAX_MAGNITUDE
from regretless.core.options import Range, number, read_range
from regretless.evaluation.betting import Estimate, around
from regretless.evaluation.calibrated import Spread
from regretless.evaluation.comparison import Comparison, Side
from regretless.evaluation.grid import MAX_FACTOR
from regretless.evaluation.histogram import Histogram
from regretless.evaluation.measurement import Measurement, WeightedSums
from regretless.evaluation.moments import GROUPS, Moments
from regretless.evaluation.proven import ProvenSums
from regretless.logs.summary import merged

_TUNED_FOR = 500  # rows: the boundary for units is tightest at some multiples of this
_UNSEEN = 1 / 3  # of the rewards' standard deviation


@dataclass(frozen=True)
class Evidence:
    """Two policies on the same rows. Start with `Evidence()`, then `+= Evidence.of(...)`.

    The service stores it under these fields' names, and those of the records inside it.
    """

    reward_range: Range | None = None  # a reward outside it counts as its nearer end
    moments: Moments | None = None
    sides: Floats | None = None  # a row of `WeightedSums` for each
    histogram: Histogram = field(default_factory=Histogram)  # to bet on, where no second pass can

    def __post_init__(self) -> None:
        if self.reward_range and self.reward_range[0] > self.reward_range[1]:
            raise InputError("reward_range is two numbers, the lower first.")

    @staticmethod
    def of(
        weights: ArrayLike,
        rewards: ArrayLike,
        reward_range: Range | None = None,
        *,
        against: ArrayLike | None = None,
        units: ArrayLike | None = None,
    ) -> "Evidence":
        """`against` has another policy's weights, in place of the logger's."""
        earned, first, second = _checked(
            rewards, weights, np.ones(np.shape(rewards)) if against is None else against
        )
        ends = reward_range and read_range(reward_range)
        earned = earned.clip(*ends) if ends else earned
        comparison = Comparison(Side(first), Side(second), earned, hashed(units, len(earned)))
        histogram = Histogram.of(earned, first, second)
        return replace(Evidence.of_rows(comparison, earned), reward_range=ends, histogram=histogram)

    @staticmethod
    def of_holdout(
        held: ArrayLike,
        rewards: ArrayLike,
        units: ArrayLike | None = None,
        strata: Ints | None = None,
    ) -> "Evidence":
        """The other rows against those held out at random, within strata numbered from 0."""
        earned, control = _checked(rewards, held)
        strata = np.zeros(len(earned), np.int64) if strata is None else strata
        controls, treated = np.bincount(strata, control), np.bincount(strata, 1 - control)
        if not (len(earned) and controls.all() and treated.all()):
            raise InputError("Some rows must be held out, and some not.")
        scale = len(earned) / treated.sum()
        first, second = scale * (1 - control), scale * control * (treated / controls)[strata]
        residuals = earned - (np.bincount(strata, control * earned) / controls)[strata]
        if (freedom := controls.sum() - len(controls)) > 0:  # each stratum's mean took up one row
            residuals[control > 0] *= math.sqrt((controls.sum() - 1) / freedom)
        comparison = Comparison(Side(first), Side(second), residuals, hashed(units, len(earned)))
        histogram = Histogram.of(earned, first, second)
        return replace(Evidence.of_rows(comparison, earned), histogram=histogram)

    @staticmethod
    def of_rows(
        comparison: Comparison, rewards: Floats, removed: Floats | None = None, groups: int = GROUPS
    ) -> "Evidence":
        """All but the histogram. `removed` is what was cut off each reward."""
        sides, emphasis = [], comparison.emphasis
        for side in filter(None, comparison[:2]):
            weights = side.weights if emphasis is None else side.weights * emphasis
            factors = (weights, rewards, removed)
            sums = (0 if each is None else np.einsum("i,i", weights, each) for each in factors)
            sides.append([weights.sum(), *sums])
        return Evidence(None, Moments.of(comparison, groups), np.array(sides))

    def __add__(self, other: "Evidence") -> "Evidence":
        if len({tuple(each.reward_range) for each in (self, other) if each.reward_range}) > 1:
            raise InputError("Summaries with different reward ranges cannot be merged.")
        return Evidence(
            self.reward_range or other.reward_range,
            merged(self.moments, other.moments),
            merged(self.sides, other.sides),
            self.histogram + other.histogram,
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, from which `from_dict` gives the same summary."""
        return msgspec.to_builtins(self, enc_hook=np.ndarray.tolist)  # type: ignore[no-any-return]

    @staticmethod
    def from_dict(saved: dict[str, Any]) -> "Evidence":
        return msgspec.convert(saved, Evidence, dec_hook=as_array)

    def measurement(self, spread: Spread, origin: float, fixed_odds: bool) -> Measurement:
        assert self.moments
        assert self.sides is not None
        first, *second = (WeightedSums(*side) for side in self.sides.tolist())
        cumulants = self.moments.cumulants()
        return Measurement(cumulants, first, next(iter(second), None), spread, origin, fixed_odds)

    def means(self) -> tuple[float, float]:
        """Each side's mean reward, or the other's while it has no weight."""
        assert self.sides is not None
        rewards, *sides, counts = self.histogram.cells
        weights, totals = self.sides[:, 0], self.sides[:, 2:].sum(axis=1)
        if self.reward_range and ((cut := rewards.clip(*self.reward_range)) != rewards).any():
            totals = np.dot(sides, counts * cut)
        means = (totals / np.maximum(weights, 1e-300))[weights > 0].tolist() or [0.0]
        return means[0], means[-1]

    def lift(
        self,
        largest_weight: float | None = None,
        *,
        largest_against: float | None = None,
        alpha: float = 0.05,
        monitoring: bool = False,
    ) -> Estimate:
        """The first policy's mean reward less the other's.

        With `monitoring` the interval holds at every look at once. That and a stated range make it
        one of bets, which is narrower for knowing the largest weights that could occur.
        """
        alpha = number("alpha", alpha, 0, 1, strict=True)
        rewards, first, second, counts = self.histogram.cells
        low, high = ends = self.reward_range or _range_of(rewards)
        span, rows, rewards = high - low or 1.0, self.histogram.rows, rewards.clip(low, high)
        if not (rows and self.moments):
            return Estimate(0.0, -span, span)
        mean = counts @ rewards / rows
        spread = Spread(*ends, mean, counts @ (rewards - mean) ** 2 / rows)
        measured = self.measurement(spread, 0.0, fixed_odds=True)
        if measured.trusted and not (monitoring or self.reward_range):
            return measured.estimate(alpha)

        largest = _known(largest_weight, first), _known(largest_against or second.max(), second)
        table = Histogram(np.array([(rewards - low) / span, first, second, counts]))
        limits = ProvenSums(largest, rows, {0: table}).limits((alpha / 2, alpha / 2), monitoring)
        value, (low, high) = float(np.subtract(*self.means())), np.multiply(limits, span)
        if self.moments.groups is not None:  # bets take rows to be independent
            margin = _unit_margin(self.moments.groups, measured, alpha)
            low, high = min(low, value - margin), max(high, value + margin)
        return around(value, max(low, -span), min(high, span))


def hashed(units: ArrayLike | None, rows: int) -> Ints | None:
    """Whole numbers stay as they are."""
    if units is None:
        return None
    if (names := np.asarray(units)).shape != (rows,):
        raise InputError("Give one unit for each row.")
    if names.dtype.kind in "iu":
        return names.astype(np.int64)
    return np.array([xxh3_64_intdigest(str(name).encode()) >> 1 for name in names.tolist()], int)


def as_array(_: type, saved: object) -> Floats:
    """msgspec's hook for reading a stored summary."""
    return np.array(saved, np.float64)


def _range_of(rewards: Floats) -> Range:
    """Rewards that have never varied are taken to be rates."""
    if len(rewards) and np.ptp(rewards):
        return float(rewards.min()), float(rewards.max())
    return float(rewards.min(initial=0)), float(rewards.max(initial=1))


def _unit_margin(groups: Floats, measured: Measurement, alpha: float) -> float:
    """At the normal mixture boundary of Waudby-Smith et al. (2024, "Time-uniform central limit
    theory and asymptotic confidence sequences"), so that it holds at every look."""
    rows, weights = groups[0], groups[2 + np.argmax(measured.cumulants.heaviest)]
    # How many groups the rarer side's mean rests on, in effect.
    if not groups[2:].any(axis=1).all() or (kish := weights.sum() ** 2 / (weights @ weights)) < 2:
        return math.inf
    # A heavy unit is seen on one side only, and may be unlike the rest on the other.
    heavy = np.maximum(rows - 2 * np.median(rows[rows > 0]), 0) / rows.sum()
    unseen = heavy @ heavy * _UNSEEN**2 * measured.spread.variance
    error = math.sqrt(measured.cumulants.variance * kish / (kish - 1) + unseen)
    time = rows.sum() / _TUNED_FOR
    boundary = math.sqrt((1 + 1 / time) * (math.log1p(time) - 2 * math.log(alpha)))
    return -float(stdtrit(kish - 1, max(ndtr(-boundary), 1e-100))) * error


def _known(largest_weight: float | None, weights: Floats) -> float | None:
    if largest_weight is None:
        return None
    if (seen := weights.max()) > number("largest_weight", largest_weight, 0) * (1 + 1e-6):
        raise InputError(f"A weight of {seen:g} is above largest_weight, {largest_weight:g}.")
    return max(float(largest_weight), 1.0)


def _checked(rewards: ArrayLike, *weights: ArrayLike) -> list[Floats]:
    arrays = [np.require(each, np.float64, ["C", "W"]) for each in (rewards, *weights)]
    if any(array.shape != (arrays[0].size,) for array in arrays):
        raise InputError("Give one weight and one reward for each row.")
    if not -MAX_MAGNITUDE <= arrays[0].min(initial=0) <= arrays[0].max(initial=0) <= MAX_MAGNITUDE:
        raise InputError("Every reward must be a finite number.")
    if not all(0 <= w.min(initial=0) <= w.max(initial=0) <= MAX_FACTOR for w in arrays[1:]):
        raise InputError(f"Every weight must be from 0 to {MAX_FACTOR:.2g}.")
    return arrays
