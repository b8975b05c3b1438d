"""The mergeable sums from which a comparison's estimate, variance and skewness follow.

The estimate is the self-normalized doubly robust one (Dudík, Langford and Li 2011, "Doubly Robust
Policy Evaluation and Learning"; Swaminathan and Joachims 2015, "The Self-Normalized Estimator for
Counterfactual Learning"). With no model it is SNIPS. Its error is found by the delta method.

Each row gives four numbers: its emphasis h, h times its doubly robust score, and h times each
side's weight. The error is a sum over rows of a linear function of those, so their products up to
the third order are all that must be kept.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.kernel import kernel
from regretless.evaluation.comparison import Comparison
from regretless.logs.rows import chunk_kernel
from regretless.logs.summary import merged

# Units are summed in this many groups, by their hash, so memory does not grow with them. That is
# the method of random groups (Wolter 2007, "Introduction to Variance Estimation", chapter 2).
GROUPS = 4096
_BLOCK = 512  # rows, so that a block's four numbers stay in the fastest cache
_NONE = np.empty(0)


class Leverage(NamedTuple):
    """Of the amounts by which one side's weight exceeds the other's."""

    total: float
    squares: float
    fourths: float

    @property
    def rows(self) -> float:
        """Kish's effective sample size."""
        return self.total**2 / self.squares if self.squares else 0.0

    @property
    def heavy_rows(self) -> float:
        """The same for the variance, which rests more on the heaviest rows."""
        return self.squares**2 / self.fourths if self.fourths else 0.0

    @property
    def uneven(self) -> bool:
        return self.heavy_rows < 0.95 * self.rows


class Cumulants(NamedTuple):
    """An estimate, and how it varies from one log to another."""

    value: float
    variance: float
    third: float  # central moment
    rows: float  # the total emphasis
    mean_weights: tuple[float, float]
    mean_weight_errors: tuple[float, float]  # standard errors
    leverages: tuple[Leverage, Leverage]  # of the units, or of the rows if there are none
    row_leverages: tuple[Leverage, Leverage]
    heaviest: tuple[float, float]  # the most by which a row's weight exceeds the other side's


@dataclass(frozen=True)
class Moments:
    sums: Floats  # of the four numbers, then of each side's weighted residuals
    products: Floats  # (5, 4, 4): of the four numbers in threes, and last in twos
    leverages: Floats  # (sides, 4)
    groups: Floats | None  # (4, groups): with units, the products wait until each unit is whole

    @staticmethod
    def of(comparison: Comparison, groups: int = GROUPS) -> "Moments":
        first, second, residuals, units, emphasis = comparison
        predicted = first.predicted
        if second is not None and second.predicted is not None and predicted is not None:
            predicted = predicted - second.predicted
        other = None if second is None else second.weights
        h, d, a, b, e = (
            _NONE if each is None else np.require(each, np.float64, ["C", "W"])
            for each in (emphasis, predicted, first.weights, other, residuals)
        )
        sums, products, leverages = np.zeros(6), np.zeros((5, 4, 4)), np.zeros((2, 4))
        if units is None:
            _add_rows(h, d, a, b, e, sums, products, leverages)
            if emphasis is None:  # the first number is 1, so its products need no sums of their own
                products[4, 0] = sums[:4]
                products[0] = products[4]
            return Moments(sums, products, leverages, None)
        numbers = np.empty((4, len(residuals)))
        _fill(h, d, a, b, e, 0, len(residuals), numbers, sums)
        _add_leverages(numbers, len(residuals), leverages)
        by_group = np.array([np.bincount(units % groups, each, groups) for each in numbers], float)
        return Moments(sums, products, leverages, by_group)

    def __add__(self, other: "Moments") -> "Moments":
        leverages = self.leverages + other.leverages
        leverages[:, 3] = np.maximum(self.leverages[:, 3], other.leverages[:, 3])
        groups = merged(self.groups, other.groups)
        return Moments(self.sums + other.sums, self.products + other.products, leverages, groups)

    def cumulants(self) -> Cumulants:
        products, leverages = self.products.copy(), self.leverages
        if self.groups is not None:
            _add_products(self.groups, self.groups.shape[1], 0, 4, products)
            _add_leverages(self.groups, self.groups.shape[1], leverages := np.zeros((2, 4)))
        twos, threes = np.triu(products[4]) + np.triu(products[4], 1).T, products[:4]
        for i, j, k in np.argwhere(threes):
            for place in permutations((i, j, k)):
                threes[place] = threes[i, j, k]

        rows, scores, weights = max(self.sums[0], 1e-300), self.sums[1], self.sums[2:4]
        first, second = self.sums[4:] / np.where(weights > 0, weights, 1)  # mean residuals
        centre = (scores - self.sums[4] + self.sums[5]) / rows
        error = np.array([-centre, 1, -first, second]) / rows
        # Self-normalizing divides each side's errors by its mean weight.
        squares, means = leverages[:, 1], np.where(weights > 0, weights / rows, 1)
        error *= np.sqrt(squares @ means**-2 / squares.sum()) if squares.any() else 1
        spread = [
            twos[s, s] - 2 * m * twos[0, s] + m * m * twos[0, 0] for s, m in enumerate(means, 2)
        ]
        return Cumulants(
            float(centre + first - second),
            max(float(error @ twos @ error), 0.0),
            float(threes @ error @ error @ error),
            float(self.sums[0]),
            tuple((weights / rows).tolist()),
            tuple((np.sqrt(np.maximum(spread, 0)) / rows).tolist()),
            (Leverage(*leverages[0, :3].tolist()), Leverage(*leverages[1, :3].tolist())),
            (Leverage(*self.leverages[0, :3].tolist()), Leverage(*self.leverages[1, :3].tolist())),
            tuple(self.leverages[:, 3].tolist()),
        )


