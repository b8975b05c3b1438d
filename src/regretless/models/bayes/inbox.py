"""Rounds that have come but are not yet stored. Storing many at once is several times as quick."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.features.entries import entries_of
from regretless.models.bayes.rounds import KeyedRows, PastRounds

# Some rows of contexts or of actions' features: the `starts` that mark off their entries, those
# entries, the batch that they are of, and the first one's row in it.
Side = tuple[Ints, Floats, Contexts, int]
# Slots, rewards, positions, contexts and actions' features.
Delivery = tuple[Ints, Floats, Ints | None, Side, Side | None]

_NO_ITEMS = np.empty((0, 3))


def side_of(batch: Contexts) -> Side:
    starts, items = entries_of(batch)
    return starts, items, batch, 0


def part_of(side: Side, rows: slice) -> Side:
    (starts, items, batch, first), start, end = side, rows.start, rows.stop
    return starts[start : end + 1], items[starts[start] : starts[end]], batch, first + start


def store(inbox: Sequence[Delivery], rounds: PastRounds, now: int) -> None:
    """Add them to the rounds held. The last came just before the time `now`."""
    slots, rewards, positions, contexts, actions = zip(*inbox, strict=True)
    sizes = list(map(len, slots))
    shown_at = None
    if any(own is not None for own in positions):
        pairs = zip(positions, sizes, strict=True)
        shown_at = np.concatenate([np.zeros(size) if own is None else own for own, size in pairs])
    rounds.append(np.concatenate(slots), np.concatenate(rewards), now - sum(sizes), shown_at)
    _store_side(rounds.contexts, contexts, sizes)
    if not any(actions):
        rounds.actions.append_empty(sum(sizes))
        return
    blanks = ((np.zeros(size + 1, np.int64), _NO_ITEMS, None, 0) for size in sizes)
    _store_side(rounds.actions, [a or b for a, b in zip(actions, blanks, strict=True)], sizes)


def _store_side(side: KeyedRows, parts: Sequence[Any], sizes: list[int]) -> None:
    starts, items, batches, firsts = zip(*parts, strict=True)
    ends = list(accumulate(sizes))

    def record(row: int) -> Any:
        part = bisect_right(ends, row)
        return batches[part].records[firsts[part] + row - ends[part] + sizes[part]]

    marks = np.concatenate(starts)
    within = np.ones(len(marks) - 1, bool)
    within[np.array(ends[:-1], np.int64) + np.arange(len(ends) - 1)] = False
    layouts = dict.fromkeys([batch.layout for batch in batches if batch is not None])
    side.append((marks[1:] - marks[:-1])[within], np.concatenate(items), layouts, record)
