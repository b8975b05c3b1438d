"""What the client sends, and what it hands back."""

import json
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.errors import InputError, shown
from ..core.json_values import as_json_value

_UNUSED = "default-"  # starts the id of a choice that the service must never learn from


@dataclass(frozen=True)
class Choice:
    """What to show. Report its rewards under `id`, whether or not it is the default."""

    id: str
    action: Any  # of a ranking, the top one
    actions: list[Any]  # all of a ranking, in order
    probability: float | None  # of `action`; None for a default
    is_default: bool


class Question:
    """A request for a decision. It is deferred: the service ignores it until it is activated."""

    def __init__(
        self, bandit: str, context: object, default: Any, timeout: float, **options: Any
    ) -> None:
        # Ids that rise with time keep the service's index compact.
        self.id = f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"
        self.bandit, self.deadline = bandit, time.monotonic() + timeout
        given = {name: _listed(value) for name, value in options.items() if value is not None}
        self.body = encoded({"id": self.id, "defer": True, "context": context, **given})
        ranked = "count" in given and default is not None
        if ranked and not isinstance(default := _listed(default), list):
            raise InputError(f"With count, default is a list of actions, not {shown(default)}.")
        self._default = list(default) if ranked else [] if default is None else [default]
        offered = given.get("actions")  # JSON turns a dict's keys into text
        self._own = {f"{key}": key for key in offered} if isinstance(offered, Mapping) else {}

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def answered(self, reply: Mapping[str, Any]) -> Choice:
        placed = reply.get("ranking") or [reply]
        actions = [self._own.get(each["action"], each["action"]) for each in placed]
        return Choice(self.id, actions[0], actions, reply["probability"], False)

    def unanswered(self) -> Choice:
        return Choice(_UNUSED + self.id, next(iter(self._default), None), self._default, None, True)


def _listed(value: Any) -> Any:
    """A range, an array or a dict's keys will do for a list of actions, as in the library."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return list(value) if several else value


def reward_message(id: str | None, value: object, **options: object) -> bytes | None:
    """None for a default choice, which has no decision to reward."""
    given = {name: each for name, each in {"id": id, **options}.items() if each is not None}
    if ("id" in given) == ("unit" in given) or not isinstance(id, str | int | None):
        raise InputError(f"A reward needs either a unit or the id of a choice, not {shown(id)}.")
    if not isinstance(number := as_json_value(value), int | float):
        raise InputError(f"A reward must be a finite number, not {shown(value)}.")
    if "unit" in given:  # or one that waited in the queue would go to a later decision
        given.setdefault("time", time.time())
    message = encoded({**given, "value": number})
    return None if str(id).startswith(_UNUSED) else message


def encoded(fields: Mapping[str, Any]) -> bytes:
    plain = as_json_value(fields)
    try:
        return json.dumps(plain, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise InputError(
            f"Only finite numbers and valid Unicode can be sent, unlike in {shown(plain)}."
        ) from None
