"""What a table of events says of each outcome, and a table of decisions with those as columns."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed, shown
from regretless.logs.options import ReadOptions
from regretless.tables import column_names, read_table
from regretless.tables.cells import as_text
from regretless.tables.names import ColumnSelection, column_named
from regretless.tables.table import Table

_EVENT, _VALUE, _EVENT_ID, _REWARD = "event", "value", "event_id", "reward"
_STATUS = "status"
_MOST_NAMES = 1_000


class EventOutcomes:
    """An outcome is a column of amounts, or a name in `event` with its amounts in `value`."""

    decisions: np.ndarray  # for each event, the row that it counts for, or -1
    delay = 0.0  # the median seconds from a decision to an event that counts for it
    reach = 0.0  # about the longest of those, where a later decision could have taken the event

    def __init__(self, table: Table, rows: int, skipped: Collection[str | None]) -> None:
        self._table, self._rows, self._sums = table, rows, dict[str, np.ndarray]()
        names = column_names(table)
        unused = [column_named(name or "", names) for name in (*skipped, _EVENT, _EVENT_ID)]
        self._columns = [name for name in names if name not in unused]
        self._has = {name: bool(column_named(name, names)) for name in (_EVENT, _VALUE, _EVENT_ID)}

    @cached_property
    def _events(self) -> pl.Series:
        if not self._has[_EVENT]:
            return pl.Series(dtype=pl.Categorical)
        names = read_table(self._table, text=[_EVENT], columns=[]).to_series()
        return names.str.normalize("NFC").str.to_lowercase().cast(pl.Categorical)

    @cached_property
    def _event_names(self) -> list[str]:
        return sorted(self._events.drop_nulls().unique().head(_MOST_NAMES))

    @property
    def names(self) -> list[str]:
        return [*self._event_names, *self._columns]

    def repeated(self, keys: pl.Series, wanted: Sequence[str]) -> np.ndarray:
        """Whether each event has the id, name and key of an earlier one, as when a table was loaded
        twice; or the service exported it as a repeat that it ignored."""
        if not self._has[_EVENT_ID]:
            return np.zeros(1, bool)
        exported = {"decision_id", "unit", "action", _STATUS} <= {*self._table.names}
        ids = read_table(self._table, text=[_EVENT_ID, *[_STATUS] * exported], columns=[])
        ids = ids.with_columns(
            key=keys, event=self._events.to_physical() if self._has[_EVENT] else 0
        )
        hashes = ids.select(_EVENT_ID, "key", "event").hash_rows()
        again = ~hashes.is_first_distinct() & ids[_EVENT_ID].is_not_null()
        if exported:
            return (again | ids[_STATUS].eq_missing("ignored")).to_numpy()
        for name in wanted if again.any() else ():
            whole = pl.DataFrame(
                {"id": hashes, "amount": self._amounts(name, len(ids))}
            ).hash_rows()
            if (changed := again & whole.is_first_distinct()).any():
                example = shown(ids[_EVENT_ID].filter(changed)[0])
                raise InputError(
                    f"In {self._table.label}, the event_id {example} "
                    "comes again with another amount. If that is another event, such as a refund, "
                    "give it an id of its own, or remove the column. If it is a correction, remove "
                    "the earlier row."
                )
        return again.to_numpy()

    def wanted(self, options: ReadOptions, own: Sequence[str]) -> list[str]:
        """The outcomes to take from here. The decisions' `own` columns may hold the others."""
        worth = options.objective.outcomes if options.worth else options.worth_if_unnamed
        asked = [options.reward] if options.reward else list(worth or ())
        if not asked:
            if self._event_names[1:] and not column_named(_REWARD, self.names):
                raise InputError(
                    f"The events are of several kinds: {listed(self._event_names, 100)}. Name one "
                    "with --reward, or say what each is worth with --worth."
                )
            return [_REWARD]
        wanted = [name for name in asked if column_named(name, self.names)]
        if absent := [name for name in asked if name not in wanted and not column_named(name, own)]:
            raise InputError(
                f"There is no outcome {listed(absent)}. The events have {listed(self.names, 100)}."
            )
        if not wanted:
            raise InputError(
                f"The events say nothing of {listed(asked)}. They have {listed(self.names, 100)}."
            )
        return wanted

    def notes(self, wanted: Sequence[str]) -> list[str]:
        unused = [name for name in self._event_names if not column_named(name, wanted)]
        if unused and len(unused) < len(self._event_names):
            return [f"The events named {listed(unused)} have no worth, and are not counted."]
        if wanted == [_REWARD] and not column_named(_REWARD, self.names):
            what = "sum of the values" if self._has[_VALUE] else "number"
            return [f"The reward is the {what} of the events."]
        return []

    def sums(self, name: str) -> Floats:
        """For each decision."""
        if name not in self._sums:
            counted = self.decisions >= 0
            amounts = self._amounts(name, len(counted))[counted]
            self._sums[name] = np.bincount(self.decisions[counted], amounts, self._rows)
        return self._sums[name]

    def _amounts(self, name: str, count: int) -> Floats:
        """Of each event. A blank amount is 0, but an event with no `value` counts as 1."""
        event, column = (column_named(name, n) for n in (self._event_names, self._columns))
        if column and not event:
            return self._numbers(column).fill_null(0).to_numpy()
        values = (
            self._numbers(_VALUE).fill_null(1).to_numpy() if self._has[_VALUE] else np.ones(count)
        )
        return values * self._events.eq_missing(event).to_numpy() if event else values

    def _numbers(self, name: str) -> pl.Series:
        numbers = read_table(self._table, numbers=[name], columns=[]).to_series().alias("")
        if not numbers.is_finite().all():
            raise InputError(
                f"In {self._table.label}, {shown(name)} has an amount that is infinite."
            )
        return numbers


@dataclass
class JoinedTable(Table):
    """The ripe decisions. A `wanted` outcome takes the place of any column with its name."""

    decisions: Table
    outcomes: EventOutcomes
    wanted: list[str]
    rows: slice  # its own, among those of all the tables that were joined together
    ripe: np.ndarray  # for each of all those
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        table = self.decisions
        self.label, self.files, self.typed = table.label, table.files, table.typed
        self._own = [name for name in table.names if not column_named(name, self.wanted)]
        others = [n for n in self.outcomes.names if not column_named(n, self._own + self.wanted)]
        self.joined = list(dict.fromkeys([*self.wanted, *others]))  # any may be a guardrail

    @property
    def has_rows(self) -> bool:
        return bool(self.ripe[self.rows].any())

    @property
    def names(self) -> list[str]:
        return [*self._own, *self.joined]

    def blocks(self, selection: ColumnSelection, rows: int) -> Iterator[pl.DataFrame]:
        joined = [name for name in selection.columns if name in self.joined]
        own = [name for name in selection.columns if name not in joined]
        text = selection.text if own else frozenset(self._own[:1])
        inner, done = replace(selection, columns=own or self._own[:1], text=text), self.rows.start
        for block in self.decisions.blocks(inner, rows):
            at, done = slice(done, done + len(block)), done + len(block)
            sums = [pl.Series(name, self.outcomes.sums(name)[at]) for name in joined]
            columns = [as_text(c).alias(c.name) if c.name in selection.text else c for c in sums]
            if self.ripe[at].any():
                yield block.hstack(columns).filter(pl.Series(self.ripe[at]))
