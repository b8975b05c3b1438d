"""Taking raw rounds out of stored model versions, which keep what was learned from them.

A learner in training holds raw rounds too. It starts again whenever the latest version is not its
own, so a compacted copy of that version is added as a new one.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from regretless.core.learner import Learner
from regretless.service.models import pack, unpack
from regretless.service.store import bandits as store
from regretless.service.store import baselines, versions
from regretless.service.store.database import Database
from regretless.service.store.schema import Row, bandits, models
from regretless.service.store.statements import allow_time_for


class Compacted(NamedTuple):
    as_of: Row  # the bandit, when the work began
    successor: dict[str, Any] | None  # to its latest version


def compact_versions(database: Database, name: str, before: float | None) -> Compacted:
    """Rewrite the versions with raw rounds from `before` that time, or with any, and the baseline.
    It is slow, so no lock is held meanwhile. Pass the result to `take_over`."""
    thinning = True
    while thinning:
        with store.locking(database, name) as (connection, row):
            thinning = versions.thin(connection, row)
    own = models.c.bandit == row.key
    raw = models.c.raw_since.is_not(None) if before is None else models.c.raw_since < before
    with database.reading() as connection:
        query = sa.select(models.c.version).where(own, raw, models.c.version <= row.latest)
        numbers = connection.scalars(query).all()
    for number in numbers:
        which = own, models.c.version == number
        with database.reading() as connection:
            content = connection.scalar(sa.select(models.c.content).where(*which))
        if content is not None:
            compacted = {"content": _without_raw_rounds(content), "raw_since": None}
            with database.writing() as connection:
                allow_time_for(connection, len(content))
                connection.execute(models.update().where(*which).values(compacted))
    with database.reading() as connection:
        baseline = baselines.content_of(connection, row)
    if baseline and (without := _without_raw_rounds(baseline)) != baseline:
        with store.locking(database, name) as (
            connection,
            current,
        ):  # it may be a copy of one of them
            if (current.key, current.baseline) == (row.key, row.baseline):
                baselines.put(connection, row, without)
    if before is not None and row.latest not in numbers:
        return Compacted(row, None)
    with database.reading() as connection:
        query = sa.select(*models.c[(*versions.COPIED, *versions.POSITION)])
        latest = connection.execute(query.where(own, models.c.version == row.latest)).one()
    return Compacted(row, latest._asdict())


def take_over(connection: sa.Connection, row: Row, compacted: Compacted) -> bool:
    """Go on from the compacted version, and drop any learned since, whose batches will be learned
    again. False if the bandit was changed meanwhile. The caller holds the lock on `row`."""
    as_of, successor = compacted
    if (row.key, row.epoch) != (as_of.key, as_of.epoch):
        return False
    if successor:
        since = models.c.bandit == row.key, models.c.version > as_of.latest
        connection.execute(models.delete().where(*since))
        versions.add_version(connection, row, origin="compaction", **successor)
    store.update(connection, row, revision=bandits.c.revision + 1)
    return True


def _without_raw_rounds(content: bytes) -> bytes:
    if not isinstance(policy := unpack(content), Learner):
        return content
    policy.compact()
    return pack(policy)
