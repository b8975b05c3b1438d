"""Contexts in the one form that every policy reads."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, TypeAlias
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from regretless.core.arrays import Floats, Ints, frozen
from regretless.core.errors import InputError
from regretless.core.limits import MAX_FEATURES

Texts: TypeAlias = Mapping[float, str]  # the free text that each of some tokens stands for

SPARE_BITS = 11  # of a hash, that a token leaves out
NO_TEXTS: Texts = {}
NO_TIMES: frozenset[str] = frozenset()
_ALWAYS_DENSE = 64  # columns


class Column(NamedTuple):
    """A flattened field. One that holds numbers in some rows and text in others is two columns."""

    name: str
    is_text: bool


def token(text: str) -> float:
    """The cell that stands for some text: 53 bits of its hash, which a float holds exactly."""
    composed = normalize("NFC", text)  # "é" is one character on most systems, and two on some
    return float(xxh3_64_intdigest(composed.encode("utf-8", "surrogatepass")) >> SPARE_BITS)


class Layout:
    """The columns of a batch, sorted, so that the order in which they came is lost.

    `times` names those whose numbers are moments, in seconds since 1970.
    """

    def __init__(self, columns: tuple[Column, ...], times: frozenset[str] = NO_TIMES) -> None:
        self.columns, self.times = columns, times
        self.position = {column: index for index, column in enumerate(columns)}

    def locate(self, columns: Sequence[Column]) -> Ints:
        """Where each of `columns` is in this layout, or -1."""
        return np.array([self.position.get(column, -1) for column in columns], np.int64)

    @cached_property
    def salts(self) -> NDArray[np.uint64]:
        """A hash of each column."""
        return np.array([token(f"{text:d}{name}") for name, text in self.columns], np.uint64)

    @cached_property
    def hashed(self) -> "Layout":
        """The same with hashes for names, since a tag or a key may be someone's address."""
        named = zip(self.salts.tolist(), self.columns, strict=True)
        return Layout(tuple(Column(f"{salt:014x}", column.is_text) for salt, column in named))


def layout_of(columns: tuple[Column, ...], times: frozenset[str] = NO_TIMES) -> Layout:
    """One shared object for each layout in use, so that learners can cache by identity."""
    return (_shared_layout if len(columns) <= MAX_FEATURES else Layout)(columns, times)


_shared_layout = lru_cache(maxsize=256)(Layout)


def refuse_too_many(features: int) -> None:
    if features > MAX_FEATURES:
        raise InputError(
            f"There are more than {MAX_FEATURES:,} features once flattened. If ids or words are "
            'used as keys, pass them as values instead, such as {"user": "u123"}.'
        )


class Records(Protocol):
    """The contexts as the user gave them."""

    def __getitem__(self, row: int, /) -> Any: ...


class _Chosen:
    def __init__(self, records: Records, rows: Ints) -> None:
        self._records, self._rows = records, rows

    def __getitem__(self, row: int, /) -> Any:
        return self._records[int(self._rows[row])]


class _Joined:
    def __init__(self, batches: Sequence["Contexts"]) -> None:
        self._batches = batches

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._batches))]

    def __getitem__(self, row: int, /) -> Any:
        at = bisect_right(self._starts, row) - 1
        return self._batches[at].records[row - self._starts[at]]


