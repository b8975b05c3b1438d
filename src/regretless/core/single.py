"""One raw context to a batch of one, quickly."""

import math
import struct
from datetime import date, timedelta
from operator import itemgetter
from typing import Any

import numpy as np

from regretless.core.contexts import Column, Contexts, layout_of, token
from regretless.core.flatten import flatten
from regretless.core.limits import MAX_MAGNITUDE

_FLOAT = np.dtype(np.float64)
_TIMES = (date, timedelta, np.datetime64, np.timedelta64)


class _Shortcut:
    """Reads flat dicts that have known keys and kinds of value, without a walk."""

    __slots__ = ("layout", "pack", "shape", "text_at", "values")

    def __init__(self, columns: tuple[Column, ...]) -> None:
        names = [column.name for column in columns]
        self.layout = layout_of(columns)
        self.values: Any = itemgetter(*names) if len(names) > 1 else lambda c: (c[names[0]],)
        self.text_at = [index for index, column in enumerate(columns) if column.is_text]
        self.pack = struct.Struct(f"{len(names)}d").pack
        self.shape = (1, len(names))


_shortcuts: dict[int, _Shortcut] = {}  # for the latest dict with each number of keys


def read_context(context: object) -> Contexts:
    if type(context) is dict and (shortcut := _shortcuts.get(len(context))):
        try:
            values = shortcut.values(context)
            if shortcut.text_at:
                values = list(values)
                for index in shortcut.text_at:
                    text = values[index]
                    values[index] = token(text) if type(text) is str else math.nan
            # One call rules out text among the numbers, missing values and infinities.
            if math.hypot(*values) <= MAX_MAGNITUDE:
                cells = np.ndarray(shortcut.shape, _FLOAT, shortcut.pack(*values))
                return Contexts(shortcut.layout, cells, (context.copy(),))
        except (KeyError, TypeError, ValueError, OverflowError):
            pass

    found, copy = flatten(context)
    columns = tuple(sorted(found))
    row = np.array([[found[column] for column in columns]], np.float64)
    row.flags.writeable = False
    contexts = Contexts(layout_of(columns), row, (copy,))
    flat = type(context) is dict and len(context) == len(columns) > 0
    if flat and all(_is_plain(context, column.name) for column in columns):
        if len(_shortcuts) >= 64:
            _shortcuts.clear()
        _shortcuts[len(columns)] = _Shortcut(columns)
    return contexts


def _is_plain(context: Any, name: str) -> bool:
    # A NumPy time can pass for a float, but in nanoseconds.
    return name in context and not isinstance(context[name], _TIMES)
