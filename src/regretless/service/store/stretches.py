"""Reading decisions that still wait, each time that one reaches another of a few fixed ages.

No decision is rewritten. A model records one time, and has learned every stretch that had ended
by then. A reward that is reported after its own stretch was read goes in the next.
"""

import time
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from regretless.service.store import closed
from regretless.service.store.closing import BATCH, BATCH_SIZE, BATCHES_AT_ONCE
from regretless.service.store.database import Database
from regretless.service.store.schema import WAITING, Row, decisions, tallies
from regretless.service.store.statements import Statement, unseen

AGES = tuple(2.0**power for power in (10, 12, 14, 16, 17, 18, 19, 20, 21))  # 17 minutes to 24 days
SHORT_WAIT = 3_600.0  # up to this, decisions are learned whole

_STALL_SECONDS = 600.0  # that may pass between reading the clock and writing
_OWN = decisions.c
_BETWEEN = (
    _OWN.bandit == sa.bindparam("of"),
    _OWN.time > sa.bindparam("after"),
    _OWN.time <= sa.bindparam("last"),
    ~(_OWN.batch + 0).between(WAITING + 1, sa.bindparam("learned")),  # + 0: not by its index
    _OWN.default_reward == 0,
)
_SIZES = sa.select(_OWN.time, _OWN.size).where(*_BETWEEN).order_by(_OWN.time)
_NEXT = Statement(_SIZES.limit(unseen(BATCH * BATCHES_AT_ONCE)))
_READ = Statement(closed.COLUMNS.where(*_BETWEEN).order_by(_OWN.time, _OWN.key))


def is_long(bandit: Row) -> bool:
    return bool(bandit.wait > SHORT_WAIT)


def seal(database: Database, bandit: int, horizon: float) -> None:
    """On return, no reward can join a stretch that ends by `horizon`. One that a fast clock has set
    in the future is taken back."""
    latest = time.time() + _STALL_SECONDS
    movable = tallies.c.bandit == bandit, ~tallies.c.horizon.between(horizon, latest)
    with database.writing() as connection:
        connection.execute(tallies.update().where(*movable).values(horizon=horizon))


def age_reached(decision: Any, time: float) -> float:
    """Where its last stretch by then ended, or 0. It has none unless silence counts as 0."""
    for age in reversed(AGES) if decision.default_reward == 0 else ():
        if decision.time <= time - age:
            return age if (decision.activated or 0.0) < decision.time + age else 0.0
    return 0.0


def next_stretches(
    connection: sa.Connection, bandit: int, learned: int, oldest: float, times: tuple[float, float]
) -> tuple[list[closed.ClosedDecision], float]:
    """Some of the decisions that reach an age between two `times`, and the time that they cover.

    Batches up to `learned` are left out, and no other decision is as old as `oldest`.
    """
    (since, until), ends = times, list[tuple[float, int, float]]()

    def reaching(statement: Statement, age: float) -> list[Any]:
        period = {"after": max(since - age, oldest), "last": until - age}
        return statement.rows(connection, of=bandit, learned=learned, **period)

    for age in AGES:
        ends = sorted(ends + [(time + age, size, age) for time, size in reaching(_NEXT, age)])
        work = accumulate(max(size / BATCH_SIZE, 1 / BATCH) for _, size, _ in ends)
        full = (end[0] for end, done in zip(ends, work, strict=True) if done > BATCHES_AT_ONCE - 1)
        until = min(next(full, until) + 0.001, until)  # past it, however sums are rounded
    ages = sorted({age for end, _, age in ends if end <= until + 1}, reverse=True)
    rows = {row[1]: row for age in ages for row in reaching(_READ, age)}
    return closed.with_events(connection, bandit, rows.values()), until
