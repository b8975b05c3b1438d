"""From rows of cells to named columns, with no row dropped or shifted."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import polars as pl

from regretless.core.errors import InputError, shown
from regretless.tables.cells import (
    CELLS_PER_BLOCK,
    CHARACTERS_PER_BLOCK,
    LINE,
    Cells,
    trimmed,
    unguarded,
)
from regretless.tables.header import Row, find_header
from regretless.tables.limits import check_width
from regretless.tables.names import check_names, tidy

_ROWS_SEARCHED_FOR_HEADER = 100
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def read_grid(all_rows: Iterable[Row], line_word: str, separator: str | None = None) -> Cells:
    rows = (row for row in all_rows if any(map(str.strip, row[1])))
    first = []
    for row in islice(rows, _ROWS_SEARCHED_FOR_HEADER):
        check_width(len(row[1]))
        first.append(row)
    if not first:
        raise InputError("it is empty")
    header, *data = first[find_header(first, line_word) :]
    if not data:
        raise InputError("it has column names but no data rows")

    labels = [tidy(cell) for cell in unguarded(pl.Series(header[1], dtype=pl.String))]
    width = len(labels)
    # A separator may trail the header alone, or every data row. On only some rows it could be
    # the sign of a shifted cell, so the first data row sets the width for all.
    first_width = len(data[0][1])
    if not any(labels[first_width:]) and not "".join(data[0][1][width:]).strip():
        labels, width = labels[:first_width], first_width
    names = [label or f"column_{place}" for place, label in enumerate(labels, 1)]
    check_names(names)
    unnamed = frozenset(name for name, label in zip(names, labels, strict=True) if not label)
    blocks = _blocks(chain(data, rows), names, width, line_word)
    return Cells(names, blocks, unnamed, line_word, separator)


def _blocks(
    rows: Iterable[Row], names: list[str], width: int, line_word: str
) -> Iterator[pl.DataFrame]:
    lines: list[int] = []
    cells: list[str] = []
    characters = 0
    for line, row in rows:
        if len(row) != width or (width > len(names) and "".join(row[len(names) :]).strip()):
            expected = len(names) if len(row) == width else width
            hint = "; put quotes around a cell that holds the separator" * (len(row) > expected)
            raise InputError(f"line {line} should have {expected} cells but has {len(row)}{hint}")
        if len(cells) >= CELLS_PER_BLOCK or characters >= CHARACTERS_PER_BLOCK:
            yield _block(lines, cells, names)
            lines, cells, characters = [], [], 0
        lines.append(line)
        cells += row
        characters += len("".join(row))
    last = _block(lines, cells, names)
    _refuse_totals(last, line_word)
    yield last


def _block(lines: list[int], cells: list[str], names: list[str]) -> pl.DataFrame:
    width = len(cells) // len(lines)
    flat = trimmed(unguarded(pl.Series(cells, dtype=pl.String)))
    columns = {name: flat.gather_every(width, place) for place, name in enumerate(names)}
    return pl.DataFrame({**columns, LINE: pl.Series(lines, dtype=pl.Int64)})


def _refuse_totals(block: pl.DataFrame, line_word: str) -> None:
    last = block.row(-1, named=True)
    line = last.pop(LINE)
    name, label = next(((name, cell) for name, cell in last.items() if cell), ("", ""))
    if _TOTAL.fullmatch(label) and (block[name] == label).sum() == 1:
        raise InputError(f"{line_word} {line} looks like totals ({shown(label)}); remove it")
