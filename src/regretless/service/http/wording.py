"""The dashboard's figures, times and changes, in words."""

import math
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from types import NoneType
from typing import Any, NamedTuple

from msgspec import convert, json

from regretless.core.errors import counted as counted
from regretless.core.objective import PER_DECISION
from regretless.service.learning.monitor import Lift
from regretless.service.status_fields import PastChange
from regretless.service.times import iso
from regretless.service.times import moment as moment

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


class ShownChange(NamedTuple):
    label: str  # on the charts
    time: float
    when: str
    words: str
    is_harm: bool


def figure(value: float, scale: float, sign: str = "") -> str:
    """With enough decimals for two digits of `scale`, so that 999.6 and 999.8 differ."""
    decimals = 1 - math.floor(math.log10(scale or abs(value) or 1))
    if not -14 < decimals < 10:
        return f"{value:{sign}.3g}"
    return f"{value + 0.0:{sign or 'z'},.{max(decimals, 0)}f}"


def interval(low: float, high: float, sign: str = "") -> str:
    return " to ".join(figure(end, high - low, sign) for end in (low, high))


def axis_labels(low: float, high: float) -> list[str]:
    return [figure(low + (high - low) * part, (high - low) / 2) for part in (0, 0.5, 1)]


def lift_value(lift: Lift) -> str:
    """Until the control's rare actions have been drawn, the point says little."""
    width = lift.high - lift.low
    return "Not yet clear" if lift.low < 0 < lift.high else figure(lift.value, width, "+")


def lift_in_words(lift: Lift) -> str:
    return f"{lift_value(lift)} ({interval(lift.low, lift.high, '+')})"


def amount(value: float | dict[str, float] | None) -> str:
    """A number, or a worth for each action."""
    if isinstance(value, dict):
        return ", ".join(f"{amount(each)} for {action}" for action, each in value.items())
    return "unknown" if value is None else f"{value:,.10g}"


def cost(value: float | dict[str, float]) -> str:
    parts = value if isinstance(value, dict) else {PER_DECISION: value}
    per = {PER_DECISION: "decision"}
    return " and ".join(f"{amount(x)} for each {per.get(name, name)}" for name, x in parts.items())


def duration(seconds: float) -> str:
    unit, length = next((each for each in _UNITS if seconds >= 2 * each[1]), ("second", 1))
    return f"{round(seconds / length, 1):,g} {unit}{'s' * (seconds != 1)}"


def age(text: str) -> str:
    seconds = time.time() - datetime.fromisoformat(text).timestamp()
    length = next((length for _, length in _UNITS if seconds >= 2 * length), 1)
    return f"{duration(seconds // length * length)} ago" if seconds >= 2 else "a moment ago"


def shown_changes(changes: Sequence[PastChange]) -> list[ShownChange]:
    """Newest first, and numbered from the oldest."""
    numbers = iter(range(sum(each.kind != "created" for each in changes), 0, -1))
    return [
        ShownChange(
            "" if each.kind == "created" else str(next(numbers)),
            datetime.fromisoformat(each.time).timestamp(),
            moment(each.time),
            _change_in_words(each.kind, each.detail),
            each.kind in ("fell back", "harm found"),
        )
        for each in changes
    ]


def _change_in_words(kind: str, detail: dict[str, Any]) -> str:
    if kind in ("rewards returned", "rewards recovered"):
        lack = "with none" if kind == "rewards returned" else "that all did poorly"
        since = moment(iso(detail["since"]))
        return f"{kind.capitalize()}, after {detail['decisions']:,} decisions {lack} since {since}"
    if kind in ("settings changed", "wait grew"):
        each = (words for name, ends in detail.items() for words in _changed(name, *ends))
        return f"Changed {'; '.join(each)}"
    if detail.get("harm"):
        harm = convert(detail["harm"], Lift)
        start = "Fell back to the baseline" if kind == "fell back" else "Harm was found"
        return f"{start}: the lift was {lift_in_words(harm)} over {harm.decisions:,} decisions"
    forms = {
        "pinned": "Pinned version {after}",
        "rolled back": "Rolled back from version {before} to {after}",
        "model replaced": "A file replaced version {before}",
    }
    return forms[kind].format(**detail) if kind in forms else kind.capitalize()


def _changed(name: str, old: Any, new: Any) -> Iterator[str]:
    if {type(old), type(new)} - {NoneType} == {dict}:
        for key in (old := old or {}) | (new := new or {}):
            yield from _changed(f"{name} for {key}", old.get(key), new.get(key))
    elif old != new:
        yield f"{name} from {_setting(old)} to {_setting(new)}"


def _setting(value: object) -> str:
    return "unset" if value is None else amount(value) if type(value) is float else as_json(value)


def as_json(value: object, most: int = 2000) -> str:
    text = json.format(json.encode(value), indent=0).decode()
    return text[:most] + "…" * (len(text) > most)
