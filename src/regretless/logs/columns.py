"""Reading a table's chunks as rows of a log."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from regretless.core.actions import ActionLookup, action_text
from regretless.core.arrays import Ints
from regretless.core.contexts import token
from regretless.core.errors import InputError, shown
from regretless.core.kernel import kernel
from regretless.logs.exports import Export, ExportReader
from regretless.logs.options import ReadOptions
from regretless.logs.rows import Part, Rows
from regretless.tables import scan_table
from regretless.tables.cells import as_text, cells_of
from regretless.tables.parquet import ParquetTable
from regretless.tables.spool import Spool
from regretless.tables.table import Table
from regretless.tables.times import read_times_column

_CELLS_PER_CHUNK = 8_000_000
_EXPORTED_PER_CHUNK = 20_000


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
        given = self.options
        fields = (given.context or ()) if context and not self.exported else ()
        export = self.exported or Export(())
        text = [given.action, given.unit, given.advice, *export.text]
        numbers = [*self.outcomes, given.propensity, given.trials, *export.numbers]
        numbers += [name for name, numeric in given.extra.items() if numeric]
        others = [*fields, *given.extra, *filter(None, [given.time])]
        strata = [given.strata] if given.strata else []
        (others if given.strata in (*others, *numbers) else text).extend(strata)
        return scan_table(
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

    def read(self, context: bool) -> Iterator[Rows]:
        export = self.exported and ExportReader(self.exported, self.options.context, self.label)
        done = 0
        for chunk in self.scan(context) if self.stored is None else self.stored:
            rows = self._rows(chunk, context, done)
            yield rows if export is None else export.completed(rows, chunk, context, done)
            done += len(chunk)

    def _rows(self, chunk: pl.DataFrame, context: bool, done: int) -> Rows:
        given = self.options

        def ids(name: Any, fallback: pl.Series | None = None) -> pl.Series:
            cells = cells_of(chunk, name)
            cells = cells if fallback is None else cells.fill_null(fallback)
            if cells.has_nulls():
                raise _empty_cell(self.label, done + cells.is_null().arg_true()[0], name)
            return cells

        def numbers(name: str | None) -> Any:
            return chunk.get_column(name).to_numpy(writable=True) if name else None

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
        has_ids = self.exported and "id" in self.exported.text
        alone = cells_of(chunk, "id") if has_ids else None  # it named no unit
        named = None if given.reward else np.column_stack(list(map(numbers, self.outcomes)))
        return Rows(
            names,
            actions,
            numbers(given.reward) if named is None else named.sum(axis=1),
            propensities,
            table=frame(given.context or ()) if context and not self.exported else None,
            units=_hashed(ids(given.unit, alone)) if given.unit else None,
            advice=ids(given.advice) if given.advice else None,
            strata=_hashed(without_clock(as_text(ids(given.strata)))) if given.strata else None,
            trials=numbers(given.trials),
            named=named,
            times=read_times_column(cells_of(chunk, given.time), given.time)
            if given.time
            else None,
            extra=frame(given.extra),
        )


def without_clock(cells: pl.Series) -> pl.Series:
    """A date and time stands for its day."""
    return cells.str.replace(r"(\d)(T|,? )\d\d?:\d\d.*", "$1")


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


@kernel
def _renumber(physical: np.ndarray, known: Ints, codes: Ints, firsts: Ints) -> int:
    count = 0
    for row in range(len(physical)):
        if known[physical[row]] < 0:
            known[physical[row]], firsts[count] = count, row
            count += 1
        codes[row] = known[physical[row]]
    return count


def _hashed(cells: pl.Series) -> Ints:
    """The same on every machine and in every release of Polars, unlike its own hash."""
    return np.fromiter(map(token, cells.to_list()), np.float64, len(cells)).astype(np.int64)
