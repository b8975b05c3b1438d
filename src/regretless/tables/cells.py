"""A table whose cells are still text, and a place to keep it between two passes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from tempfile import SpooledTemporaryFile

import polars as pl

# Column names are trimmed, so none can clash with this one.
LINE = " line "
CELLS_PER_BLOCK = 1_000_000
CHARACTERS_PER_BLOCK = 32_000_000
BYTES_KEPT_IN_MEMORY = 200_000_000
_RISKY = r"[=+\-@\t\r']"


@dataclass(frozen=True)
class Cells:
    """Each block has the named columns, trimmed and null where empty, and the column `LINE`."""

    names: list[str]
    blocks: Iterator[pl.DataFrame]
    unnamed: frozenset[str] = frozenset()
    line_word: str = "line"
    separator: str | None = None


def cells_of(block: pl.DataFrame, name: str) -> pl.Series:
    """A column without its name, which Polars' methods could take for a pattern."""
    return block.get_column(name).alias("")


def trimmed(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    empty = cells == ""
    return cells.set(empty, None) if empty.any() else cells


def guarded(cells: pl.Series) -> pl.Series:
    """Text that a spreadsheet would run as a formula, behind an apostrophe."""
    return cells.str.replace(f"^({_RISKY})", "'$1")


def unguarded(cells: pl.Series) -> pl.Series:
    """Undoes `guarded`."""
    return cells.str.replace(f"^'({_RISKY})", "$1") if cells.str.starts_with("'").any() else cells


@contextmanager
def stored(blocks: Iterable[pl.DataFrame]) -> Iterator[Iterator[pl.DataFrame]]:
    """Draws every block now and gives them again, from a temporary file if they are large."""
    with SpooledTemporaryFile(BYTES_KEPT_IN_MEMORY) as file:
        sizes = []
        for block in blocks:
            packed = BytesIO()
            block.write_ipc(packed, compression="lz4")
            sizes.append(file.write(packed.getbuffer()))
        file.seek(0)
        yield (pl.read_ipc(file.read(size)) for size in sizes)
