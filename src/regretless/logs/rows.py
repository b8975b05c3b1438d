"""Some rows of a log, in the one form that every format is read into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import polars as pl

from regretless.core.actions import Offer
from regretless.core.arrays import Floats, Ints, frozen
from regretless.core.contexts import Contexts, SparseRows, sealed, stacked
from regretless.core.errors import InputError, renumbered, shown
from regretless.core.frames import read_contexts, read_records
from regretless.core.kernel import kernel
from regretless.core.sampling import uniform
from regretless.logs.offers import Offers

FOLDS = 4
PLACE_BITS = 40  # of a place, those that hold the row's number within its part

# It lets go of the interpreter, so that the next chunk is read meanwhile.
chunk_kernel = partial(kernel, nogil=True)


@dataclass(frozen=True)
class Rows:
    """A source fills the fields down to `extra`, and its `Log` fills the rest."""

    names: tuple[str, ...]  # of the actions
    actions: Ints  # positions in `names`
    rewards: Floats  # a source's are `totals`, NaN where missing; a log's are payoffs
    propensities: Floats | None = None
    table: pl.DataFrame | None = None  # the contexts as columns,
    records: Any = None  # or one by one, in a list or as `PackedRecords`
    flattened: Contexts | None = None  # those records, if the source has read them already
    offers: Offers | None = None
    units: Ints | None = None  # a hash of each row's unit
    advice: pl.Series | None = None  # the action ids in a column that holds a policy
    positions: Ints | None = None  # in a ranking, from 0
    above: list[tuple[str, ...]] | None = None  # the ids at the positions before, seen or not
    tops: list[tuple[Offer, float]] | None = None  # the first offer, and the probability of those
    strata: Ints | None = None  # a hash of each row's stratum
    trials: Floats | None = None  # where a source's row is a total
    named: Floats | None = None  # see `outcomes`
    times: Floats | None = None  # in seconds since 1970
    weights: Floats | None = None  # how many rows each stands for
    paid: Floats | None = None  # each row's cost, where the log recorded it
    late: Floats | None = None  # the reward that came after the wait, and is not counted
    extra: pl.DataFrame | None = None  # see `Log.with_columns`
    counted: tuple[str, ...] = ()  # its columns that count successes among the trials
    raw: Floats | None = None  # see `totals`
    places: Ints = None  # type: ignore[assignment]  # the part's number and the row's within it
    seed: int = 0

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def probabilities(self) -> Floats:
        """The propensities, which a `Log` always has."""
        assert self.propensities is not None
        return self.propensities

    @property
    def totals(self) -> Floats:
        """The plain reward as written, or the sum of the outcomes. No objective changes it."""
        return self.rewards if self.raw is None else self.raw

    @property
    def outcomes(self) -> Floats:
        """(rows, outcomes) as written, in the order of the objective's."""
        return self.totals[:, None] if self.named is None else self.named

    def with_outcomes(self, outcomes: Floats) -> "Rows":
        """For a source's rows."""
        named = None if self.named is None else outcomes
        return replace(self, rewards=outcomes.sum(axis=1), named=named)

    @cached_property
    def contexts(self) -> Contexts:
        if self.flattened is not None and self.records is not None:
            return self.flattened.with_records(self.records)
        try:
            if self.table is not None and self.table.width:
                return read_contexts(self.table)
            if self.records is not None:
                return read_records(list(self.records))
        except InputError as error:  # it counts within these rows, which may be a sample
            raise renumbered(error, self._row_in_log) from None
        return sealed((), np.empty((len(self), 0)), [{}] * len(self))

    def _row_in_log(self, at: int) -> str:
        part, row = divmod(int(self.places[at]), 2**PLACE_BITS)
        return f"{row + 1:,}" + (f" of file {part + 1}" if part else "")

    @property
    def keys(self) -> Ints:
        return self.places if self.units is None else self.units

    @cached_property
    def draws(self) -> Floats:
        """A seeded number in [0, 1) for each row, shared within a unit. Every split uses these."""
        return draws_for(self.keys, self.seed)

    @cached_property
    def folds(self) -> Ints:
        """From the draws' last bits, so that any slice of rows has all folds alike."""
        folds = np.empty(len(self), np.int64)
        _fold_rows(self.draws, folds)
        return folds

    def take(self, rows: Any) -> "Rows":
        """The rows at some positions, or in a slice."""
        changes: dict[str, Any] = {}
        for name in _BY_ROW:
            values = getattr(self, name)
            if isinstance(values, list) and not isinstance(rows, slice):
                changes[name] = [values[row] for row in rows.tolist()]
            elif values is not None:
                changes[name] = values[rows]
        if self.flattened is not None:  # `take` alone would keep all the other rows alive
            taken = self.flattened.take(np.arange(len(self))[rows])
            changes["flattened"] = taken.with_records(range(len(taken)))
        return replace(self, **changes)

    def where(self, kept: Any) -> "Rows":
        if kept.all():
            return self
        only_arrays = all(isinstance(getattr(self, n), np.ndarray | None) for n in _BY_ROW)
        return self.take(kept if only_arrays else np.flatnonzero(kept))  # a mask is much quicker

    def by_offer(self) -> Iterator[tuple[Offer, Ints]]:
        """Each distinct offer, and the rows that had it."""
        return iter(()) if self.offers is None else self.offers.groups()

    @cached_property
    def offer_entries(self) -> SparseRows:
        """See `Offers.probabilities`."""
        assert self.offers is not None
        return self.offers.probabilities(self.names)

    def on_offer(self) -> Any:
        """(rows or 1, names): whether each action could be chosen."""
        if self.offers is None:
            return np.ones((1, len(self.names)), bool)
        offered = np.zeros((len(self), len(self.names)), bool)
        offered[self.offer_entries.rows(), self.offer_entries.columns] = True
        return offered

    def logger_probabilities(self) -> Floats | None:
        """(rows, names): the logger's probabilities, 0 if not on offer and NaN if not recorded."""
        if self.offers is None:
            return None
        probabilities, entries = np.zeros((len(self), len(self.names))), self.offer_entries
        probabilities[entries.rows(), entries.columns] = entries.values
        return probabilities


