"""Reading stored decisions back: the latest, one by its id, or a page of those that match."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from regretless.service.store.outcomes import RECEIVED, REPEATS_COLUMN
from regretless.service.store.schema import WAITING, Connection, Row, decisions, rewards

Place = tuple[float, int]  # a decision's time and key

_OWN = decisions.c
_WHOLE = sa.select(decisions, RECEIVED, REPEATS_COLUMN)


class Selection(NamedTuple):
    since: float | None = None
    until: float | None = None
    unit: str | None = None
    closed_by: int | None = None  # only draws that were shown, in batches up to this
    newest_first: bool = False


def latest(connection: Connection, bandit: int, count: int, *columns: str) -> Sequence[Row]:
    """Newest first."""
    return connection.execute(_latest(bandit, count, *_OWN[columns])).all()


def traffic(connection: Connection, bandit: int, count: int) -> Sequence[Row]:
    """How many of the latest `count` decisions were made in each second."""
    if count <= 0:
        return []
    rounded = sa.cast(_OWN.time, sa.BigInteger).label("second")
    second = _latest(bandit, count, rounded).subquery().c.second
    return connection.execute(sa.select(second, sa.func.count()).group_by(second)).all()


def _latest(bandit: int, count: int, *columns: Any) -> sa.Select[Any]:
    """Until PostgreSQL has statistics it takes a bandit's rows to be few, and given a plain limit
    it would sort them all. One that it cannot see keeps it to the index."""
    unseen = sa.select(sa.literal(count, sa.BigInteger)).scalar_subquery()
    return sa.select(*columns).where(_OWN.bandit == bandit).order_by(_OWN.time.desc()).limit(unseen)


def outlines(
    connection: Connection, bandit: int, wanted: Selection, after: Place | None, most: int
) -> Sequence[Row]:
    """The next few that match, with no more than it takes to choose which to read whole."""
    time = _OWN.time if wanted.unit is None else _OWN.time + 0  # by the unit's index
    order, newest = (time, _OWN.key), wanted.newest_first
    query = sa.select(*_OWN["time", "key", "size", "action", "ranking"])
    if wanted.since is not None:
        query = query.where(time >= wanted.since)
    if wanted.until is not None:
        query = query.where(time < wanted.until)
    if wanted.unit is not None:
        query = query.where(_OWN.unit == wanted.unit)
    if wanted.closed_by is not None:
        closed = (_OWN.batch + 0).between(WAITING + 1, wanted.closed_by)  # + 0: not by its index
        query = query.where(closed, _OWN.active, _OWN.repeats.is_(None))
    if after:
        query = query.where(sa.tuple_(*order) < after if newest else sa.tuple_(*order) > after)
    query = query.order_by(*(column.desc() if newest else column for column in order))
    return connection.execute(query.where(_OWN.bandit == bandit).limit(most)).all()


def whole(connection: Connection, keys: Sequence[int]) -> list[Row]:
    """In the order of `keys`, less any that have just been deleted."""
    rows = {row.key: row for row in connection.execute(_WHOLE.where(_OWN.key.in_(keys)))}
    return [rows[key] for key in keys if key in rows]


def by_id(connection: Connection, bandit: int, id: str) -> Row | None:
    return connection.execute(_WHOLE.where(_OWN.bandit == bandit, _OWN.id == id)).first()


def events_of(connection: Connection, bandit: int, ids: list[str]) -> dict[str, list[Row]]:
    """Each decision's rewards, in the order of their arrival."""
    query = rewards.select().where(rewards.c.bandit == bandit, rewards.c.decision.in_(ids))
    events = defaultdict(list)
    for event in connection.execute(query.order_by(rewards.c.key)):
        events[event.decision].append(event)
    return events
