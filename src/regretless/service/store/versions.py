"""A bandit's model versions: adding, thinning, pinning and rolling back."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from msgspec import json

from regretless.core.errors import shown
from regretless.core.model_file import FORMAT_VERSION
from regretless.service.errors import ConflictError, NotFoundError
from regretless.service.models import format_of, tuned, unpack
from regretless.service.store import bandits as store
from regretless.service.store import baselines
from regretless.service.store.database import Database
from regretless.service.store.schema import Row, changes, models
from regretless.service.store.statements import allow_time_for
from regretless.service.store.stretches import is_long

RECENT = 20  # versions that are always kept
STARTS = ("new", "file")  # the origins of a version that owes nothing to those before it
POSITION = ("through_batch", "through_time")  # how far into the log a version has learned
COPIED = ("learned", "refused", "findings", "raw_since", "content")

_START = sa.func.substr(models.c.content, 1, 1024, type_=sa.LargeBinary)
_OUTLINE = sa.select(*models.c["version", "created", "learned", "origin"])
_LISTED = _OUTLINE.order_by(models.c.version.desc())
_THINNED_AT_ONCE = 20


def version_of(connection: sa.Connection, row: Row, version: int) -> Row:
    own = models.c.bandit == row.key, models.c.version == version
    size = connection.scalar(sa.select(sa.func.length(models.c.content)).where(*own))
    allow_time_for(connection, size or 0)
    if (found := connection.execute(models.select().where(*own)).first()) is None:
        raise NotFoundError(f"Bandit {shown(row.name)} has no version {version}.")
    return found


def served_version(connection: sa.Connection, row: Row) -> int:
    """The pinned or else the latest version; but if a later release wrote that, the newest before
    it that this release can read, if there is one."""
    wanted: int = row.pinned or row.latest
    query = sa.select(models.c.version, _START).where(models.c.bandit == row.key)
    newest, below = query.order_by(models.c.version.desc()).limit(1), wanted + 1
    while found := connection.execute(newest.where(models.c.version < below)).first():
        below = found.version
        if format_of(found[1]) <= FORMAT_VERSION:
            return int(below)
    return wanted


def model_file(database: Database, name: str, version: int | None) -> bytes:
    """By default of the version served, and with the bandit's present objective and experiment."""
    with store.reading(database, name) as (connection, row):
        stored = version_of(connection, row, version or served_version(connection, row))
        control, settings = baselines.content_of(connection, row), store.settings_of(row)
    policy = tuned(unpack(stored.content), settings)
    experiment = store.experiment_of(row, settings, unpack(control) if control else None)
    # Shadow mode is a trial of the model, and must not follow it.
    replace(experiment, holdout=None if row.holdout == 1 else settings.holdout).save_in(policy)
    if stored.learned:  # so that it is not evaluated on decisions that it may have learned
        policy.notes.served[store.identity(row)] = [0.0, stored.created]
    return policy.to_bytes()


def summary_of(connection: sa.Connection, row: Row, version: int) -> Row | None:
    """Its `findings`, its position and the `start` of its content, which tells the format."""
    query = sa.select(*models.c[("findings", *POSITION)], _START.label("start"))
    own = models.c.bandit == row.key, models.c.version == version
    return connection.execute(query.where(*own)).first()


def listed(connection: sa.Connection, row: Row, most: int, before: int) -> Sequence[Row]:
    """Newest first."""
    query = _LISTED.where(models.c.bandit == row.key, models.c.version < before)
    return connection.execute(query.limit(most)).all()


def last_good(connection: sa.Connection, row: Row) -> Row | None:
    """The newest version from before the latest harm began."""
    harms = changes.c.bandit == row.key, changes.c.kind.in_(["fell back", "harm found"])
    latest = sa.select(changes.c.detail).where(*harms).order_by(changes.c.key.desc()).limit(1)
    if not (began := json.decode(connection.scalar(latest) or "{}").get("since")):
        return None
    query = _LISTED.where(models.c.bandit == row.key, models.c.created <= began)
    return connection.execute(query.limit(1)).first()


def present_position(row: Row) -> dict[str, float]:
    """That of a version which is to learn nothing of what has come so far."""
    reported = time.time() - row.lag if is_long(row) else 0.0
    return {"through_batch": row.batches, "through_time": reported}


def catch_up(connection: sa.Connection, row: Row, **values: Any) -> None:
    """Note that the log had nothing for the latest version to learn, as far as some position."""
    own = models.c.bandit == row.key, models.c.version == row.latest
    further = models.c.through_batch <= values["through_batch"]  # another run may be ahead
    connection.execute(models.update().where(*own, further).values(values))


def add_version(connection: sa.Connection, row: Row, **values: Any) -> int:
    """Make a new latest version. The caller holds the lock on `row`."""
    version = int(row.latest) + 1
    new = {"bandit": row.key, "version": version, "created": time.time(), **values}
    allow_time_for(connection, len(new["content"]))
    connection.execute(models.insert(), new)
    counts = {"learned": values["learned"], "refused": values["refused"]}
    store.update(connection, row, latest=version, **counts)
    thin(connection, row)
    return version


def thin(connection: sa.Connection, row: Row) -> bool:
    """Delete some old versions that are close to others. True if there were any."""
    own, now = models.c.bandit == row.key, time.time()
    stored = connection.execute(_LISTED.where(own)).all()[::-1]
    kept = row.pinned, (good := last_good(connection, row)) and good.version
    if spare := [each for each in _spare(stored, now) if each not in kept][:_THINNED_AT_ONCE]:
        connection.execute(models.delete().where(own, models.c.version.in_(spare)))
    return bool(spare)


def _spare(stored: Sequence[Row], now: float) -> list[int]:
    """Time is cut into periods that double with age, and each keeps its first version. So two or
    three remain for each doubling. The last start stays too, with the version that it replaced."""
    start = max((at for at, each in enumerate(stored) if each.origin in STARTS), default=0)
    spare, periods = [], set()
    for at, each in enumerate(stored[:-RECENT]):
        length = 2 ** math.floor(math.log2(max(now - each.created, 2) / 2))
        period = length, each.created // length
        if period in periods and at not in (start - 1, start):
            spare.append(each.version)
        periods.add(period)
    return spare


def pin(database: Database, name: str, version: int | None) -> None:
    """Serve one version while learning goes on behind it. None serves the latest again."""
    with store.locking(database, name) as (connection, row):
        if version is not None:
            _readable(connection, row, version)
        if version != row.pinned:
            store.update(connection, row, pinned=version, **store.next_epoch(row))
            ends = {"before": row.pinned or row.latest, "after": version or row.latest}
            store.note_change(connection, row, "pinned" if version else "unpinned", **ends)


def roll_back(database: Database, name: str, version: int | None) -> int:
    """Copy an old version to a new one, so that what was learned since is left behind."""
    with store.locking(database, name) as (connection, row):
        before = row.pinned or row.latest
        earlier = [each.version for each in listed(connection, row, 1, before)] or [before - 1]
        old = _readable(connection, row, version or earlier[0])
        kept = {part: getattr(old, part) for part in COPIED}
        store.update(connection, row, pinned=None, **store.next_epoch(row))
        store.note_change(connection, row, "rolled back", before=before, after=old.version)
        kept |= present_position(row)
        return add_version(connection, row, origin=f"rollback to {old.version}", **kept)


def _readable(connection: sa.Connection, row: Row, version: int) -> Row:
    found = version_of(connection, row, version)
    if format_of(found.content) > FORMAT_VERSION:
        raise ConflictError(f"Version {version} is from a later release. Upgrade regretless.")
    return found
