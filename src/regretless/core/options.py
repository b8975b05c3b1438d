"""Checks of the numbers that users pass as options."""

import math
from numbers import Integral, Real
from typing import Any, TypeAlias

from .errors import InputError, shown
from .limits import MAX_MAGNITUDE

Range: TypeAlias = tuple[float, float]  # of rewards


def number(
    name: str, value: object, low: float = 0.0, high: float = math.inf, *, strict: bool = False
) -> float:
    """`value` as a float from `low` to `high`, the ends left out if `strict`."""
    if isinstance(value, Real) and not isinstance(value, bool) and abs(value) <= MAX_MAGNITUDE:  # type: ignore[operator]
        result = float(value)
        if low < result < high or (not strict and result in (low, high)):
            return result
    if high == math.inf:
        wanted = f"above {low:g}" if strict else f"of at least {low:g}"
    else:
        wanted = f"strictly between {low:g} and {high:g}" if strict else f"from {low:g} to {high:g}"
    raise InputError(f"{name} must be a number {wanted}, not {shown(value)}.")


def whole_number(name: str, value: object, low: int = 1, high: int = 2**63 - 1) -> int:
    """`value` as an int from `low` to `high`. A float such as 1e5 will do."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if whole and not isinstance(value, bool):
        result: int = int(value)  # type: ignore[call-overload]
        if low <= result <= high:
            return result
    wanted = f"of at least {low:,}" if high >= 2**63 - 1 else f"from {low:,} to {high:,}"
    raise InputError(f"{name} must be a whole number {wanted}, not {shown(value)}.")


def read_range(given: Any) -> Range:
    try:
        low, high = (number("reward_range", end, -MAX_MAGNITUDE) for end in given)
        if low < high:
            return low, high
    except (TypeError, ValueError):
        pass
    raise InputError(f"reward_range is two numbers, the lower first, not {shown(given)}.")
