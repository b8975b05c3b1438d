"""One side of some rounds, as dense features and the rare entries that they leave."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.features.basis import Basis, expand
from regretless.features.entries import FIELD, Entries, spans
from regretless.models.bayes.rounds import KeyedRows

_ROWS_AT_ONCE = 256


class RareEntries(NamedTuple):
    """The entries that no dense feature reads."""

    starts: Ints
    keys: Ints
    fields: Floats
    values: Floats

    def take(self, rows: Ints) -> "RareEntries":
        starts, at = spans(self.starts, rows)
        return RareEntries(starts, self.keys[at], self.fields[at], self.values[at])


class Inputs(NamedTuple):
    """Of some rounds' contexts, or of their actions' features."""

    features: Singles
    rare: RareEntries
    unread: int  # how many entries are rare

    @staticmethod
    def of(basis: Basis, entries: Entries) -> "Inputs":
        rows = len(entries.starts) - 1
        return Inputs._of_parts(basis, [entries], rows, len(entries.keys))

    @staticmethod
    def of_rounds(basis: Basis, side: KeyedRows, rows: Ints) -> "Inputs":
        """The rows' entries are made a few at a time, and so stay in the cache. `rows` rise."""
        parts = (rows[at : at + _ROWS_AT_ONCE] for at in range(0, len(rows), _ROWS_AT_ONCE))
        size = side.starts[rows[-1] + 1] - side.starts[rows[0]]
        return Inputs._of_parts(basis, map(side.entries, parts), len(rows), size)

    @staticmethod
    def _of_parts(basis: Basis, parts: Iterable[Entries], rows: int, most: int) -> "Inputs":
        features, starts = np.empty((rows, basis.width), np.float32), np.zeros(rows + 1, np.int64)
        keys, fields, values = np.empty(most, np.int64), np.empty(most), np.empty(most)
        first = unread = 0
        for part in parts:
            found = np.empty(len(part.keys))
            unread += expand(*part, basis.arrays, features[first:], found)
            _keep_rare(*part, found, starts[first:], keys, fields, values)
            first += len(part.starts) - 1
        size = starts[-1]
        return Inputs(
            features, RareEntries(starts, keys[:size], fields[:size], values[:size]), unread
        )

    def take(self, rows: Ints) -> "Inputs":
        return Inputs(self.features[rows], self.rare.take(rows), self.unread)


@kernel
def _keep_rare(
    starts: Ints, items: Floats, keys: Ints, values: Floats, rare_starts: Ints, rare_keys: Ints,
    rare_fields: Floats, rare_values: Floats,
) -> None:  # fmt: skip
    """Add the entries whose `values` are not 0, from `rare_starts[0]` on."""
    count = rare_starts[0]
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            if values[entry] != 0:
                rare_keys[count], rare_fields[count] = keys[entry], items[entry, FIELD]
                rare_values[count], count = values[entry], count + 1
        rare_starts[row + 1] = count
