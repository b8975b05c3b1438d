"""Finding the row of column names, under any title or export details."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from regretless.core.errors import InputError, listed

Row = tuple[int, Sequence[str]]
"""A line number and the cells that start on that line."""

_MOST_ROWS_ABOVE = 20
_NUMBER = re.compile(r"[+-]?\d{1,30}([.,]\d+)?([eE][+-]?\d+)?")


def find_header(rows: Sequence[Row], line_word: str) -> int:
    """The place of the header among a table's first non-empty rows."""
    usual_length = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    filled = [{place for place, cell in enumerate(cells) if cell.strip()} for _, cells in rows]
    used = set[int]().union(
        *(f for f, (_, cells) in zip(filled, rows, strict=True) if len(cells) == usual_length)
    )
    # The first column often has no name, because it is a data frame's index.
    sizes = [len(f | {0}) if 0 in used and 1 in f else len(f) for f in filled]
    found = next((place for place, size in enumerate(sizes) if 2 * size > len(used)), 0)
    # Above a narrow table, "Exported,today" looks like a header, until a wider row follows a gap.
    for place in range(found + 1, len(rows) - 1):
        if sizes[place] > max(sizes[:place]):
            if _follows_gap(rows, place) and not _numbers_in(rows[place]):
                found = place
            break

    line, cells = rows[found]
    numbers = _numbers_in(rows[found])
    if _holds_data(rows[:found], sizes[:found]):
        raise InputError(
            f"{line_word} {line} starts a wider table than the rows above it; keep one table only"
        )
    if found:
        # With no gap above and no numbers below, this may be data under too short a header.
        stands_out = _follows_gap(rows, found) or any(map(_numbers_in, rows[found + 1 :][:1]))
        if not stands_out or (numbers and not _count_up(numbers)):
            raise InputError(
                f"cannot tell where the column names are: {line_word} {rows[found - 1][0]} has "
                f"too few cells, and {line_word} {line} may be data. Give every column a name, "
                "and remove any title above the names"
            )
    elif 2 * len(numbers) >= len(filled[0]) and not _count_up(numbers):
        raise InputError(
            f"{line_word} {line} looks like data ({listed(cells, 5)}); "
            "add a row of column names above it"
        )
    return found


def _holds_data(rows: Sequence[Row], sizes: Sequence[int]) -> bool:
    """Titles and export details are a few short rows that each start with a word."""
    return (
        len(rows) > _MOST_ROWS_ABOVE
        or sum(size > 2 for size in sizes) > 2
        or any(_NUMBER.fullmatch(cells[0].strip()) for _, cells in rows[1:])
    )


def _follows_gap(rows: Sequence[Row], place: int) -> bool:
    line, cells = rows[place - 1]
    return rows[place][0] > line + 1 + "".join(cells).count("\n")


def _numbers_in(row: Row) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in row[1] if _NUMBER.fullmatch(cell.strip())]


def _count_up(numbers: Sequence[float]) -> bool:
    """Whether numbers could be names: positions, years, wavelengths."""
    steps = {after - before for before, after in pairwise(numbers)}
    return steps == {1} or (len(numbers) > 3 and min(steps) > 0)
