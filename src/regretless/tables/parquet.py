"""Parquet files, with the columns that their folders' names hold, as in `day=3`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import polars as pl

from regretless.core.errors import InputError, listed
from regretless.tables.cells import as_text
from regretless.tables.files import File
from regretless.tables.frames import allow_fixed_offsets, lazy_blocks
from regretless.tables.names import ColumnSelection, check_names
from regretless.tables.table import Table, within

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class ParquetFile(Table):
    """It is small, and can be sent to wherever it is to be read."""

    def __init__(self, file: File, partitions: dict[str, tuple[str | None, Any]]) -> None:
        self.label, self.files, self._partitions = file.path, [file], partitions

    @property
    def names(self) -> list[str]:
        check_names(names := self._scan(frozenset()).collect_schema().names())
        return names

    def blocks(self, selection: ColumnSelection, rows: int) -> Iterator[pl.DataFrame]:
        for block in lazy_blocks(self._scan(selection.text), selection, rows):
            self.files[0].check_unchanged()
            yield block
        self.files[0].check_unchanged()

    def _scan(self, text: frozenset[str]) -> pl.LazyFrame:
        allow_fixed_offsets()
        frame = pl.scan_parquet(self.label, glob=False, hive_partitioning=False)
        own = frame.collect_schema() if self._partitions else ()
        return frame.with_columns(
            pl.lit(_typed(pl.Series([value], dtype=pl.String), pl.String if key in text else dtype))
            .first()
            .alias(key)
            for key, (value, dtype) in self._partitions.items()
            if key not in own
        )


class ParquetTable(Table):
    def __init__(self, files: Sequence[File], *, named_alone: bool) -> None:
        folders = [() if named_alone else PurePath(file.path).parent.parts for file in files]
        pairs = [dict(part.split("=", 1) for part in parts if "=" in part) for parts in folders]
        partitions: list[dict[str, Any]] = [{} for _ in files]
        for key in dict.fromkeys(key for each in pairs for key in each):
            written = (each.get(key, "") for each in pairs)
            values = [None if text in ("", _HIVE_NULL) else unquote(text) for text in written]
            dtype = _partition_type(pl.Series(values, dtype=pl.String))
            for own, value in zip(partitions, values, strict=True):
                own[unquote(key)] = value, dtype
        self.files, self.parts = files, list(map(ParquetFile, files, partitions))

    @cached_property
    def names(self) -> list[str]:
        return self.parts[0].names

    def blocks(self, selection: ColumnSelection, rows: int) -> Iterator[pl.DataFrame]:
        schema = None
        for part in self.parts:
            with within(part.files[0], self.files):
                different = {*part.names} ^ {*self.names}
                for block in () if different else part.blocks(selection, rows):
                    schema = schema or block.schema
                    if different := {n for n, t in block.schema.items() if t != schema[n]}:
                        break
                    yield block
                if different:
                    raise InputError(
                        f"the files differ in their columns {listed(sorted(different))}"
                    )


def _partition_type(values: pl.Series) -> Any:
    """Programs write these names. So a type must spell them the same: `01` and `1.10` are text."""
    for dtype in (pl.Int64, pl.Float64, pl.Boolean, pl.Date):
        typed = _typed(values, dtype)
        for spelled in (typed.cast(pl.String), as_text(typed)):
            if spelled.equals(values.str.to_lowercase()):
                return dtype
    return pl.String


def _typed(values: pl.Series, dtype: Any) -> pl.Series:
    if dtype == pl.Boolean:
        return values.str.to_lowercase() == "true"
    if dtype == pl.Date:
        return values.str.to_date("%Y-%m-%d", strict=False)
    return values.cast(dtype, strict=False)
