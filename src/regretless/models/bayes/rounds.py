"""The latest rounds, held raw so that they can be fitted afresh."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from regretless.core.actions import Action
from regretless.core.arrays import Floats, Ints, Mask, with_room
from regretless.core.contexts import Contexts, Records, joined
from regretless.core.flatten import text_of
from regretless.core.kernel import kernel
from regretless.core.model_file import State
from regretless.core.state import Stored, stored_as
from regretless.features.entries import FIELD, TOKEN, VALUE, Entries, describe, entries_of, spans
from regretless.features.vocabulary import Vocabulary
from regretless.models.bayes.clock import new_clock, stamped

# The columns of the table of rounds. TIME counts rounds as they arrive, and STAMP orders them as
# they were decided. WEIGHT is 1 unless a round stands for others. START and END are the ages
# between which its amounts came, and those follow, from AMOUNTS on.
SLOT, TIME, POSITION, WEIGHT, STAMP, OFFER, PROPENSITY, START, END, AMOUNTS = range(10)
_MOST_OFFERS = 256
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
        self.vocabulary.keep_texts(self.keys)
        self._named = None

    def reorder(self, first: int, rows: Ints) -> None:
        """Put the rows from `first` on in this order."""
        starts, at = spans(self.starts, rows)
        tail = slice(self.starts[first], self.size)
        self.keys[tail], self.values[tail] = self.keys[at], self.values[at]
        self.starts[first : self.rows + 1] = self.starts[first] + starts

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


class PastRounds(Stored):
    _stored = stored_as("clock", "contexts", "actions")

    def __init__(self) -> None:
        self._table, self.count, self.clock = np.empty((0, AMOUNTS)), 0, new_clock()
        self.contexts, self.actions = KeyedRows(), KeyedRows()
        self.offers: dict[float, Sequence[Action]] = {}  # by key, of the latest that differed

    @property
    def table(self) -> Floats:
        """A row for each round, in order of arrival."""
        return self._table[: self.count]

    @property
    def width(self) -> int:
        return int(self._table.shape[1])

    @property
    def sides(self) -> tuple[KeyedRows, KeyedRows]:
        return self.contexts, self.actions

    def add_column(self) -> int:
        self._table = np.pad(self.table, ((0, 0), (0, 1)), constant_values=np.nan)
        return self.width - 1

    def append(self, table: Floats, seconds: Floats, column: int) -> None:
        """The caller adds as many rows to each side. The stamps given are decisions' numbers."""
        table[:, STAMP] = stamped(
            self.clock, seconds, table.take([STAMP, TIME, SLOT, column], axis=1)
        )
        first, self.count = self.count, self.count + len(table)
        self._table = with_room(self._table, self.count)
        self._table[first : self.count] = table

    def note_offer(self, key: float, ids: Sequence[Action]) -> None:
        if self.offers.setdefault(key, ids) is ids and len(self.offers) > _MOST_OFFERS:
            del self.offers[next(iter(self.offers))]

    def hold_back(self, first: int, stamp: float) -> int:
        """Move the rows from `first` on that were decided after a stamp to the end; count them."""
        tail = self.table[first:]
        order = np.argsort(tail[:, STAMP], kind="stable")
        tail[:], tail[:, TIME] = tail[order], tail[:, TIME].copy()
        for side in self.sides:
            side.reorder(first, first + order)
        return int(np.count_nonzero(tail[:, STAMP] > stamp))

    def keep(self, rows: Ints) -> None:
        self._table, self.count = self._table[rows], len(rows)
        held = set(np.unique(self.table[:, OFFER]).tolist())
        self.offers = {key: ids for key, ids in self.offers.items() if key in held}
        for side in self.sides:
            side.keep(rows)

    def state(self) -> State:
        return super().state() | {"table": self.table, "offers": list(self.offers.items())}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._table, self.count = state["table"], len(state["table"])
        self.offers = dict(state["offers"])


def decision_order(table: Floats) -> Ints:
    """Rounds of one moment are shuffled, since they may have come sorted."""
    stamps = table[:, STAMP]
    if (stamps[1:] > stamps[:-1]).all():
        return np.arange(len(stamps))
    return np.lexsort((table[:, TIME] ** 2 * (5**0.5 - 1) / 2 % 1, stamps))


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
