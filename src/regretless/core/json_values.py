"""Any value of a context as JSON. It imports no NumPy, since the client uses it too."""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any
from uuid import UUID

from .errors import InputError
from .limits import MAX_NESTING

_TAG = "$type"
_READERS: dict[type, Callable[[Any], object]] = {  # a subclass comes before its base
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
    timedelta: lambda seconds: timedelta(seconds=seconds),
    Decimal: Decimal,
    UUID: UUID,
    dict: dict,
}
_READERS_BY_NAME = {kind.__name__: read for kind, read in _READERS.items()}


def as_json_value(value: Any, *, tagged: bool = False, depth: int = 0) -> Any:
    """Lists, dicts, text and numbers that a policy reads as it would read `value`.

    If `tagged`, the standard library's types are marked for `untagged` to bring back.
    """

    def part(inner: Any) -> Any:
        return as_json_value(inner, tagged=tagged, depth=depth + 1)

    if depth > 2 * MAX_NESTING:
        raise InputError(f"The context is nested more than {MAX_NESTING} levels deep.")
    if isinstance(value, Enum):
        return part(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if (fields := _fields(value)) is not None:
        if tagged and (_TAG in fields or any(type(key) is int for key in fields)):
            pairs = [[key if type(key) is int else f"{key}", part(v)] for key, v in fields.items()]
            return {_TAG: "dict", "value": pairs}
        return {f"{key}": part(inner) for key, inner in fields.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [part(item) for item in value]
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        is_time = value.dtype.kind in "mM"  # in nanoseconds it would become a bare integer
        return part((value.astype(f"{value.dtype.kind}8[us]") if is_time else value).tolist())
    if tagged and (kind := next((k for k in _READERS if isinstance(value, k)), None)):
        text = value.total_seconds() if isinstance(value, timedelta) else str(value)
        return {_TAG: kind.__name__, "value": text}
    return _plain_scalar(value)


def untagged(fields: dict[str, Any]) -> object:
    """An `object_hook` for `json.loads`."""
    return _READERS_BY_NAME[fields[_TAG]](fields["value"]) if _TAG in fields else fields


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """Of a dict, a pandas row, a named tuple or a NumPy record."""
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "to_dict") and getattr(value, "ndim", None) == 1:
        return dict(value.to_dict())
    names = getattr(value, "_fields", None) or getattr(getattr(value, "dtype", None), "names", None)
    return dict(zip(names, value, strict=True)) if names else None


def _plain_scalar(value: object) -> object:
    match value:
        case date():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case time():
            return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
        case Real() | Decimal():
            return None if math.isnan(value) else float(value)
    if isinstance(value, UUID) or type(value).__name__ in ("Interval", "Period"):
        return str(value)
    raise InputError(
        f"A context cannot hold a {type(value).__name__}. Use a number, text, a boolean, a date, "
        "None, a list or a dict."
    )
