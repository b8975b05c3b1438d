"""How well a context and an action agree, field by field.

The agreement of two fields is the dot product of their entries, paired by token: whether two
labels are equal, how many tags or words they share, or the dot product of two vectors.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.features.entries import FIELD, TOKEN, VALUE, Entries

MOST_MATCHES = 32
_LARGEST = 8.0
_ROWS_SEARCHED = 256
_CENTRE, _SCALE = 2, 3


class Matches(NamedTuple):
    pairs: Floats  # a row for each match: the context's field, the action's, centre and 1 / scale

    def between(self, contexts: Entries, actions: Entries, paired: bool) -> Singles:
        """(contexts, actions, matches), or (rounds, 1, matches) if rows are `paired`."""
        shape = len(contexts.starts) - 1, 1 if paired else len(actions.starts) - 1, len(self.pairs)
        found = np.empty(shape, np.float32)
        if len(self.pairs):
            agree(*contexts[:2], *actions[:2], self.pairs, paired, found)
        return found

    def extended(self, contexts: Entries, actions: Entries) -> "Matches":
        """With the pairs of fields whose agreement varies over these rounds, after the old ones."""
        known = set(map(tuple, self.pairs[:, :2].tolist()))
        new = [pair for pair in _sharing_tokens(contexts, actions) if pair not in known]
        pairs = np.array([(*pair, 0, 1) for pair in new[: MOST_MATCHES - len(known)]], float)
        if not len(pairs):
            return self
        values = np.empty((len(contexts.starts) - 1, len(pairs)))
        for row in range(len(values)):
            _sum_products(*_row(contexts, row), *_row(actions, row), pairs, values[row : row + 1])
        size = np.maximum(np.abs(values).max(axis=0), 1e-300)
        spread = 2 * size * (values / size).std(axis=0)
        # A yes or no keeps its size however rare; any other measure gets the same spread.
        is_flag = np.isin(values, (0, 1)).all(axis=0)
        pairs[:, _CENTRE] = values.mean(axis=0)
        pairs[:, _SCALE] = np.where(is_flag, 1, 1 / np.maximum(spread, 1e-300))
        return Matches(np.vstack([self.pairs, pairs[spread > 0]]))


NO_MATCHES = Matches(np.empty((0, 4)))


def _row(entries: Entries, row: int) -> tuple[Ints, Floats]:
    return entries.starts[row : row + 2], entries.items


def _sharing_tokens(contexts: Entries, actions: Entries) -> list[tuple[float, float]]:
    """Pairs of fields that held the same token in at least two rounds, the commonest first."""
    counts, rows = Counter[tuple[float, float]](), len(contexts.starts) - 1
    for row in range(0, rows, rows // _ROWS_SEARCHED + 1):
        fields = defaultdict(list)
        for field, token, _ in actions.items[slice(*actions.starts[row : row + 2])].tolist():
            fields[token].append(field)
        own = contexts.items[slice(*contexts.starts[row : row + 2])].tolist() if fields else []
        counts.update({(ours, theirs) for ours, t, _ in own if t for theirs in fields.get(t, ())})
    return sorted((pair for pair in counts if counts[pair] > 1), key=lambda p: (-counts[p], p))


@kernel
def _sum_products(
    bounds: Ints, context: Floats, starts: Ints, actions: Floats, pairs: Floats, totals: Floats
) -> None:
    """For one context, each action's raw agreements: a hash join on the tokens."""
    first, size = bounds[0], 8
    while size < 2 * (bounds[1] - first):
        size *= 2
    heads, nexts = np.full(size, -1), np.empty(bounds[1] - first, np.int64)
    for entry in range(len(nexts)):
        bits = np.int64(context[first + entry, TOKEN])
        if bits:
            nexts[entry], heads[bits & (size - 1)] = heads[bits & (size - 1)], entry
    for action in range(len(totals)):
        totals[action] = 0.0
        for theirs in range(starts[action], starts[action + 1]):
            token, field = actions[theirs, TOKEN], actions[theirs, FIELD]
            entry = heads[np.int64(token) & (size - 1)]
            while entry >= 0:
                ours = first + entry
                for match in range(len(pairs) if context[ours, TOKEN] == token else 0):
                    if pairs[match, 0] == context[ours, FIELD] and pairs[match, 1] == field:
                        totals[action, match] += context[ours, VALUE] * actions[theirs, VALUE]
                entry = nexts[entry]


@kernel
def agree(
    context_starts: Ints, contexts: Floats, starts: Ints, actions: Floats, pairs: Floats,
    paired: bool, found: Singles,
) -> None:  # fmt: skip
    """Fill in what `Matches.between` returns."""
    totals = np.empty(found.shape[1:])
    for row in range(len(found)):
        bounds, own = context_starts[row : row + 2], starts[row:] if paired else starts
        _sum_products(bounds, contexts, own, actions, pairs, totals)
        for action in range(len(totals)):
            for match in range(len(pairs)):
                value = (totals[action, match] - pairs[match, _CENTRE]) * pairs[match, _SCALE]
                found[row, action, match] = min(max(value, -_LARGEST), _LARGEST)
