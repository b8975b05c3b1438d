"""Reading a table from any source, whole or in chunks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

import polars as pl

from regretless.core.errors import InputError, shown
from regretless.tables import paths
from regretless.tables.cells import LINE, Cells, cells_of, stored
from regretless.tables.conversion import choose_converters
from regretless.tables.delimited import read_delimited
from regretless.tables.json_lines import read_json_lines
from regretless.tables.names import Request, Selection
from regretless.tables.remote import is_remote, remote_files
from regretless.tables.survey import Survey
from regretless.tables.typed import (
    ParquetFile,
    Typed,
    open_frame,
    open_parquet,
    scan_typed,
    split_parquet,
)
from regretless.tables.workbook import read_workbook


def read_table(
    source: object,
    *,
    text: Iterable[str] = (),
    numbers: Iterable[str] = (),
    columns: Iterable[str] | None = None,
) -> pl.DataFrame:
    """Reads a table whole, or raises an `InputError` that names the cause.

    Args:
        source: A local path (delimited text, Parquet, JSON Lines, a workbook) or a data frame.
        text: Columns to keep as trimmed text, in which only an empty cell is null.
        numbers: Columns that must hold numbers. They come as floats, null where missing.
        columns: The other columns to read. By default, all.
    """
    return pl.concat(scan_table(source, text=text, numbers=numbers, columns=columns), rechunk=True)


def scan_table(
    source: object,
    *,
    text: Iterable[str] = (),
    numbers: Iterable[str] = (),
    columns: Iterable[str] | None = None,
    rows_per_chunk: int = 500_000,
    coded: Iterable[str] = (),
) -> Iterator[pl.DataFrame]:
    """Gives what `read_table` does, in chunks of one schema and at most `rows_per_chunk` rows.

    Nothing is read until the first chunk is asked for. Text files and workbooks are then checked
    to the end before it is given; damage inside a Parquet file is found on reaching it.
    Of `text`, the `coded` columns may come as untrimmed categoricals, which is much quicker.
    """
    if not isinstance(rows_per_chunk, int) or rows_per_chunk < 1:
        raise InputError(f"rows_per_chunk must be 1 or more, not {shown(rows_per_chunk)}")
    request = Request(_names(text), _names(numbers), None if columns is None else _names(columns))
    with _opened(source, request) as table:
        selection = request.select_from(table.names)
        if isinstance(table, Typed):
            blocks = scan_typed(table, selection, rows_per_chunk, _names(coded))
        else:
            blocks = _scan_cells(table, selection)
        has_rows = False
        for block in blocks:
            block.columns = [selection.new_names[name] for name in block.columns]
            for chunk in block.iter_slices(rows_per_chunk):
                has_rows = True
                yield chunk
        if not has_rows and not isinstance(source, ParquetFile):
            raise InputError("it has no data rows")


def column_names(source: object) -> list[str]:
    """The names of the columns that `read_table` gives."""
    with _opened(source, Request()) as table:
        empty: set[str] = set()
        if isinstance(table, Cells):
            empty = set(table.unnamed)
            while empty and (block := next(table.blocks, None)) is not None:
                empty = {name for name in empty if block[name].null_count() == len(block)}
        return [name for name in table.names if name not in empty]


def parquet_files(source: object) -> list[ParquetFile] | None:
    """The files of a Parquet source, each of which `scan_table` reads alone. Else None."""
    if not isinstance(source, str | os.PathLike):
        return None
    name = os.fsdecode(source)
    try:
        if is_remote(name):
            return split_parquet(urls := remote_files(name), named_alone=urls == [name])
        files = paths.find_files(name)
    except (InputError, OSError) as error:
        raise InputError(f"Cannot read {shown(name)}: {error}.") from None
    if paths.extension(files[0]) not in paths.PARQUET:
        return None
    return split_parquet(files, named_alone=files[0] == paths.local_path(name))


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


@contextmanager
def _opened(source: object, request: Request) -> Iterator[Cells | Typed]:
    """The table, open. Whatever goes wrong meanwhile becomes one error that names the source."""
    named = source.path if isinstance(source, ParquetFile) else source
    path = os.fsdecode(named) if isinstance(named, str | os.PathLike) else None
    label = "the table" if path is None else path if len(path) < 300 else shown(path)
    try:
        with ExitStack() as cleanup:
            if isinstance(source, ParquetFile):
                yield source.open()
            else:
                yield open_frame(source) if path is None else _open_path(path, request, cleanup)
    except InputError as error:
        raise InputError(f"Cannot read {label}: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror or error}.") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = "it is cut short or damaged, or its files differ in their columns"
        detail = str(error).partition("\n")[0][:300]
        raise InputError(
            f"Cannot read {label}: {detail if path is None else f'{cause} ({detail})'}."
        ) from error


def _open_path(name: str, request: Request, cleanup: ExitStack) -> Cells | Typed:
    if is_remote(name):
        return open_parquet(urls := remote_files(name), named_alone=urls == [name])
    files = paths.find_files(name)
    path, extension = files[0], paths.extension(files[0])
    if extension in paths.PARQUET:
        return open_parquet(files, named_alone=path == paths.local_path(name))
    if extension in paths.WORKBOOK:
        return read_workbook(path, request.named)
    lines = cleanup.enter_context(closing(paths.read_lines(path)))
    if extension in paths.JSON_LINES:
        return read_json_lines(lines, cleanup)
    return read_delimited(lines, extension)


def _scan_cells(table: Cells, selection: Selection) -> Iterator[pl.DataFrame]:
    """Two passes: one to see what each column holds, and one to convert it."""
    surveys = {
        name: Survey(must_be_numbers=name in selection.numbers)
        for name in selection.new_names
        if name not in selection.text
    }

    def surveyed() -> Iterator[pl.DataFrame]:
        for block in table.blocks:
            for name, survey in surveys.items():
                survey.add(cells_of(block, name), block[LINE])
            yield pl.DataFrame([block[name] for name in selection.new_names])

    with stored(surveyed()) as blocks:
        converters = choose_converters(surveys, table.line_word, table.separator)
        optional = table.unnamed - selection.asked_for
        kept = [n for n in selection.new_names if n not in optional or not surveys[n].empty]
        for block in blocks:
            yield pl.DataFrame(
                {
                    name: converters.get(name, pl.Series.clone)(cells_of(block, name))
                    for name in kept
                }
            )
