"""Short rules that follow a model's scores: the best action in each segment, and a policy tree.

The scores should be a model's predictions, not noisy outcomes: nothing here guards against chance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.actions import Actions
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.features.column_bins import Bins, Codes, binned, choose_bins
from regretless.policies.description import Description, describe
from regretless.policies.scoring import Case, Cases, Split, case_scores
from regretless.policies.tree_search import Tree, best_tree, splits

_WORTH_A_CASE = 0.02  # of all that choosing by context could gain
_FEW_ACTIONS, _TREE_COLUMNS = 16, (30, 12)  # searched with few actions, and with more


class ShortRule(NamedTuple):
    policy: Cases
    description: Description  # its `words` are a sentence for each case


def short_rule(contexts: Contexts, scores: Floats, actions: Actions, fewest: int = 5) -> ShortRule:
    """The simpler of the two rules that best follow (rows, actions) scores, or probabilities.

    It names only categories that at least `fewest` rows share.
    """
    bins = choose_bins(contexts, fewest)
    codes = binned(bins, contexts)
    rules = [fit(bins, codes, scores, range(len(bins))) for fit in (best_segments, policy_tree)]
    cost = _WORTH_A_CASE * _possible_gain(scores)

    def worth(rule: list[Case]) -> float:
        chosen = case_scores(rule, codes).argmax(axis=1)
        return float(scores[np.arange(len(scores)), chosen].sum()) - cost * len(rule)

    policy = Cases(actions, bins, max(rules, key=worth))
    return ShortRule(policy, describe(policy, contexts))


def best_segments(
    bins: Sequence[Bins], codes: Codes, scores: Floats, columns: Sequence[int]
) -> list[Case]:
    """One column's values or ranges, each with its best action. Those that agree are merged."""
    cost = _WORTH_A_CASE * _possible_gain(scores)
    best, chosen = scores.sum(axis=0).max(), [()]
    for column in columns if cost else ():
        sums = _sums_by_bin(bins[column], codes[:, column], scores)
        picks, total = _best_runs(sums, cost, bins[column])
        if total > best:
            masks = (sum(1 << int(code) for code in np.flatnonzero(picks == a)) for a in picks)
            best, chosen = total, [(Split(column, mask),) for mask in dict.fromkeys(masks)]  # type: ignore[misc]
    return cases_along(chosen, codes, scores)


def policy_tree(
    bins: Sequence[Bins], codes: Codes, scores: Floats, columns: Sequence[int]
) -> list[Case]:
    """The exact best tree of depth 2, in which a second split must be worth reading."""
    most = _TREE_COLUMNS[scores.shape[1] > _FEW_ACTIONS]
    columns = telling_columns(bins, codes, scores, columns, most)
    if not columns or not (cost := _WORTH_A_CASE * _possible_gain(scores)):
        return cases_along([()], codes, scores)
    return cases_along(paths_of(best_tree(bins, codes, scores, columns, cost), bins), codes, scores)


def telling_columns(
    bins: Sequence[Bins], codes: Codes, scores: Floats, columns: Sequence[int], most: int
) -> list[int]:
    """Those that can be split, and along which the actions' differences change most."""
    columns = [column for column in columns if splits(bins[column])]
    if len(columns) <= most:
        return columns
    centred = scores - scores.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    moved = {c: np.abs(_sums_by_bin(bins[c], codes[:, c], centred)).sum() for c in columns}
    return sorted(sorted(columns, key=lambda column: -moved[column])[:most])


def paths_of(tree: Tree, bins: Sequence[Bins]) -> list[tuple[Split, ...]]:
    def opposite(split: Split) -> Split:
        return Split(split.column, ~split.mask & ((1 << bins[split.column].size) - 1))

    paths: list[tuple[Split, ...]] = []
    for root, child in ((tree.root, tree.passed), (opposite(tree.root), tree.failed)):
        for leaf in [root] if child is None else [child, opposite(child)]:
            same = leaf.column == root.column
            paths.append((Split(root.column, root.mask & leaf.mask),) if same else (root, leaf))
    return paths


def _possible_gain(scores: Floats) -> float:
    return float((scores.max(axis=1) - scores[:, scores.sum(axis=0).argmax()]).sum())


def _sums_by_bin(bins: Bins, codes: Codes, scores: Floats) -> Floats:
    return np.column_stack([np.bincount(codes, each, bins.size) for each in scores.T])


def _best_runs(sums: Floats, cost: float, bins: Bins) -> tuple[Ints, float]:
    """An action for each bin, and their total less `cost` for each change along a number's bins.

    It is Viterbi's algorithm. A bin that no row is in goes with its neighbour, or with most rows.
    """
    picks = np.where(sums.any(axis=1), sums.argmax(axis=1), sums.sum(axis=0).argmax())
    changes = len(np.unique(picks)) - 1
    if not bins.column.is_text:
        totals = sums[:-1].copy()
        for code in range(1, len(totals)):
            totals[code] += np.maximum(totals[code - 1], totals[code - 1].max() - cost)
        picks[-2] = totals[-1].argmax()
        for code in range(len(totals) - 2, -1, -1):
            stays = totals[code, picks[code + 1]] >= totals[code].max() - cost
            picks[code] = picks[code + 1] if stays else totals[code].argmax()
        changes = int(np.count_nonzero(np.diff(picks[:-1])))
    return picks, float(sums[np.arange(len(sums)), picks].sum() - cost * changes)


def cases_along(paths: Sequence[tuple[Split, ...]], codes: Codes, scores: Floats) -> list[Case]:
    """Each path with its rows' mean scores. Those on one column that agree become one."""

    def case(path: tuple[Split, ...]) -> Case:
        own = scores[Case(path, scores[0]).holds(codes)]
        return Case(path, (own if len(own) else scores).mean(axis=0))

    merged: dict[object, tuple[Split, ...]] = {}
    for path in paths:
        key = (path[0].column, case(path).scores.argmax()) if len(path) == 1 else path
        earlier = merged.get(key)
        merged[key] = (Split(path[0].column, path[0].mask | earlier[0].mask),) if earlier else path
    cases = [case(path) for path in merged.values()]
    return cases if len({each.scores.argmax() for each in cases}) > 1 else [case(())]
