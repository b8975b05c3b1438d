"""How a part's rows become the log's."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from regretless.core.arrays import Floats
from regretless.core.errors import InputError
from regretless.core.objective import Objective
from regretless.logs.by_unit import ByUnit
from regretless.logs.offers import OffersInStrata
from regretless.logs.options import DROP
from regretless.logs.rows import PLACE_BITS, Part, Rows

_CELLS_PER_CHUNK = 8_000_000  # rows × actions
_TRIALS_PER_CHUNK = 250_000
_PRIME = 2_654_435_761  # above any count of trials, so multiplying by it permutes them


@dataclass(frozen=True)
class RowReader:
    """It is small, and is sent to wherever the rows are read."""

    seed: int = 0
    missing_reward: Any = None  # a number, or DROP
    names: tuple[str, ...] = ()
    objective: Objective = field(default_factory=Objective)
    propensities: Callable[[Rows], Floats] | None = None  # in place of the source's
    needs_context: bool = False  # for those propensities
    trims: bool = False  # they are NaN for rows that are left out
    offers: OffersInStrata | None = None
    by_unit: ByUnit | None = None
    expands: bool = True  # a total into its trials

    def measured(
        self, numbered: tuple[int, Part], context: bool, check: Callable[[Rows], None] | None = None
    ) -> Iterator[Rows]:
        """A row for each decision that has an outcome. `check` sees the rows as written."""
        return _read_ahead(self._measured(numbered, context, check))

    def chunks(self, numbered: tuple[int, Part], context: bool) -> Iterator[Rows]:
        return _read_ahead(self._chunks(numbered, context))

    def _measured(
        self, numbered: tuple[int, Part], context: bool, check: Callable[[Rows], None] | None = None
    ) -> Iterator[Rows]:
        written = start = numbered[0] << PLACE_BITS
        for rows in numbered[1].read(context or self.needs_context):
            rows = replace(rows, places=np.arange(written, written + len(rows)), seed=self.seed)
            written += len(rows)
            if check is not None and len(rows):
                check(rows)
            if self.missing_reward == DROP:
                rows = rows.where(~np.isnan(rows.rewards))
            elif self.missing_reward is not None:
                rows = rows.with_outcomes(np.nan_to_num(rows.outcomes, nan=self.missing_reward))
            each: Iterable[Rows] = [
                rows := rows if rows.trials is None else rows.where(rows.trials > 0)
            ]
            if rows.trials is not None and self.expands:
                each, start = _one_by_one(rows, start), start + int(rows.trials.sum())
            yield from filter(len, map(self.by_unit, each) if self.by_unit else each)

    def _chunks(self, numbered: tuple[int, Part], context: bool) -> Iterator[Rows]:
        position = {name: index for index, name in enumerate(self.names)}
        step = _CELLS_PER_CHUNK // max(len(self.names), 1)
        for rows in self._measured(numbered, context):
            codes = np.array([position.get(name, -1) for name in rows.names])
            actions = codes.take(rows.actions)
            if codes.min() < 0 and actions.min() < 0:
                raise InputError(f"{numbered[1].label} changed while it was being read.")
            rows = self._paid(replace(rows, names=self.names, actions=actions))
            if self.propensities is not None:
                rows = replace(rows, propensities=self.propensities(rows))
            if self.offers is not None and rows.strata is not None:
                rows = replace(rows, offers=self.offers(rows.strata))
            if self.trims:
                rows = rows.where(~np.isnan(rows.probabilities))
            for start in range(0, len(rows), step):
                yield rows if len(rows) <= step else rows.take(slice(start, start + step))

    def _paid(self, rows: Rows) -> Rows:
        if self.objective.is_plain and rows.paid is None:
            return rows
        objective = self.objective if rows.paid is None else self.objective.before_costs
        payoffs = objective.payoffs(rows.outcomes, self.names, rows.actions)
        payoffs = payoffs if rows.paid is None else payoffs - rows.paid
        return replace(rows, rewards=payoffs, raw=rows.rewards)


def _one_by_one(totals: Rows, start: int) -> Iterator[Rows]:
    """A row for each trial, in which each outcome is 1 or 0."""
    assert totals.trials is not None
    ends, count = np.cumsum(totals.trials.astype(np.int64)), int(totals.trials.sum())
    for first in range(0, count, _TRIALS_PER_CHUNK):
        at = np.arange(first, min(first + _TRIALS_PER_CHUNK, count))
        rows = totals.take(source := np.searchsorted(ends, at, side="right"))
        left, trials = ends[source] - at - 1, totals.trials[source].astype(np.int64)
        # Totals do not say which outcomes came together, so each is spread in its own order.
        successes, others = [], [] if rows.extra is None else [rows.extra[n] for n in rows.counted]
        for counts in (*rows.outcomes.T, *(column.to_numpy() for column in others)):
            successes.append(1.0 * (left < counts))
            left = left * _PRIME % trials
        width = rows.outcomes.shape[1]
        if rows.extra is not None and others:
            spread = map(pl.Series, rows.counted, successes[width:])
            rows = replace(rows, extra=rows.extra.with_columns(spread))
        rows = rows.with_outcomes(np.column_stack(successes[:width]))
        yield replace(rows, places=start + at, trials=None)


def _read_ahead(chunks: Iterator[Rows]) -> Iterator[Rows]:
    """The next chunk is read on another core while this one is summarized."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while (rows := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield rows
