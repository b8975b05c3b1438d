"""Reading a table from any source, whole or in chunks."""

import os
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from regretless.core.errors import InputError, shown
from regretless.tables.cells import as_text
from regretless.tables.delimited import read_delimited
from regretless.tables.files import JSON_LINES, PARQUET, WORKBOOK, File
from regretless.tables.frames import FrameTable
from regretless.tables.grid import CellGrid
from regretless.tables.json_lines import JsonLinesTable
from regretless.tables.names import Request
from regretless.tables.parquet import ParquetFile, ParquetTable
from regretless.tables.paths import find_files
from regretless.tables.selecting import selected
from regretless.tables.table import Table, reading, within
from regretless.tables.text import TextTable
from regretless.tables.workbook import read_workbook


def read_table(
    source: object,
    *,
    text: Iterable[str] = (),
    numbers: Iterable[str] = (),
    columns: Iterable[str] | None = None,
    encoding: str | None = None,
) -> pl.DataFrame:
    """Reads a table whole, or raises an `InputError` that names the cause.

    Args:
        source: A file, folder or glob (delimited text, Parquet, JSON Lines, workbooks), a data
            frame, or what `open_table` returned.
        text: Columns to keep as trimmed text, in which only an empty cell is null.
        numbers: Columns that must hold numbers. They come as floats, null where missing.
        columns: The other columns to read. By default, all.
        encoding: That of a text file, if it is not UTF-8.
    """
    chunks = scan_table(source, text=text, numbers=numbers, columns=columns, encoding=encoding)
    return pl.concat(chunks, rechunk=True)


def scan_table(
    source: object,
    *,
    text: Iterable[str] = (),
    numbers: Iterable[str] = (),
    columns: Iterable[str] | None = None,
    encoding: str | None = None,
    rows_per_chunk: int = 500_000,
    coded: Iterable[str] = (),
    verbatim: Iterable[str] = (),
) -> Iterator[pl.DataFrame]:
    """Gives what `read_table` does, in chunks of one schema and at most `rows_per_chunk` rows.

    Nothing is read until the first chunk is asked for. Text files and workbooks are then checked
    to the end before it is given; damage inside a Parquet file is found on reaching it.
    Of `text`, the `coded` columns are ids. They may come as untrimmed categoricals, for speed.
    `verbatim` is like `text`, but what a source itself holds as text, or as JSON, stays as it is.
    """
    if not isinstance(rows_per_chunk, int) or rows_per_chunk < 1:
        raise InputError(f"rows_per_chunk must be 1 or more, not {shown(rows_per_chunk)}")
    others = None if columns is None else _names(columns)
    request = Request(_names(text), _names(numbers), others, _names(coded), _names(verbatim))
    table, has_rows = open_table(source, encoding, request.named), False
    with reading(table.label, table.files):
        for block in selected(table, request.select_from(table.names), rows_per_chunk):
            for chunk in block.iter_slices(rows_per_chunk):
                has_rows = True
                yield chunk
        if not has_rows and not isinstance(table, ParquetFile):  # which is one part of a table
            raise InputError("it has no data rows")


def first_rows(table: Table, names: Sequence[str], rows: int) -> pl.DataFrame:
    """Those columns, as text."""
    chunks = scan_table(
        table, text=() if table.typed else names, columns=names, rows_per_chunk=rows
    )
    return pl.DataFrame([as_text(column.alias("")).alias(column.name) for column in next(chunks)])


def column_names(source: object, encoding: str | None = None) -> list[str]:
    """The names of the columns that `read_table` gives."""
    table = open_table(source, encoding)
    with reading(table.label, table.files):
        return table.names


def open_table(source: object, encoding: str | None = None, wanted: Sequence[str] = ()) -> Table:
    """For reading more than once: each read gives the same rows, and text is parsed only once.

    `wanted` are names of columns, by which to choose among a workbook's sheets.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        with reading(Table.label):
            return FrameTable(source)
    name = os.fsdecode(source)
    with reading(label := name if len(name) < 300 else shown(name)):
        table = _open_files(name, encoding, wanted)
    table.label = label
    return table


def _open_files(name: str, encoding: str | None, wanted: Sequence[str]) -> Table:
    files, named_alone = find_files(name)
    for file in files:
        with within(file, files):
            file.check_format()
    if files[0].format in PARQUET:
        return ParquetTable(files, named_alone=named_alone)
    if json_files := [file for file in files if file.format in JSON_LINES]:
        if json_files != files:
            raise InputError(f"it has both {json_files[0].path} and other formats; name one")
        return JsonLinesTable(files, encoding)

    def read_grid(file: File) -> CellGrid:
        if file.format in WORKBOOK:
            return read_workbook(file, wanted)
        return read_delimited(file.lines(encoding), file.format)

    return TextTable(files, read_grid)


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))
