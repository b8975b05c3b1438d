"""Deleting a bandit, a unit's decisions, or what is past its retention period.

Each deletes a little in a transaction, so that requests go on meanwhile, and can be repeated.
"""

import math
import time
from collections.abc import Sequence
from itertools import chain
from typing import Any

import sqlalchemy as sa
from msgspec import json

from regretless.core.actions import ActionLookup
from regretless.service.store import bandits as store
from regretless.service.store import baselines, compaction, history
from regretless.service.store.crediting import NO_DECISION
from regretless.service.store.database import Database
from regretless.service.store.records import text_of
from regretless.service.store.schema import (
    WAITING,
    Row,
    bandits,
    catalogues,
    changes,
    decisions,
    models,
    rewards,
    tallies,
    usage,
)

AT_ONCE = 2_000

_SOME = sa.select(*decisions.c["key", "id", "batch", "time"]).limit(AT_ONCE)
_IN_FLIGHT_SECONDS = 60  # for which a replica may still decide with a retired catalogue


def delete_bandit(database: Database, name: str) -> None:
    with store.locking(database, name) as (connection, row):
        emptied: dict[str, object] = {"baseline": None, "catalogue": None}
        emptied |= dict.fromkeys(["settings", "brought", "progress"], "{}")
        store.update(connection, row, name=f"deleted {row.key}", deleted=time.time(), **emptied)
        baselines.put(connection, row, None)
        # From here on, a replica that has not yet heard can store nothing more.
        connection.execute(tallies.delete().where(tallies.c.bandit == row.key))
        connection.execute(usage.delete().where(usage.c.bandit == row.key))
    while purge(database, row.key):
        pass


def purge(database: Database, bandit: int) -> bool:
    """Delete some of what a deleted bandit has left. True if there may be more."""
    with database.writing() as connection:
        for table, key, most in (
            (decisions, decisions.c.key, AT_ONCE),
            (rewards, rewards.c.key, AT_ONCE),
            (models, models.c.version, 10),
            (catalogues, catalogues.c.digest, 10),
            (changes, changes.c.key, AT_ONCE),
        ):
            own = table.c.bandit == bandit
            some = sa.select(key).where(own).limit(most)
            if connection.execute(table.delete().where(own, key.in_(some))).rowcount:
                return True
        connection.execute(bandits.update().where(bandits.c.key == bandit).values(latest=0))
    database.drop_overwritten_pages()
    return False


def erase_unit(database: Database, name: str, unit: str) -> int:
    """Delete a unit's decisions and rewards, and its rounds from every model version. Returns how
    many decisions went."""
    erased, compacted = 0, None
    while True:
        with store.locking(database, name) as (connection, row):
            own = decisions.c.bandit == row.key, decisions.c.unit == unit
            found = connection.execute(_SOME.where(*own).with_for_update()).all()
            if not found:  # all that is left is any rewards that matched no decision
                theirs = rewards.c.bandit == row.key, rewards.c.unit == unit
                connection.execute(rewards.delete().where(*theirs))
                break
            if len(found) == AT_ONCE:
                found = found[:-1]
            elif not (compacted and compaction.take_over(connection, row, compacted)):
                found = []  # the last go together with the last raw rounds
            _delete(connection, row, found)
            # A rule that is being fitted to these decisions is then not stored.
            store.update(connection, row, revision=bandits.c.revision + 1)
            erased += len(found)
        if not found:
            compacted = compaction.compact_versions(database, name, before=None)
    database.drop_overwritten_pages()
    return erased


def any_expired(database: Database, now: float) -> bool:
    with database.reading() as connection:
        for row in connection.execute(bandits.select().where(store.EXISTING)).all():
            cutoff = now - (store.settings_of(row).retention_days or math.inf) * 86_400
            old = sa.exists().where(decisions.c.bandit == row.key, decisions.c.time < cutoff)
            if connection.scalar(sa.select(old)):
                return True
    return False


def rare_actions(database: Database, name: str, unit: str) -> list[Any]:
    """Those that a unit's requests offered, and neither the settings nor the latest others do."""
    with store.reading(database, name) as (connection, row):
        offered = decisions.c.offered
        query = sa.select(offered).distinct().where(decisions.c.bandit == row.key)
        theirs = connection.scalars(
            query.where(decisions.c.unit == unit, offered.is_not(None))
        ).all()
        recent = history.latest(connection, row.key, AT_ONCE, "unit", "offered") if theirs else ()
    others = {text for who, text in recent if text and who != unit}
    common = {*(store.settings_of(row).actions or ()), *chain(*map(json.decode, others))}
    known = ActionLookup(common)
    return [id for id in dict.fromkeys(chain(*map(json.decode, theirs))) if id not in known]


def expire(database: Database, name: str, now: float) -> bool:
    """Delete some of what is past the retention period. True if there may be more.

    What the latest version has yet to learn stays, as do that version and a pinned one.
    """
    if (days := store.settings_of(store.row_of(database, name)).retention_days) is None:
        return False
    with store.locking(database, name) as (connection, row):
        cutoff, own = now - days * 86_400, models.c.bandit == row.key
        latest = sa.select(models.c.through_batch).where(own, models.c.version == row.latest)
        learned = min(connection.execute(latest).scalar_one(), row.monitored)
        ours = decisions.c.bandit == row.key
        old = _SOME.where(ours, decisions.c.time < cutoff, decisions.c.batch + 0 <= learned)
        found = connection.execute(old.where(decisions.c.batch != WAITING)).all()
        _delete(connection, row, found)
        unmatched = rewards.c.bandit == row.key, rewards.c.decision == NO_DECISION
        connection.execute(rewards.delete().where(*unmatched, rewards.c.time < cutoff))
        in_use = models.c.version.in_([row.latest, row.pinned or row.latest])
        connection.execute(models.delete().where(own, models.c.created < cutoff, ~in_use))
        oldest = connection.scalar(sa.select(sa.func.min(decisions.c.time)).where(ours)) or now
        unused = catalogues.c.retired < min(oldest, cutoff) - _IN_FLIGHT_SECONDS
        connection.execute(catalogues.delete().where(catalogues.c.bandit == row.key, unused))
        overdue = connection.scalar(sa.select(sa.exists().where(own, models.c.raw_since < cutoff)))
    if 0 < len(found) < AT_ONCE:
        database.drop_overwritten_pages()
    if not overdue:
        return len(found) == AT_ONCE
    compacted = compaction.compact_versions(database, name, before=cutoff)
    with store.locking(database, name) as (connection, row):
        compaction.take_over(connection, row, compacted)
    database.drop_overwritten_pages()
    return True


def _delete(connection: sa.Connection, row: Row, found: Sequence[Row]) -> None:
    if not found:
        return
    keys, ids, batches, times = zip(*found, strict=True)
    connection.execute(decisions.delete().where(decisions.c.key.in_(keys)))
    own = rewards.c.bandit == row.key, rewards.c.decision.in_(ids)
    connection.execute(rewards.delete().where(*own))
    if uncounted := sum(batch == WAITING or batch > row.monitored for batch in batches):
        counts = {"erased": bandits.c.erased + uncounted, "revision": bandits.c.revision + 1}
        store.update(connection, row, **counts)
    progress = json.decode(row.progress)
    if progress.get("rule") and max(times) >= progress.get("rule_since", 0):  # it may quote them
        cleared = text_of(progress | {"rule": None})
        store.update(connection, row, progress=cleared, revision=bandits.c.revision + 1)
