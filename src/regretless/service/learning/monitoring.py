"""Counting each closed batch into a bandit's progress, once, and falling back on harm."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from operator import attrgetter

import numpy as np
from msgspec import structs

from regretless.core.objective import Objective
from regretless.core.options import Range
from regretless.evaluation.evidence import hashed
from regretless.service import events
from regretless.service.learning.monitor import Observations, Rules
from regretless.service.learning.progress import (
    LOAD_SECONDS,
    Progress,
    Streak,
    progress_from,
    progress_text,
)
from regretless.service.learning.time_series import Bucket
from regretless.service.store import bandits as store
from regretless.service.store import history
from regretless.service.store.closed import ClosedBatches, ClosedDecision, next_batches
from regretless.service.store.database import Database
from regretless.service.store.schema import Row

_TAKE_UP_SECONDS = 2.0  # for a model that is warm to reach every replica
_USUAL_OVER, _BULK = 10_000, 20  # decisions; rewards in a second
_STATE = attrgetter("key", "monitored", "revision")

_Recoveries = list[tuple[store.ChangeKind, Streak]]


def monitor_batches(database: Database, name: str, now: float) -> ClosedBatches:
    """Take in and return the next batches, if there are any, and chart the latest traffic.

    The work is done before the lock is taken, so that no request waits for it.
    """
    with store.reading(database, name) as (connection, row):
        read = next_batches(connection, row.key, row.monitored, row.batches)
        closed = read.decisions
        made, rewards, late, _ = store.counts_of(connection, row)
        progress = progress_from(row.progress)
        traffic = history.traffic(connection, row.key, made - progress.charted)
    was_harmed = progress.monitor.harm is not None and progress.monitor.epoch == row.epoch
    lull = _follow_feed(progress, made, rewards + late, now, row.lag)
    finished, ended = _count(progress, closed, traffic, now)
    _monitor(progress, row, finished, now)
    monitor = progress.monitor
    harmed = monitor.harm is not None and row.fell_back is None
    falls_back = harmed and compares_with_baseline(row, progress)
    changes = {"fell_back": now, "revision": row.revision + 1} if falls_back else {}
    stored = progress_text(progress)
    with store.locking(database, name) as (connection, current):
        if _STATE(current) != _STATE(row):
            return read  # the next turn starts from what has changed
        store.update(connection, row, progress=stored, monitored=read.last, **changes)
        for recovery, streak in ended or lull:
            store.note_change(connection, row, recovery, **structs.asdict(streak))
        if falls_back or (harmed and not was_harmed):
            kind: store.ChangeKind = "fell back" if falls_back else "harm found"
            store.note_change(connection, row, kind, harm=monitor.harm, since=monitor.harm_since)
    if falls_back:
        events.event("fell back to the baseline", logging.WARNING, bandit=name)
    return read


def compares_with_baseline(row: Row, progress: Progress) -> bool:
    monitor = progress.monitor
    return bool(row.baseline or 2 * monitor.with_baseline > monitor.overall.histogram.rows)


def _follow_feed(
    progress: Progress, made: int, arrived: int, now: float, lag: float
) -> _Recoveries:
    lull, was_dead = progress.lull, progress.feed_is_dead(now, lag)
    if has_news := arrived != progress.arrived:
        is_bulk = was_dead or arrived - progress.arrived >= _BULK
        if is_bulk and np.ptp(progress.lull_traffic or [0]) > LOAD_SECONDS:
            progress.loaded = now
        progress.longest_lull = max(progress.longest_lull, now - (lull.since or now))
        progress.arrived, progress.lull, progress.lull_traffic = arrived, Streak(0, now), []
    elif made > progress.charted:
        progress.lull = Streak(lull.decisions + made - progress.charted, lull.since or now)
        progress.lull_traffic = [*progress.lull_traffic[:1], now]
    progress.charted = made
    return [("rewards returned", lull)] if has_news and was_dead else []


def _count(
    progress: Progress, closed: Sequence[ClosedDecision], traffic: Sequence[Row], now: float
) -> tuple[list[ClosedDecision], _Recoveries]:
    """Returns the decisions that were shown and have a reward, and the outages that they end."""
    active = [each for each in closed if each.active]
    finished = [each for each in active if each.reward is not None]
    progress.never_activated += len(closed) - len(active)
    progress.unanswered += len(active) - len(finished)
    progress.finished += len(finished)
    progress.repeats += sum(each.repeats is not None for each in finished)
    progress.left_out += sum(each.left_out for each in finished)
    progress.rewarded += sum(each.received is not None for each in finished)
    _extend(progress.unactivated, closed, [not each.active for each in closed])
    silences = _extend(progress.unrewarded, active, [each.received is None for each in active])
    earned = np.array([each.scale * (each.reward or 0.0) for each in finished])
    progress.usual += float(np.sum(earned - progress.usual)) / min(
        progress.finished or 1, _USUAL_OVER
    )
    is_poor = earned <= progress.usual + 1e-9 * abs(progress.usual)
    progress.good += int(np.sum(~is_poor))
    slumps = _extend(progress.poor, finished, is_poor.tolist())
    ended: _Recoveries = [("rewards returned", s) for s in silences if progress.is_outage(s)]
    ended = ended or [("rewards recovered", s) for s in slumps if progress.is_slump(s)]

    seconds: dict[float, Bucket] = defaultdict(Bucket)
    for each in finished:
        bucket = seconds[each.time // 1]
        bucket.finished += 1
        bucket.reward += each.reward or 0.0
    for second, action, count in traffic:
        seconds[second].decisions += count
        seconds[second].actions[action] = count
    for series in (progress.lifetime, progress.recent):
        series.add(seconds.items(), now)
    return finished, ended


def _extend(streak: Streak, closed: Sequence[ClosedDecision], of_kind: list[bool]) -> list[Streak]:
    """Returns the streaks that have ended."""
    ended = []
    for decision, goes_on in zip(closed, of_kind, strict=True):
        if goes_on:
            streak.decisions, streak.since = streak.decisions + 1, streak.since or decision.time
        elif streak.decisions:
            ended.append(structs.replace(streak))
            streak.decisions, streak.since = 0, None
    return ended


def _monitor(progress: Progress, row: Row, finished: Sequence[ClosedDecision], now: float) -> None:
    settings = store.settings_of(row)
    # Nothing moves the lifts while the baseline serves, so that the reason for that stays.
    if row.fell_back is None and progress.monitor.epoch != row.epoch:
        progress.monitor = progress.monitor.restarted(row.epoch)
        progress.baseline_missed, progress.outcomes = 0, {}
    if progress.watch_from is not None:  # the clock may have been fast when it was set
        progress.watch_from = min(progress.watch_from, now + _TAKE_UP_SECONDS)
    progress.baseline_missed += sum(each.weight is None for each in finished)
    monitor, objective = progress.monitor, settings.objective
    # In epoch 0 the baseline served everyone, so nothing was gained or lost.
    if compared := [each for each in finished if each.epoch and each.weight is not None]:
        names = ("time", "weight", "holdout", "reward", "scale", "cost")
        columns = np.array(list(map(attrgetter(*names), compared))).T.copy()
        units = None
        if monitor.has_units or any(each.unit for each in compared):
            units = hashed([each.unit or each.id for each in compared], len(compared))
        current = [each.epoch == row.epoch and row.fell_back is None for each in compared]
        monitor.with_baseline += sum(e.baseline is not None for e in compress(compared, current))
        watch_from = np.inf if progress.watch_from is None else progress.watch_from
        ranges = settings.reward_range, _worths(objective)
        rules = Rules(row.holdout, objective.sign, *ranges, watch_from)
        monitor.add(Observations._make([*columns, units]), np.array(current), rules)
    if objective.worth and finished:
        _add_outcomes(progress, finished, row.epoch)
    # In shadow mode the learner sees only the baseline's actions, and has yet to explore.
    progress.practised += sum(each.epoch != 0 and each.repeats is None for each in finished)
    if progress.practised < settings.warm_up:
        progress.watch_from = None
    elif progress.watch_from is None:
        progress.watch_from = now + _TAKE_UP_SECONDS


def _worths(objective: Objective) -> Range | None:
    """One unit of a named outcome is no outlier, however rare it is."""
    by_action = (w.values() if isinstance(w, dict) else [w] for w in objective.worth.values())
    worths = [amount for amounts in by_action for amount in amounts]
    return (min(0, *worths), max(0, *worths)) if worths else None


def _add_outcomes(progress: Progress, finished: Sequence[ClosedDecision], epoch: int) -> None:
    weights = np.array(
        [
            (1, max(1 - each.holdout * each.weight, 0), each.weight)
            if each.epoch == epoch and each.weight is not None
            else (1, 0, 0)
            for each in finished
        ]
    )
    for name in {name for each in finished for name in each.outcomes}:
        amounts = np.array([each.outcomes.get(name, np.nan) for each in finished])
        known = ~np.isnan(amounts)
        sums = np.array([known @ weights, amounts[known] @ weights[known]])
        progress.outcomes[name] = (sums + progress.outcomes.get(name, 0)).tolist()
