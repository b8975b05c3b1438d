"""Deleting what is older than a bandit's retention period, if it has one."""

import sqlalchemy as sa

from regretless.service.store import bandits as store
from regretless.service.store.database import Database
from regretless.service.store.schema import WAITING, decisions, models

AT_ONCE = 2_000


def expire(database: Database, name: str, now: float) -> int:
    """Delete some old decisions and versions, and return how many decisions went.

    What the head version has yet to learn stays, as do the head and a pinned version.
    """
    with database.writing() as connection:
        row = store.find(connection, name, lock=True)
        if (days := store.settings_of(row).retention_days) is None:
            return 0
        cutoff, own = now - days * 86_400, models.c.bandit == row.key
        head = sa.select(models.c.through_batch).where(own, models.c.version == row.head)
        learned = min(connection.execute(head).scalar_one(), row.watched)
        oldest = (
            sa.select(decisions.c.key)
            .where(decisions.c.bandit == row.key, decisions.c.batch.between(WAITING + 1, learned))
            .order_by(decisions.c.batch, decisions.c.due)
            .limit(AT_ONCE)
        )
        gone = decisions.delete().where(decisions.c.key.in_(oldest), decisions.c.time < cutoff)
        in_use = models.c.version.in_([row.head, row.pinned or row.head])
        connection.execute(models.delete().where(own, models.c.created < cutoff, ~in_use))
        return connection.execute(gone).rowcount
