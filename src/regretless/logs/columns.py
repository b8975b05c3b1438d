"""Reading a table's chunks as rows of a log."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from regretless.core.actions import ActionLookup, action_text, read_offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import SPARE_BITS, token
from regretless.core.errors import InputError, shown
from regretless.logs.design import ROW, RUN, Design
from regretless.logs.exports import Export, ExportReader
from regretless.logs.offers import Offers, listed_ids
from regretless.logs.options import ReadOptions
from regretless.logs.rows import Part, Rows, chunk_kernel
from regretless.tables import scan_table
from regretless.tables.cells import as_text, cells_of
from regretless.tables.names import loose
from regretless.tables.parquet import ParquetTable
from regretless.tables.spool import Spool
from regretless.tables.table import Table
from regretless.tables.times import TimeColumn

_CELLS_PER_CHUNK = 8_000_000
_EXPORTED_PER_CHUNK = 20_000
_TIME, _UNIT, _STRATUM = "\ttime", "\tunit", "\tstratum"  # no column of a table is named so


def table_parts(
    table: Table, options: ReadOptions, outcomes: list[str], exported: Export | None
) -> list[Part]:
    """Parquet is read from its files each time, wherever it is sent. All else is converted once."""
    if isinstance(table, ParquetTable):
        return [_TablePart(file, options, outcomes, exported) for file in table.parts]
    part = _TablePart(table, options, outcomes, exported)
    return [replace(part, stored=Spool(part.scan(context=True)))]


@dataclass(frozen=True)
class _TablePart:
    table: Table
    options: ReadOptions
    outcomes: list[str]  # their columns
    exported: Export | None
    stored: Iterable[pl.DataFrame] | None = None

    @property
    def label(self) -> str:
        return self.table.label

    def scan(self, context: bool) -> Iterator[pl.DataFrame]:
        given, export = self.options, self.exported or Export(())
        fields = (export.joined if self.exported else given.context or ()) if context else ()
        text = [given.action, given.unit, given.advice, given.offered, *export.text]
        numbers = [*self.outcomes, given.propensity, given.trials, given.over, given.weight]
        numbers += [*export.numbers, *(name for name, numeric in given.extra.items() if numeric)]
        others = [*fields, *given.extra]
        # A column of the design is read as it is for any other role that it has.
        asked = {loose(name): name for name in (*text, *numbers, *others) if name}
        design, names = self._design, {}
        for name in filter(None, (design.unit, design.within, design.time, design.strata)):
            if loose(name) not in asked:
                (others if self.table.typed else text).append(name)
            names[name] = asked.setdefault(loose(name), name)
        chunks = scan_table(
            self.table,
            text=filter(None, text),
            numbers=filter(None, numbers),
            columns=others,
            verbatim=[name for name in others if name in given.text and name not in numbers],
            coded=[str(given.action)],
            rows_per_chunk=(
                _EXPORTED_PER_CHUNK if self.exported else _CELLS_PER_CHUNK // max(len(others), 32)
            ),
        )
        clocks = {
            _TIME: TimeColumn(self.table, str(design.time), bool(given.time) and not self.exported),
            _STRATUM: TimeColumn(self.table, str(design.strata), bool(given.strata)),
        }
        done = 0
        for chunk in chunks:
            cells = {name: cells_of(chunk, own) for name, own in names.items()}
            marks = self._marks(chunk, cells, clocks, done)
            yield chunk.hstack([pl.Series(name, values) for name, values in marks.items()])
            done += len(chunk)

    @property
    def _design(self) -> Design:
        return self.options.design or Design()

    def _marks(
        self,
        chunk: pl.DataFrame,
        cells: dict[str, pl.Series],
        clocks: dict[str, TimeColumn],
        done: int,
    ) -> dict[str, Any]:
        """Each row's time, unit and stratum. A blank is refused only in a column that was named."""
        given, design, marks = self.options, self._design, dict[str, Any]()
        if design.time:
            marks[_TIME] = clocks[_TIME](cells[design.time])
        if design.assigned != ROW:
            units = np.arange(done, done + len(chunk)) + int(token(self.label))  # each its own
            if design.assigned == RUN:
                units = units[0] + cells_of(chunk, str(given.action)).rle_id().cast(int).to_numpy()
            if design.unit:
                ids = cells[design.unit]
                if self.exported and "id" in self.exported.text:  # the decision named no unit
                    ids = as_text(ids).fill_null(cells_of(chunk, "id"))
                ids = self._filled(ids, design.unit, done) if given.unit else ids
                keys = _hashed(ids) + (3 * _hashed(cells[design.within]) if design.within else 0)
                units = np.where(
                    ids.is_null().to_numpy() | (keys == (design.placeholder or -1)), units, keys
                )
            if design.periods:
                units = design.periods(marks[_TIME]) + (units if design.unit else 0)
            marks[_UNIT] = units
        if design.strata and design.strata_periods:
            marks[_STRATUM] = design.strata_periods(clocks[_STRATUM](cells[design.strata]))
        elif design.strata:
            ids = cells[design.strata]
            marks[_STRATUM] = _hashed(
                self._filled(ids, design.strata, done) if given.strata else ids
            )
        return marks

    def _filled(self, cells: pl.Series, name: str, done: int) -> pl.Series:
        if cells.has_nulls():
            raise _empty_cell(self.label, done + cells.is_null().arg_true()[0], name)
        return cells

    def read(self, context: bool) -> Iterator[Rows]:
        export = self.exported and ExportReader(self.exported, self.options.context, self.label)
        done = 0
        for chunk in self.scan(context) if self.stored is None else self.stored:
            rows = self._rows(chunk, context, done)
            if self.options.over:
                rows = self._as_ratios(rows, cells_of(chunk, self.options.over).to_numpy(), done)
            if self.options.offered:
                rows = self._with_offers(rows, cells_of(chunk, self.options.offered), done)
            yield rows if export is None else export.completed(rows, chunk, context, done)
            done += len(chunk)

    def _rows(self, chunk: pl.DataFrame, context: bool, done: int) -> Rows:
        given = self.options

        def ids(name: Any) -> pl.Series:
            return self._filled(cells_of(chunk, name), name, done)

        def numbers(name: str | None) -> Any:
            return chunk.get_column(name).to_numpy(writable=True) if name in chunk.columns else None

        def frame(names: Iterable[str]) -> pl.DataFrame | None:
            return (
                pl.DataFrame(columns) if (columns := list(map(chunk.get_column, names))) else None
            )

        names, actions = _coded(ids(given.action))
        if "" in names:
            row = done + int(np.argmax(actions == names.index("")))
            raise _empty_cell(self.label, row, str(given.action))
        propensities = numbers(given.propensity)
        if given.propensity_of is not None:
            others = actions != ActionLookup(names).get(given.propensity_of, -1)
            flipped = others & (propensities >= 0) & (propensities <= 1)
            propensities[flipped] = 1 - propensities[flipped]
        named = None if given.reward else np.column_stack(list(map(numbers, self.outcomes)))
        trials = numbers(given.trials)
        counted = (
            () if trials is None else tuple(n for n, numeric in given.extra.items() if numeric)
        )
        for name in counted:
            counts = numbers(name)
            if (
                wrong := ~((counts >= 0) & (counts <= trials) & (counts % 1 == 0)) & (trials > 0)
            ).any():
                raise InputError(
                    f"With --trials, {shown(name)} must count some of a row's trials, but in "
                    f"{self.label}, row {done + wrong.argmax() + 1:,} has {counts[wrong][0]:g}."
                )
        return Rows(
            names,
            actions,
            numbers(given.reward) if named is None else named.sum(axis=1),
            propensities,
            table=frame(given.context or ()) if context and not self.exported else None,
            units=numbers(_UNIT),
            advice=ids(given.advice) if given.advice else None,
            strata=numbers(_STRATUM),
            trials=trials,
            named=named,
            times=numbers(_TIME),
            weights=numbers(given.weight),
            extra=frame(given.extra),
            counted=counted,
        )

    def _as_ratios(self, rows: Rows, sizes: Floats, done: int) -> Rows:
        """A ratio of two sums is the mean of the rows' ratios, each weighted by its denominator."""
        if (lost := (sizes == 0) & np.nan_to_num(rows.outcomes).any(axis=1)).any():
            raise InputError(
                f"In {self.label}, row {done + lost.argmax() + 1:,} has a reward, but 0 in "
                f"{shown(self.options.over)}. Add it to another row of the same action and unit."
            )
        divisors = np.where(sizes > 0, sizes, 1)
        if rows.extra is not None:
            outcomes = [name for name, numeric in self.options.extra.items() if numeric]
            ratios = [(cells_of(rows.extra, name) / divisors).alias(name) for name in outcomes]
            rows = replace(rows, extra=rows.extra.with_columns(ratios))
        rows = replace(rows, weights=sizes if rows.weights is None else sizes * rows.weights)
        return rows.with_outcomes(rows.outcomes / divisors[:, None])

    def _with_offers(self, rows: Rows, cells: pl.Series, done: int) -> Rows:
        """At fixed odds, each offer is a stratum."""
        texts, which = _coded(self._filled(cells, str(self.options.offered), done))
        lists = [tuple(listed_ids(text)) for text in texts]
        shared = {ids: read_offer(ids) for ids in lists}
        rows = replace(rows, offers=Offers.of([shared[ids] for ids in lists], which))
        if not self.options.randomized:
            return rows
        strata = np.array([int(token(repr(ids))) for ids in lists])[which]
        return replace(rows, strata=strata if rows.strata is None else strata + rows.strata)


