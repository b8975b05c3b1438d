"""The best policy tree of depth 2, by exhaustive search (Zhou, Athey and Wager 2023, "Offline
Multi-Action Policy Learning").

`gains[row, action]` estimates what each action would have earned. One pass for each pair of
columns sums the gains by both bins; every tree on that pair is then a sum of those cells.

Under limits the two sides of the first split compete, so they share out the limits between them.
Prices alone would not do: as one rises, a whole leaf changes its action, and leaves much unused.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.features.column_bins import Bins, Codes
from regretless.policies.scoring import Split

_EVERY_SUBSET_UP_TO = 6  # categories; past that, a split sets one category apart
_FIRST_SIDES_SHARES = np.linspace(0, 1, 5)  # of what the limits leave to spend
_UNLIMITED = np.empty(0)


class Tree(NamedTuple):
    total: float
    paths: list[tuple[Split, ...]]  # to each leaf
    actions: list[int]  # of each leaf, under limits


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
    bins: Sequence[Bins],
    codes: Codes,
    gains: Floats,
    masks: Mapping[int, Sequence[int]],
    cost: float = 0.0,
    uses: Floats = _UNLIMITED,
    most: Floats = _UNLIMITED,
) -> Tree:
    """Among the trees whose tests are `masks` of their columns, one with the highest total.

    Each split below the root takes `cost` off the total. `uses` are (limits, rows, actions), and
    their totals may not pass `most`. If no tree keeps those limits, its total is -inf.
    """
    amounts, codes = np.ascontiguousarray(np.hstack([gains, *uses])), np.asfortranarray(codes)
    # The first mask lets every row pass, so as a second test it stands for none.
    tests = {c: [(1 << bins[c].size) - 1, *own] for c, own in masks.items()}
    passing = {c: 1.0 * (np.c_[own] >> np.arange(bins[c].size) & 1) for c, own in tests.items()}
    seconds = [Split(column, mask) for column, own in tests.items() for mask in own]
    width = gains.shape[1] if len(most) else 1

    def options(root: int, child: int) -> Floats:
        """(gain and uses, the root's sides, the child's tests × the actions of two leaves)."""
        cells = np.zeros((bins[root].size, bins[child].size, amounts.shape[1]))
        _sum_pairs(codes[:, root], codes[:, child], amounts, cells)
        sides = np.vstack([passing[root][1:], 1 - passing[root][1:]])
        passed = sides @ cells.transpose(2, 0, 1) @ passing[child].T
        leaves = np.stack([passed, passed[..., :1] - passed])
        if not len(most):  # each leaf just takes its best action
            leaves = leaves.max(axis=1, keepdims=True)
        first, second = np.moveaxis(leaves.reshape(2, -1, width, *passed.shape[1:]), 2, -1)
        totals = first[..., :, None] + second[..., None, :]
        totals[0, :, 1:] -= cost
        return totals.reshape(*totals.shape[:2], -1)  # type: ignore[no-any-return]

    def grown(root: int) -> Tree:
        total, at, *picks = _best_pair(np.dstack([options(root, c) for c in tests]), most)
        tree = Tree(total, [], [])
        for side, pick in zip(_sides(bins, Split(root, masks[root][at])), picks, strict=True):
            second, *actions = np.unravel_index(pick, (len(seconds), width, width))
            for leaf, action in zip(_sides(bins, seconds[second]), actions, strict=False):
                same = leaf.column == root or leaf.mask == tests[leaf.column][0]
                mask = side.mask & leaf.mask if leaf.column == root else side.mask
                tree.paths.append((Split(root, mask),) if same else (side, leaf))
                tree.actions.append(int(action))
        return tree

    return max(map(grown, masks), key=lambda tree: tree.total)


def _sides(bins: Sequence[Bins], test: Split) -> list[Split]:
    """It and its opposite, unless every row passes."""
    others = ~test.mask & ((1 << bins[test.column].size) - 1)
    return [test, Split(test.column, others)] if others else [test]


def _best_pair(options: Floats, most: Floats) -> tuple[float, int, int, int]:
    """The total, a test of the root, and an option for each of its sides."""
    halves, most = np.split(options, 2, axis=1), most[:, None]
    at, tried = np.arange(halves[0].shape[1]), []

    def best_within(half: Floats, room: Floats) -> tuple[Ints, Floats, Floats]:
        """With its gain, and what it leaves of the limits."""
        fitting = np.where((half[1:] <= room[:, :, None]).all(axis=0), half[0], -np.inf)
        picks = fitting.argmax(axis=1)
        return picks, fitting[at, picks], most - half[1:, at, picks]

    least = [half[1:].min(axis=2) for half in halves]
    for share in _FIRST_SIDES_SHARES[: None if len(most) else 1]:
        left = best_within(halves[0], least[0] + share * (most - least[0] - least[1]))[2]
        second, second_gain, left = best_within(halves[1], left)
        first, first_gain, _ = best_within(halves[0], left)
        test = int((totals := first_gain + second_gain).argmax())
        tried.append((float(totals[test]), test, int(first[test]), int(second[test])))
    return max(tried)


@kernel
def _sum_pairs(first: Codes, second: Codes, gains: Floats, cells: Floats) -> None:
    for row in range(len(gains)):
        for action in range(gains.shape[1]):
            cells[first[row], second[row], action] += gains[row, action]
