"""Deciding each column's type from its survey, or saying why that would be a guess."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from regretless.core.errors import InputError, listed, shown
from regretless.tables.dates import read_dates
from regretless.tables.numbers import read_numbers
from regretless.tables.survey import TRUTHS, Cell, Survey, Tally

Converter = Callable[[pl.Series], pl.Series]

_NUMBER_FIX = "write numbers with a decimal point and no thousands marks"
_DATE_FIX = "write dates as 2024-01-31"


def choose_converters(
    surveys: Mapping[str, Survey], line_word: str, separator: str | None = None
) -> dict[str, Converter]:
    table = _Table(
        line_word,
        separator,
        decimal_comma=_shared_style(survey.numbers for survey in surveys.values()),
        month_first=_shared_style(survey.dates for survey in surveys.values()),
    )
    converters = {}
    for name, survey in surveys.items():
        try:
            converters[name] = table.converter(survey)
        except InputError as error:
            raise InputError(f"column {shown(name)} {error}") from None
    return converters


def _shared_style(tallies: Iterable[Tally]) -> bool | None:
    """The style that the table's columns prove, if they agree."""
    styles = {style for tally in tallies if not tally.strays for style in tally.proofs}
    return styles.pop() if len(styles) == 1 else None


@dataclass(frozen=True)
class _Table:
    line_word: str
    separator: str | None
    decimal_comma: bool | None
    month_first: bool | None

    def converter(self, survey: Survey) -> Converter:
        if survey.must_be_numbers:
            if stray := survey.numbers.first_stray:
                raise InputError(f"must hold numbers, but has {self._at(stray)}")
            return partial(_to_floats, self._decimal_comma(survey), bool(survey.truths))
        if not survey.values:
            return partial(_to_floats, False, False)
        if survey.truths == survey.values:
            return _to_booleans
        if not survey.holds_codes and self._holds(survey.numbers, "numbers"):
            if survey.whole:
                return _to_integers
            return partial(_to_floats, self._decimal_comma(survey), False)
        if self._holds(survey.dates, "dates"):
            return self._date_converter(survey)
        return _to_text

    def _holds(self, tally: Tally, kind: str) -> bool:
        if tally.first_stray and tally.nearly_fits:
            more = f" and {tally.strays - 1:,} more that are not" * (tally.strays > 1)
            raise InputError(
                f"holds {kind}, but for {self._at(tally.first_stray)}{more}. Correct or empty "
                "the cell, remove a row that is not data, or read the column as text"
            )
        return not tally.strays

    def _decimal_comma(self, survey: Survey) -> bool:
        if len(survey.currencies) > 1:
            raise InputError(f"mixes the currencies {listed(sorted(survey.currencies))}")
        comma = self._style(survey.numbers, self.decimal_comma, _NUMBER_FIX)
        twofold = survey.numbers.twofold
        if twofold is None:
            return bool(comma)
        if "." in twofold.text:
            # Semicolons hint at a locale where 1.234 is a thousand and more. Commas, workbooks
            # and JSON all but rule that out, whatever other cells suggest.
            if comma is None and self.separator != ";":
                comma = False
            elif comma and self.separator in (",", None):
                comma = None
        if comma is None:
            raise InputError(
                f"has {self._at(twofold)}, where the mark could be a decimal mark or a thousands "
                f"mark; {_NUMBER_FIX}, in a comma-separated file"
            )
        return comma

    def _date_converter(self, survey: Survey) -> Converter:
        month_first = self._style(survey.dates, self.month_first, _DATE_FIX)
        if month_first is None and (twofold := survey.dates.twofold):
            raise InputError(
                f"has {self._at(twofold)}, which could be day first or month first; {_DATE_FIX}"
            )
        if len(survey.zones) > 1:
            raise InputError(
                f"has a time zone in {self._at(survey.zones[True])} "
                f"but none in {self._at(survey.zones[False])}; give all or none a zone"
            )
        zone = "UTC" if True in survey.zones else None
        dtype = pl.Datetime("us", zone) if survey.has_times else pl.Date()
        return lambda cells: read_dates(cells, bool(month_first)).cast(dtype)

    def _style(self, tally: Tally, shared: bool | None, fix: str) -> bool | None:
        if len(tally.proofs) > 1:
            one, other = map(self._at, sorted(tally.proofs.values()))
            raise InputError(f"mixes two ways of writing, {one} and {other}; {fix}")
        return next(iter(tally.proofs), shared)

    def _at(self, cell: Cell) -> str:
        return f"{shown(cell.text)} in {self.line_word} {cell.line}"


def _to_floats(decimal_comma: bool, has_truths: bool, cells: pl.Series) -> pl.Series:
    numbers = read_numbers(cells, decimal_comma).fill_nan(None)
    return numbers.fill_null(_to_booleans(cells).cast(pl.Float64)) if has_truths else numbers


def _to_integers(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Int64, strict=False)


def _to_booleans(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean)


def _to_text(cells: pl.Series) -> pl.Series:
    return cells.str.normalize("NFC")
