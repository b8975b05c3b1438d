"""Writing decisions, activations and rewards: many requests in one synced transaction."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import sqlalchemy as sa
from msgspec import Struct, json
from msgspec.structs import astuple

from regretless.core.errors import InputError, shown
from regretless.core.objective import Costs
from regretless.service.errors import ConflictError, NotFoundError, UnavailableError
from regretless.service.limits import Forecast, used_by
from regretless.service.offers import ServedOffer
from regretless.service.prices import PriceList
from regretless.service.store import crediting, sticky, stretches, usage
from regretless.service.store.bandits import Counts
from regretless.service.store.crediting import AddReward, RewardStatus
from regretless.service.store.database import Database
from regretless.service.store.outcomes import accepted, events_of, received
from regretless.service.store.records import DecisionRecord, RewardRecord, shown_actions
from regretless.service.store.schema import WAITING, decisions, rewards, tallies
from regretless.service.store.statements import Among, Statement, append

Key = tuple[int, str]  # a bandit's key and a decision's id


@dataclass(slots=True)
class Insert:
    key: Key
    record: DecisionRecord
    offer: ServedOffer
    fresh_id: bool  # made by the server, so it cannot be stored already
    sticky_since: float | None  # the time of the oldest draw that it may repeat
    prices: PriceList  # with the next, to price the action that it repeats
    costs: Costs | None
    forecast: Forecast | None  # if anything is limited


@dataclass(slots=True)
class Activate:
    key: Key
    wait: float


class Receipt(Struct):
    id: str | None  # None if it matched no decision
    status: RewardStatus
    reward: float | None  # what those accepted so far are worth


Write = Insert | AddReward | Activate

_LARGE = ("offered", "costs", "excluded", "baseline", "probabilities", "context")
_DECISION, _REWARD = DecisionRecord.__struct_fields__, RewardRecord.__struct_fields__
_NAMED = decisions.c.bandit == sa.bindparam("of"), Among(decisions.c.id, sa.bindparam("ids"))
_WHOLE = Statement(sa.select(*decisions.c[_DECISION]).where(*_NAMED))
# A reward needs none of what may be a megabyte.
_SMALL = [sa.null().label(name) if name in _LARGE else decisions.c[name] for name in _DECISION]
_LOCK = Statement(sa.select(*_SMALL).where(*_NAMED).order_by(decisions.c.id).with_for_update())
_REPEATED = Statement(
    sa.select(decisions.c.repeats).where(*_NAMED, decisions.c.repeats.is_not(None))
)
_RESCHEDULE = decisions.update().where(
    decisions.c.bandit == sa.bindparam("of"), decisions.c.id == sa.bindparam("named")
)
_COUNTS = Counts._fields
_COUNTED = {"accepted": "rewards", "late": "late_rewards", "unmatched": "unmatched_rewards"}
_SHARDS = tallies.alias()
_FREE_SHARD = (
    sa.select(_SHARDS.c.shard)
    .where(_SHARDS.c.bandit == sa.bindparam("of"))
    .limit(1)
    .with_for_update(skip_locked=True)
    .scalar_subquery()
)
_COUNT = Statement(
    tallies.update()
    .where(tallies.c.bandit == sa.bindparam("of"))
    .where(tallies.c.shard == sa.func.coalesce(_FREE_SHARD, 0))
    .values({name: tallies.c[name] + sa.bindparam(f"more_{name}") for name in _COUNTS})
)
_SEALED = Statement(
    sa.select(*tallies.c["sealed", "horizon"])
    .where(tallies.c.bandit == sa.bindparam("of"))
    .limit(1)
)


class _BanditGoneError(Exception):
    pass


def commit(database: Database, writes: Sequence[Write], now: float) -> list[Any]:
    """Each write's answer, or the InputError that refuses it."""
    for _ in range(4):
        try:
            with database.writing() as connection:
                batch = _Transaction(connection, writes, now)
                answers = [batch.apply(write) for write in writes]
                batch.flush()
            return answers
        except sa.exc.IntegrityError:  # another replica has just stored one of these ids
            continue
        except _BanditGoneError as error:
            (gone,), refusal = error.args, NotFoundError("This bandit has been deleted.")
            others = iter(commit(database, [w for w in writes if w.key[0] != gone], now))
            return [refusal if write.key[0] == gone else next(others) for write in writes]
    raise UnavailableError("Other replicas keep storing the same ids.")