class SparseRows(NamedTuple):
    """Compressed sparse rows: row i has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: Ints
    columns: Ints  # rising within a row
    values: Floats

    def rows(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def take(self, rows: Ints) -> "SparseRows":
        firsts, ends = self.starts[:-1][rows], self.starts[1:][rows]
        starts = np.concatenate([[0], np.cumsum(ends - firsts)])
        entries = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], ends - firsts)
        return SparseRows(starts, self.columns[entries], self.values[entries])


class Contexts:
    """A batch of validated contexts. It does not depend on any learner.

    `cells` is a read-only, C-ordered (rows, columns) matrix. NaN is a missing value, and a text
    column holds tokens. `records[row]` is the context as given, for users' own functions.
    """

    __slots__ = ("cells", "layout", "records", "texts")

    def __init__(
        self, layout: Layout, cells: Floats, records: Records, texts: Texts = NO_TEXTS
    ) -> None:
        self.layout, self.cells, self.records, self.texts = layout, cells, records, texts

    def __len__(self) -> int:
        return len(self.cells)

    def __reduce__(self) -> tuple[Any, ...]:
        return Contexts.from_state, (self.state(), [self.records[row] for row in range(len(self))])

    def take(self, rows: Ints) -> "Contexts":
        cells = self.cells.take(rows, axis=0)
        cells.flags.writeable = False
        return Contexts(self.layout, cells, _Chosen(self.records, rows), self.texts)

    def one(self, row: int) -> "Contexts":
        records = _Chosen(self.records, np.array([row]))
        return Contexts(self.layout, self.cells[row : row + 1], records, self.texts)

    def with_records(self, records: Records) -> "Contexts":
        return Contexts(self.layout, self.cells, records, self.texts)

    def hashed(self) -> "Contexts":
        return Contexts(self.layout.hashed, self.cells, self.records)

    def columns(self, columns: Sequence[Column]) -> Floats:
        """The cells of `columns`, in that order. An absent column is all missing."""
        where = self.layout.locate(columns)
        cells = np.full((len(self), len(columns)), np.nan)
        cells[:, where >= 0] = self.cells[:, where[where >= 0]]
        return cells

    def sparse(self) -> SparseRows:
        """The cells that are not missing."""
        present = ~np.isnan(self.cells)
        starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
        return SparseRows(starts, np.ascontiguousarray(present.nonzero()[1]), self.cells[present])

    def state(self) -> dict[str, Any]:
        """All but the records, as JSON values and arrays."""
        found = self.sparse()
        held = set(found.values.tolist()) if self.texts else ()
        return {
            "columns": self.layout.columns,
            "times": sorted(self.layout.times),
            "sparse": {"starts": found.starts, "columns": found.columns, "values": found.values},
            "texts": sorted(text for cell, text in self.texts.items() if cell in held),
        }

    @staticmethod
    def from_state(state: Mapping[str, Any], records: Records | None = None) -> "Contexts":
        columns = tuple(Column(*column) for column in state["columns"])
        saved = state["sparse"]
        found = SparseRows(saved["starts"], saved["columns"], saved["values"])
        return from_sparse(
            layout_of(columns, frozenset(state["times"])),
            found,
            [None] * (len(found.starts) - 1) if records is None else records,
            {token(text): text for text in state["texts"]},
        )


class SparseContexts(Contexts):
    """A batch in which most cells are missing, as with tags. It fills `cells` only if asked."""

    __slots__ = ("_cells", "_sparse")

    def __init__(self, layout: Layout, sparse: SparseRows, records: Records, texts: Texts) -> None:
        self.layout, self._sparse, self.records, self.texts = layout, sparse, records, texts
        self._cells: Floats | None = None

    @property
    def cells(self) -> Floats:  # type: ignore[override]
        if self._cells is None:
            refuse_too_many(len(self.layout.columns))
            self._cells = frozen(self.columns(self.layout.columns))
        return self._cells

    def __len__(self) -> int:
        return len(self._sparse.starts) - 1

    def take(self, rows: Ints) -> Contexts:
        records = _Chosen(self.records, rows)
        return SparseContexts(self.layout, self._sparse.take(rows), records, self.texts)

    def one(self, row: int) -> Contexts:
        return self.take(np.array([row]))

    def with_records(self, records: Records) -> Contexts:
        return SparseContexts(self.layout, self._sparse, records, self.texts)

    def hashed(self) -> Contexts:
        return SparseContexts(self.layout.hashed, self._sparse, self.records, NO_TEXTS)

    def columns(self, columns: Sequence[Column]) -> Floats:
        distinct, order = np.unique(self.layout.locate(columns), return_inverse=True)
        wanted = np.isin(self._sparse.columns, distinct)
        cells = np.full((len(self), len(distinct)), np.nan)
        places = np.searchsorted(distinct, self._sparse.columns[wanted])
        cells[self._sparse.rows()[wanted], places] = self._sparse.values[wanted]
        return cells.take(order, axis=1)

    def sparse(self) -> SparseRows:
        return self._sparse


def sealed(
    columns: Sequence[Column],
    cells: Floats,
    records: Records,
    texts: Texts = NO_TEXTS,
    times: frozenset[str] = NO_TIMES,
) -> Contexts:
    """Contexts from sorted columns and cells that the caller will not touch again."""
    refuse_too_many(len(columns))
    cells = np.ascontiguousarray(cells, np.float64)
    cells.flags.writeable = False
    return Contexts(layout_of(tuple(columns), times), cells, records, texts)


def from_sparse(layout: Layout, found: SparseRows, records: Records, texts: Texts) -> Contexts:
    """Contexts in whichever form is the smaller."""
    batch, width = SparseContexts(layout, found, records, texts), len(layout.columns)
    if width > MAX_FEATURES or (
        width > _ALWAYS_DENSE and len(batch) * width > 4 * found.starts[-1]
    ):
        return batch
    return Contexts(layout, batch.cells, records, texts)


def joined(batches: Sequence[Contexts]) -> Contexts:
    """Batches of one layout, one after another."""
    if len(batches) == 1:
        return batches[0]
    cells = frozen(np.concatenate([batch.cells for batch in batches]))
    return Contexts(batches[0].layout, cells, _Joined(batches), _texts_of(batches))


def _texts_of(batches: Sequence[Contexts]) -> Texts:
    shared = list({id(batch.texts): batch.texts for batch in batches if batch.texts}.values())
    if len(shared) == 1:
        return shared[0]
    return {cell: text for texts in shared for cell, text in texts.items()}


def stacked(batches: Sequence[Contexts]) -> Contexts:
    """Batches one after another, over the union of their columns."""
    layouts = {batch.layout for batch in batches}
    columns = tuple(sorted({column for layout in layouts for column in layout.columns}))
    union = layout_of(columns, NO_TIMES.union(*(layout.times for layout in layouts)))
    records = [batch.records[row] for batch in batches for row in range(len(batch))]
    if len(layouts) == 1 and all(type(batch) is Contexts for batch in batches):
        return joined(batches).with_records(records)

    where = {layout: union.locate(layout.columns) for layout in layouts}
    lengths: list[Any] = [[0]]
    places, values = [], []
    for batch in batches:
        if type(batch) is Contexts and len(batch) == 1:  # the usual case, kept short for speed
            own_places, cells = where[batch.layout], batch.cells[0]
            lengths.append([len(cells)])
        else:
            starts, own_places, cells = batch.sparse()
            own_places = where[batch.layout][own_places]
            lengths.append(np.diff(starts))
        places.append(own_places)
        values.append(cells)
    found = SparseRows(*map(np.concatenate, (lengths, places, values)))
    found = found._replace(starts=np.cumsum(found.starts))
    return from_sparse(union, found, records, _texts_of(batches))
