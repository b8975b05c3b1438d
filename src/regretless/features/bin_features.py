"""Numbers made from binned columns, for linear models: trends, steps, and products of two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.features.column_bins import MOST_BINS, Bins, Codes

_ROWS_AT_ONCE = 8192


class Shapes(NamedTuple):
    """Functions of one column's bin. Over the rows, each has mean 0 and variance 1."""

    trends: Floats  # (shapes, bins): the rank and the value, for a number
    steps: Floats  # whether a number is past an edge
    groups: Floats  # whether it is one category, or missing, the commonest first

    @staticmethod
    def of(bins: Bins, codes: Codes) -> "Shapes":
        shares = np.bincount(codes, minlength=MOST_BINS) / len(codes)
        each, last, edges = np.eye(MOST_BINS), bins.size - 1, bins.edges
        trends, steps, groups = each[:0], each[:0], each[[last]]
        if bins.column.is_text:
            common = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
            groups = each[common[: 1 if len(common) == 2 else None]]
        elif present := shares[:last].sum():
            steps = 1.0 - np.tri(last - 1, MOST_BINS)
            trends = np.zeros((2, MOST_BINS))
            trends[0] = np.cumsum(shares) - shares / 2
            if len(edges) > 1:
                ends = [2 * edges[0] - edges[1], *edges, 2 * edges[-1] - edges[-2]]
                trends[1, :last] = np.convolve(ends, [0.5, 0.5], "valid")
            for shapes in (trends, steps):  # a missing number counts as an average one
                shapes[:, last:] = (shapes[:, :last] @ shares[:last] / present)[:, None]
            steps = steps[: 0 if len(edges) == 1 else None]

        def standardized(shapes: Floats) -> Floats:
            size = np.abs(shapes).max(axis=1)
            shapes = shapes - (shapes @ shares)[:, None]
            sd = np.sqrt(shapes**2 @ shares)
            return shapes[sd > 1e-9 * size] / sd[sd > 1e-9 * size, None]  # type: ignore[no-any-return]

        return Shapes(*map(standardized, (trends, steps, groups)))


class BinFeatures(NamedTuple):
    """Each feature is the product of two shapes. For one column alone, the second is all ones."""

    columns: Ints  # (features, 2)
    shapes: Floats  # (features, 2, bins)

    @staticmethod
    def of(factors: Sequence[Sequence[tuple[int, Floats]]]) -> "BinFeatures":
        """From each feature's one or two (column, shape) pairs."""
        columns = np.zeros((len(factors), 2), np.int64)
        shapes = np.ones((len(factors), 2, MOST_BINS))
        for feature, own in enumerate(factors):
            columns[feature] = own[0][0], own[-1][0]
            shapes[feature, : len(own)] = [shape for _, shape in own]
        return BinFeatures(columns, shapes)

    def take(self, features: Ints) -> "BinFeatures":
        return BinFeatures(self.columns[features], self.shapes[features])

    def values(self, codes: Codes) -> Floats:
        """(rows, features)."""
        values = np.empty((len(codes), len(self.columns)))
        _look_up(codes, self.columns, self.shapes, values)
        return values

    def times(self, codes: Codes, coefficients: Floats) -> Floats:
        """The values times a (features, outputs) matrix, without holding them all."""
        result = np.zeros((len(codes), coefficients.shape[1]))
        for start in range(0, len(codes) if len(coefficients) else 0, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            result[rows] = self.values(codes[rows]) @ coefficients
        return result

    def products(self, codes: Codes, others: Floats, weights: Floats) -> Floats:
        """Weighted sums of squares and products: of the features, then of (rows, any) `others`."""
        total = np.zeros((len(self.columns) + others.shape[1],) * 2)
        for start in range(0, len(codes), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            table = np.hstack([self.values(codes[rows]), others[rows]])
            table *= np.sqrt(weights[rows, None])
            total += table.T @ table
        return total


@kernel
def _look_up(codes: Codes, columns: Ints, shapes: Floats, values: Floats) -> None:
    for row in range(len(codes)):
        for feature in range(len(columns)):
            first, second = codes[row, columns[feature, 0]], codes[row, columns[feature, 1]]
            values[row, feature] = shapes[feature, 0, first] * shapes[feature, 1, second]
