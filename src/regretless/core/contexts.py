"""Contexts in the one form that every policy reads."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from regretless.core.arrays import Floats, Ints
from regretless.core.errors import InputError
from regretless.core.limits import MAX_FEATURES


class Column(NamedTuple):
    """A flattened field. One that holds numbers in some rows and text in others is two columns."""

    name: str
    is_text: bool


def token(text: str) -> float:
    """The cell that stands for some text: 53 bits of its hash, which a float holds exactly."""
    composed = normalize("NFC", text)  # "é" is one character on most systems, and two on some
    return float(xxh3_64_intdigest(composed.encode("utf-8", "surrogatepass")) >> 11)


class Layout:
    """The columns of a batch, sorted, so that the order in which they came is lost."""

    def __init__(self, columns: tuple[Column, ...]) -> None:
        self.columns = columns
        self.position = {column: index for index, column in enumerate(columns)}

    def locate(self, columns: Sequence[Column]) -> Ints:
        """Where each of `columns` is in this layout, or -1."""
        return np.array([self.position.get(column, -1) for column in columns], np.int64)

    @cached_property
    def salts(self) -> NDArray[np.uint64]:
        """A hash of each column."""
        return np.array([token(f"{text:d}{name}") for name, text in self.columns], np.uint64)


@lru_cache(maxsize=256)
def layout_of(columns: tuple[Column, ...]) -> Layout:
    """One shared object for each layout in use, so that learners can cache by identity."""
    refuse_too_many(len(columns))
    return Layout(columns)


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


class Contexts:
    """A batch of validated contexts. It does not depend on any learner.

    `cells` is a read-only, C-ordered (rows, columns) matrix. NaN is a missing value, and a text
    column holds tokens. `records[row]` is the context as given, for users' own functions.
    """

    __slots__ = ("cells", "layout", "records")

    def __init__(self, layout: Layout, cells: Floats, records: Records) -> None:
        self.layout, self.cells, self.records = layout, cells, records

    def __len__(self) -> int:
        return len(self.cells)

    def __reduce__(self) -> tuple[Any, ...]:
        records = [self.records[row] for row in range(len(self))]
        return sealed, (self.layout.columns, self.cells, records)

    def take(self, rows: Ints) -> "Contexts":
        cells = self.cells.take(rows, axis=0)
        cells.flags.writeable = False
        return Contexts(self.layout, cells, _Chosen(self.records, rows))

    def one(self, row: int) -> "Contexts":
        return Contexts(
            self.layout, self.cells[row : row + 1], _Chosen(self.records, np.array([row]))
        )

    def columns(self, columns: Sequence[Column]) -> Floats:
        """The cells of `columns`, in that order. An absent column is all missing."""
        where = self.layout.locate(columns)
        cells = np.full((len(self), len(columns)), np.nan)
        cells[:, where >= 0] = self.cells[:, where[where >= 0]]
        return cells


def sealed(columns: Sequence[Column], cells: Floats, records: Records) -> Contexts:
    """Contexts from sorted columns and cells that the caller will not touch again."""
    cells = np.ascontiguousarray(cells, np.float64)
    cells.flags.writeable = False
    return Contexts(layout_of(tuple(columns)), cells, records)


def stacked(batches: Sequence[Contexts]) -> Contexts:
    """Batches one after another, over the union of their columns."""
    layouts = {batch.layout for batch in batches}
    columns = sorted({column for layout in layouts for column in layout.columns})
    refuse_too_many(len(columns))
    if len(layouts) == 1:
        cells = np.concatenate([batch.cells for batch in batches])
    else:
        union, start = Layout(tuple(columns)), 0
        where = {layout: union.locate(layout.columns) for layout in layouts}
        cells = np.full((sum(map(len, batches)), len(columns)), np.nan)
        for batch in batches:
            cells[start : start + len(batch), where[batch.layout]] = batch.cells
            start += len(batch)
    return sealed(columns, cells, [b.records[row] for b in batches for row in range(len(b))])
