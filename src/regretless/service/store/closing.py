"""Ending waits. A decision joins one numbered batch, for good, and its reward is then final."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from regretless.service.store import bandits as store
from regretless.service.store.database import Database
from regretless.service.store.schema import WAITING, Row, bandits, decisions, tallies
from regretless.service.store.statements import Among, Statement

# A batch is rewritten under the write lock, and later read whole, so its size is bounded too.
BATCH, BATCH_SIZE = 1_000, 4_000_000
BATCHES_AT_ONCE = 5  # for one bandit in one turn, when it has a backlog

_OWN = decisions.c
_DUE = Statement(
    sa.select(_OWN.key, _OWN.size)
    .where(_OWN.bandit == sa.bindparam("of"), _OWN.batch == WAITING)
    .where(_OWN.due <= sa.bindparam("now"))
    .order_by(_OWN.due)
    .limit(sa.bindparam("rows"))
    .with_for_update(skip_locked=True)  # one that is taking its reward waits a turn
)
_CLOSE = Statement(
    decisions.update().where(Among(_OWN.key, sa.bindparam("keys"))).values(batch=sa.bindparam("to"))
)


def close_batches(database: Database, name: str, now: float, most: int) -> tuple[int, bool]:
    """Finish some of the decisions whose wait has ended, in one transaction. Returns the number of
    batches made, and whether the last was full."""
    made, full = 0, True
    with store.locking(database, name) as (connection, row):
        while full and made < most:
            keys = _within_size(_DUE.rows(connection, of=row.key, now=now - row.lag, rows=BATCH))
            if keys:
                made += 1
                _CLOSE.changes(connection, keys=keys, to=row.batches + made)
            full = len(keys) == BATCH
        if made:
            store.update(connection, row, batches=row.batches + made)
    return made, full


def _within_size(due: list[tuple[int, int]]) -> list[int]:
    before = accumulate((size for _, size in due), initial=0)
    return [key for (key, _), size in zip(due, before, strict=False) if size < BATCH_SIZE]


def next_due(connection: sa.Connection, bandit: int, batch: int = WAITING) -> float | None:
    """When the first wait in a batch ends."""
    due: float | None = connection.scalar(_first_due(bandit, batch))
    return due


def overview(connection: sa.Connection) -> Sequence[Row]:
    """What tells whether each bandit has work in the background."""
    own = tallies.c.bandit == bandits.c.key
    counts = {
        "made": tallies.c.decisions,
        "rewards": tallies.c.rewards,
        "late": tallies.c.late_rewards,
    }
    query = sa.select(
        *bandits.c["key", "name", "latest", "batches", "monitored", "revision"],
        *bandits.c["wait", "lag", "deleted"],
        *(sa.select(sa.func.sum(c)).where(own).label(name) for name, c in counts.items()),
        (_first_due(bandits.c.key, WAITING).scalar_subquery() + bandits.c.lag).label("next_due"),
    )
    return connection.execute(query.where(bandits.c.latest > 0)).all()


def _first_due(bandit: Any, batch: int) -> sa.Select[Any]:
    return sa.select(sa.func.min(_OWN.due)).where(_OWN.bandit == bandit, _OWN.batch == batch)
