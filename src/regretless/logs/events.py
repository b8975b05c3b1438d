"""Joining a table of events to decisions: each goes to its unit's latest decision before it."""

import re
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from regretless.core.arrays import Floats
from regretless.core.errors import InputError, listed, shown
from regretless.core.kernel import kernel
from regretless.logs.design import DAY, HOUR
from regretless.logs.evenness import evenness
from regretless.logs.event_outcomes import EventOutcomes, JoinedTable
from regretless.logs.exports import OUTCOME_PREFIX
from regretless.logs.options import ReadOptions
from regretless.logs.rows import draws_for
from regretless.logs.terms import BATCH, DECISION_ID
from regretless.tables import column_names, open_table, read_table, scan_table
from regretless.tables.cells import cells_of
from regretless.tables.names import column_named
from regretless.tables.reading import first_rows
from regretless.tables.table import Table
from regretless.tables.times import TimeColumn, holds_times, seconds_of

_TELLING_SILENCE = 20  # decisions that would be expected to have an event
_UNCOVERED = 0.02  # of a wait: even a whole table's first event comes after its decision
_EVENTS_COMPARED, _ZONES = 20_000, 14 * HOUR
_SECONDS = {"s": 1.0, "m": 60.0, "h": HOUR, "d": DAY, "w": 7 * DAY}