@kernel
def _fill(
    emphasis: Floats,
    predicted: Floats,
    first: Floats,
    second: Floats,
    residuals: Floats,
    start: int,
    count: int,
    numbers: Floats,
    sums: Floats,
) -> None:
    """The four numbers of `count` rows. An empty array stands for ones, or for zeros."""
    size, score, a, b = numbers[0], numbers[1], numbers[2], numbers[3]
    size[:count], score[:count], b[:count] = 1.0, 0.0, 0.0
    for source, target in ((emphasis, size), (predicted, score), (first, a), (second, b)):
        part = source[start : start + count]
        for row in range(len(part)):
            target[row] = part[row]
    part = residuals[start : start + count]
    sizes = scores = weights_a = weights_b = residuals_a = residuals_b = 0.0
    for row in range(count):
        h, residual = size[row], part[row]
        weight_a, weight_b = h * a[row], h * b[row]
        total = h * score[row] + (weight_a - weight_b) * residual
        score[row], a[row], b[row] = total, weight_a, weight_b
        sizes += h
        scores += total
        weights_a += weight_a
        weights_b += weight_b
        residuals_a += weight_a * residual
        residuals_b += weight_b * residual
    for index, total in enumerate((sizes, scores, weights_a, weights_b, residuals_a, residuals_b)):
        sums[index] += total


@kernel
def _add_products(numbers: Floats, count: int, start: int, end: int, products: Floats) -> None:
    """Of the numbers from `start` to `end`, in rising order, since other orders give the same."""
    for i in range(start, end):
        for j in range(i, end):
            x, y, total = numbers[i], numbers[j], 0.0
            for row in range(count):
                total += x[row] * y[row]
            products[4, i, j] += total
            for k in range(j, end):
                z, total = numbers[k], 0.0
                for row in range(count):
                    total += x[row] * y[row] * z[row]
                products[i, j, k] += total


@kernel
def _add_leverages(numbers: Floats, count: int, leverages: Floats) -> None:
    for side in range(2):
        total = squares = fourths = 0.0
        above = 0
        for row in range(count):
            excess = numbers[2 + side, row] - numbers[3 - side, row]
            excess = excess if excess > 0 else 0.0
            total += excess
            squares += excess * excess
            fourths += (excess * excess) ** 2
            above += excess > leverages[side, 3]
        leverages[side, 0] += total
        leverages[side, 1] += squares
        leverages[side, 2] += fourths
        for row in range(count if above else 0):
            excess = numbers[2 + side, row] - numbers[3 - side, row]
            leverages[side, 3] = max(leverages[side, 3], excess)


@chunk_kernel
def _add_rows(
    emphasis: Floats,
    predicted: Floats,
    first: Floats,
    second: Floats,
    residuals: Floats,
    sums: Floats,
    products: Floats,
    leverages: Floats,
) -> None:
    numbers = np.empty((4, _BLOCK))
    for start in range(0, len(residuals), _BLOCK):
        count = min(_BLOCK, len(residuals) - start)
        _fill(emphasis, predicted, first, second, residuals, start, count, numbers, sums)
        _add_products(numbers, count, int(len(emphasis) == 0), 3 + (len(second) > 0), products)
        _add_leverages(numbers, count, leverages)
