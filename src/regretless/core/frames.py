"""Many raw contexts to one batch: data frames, arrays and lists."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.contexts import (
    Column,
    Contexts,
    Records,
    SparseRows,
    from_sparse,
    layout_of,
    refuse_too_many,
    sealed,
    stacked,
    token,
)
from regretless.core.errors import InputError, shown
from regretless.core.flatten import Flattener, too_large
from regretless.core.limits import MAX_MAGNITUDE, MAX_NESTING
from regretless.core.single import read_context
from regretless.core.text import as_time, is_free_text

_EPOCH = np.datetime64(0, "us")


def read_contexts(source: Any) -> Contexts:
    """A polars, pandas or Arrow table, a 2-D array or a list of contexts, as a batch."""
    if isinstance(source, Contexts):
        return source
    if isinstance(source, np.ndarray) and source.dtype.names is None:
        return _from_array(source)
    if isinstance(source, np.ndarray):
        return _from_columns(
            {name: source[name].copy() for name in source.dtype.names or ()}, len(source)
        )
    if hasattr(type(source), "iloc") and source.ndim == 2:
        return _from_pandas(source)
    if type(source).__name__ == "LazyFrame":
        source = source.collect()
    if hasattr(source, "__arrow_c_stream__") and hasattr(type(source), "schema"):
        return _from_arrow(source)
    if isinstance(source, Mapping | str | bytes) or not isinstance(source, Iterable):
        raise InputError(
            "Many contexts come as a data frame, a list of dicts or a 2-D array, not as a "
            f"{type(source).__name__}. Put a single context in a list."
        )
    return _from_list(list(source))


def read_records(records: list[Any]) -> Contexts:
    """As `read_contexts`, for decoded JSON that nobody will change. It is quicker if all are
    objects with much the same keys, and quickest if they are flat, with the keys in one order."""
    if set(map(type, records)) == {dict} and len(keys := set(map(tuple, records))) == 1:
        names, values = keys.pop(), list(chain.from_iterable(map(dict.values, records)))
        if set(map(type, values)) <= {int, float, bool, str}:
            columns = {name: values[at :: len(names)] for at, name in enumerate(names)}
            return _from_columns(columns, len(records), records)
    with suppress(InputError):  # it may be no one row's fault, so they are then read one by one
        if set(map(type, records)) == {dict} and (parts := _parts("", records, {dict})):
            filled = {name[1:]: each for name, each in parts if each.count(None) < len(each)}
            return _from_columns(filled, len(records), records)
    return _from_list(records)


class _Rows:
    """The rows of named columns as dicts, made only if someone asks."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self._columns = columns

    @cached_property
    def _lists(self) -> dict[Any, list[object]]:
        return {name: _as_list(values) for name, values in self._columns.items()}

    def __getitem__(self, row: int, /) -> dict[Any, object]:
        values = ((name, column[row]) for name, column in self._lists.items())
        return {name: None if isinstance(v, float) and v != v else v for name, v in values}


def _as_list(values: Any) -> list[Any]:
    if isinstance(values, np.ndarray):
        return list(values) if values.dtype.kind in "mM" else list(values.tolist())
    return values if isinstance(values, list) else list(values.to_list())


def _from_array(array: Any) -> Contexts:
    if array.ndim == 1 and array.dtype.kind in "OU":
        return _from_list(array.tolist())
    if array.ndim != 2:
        raise InputError(
            f"An array of contexts needs two dimensions, (rows, columns), not shape {array.shape}."
        )
    refuse_too_many(array.shape[1])
    if np.ma.is_masked(array):
        array = np.where(array.mask, None, array.data)
    array = np.array(array)
    columns = {f"x{index}": array[:, index] for index in range(array.shape[1])}
    return _from_columns(columns, len(array), array)


def _from_pandas(frame: Any) -> Contexts:
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"Two columns are both named {shown(twice)}.")
    columns = {}
    for name, series in frame.items():
        plain = isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf"
        columns[name] = (
            series.to_numpy(copy=True) if plain else series.to_numpy(object, na_value=None).tolist()
        )
    return _from_columns(columns, len(frame))


def _from_arrow(table: Any) -> Contexts:
    import polars as pl

    frame = table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)
    given = {series.name: series for series in frame.get_columns()}
    columns: dict[str, Any] = {}
    for name, series in given.items():
        dtype = series.dtype
        if type(dtype) in {pl.Float64, pl.Int64, pl.Datetime, pl.Date}:  # a time comes in UTC
            columns[name] = series.to_numpy()
        elif type(dtype) is not pl.String and (dtype.is_numeric() or dtype == pl.Boolean):
            columns[name] = series.cast(pl.Float64).to_numpy()
        else:
            columns[name] = series.to_list()
    return _from_columns(columns, len(frame), _Rows(given))


def _from_columns(
    columns: Mapping[Any, Any], rows: int, records: Records | None = None
) -> Contexts:
    refuse_too_many(len(columns))
    batch = _Batch(rows)
    for name, values in columns.items():
        batch.read(str(name), values)
    return batch.contexts(_Rows(columns) if records is None else records)