_BY_ROW = [
    each.name for each in fields(Rows) if each.name not in ("names", "flattened", "counted", "seed")
]


def joined(chunks: Sequence[Rows]) -> Rows:
    """Chunks of one log, one after another."""
    changes: dict[str, Any] = {}
    for name in _BY_ROW:
        values = [getattr(chunk, name) for chunk in chunks]
        if isinstance(values[0], list):
            changes[name] = [value for each in values for value in each]
        elif isinstance(values[0], np.ndarray):
            changes[name] = np.concatenate(values)
        elif isinstance(values[0], pl.DataFrame):
            _refuse_other_types(values)
            changes[name] = pl.concat(values, how="vertical_relaxed")
        elif isinstance(values[0], pl.Series):
            changes[name] = pl.concat(values)
        elif values[0] is not None:
            changes[name] = values[0].joined(values)
    flattened = [chunk.flattened for chunk in chunks if chunk.flattened]
    changes["flattened"] = stacked(flattened) if flattened else None
    return replace(chunks[0], **changes)


def _refuse_other_types(tables: list[pl.DataFrame]) -> None:
    for name in tables[0].columns:
        dtypes = {table.schema[name] for table in tables} - {pl.Null()}
        if len({"number" if each.is_numeric() else each.to_python() for each in dtypes}) > 1:
            raise InputError(f"Column {shown(name)} has different types in the log's files.")


class Part(Protocol):
    """A piece of a log that can be read alone, again and again: usually a file."""

    @property
    def label(self) -> str:
        """What to call it in a message."""

    def read(self, context: bool) -> Iterator[Rows]:
        """Its rows in order. Contexts may be left out unless `context` is true."""


def draws_for(keys: Ints, seed: int) -> Floats:
    draws = np.empty(len(keys))
    _draw_rows(frozen(np.ascontiguousarray(keys)), seed, draws)
    return draws


@chunk_kernel
def _draw_rows(keys: Ints, seed: int, draws: Floats) -> None:
    for row in range(len(keys)):
        draws[row] = uniform(seed, keys[row])


@chunk_kernel
def _fold_rows(draws: Floats, folds: Ints) -> None:
    for row in range(len(draws)):
        folds[row] = int(draws[row] * 2.0**53) & (FOLDS - 1)
