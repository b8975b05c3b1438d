"""A bandit's baseline. It may be large, so the bandit's own row holds only its digest."""

import hashlib

import sqlalchemy as sa

from regretless.service.store.schema import Row, baselines
from regretless.service.store.statements import allow_time_for


def digest_of(content: bytes | None) -> bytes | None:
    return content and hashlib.sha256(content).digest()


def content_of(connection: sa.Connection, row: Row) -> bytes | None:
    own = baselines.c.bandit == row.key
    size = connection.scalar(sa.select(sa.func.length(baselines.c.content)).where(own))
    allow_time_for(connection, size or 0)
    content: bytes | None = connection.scalar(sa.select(baselines.c.content).where(own))
    return content


def put(connection: sa.Connection, row: Row, content: bytes | None) -> None:
    """The caller holds the lock on `row`."""
    connection.execute(baselines.delete().where(baselines.c.bandit == row.key))
    if content:
        allow_time_for(connection, len(content))
        connection.execute(baselines.insert(), {"bandit": row.key, "content": content})
