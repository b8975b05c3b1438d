"""What a bandit has used of its budget, guardrails and caps. All replicas add to one record."""

from collections.abc import Sequence

import sqlalchemy as sa
from msgspec import json

from regretless.core.usage import CAP, Limit, LimitStatus, Usage
from regretless.service.limits import add_outcomes
from regretless.service.store.bandits import settings_of
from regretless.service.store.closed import ClosedBatches
from regretless.service.store.database import Database
from regretless.service.store.schema import Row, usage
from regretless.service.store.statements import Statement

_OWN = usage.c.bandit == sa.bindparam("of")
_SELECT = sa.select(usage.c.state, usage.c.settled).where(_OWN)
_READ, _LOCK = Statement(_SELECT), Statement(_SELECT.with_for_update())
_WRITE = Statement(
    usage.update().where(_OWN).values(state=sa.bindparam("sums"), settled=sa.bindparam("batch"))
)


def read(connection: sa.Connection, bandit: int) -> Usage:
    rows = _READ.rows(connection, of=bandit)
    return _decoded(rows[0][0] if rows else None)


def statuses(connection: sa.Connection, row: Row, now: float) -> list[LimitStatus]:
    settings, total = settings_of(row), read(connection, row.key)
    caps = (Limit(CAP, *each) for each in (settings.max_share or {}).items())
    limits = (*settings.objective.limits, *caps)
    return [total.status(limit, now) for limit in limits]


def add(connection: sa.Connection, bandit: int, more: Usage) -> Usage:
    """In the transaction that stores the decisions, so that each counts once. Returns the total."""
    ((state, settled),) = _LOCK.rows(connection, of=bandit)
    total = _decoded(state)
    total.add(more)
    _write(connection, bandit, total, settled)
    return total


def settle(database: Database, limits: Sequence[Limit], read: ClosedBatches) -> None:
    """Add the outcomes of some closed batches, unless that has been done."""
    with database.writing() as connection:
        for state, settled in _LOCK.rows(connection, of=read.bandit):
            if settled <= read.after:
                add_outcomes(total := _decoded(state), limits, read.decisions)
                _write(connection, read.bandit, total, read.last)


def _decoded(state: str | None) -> Usage:
    return Usage.from_state(json.decode(state)) if state else Usage()


def _write(connection: sa.Connection, bandit: int, total: Usage, settled: int) -> None:
    _WRITE.changes(connection, of=bandit, sums=json.encode(total.state()).decode(), batch=settled)
