"""Writing a table as CSV, TSV, Parquet or JSON Lines, whole or not at all."""

import errno
import gzip
import json
from collections.abc import Container, Iterable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

import polars as pl

from regretless.core.errors import InputError
from regretless.core.files import PathLike, replacing, writable_path
from regretless.tables.cells import as_text, cells_of, guarded
from regretless.tables.files import JSON_LINES, PARQUET, SEPARATORS, extension
from regretless.tables.json_values import JSON_TYPE, to_json


def table_path(path: PathLike) -> Path:
    """Where `path` leads. Refuses one that `write_table` could not write, before any long work."""
    target = writable_path(path)
    kind, zipped = extension(target), target.suffix.lower() in (".gz", ".gzip")
    if kind not in SEPARATORS.keys() | JSON_LINES and (zipped or kind not in PARQUET):
        raise InputError(f"Cannot write {path}: end its name in .csv, .tsv, .parquet or .jsonl.")
    return target


def write_table(chunks: Iterable[pl.DataFrame], path: PathLike) -> int:
    """Write chunks of one schema, one at a time, and return the number of rows.

    The name says the format, and text may end in `.gz`. Give an empty chunk to write no rows.
    In CSV and TSV, text is guarded against spreadsheets.
    """
    with replacing(target := table_path(path)) as file:
        return write_draft(chunks, file, target, ())


def write_draft(
    chunks: Iterable[pl.DataFrame], file: IO[bytes], target: Path, numbers: Container[str]
) -> int:
    """The same into a file that is to replace `target`. The text in `numbers` is not guarded."""
    kind, rows = extension(target), 0
    if kind in PARQUET:
        try:
            return _write_parquet(chunks, file, target.parent)
        except pl.exceptions.ComputeError as error:  # which is how Polars reports a full disk
            if cause := str(error).partition("underlying IO error: ")[2]:
                raise OSError(errno.EIO, cause) from None
            raise
    zipped = target.suffix.lower() in (".gz", ".gzip")
    with gzip.GzipFile("", "wb", 6, file) if zipped else nullcontext(file) as opened:
        for index, chunk in enumerate(chunks):
            if kind in JSON_LINES:
                text = _json_lines(chunk)
            else:
                text = _for_spreadsheets(chunk, numbers).write_csv(
                    include_header=index == 0, separator=SEPARATORS[kind]
                )
            cast(IO[bytes], opened).write(text.encode())
            rows += len(chunk)
    return rows


def _write_parquet(chunks: Iterable[pl.DataFrame], file: IO[bytes], folder: Path) -> int:
    # Polars cannot append to a Parquet file, but it can stream many files into one.
    with TemporaryDirectory(prefix=".", dir=folder) as scratch:
        parts: list[Path] = []
        rows = 0
        for chunk in chunks:
            parts.append(Path(scratch, f"{len(parts)}.parquet"))
            encoded = [to_json(c).ext.to(JSON_TYPE) for c in chunk if c.dtype == pl.Object]
            chunk.with_columns(encoded).write_parquet(parts[-1], compression="lz4")
            rows += len(chunk)
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)
    return rows


def _json_lines(chunk: pl.DataFrame) -> str:
    """Polars cannot write Python's values, so they are added to the end of each of its lines."""
    objects = [column for column in chunk if column.dtype == pl.Object]
    text = chunk.drop(pl.selectors.object()).write_ndjson()
    if not objects:
        return text
    starts = [line[:-1] + "," for line in text.split("\n")[:-1]] or ["{"] * len(chunk)
    fields = [json.dumps(c.name) + ":" + to_json(c).fill_null("null") for c in objects]
    return "".join(
        f"{start}{','.join(rest)}}}\n" for start, *rest in zip(starts, *fields, strict=True)
    )


def _for_spreadsheets(chunk: pl.DataFrame, numbers: Container[str]) -> pl.DataFrame:
    columns = {}
    for name, header in zip(chunk.columns, guarded(pl.Series(chunk.columns)), strict=True):
        cells = cells_of(chunk, name)
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            cells = as_text(cells)
        if cells.dtype in (pl.Binary, pl.Duration):
            raise InputError(f"CSV cannot hold column {name!r}, a {cells.dtype}. Write .parquet.")
        is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum) and name not in numbers
        columns[header] = guarded(cells.cast(pl.String)) if is_text else cells
    return pl.DataFrame(columns)
