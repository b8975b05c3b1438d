"""The best policy tree of depth 2, by exhaustive search (Zhou, Athey and Wager 2023, "Offline
Multi-Action Policy Learning").

`gains[row, action]` estimates what each action would have earned. One pass for each pair of
columns sums the gains by both bins; every tree on that pair is then a sum of those cells.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.features.column_bins import Bins, Codes
from regretless.policies.scoring import Split

_EVERY_SUBSET_UP_TO = 6  # categories; past that, a split sets one category apart


class Tree(NamedTuple):
    total: float
    root: Split
    passed: Split | None  # splits the rows that pass the root's test
    failed: Split | None


def splits(bins: Bins) -> list[int]:
    """The masks that may split a column. Values that training never saw fail every test."""
    missing = 1 << (bins.size - 1)
    if not bins.column.is_text:
        below = [(2 << edge) - 1 for edge in range(len(bins.edges))]
        return below + ([missing] + [mask | missing for mask in below]) * bins.has_missing
    singles = [1 << code for code in range(len(bins.edges))] + [missing] * bins.has_missing
    most = len(singles) if len(singles) <= _EVERY_SUBSET_UP_TO else 1
    return [sum(group) for size in range(1, most + 1) for group in combinations(singles, size)]


def best_tree(
    bins: Sequence[Bins], codes: Codes, gains: Floats, columns: Sequence[int], cost: float = 0.0
) -> Tree:
    """Among all trees whose tests are `splits` of `columns`, one with the highest total.

    Each split below the root takes `cost` off the total.
    """
    gains = np.ascontiguousarray(gains)
    codes = np.asfortranarray(codes)
    masks = {column: np.array(splits(bins[column])) for column in columns}
    sides = {column: sides_of(bins[column], masks[column]) for column in columns}
    # For each side of each root: the best total so far, and its child's column and mask.
    totals: dict[int, Floats] = {}
    children = {column: np.full((len(sides[column]), 2), -1) for column in columns}

    def consider(root: int, child: int, quarters: Floats) -> None:
        halves = quarters[:, : len(masks[child])] + quarters[:, len(masks[child]) :] - cost
        better = halves.max(axis=1) > totals[root]
        totals[root][better] = halves.max(axis=1)[better]
        children[root][better, 0] = child
        children[root][better, 1] = masks[child][halves.argmax(axis=1)[better]]

    for column in columns:
        cells = cell_sums(bins, codes, gains, column, column).sum(axis=1)
        totals[column] = (sides[column] @ cells).max(axis=1)
    for place, first in enumerate(columns):
        for second in columns[place:]:
            cells = cell_sums(bins, codes, gains, first, second)
            quarters = (sides[first] @ cells.transpose(2, 0, 1) @ sides[second].T).max(axis=0)
            consider(first, second, quarters)
            consider(second, first, quarters.T)

    trees = []
    for column in columns:
        both = totals[column].reshape(2, -1).sum(axis=0)
        split = int(both.argmax())
        below = children[column][split :: len(both)].tolist()
        tests = (None if child[0] < 0 else Split(*child) for child in below)
        trees.append(Tree(float(both[split]), Split(column, int(masks[column][split])), *tests))
    return max(trees, key=lambda tree: tree.total)


def sides_of(bins: Bins, masks: Ints) -> Floats:
    """(2 × masks, bins): the bins that pass each test, then those that fail it."""
    passing = masks[:, None] >> np.arange(bins.size) & 1
    return np.vstack([passing, 1 - passing]).astype(np.float64)


def cell_sums(bins: Sequence[Bins], codes: Codes, gains: Floats, first: int, second: int) -> Floats:
    """(one column's bins, the other's, actions)."""
    cells = np.zeros((bins[first].size, bins[second].size, gains.shape[1]))
    one, other = (np.ascontiguousarray(codes[:, each]) for each in (first, second))
    _sum_pairs(one, other, gains, cells)
    return cells


@kernel
def _sum_pairs(first: Codes, second: Codes, gains: Floats, cells: Floats) -> None:
    for row in range(len(gains)):
        for action in range(gains.shape[1]):
            cells[first[row], second[row], action] += gains[row, action]
