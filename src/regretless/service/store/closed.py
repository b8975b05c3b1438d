"""Reading closed batches back, once for both the monitor and the learner."""

from itertools import starmap
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from regretless.service.store.closing import BATCHES_AT_ONCE
from regretless.service.store.heavy_units import HELD_OUT_IN
from regretless.service.store.outcomes import OUTCOME_COLUMNS, REPEATS_COLUMN
from regretless.service.store.schema import decisions
from regretless.service.store.statements import Statement


class ClosedDecision(Struct, gc=False):
    time: float
    active: bool
    action: str
    weight: float | None
    epoch: int
    cost: float
    unit: str | None
    repeats: str | None
    baseline: str | None
    catalogue: str | None
    offered: str | None
    excluded: str | None
    context: str
    probabilities: bytes
    id: str  # this and the next three are OUTCOME_COLUMNS
    ranking: str | None
    default_reward: float | None
    received: float | None
    of_repeats: float | None
    held_out_in: int | None
    reward: float | None = None  # the monitor fills in the sum over positions, defaults included


class ClosedBatches(NamedTuple):
    bandit: int
    after: int
    last: int
    decisions: list[ClosedDecision]


_OWN = decisions.c
_STORED = _OWN[ClosedDecision.__struct_fields__[: ClosedDecision.__struct_fields__.index("id")]]
_READ = Statement(
    sa.select(*_STORED, *OUTCOME_COLUMNS, REPEATS_COLUMN, HELD_OUT_IN)
    .where(_OWN.bandit == sa.bindparam("of"))
    .where(_OWN.batch.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(_OWN.batch, _OWN.due, _OWN.key)
)


def next_batches(connection: sa.Connection, bandit: int, after: int, closed: int) -> ClosedBatches:
    """The next few of `closed` batches, of which `after` have been taken."""
    last = min(after + BATCHES_AT_ONCE, closed)
    rows = _READ.rows(connection, of=bandit, first=after + 1, last=last) if last > after else []
    return ClosedBatches(bandit, after, last, list(starmap(ClosedDecision, rows)))
