"""What a decision earned: the sum of each outcome's rewards, or else its default."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec import Raw, json

from regretless.core.rewards import PLAIN
from regretless.service.prices import Amounts, Price
from regretless.service.store.records import RewardRecord
from regretless.service.store.schema import rewards
from regretless.service.store.statements import Among, Statement


def _events_by(column: sa.Column[str]) -> Statement:
    named = rewards.c.bandit == sa.bindparam("of"), Among(column, sa.bindparam("ids"))
    return Statement(sa.select(*rewards.c[RewardRecord.__struct_fields__]).where(*named))


_OWN, _OF_REPEATS = _events_by(rewards.c.decision), _events_by(rewards.c.draw)
_PRICES, _RANKING = json.Decoder(list[Price]), json.Decoder(list[Raw])

Events = dict[str, list[RewardRecord]]  # by a decision's id


class Earning(NamedTuple):
    """Of one action that was shown."""

    price: Price
    amounts: Amounts
    reward: float | None  # before costs; None if there is no reward and no default
    charged: float  # what the amounts cost


def events_of(connection: sa.Connection, bandit: int, ids: list[str]) -> Events:
    events: Events = defaultdict(list)
    for row in _OWN.rows(connection, of=bandit, ids=ids) if ids else ():
        event = RewardRecord(*row)
        events[event.decision].append(event)
    return events


def events_with_repeats(connection: sa.Connection, bandit: int, rows: Sequence[Any]) -> Events:
    """A sticky draw is judged on all that the unit did while it waited, return visits included."""
    events = events_of(connection, bandit, [row.id for row in rows])
    due = {row.id: row.due for row in rows if row.unit is not None and row.repeats is None}
    for row in _OF_REPEATS.rows(connection, of=bandit, ids=list(due)) if due else ():
        event = RewardRecord(*row)
        if event.draw and event.time and event.time < due[event.draw]:
            events[event.draw].append(event)
    return events


def accepted(events: Iterable[RewardRecord]) -> list[RewardRecord]:
    return [event for event in events if event.status == "accepted"]


def prices_of(row: Any) -> Sequence[Price]:
    """For each position."""
    return _prices(row.prices, row.cost, _positions(row))


def earnings(row: Any, events: Sequence[RewardRecord], default: float | None) -> Sequence[Earning]:
    """For each position, from all of `events`."""
    silence = silence_of(row.prices, row.cost, _positions(row), default)
    if not events:
        return silence
    if row.prices is row.ranking is row.unit is None:  # the usual case, three times as quickly
        amount = sum([event.value for event in events])
        return (Earning(silence[0].price, {PLAIN: amount}, amount, 0.0),)
    sums: dict[int, dict[str, float]] = defaultdict(dict)
    # A repeat's reward adds to the draw's own, or to its default.
    for event in sorted(events, key=lambda event: event.decision != row.id):
        price, usual, *_ = silence[event.position]
        if (name := price.outcome_of(event.event)) is not None:
            start = 0.0 if event.decision == row.id else usual.get(name, 0.0)
            sums[event.position][name] = sums[event.position].get(name, start) + event.value
    return [
        _earning(usual.price, {**usual.amounts, **sums[at]}) if at in sums else usual
        for at, usual in enumerate(silence)
    ]


def total(earned: Sequence[Earning]) -> float | None:
    """The reward over all positions."""
    known = [each.reward for each in earned if each.reward is not None]
    return sum(known) if known else None


def received(row: Any, events: Sequence[RewardRecord]) -> float | None:
    """What these events alone are worth."""
    return total(earnings(row, events, 0.0)) if events else None


def _positions(row: Any) -> int:
    return len(_RANKING.decode(row.ranking)) if row.ranking else 1


def _prices(stored: str | None, cost: float, positions: int) -> list[Price]:
    return _PRICES.decode(stored) if stored else [Price(cost), *[Price()] * (positions - 1)]


@lru_cache(maxsize=1024)
def silence_of(
    stored: str | None, cost: float, positions: int, default: float | None
) -> tuple[Earning, ...]:
    return tuple(
        _earning(price, {} if default is None else dict.fromkeys(price.worth, default))
        for price in _prices(stored, cost, positions)
    )


def _earning(price: Price, amounts: Amounts) -> Earning:
    return Earning(price, amounts, price.reward(amounts), price.charged(amounts))
