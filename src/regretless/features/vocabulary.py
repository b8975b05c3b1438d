"""A small integer key for each (field, token) that has been learned from."""

import numpy as np

from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.kernel import kernel
from regretless.core.model_file import State
from regretless.core.sampling import scramble
from regretless.features.entries import FIELD, TOKEN, VALUE, is_derived, source_of

COUNT = 2
_OFTEN = 16  # rounds, and units where they are known, for a category not to be one person's


class Vocabulary:
    """Keys run from 0 to `size`, in order of arrival."""

    def __init__(self, known: Floats | None = None, names: dict[float, str] | None = None) -> None:
        self.known = np.empty((0, 3)) if known is None else known  # field, token and count
        self.size, self.names = len(self.known), names or {}
        self.labels: dict[float, str] = {}  # the text behind common categories' tokens
        # For each key, one of 64 bits for each unit that sent it. That counts too few, if anything.
        self.senders = np.zeros(self.size, np.uint64)
        self._make_room(0)

    def add(self, items: Floats, keys: Ints, units: Ints | None = None) -> Ints:
        """Count these items, and write their keys. Returns those that are due for a label.

        `units` has a hash of the unit that sent each item, or 0 if that is not known.
        """
        if self.size + len(items) > len(self.known):
            self._make_room(len(items))
        self.size, due = _add(self.table, self.known, self.size, items, keys)
        if units is not None:
            bits = np.uint64(1) << (units % 64).astype(np.uint64)
            np.bitwise_or.at(self.senders, keys[units != 0], bits[units != 0])
        if not len(due):
            return due
        senders = np.bitwise_count(self.senders[keys[due]])
        return due[(senders == 0) | (senders >= _OFTEN)]  # type: ignore[no-any-return]

    def keep_texts(self, keys: Ints) -> None:
        """Forget the labels, and the names of the fields, that none of these keys has."""
        fields, tokens = self.known[np.flatnonzero(np.bincount(keys)), :COUNT].T
        held = {*source_of(fields).tolist(), *tokens.tolist()}
        self.labels = {token: text for token, text in self.labels.items() if token in held}
        self.names = {field: name for field, name in self.names.items() if field in held}

    def only(self, kept: Mask) -> "Vocabulary":
        smaller = Vocabulary(self.known[: self.size][kept], self.names)
        smaller.labels = self.labels
        smaller.senders[: smaller.size] = self.senders[: self.size][kept]
        return smaller

    def _make_room(self, more: int) -> None:
        room = 2 ** (self.size + more + 16).bit_length()
        self.known = np.pad(self.known[: self.size], ((0, room - self.size), (0, 0)))
        self.senders = np.pad(self.senders[: self.size], (0, room - self.size))
        self.table = np.full(2 * room, -1, np.int32)
        _index(self.table, self.known, self.size)

    def state(self) -> State:
        known = self.known[: self.size]
        fields = set(source_of(known[:, FIELD]).tolist())
        names = sorted((field, name) for field, name in self.names.items() if field in fields)
        texts = {"names": names, "labels": sorted(self.labels.items())}
        return {"known": known, "senders": np.trim_zeros(self.senders, "b"), **texts}

    @staticmethod
    def from_state(state: State) -> "Vocabulary":
        found = Vocabulary(state["known"], dict(state["names"]))
        found.labels, senders = dict(state["labels"]), state["senders"]
        found.senders[: len(senders)] = senders
        return found


@kernel
def _place(table: np.ndarray, known: Floats, field: float, token: float) -> int:
    """Where a pair is in an open-addressed table, or would go."""
    mask = len(table) - 1
    place = np.int64(scramble(np.uint64(field) * np.uint64(31) + np.uint64(token)) >> np.uint64(1))
    while table[place & mask] >= 0:
        key = table[place & mask]
        if known[key, TOKEN] == token and known[key, FIELD] == field:
            break
        place += 1
    return place & mask  # type: ignore[return-value]


@kernel
def _index(table: np.ndarray, known: Floats, size: int) -> None:
    for key in range(size):
        table[_place(table, known, known[key, FIELD], known[key, TOKEN])] = key


@kernel
def find_keys(table: np.ndarray, known: Floats, items: Floats) -> Ints:
    """Each item's key in the vocabulary with this `table` and `known`, or -1."""
    keys, key = np.empty(len(items), np.int64), -1
    for entry in range(len(items)):
        # A table's columns come in the same order in every row, and so do their keys.
        field, token, key = items[entry, FIELD], items[entry, TOKEN], min(key + 1, len(known) - 1)
        if known[key, FIELD] != field or known[key, TOKEN] != token:
            key = table[_place(table, known, field, token)]
        keys[entry] = key
    return keys


@kernel
def _add(
    table: np.ndarray, known: Floats, size: int, items: Floats, keys: Ints
) -> tuple[int, Ints]:
    due, count = np.empty(len(items), np.int64), 0
    found = find_keys(table, known, items)
    for entry in range(len(items)):
        field, token, key = items[entry, FIELD], items[entry, TOKEN], found[entry]
        if key < 0:
            place = _place(table, known, field, token)
            if table[place] < 0:
                table[place], known[size, FIELD], known[size, TOKEN] = size, field, token
                size += 1
            key = table[place]
        keys[entry] = key
        known[key, COUNT] += 1
        is_label = token != 0 and items[entry, VALUE] == 1 and not is_derived(field)
        if is_label and int(known[key, COUNT]) % _OFTEN == 0:
            due[count], count = entry, count + 1
    return size, due[:count]
