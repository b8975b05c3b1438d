"""The latest rounds, held raw so that they can be fitted afresh."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from regretless.core.arrays import Floats, Ints, Mask, with_room
from regretless.core.contexts import Contexts, Records, joined
from regretless.core.flatten import text_of
from regretless.core.kernel import kernel
from regretless.core.model_file import State
from regretless.features.entries import FIELD, TOKEN, VALUE, Entries, describe, entries_of, spans
from regretless.features.vocabulary import Vocabulary

# TIME counts rewards as they arrive. WEIGHT is 1 unless a round stands for others.
SLOT, REWARD, TIME, POSITION, WEIGHT = range(5)
_LONGEST_LABEL = 80


class KeyedRows:
    """The entries of each round's context, or of its action, and the vocabulary of their keys."""

    def __init__(self) -> None:
        self.vocabulary = Vocabulary()
        self.starts, self.keys = np.zeros(1, np.int64), np.empty(0, np.int64)
        self.values = np.empty(0)
        self.rows = self.size = 0
        self._named: dict[float, str] | None = None

    def append(self, batches: Sequence[Contexts], units: Ints | None = None) -> None:
        first = self.rows
        for (layout, kind), group in groupby(batches, attrgetter("layout", "__class__")):
            if self._named is not (names := describe(layout)[1]):
                self._named = names
                self.vocabulary.names.update(names)
            for batch in [joined(list(group))] if kind is Contexts else group:
                own = None if units is None else units[self.rows - first :][: len(batch)]
                self._append(*entries_of(batch), batch.records, own)

    def _append(self, starts: Ints, items: Floats, records: Records, units: Ints | None) -> None:
        size, rows = self.size + len(items), self.rows + len(starts) - 1
        self.keys, self.values = with_room(self.keys, size), with_room(self.values, size)
        self.starts = with_room(self.starts, rows + 1)
        labels = self.vocabulary.labels
        senders = None if units is None else np.repeat(units, np.diff(starts))
        for entry in self.vocabulary.add(items, self.keys[self.size : size], senders).tolist():
            if (token := items.item(entry, TOKEN)) not in labels:
                record = records[int(starts.searchsorted(entry, "right")) - 1]
                labels[token] = text_of(record, token)[:_LONGEST_LABEL]
        self.values[self.size : size] = items[:, VALUE]
        self.starts[self.rows : rows + 1] = self.size + starts
        self.rows, self.size = rows, size

    def append_empty(self, count: int) -> None:
        self.starts = with_room(self.starts, self.rows + count + 1)
        self.starts[self.rows + 1 : self.rows + count + 1] = self.size
        self.rows += count

    def entries(self, rows: Ints) -> Entries:
        starts = np.empty(len(rows) + 1, np.int64)
        size = _starts_of(rows, self.starts, starts)
        found = starts, np.empty((size, 3)), np.empty(size, np.int64)
        _gather(rows, self.starts, self.keys, self.values, self.vocabulary.known, *found)
        return tuple.__new__(Entries, found)

    def keep(self, rows: Ints) -> None:
        self.starts, at = spans(self.starts, rows)
        self.keys, self.values = self.keys[at], self.values[at]
        self.rows, self.size = len(rows), len(at)
        self.vocabulary.keep_labels(self.keys)

    def keep_keys(self, kept: Mask) -> None:
        """Forget the other keys, and number these afresh."""
        keys = self.keys[: self.size]
        self.starts = np.append(0, np.cumsum(held := kept[keys]))[self.starts[: self.rows + 1]]
        self.keys, self.values = (np.cumsum(kept) - 1)[keys[held]], self.values[: self.size][held]
        self.vocabulary, self.size, self._named = self.vocabulary.only(kept), len(self.keys), None

    def state(self) -> State:
        values = self.values[: self.size]
        numbers = values != 1
        return {
            "vocabulary": self.vocabulary.state(),
            "starts": self.starts[: self.rows + 1],
            "keys": np.where(numbers, ~self.keys[: self.size], self.keys[: self.size]).astype("i4"),
            "numbers": values[numbers],  # of the keys that are stored as negative
        }

    def restore(self, state: State) -> None:
        self.vocabulary, self.starts = Vocabulary.from_state(state["vocabulary"]), state["starts"]
        keys = state["keys"].astype(np.int64)
        self.keys, self.values = np.where(keys < 0, ~keys, keys), np.ones(len(keys))
        self.values[keys < 0] = state["numbers"]
        self.rows, self.size, self._named = len(self.starts) - 1, len(keys), None


class PastRounds:
    def __init__(self) -> None:
        self._outcomes, self.count = np.empty((0, 5)), 0
        self.contexts, self.actions = KeyedRows(), KeyedRows()

    @property
    def outcomes(self) -> Floats:
        """A row for each round, in order of arrival."""
        return self._outcomes[: self.count]

    @property
    def sides(self) -> tuple[KeyedRows, KeyedRows]:
        return self.contexts, self.actions

    def append(self, slots: Ints, rewards: Floats, time: int, positions: Ints | None) -> None:
        """Add outcomes. The caller adds as many rows to each side."""
        first, self.count = self.count, self.count + len(slots)
        self._outcomes = with_room(self._outcomes, self.count)
        new = self._outcomes[first : self.count]
        new[:, SLOT], new[:, REWARD], new[:, TIME] = slots, rewards, time + np.arange(len(slots))
        new[:, POSITION], new[:, WEIGHT] = 0 if positions is None else positions, 1

    def keep_latest(self, count: int) -> None:
        rows = np.arange(max(self.count - count, 0), self.count)
        self._outcomes, self.count = self._outcomes[rows], len(rows)
        for side in self.sides:
            side.keep(rows)

    def state(self) -> State:
        return {"outcomes": self.outcomes, "sides": [side.state() for side in self.sides]}

    def restore(self, state: State) -> None:
        self._outcomes, self.count = state["outcomes"], len(state["outcomes"])
        for side, saved in zip(self.sides, state["sides"], strict=True):
            side.restore(saved)


@kernel
def _starts_of(rows: Ints, held: Ints, starts: Ints) -> int:
    starts[0] = 0
    for at, row in enumerate(rows):
        starts[at + 1] = starts[at] + held[row + 1] - held[row]
    return int(starts[-1])


@kernel
def _gather(
    rows: Ints, held: Ints, held_keys: Ints, values: Floats, known: Floats, starts: Ints,
    items: Floats, keys: Ints,
) -> None:  # fmt: skip
    for at, row in enumerate(rows):
        for entry in range(starts[at], starts[at + 1]):
            source = held[row] + entry - starts[at]
            key = keys[entry] = held_keys[source]
            items[entry, FIELD], items[entry, TOKEN] = known[key, FIELD], known[key, TOKEN]
            items[entry, VALUE] = values[source]
