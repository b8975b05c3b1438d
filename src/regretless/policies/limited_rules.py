"""The best tree of depth 2 that keeps some limits, and draws no row at random.

Prices alone do not find it: as a price rises, a whole case changes its action at once, and leaves
most of a limit unused. So the two sides of each first split share out the limits between them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.features.column_bins import Bins, Codes
from regretless.policies.rules import cases_along, paths_of, telling_columns
from regretless.policies.scoring import Case, Split
from regretless.policies.tree_search import Tree, cell_sums, sides_of, splits

_COLUMNS, _ACTIONS = 5, 4
_FIRST_SIDES_SHARES = np.linspace(0, 1, 5)  # of what the limits leave to spend
# Filling the last of a limit can outweigh picking the right rows, and gives odd rules. So a tree is
# also sought with most of the prices charged, and is preferred unless it gains clearly less.
_CHARGED = 0.9
_CLEARLY_LESS, _WORTH_A_CASE = 0.02, 0.002  # of what the limits allow to be gained
_ROUNDING = 1e-9


class Constraints(NamedTuple):
    uses: Floats  # (limits, rows or 1, actions)
    most: Floats  # that each mean use may be
    prices: Floats  # at which the rows' own best actions keep within those


class _ActingTree(NamedTuple):
    tree: Tree
    actions: list[int]  # of its leaves


class LimitedSearch:
    def __init__(
        self, bins: Sequence[Bins], codes: Codes, scores: Floats, constraints: Constraints
    ) -> None:
        uses, most, self._prices = constraints
        self._bins, self._codes = bins, codes
        self._priced = priced = scores - np.tensordot(self._prices, uses, 1)
        sizes = np.ptp(uses, axis=2).mean(axis=1).clip(1e-300)
        burdens = (uses.mean(axis=1) / sizes[:, None]).sum(axis=0)
        self._lightest = int(np.lexsort((-scores.mean(axis=0), burdens))[0])
        # An action whose rows all tie at its price may win none, though it fills its limit.
        wins = np.bincount(priced.argmax(axis=1), minlength=len(burdens))
        wanted = np.lexsort((-scores.mean(axis=0), -wins))[:_ACTIONS]
        self._actions, self._most = np.union1d(wanted, self._lightest), most + _ROUNDING * sizes
        used = np.repeat(uses[:, :, self._actions], len(codes) // uses.shape[1], axis=1)
        self._amounts = np.hstack([scores[:, self._actions], *used]) / len(codes)
        self._possible = abs(
            priced.max(axis=1).mean() + self._prices @ most - scores[:, self._lightest].mean()
        )

    def rules(self, columns: Sequence[int]) -> tuple[list[Case], list[Case]]:
        """The best on one column, and the best on any."""
        columns = telling_columns(self._bins, self._codes, self._priced, columns, _COLUMNS)
        masks = {column: self._masks(column) for column in columns}
        alone = [self._best(column, {column: own}) for column, own in masks.items()]
        return self._cases(alone), self._cases([self._best(column, masks) for column in masks])

    def _masks(self, column: int) -> Ints:
        """Categories are also taken in the order in which they gain from what is limited."""
        bins, codes = self._bins[column], self._codes[:, column]
        masks = splits(bins)
        if bins.column.is_text:
            others = self._priced[:, self._actions[self._actions != self._lightest]]
            demand = others.max(axis=1) - self._priced[:, self._lightest]
            means = np.bincount(codes, demand) / np.bincount(codes).clip(1)
            masks += np.cumsum(1 << np.argsort(-means[: len(bins.edges)], kind="stable")).tolist()
        return np.array(list(dict.fromkeys(masks)))

    def _best(self, root: int, masks: dict[int, Ints]) -> _ActingTree:
        options = np.concatenate([self._options(root, masks, child) for child in masks], axis=2)
        totals, used, count, tried = options[0], options[1:], len(masks[root]), []
        for charged in (0.0, _CHARGED):
            worth = totals - np.tensordot(charged * self._prices, used, 1)
            if paired := _best_pair(worth, used, self._most):
                split, first, second = paired
                total = totals[split, first] + totals[count + split, second]
                tried.append((total + charged * _CLEARLY_LESS * self._possible, *paired))
        total, split, *picks = max(tried, default=(-np.inf, 0, 0, 0))
        children = [Split(column, int(mask)) for column, own in masks.items() for mask in own]
        tests, actions, width = [], [], len(self._actions)
        for pick in picks:
            child, passing, failing = np.unravel_index(pick, (len(children), width, width))
            tests.append(None if passing == failing else children[child])
            actions += self._actions[list(dict.fromkeys([passing, failing]))].tolist()
        return _ActingTree(Tree(total, Split(root, int(masks[root][split])), *tests), actions)

    def _options(self, root: int, masks: dict[int, Ints], child: int) -> Floats:
        """(score and uses, the root's sides, the child's splits × two actions): their totals."""
        cells = cell_sums(self._bins, self._codes, self._amounts, root, child).transpose(2, 0, 1)
        first, second = (sides_of(self._bins[each], masks[each]) for each in (root, child))
        width = len(self._actions)
        quarters = (first @ cells @ second.T).reshape(-1, width, len(first), 2, len(masks[child]))
        passing, failing = quarters.transpose(3, 0, 2, 4, 1)
        options = passing[..., :, None] + failing[..., None, :]
        options[0] -= _WORTH_A_CASE * self._possible * (1 - np.eye(width))
        return options.reshape(*options.shape[:2], -1)  # type: ignore[no-any-return]

    def _cases(self, trees: list[_ActingTree]) -> list[Case]:
        """If no tree keeps the limits, everyone gets the action that uses least."""
        paths: list[tuple[Split, ...]] = [()]
        actions = [self._lightest]
        if trees := [each for each in trees if np.isfinite(each.tree.total)]:
            tree, actions = max(trees, key=lambda each: each.tree.total)
            paths = paths_of(tree, self._bins)
        raised, step = self._priced.copy(), 1.01 * float(np.ptp(self._priced)) or 1.0
        for path, action in zip(paths, actions, strict=True):
            raised[Case(path, raised[0]).holds(self._codes), action] += step
        return cases_along(paths, self._codes, raised)


def _best_pair(worth: Floats, used: Floats, most: Floats) -> tuple[int, int, int] | None:
    """A split, and an option for each of its sides. `worth` is (2 × splits, options)."""
    at = np.arange(len(worth) // 2)
    halves = slice(len(at)), slice(len(at), None)

    def best_within(half: slice, room: Floats) -> tuple[Ints, Floats, Floats]:
        fitting = np.where((used[:, half] <= room[:, :, None]).all(axis=0), worth[half], -np.inf)
        picks = fitting.argmax(axis=1)
        return picks, fitting[at, picks], most[:, None] - used[:, half][:, at, picks]

    least, tried = [used[:, half].min(axis=2) for half in halves], []
    for share in _FIRST_SIDES_SHARES:
        room = least[0] + share * (most[:, None] - least[0] - least[1])
        second, second_worth, left = best_within(halves[1], best_within(halves[0], room)[2])
        first, first_worth, _ = best_within(halves[0], left)
        split = int((totals := first_worth + second_worth).argmax())
        tried.append((totals[split], split, int(first[split]), int(second[split])))
    return max(tried)[1:] if np.isfinite(max(tried)[0]) else None
