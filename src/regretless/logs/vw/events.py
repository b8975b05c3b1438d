"""One logged event, as both of Vowpal Wabbit's formats give it."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from msgspec import Struct

from regretless.core.errors import InputError, shown
from regretless.core.limits import MAX_ACTIONS, MAX_MAGNITUDE
from regretless.logs.options import SMALLEST_PROPENSITY
from regretless.logs.row_checks import ROUNDING, propensity_fault

Features: TypeAlias = dict[str, Any]

UNLABELLED = "with no label"


class Event(Struct, gc=False):  # several times as quick to make as a named tuple
    line: int
    size: int  # roughly, in characters
    context: Features
    ids: tuple[str, ...] | None  # of the actions; None if the event does not name them all
    features: Sequence[Features] | None  # of the actions
    chosen: int  # a position among the actions
    reward: float
    propensity: float
    probabilities: Sequence[float] = ()  # in the actions' order, if all are known
    survival: float = 1.0  # its probability of being written to the log
    whole_offer: bool = True  # false where `ids` holds only the action that was chosen
    caveat: str = ""  # why it may mislead, in words that follow "N events"


# In place of an event that is left out: why, in words that follow a count.
Parsed: TypeAlias = Event | str


def on_line(number: int, error: Exception) -> InputError:
    return InputError(f"line {number} {error}")


def reward_of(cost: float) -> float:
    if not abs(cost) <= MAX_MAGNITUDE:
        raise InputError(f"has the cost {shown(cost)}, which is not a finite number")
    return 0.0 - cost  # never -0.0


def checked_propensity(value: float) -> float:
    if not SMALLEST_PROPENSITY <= value <= 1 + ROUNDING:
        raise InputError(propensity_fault(value, None).rstrip("."))
    return value


def too_many_actions() -> InputError:
    return InputError(f"brings an event past the limit of {MAX_ACTIONS:,} actions")


def unsupported(kind: str) -> InputError:
    return InputError(
        f"is a {kind} event, which is not supported: each event must choose one action from a list"
    )