def _from_list(contexts: list[object]) -> Contexts:
    singles = []
    for row, context in enumerate(contexts):
        try:
            singles.append(read_context(context))
        except InputError as error:
            raise InputError(f"Row {row}: {error}") from None
    return stacked(singles) if singles else _Batch(0).contexts([])


def _parts(name: str, values: list[Any], types: set[type]) -> Iterable[tuple[str, Any]] | None:
    """Dicts with much the same keys, or vectors of one length, as columns. Else None."""
    if types == {dict}:
        dicts = [value or {} for value in values]
        keys = dict.fromkeys(chain.from_iterable(dicts))
        is_dense = len(keys) * len(dicts) <= 4 * sum(map(len, dicts))
        if is_dense and all(type(key) is str and "." not in key and "[" not in key for key in keys):
            refuse_too_many(len(keys))
            return ((f"{name}.{key}", [each.get(key) for each in dicts]) for key in keys)
    elif types == {list} and len(lengths := {len(v) for v in values if v is not None}) == 1:
        refuse_too_many(length := lengths.pop())
        vectors = [[None] * length if value is None else value for value in values]
        if set(map(type, chain.from_iterable(vectors))) <= {int, float, bool, NoneType}:
            return (
                (f"{name}[{at}]", list(part)) for at, part in enumerate(zip(*vectors, strict=True))
            )
    return None


class _Batch:
    """Collects a table's columns. Plain ones are read whole, to the same cells as `Flattener`'s."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._whole: dict[Column, Floats] = {}
        self._ragged: dict[Column, tuple[list[int], list[float]]] = {}  # rows, and their cells
        self._texts: dict[float, str] = {}
        self._times: set[str] = set()

    def read(self, name: str, values: Any, depth: int = 1) -> None:
        kind = values.dtype.kind if isinstance(values, np.ndarray) and values.ndim == 1 else "O"
        if kind == "M":
            self._times.add(name)
            values = (values.astype("datetime64[us]") - _EPOCH) / np.timedelta64(1, "s")
        if kind in "biufM":
            self._whole[self._unused(Column(name, False))] = values
            return
        values = _as_list(values)
        types = set(map(type, values)) - {NoneType}
        if not types and depth > 1:
            return
        if types and types <= {int, float, bool}:
            with suppress(OverflowError):
                values = np.array(values, np.float64)
                self._whole[self._unused(Column(name, False))] = values
                return
        if depth < MAX_NESTING and (parts := _parts(name, values, types)) is not None:
            for part, column in parts:
                self.read(part, column, depth + 1)
            return
        if types <= {str}:
            distinct = set(values) - {None}
            if not any(map(as_time, distinct)):
                tokens = {None: np.nan} | {text: token(text) for text in distinct}
                self._texts |= {tokens[text]: text for text in filter(is_free_text, distinct)}
                cells = np.fromiter(map(tokens.__getitem__, values), np.float64, len(values))
                self._whole[self._unused(Column(name, True))] = cells
                return
        self._walk(name, values, depth)

    def _walk(self, name: str, values: list[object], depth: int) -> None:
        own: dict[Column, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
        for row, value in enumerate(values):
            walk = Flattener()
            try:
                walk.add(name, value, depth)
            except InputError as error:
                raise InputError(f"Row {row}: {error}") from None
            for column, cell in walk.cells.items():
                rows, cells = own[column]
                rows.append(row)
                cells.append(cell)
            self._texts.update(walk.texts)
            self._times.update(walk.times)
        self._ragged.update((self._unused(column), found) for column, found in own.items())

    def _unused(self, column: Column) -> Column:
        if column in self._whole or column in self._ragged:
            raise InputError(f"Two fields are both named {shown(column.name)} once flattened.")
        return column

    def contexts(self, records: Records) -> Contexts:
        whole = sorted(self._whole)
        cells = np.empty((self._rows, len(whole)))
        for index, column in enumerate(whole):
            cells[:, index] = self._whole[column]
        has_numbers = not all(is_text for _, is_text in whole)
        if has_numbers and np.count_nonzero(over := np.abs(cells) > MAX_MAGNITUDE):
            row, at = np.argwhere(over)[0]
            raise InputError(f"Row {row}: {too_large(whole[at].name, float(cells[row, at]))}")
        plain = sealed(whole, cells, records, self._texts, frozenset(self._times))
        if not self._ragged:
            return plain

        layout = layout_of(tuple(sorted([*whole, *self._ragged])), plain.layout.times)
        found, ragged = plain.sparse(), self._ragged.values()
        rows = np.concatenate([found.rows(), *(rows for rows, _ in ragged)])
        places = np.repeat(layout.locate(list(self._ragged)), [len(rows) for rows, _ in ragged])
        places = np.concatenate([layout.locate(whole)[found.columns], places])
        values = np.concatenate([found.values, *(cells for _, cells in ragged)])
        order, lengths = np.lexsort((places, rows)), np.bincount(rows, minlength=self._rows)
        refuse_too_many(int(lengths.max()))
        found = SparseRows(np.concatenate([[0], np.cumsum(lengths)]), places[order], values[order])
        return from_sparse(layout, found, records, self._texts)
