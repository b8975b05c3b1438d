"""Tables that bring their own types: Parquet and data frames."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import polars as pl

from regretless.core.errors import InputError, shown
from regretless.tables.cells import CELLS_PER_BLOCK, cells_of, trimmed
from regretless.tables.conversion import Converter, choose_converters
from regretless.tables.names import Selection, check_names
from regretless.tables.numbers import plain_text
from regretless.tables.survey import Survey

_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Typed:
    frame: pl.LazyFrame
    # Columns taken from folder names such as `day=3`, which are text until surveyed.
    partitions: frozenset[str] = frozenset()

    @property
    def names(self) -> list[str]:
        names = self.frame.collect_schema().names()
        check_names(names)
        return names


def _absolute(files: Sequence[Path | str]) -> list[str]:
    """Text is an address on object storage, and stays as it is."""
    return [f if isinstance(f, str) else os.path.abspath(f) for f in files]  # noqa: PTH100


def open_parquet(found: Sequence[Path | str], *, named_alone: bool) -> Typed:
    files = _absolute(found)
    folders = () if named_alone else PurePath(files[0]).parent.parts
    keys = dict.fromkeys((part.split("=")[0] for part in folders if "=" in part), pl.String)
    frame = pl.scan_parquet(
        files, glob=False, hive_partitioning=bool(keys), hive_schema=keys or None
    )
    return Typed(frame, frozenset(keys))


@dataclass(frozen=True)
class ParquetFile:
    """One file of a folder, and what the names of its folders say, typed as for the whole."""

    path: str
    partitions: pl.DataFrame  # one row, or no columns

    def open(self) -> Typed:
        frame = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        own = frame.collect_schema()
        extra = [column for column in self.partitions if column.name not in own]
        return Typed(frame.with_columns(pl.lit(c[0], c.dtype).alias(c.name) for c in extra))


def split_parquet(found: Sequence[Path | str], *, named_alone: bool) -> list[ParquetFile]:
    files = _absolute(found)
    pairs = [dict(p.split("=", 1) for p in PurePath(f).parent.parts if "=" in p) for f in files]
    columns = []
    for key in () if named_alone else pairs[0]:
        cells = pl.Series([unquote(each.get(key, _HIVE_NULL)) for each in pairs])
        cells = trimmed(cells.replace(_HIVE_NULL, ""))
        survey = Survey(must_be_numbers=False)
        survey.add(cells, pl.int_range(1, len(files) + 1, eager=True))
        columns.append(choose_converters({key: survey}, "file")[key](cells).alias(key))
    return [ParquetFile(file, pl.DataFrame(columns)[at : at + 1]) for at, file in enumerate(files)]


def open_frame(source: Any) -> Typed:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return Typed(source.lazy())
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return Typed(_from_pandas(source).lazy())
    if hasattr(source, "__arrow_c_stream__"):
        check_names(getattr(source, "column_names", ()))
        return Typed(pl.DataFrame(source).lazy())
    raise InputError(f"expected a path or a data frame, not {shown(source)}")


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since Polars' own conversion needs pyarrow."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    check_names([str(name) for name in frame.columns])
    columns = []
    for name, column in frame.items():
        if getattr(column.dtype, "isnative", False) and column.dtype.kind in "biuf":
            columns.append(pl.Series(str(name), column.to_numpy(), nan_to_null=True))
        else:
            values = column.astype(object).where(column.notna(), None).tolist()
            series = pl.Series(str(name), values, strict=False)
            if series.null_count() > column.isna().sum() or series.dtype == pl.Object:
                series = pl.Series(str(name), [v if v is None else str(v) for v in values])
            columns.append(series)
    return pl.DataFrame(columns)


def scan_typed(
    table: Typed, selection: Selection, rows: int, coded: tuple[str, ...]
) -> Iterator[pl.DataFrame]:
    frame = table.frame.select(pl.selectors.by_name(list(selection.new_names)))
    converters: dict[str, Converter] = {}
    surveys = {}
    for name, dtype in frame.collect_schema().items():
        if name in selection.text:
            if dtype.is_nested() or dtype in (pl.Object, pl.Duration):
                raise InputError(f"column {shown(name)} must hold text, but its type is {dtype}")
            converters[name] = _as_text
            if selection.new_names[name] in coded and dtype in _TEXT_TYPES:
                frame = frame.cast({name: pl.Categorical})
                del converters[name]
        elif name in selection.numbers and (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            converters[name] = _as_floats
        elif name in selection.numbers and dtype not in _TEXT_TYPES:
            raise InputError(f"column {shown(name)} must hold numbers, but its type is {dtype}")
        elif name in selection.numbers or name in table.partitions:
            surveys[name] = Survey(must_be_numbers=name in selection.numbers)

    if surveys:
        done = 0
        surveyed = frame.select(pl.selectors.by_name(list(surveys)))
        for block in surveyed.collect_batches(chunk_size=CELLS_PER_BLOCK):
            lines = pl.int_range(done + 1, done + 1 + len(block), eager=True)
            for name, survey in surveys.items():
                survey.add(_as_text(cells_of(block, name)), lines)
            done += len(block)
    parsers = choose_converters(surveys, "row")
    for block in frame.collect_batches(chunk_size=rows):
        yield block.with_columns(
            *(convert(cells_of(block, name)).alias(name) for name, convert in converters.items()),
            *(
                parse(_as_text(cells_of(block, name))).alias(name)
                for name, parse in parsers.items()
            ),
        )


def _as_floats(values: pl.Series) -> pl.Series:
    floats = values.cast(pl.Float64)
    return floats.fill_nan(None) if values.dtype.is_float() and floats.is_nan().any() else floats


def _as_text(values: pl.Series) -> pl.Series:
    if values.dtype.is_float():
        return plain_text(values)
    if values.dtype.is_decimal():
        return values.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1")
    text = values.cast(pl.String)
    return text if values.dtype.is_integer() else trimmed(text)
