"""Writing decisions, activations and rewards: many requests in one synced transaction."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from msgspec import json

from regretless.core.errors import InputError, shown
from regretless.service.errors import ConflictError, NotFoundError, UnavailableError
from regretless.service.store.database import Database
from regretless.service.store.schema import SHARDS, WAITING, decisions, tallies

Record = dict[str, Any]  # a row of `decisions`
Key = tuple[int, str]  # a bandit's key and a decision's id


@dataclass(slots=True)
class Insert:
    record: Record
    fresh_id: bool  # made by the server, so it cannot be stored already


@dataclass(slots=True)
class Reward:
    key: Key
    value: float


@dataclass(slots=True)
class Activate:
    key: Key
    wait: float


Write = Insert | Reward | Activate

_CHANGING = ("reward", "late_reward", "due", "active")
_UPDATE = decisions.update().where(
    decisions.c.bandit == sa.bindparam("of"), decisions.c.id == sa.bindparam("named")
)
_NAMED = decisions.c.bandit == sa.bindparam("of"), decisions.c.id.in_(sa.bindparam("ids"))
_WHOLE = sa.select(decisions).where(*_NAMED)
# A reward needs none of a decision's JSON, which may be a megabyte.
_STORED = (
    sa.select(*decisions.c[("bandit", "id", "batch", "default_reward", *_CHANGING)])
    .where(*_NAMED)
    .order_by(decisions.c.id)
    .with_for_update()
)
_COUNTS = ("decisions", "rewards", "late_rewards")
_COUNT = (
    tallies.update()
    .where(tallies.c.bandit == sa.bindparam("of"), tallies.c.shard == sa.bindparam("at"))
    .values({name: tallies.c[name] + sa.bindparam(f"more_{name}") for name in _COUNTS})
)


def commit(database: Database, writes: Sequence[Write], now: float) -> list[Any]:
    """Each write's answer, or the InputError that refuses it."""
    for _ in range(4):
        try:
            with database.writing() as connection:
                batch = _Batch(connection, writes, now)
                answers = [batch.apply(write) for write in writes]
                batch.flush()
            return answers
        except sa.exc.IntegrityError:  # another replica has just stored one of these ids
            continue
    raise UnavailableError("Other replicas keep storing the same ids.")


class _Batch:
    """Works on locked copies of the rows, so that each write sees those before it."""

    def __init__(self, connection: sa.Connection, writes: Sequence[Write], now: float) -> None:
        self.now, self.connection = now, connection
        self.new: dict[Key, Record] = {}
        self.changed: dict[Key, Record] = {}
        self.counts: dict[int, Counter[str]] = defaultdict(Counter)
        wanted = defaultdict(list)
        for write in writes:
            if not isinstance(write, Insert):
                wanted[write.key[0]].append(write.key[1])
            elif not write.fresh_id:
                wanted[write.record["bandit"]].append(write.record["id"])
        # Locks are taken in one order everywhere, so that replicas never deadlock.
        self.rows: dict[Key, Record] = {
            (bandit, row["id"]): dict(row)
            for bandit in sorted(wanted)
            for row in connection.execute(_STORED, {"of": bandit, "ids": wanted[bandit]}).mappings()
        }

    def apply(self, write: Write) -> object:
        if isinstance(write, Insert):
            return self._insert(write.record)
        if (row := self.rows.get(write.key)) is None:
            return NotFoundError(f"There is no decision {shown(write.key[1])}.")
        waiting = row["batch"] == WAITING and self.now < row["due"]
        if isinstance(write, Reward):
            status = self._reward(row, write.value, waiting)
        elif row["active"]:
            status = "duplicate"
        elif waiting:
            on_arrival = row["default_reward"] is None and row["reward"] is not None
            self._change(row, active=True, due=self.now + (0 if on_arrival else write.wait))
            status = "accepted"
        else:
            status = "late"
        return status, row["reward"]

    def _insert(self, record: Record) -> Record | InputError:
        key = record["bandit"], record["id"]
        if (stored := self.rows.get(key)) is None:
            self.rows[key] = self.new[key] = stored = dict(record)
            self.counts[key[0]]["decisions"] += 1
            return stored
        if "context" not in stored:
            whole = self.connection.execute(_WHOLE, {"of": key[0], "ids": [key[1]]})
            stored = {**whole.mappings().one(), **stored}
        if not _same_request(stored, record):
            return ConflictError(
                f"Decision {shown(key[1])} was made with another context or actions."
            )
        if record["active"] and not stored["active"]:  # it would never be learned from
            return ConflictError(f"Decision {shown(key[1])} was deferred. Activate it instead.")
        return stored

    def _reward(self, row: Record, value: float, waiting: bool) -> str:
        if row["reward"] is not None:
            return "duplicate" if row["reward"] == value else "ignored"
        if waiting:
            on_arrival = row["default_reward"] is None and row["active"]
            self._change(row, reward=value, due=self.now if on_arrival else row["due"])
            self.counts[row["bandit"]]["rewards"] += 1
            return "accepted"
        if row["late_reward"] is None:
            self._change(row, late_reward=value)
            self.counts[row["bandit"]]["late_rewards"] += 1
        return "late" if row["late_reward"] == value else "ignored"

    def _change(self, row: Record, **values: object) -> None:
        row.update(values)
        if (key := (row["bandit"], row["id"])) not in self.new:
            self.changed[key] = {"of": key[0], "named": key[1]} | {c: row[c] for c in _CHANGING}

    def flush(self) -> None:
        connection = self.connection
        if self.new:
            statement, values_of = _insert_for(connection.dialect)
            connection.exec_driver_sql(
                statement, [values_of(self.new[k]) for k in sorted(self.new)]
            )
        if self.changed:
            connection.execute(_UPDATE, list(self.changed.values()))
        shard = random.randrange(SHARDS)
        for bandit, counts in sorted(self.counts.items()):
            more = {f"more_{name}": counts[name] for name in _COUNTS}
            connection.execute(_COUNT, {"of": bandit, "at": shard, **more})


@cache
def _insert_for(dialect: sa.Dialect) -> tuple[str, Callable[[Record], Any]]:
    """Compiled once and bound by the driver, which is several times as quick a row."""
    columns = [column.name for column in decisions.c if not column.primary_key]
    compiled = decisions.insert().inline().compile(dialect=dialect, column_keys=columns)
    return str(compiled), itemgetter(*compiled.positiontup) if compiled.positiontup else dict


def _same_request(stored: Record, new: Record) -> bool:
    """Spacing, the order of fields and the order of actions do not make a request different."""

    def offered(record: Record) -> object:
        actions = json.decode(record["offered"]) if record["own_offer"] else []
        return actions if isinstance(actions, dict) else set(map(str, actions))

    same_context = json.decode(stored["context"]) == json.decode(new["context"])
    return bool(same_context and offered(stored) == offered(new))
