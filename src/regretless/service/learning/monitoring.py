"""Counting each closed batch into a bandit's progress, once, and falling back on harm."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from xxhash import xxh3_64_intdigest

from regretless.service import events
from regretless.service.learning.lift import GROUPS, Observations
from regretless.service.learning.progress import Progress, Streak, progress_from
from regretless.service.learning.time_series import Bucket
from regretless.service.store import bandits as store
from regretless.service.store import history
from regretless.service.store.closed import ClosedBatches, ClosedDecision, next_batches
from regretless.service.store.database import Database
from regretless.service.store.records import text_of
from regretless.service.store.schema import Row

_TAKE_UP_SECONDS = 2.0  # for a model that is warm to reach every replica


def monitor_batches(database: Database, name: str, now: float) -> ClosedBatches:
    """Take in and return the next batches, if there are any, and chart the latest traffic.

    The work is done before the lock is taken, so that no request waits for it.
    """
    with database.reading() as connection:
        row = store.find(connection, name)
        read = next_batches(connection, row.key, row.monitored, row.batches)
        closed = read.decisions
        made = store.counts_of(connection, row).decisions
        progress = progress_from(row.progress)
        traffic = history.traffic(connection, row.key, made - progress.charted)
    progress.charted = made
    was_harmed = progress.monitor.harm is not None and progress.monitor.epoch == row.epoch
    _monitor(progress, row, _count(progress, closed, traffic), now)
    monitor = progress.monitor
    harmed = monitor.harm is not None and row.fell_back is None
    falls_back = harmed and compares_with_baseline(row, progress)
    changes = {"fell_back": now, "revision": row.revision + 1} if falls_back else {}
    stored = text_of(progress)
    with database.writing() as connection:
        current = store.find(connection, name, lock=True)
        if (current.key, current.monitored, current.revision) != (
            row.key,
            row.monitored,
            row.revision,
        ):
            return read  # the next turn starts from what has changed
        store.update(connection, row, progress=stored, monitored=read.last, **changes)
        if falls_back or (harmed and not was_harmed):
            kind: store.ChangeKind = "fell back" if falls_back else "harm found"
            store.note_change(connection, row, kind, harm=monitor.harm, since=monitor.harm_since)
    if falls_back:
        events.event("fell back to the baseline", logging.WARNING, bandit=name)
    return read


def compares_with_baseline(row: Row, progress: Progress) -> bool:
    monitor = progress.monitor
    return bool(row.baseline or 2 * monitor.with_baseline > monitor.overall.histogram.rows)


def _count(
    progress: Progress, closed: Sequence[ClosedDecision], traffic: Sequence[Row]
) -> list[ClosedDecision]:
    """Returns the decisions that were shown and have a reward."""
    active = [each for each in closed if each.active]
    finished = [each for each in active if each.reward is not None]
    progress.never_activated += len(closed) - len(active)
    progress.unanswered += len(active) - len(finished)
    progress.finished += len(finished)
    progress.repeats += sum(each.repeats is not None for each in finished)
    _extend(progress.unactivated, closed, [not each.active for each in closed])
    _extend(progress.unrewarded, active, [each.received is None for each in active])

    seconds: dict[float, Bucket] = defaultdict(Bucket)
    for each in finished:
        bucket = seconds[each.time // 1]
        bucket.finished += 1
        bucket.reward += each.reward or 0.0
        bucket.actions[each.action] = bucket.actions.get(each.action, 0) + 1
    for second, count in traffic:
        seconds[second].decisions = count
    for series in (progress.lifetime, progress.recent):
        series.add(seconds.items())
    return finished


def _extend(streak: Streak, closed: Sequence[ClosedDecision], of_kind: list[bool]) -> None:
    start = len(of_kind) - of_kind[::-1].index(False) if False in of_kind else 0
    if start:
        streak.decisions, streak.since = 0, None
    if start < len(closed):
        streak.decisions += len(closed) - start
        streak.since = streak.since or closed[start].time


def _monitor(progress: Progress, row: Row, finished: Sequence[ClosedDecision], now: float) -> None:
    settings = store.settings_of(row)
    # Nothing moves the monitor while the baseline serves, so that the reason for that stays.
    if row.fell_back is None and progress.monitor.epoch != row.epoch:
        progress.monitor, progress.baseline_missed = progress.monitor.restarted(row.epoch), 0
    progress.baseline_missed += sum(each.weight is None for each in finished)
    own = [each for each in finished if each.epoch == row.epoch and each.weight is not None]
    if row.fell_back is None and own:
        monitor = progress.monitor
        times, weights, rewards, costs = (
            np.fromiter(map(attrgetter(name), own), np.float64, len(own))
            for name in ("time", "weight", "reward", "cost")
        )
        groups = None
        if monitor.overall.by_group or any(each.unit for each in own):
            names = (each.unit or str(progress.finished + at) for at, each in enumerate(own))
            groups = np.array([xxh3_64_intdigest(name.encode()) % GROUPS for name in names])
        warm = times >= (np.inf if progress.watch_from is None else progress.watch_from)
        monitor.with_baseline += sum(each.baseline is not None for each in own)
        seen = Observations(weights, rewards, groups)
        monitor.add(seen, costs, warm, row.holdout, settings.reward_range, float(times.min()))
    # In shadow mode the learner sees only the baseline's actions, and has yet to explore.
    progress.practised += sum(each.epoch != 0 and each.repeats is None for each in finished)
    if progress.practised < settings.warm_up:
        progress.watch_from = None
    elif progress.watch_from is None:
        progress.watch_from = now + _TAKE_UP_SECONDS