def with_events(tables: Sequence[Table], options: ReadOptions) -> list[JoinedTable]:
    """The tables' ripe rows, with their events' outcomes as columns. Some may have none.

    They are joined together, so that no event counts twice.
    """
    source, wait = open_table(options.events, options.encoding), _read_wait(options.wait)
    own_key, key = _keys(tables[0], source, options.unit)
    by_id = key == DECISION_ID
    id_column = DECISION_ID if not options.time and all(map(_has_timed_ids, tables)) else None
    own_time = id_column or _time_column(tables[0], options.time, source)
    time = _time_column(source, options.time if by_id or not own_time else own_time, tables[0])
    if not (own_time and time) and (wait or options.as_of is not None or not by_id):
        raise InputError(
            f"To join events, {(source if own_time else tables[0]).label} needs a column that "
            "says when each row happened. Give it one name in both tables, and pass it as --time."
        )
    timed = bool(own_time and time)
    parts = [
        _keyed(table, own_key, own_time if timed else None, decided_at if id_column else None)
        for table in tables
    ]
    decisions, events = pl.concat(parts), _keyed(source, key, time if timed else None)
    if decisions["key"].has_nulls() and by_id:
        raise InputError(f"A row of {tables[0].label} has nothing in column {shown(own_key)}.")
    if {"state", "context_json"} <= {*tables[0].names}:  # a draw earns for its sticky repeats
        states = pl.concat(read_table(each, text=["state"], columns=[]) for each in tables)["state"]
        decisions = decisions.with_columns(
            pl.when(~states.is_in(["repeat", "inactive"], nulls_equal=True)).then("key")
        )
    outcomes = EventOutcomes(source, len(decisions), skipped={key, time})
    wanted = outcomes.wanted(options, [n.removeprefix(OUTCOME_PREFIX) for n in tables[0].names])
    repeated = outcomes.repeated(events["key"], wanted)
    if not by_id:
        _refuse_other_clock(decisions, events, tables, options.action or "action")
    outcomes.decisions, ripe, notes = _attributed(
        decisions, events, repeated, by_id, wait, _read_as_of(options.as_of, events)
    )
    if timed and (counted := np.flatnonzero(outcomes.decisions >= 0)).size:
        some = counted[:: len(counted) // 10_000 + 1]
        delays = events["time"].gather(some) - decisions["time"].gather(outcomes.decisions[some])
        outcomes.delay = max(float(np.median(delays.to_numpy())), 0.0)
        outcomes.reach = 0.0 if by_id else float(delays.to_numpy().max())
    if timed and wait is None:
        notes.append("With no --wait, later decisions had less time for their events to come.")
    notes += outcomes.notes(wanted)
    for name in wanted:  # now, so that no fault in them is blamed on the decisions
        outcomes.sums(name)
    ends = np.cumsum([len(part) for part in parts]).tolist()
    return [
        JoinedTable(table, outcomes, wanted, slice(end - len(part), end), ripe, tuple(notes))
        for table, part, end in zip(tables, parts, ends, strict=True)
    ]


def _attributed(
    decisions: pl.DataFrame, events: pl.DataFrame, repeated: np.ndarray, by_id: bool,
    wait: float | None, as_of: float,
) -> tuple[np.ndarray, np.ndarray, list[str]]:  # fmt: skip
    """The row that each event counts for, or -1; which rows are kept; and notes on the rest."""
    decided, came = (each["time"].to_numpy(writable=True) for each in (decisions, events))
    keys, copies = decisions["key"], np.zeros(1, bool)
    if by_id:
        copies = (~keys.is_first_distinct() & keys.is_not_null()).to_numpy()
    dated = _are_dates(came) and not _are_dates(decided)
    # Where ids join the tables, their clocks need not agree.
    until = np.full(len(came), np.inf) if by_id else came + (DAY - 1e-3) if dated else came
    keys = keys.set(pl.Series(copies), None) if copies.any() else keys
    matched, tied = _latest_before(keys, decided, events["key"], until)
    decided = decided // DAY * DAY if dated else decided
    follows = ~repeated & (matched >= 0)
    counted = follows & (came - decided[matched] <= (wait or np.inf)) & (came <= as_of)
    if not follows.any():
        raise InputError(
            f"None of the {len(events):,} events follows a decision with the same id or unit. Are "
            "the ids and the times written alike in both tables?"
            + f" The decisions begin at {_shown_time(decided.min())}, and the events end at "
            f"{_shown_time(came.max())}." * bool(came.max() < decided.min())
        )
    unripe = decided + (wait or -np.inf) > as_of
    if unripe.all():
        raise InputError(
            f"No decision's wait was over when the events end, at {_shown_time(as_of)}. If they "
            "are complete until a later time, pass that as --as-of."
        )
    # Waits that ended with no event at all, far beyond chance, were before the table began.
    missed = np.sum(decided < came.min() - (wait or np.inf))
    earlier = decided < came.min() - _UNCOVERED * (wait or 0)
    rate = np.count_nonzero(np.bincount(matched[counted])) / len(decided) if missed else 0
    earlier &= missed * rate > _TELLING_SILENCE and not (earlier | unripe).all()
    lost = {
        "match no decision": np.sum(~repeated & (matched < 0)),
        "came after the wait": np.sum(follows & ~counted),
        "repeat an earlier one": repeated.sum(),
    }
    why = ", ".join(f"{count:,} {words}" for words, count in lost.items() if count)
    notes = {
        "The events have only dates, so those on a decision's day count as after it.": dated,
        f"Of {len(events):,} events, {why}. Those are not counted.": why,
        f"{tied:,} events follow several decisions at one time, and go to one at random.": tied,
        f"{copies.sum():,} rows repeat a decision, which counts once.": copies.any(),
        f"{unripe.sum():,} of {len(decided):,} decisions are left out, since their wait was not "
        f"over when the events end, at {_shown_time(as_of)}.": unripe.any(),
        f"{earlier.sum():,} of {len(decided):,} decisions are left out, since they came before the "
        f"events begin, at {_shown_time(came.min())}.": earlier.any(),
    }
    kept = ~(unripe | earlier | copies)
    return np.where(counted, matched, -1), kept, [note for note, due in notes.items() if due]


def _refuse_other_clock(
    decisions: pl.DataFrame, events: pl.DataFrame, tables: Sequence[Table], action: str
) -> None:
    """With a clock that is behind, the quicker action's events come before their decisions."""
    some = events.gather_every(len(events) // _EVENTS_COMPARED + 1)
    theirs = decisions.with_row_index("row").filter(pl.col("key").is_in(some["key"].implode()))
    decided, came = (each["time"].to_numpy(writable=True) for each in (theirs, some))
    if not len(theirs) or _are_dates(came) or not column_named(action, tables[0].names):
        return
    following = _latest_before(theirs["key"], -decided, some["key"], -came)[0]
    leads = np.where(following >= 0, decided[following] - came, -1)
    early = (leads > 0) & (leads <= _ZONES)
    usual = np.sum((leads > DAY) & (leads <= DAY + _ZONES))
    if early.sum() < max(3 * usual, 0.05 * len(some), 30):
        return
    taken = pl.concat(read_table(each, text=[action], columns=[]) for each in tables).to_series()
    marks = np.zeros(len(taken), np.int64)
    marks[theirs["row"].to_numpy()[following[early]]] = 1
    if evenness(marks, taken.rank("dense").fill_null(0).cast(int).to_numpy()) < 1e-4:
        raise InputError(
            f"{early.mean():.0%} of the events come within hours before a decision for their "
            "unit, and more for some actions than others. Is their clock behind? Give both tables' "
            "times one zone. If those events truly came first, remove them."
        )


def _shown_time(seconds: float) -> str:
    return str(np.datetime64(int(seconds // 60), "m")).replace("T", " ") + " UTC"


def _keys(decisions: Table, events: Table, unit: str | None) -> tuple[str, str]:
    """The column to join by, in each. An export calls a decision's id `id`, and its unit `unit`."""
    own, theirs = column_names(decisions), column_names(events)
    is_export = bool(column_named("context_json", own))
    own_id = column_named(DECISION_ID, own) or (is_export and column_named("id", own))
    if own_id and column_named(DECISION_ID, theirs):
        return own_id, DECISION_ID
    if unit := unit or (column_named("unit", own) if is_export else None):
        return unit, unit
    raise InputError(
        f"To join events, both tables need a {DECISION_ID!r}, or a column of the customer that "
        f"you name with --unit. The events have {listed(theirs, 100)}."
    )


def _has_timed_ids(table: Table) -> bool:
    """Those that `decide` writes begin with its time, to the millisecond."""
    has_ids = column_named(DECISION_ID, column_names(table))
    first = first_rows(table, [DECISION_ID], 1).item() if has_ids else None
    return bool(re.match(f"{BATCH}-", first or "", re.IGNORECASE))


def decided_at(ids: pl.Series) -> Floats:
    """In seconds since 1970, from the ids that `decide` writes, or the names of its batches."""
    seconds = ids.str.head(15).str.to_datetime("%Y%m%d-%H%M%S", strict=False).dt.epoch("s")
    if seconds.has_nulls():
        raise InputError("A decision_id has no valid date. Keep the ids as decide wrote them.")
    milliseconds = ids.str.slice(16, 3).cast(pl.Float64, strict=False).fill_null(0)
    return (seconds + milliseconds / 1000).to_numpy()


def _time_column(table: Table, named: str | None, other: Table) -> str | None:
    """The one named; or else its only column of times, or the only one that both tables have."""
    names = column_names(table)
    if named and (column := column_named(named, names)):
        return column
    times = [c.name for c in first_rows(table, names, 200) if holds_times(c.alias(""))]
    shared = [name for name in times if column_named(name, column_names(other))]
    return next((each[0] for each in (shared, times) if len(each) == 1), None)


def _keyed(
    table: Table, key: str, time: str | None, read: Callable[[pl.Series], Floats] | None = None
) -> pl.DataFrame:
    """A hash of each row's key, and its time."""
    names, parts = list(dict.fromkeys([key, time or key])), []
    read = read or TimeColumn(table, str(time), named=True)
    for chunk in scan_table(table, text=[key] if table.typed else names, columns=names):
        ids = cells_of(chunk, key).str.strip_suffix(".0")  # as pandas writes ids that have blanks
        ids = ids.str.to_lowercase() if key == DECISION_ID else ids
        times = np.zeros(len(chunk)) if time is None else read(cells_of(chunk, time))
        parts.append(pl.DataFrame({"key": ids.hash().set(ids.is_null(), None), "time": times}))
    return pl.concat(parts)


def _are_dates(times: Floats) -> bool:
    return not (times[:100] % DAY).any() and not (times % DAY).any()


def _latest_before(
    units: pl.Series, decided: Floats, asked: pl.Series, until: Floats
) -> tuple[np.ndarray, int]:
    """For each event, its decision's row, or -1; and how many had several at one time."""
    keys, wanted = (  # blanks match nothing
        each.fill_null(blank).to_numpy(writable=True) for blank, each in enumerate((units, asked))
    )
    matched = np.empty(len(until), np.int32)
    order = pl.Series(decided).arg_sort().to_numpy(writable=True)
    if tied := _match(order, keys, decided, wanted, until, matched):
        # The order of the rows may be that of their actions, so it must not break a tie.
        order = np.lexsort((draws_for(np.arange(len(keys)), 0), decided)).astype(order.dtype)
        _match(order, keys, decided, wanted, until, matched)
    return matched, tied


@kernel
def _match(
    order: np.ndarray, keys: np.ndarray, times: Floats, asked: np.ndarray, until: Floats,
    matched: np.ndarray,
) -> int:  # fmt: skip
    """Decisions go into buckets by their key, in the order of time, and each event searches one.

    That is four times as quick as Polars' `join_asof` where there are millions of units.
    """
    buckets = np.uint64(len(keys) // 4 + 1)
    ends = np.zeros(int(buckets) + 2, np.int32)
    for row in range(len(keys)):
        ends[int(keys[row] % buckets) + 2] += 1
    for bucket in range(2, len(ends)):
        ends[bucket] += ends[bucket - 1]
    rows, own_times = np.empty(len(keys), np.int32), np.empty(len(keys))
    own_keys = np.empty(len(keys), np.uint64)
    for row in order:
        bucket = int(keys[row] % buckets) + 1
        at = ends[bucket]
        rows[at], own_times[at], own_keys[at], ends[bucket] = row, times[row], keys[row], at + 1
    tied = 0
    for event in range(len(asked)):
        bucket = int(asked[event] % buckets)
        low, high = ends[bucket], ends[bucket + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if own_times[middle] <= until[event] else (low, middle)
        while low > ends[bucket] and own_keys[low - 1] != asked[event]:
            low -= 1
        matched[event] = rows[low - 1] if low > ends[bucket] else -1
        other = low - 2
        while other >= ends[bucket] and own_times[other] == own_times[low - 1]:
            if own_keys[other] == asked[event]:
                tied += 1
                break
            other -= 1
    return tied


def _read_wait(wait: object) -> float | None:
    seconds: Any = wait.total_seconds() if hasattr(wait, "total_seconds") else wait
    if isinstance(wait, str) and (parts := re.fullmatch(r"(\d+\.?\d*) ?([smhdw])", wait.strip())):
        seconds = float(parts[1]) * _SECONDS[parts[2]]
    if wait is None or (isinstance(seconds, Real) and 0 < float(seconds) < np.inf):
        return seconds and float(seconds)
    raise InputError(
        f"wait is a length of time such as 90s, 30m, 12h, 14d or 2w, not {shown(wait)}."
    )


def _read_as_of(as_of: object, events: pl.DataFrame) -> float:
    if as_of is None:
        return float(events["time"].max())  # type: ignore[arg-type]
    is_time = isinstance(as_of, Real | np.datetime64) or hasattr(as_of, "toordinal")
    is_time |= isinstance(as_of, str) and as_of[:4].isdigit()  # a year first leaves no doubt
    if isinstance(as_of, np.datetime64):
        as_of = as_of.astype("datetime64[us]").item()
    if not is_time or (seconds := seconds_of(pl.Series([as_of]))[0]) is None or seconds < 0:
        raise InputError(f"as_of is a time such as 2026-03-02T12:00, not {shown(as_of)}.")
    return float(seconds)
