"""When a decision was made, as users give it. Inside, a time is seconds since 1970."""

from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.errors import InputError, shown

_LATEST = 1e11  # in the year 5138; a count of milliseconds is larger


def read_time(time: Any) -> float:
    """A datetime with no zone is in UTC."""
    seconds = time
    if isinstance(time, np.datetime64):
        seconds = (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif isinstance(time, datetime) and time == time:  # pandas' NaT passes for a datetime
        seconds = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if isinstance(seconds, Real) and not isinstance(seconds, bool) and abs(seconds) < _LATEST:  # type: ignore[operator]
        return float(seconds)
    raise InputError(f"time must be a datetime or seconds since 1970, not {shown(time)}.")


def read_times(times: Any, rows: int) -> Floats | None:
    """One time for all `rows`, or one for each."""
    if times is None:
        return None
    if isinstance(times, str) or not hasattr(times, "__len__"):
        return np.full(rows, read_time(times))
    given = np.asarray(times)
    if given.shape != (rows,):
        raise InputError(f"There are {rows:,} rows but {given.size:,} times.")
    if given.dtype.kind == "M":
        given = (given - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if given.dtype.kind in "iuf" and (np.abs(given) < _LATEST).all():
        return given.astype(np.float64)
    return np.array([read_time(time) for time in given.tolist()], np.float64)


def read_stretches(during: Any, rows: int) -> Floats:
    """(rows, 2) ages in seconds, from a start and an end. Each is one age or one for each row."""
    try:
        start, end = (np.broadcast_to(_seconds(ages), rows) for ages in during)
        if ((start >= 0) & (start < end) & (end < _LATEST)).all():
            return np.column_stack([start, end])
    except (TypeError, ValueError):
        pass
    raise InputError(
        "during is two ages in seconds since the decision, the earlier first, such as (0, 3600), "
        f"not {shown(during)}."
    )


def _seconds(ages: Any) -> Floats:
    given = np.asarray(ages)
    if given.dtype.kind in "iuf":
        return given.astype(np.float64)
    if given.dtype.kind != "m" and not all(isinstance(age, timedelta) for age in given.flat):
        raise TypeError
    return np.asarray(given.astype("m8[us]") / np.timedelta64(1, "s"))
