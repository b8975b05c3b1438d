"""From a table's own blocks to the columns that were asked for."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError, shown
from regretless.tables.cells import as_text, cells_of, trimmed
from regretless.tables.inference import ColumnType, TypeInference
from regretless.tables.json_values import dtype_for, field_of, splits, types_in
from regretless.tables.names import ColumnSelection, no_column
from regretless.tables.table import Table

_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum, pl.Object)


def selected(table: Table, selection: ColumnSelection, rows: int) -> Iterator[pl.DataFrame]:
    def own() -> Iterator[pl.DataFrame]:
        return (_with_fields(block, selection) for block in table.blocks(selection, rows))

    blocks = own()
    if (first := next(blocks, None)) is None:
        return
    # The types of fields, and the style of numbers held as text, are known only from all rows.
    schema, blocks = first.schema, chain([first], blocks)
    fields = [name for name in selection.fields if schema[name] == pl.Object]
    written = [name for name in schema if name in selection.numbers and schema[name] in _TEXT_TYPES]
    dtypes: dict[str, Any] = {}
    styles: dict[str, ColumnType] = {}
    if fields or written:
        (dtypes, styles), blocks = _inspected(blocks, fields, written, table.names), own()
    # A table of text has already given its own columns the types asked for.
    asked = (selection.text | selection.numbers) if table.typed else ()
    changing = {*asked, *selection.fields}
    for block in blocks:
        columns = {}
        for name, new_name in selection.new_names.items():
            values = block.get_column(name)
            if name in styles:
                values = styles[name].read(trimmed(as_text(values.alias(""))))
            elif name in changing:
                if name in dtypes:
                    values = pl.Series(values.to_list(), dtype=dtypes[name])
                values = _as_asked(values.alias(""), name, selection)
            columns[new_name] = values
        yield pl.DataFrame(columns)


def _with_fields(block: pl.DataFrame, selection: ColumnSelection) -> pl.DataFrame:
    fields = selection.fields.items()
    return block.hstack([_field(cells_of(block, c), path).alias(n) for n, (c, path) in fields])


def _field(values: pl.Series, path: str) -> pl.Series:
    if not path:
        return values
    for key, rest in splits(path) if values.dtype == pl.Struct else ():
        if key in values.struct.fields:
            return _field(values.struct.unnest().get_column(key), rest)
    return pl.Series([field_of(value, path) for value in values.to_list()], dtype=pl.Object)


def _inspected(
    blocks: Iterator[pl.DataFrame], fields: list[str], written: list[str], names: list[str]
) -> tuple[dict[str, Any], dict[str, ColumnType]]:
    types: dict[str, set[type]] = {name: set() for name in fields}
    inference, done = TypeInference(written, written), 0
    for block in blocks:
        for name in fields:
            types[name] |= types_in(block[name].to_list())
        if written:
            cells = pl.concat(as_text(cells_of(block, name)) for name in written)
            inference.add(trimmed(cells), np.arange(len(block)) + done + 1)
        done += len(block)
    if absent := [name for name in fields if not types[name]]:
        raise no_column(absent[0], names)
    return {n: dtype_for(types[n]) for n in fields}, inference.types("row {}".format, None)


def _as_asked(values: pl.Series, name: str, selection: ColumnSelection) -> pl.Series:
    dtype = values.dtype
    if name in selection.numbers:
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            raise InputError(f"column {shown(name)} must hold numbers, but its type is {dtype}")
        floats = values.cast(pl.Float64)
        return floats.fill_nan(None) if dtype.is_float() and floats.is_nan().any() else floats
    if name not in selection.text or (name in selection.coded and dtype == pl.Categorical):
        return values
    if name in selection.verbatim and (dtype.is_nested() or dtype in (pl.Duration, *_TEXT_TYPES)):
        return values
    if dtype == pl.Duration or (name in selection.coded and _is_nested(values)):
        what = "lists or objects" if dtype != pl.Duration else "durations"
        raise InputError(f"column {shown(name)} must hold text, but holds {what}")
    return as_text(values) if dtype.is_numeric() else trimmed(as_text(values))


def _is_nested(values: pl.Series) -> bool:
    objects = values.to_list() if values.dtype == pl.Object else []
    return values.dtype.is_nested() or bool(types_in(objects) & {dict, list})
