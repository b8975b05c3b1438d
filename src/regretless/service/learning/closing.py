"""Ending waits. A decision joins one numbered batch, for good, and its reward is then final.

The batch, the counts and the monitor change in one transaction, so each sees a decision once.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa
from msgspec import json

from regretless.service import events
from regretless.service.learning.history import Bucket
from regretless.service.learning.monitor import Monitor
from regretless.service.learning.progress import Progress, progress_from
from regretless.service.store import bandits as store
from regretless.service.store.database import Database
from regretless.service.store.schema import WAITING, decisions, tallies

BATCH = 1_000
OUTCOME = sa.func.coalesce(decisions.c.reward, decisions.c.default_reward).label("outcome")

_TAKE_UP_SECONDS = 2.0  # for a model that is warm to reach every replica


def close_batch(database: Database, name: str, now: float) -> int:
    """Finish some of the decisions whose wait has ended, and return how many."""
    with database.writing() as connection:
        row = store.find(connection, name, lock=True)
        due = (
            sa.select(decisions.c.key)
            .where(
                decisions.c.bandit == row.key, decisions.c.batch == WAITING, decisions.c.due <= now
            )
            .order_by(decisions.c.due)
            .limit(BATCH)
            .with_for_update(skip_locked=True)  # one that is taking its reward waits a turn
            .cte()
        )
        wanted = ("time", "active", "action", "probability", "rival_probability", "terms")
        closed = connection.execute(
            decisions.update()
            .where(decisions.c.key.in_(sa.select(due.c.key)))
            .values(batch=row.batches + 1)
            .returning(*decisions.c[wanted], OUTCOME)
        ).all()
        made = sa.select(sa.func.sum(tallies.c.decisions)).where(tallies.c.bandit == row.key)
        progress = progress_from(row.progress)
        finished = _count(progress, closed, int(connection.execute(made).scalar_one() or 0), now)
        harmed = _watch(progress, row, finished, now) and row.baseline and row.fell_back is None
        changes = {"fell_back": now, "revision": row.revision + 1} if harmed else {}
        stored, batches = json.encode(progress).decode(), row.batches + bool(closed)
        store.update(connection, row, progress=stored, batches=batches, **changes)
    if harmed:
        events.event("fell back to the baseline", logging.WARNING, bandit=name)
    return len(closed)


def _count(
    progress: Progress, closed: Sequence[store.Row], made: int, now: float
) -> list[store.Row]:
    """Returns the decisions that were shown and have a reward."""
    active = [each for each in closed if each.active]
    finished = [each for each in active if each.outcome is not None]
    progress.never_activated += len(closed) - len(active)
    progress.unanswered += len(active) - len(finished)
    progress.finished += len(finished)

    seconds: dict[float, Bucket] = defaultdict(Bucket)
    for time, _, action, *_, outcome in finished:
        bucket = seconds[time // 1]
        bucket.finished += 1
        bucket.reward += outcome
        bucket.actions[action] = bucket.actions.get(action, 0) + 1
    if made > progress.charted:
        seconds[now // 1].decisions, progress.charted = made - progress.charted, made
    for history in (progress.lifetime, progress.recent):
        history.add(seconds.items())
    return finished


def _watch(progress: Progress, row: store.Row, finished: Sequence[store.Row], now: float) -> bool:
    """Whether the monitor shows harm."""
    settings = store.settings_of(row)
    if progress.monitor.terms != row.terms:
        progress.monitor = Monitor(row.terms, settings.reward_range)
    # Decisions still in flight keep arriving after a fall back, and must not erase its reason.
    if row.fell_back is None and (own := [each for each in finished if each.terms == row.terms]):
        times, weights, rewards = np.array(
            [(time, rival / chance, outcome) for time, _, _, chance, rival, _, outcome in own]
        ).T
        warm = times >= (np.inf if progress.watch_from is None else progress.watch_from)
        progress.monitor.add(weights, rewards, warm, settings.holdout if row.baseline else 0.0)
    if progress.finished < settings.warm_up:
        progress.watch_from = None
    elif progress.watch_from is None:
        progress.watch_from = now + _TAKE_UP_SECONDS
    return progress.monitor.harm is not None
