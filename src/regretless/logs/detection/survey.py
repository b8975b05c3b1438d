"""A sample of a log with the columns that have no role, in which its design shows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from regretless.core.arrays import Floats, Ints
from regretless.logs.design import Design
from regretless.logs.detection.agreement import Agreement, agreement
from regretless.logs.detection.names import is_named_as_period
from regretless.logs.evenness import evenness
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
    def of(log: Log) -> "Survey | None":
        """None if it could show nothing."""
        names, timed = _telling_columns(log)
        given = log.options
        stated = given.time or given.unit or given.trials or given.randomized
        if not (names or stated or may_lack_offers(log)):
            return None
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
        times = {name: nearest_times(columns[name]) for name in timed}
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

    @cached_property
    def uneven_labels(self) -> list[str]:
        """Those within whose values the actions have different shares, the surest first."""
        labels = self.labels.items() if len(self.rows.names) <= MOST_LABELS else ()
        tested = sorted((evenness(codes, self.rows.actions), name) for name, codes in labels)
        return [name for p_value, name in tested if p_value < 1e-3]

    def units(self, design: Design) -> Ints | None:
        if design.unit not in self.codes:
            return self.rows.units
        return self.codes[design.unit] * MOST_LABELS + self.labels.get(design.within or "", 0)

    def agreement(self, groups: Ints) -> Agreement:
        return agreement(groups, self.rows.actions, self.propensities)


def may_lack_offers(log: Log) -> bool:
    """The weights of an action that is always on offer add up to about the number of rows."""
    reach = min(log.summary.reach.values(), default=np.inf) / len(log)
    return len(log.actions) > 2 and reach < (0.99 if len(log) > _MOST_ROWS else np.inf)


def has_one_propensity(groups: Ints, propensities: Floats) -> bool:
    means = np.bincount(groups, propensities) / np.bincount(groups).clip(1)
    return bool(np.allclose(propensities, means[groups], atol=0.005))


def has_fractions(cells: pl.Series) -> bool:
    return cells.head(1000).str.contains(r"^-?\d*\.\d+$").any()


def coded(cells: pl.Series) -> Ints:
    ranks = cells.hash().set(cells.is_null(), None).rank("dense")  # quicker than ranking text
    codes: Ints = ranks.cast(pl.Int64).fill_null(0).to_numpy() - 1
    blank = codes < 0
    codes[blank] = codes.max() + 1 + np.arange(blank.sum())
    return codes


def tenths(cells: pl.Series) -> Ints | None:
    """The tenth of a column of numbers in which each cell lies. None if some cell is no number."""
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        return None
    return ((numbers.rank("min").cast(pl.Int64) - 1) * 10 // len(numbers)).to_numpy()


def _sampled(share: float, rows: Rows) -> list[Rows]:
    rows = rows.where(replace(rows, units=None).draws < share)
    if rows.extra is None:
        return [rows]
    table = rows.extra.with_columns(
        pl.col(pl.Date, pl.Datetime).dt.epoch("ms")
    )  # quicker than text
    texts = [as_text(column.alias("")).alias(column.name) for column in table]
    return [replace(rows, extra=pl.DataFrame(texts))]


def _telling_columns(log: Log) -> tuple[list[str], list[str]]:
    """Those worth reading, and of those the times. The first rows rule most columns out."""
    options = log.options
    known = {loose(name or "") for name in (log.advice, options.time)}
    spare = [name for name in log.spare if loose(name) not in known]
    if not spare:
        return [], []
    head = log.first_rows([str(options.action), *spare], _ROWS_PREVIEWED)
    actions = coded(cells_of(head, str(options.action)))
    shares = np.bincount(actions)[actions] / len(actions)
    times = [name for name in spare if holds_times(cells_of(head, name).head(200))]
    periods, labels = [name for name in spare if is_named_as_period(name)], list[str]()
    scores = list[str]()  # numbers with many values, by which the odds may have differed
    units, measurements = list[tuple[int, str]](), list[tuple[int, str]]()
    # A large log with propensities is expected to have uneven shares, and is not read for that.
    tests_shares = len(log.actions) <= MOST_LABELS and (
        options.randomized or len(log) <= _MOST_ROWS
    )
    for name in spare:
        cells = cells_of(head, name)
        values = cells.n_unique()
        if name in times or name in periods or cells.head(200).str.contains(r"^[\[{]").any():
            continue
        codes, few = coded(cells), values <= MOST_LABELS
        uneven = few and tests_shares and evenness(codes, actions) < 0.01
        if options.randomized and not few and (bands := tenths(cells)) is not None:
            scores += [name] * (tests_shares and evenness(bands, actions) < 0.01)
        if not (options.trials or uneven) and agreement(codes, actions, shares).is_chance:
            labels += [name] * few
        else:
            (measurements if has_fractions(cells) else units).append((-values, name))
    # Labels matter only as places that switch apart, or as what decides the offer.
    if not (times or options.time or may_lack_offers(log)):
        labels = []
    # A measurement matters only as the mark of a row that was copied.
    measurements = sorted(measurements)[: 2 * (len(log) <= _MOST_ROWS)]
    names = [*times, *periods, *(name for _, name in sorted(units) + measurements), *labels]
    names += scores
    return list(dict.fromkeys(names))[:_MOST_COLUMNS], times[:_MOST_COLUMNS]
