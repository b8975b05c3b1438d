"""A sample of a log with the columns that have no role, in which its design shows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from regretless.core.arrays import Floats, Ints
from regretless.logs.detection.agreement import Agreement, agreement
from regretless.logs.log import Log
from regretless.logs.rows import Rows, joined
from regretless.tables.cells import as_text, cells_of
from regretless.tables.names import loose
from regretless.tables.times import holds_times, nearest_times

_MOST_ROWS, _ROWS_PREVIEWED, _MOST_COLUMNS, _MOST_PARTS = 200_000, 2_000, 40, 8
MOST_LABELS = 200


@dataclass(frozen=True)
class Survey:
    rows: Rows  # in the log's order; a total is one row
    columns: dict[str, pl.Series]  # as text
    times: dict[str, Floats]  # those that hold times, in seconds
    recorded: bool  # the rows have their own propensities

    @staticmethod
    def of(log: Log) -> "Survey":
        names = _telling_columns(log)
        wide = log.with_only(names) if names else log
        step = -(-len(wide.parts) // _MOST_PARTS) if len(log) > 10 * _MOST_ROWS else 1
        share = 1 if log.options.trials else _MOST_ROWS * step / len(log)
        as_written = replace(wide.reading, propensities=None, needs_context=False, trims=False)
        as_written = replace(as_written, offers=None, expands=False)
        wide = replace(
            wide, reading=as_written, source=wide.source._replace(parts=wide.parts[::step])
        )
        rows = joined(wide.gather(partial(_sampled, share)))
        columns = {name: cells_of(rows.extra, name) for name in names if rows.extra is not None}
        times = {
            name: nearest_times(cells)
            for name, cells in columns.items()
            if holds_times(cells.gather_every(len(cells) // _ROWS_PREVIEWED + 1))
        }
        seconds = {name: each for name, each in times.items() if np.ptp(each)}
        return Survey(rows, columns, seconds, bool(log.options.propensity))

    @cached_property
    def propensities(self) -> Floats:
        shares = np.bincount(self.rows.actions) / len(self.rows)
        return self.rows.probabilities if self.recorded else shares[self.rows.actions]

    @cached_property
    def fixed_odds(self) -> bool:
        """Whether each action has one propensity."""
        return has_one_propensity(self.rows.actions, self.propensities)

    @cached_property
    def codes(self) -> dict[str, Ints]:
        """A number for each value of each column. Every blank is a value of its own."""
        return {name: coded(cells) for name, cells in self.columns.items()}

    @cached_property
    def labels(self) -> dict[str, Ints]:
        """The columns that have few values, and no blanks."""
        return {
            name: codes
            for name, codes in self.codes.items()
            if 0 < codes.max() < MOST_LABELS
            and name not in self.times
            and not self.columns[name].has_nulls()
        }

    def agreement(self, groups: Ints) -> Agreement:
        return agreement(groups, self.rows.actions, self.propensities)


def has_one_propensity(groups: Ints, propensities: Floats) -> bool:
    means = np.bincount(groups, propensities) / np.bincount(groups).clip(1)
    return bool(np.allclose(propensities, means[groups], atol=0.005))


def has_fractions(cells: pl.Series) -> bool:
    return cells.head(1000).str.contains(r"^-?\d*\.\d+$").any()


def coded(cells: pl.Series) -> Ints:
    codes: Ints = cells.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    blank = codes < 0
    codes[blank] = codes.max() + 1 + np.arange(blank.sum())
    return codes


def _sampled(share: float, rows: Rows) -> list[Rows]:
    rows = rows.where(replace(rows, units=None).draws < share)
    if rows.extra is None:
        return [rows]
    table = rows.extra.with_columns(
        pl.col(pl.Date, pl.Datetime).dt.epoch("ms")
    )  # quicker than text
    texts = [as_text(column.alias("")).alias(column.name) for column in table]
    return [replace(rows, extra=pl.DataFrame(texts))]


def _telling_columns(log: Log) -> list[str]:
    """Times first, then what may be an id or a label. A large log's first rows rule most out."""
    known = {loose(name or "") for name in (log.advice, log.options.time)}
    if not (spare := [name for name in log.spare if loose(name) not in known]):
        return []
    large, action = len(log) > _MOST_ROWS and not log.options.trials, str(log.options.action)
    head = log.first_rows([action, *spare], _ROWS_PREVIEWED if large else 200)
    actions = coded(cells_of(head, action))
    shares, ranks = np.bincount(actions)[actions] / len(actions), {}
    for name in spare:
        cells = cells_of(head, name)
        values, fractions = cells.n_unique(), has_fractions(cells)
        if holds_times(cells):
            ranks[name] = 0
        elif cells.str.contains(r"^[\[{]").any() or (large and fractions):
            continue
        elif large and agreement(coded(cells), actions, shares).is_chance:
            ranks[name] = 3 if values <= MOST_LABELS else 4
        else:
            ranks[name] = 4 if fractions else 1 if values > len(cells) / 10 else 2
    few_odds = log.options.randomized or len(log.actions) > 2
    last = 4 if not large else 3 if few_odds or 0 in ranks.values() else 2
    return [n for n in sorted(ranks, key=ranks.__getitem__) if ranks[n] <= last][:_MOST_COLUMNS]
