"""Evidence on what a column of text holds, gathered from all its rows, block by block."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from regretless.tables.dates import HAS_TIME, HAS_ZONE, read_dates
from regretless.tables.numbers import CURRENCY, read_numbers

_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"]
MISSING = ["na", "n/a", "nan", "-nan", "nat", "null", "none", "<na>", "\\n", "?", *_ERRORS]
TRUTHS = {"true": True, "false": False}
_LEADING_ZERO = r"^0[0-9]+$"
# Past what an integer holds, a float could not tell two ids apart.
_LONG_ID = r"^[0-9]{19,}$"
_MANY_VALUES = 25


class Cell(NamedTuple):
    line: int
    text: str


def _first(mask: pl.Series, cells: pl.Series, lines: pl.Series) -> Cell | None:
    if not mask.any():
        return None
    place = mask.arg_true()[0]
    return Cell(lines[place], cells[place])


def _note_values(seen: set[str], cells: pl.Series) -> None:
    if len(seen) <= _MANY_VALUES:
        seen.update(cells.unique().head(_MANY_VALUES + 1))


@dataclass
class Tally:
    """How cells fit a kind that has two styles: decimal point or comma, day or month first."""

    read: Callable[[pl.Series, bool], pl.Series]
    fits: int = 0
    strays: int = 0
    first_stray: Cell | None = None
    fitting_values: set[str] = field(default_factory=set)
    stray_values: set[str] = field(default_factory=set)
    # For each style, the first cell that fits no other.
    proofs: dict[bool, Cell] = field(default_factory=dict)
    # The first cell that has a different value in each style.
    twofold: Cell | None = None

    def add(self, cells: pl.Series, lines: pl.Series) -> None:
        if self.ruled_out:
            return
        usual = self.read(cells, False)
        fitting = usual.is_not_null()
        if usual.has_nulls() or False not in self.proofs:
            other = self.read(cells, True)
            for style, only in enumerate(
                (fitting & other.is_null(), ~fitting & other.is_not_null())
            ):
                if proof := _first(only, cells, lines):
                    self.proofs.setdefault(bool(style), proof)
            self.twofold = self.twofold or _first(usual != other, cells, lines)
            fitting |= other.is_not_null()
        if not fitting.all():
            self.add_strays(cells.filter(~fitting), lines.filter(~fitting))
            cells = cells.filter(fitting)
        self.fits += len(cells)
        _note_values(self.fitting_values, cells)

    def add_strays(self, cells: pl.Series, lines: pl.Series) -> None:
        self.strays += len(cells)
        self.first_stray = self.first_stray or Cell(lines[0], cells[0])
        _note_values(self.stray_values, cells)

    @property
    def ruled_out(self) -> bool:
        """Whether so much is something else that reading on would only cost time."""
        return self.strays > max(10_000, self.fits) and len(self.stray_values) > 2

    @property
    def nearly_fits(self) -> bool:
        """Whether the strays look like slips, or like a word for "missing", and not categories."""
        few = self.strays <= max(1, min(2, self.fits // 10), self.fits // 50)
        placeholders = len(self.stray_values) <= 2 and len(self.fitting_values) > _MANY_VALUES
        return (few and self.fits > self.strays) or placeholders


@dataclass
class Survey:
    must_be_numbers: bool
    numbers: Tally = field(default_factory=lambda: Tally(read_numbers))
    dates: Tally = field(default_factory=lambda: Tally(read_dates))
    empty: bool = True
    values: int = 0
    truths: int = 0
    whole: bool = True
    leading_zeros: bool = False
    long_ids: bool = False
    currencies: set[str] = field(default_factory=set)
    has_times: bool = False
    # The first date with a time zone, and the first without.
    zones: dict[bool, Cell] = field(default_factory=dict)

    def add(self, cells: pl.Series, lines: pl.Series) -> None:
        self.empty &= cells.null_count() == len(cells)
        if self.numbers.ruled_out and self.dates.ruled_out and self.truths < self.values:
            return
        plain = cells.cast(pl.Float64, strict=False).is_not_nan().fill_null(False)
        if not plain.all():
            lowered = cells.str.to_lowercase()
            truths = lowered.is_in(list(TRUTHS)).fill_null(False)
            self.truths += int(truths.sum())
            if self.must_be_numbers:
                cells = cells.set(truths, "1")
            present = ~lowered.is_in(MISSING).fill_null(True)
            cells, lines, plain = (each.filter(present) for each in (cells, lines, plain))
        if cells.is_empty():
            return
        self.values += len(cells)
        fits_before = self.numbers.fits
        self.numbers.add(cells, lines)
        if self.numbers.fits > fits_before and not self.numbers.proofs:
            self.leading_zeros |= cells.str.contains(_LEADING_ZERO).any()
            self.long_ids |= cells.str.contains(_LONG_ID).any()
        if self.whole:
            self.whole = not cells.cast(pl.Int64, strict=False).has_nulls()
        if self.numbers.fits > fits_before and not plain.all():
            self.currencies.update(cells.str.extract(CURRENCY, 0).drop_nulls().unique())
        if plain.all():
            self.dates.add_strays(cells, lines)
        else:
            self._add_dates(cells, lines)

    @property
    def holds_codes(self) -> bool:
        """Whether the digits are labels. A fraction anywhere shows that they are amounts."""
        looks_coded = self.leading_zeros or (self.long_ids and not self.whole)
        return looks_coded and not self.numbers.proofs

    def _add_dates(self, cells: pl.Series, lines: pl.Series) -> None:
        fits_before = self.dates.fits
        self.dates.add(cells, lines)
        if self.dates.fits > fits_before:
            self.has_times = self.has_times or cells.str.contains(HAS_TIME, literal=True).any()
            zoned = cells.str.contains(HAS_ZONE)
            for has_zone in (False, True):
                if cell := _first(zoned == has_zone, cells, lines):
                    self.zones.setdefault(has_zone, cell)
