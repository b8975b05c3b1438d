"""Times as people read and write them. The database holds seconds since 1970."""

from datetime import UTC, datetime

from regretless.core.errors import InputError, shown
from regretless.core.times import read_time


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def seconds_of(name: str, text: str | float | None) -> float | None:
    if text is None or text == "":
        return None
    if not isinstance(text, str):
        return read_time(text)
    try:
        time = datetime.fromisoformat(text.strip())
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise InputError(
            f"{name} must be like 2026-03-01 or 2026-03-01T12:00:00Z, not {shown(text)}. A time "
            "with no zone is UTC, and in a URL a + is written %2B."
        ) from None


def time_of_event(given: str | float | None, now: float) -> float | None:
    """A date comes after that day's decisions, as in a log's table of events."""
    seconds = seconds_of("time", given)
    if seconds and isinstance(given, str) and len(given.strip()) <= len("2026-03-01"):
        return max(seconds, min(seconds + 86_399.999, now))
    return seconds


def moment(text: str) -> str:
    """What `iso` gave, for people to read."""
    return f"{text[:19].replace('T', ' ')} UTC"
