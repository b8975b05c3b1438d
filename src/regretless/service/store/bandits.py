"""A bandit's own row, and the history of what was done to it."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

import sqlalchemy as sa
from msgspec import json

from regretless.core.errors import shown
from regretless.core.policy import Policy
from regretless.experiment.design import Experiment
from regretless.service.errors import NotFoundError
from regretless.service.settings import NAME_PATTERN, Settings
from regretless.service.store.database import Database
from regretless.service.store.records import text_of
from regretless.service.store.schema import Row, bandits, changes, tallies

ChangeKind = Literal[
    "created",
    "settings changed",
    "model replaced",
    "learning restarted",
    "pinned",
    "unpinned",
    "rolled back",
    "harm found",
    "fell back",
    "resumed",
    "wait grew",
    "rewards returned",
    "rewards recovered",
]

EXISTING = bandits.c.deleted.is_(None)

_FIND = sa.select(bandits).where(bandits.c.name == sa.bindparam("name"))
_LOCK = _FIND.with_for_update()


class Counts(NamedTuple):
    decisions: int
    rewards: int
    late_rewards: int
    unmatched_rewards: int


def find(connection: sa.Connection, name: str, *, lock: bool = False) -> Row:
    if re.fullmatch(NAME_PATTERN, name):
        row = connection.execute(_LOCK if lock else _FIND, {"name": name}).first()
        if row is not None:
            return row
    raise NotFoundError(f"There is no bandit {shown(name)}. Create it with PUT /bandits/NAME.")


def row_of(database: Database, name: str) -> Row:
    with database.reading() as connection:
        return find(connection, name)


@contextmanager
def reading(database: Database, name: str) -> Iterator[tuple[sa.Connection, Row]]:
    with database.reading() as connection:
        yield connection, find(connection, name)


@contextmanager
def locking(database: Database, name: str) -> Iterator[tuple[sa.Connection, Row]]:
    """One transaction, in which nothing else changes the bandit's row."""
    with database.writing() as connection:
        yield connection, find(connection, name, lock=True)


def existing(connection: sa.Connection) -> Sequence[Row]:
    """Each bandit's name, and what tells a server that it must read the bandit again."""
    wanted = sa.func.coalesce(bandits.c.pinned, bandits.c.latest)
    query = sa.select(*bandits.c["name", "key", "revision"], wanted).where(EXISTING)
    return connection.execute(query.order_by(bandits.c.name)).all()


def counts_of(connection: sa.Connection, row: Row) -> Counts:
    query = sa.select(*(sa.func.sum(tallies.c[name]) for name in Counts._fields))
    sums = connection.execute(query.where(tallies.c.bandit == row.key)).one()
    return Counts(*(int(each or 0) for each in sums))


def identity(row: Row) -> str:
    """It tells this bandit from any other of its name, in any database."""
    return f"{row.name}-{int(row.created * 1e6):x}"


def settings_of(row: Row) -> Settings:
    return json.decode(row.settings, type=Settings)


def experiment_of(row: Row, settings: Settings, control: Policy | None) -> Experiment:
    return Experiment(row.salt, control, settings.holdout, settings.max_share or {}, row.salts_text)


def update(connection: sa.Connection, row: Row, **values: object) -> None:
    connection.execute(bandits.update().where(bandits.c.key == row.key).values(values))


def note_change(connection: sa.Connection, row: Row, kind: ChangeKind, **detail: object) -> None:
    values = {"bandit": row.key, "time": time.time(), "kind": kind, "detail": text_of(detail)}
    connection.execute(changes.insert(), values)


def past_changes(connection: sa.Connection, row: Row, most: int) -> Sequence[Row]:
    """The time, kind and detail of each, newest first."""
    query = sa.select(*changes.c["time", "kind", "detail"]).where(changes.c.bandit == row.key)
    return connection.execute(query.order_by(changes.c.key.desc()).limit(most)).all()


def next_epoch(row: Row) -> dict[str, int]:
    """The values that make servers read the row again, and the monitor start again."""
    return {"revision": row.revision + 1, "epoch": row.epoch + 1}


def resume(database: Database, name: str) -> None:
    """End a fall back to the baseline."""
    with locking(database, name) as (connection, row):
        if row.fell_back is not None:
            update(connection, row, fell_back=None, **next_epoch(row))
            note_change(connection, row, "resumed")
