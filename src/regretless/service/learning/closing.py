"""Ending waits. A decision joins one numbered batch, for good, and its reward is then final."""

from typing import Any

import sqlalchemy as sa

from regretless.service.store import bandits as store
from regretless.service.store.database import Database
from regretless.service.store.schema import WAITING, decisions

# A batch is rewritten under the write lock, and later read whole, so its size is bounded too.
BATCH, BATCH_SIZE = 1_000, 4_000_000
BATCHES_AT_ONCE = 5  # for one bandit in one turn, when it has a backlog

_OWN = decisions.c
_DUE = (
    sa.select(_OWN.key, _OWN.due, _OWN.size)
    .where(_OWN.bandit == sa.bindparam("of"), _OWN.batch == WAITING)
    .where(_OWN.due <= sa.bindparam("now"))
    .order_by(_OWN.due)
    .limit(sa.bindparam("rows"))
    .with_for_update(skip_locked=True)  # one that is taking its reward waits a turn
    .cte(nesting=True)  # PostgreSQL may run a plain subquery again, and so pass its limit
)
_AHEAD = sa.func.sum(_DUE.c.size).over(order_by=_DUE.c.due, rows=(None, 0)) - _DUE.c.size
_QUEUE = sa.select(_DUE.c.key, _AHEAD.label("ahead")).subquery()
_CLOSE = decisions.update().where(
    _OWN.key.in_(sa.select(_QUEUE.c.key).where(_QUEUE.c.ahead < sa.bindparam("room")))
)


def close_batches(database: Database, name: str, now: float, most: int) -> tuple[int, bool]:
    """Finish some of the decisions whose wait has ended, in one transaction. Returns the number of
    batches made, and whether the last was full."""
    with database.writing() as connection:
        row, made, full = store.find(connection, name, lock=True), 0, True
        while full and made < most:
            batch = row.batches + made + 1
            values = {"of": row.key, "now": now, "rows": BATCH, "room": BATCH_SIZE, "batch": batch}
            closed = connection.execute(_CLOSE, values).rowcount
            made, full = made + bool(closed), closed == BATCH
        if made:
            store.update(connection, row, batches=row.batches + made)
    return made, full


def next_due(bandit: Any, batch: Any = WAITING) -> sa.Select[Any]:
    """When the first wait in a batch ends."""
    return sa.select(sa.func.min(_OWN.due)).where(_OWN.bandit == bandit, _OWN.batch == batch)
