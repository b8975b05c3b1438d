"""Ending waits. A decision joins one numbered batch, for good, and its reward is then final."""

import sqlalchemy as sa

from regretless.service.store import bandits as store
from regretless.service.store.database import Database
from regretless.service.store.schema import WAITING, decisions

BATCH = 1_000
OUTCOME = sa.func.coalesce(decisions.c.reward, decisions.c.default_reward).label("outcome")


def close_batch(database: Database, name: str, now: float) -> int:
    """Finish some of the decisions whose wait has ended, and return how many."""
    with database.writing() as connection:
        row, own = store.find(connection, name, lock=True), decisions.c
        due = (
            sa.select(own.key)
            .where(own.bandit == row.key, own.batch == WAITING, own.due <= now)
            .order_by(own.due)
            .limit(BATCH)
            .with_for_update(skip_locked=True)  # one that is taking its reward waits a turn
        )
        close = decisions.update().where(own.key.in_(due)).values(batch=row.batches + 1)
        if closed := connection.execute(close).rowcount:
            store.update(connection, row, batches=row.batches + 1)
    return closed
