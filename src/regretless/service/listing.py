"""Stored decisions as a person reads them: one by its id, or a page of those that match."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, cast

from msgspec import Meta, Struct, json

from regretless.core.actions import ActionLookup
from regretless.core.errors import InputError, shown
from regretless.service.errors import NotFoundError
from regretless.service.settings import ActionId
from regretless.service.store import bandits as store
from regretless.service.store import history, outcomes
from regretless.service.store.catalogues import OfferReader
from regretless.service.store.database import Database
from regretless.service.store.records import ID_PATTERN, RewardRecord, shown_actions, unpacked
from regretless.service.store.schema import WAITING, Connection, Row
from regretless.service.times import iso, seconds_of

_SCANNED = 10_000  # decisions looked at for one page of one action
_PAGE_SIZE = 8_000_000


class Placed(Struct):
    action: ActionId
    probability: float  # given the actions before it


class StoredReward(Struct):
    time: str | None
    event: str | None
    event_id: str | None
    action: ActionId
    value: float
    status: Literal["accepted", "ignored", "late"]


class StoredDecision(Struct):
    id: str
    time: str
    state: Literal["waiting", "inactive", "rewarded", "defaulted", "unanswered"]
    context: Any
    actions: Any
    probabilities: list[float]
    action: ActionId
    probability: float
    ranking: list[Placed] | None
    model_version: int
    unit: str | None
    held_out: bool | None
    repeats: str | None
    reward: float | None
    cost: float
    late_reward: float | None
    events: list[StoredReward]


class DecisionFilter(Struct, forbid_unknown_fields=True):
    unit: Annotated[str, Meta(pattern=ID_PATTERN)] | None = None
    action: str | None = None
    since: str | None = None
    until: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1_000)] = 100
    after: str | None = None
    order: Literal["oldest", "newest"] = "oldest"


class DecisionPage(Struct):
    decisions: list[StoredDecision]
    next: str | None  # to send as `after`; null on the last page


def stored_decision(database: Database, name: str, id: str) -> StoredDecision:
    with store.reading(database, name) as (connection, bandit):
        if not (row := re.fullmatch(ID_PATTERN, id) and history.by_id(connection, bandit.key, id)):
            raise NotFoundError(f"There is no decision {shown(id)}.")
        return _described(connection, bandit.key, [row])[0]


def page(database: Database, name: str, wanted: DecisionFilter) -> DecisionPage:
    """The work for one page is bounded, so it may be short, or empty, and still have a next."""
    period = seconds_of("since", wanted.since), seconds_of("until", wanted.until)
    selection = history.Selection(*period, wanted.unit, newest_first=wanted.order == "newest")
    after = _cursor(wanted.after) if wanted.after else None
    action = None if wanted.action is None else ActionLookup([wanted.action])
    most = _SCANNED if action else wanted.limit + 1

    with store.reading(database, name) as (connection, bandit):
        rows = history.outlines(connection, bandit.key, selection, after, most)
        keys: list[int] = []
        room, seen = _PAGE_SIZE, 0
        while seen < len(rows) and len(keys) < wanted.limit and room > 0:
            row, seen = rows[seen], seen + 1
            if action is None or any(each in action for each in shown_actions(row)):
                keys.append(row.key)
                room -= row.size
        found = _described(connection, bandit.key, history.whole(connection, keys))
    more = seen < len(rows) or len(rows) == most
    return DecisionPage(found, f"{rows[seen - 1].time!r}_{rows[seen - 1].key}" if more else None)


def _cursor(text: str) -> tuple[float, int]:
    if not (found := re.fullmatch(r"(\d{1,12}\.\d+)_(\d{1,18})", text, re.ASCII)):
        raise InputError(f"after must be the `next` of an earlier page, not {shown(text)}.")
    return float(found[1]), int(found[2])


def _described(connection: Connection, bandit: int, rows: Sequence[Row]) -> list[StoredDecision]:
    offers, found = OfferReader(bandit), []
    by_decision = outcomes.events_of(connection, bandit, [row.id for row in rows])
    for row in rows:
        actions, probabilities = shown_actions(row), json.decode(unpacked(row.probabilities))
        events = sorted(by_decision[row.id], key=lambda event: event.arrived or event.time or 0)
        counted, late = outcomes.accepted(events), [e for e in events if e.status == "late"]
        earned = outcomes.earnings(row, counted, row.default_reward)
        total, received = outcomes.total(earned), outcomes.received(row, counted)
        stored = StoredDecision(
            id=row.id,
            time=iso(row.time),
            state="waiting",
            context=json.decode(row.context),
            actions=offers.offer_of(connection, row).given,
            probabilities=probabilities[0] if row.ranking else probabilities,
            action=actions[0],
            probability=row.probability,
            ranking=row.ranking and [Placed(*each) for each in json.decode(row.ranking)],
            model_version=row.model_version,
            unit=row.unit,
            held_out=row.held_out,
            repeats=row.repeats,
            reward=total if row.active and row.batch != WAITING else received,
            cost=row.cost + sum(each.charged for each in earned),
            late_reward=outcomes.received(row, late),
            events=[_stored_reward(event, actions) for event in events],
        )
        if not row.active:
            stored.state = "inactive"
        elif received is not None:
            stored.state = "rewarded"
        elif row.batch != WAITING:
            stored.state = "unanswered" if total is None else "defaulted"
        found.append(stored)
    return found


def _stored_reward(event: RewardRecord, actions: list[Any]) -> StoredReward:
    time, status = iso(event.time) if event.time else None, cast(Any, event.status)
    return StoredReward(
        time, event.event, event.event_id, actions[event.position], event.value, status
    )
