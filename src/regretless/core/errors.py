"""The error that bad input raises, and help in wording it."""

import re
import reprlib
from collections.abc import Callable, Iterable
from itertools import islice


class InputError(ValueError):
    """Input that cannot be used. The message names the cause, and nothing was changed."""


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


def shown(value: object) -> str:
    """A user's value, cut to a length that suits a message."""
    if isinstance(value, int) and value.bit_length() > 1000:
        return "an integer of hundreds of digits"
    return _SHORT.repr(value)


def renumbered(error: InputError, place: Callable[[int], str]) -> InputError:
    """`error` with the row that it names within a batch replaced by its place in the file."""
    return InputError(re.sub(r"^Row (\d+)", lambda row: f"Row {place(int(row[1]))}", str(error)))


def listed(values: Iterable[object], most: int = 12) -> str:
    """The first few of a user's values, for a message."""
    first = [shown(value) for value in islice(values, most + 1)]
    return ", ".join(first[:most]) + (", …" if len(first) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
