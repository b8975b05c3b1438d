"""A column of times, whichever way it is written, as seconds since 1970."""

import polars as pl

from regretless.core.arrays import Floats
from regretless.core.errors import InputError, shown
from regretless.tables.cells import as_text
from regretless.tables.dates import read_dates

_DIGITS = {"%Y%m%d": 10**4, "%Y%m%d%H%M": 10**8, "%Y%m%d%H%M%S": 10**10}  # and a year's size
_RECENT = 9.4e8, 2.6e9  # the years 2000 to 2052
_LATEST = 1e11  # seconds; a larger number counts milliseconds, microseconds or nanoseconds


def seconds_of(cells: pl.Series) -> pl.Series:
    """Null where a cell is no time. A number that spells no date counts from 1970."""
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.Date, pl.Datetime)):
        text = as_text(cells)
        readings = [text.cast(pl.Float64, strict=False)]
        if readings[0].null_count() > text.null_count():
            orders = (False, True) if text.str.contains(r"^\d\d?[-/]\d").any() else (False,)
            readings = [*(read_dates(text, month_first) for month_first in orders), *readings]
        # With the day and the month the wrong way round, a few days would span months.
        cells = min(readings, key=lambda each: (each.null_count(), each.to_physical().std() or 0))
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


def holds_times(cells: pl.Series) -> bool:
    """Whether nearly all of some cells of text are dates, or numbers that stand for recent ones."""
    if not cells.head(20).str.contains(r"^\d{8}|\d[-/. ,].*[-/. ]\d").any():
        return False
    seconds = seconds_of(cells)
    if cells.cast(pl.Float64, strict=False).null_count() < len(cells):
        if len(cells) > 50 and (seconds.sort().diff().drop_nulls() == 1).all():  # serial numbers
            return False
        seconds = seconds.set(~seconds.is_between(*_RECENT).fill_null(False), None)
    return seconds.null_count() <= 0.02 * len(cells)


def nearest_times(cells: pl.Series) -> Floats:
    """A cell that is no time takes that of a row beside it."""
    seconds = seconds_of(cells).fill_null(strategy="forward").fill_null(strategy="backward")
    return seconds.fill_null(0).to_numpy(writable=True)


def read_times_column(cells: pl.Series, name: str) -> Floats:
    seconds = seconds_of(cells.alias(""))
    if seconds.has_nulls():
        cell = cells[seconds.is_null().arg_true()[0]]
        raise InputError(
            f"Column {shown(name)} must hold a date or a time in every row, but one has "
            f"{'nothing' if cell is None else shown(cell)}."
        )
    return seconds.to_numpy(writable=True)
