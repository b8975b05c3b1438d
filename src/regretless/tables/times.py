"""A column of times, whichever way it is written, as seconds since 1970."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from regretless.core.arrays import Floats
from regretless.core.errors import InputError, shown
from regretless.tables.cells import as_text
from regretless.tables.dates import read_dates
from regretless.tables.reading import scan_table
from regretless.tables.table import Table

_DIGITS = {"%Y%m%d": 10**4, "%Y%m%d%H%M": 10**8, "%Y%m%d%H%M%S": 10**10}  # and a year's size
_EITHER_ORDER = r"^\d\d?[-/]\d\d?[-/]\d+"
_PERIOD_WORD = r"(?i)^(day|d|week|wk|w|month|period|batch|wave|phase)[ _]?"
_SERIALS, _SERIAL_OF_1970 = (43_831, 51_136), 25_569  # a spreadsheet's days, from 2020 to 2039
_RECENT = 9.4e8, 2.6e9  # the years 2000 to 2052
_LATEST = 1e11  # seconds; a larger number counts milliseconds, microseconds or nanoseconds


@dataclass
class TimeColumn:
    """Reads a column a chunk at a time, all with the day and the month in one order."""

    table: Table
    name: str
    named: bool  # by the user, so that nothing in it is guessed
    _serials: bool | None = None

    def __call__(self, cells: pl.Series) -> Floats:
        seconds = seconds_of(cells.alias(""), lambda _: self._month_first)
        if self._serials is None:
            self._serials = _are_serials(seconds)
        seconds = _from_serials(seconds) if self._serials else seconds
        if not self.named:
            return _filled(seconds)
        if seconds.has_nulls():
            cell = cells[seconds.is_null().arg_true()[0]]
            raise self._refusal(f"{'a blank' if cell is None else shown(cell)}, which is no time")
        return seconds.to_numpy(writable=True)

    @cached_property
    def _month_first(self) -> bool:
        chunks = scan_table(self.table, text=[self.name], columns=[])
        days = [chunk.to_series().alias("").str.extract(_EITHER_ORDER, 0) for chunk in chunks]
        dates = pl.concat(each.unique() for each in days).drop_nulls().unique().sort()
        first, second = (read_dates(dates, order) for order in (False, True))
        if self.named and first.null_count() == second.null_count() and (first != second).any():
            raise self._refusal(
                f"{shown(dates.filter(first != second)[0])}, which could be day first or month "
                "first. Write its dates as in 2026-03-02"
            )
        return _likelier_order(dates)

    def _refusal(self, what: str) -> InputError:
        return InputError(f"In {self.table.label}, column {shown(self.name)} has {what}.")


def _likelier_order(text: pl.Series) -> bool:
    """With the day and the month the wrong way round, a few days would span months."""
    readings = (read_dates(text, month_first).to_physical() for month_first in (False, True))
    first, second = ((each.null_count(), each.std() or 0) for each in readings)
    return second < first


def seconds_of(
    cells: pl.Series, month_first: Callable[[pl.Series], bool] = _likelier_order
) -> pl.Series:
    """Null where a cell is no time. A number that spells no date counts from 1970."""
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.Date, pl.Datetime)):
        text = as_text(cells)
        cells = period_numbers(text)
        if cells.null_count() > text.null_count():
            dates = read_dates(text, text.str.contains(_EITHER_ORDER).any() and month_first(text))
            cells = min(dates, cells, key=pl.Series.null_count)
    if not cells.dtype.is_numeric():
        return cells.dt.epoch("ms") / 1000
    numbers = cells.cast(pl.Float64)
    numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    low, high = (float(end or 0) for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type]
    for layout, year in _DIGITS.items():
        if 1990 * year <= low and high < 2100 * year:
            dates = as_text(numbers).str.to_datetime(layout, strict=False)
            if dates.null_count() == numbers.null_count():
                return seconds_of(dates)
    while high >= _LATEST:
        numbers, high = numbers / 1000, high / 1000
    return numbers


def period_numbers(text: pl.Series) -> pl.Series:
    """Of cells such as `3`, `Week 3` or `d3`. Null where a cell is none of those."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    return text.str.replace(_PERIOD_WORD, "").cast(pl.Float64, strict=False)


def holds_times(cells: pl.Series) -> bool:
    """Whether nearly all of some cells of text are dates, or numbers that stand for recent ones."""
    if not cells.head(20).str.contains(r"^(\d{8}|[45]\d{4}(\.|$))|\d[-/. ,].*[-/. ]\d").any():
        return False
    seconds = seconds_of(cells)
    if cells.cast(pl.Float64, strict=False).null_count() < len(cells):
        if len(cells) > 50 and (seconds.sort().diff().drop_nulls() == 1).all():  # rows' numbers
            return False
        if not (_are_serials(seconds) and seconds.drop_nulls().to_numpy().std() < 200):
            seconds = seconds.set(~seconds.is_between(*_RECENT).fill_null(False), None)
    return seconds.null_count() <= 0.02 * len(cells)


def nearest_times(cells: pl.Series) -> Floats:
    seconds = seconds_of(cells)
    return _filled(_from_serials(seconds) if _are_serials(seconds) else seconds)


def _are_serials(numbers: pl.Series) -> bool:
    numbers = numbers.drop_nulls()
    return len(numbers) > 0 and numbers.is_between(*_SERIALS).all()


def _from_serials(days: pl.Series) -> pl.Series:
    return ((days - _SERIAL_OF_1970) * 86_400).round(3)


def _filled(seconds: pl.Series) -> Floats:
    """A cell that is no time takes that of a row beside it."""
    seconds = seconds.fill_null(strategy="forward").fill_null(strategy="backward")
    return seconds.fill_null(0).to_numpy(writable=True)
