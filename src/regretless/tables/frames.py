"""Data frames: Polars, pandas and Arrow."""

import os
from collections.abc import Iterator
from typing import Any

import polars as pl

from regretless.core.errors import InputError, shown
from regretless.tables.json_values import JSON_TYPE, dtype_for, from_json, types_in
from regretless.tables.names import ColumnSelection, check_names
from regretless.tables.table import Table


class FrameTable(Table):
    def __init__(self, source: Any) -> None:
        if hasattr(source, "iloc") and hasattr(source, "columns"):
            source = _from_pandas(source)
        elif not isinstance(source, pl.DataFrame | pl.LazyFrame):
            if not hasattr(source, "__arrow_c_stream__"):
                raise InputError(f"expected a path or a data frame, not {shown(source)}")
            check_names(getattr(source, "column_names", ()))
            allow_fixed_offsets()
            source = pl.DataFrame(source)
        self._frame: pl.LazyFrame = source.lazy()

    @property
    def names(self) -> list[str]:
        check_names(names := self._frame.collect_schema().names())
        return names

    def blocks(self, selection: ColumnSelection, rows: int) -> Iterator[pl.DataFrame]:
        return lazy_blocks(self._frame, selection, rows)


def allow_fixed_offsets() -> None:
    """Arrow allows a time zone such as +05:30. Polars reads one only with this switch."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def lazy_blocks(
    frame: pl.LazyFrame, selection: ColumnSelection, rows: int
) -> Iterator[pl.DataFrame]:
    frame = frame.select(pl.selectors.by_name(selection.columns))
    schema = frame.collect_schema()
    coded = [name for name in selection.coded if schema.get(name) in (pl.String, pl.Enum)]
    encoded = [name for name, dtype in schema.items() if dtype == JSON_TYPE]
    for block in frame.cast(dict.fromkeys(coded, pl.Categorical)).collect_batches(chunk_size=rows):
        decoded = [from_json(block[name].ext.storage()) for name in encoded]
        yield block.with_columns(decoded) if decoded else block


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since Polars' own conversion needs pyarrow."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    check_names([str(name) for name in frame.columns])
    return pl.DataFrame([_series(str(name), column) for name, column in frame.items()])


def _series(name: str, column: Any) -> pl.Series:
    if getattr(column.dtype, "isnative", False) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    values = column.astype(object).where(column.notna(), None).tolist()
    types = types_in(values)
    if types <= {int, float, str, bool, object}:
        return pl.Series(name, values, dtype_for(types))
    if any(hasattr(kind, "__len__") for kind in types):
        return pl.Series(
            name, [v.tolist() if hasattr(v, "tolist") else v for v in values], pl.Object
        )
    series = pl.Series(name, values, strict=False)  # dates, decimals and NumPy's numbers
    if series.null_count() > column.isna().sum() or series.dtype == pl.Object:
        return pl.Series(name, [v if v is None else str(v) for v in values])
    return series
