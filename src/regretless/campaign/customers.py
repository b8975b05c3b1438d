"""The table that `decide` reads: its contexts, its units, and its cells to be copied."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from regretless.campaign.decision_ids import ADDED
from regretless.core.errors import InputError, listed, shown
from regretless.core.learner import Learner
from regretless.core.policy import Policy
from regretless.evaluation.remembered import columns_read_by
from regretless.evaluation.shift import sampled
from regretless.logs.offers import listed_ids
from regretless.tables import column_names, open_table, scan_table
from regretless.tables.cells import as_text, cells_of
from regretless.tables.names import Request, loose

_ROWS_AT_ONCE = 50_000


class Customers(NamedTuple):
    """Some consecutive rows."""

    rows_before: int
    cells: pl.DataFrame  # to write back
    contexts: pl.DataFrame  # by the model's names; it has no rows if there is no context
    units: list[str] | None
    offered: list[tuple[str, ...]] | None


class CustomerTable:
    def __init__(
        self,
        source: str,
        encoding: str | None,
        policy: Policy,
        context: list[str] | None,
        unit: str | None,
        offered: str | None,
    ) -> None:
        # Opened once, so that every pass reads the same rows even if the file is replaced.
        self._source, self._table = source, open_table(source, encoding)
        self.paths = [file.path for file in self._table.files]
        self._names = column_names(self._table)
        if taken := [name for name in self._names if loose(name) in ADDED]:
            raise InputError(
                f"{source} already has the column {listed(taken)}. Rename or remove it."
            )
        self._unit, self._offered = (
            name and next(iter(self._find([name], f"{role} {shown(name)}", "")))
            for role, name in (("The unit is", unit), ("The actions on offer are in", offered))
        )
        needed, text = columns_read_by(policy)
        learns = isinstance(policy, Learner)
        if needed is None or (learns and context is not None):
            others = [name for name in self._names if name not in (self._unit, self._offered)]
            needed = tuple(others if context is None else context)
        hint = " To use other columns from now on, name them with --context." * learns
        self.context = self._find(list(needed), f"The model reads {listed(needed)}", hint)
        # Whatever is not context is only copied, so nothing in it can be misread or refused.
        copied = [name for name in self._names if name not in self.context]
        self._text = [] if self._table.typed else copied
        self._verbatim = [name for name, own in self.context.items() if own in text]
        self.numbers: set[str] = set()  # columns of numbers, once the first chunk has been read
        self.sample: pl.DataFrame | None = None  # of the contexts that have been read

    def chunks(self, as_written: bool) -> Iterator[Customers]:
        """`as_written` keeps each cell's own spelling, for output that is text too."""
        written, done, roles = None, 0, list(filter(None, [self._unit, self._offered]))
        if as_written and not self._table.typed:
            written = scan_table(self._table, text=self._names, rows_per_chunk=_ROWS_AT_ONCE)
        for chunk in scan_table(
            self._table,
            text=self._text,
            verbatim=self._verbatim,
            # Those that the table does not have are fields within a column, such as user.age.
            columns=dict.fromkeys([*self._names, *self.context, *roles]),
            rows_per_chunk=_ROWS_AT_ONCE,
        ):
            own = chunk[:, : len(self._names)]
            self.numbers.update(name for name, kind in chunk.schema.items() if kind.is_numeric())
            contexts = pl.DataFrame(
                {new: cells_of(chunk, old) for old, new in self.context.items()}
            )
            self.sample = sampled(self.sample, contexts, done)
            yield Customers(
                done,
                own if written is None else _as_written(own, next(written)),
                contexts,
                self._units(chunk, self._unit, done) if self._unit else None,
                self._offers(chunk, self._offered, done) if self._offered else None,
            )
            done += len(chunk)

    def _find(self, wanted: list[str], why: str, hint: str) -> dict[str, str]:
        """From the table's names to those wanted."""
        try:
            return (
                Request(columns=tuple(wanted)).select_from(self._names).new_names if wanted else {}
            )
        except InputError as error:
            raise InputError(f"{why}, but in {self._source} {error}.{hint}") from None

    def _units(self, chunk: pl.DataFrame, name: str, rows_before: int) -> list[str]:
        """Customer 17 is one unit whether a file holds it as 17, 17.0 or text."""
        ids = self._filled(chunk, name, rows_before, "is the unit")
        return ids.str.replace(r"^(\d+)\.0+$", "$1").to_list()

    def _offers(self, chunk: pl.DataFrame, name: str, rows_before: int) -> list[tuple[str, ...]]:
        cells = self._filled(chunk, name, rows_before, "lists the actions on offer")
        offers = {text: tuple(listed_ids(text)) for text in cells.unique()}
        return [offers[text] for text in cells]

    def _filled(self, chunk: pl.DataFrame, name: str, rows_before: int, role: str) -> pl.Series:
        cells = as_text(cells_of(chunk, name)).str.strip_chars()
        if (empty := cells.fill_null("") == "").any():
            raise InputError(
                f"In {self._source}, row {rows_before + empty.arg_true()[0] + 1:,} has nothing in "
                f"column {shown(name)}, which {role}."
            )
        return cells


def _as_written(typed: pl.DataFrame, text: pl.DataFrame) -> pl.DataFrame:
    """Cells as the input had them. Only numbers such as 1.234,5 take the output's own style."""
    columns = {}
    for name in typed.columns:
        value, cells = cells_of(typed, name), cells_of(text, name)
        if value.dtype.is_numeric():
            unusual = cells.cast(pl.Float64, strict=False).is_null() & value.is_not_null()
            cells = value.cast(pl.String).zip_with(unusual, cells)
        columns[name] = cells
    return pl.DataFrame(columns)
