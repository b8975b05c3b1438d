"""Which decision a reward belongs to, and whether it counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import sqlalchemy as sa

from regretless.core.errors import InputError, listed, shown
from regretless.core.limits import MAX_MAGNITUDE
from regretless.service.offers import offer_from
from regretless.service.prices import Price
from regretless.service.store.outcomes import prices_of
from regretless.service.store.records import RewardRecord, shown_actions, text_of
from regretless.service.store.schema import WAITING, decisions, rewards
from regretless.service.store.statements import Statement
from regretless.service.times import iso

MAX_EVENTS = 1_000  # for one decision
CLOCKS_DIFFER_SECONDS = 300
NO_DECISION = ""  # as the `decision` of a reward that matched none

RewardStatus = Literal["accepted", "duplicate", "ignored", "late", "unmatched"]

_DRAW, _REPEAT = decisions.alias(), decisions.alias()


def _latest(table: Any, repeats: Any, *columns: Any) -> sa.Select[Any]:
    """A unit's latest draw by some time, or the latest repeat of a draw. Each is one step down the
    index, however many decisions the unit has had."""
    own = table.c.bandit == sa.bindparam("of"), table.c.unit == sa.bindparam("unit")
    shown_by = table.c.time <= sa.bindparam("time"), table.c.active
    query = sa.select(*columns).where(*own, table.c.repeats == repeats, *shown_by)
    return query.order_by(table.c.time.desc(), table.c.key.desc()).limit(1)


_ITS_REPEAT = _latest(_REPEAT, _DRAW.c.id, _REPEAT.c.id).scalar_subquery()
_LATEST = Statement(_latest(_DRAW, None, sa.func.coalesce(_ITS_REPEAT, _DRAW.c.id)))
_SENT_BEFORE = Statement(
    sa.select(*rewards.c[RewardRecord.__struct_fields__]).where(
        rewards.c.bandit == sa.bindparam("of"),
        rewards.c.unit == sa.bindparam("unit"),
        rewards.c.event_id == sa.bindparam("event_id"),
    )
)


@dataclass(slots=True)
class AddReward:
    key: tuple[int, str]  # a bandit's key, and a decision's id or else NO_DECISION
    value: float
    event: str | None = None
    action: Any = None
    event_id: str | None = None
    unit: str | None = None  # in place of the id
    time: float | None = None  # when it happened, if not now
    outcomes: Sequence[str] = ()  # the bandit's present ones


def decision_of(connection: sa.Connection, reward: AddReward, now: float) -> str:
    """The id of its unit's latest decision before it, of those that were shown."""
    time = now if reward.time is None else reward.time
    latest = _LATEST.rows(connection, of=reward.key[0], unit=reward.unit, time=time)
    return str(latest[0][0]) if latest else NO_DECISION


def sent_before(connection: sa.Connection, reward: AddReward) -> list[RewardRecord]:
    """Its unit's rewards with the same `event_id`, whichever decision they went to."""
    named = {"of": reward.key[0], "unit": reward.unit, "event_id": reward.event_id}
    return [RewardRecord(*row) for row in _SENT_BEFORE.rows(connection, **named)]


def position_of(reward: AddReward, decision: Any) -> int | None:
    """None if it is for a unit, and names an action that this decision did not show."""
    if reward.action is None and decision.ranking is None:
        return 0
    ids = shown_actions(decision)
    if reward.action is None and len(ids) == 1:
        return 0
    position = None if reward.action is None else offer_from(text_of(ids)).locate(reward.action)
    if position is None and (reward.unit is None or reward.action is None):
        raise InputError(f"The reward's `action` must be one that was shown: {listed(ids)}.")
    return position


def record_of(reward: AddReward, decision: Any, position: int, now: float) -> RewardRecord:
    """As it will be stored if it is the first of its kind. `decision` is None if none matched."""
    time = now if reward.time is None else min(reward.time, now)
    if reward.time is not None and reward.time > now + CLOCKS_DIFFER_SECONDS:
        raise InputError(f"The reward's time, {iso(reward.time)}, is in the future.")
    _require_outcome(reward, decision)
    id, draw, unit, status = NO_DECISION, None, reward.unit, "unmatched"
    if decision is not None:
        if reward.time is not None and time < decision.time - CLOCKS_DIFFER_SECONDS:
            made = iso(decision.time)
            raise InputError(f"The reward's time, {iso(time)}, is before its decision's, {made}.")
        id, draw, unit = decision.id, decision.repeats, decision.unit if reward.event_id else None
        status = "accepted" if decision.batch == WAITING and time < decision.due else "late"
    lag = None if reward.time is None else now - time
    named = reward.event, reward.event_id, unit, position
    return RewardRecord(reward.key[0], id, draw, *named, reward.value, time, lag, now, status)


def retried(record: RewardRecord, earlier: Sequence[RewardRecord]) -> RewardRecord | None:
    """The reward that it repeats. If one differs only in its value, it is marked as ignored."""
    kind = record.event, record.event_id, record.position
    same = [e for e in earlier if (e.event, e.event_id, e.position) == kind]
    if same and record.status != "unmatched":
        record.status = "ignored"
    return next((each for each in same if each.value == record.value), None)


def status_of_retry(first: RewardRecord) -> RewardStatus:
    return "duplicate" if first.status == "accepted" else cast(RewardStatus, first.status)


def require_room(record: RewardRecord, earlier: Sequence[RewardRecord]) -> None:
    if len(earlier) >= MAX_EVENTS:
        raise InputError(f"A decision takes at most {MAX_EVENTS:,} rewards.")
    counted = [each for each in (*earlier, record) if each.status == "accepted"]
    if abs(sum(each.value for each in counted)) > MAX_MAGNITUDE:
        raise InputError(f"A decision's rewards may add up to at most {MAX_MAGNITUDE:g}.")


def is_complete(decision: Any, events: Sequence[RewardRecord]) -> bool:
    """With no default, a single decision's unnamed reward is all that there is to wait for."""
    if decision.default_reward is not None or decision.ranking is not None:
        return False
    return any(e.event is e.event_id is None and e.status == "accepted" for e in events)


def _require_outcome(reward: AddReward, decision: Any) -> None:
    """An outcome that was named after the decision was made is kept, though it does not count."""
    if reward.event in reward.outcomes or (
        not reward.outcomes and not (decision and decision.prices)
    ):
        return
    price = prices_of(decision)[0] if decision else Price(worth=dict.fromkeys(reward.outcomes, 0.0))
    if price.outcome_of(reward.event) is None:
        names = listed(price.worth, len(price.worth))
        if reward.event is None:
            raise InputError(f"The reward must name its `event`, one of the outcomes {names}.")
        raise InputError(
            f"There is no outcome {shown(reward.event)}: the outcomes are {names}. To keep one "
            "that counts for nothing, give it a worth of 0."
        )
