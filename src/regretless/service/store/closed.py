"""Reading closed batches back, once for both the monitor and the learner."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import starmap
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec import field

from regretless.core.rewards import PLAIN
from regretless.service.store import history, outcomes
from regretless.service.store.closing import BATCHES_AT_ONCE
from regretless.service.store.records import DecisionRecord, RewardRecord
from regretless.service.store.schema import Connection, decisions
from regretless.service.store.statements import Statement

_LATEST, _HEAVY = 2_000, 20  # decisions, and one unit's draws among them


class ClosedDecision(DecisionRecord):
    """With its value at the prices of its own time. Its cost includes that of its outcomes."""

    events: Sequence[RewardRecord] = ()  # those accepted, its repeats' too
    left_out: bool = False  # of learning
    received: float | None = None  # None if no reward came
    reward: float | None = None  # before costs, and with defaults; None if it is unanswered
    charged: float = 0.0  # the part of the cost that its outcomes added
    scale: float = 1.0  # the sign times the margin
    outcomes: dict[str, float] = field(default_factory=dict)  # those that have names


class ClosedBatches(NamedTuple):
    bandit: int
    after: int
    last: int
    decisions: list[ClosedDecision]


_OWN = decisions.c
COLUMNS = sa.select(*_OWN[DecisionRecord.__struct_fields__])
_READ = Statement(
    COLUMNS.where(_OWN.bandit == sa.bindparam("of"))
    .where(_OWN.batch.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(_OWN.batch, _OWN.due, _OWN.key)
)


def next_batches(connection: Connection, bandit: int, after: int, closed: int) -> ClosedBatches:
    """The next few of `closed` batches, of which `after` have been taken."""
    last = min(after + BATCHES_AT_ONCE, closed)
    rows = _READ.rows(connection, of=bandit, first=after + 1, last=last) if last > after else []
    read = with_events(connection, bandit, rows)
    for decision in read:
        _value(decision)
    return ClosedBatches(bandit, after, last, read)


def with_events(connection: Connection, bandit: int, rows: Iterable[Any]) -> list[ClosedDecision]:
    read = list(starmap(ClosedDecision, rows))
    events = outcomes.events_with_repeats(connection, bandit, read)
    for decision in read:
        if decision.id in events:
            decision.events = outcomes.accepted(events[decision.id])
    _leave_out_skewed(connection, bandit, read)
    return read


def _leave_out_skewed(connection: Connection, bandit: int, read: list[ClosedDecision]) -> None:
    """The draws of held-out units, from times when some unit was heavy.

    A unit is always or never held out. So a heavy one lends its own level of reward to the actions
    of its side alone, and the learner would take that for their effect. In epoch 0 the baseline
    served every unit alike. Only a draw's past counts, so all its stretches get the same verdict.
    """
    most_draws = cache(partial(history.most_draws_of_a_unit, connection, bandit, _LATEST))
    for each in read:
        if each.held_out and each.unit is not None and each.epoch and each.repeats is None:
            each.left_out = most_draws(each.time // 1) >= _HEAVY


def _value(decision: ClosedDecision) -> None:
    """By its own events, since each repeat is counted too."""
    if decision.prices is decision.ranking is None and not decision.events:  # most are
        decision.reward = decision.default_reward
        return
    own = decision.events and [e for e in decision.events if e.decision == decision.id]
    earned = outcomes.earnings(decision, own, decision.default_reward)
    decision.received = outcomes.received(decision, own)
    decision.reward, decision.scale = outcomes.total(earned), earned[0].price.scale
    for each in earned if PLAIN not in earned[0].price.worth else ():
        decision.charged += each.charged
        for name, amount in each.amounts.items():
            decision.outcomes[name] = decision.outcomes.get(name, 0.0) + amount
    decision.cost += decision.charged