def seal(database: Database, bandit: int, now: float) -> None:
    """On return, every reward that is dated as arriving before `now` can be read, whatever the
    replicas' clocks say and however slow their commits are."""
    earlier = tallies.c.bandit == bandit, tallies.c.sealed < now
    with database.writing() as connection:
        connection.execute(tallies.update().where(*earlier).values(sealed=now))


class _Transaction:
    """Works on locked copies of the rows, so that each write sees those before it."""

    def __init__(self, connection: sa.Connection, writes: Sequence[Write], now: float) -> None:
        self.now, self.connection = now, connection
        self.new: dict[Key, DecisionRecord] = {}
        self.new_events: list[RewardRecord] = []
        self.charges: dict[int, list[tuple[Forecast, ServedOffer, DecisionRecord]]] = defaultdict(
            list
        )
        self.rescheduled: dict[Key, dict[str, object]] = {}
        self.counts: dict[int, Counter[str]] = defaultdict(Counter)
        self.stored: dict[Key, DecisionRecord] = {}
        self.events: dict[Key, list[RewardRecord]] = defaultdict(list)
        self.by_event_id: dict[tuple[object, ...], list[RewardRecord]] = {}
        named, activated, units, by_unit = defaultdict(list), defaultdict(list), [], []
        for write in writes:
            if type(write) is AddReward and write.unit is not None:
                by_unit.append(((write.key[0], write.unit), write))
            elif type(write) is not Insert or not write.fresh_id:
                named[write.key[0]].append(write.key[1])
            if type(write) is Activate:
                activated[write.key[0]].append(write.key[1])
            if type(write) is Insert and write.sticky_since is not None and write.record.unit:
                units.append(((write.key[0], write.record.unit), write.sticky_since))
        # Locks are taken in one order everywhere, so that replicas never deadlock.
        sticky.lock_units(connection, [unit for unit, _ in (*units, *by_unit)])
        self.draws = sticky.draws_of(connection, units, now)
        for (bandit, unit), reward in by_unit:
            reward.key = bandit, crediting.decision_of(connection, reward, now)
            named[bandit].append(reward.key[1])
            if reward.event_id:
                earlier = crediting.sent_before(connection, reward)
                self.by_event_id[bandit, unit, reward.event_id] = earlier
        # These draws may be activated along with a repeat.
        for (bandit, _), draws in self.draws.items():
            named[bandit] += [draw.id for draw in draws if not draw.active]
        for bandit, ids in activated.items():
            named[bandit] += [id for (id,) in _REPEATED.rows(connection, of=bandit, ids=ids)]
        for bandit in sorted(named):
            rows = _LOCK.rows(connection, of=bandit, ids=named[bandit]) if named[bandit] else []
            self.stored |= {(bandit, row[1]): DecisionRecord(*row) for row in rows}
            for id, events in events_of(connection, bandit, [row[1] for row in rows]).items():
                self.events[bandit, id] = events

    def apply(self, write: Write) -> object:
        try:
            if isinstance(write, Insert):
                return self._insert(write)
            row, id = self._find(write.key), write.key[1]
            if row is None and (isinstance(write, Activate) or write.unit is None):
                raise NotFoundError(f"There is no decision {shown(id)}.")
            if isinstance(write, AddReward):
                id, status = self._reward(write, row)
            else:
                status = self._activate(write.key, row, write.wait)
        except InputError as error:
            return error
        so_far = received(row, accepted(self.events[write.key])) if id == write.key[1] else None
        return Receipt(id or None, status, so_far)

    def _find(self, key: Key) -> Any:
        return self.stored.get(key) or self.new.get(key)

    def _insert(self, write: Insert) -> DecisionRecord:
        key, record, forecast = write.key, write.record, write.forecast
        if key in self.new:
            return _repeated(self.new[key], record)
        if key in self.stored:
            (whole,) = _WHOLE.rows(self.connection, of=key[0], ids=[key[1]])
            return _repeated(DecisionRecord(*whole), record)
        if write.sticky_since is not None and record.unit:
            draws = self.draws[key[0], record.unit]
            closed = forecast.closed if forecast else ()
            if repeat := sticky.repeat_of(draws, record, write.offer, closed):
                record, again = repeat, shown_actions(repeat)
                record.cost, record.prices = write.prices.stored(again, write.costs)
                if record.active:
                    self._activate_draw(key[0], record, record.due - record.time)
            else:
                draws.append(record)
        self.new[key] = record
        if forecast:
            self.charges[key[0]].append((forecast, write.offer, record))
        self.counts[key[0]]["decisions"] += 1
        return record

    def _reward(self, write: AddReward, row: Any) -> tuple[str, RewardStatus]:
        """The decision that it went to, and what became of it."""
        bandit, position = write.key[0], row and crediting.position_of(write, row)
        row = None if position is None else row
        record = crediting.record_of(write, row, position or 0, self.now)
        events = self.events[write.key] if row else []
        elsewhere = self.by_event_id.get((bandit, write.unit, write.event_id), [])
        if first := crediting.retried(record, events + elsewhere):
            return first.decision, crediting.status_of_retry(first)
        crediting.require_room(record, events)
        for kept in (events, elsewhere, self.new_events):
            kept.append(record)
        self.counts[bandit][_COUNTED.get(record.status, record.status)] += 1
        if record.status == "accepted" and row.active and crediting.is_complete(row, events):
            self._reschedule(write.key, row, min(self.now, row.due))
        return record.decision, cast(RewardStatus, record.status)

    def _activate(self, key: Key, row: Any, wait: float) -> RewardStatus:
        if row.active or row.batch != WAITING or self.now >= row.due:
            return "duplicate" if row.active else "late"
        row.active, row.activated = True, self.now
        complete = crediting.is_complete(row, self.events[key])
        self._reschedule(key, row, self.now + (0 if complete else wait))
        self._activate_draw(key[0], row, wait)
        return "accepted"

    def _activate_draw(self, bandit: int, shown: Any, wait: float) -> None:
        """Showing a repeat shows its draw's action, and only the draw can be learned from."""
        if shown.repeats and (draw := self._find((bandit, shown.repeats))):
            self._activate((bandit, draw.id), draw, wait)

    def _reschedule(self, key: Key, row: Any, due: float) -> None:
        row.due = due
        if key in self.stored:
            values = {"due": due, "active": bool(row.active), "activated": row.activated}
            self.rescheduled[key] = {"of": key[0], "named": key[1], **values}

    def flush(self) -> None:
        connection = self.connection
        if self.new:
            rows = (astuple(self.new[key]) for key in sorted(self.new))
            append(connection, decisions, _DECISION, rows)
        if self.rescheduled:
            connection.execute(_RESCHEDULE, list(self.rescheduled.values()))
        for bandit, counts in sorted(self.counts.items()):
            more = {f"more_{name}": counts[name] for name in _COUNTS}
            if not _COUNT.changes(connection, of=bandit, **more):
                raise _BanditGoneError(bandit)
        # With a shard locked, sealing waits for this commit.
        if self.new and time.time() - self.now > stretches.AGES[0]:  # the first may have been read
            raise UnavailableError("The server stalled. Retry with the same id.")
        if self.new_events:
            rewarded = {event.bandit for event in self.new_events}
            seals = {bandit: _SEALED.rows(connection, of=bandit)[0] for bandit in rewarded}
            for event in self.new_events:
                sealed, horizon = seals[event.bandit]
                event.arrived = max(self.now, sealed)
                event.moved_to = horizon + 1 if (event.time or 0) < horizon + 1 else None
            append(connection, rewards, _REWARD, map(astuple, self.new_events))
        for bandit, charges in sorted(self.charges.items()):
            pacer, used = charges[-1][0].pacer, used_by(charges, self.now)
            used.prices = pacer.usage.prices  # for the status
            pacer.usage = usage.add(connection, bandit, used)


def _repeated(stored: DecisionRecord, new: DecisionRecord) -> DecisionRecord:
    """The stored decision, if `new` asks for the same."""
    if _request(stored) != _request(new):
        raise ConflictError(f"Decision {shown(new.id)} was made for another request.")
    if new.active and not stored.active:  # it would never be learned from
        raise ConflictError(f"Decision {shown(new.id)} was deferred. Activate it instead.")
    return stored


def _request(record: DecisionRecord) -> object:
    """Spacing, the order of fields and the order of actions do not make a request different."""
    context, offered, excluded, *others = (
        json.decode(text or "[]")
        for text in (record.context, record.offered, record.excluded, record.baseline, record.costs)
    )
    offered = offered if isinstance(offered, dict) else set(map(str, offered))
    count = record.ranking and len(shown_actions(record))
    return context, offered, set(map(str, excluded)), others, record.unit, count
