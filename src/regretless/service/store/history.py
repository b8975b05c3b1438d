"""Reading stored decisions back: the latest, one by its id, or a page of those that match."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from regretless.service.store.schema import WAITING, Connection, Row, decisions, rewards
from regretless.service.store.statements import unseen

Place = tuple[float, int]  # a decision's time and key

_OWN = decisions.c
_WHOLE = decisions.select()


class Selection(NamedTuple):
    since: float | None = None
    until: float | None = None
    unit: str | None = None
    past_batch: int = 0  # not those in closed batches up to this
    closed_by: int | None = None  # only draws that were shown, in batches up to this
    newest_first: bool = False


def latest(connection: Connection, bandit: int, count: int, *columns: str) -> Sequence[Row]:
    """Newest first."""
    return connection.execute(_latest(bandit, count, *_OWN[columns])).all()


def traffic(connection: Connection, bandit: int, count: int) -> Sequence[Row]:
    """How many of the latest `count` decisions were made in each second, with each action."""
    second = sa.cast(_OWN.time, sa.BigInteger).label("second")
    kinds = _latest(bandit, max(count, 0), second, _OWN.action).subquery().c
    return connection.execute(sa.select(*kinds, sa.func.count()).group_by(*kinds)).all()


def latest_rewards(connection: Connection, bandit: int, count: int) -> list[Row]:
    """Of those that a decision took: its `action` if it had one alone, and each one's `status`, its
    `delay` in happening and its `lag` in being reported."""
    own = rewards.c.bandit == bandit, rewards.c.arrived.is_not(None)
    newest = rewards.select().where(*own).order_by(rewards.c.arrived.desc()).limit(unseen(count))
    event = newest.subquery().c
    its = sa.select().where(_OWN.bandit == bandit, _OWN.id == event.decision)
    action = its.add_columns(_OWN.action).where(_OWN.ranking.is_(None)).label("action")
    delay = (event.time - its.add_columns(_OWN.time).scalar_subquery()).label("delay")
    query = sa.select(action, *event["status", "lag"], delay)
    rows = connection.execute(query.where(event.status.in_(["accepted", "late"])))
    return [row for row in rows if row.delay is not None]


def most_draws_of_a_unit(connection: Connection, bandit: int, count: int, time: float) -> int:
    """Among the `count` latest decisions by that time."""
    own = _latest(bandit, count, *_OWN["unit", "repeats", "active"]).where(_OWN.time <= time)
    unit, repeats, active = own.subquery().c
    draws = sa.select(sa.func.count()).where(unit.is_not(None), repeats.is_(None), active)
    return connection.scalar(draws.group_by(unit).order_by(sa.func.count().desc()).limit(1)) or 0


def first_after(connection: Connection, bandit: int, time: float) -> float | None:
    later = _OWN.bandit == bandit, _OWN.time > time
    first: float | None = connection.scalar(sa.select(sa.func.min(_OWN.time)).where(*later))
    return first


def _latest(bandit: int, count: int, *columns: Any) -> sa.Select[Any]:
    own = sa.select(*columns).where(_OWN.bandit == bandit)
    return own.order_by(_OWN.time.desc()).limit(unseen(count))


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
    if wanted.past_batch:
        query = query.where(~(_OWN.batch + 0).between(WAITING + 1, wanted.past_batch))
    if after:
        query = query.where(sa.tuple_(*order) < after if newest else sa.tuple_(*order) > after)
    query = query.order_by(*(column.desc() if newest else column for column in order))
    return connection.execute(query.where(_OWN.bandit == bandit).limit(most)).all()


def earliest(connection: Connection, bandit: int, past_batch: int) -> float | None:
    """The time of the oldest decision that waits, or is in a later batch."""
    query = sa.select(sa.func.min(_OWN.time + 0)).where(_OWN.bandit == bandit)  # + 0: by batch
    times = (
        connection.scalar(query.where(c)) for c in (_OWN.batch == WAITING, _OWN.batch > past_batch)
    )
    return min((time for time in times if time is not None), default=None)


def whole(connection: Connection, keys: Sequence[int]) -> list[Row]:
    """In the order of `keys`, less any that have just been deleted."""
    rows = {row.key: row for row in connection.execute(_WHOLE.where(_OWN.key.in_(keys)))}
    return [rows[key] for key in keys if key in rows]


def by_id(connection: Connection, bandit: int, id: str) -> Row | None:
    return connection.execute(_WHOLE.where(_OWN.bandit == bandit, _OWN.id == id)).first()


def events(
    connection: Connection, bandit: int, arrivals: tuple[float, float], after: int, most: int
) -> Sequence[Row]:
    """The next few rewards by key, with their decisions' actions. Those that arrived before that
    was recorded count as arriving at 0."""
    event, (first, end) = rewards.c, arrivals
    its = (_OWN.bandit == event.bandit) & (_OWN.id == event.decision)
    query = sa.select(rewards, *_OWN["action", "ranking"], _OWN.unit.label("decided_for"))
    query = query.outerjoin_from(rewards, decisions, its).where(event.bandit + 0 == bandit)
    arrived = sa.func.coalesce(event.arrived, 0)
    query = query.where(event.key > after, arrived >= first, arrived < end)
    return connection.execute(query.order_by(event.key).limit(unseen(most))).all()
