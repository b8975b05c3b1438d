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
_LIMITED_ACTIONS = 4  # searched under limits, beside the one that uses least
_WORTH_A_LIMITED_CASE = 0.002  # of what the limits allow to be gained
_CHARGED = 0.9
_ROUNDING = 1e-9


class Constraints(NamedTuple):
    uses: Floats  # (limits, rows or 1, actions)
    most: Floats  # that each mean use may be
    prices: Floats  # at which the rows' own best actions keep within those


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
    cases = max(rules, key=lambda rule: _earned(rule, codes, scores) - cost * len(rule))
    policy = Cases(actions, bins, cases)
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
    return _cases_along(chosen, codes, scores)


def policy_tree(
    bins: Sequence[Bins], codes: Codes, scores: Floats, columns: Sequence[int]
) -> list[Case]:
    """The exact best tree of depth 2, in which a second split must be worth reading."""
    most = _TREE_COLUMNS[scores.shape[1] > _FEW_ACTIONS]
    masks = _masks(bins, codes, scores, columns, most)
    if not masks or not (cost := _WORTH_A_CASE * _possible_gain(scores)):
        return _cases_along([()], codes, scores)
    return _cases_along(best_tree(bins, codes, scores, masks, cost).paths, codes, scores)


def limited_tree(
    bins: Sequence[Bins],
    codes: Codes,
    scores: Floats,
    columns: Sequence[int],
    constraints: Constraints,
    most_columns: int,
) -> list[Case]:
    """The best tree of depth 2 that keeps them, or else the action that uses least."""
    uses, most, prices = constraints
    priced, rows = scores - np.tensordot(prices, uses, 1), len(codes)
    sizes = np.ptp(uses, axis=2).mean(axis=1).clip(1e-300)
    lightest = np.lexsort((-scores.mean(axis=0), (uses.mean(axis=1).T / sizes).sum(axis=1)))[0]
    # An action whose rows all tie at its price may win none, though it fills its limit.
    wins = np.bincount(priced.argmax(axis=1), minlength=scores.shape[1])
    others = [a for a in np.lexsort((-scores.mean(axis=0), -wins)) if a != lightest]
    actions = np.array([lightest, *others[:_LIMITED_ACTIONS]])
    demand = priced[:, actions[1:]].max(axis=1) - priced[:, lightest]
    masks = _masks(bins, codes, priced, columns, most_columns)
    for column, own in masks.items():
        if bins[column].column.is_text:  # the categories that gain most go together
            counts = np.bincount(codes[:, column]).clip(1)
            means = (np.bincount(codes[:, column], demand) / counts)[: len(bins[column].edges)]
            own += np.cumsum(1 << np.argsort(-means, kind="stable")).tolist()
    possible = abs(priced.max(axis=1).mean() + prices @ most - scores[:, lightest].mean())
    used = np.flatnonzero(uses[:, :, actions].any(axis=(1, 2)))
    each = np.broadcast_to(uses[used][:, :, actions], (len(used), rows, len(actions)))
    cost, room = rows * _WORTH_A_LIMITED_CASE * possible, rows * (most + _ROUNDING * sizes)[used]
    step = 1.01 * float(np.ptp(priced)) or 1.0

    def rule(charged: float) -> list[Case]:
        tree, raised = Tree(0.0, [()], [0]), priced.copy()
        if masks and len(used):
            gains = (scores + charged * (priced - scores))[:, actions]
            best = best_tree(bins, codes, gains, masks, cost, each, room)
            tree = best if np.isfinite(best.total) else tree
        for path, action in zip(tree.paths, actions[tree.actions], strict=True):
            raised[Case(path, raised[0]).holds(codes), action] += step
        return _cases_along(tree.paths, codes, raised)

    # Filling the last of a limit can outweigh picking the right rows, and gives odd rules. So one
    # that was charged most of the prices is preferred, unless it gains clearly less.
    apt, full = rule(_CHARGED), rule(0.0)
    lost = _earned(full, codes, scores) - _earned(apt, codes, scores)
    return full if lost > rows * _WORTH_A_CASE * possible else apt


def _earned(rule: list[Case], codes: Codes, scores: Floats) -> float:
    return float(scores[np.arange(len(scores)), case_scores(rule, codes).argmax(axis=1)].sum())


def _masks(
    bins: Sequence[Bins], codes: Codes, scores: Floats, columns: Sequence[int], most: int
) -> dict[int, list[int]]:
    """The splits of the columns along which the actions' differences change most."""
    masks = {column: own for column in columns if (own := splits(bins[column]))}
    if len(masks) <= most:
        return masks
    centred = scores - scores.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    moved = {c: np.abs(_sums_by_bin(bins[c], codes[:, c], centred)).sum() for c in masks}
    return {c: masks[c] for c in sorted(sorted(masks, key=lambda column: -moved[column])[:most])}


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


def _cases_along(paths: Sequence[tuple[Split, ...]], codes: Codes, scores: Floats) -> list[Case]:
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
