"""Each column cut into a few bins, so that any set of bins is a condition a person can read."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from regretless.core.arrays import Floats
from regretless.core.contexts import Column, Contexts, SparseContexts
from regretless.core.kernel import kernel

Codes: TypeAlias = NDArray[np.uint8]  # (rows, columns): the bin of each cell

MOST_VALUE_BINS = 32
_MOST_SPARSE = 128  # of the columns that tags make, only the commonest get bins
_SINGLE_PRECISION = 2.0**-22
MOST_BINS = MOST_VALUE_BINS + 1  # with the one for missing values


class Bins(NamedTuple):
    """The last bin holds missing values.

    For numbers, bin i holds `edges[i - 1] <= x < edges[i]`. For text, `edges` are the sorted
    tokens of the commonest values, one a bin, and one more bin holds all other text.
    """

    column: Column
    edges: Floats
    has_missing: bool  # among the rows that it was made from

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def codes(self, cells: Floats) -> Codes:
        codes = np.empty(len(cells), np.uint8)
        _find_bins(np.array(cells), np.array(self.edges), self.column.is_text, codes)
        return codes

    def state(self) -> list[Any]:
        return [[self.column.name, self.column.is_text], self.edges, self.has_missing]

    @staticmethod
    def from_state(state: Sequence[Any]) -> "Bins":
        return Bins(Column(*state[0]), np.asarray(state[1], np.float64), state[2])


@kernel
def _find_bins(cells: Floats, edges: Floats, is_text: bool, codes: Codes) -> None:
    """With so few edges, counting them is quicker than a search, whose branches are guesses."""
    for row in range(len(cells)):
        cell, code = cells[row], 0
        for index in range(len(edges)):
            code += edges[index] <= cell
        if is_text:
            code = code - 1 if code and edges[code - 1] == cell else len(edges)
        codes[row] = len(edges) + 1 if np.isnan(cell) else code


def choose_bins(contexts: Contexts, fewest: int = 5) -> list[Bins]:
    """Bins for each column that tells rows apart. Constants and text ids get none, and a
    category gets its own only if `fewest` rows share it."""
    chosen, columns = [], list(contexts.layout.columns)
    if isinstance(contexts, SparseContexts):
        present = np.bincount(contexts.sparse().columns, minlength=len(columns))
        common = np.argsort(-present, kind="stable")[:_MOST_SPARSE]
        columns = [columns[index] for index in sorted(common) if present[index] >= fewest]
    for column in columns:
        cells = _cells(contexts, column)
        values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        has_missing = bool(counts.sum() < len(cells))
        if column.is_text:
            common = np.argsort(-counts, kind="stable")[: MOST_VALUE_BINS - 1]
            edges = np.sort(values[common[counts[common] >= fewest]])
        else:
            edges = np.unique([_clear_of(values, cut) for cut in _cuts(values, counts)])
        if (len(edges) and len(values) > 1) or (has_missing and len(values)):
            chosen.append(Bins(column, edges, has_missing))
    return chosen


def binned(bins: Sequence[Bins], contexts: Contexts) -> Codes:
    codes = np.empty((len(contexts), len(bins)), np.uint8)
    for index, each in enumerate(bins):
        codes[:, index] = each.codes(_cells(contexts, each.column))
    return codes


def _cells(contexts: Contexts, column: Column) -> Floats:
    index = contexts.layout.position.get(column)
    if index is None or isinstance(contexts, SparseContexts):
        return contexts.columns([column])[:, 0]
    return contexts.cells[:, index]


def _cuts(values: Floats, counts: NDArray[np.intp]) -> Floats:
    """Round numbers near the quantiles. A value that most rows share counts as one bin's worth."""
    if len(values) <= MOST_VALUE_BINS:
        return values[1:]
    share = counts.sum() / MOST_VALUE_BINS
    for _ in range(8):
        share = np.minimum(counts, share).sum() / MOST_VALUE_BINS
    ends = np.cumsum(np.minimum(counts, share))
    marks = np.arange(1, MOST_VALUE_BINS) * ends[-1] / MOST_VALUE_BINS
    below, above = (
        np.minimum(np.searchsorted(ends, marks + side * share / 4), len(values) - 2)
        for side in (-1, 1)
    )
    return np.unique(
        [_roundest(values[a], values[b + 1]) for a, b in zip(below, above, strict=True)]
    )


def _clear_of(values: Floats, cut: float) -> float:
    """A database may hold 0.7 as 0.69999999, so only a whole number may lie on a value."""
    below, above = values[(at := values.searchsorted(cut)) - 1 : at + 1]
    if cut % 1 == 0 or min(cut - below, above - cut) > _SINGLE_PRECISION * abs(cut):
        return cut
    return _roundest(below + (gap := (above - below) / 4), above - gap)


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    start = -math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(start, start + 17):
        for near in (float(low + high) / 2, float(high)):
            if low < (rounded := round(near, digits)) <= high:
                return rounded
    return float(high)