def _empty_cell(label: str, row: int, name: str) -> InputError:
    return InputError(
        f"In {label}, row {row + 1:,} has nothing in column {shown(name)}. Fill it in, or remove "
        "the row if it is not a decision."
    )


def _coded(cells: pl.Series) -> tuple[tuple[str, ...], Ints]:
    """The distinct ids, and each row's position among them."""
    cells = cells.cast(pl.Categorical)
    physical = cells.to_physical().to_numpy(writable=True)
    codes, firsts = np.empty((2, len(cells)), np.int64)
    count = _renumber(physical, np.full(int(physical.max()) + 1, -1), codes, firsts)
    texts = [action_text(text) for text in cells.gather(firsts[:count])]
    position = {name: index for index, name in enumerate(dict.fromkeys(texts))}
    if len(position) < count:
        codes = np.array([position[text] for text in texts])[codes]
    return tuple(position), codes


@chunk_kernel
def _renumber(physical: np.ndarray, known: Ints, codes: Ints, firsts: Ints) -> int:
    count = 0
    for row in range(len(physical)):
        if known[physical[row]] < 0:
            known[physical[row]], firsts[count] = count, row
            count += 1
        codes[row] = known[physical[row]]
    return count


def _hashed(cells: pl.Series) -> Ints:
    """Each cell's `token`, which unlike Polars' hash is the same in every release."""
    texts = as_text(cells).fill_null("").str.normalize("NFC").cast(pl.Binary).to_list()
    hashes = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))
    return (hashes >> SPARE_BITS).astype(np.int64)
