"""Many raw contexts to one batch: data frames, arrays and lists."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.contexts import (
    Column,
    Contexts,
    Records,
    refuse_too_many,
    sealed,
    stacked,
    token,
)
from regretless.core.errors import InputError, shown
from regretless.core.flatten import Cells, Flattener, too_large
from regretless.core.limits import MAX_MAGNITUDE
from regretless.core.single import read_context

Filled = dict[Column, Floats]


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
    if hasattr(source, "iloc") and source.ndim == 2:
        return _from_pandas(source)
    if type(source).__name__ == "LazyFrame":
        source = source.collect()
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return _from_arrow(source)
    if isinstance(source, Mapping | str | bytes) or not isinstance(source, Iterable):
        raise InputError(
            "Many contexts come as a data frame, a list of dicts or a 2-D array, not as a "
            f"{type(source).__name__}. Put a single context in a list."
        )
    return _from_list(list(source))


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
        if dtype in (pl.Float64, pl.Int64):
            columns[name] = series.to_numpy()
        elif dtype.is_numeric() or dtype == pl.Boolean:
            columns[name] = series.cast(pl.Float64).to_numpy()
        else:
            columns[name] = series.to_list()
    return _from_columns(columns, len(frame), _Rows(given))


def _from_columns(
    columns: Mapping[Any, Any], rows: int, records: Records | None = None
) -> Contexts:
    refuse_too_many(len(columns))
    filled: Filled = {}
    for name, values in columns.items():
        for column, cells in _read_column(str(name), values).items():
            if filled.setdefault(column, cells) is not cells:
                raise InputError(f"Two fields are both named {shown(column.name)} once flattened.")
        refuse_too_many(len(filled))
    return _assemble(filled, rows, _Rows(columns) if records is None else records)


def _read_column(name: str, values: Any) -> Filled:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and values.ndim == 1:
        return {Column(name, False): values}
    values = _as_list(values)
    if set(map(type, values)) <= {str, type(None)}:
        tokens = {text: np.nan if text is None else token(text) for text in set(values)}
        return {Column(name, True): np.array([tokens[text] for text in values])}

    def cells_of(value: object) -> Cells:
        walk = Flattener()
        walk.add(name, value, 1)
        return walk.cells

    return _gather(map(cells_of, values), len(values))


def _from_list(contexts: list[object]) -> Contexts:
    singles = []
    for row, context in enumerate(contexts):
        try:
            singles.append(read_context(context))
        except InputError as error:
            raise InputError(f"Row {row}: {error}") from None
    return stacked(singles) if singles else _assemble({}, 0, [])


def _gather(flattened: Iterable[Cells], rows: int) -> Filled:
    filled: Filled = defaultdict(lambda: np.full(rows, np.nan))
    row = 0
    try:
        for cells in flattened:
            for column, cell in cells.items():
                filled[column][row] = cell
            refuse_too_many(len(filled))
            row += 1
    except InputError as error:
        raise InputError(f"Row {row}: {error}") from None
    return filled


def _assemble(filled: Filled, rows: int, records: Records) -> Contexts:
    columns = sorted(filled)
    cells = np.empty((rows, len(columns)))
    for index, column in enumerate(columns):
        cells[:, index] = filled[column]
    if (over := (cells > MAX_MAGNITUDE) | (cells < -MAX_MAGNITUDE)).any():
        row, at = np.argwhere(over)[0]
        raise InputError(f"Row {row}: {too_large(columns[at].name, float(cells[row, at]))}")
    return sealed(columns, cells, records)
