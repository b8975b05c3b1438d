"""Contexts as sparse rows of (field, token, value), the form in which ids and words are cheap.

| Input             | Field          | Token     | Value      |
| a number          | its name       | 0         | the number |
| a label, or a tag | its name       | its text  | 1          |
| a vector's item   | its name       | its place | the number |
| free text, also   | name + WORDS   | each word | 1          |
| a time, also      | name + HOUR    | the hour  | 1, and waves of the day as numbers |
|                   | name + WEEKDAY | the day   | 1          |
"""

import math
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_digest

from regretless.core.arrays import Floats, Ints, frozen
from regretless.core.contexts import SPARE_BITS, Contexts, Layout, SparseContexts, Texts, token
from regretless.core.kernel import inline_kernel, kernel
from regretless.core.text import words

FIELD, TOKEN, VALUE = range(3)
WORDS, HOUR, WEEKDAY, _ASPECTS = 1, 2, 3, 4  # a field's hash leaves room for these after it

WEEKDAYS = 50  # the token of Monday. Those of the hours are 1 to 24

_KIND, _NUMBER, _TEXT, _TIME = 2, 0, 1, 2
_TIME_ENTRIES, _HASH_BYTES = 7, 8
_NONE = np.empty(0, np.int64)
_NO_WORDS = np.empty(0), np.zeros(1, np.int64), b""


class Entries(NamedTuple):
    """Row i has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: Ints
    items: Floats  # (entries, 3)
    keys: Ints  # of each (field, token) in a vocabulary, or -1

    def rows(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def take(self, rows: Ints) -> "Entries":
        starts, entries = spans(self.starts, rows)
        return Entries(starts, self.items.take(entries, axis=0), self.keys[entries])


def spans(starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The starts of these rows once they are picked out, and where their entries were."""
    firsts, lengths = starts[rows], starts[rows + 1] - starts[rows]
    picked = np.concatenate([[0], np.cumsum(lengths)])
    return picked, np.arange(picked[-1]) + np.repeat(firsts - picked[:-1], lengths)


def no_entries(rows: int) -> Entries:
    return Entries(np.zeros(rows + 1, np.int64), np.empty((0, 3)), _NONE)


def source_of(field: Any) -> Any:
    """The field that words, an hour or a weekday came from."""
    return field - field % _ASPECTS


@kernel
def is_derived(field: float) -> bool:
    return field % _ASPECTS != 0


def are_words(fields: Any) -> Any:
    return fields % _ASPECTS == WORDS


@kernel
def is_word(field: float) -> bool:
    return field % _ASPECTS == WORDS


@inline_kernel
def place_in(ordered: Floats, value: float) -> int:
    """As `np.searchsorted`, which is slow to compile."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@lru_cache(maxsize=256)
def describe(layout: Layout) -> tuple[Floats, dict[float, str]]:
    """Each column's field, token and kind, and each field's name."""
    plan, names = np.empty((len(layout.columns), 3)), {}
    for index, (name, is_text) in enumerate(layout.columns):
        kind = _TEXT if is_text else _TIME if name in layout.times else _NUMBER
        stem, _, item = name.partition("[")
        listed = kind == _NUMBER and stem and item.endswith("]")
        field = source_of(token(stem if listed else name))
        plan[index], names[field] = (field, token(item[:-1]) if listed else 0, kind), stem or name
    return plan, names


def entries_of(contexts: Contexts) -> tuple[Ints, Floats]:
    """The `starts` and `items` of some contexts."""
    return make_entries(*cells_of(contexts))


def cells_of(contexts: Contexts) -> tuple[Any, ...]:
    """What `make_entries` takes."""
    plan = describe(contexts.layout)[0]
    if type(contexts) is SparseContexts:
        starts, columns, values = contexts.sparse()
        cells = frozen(values[None])
    else:
        starts, columns, cells = _NONE, _NONE, contexts.cells
    found = _words_in(cells, contexts.texts) if contexts.texts else _NO_WORDS
    return cells, starts, columns, plan, *found


def _words_in(cells: Floats, texts: Texts) -> tuple[Floats, Ints, bytes]:
    """The sorted tokens of these cells' texts, where each one's words start, and their hashes."""
    held = sorted(texts.keys() & cells.ravel().tolist())
    found = list(map(_hashed_words, map(texts.__getitem__, held)))
    return np.array(held), np.array([0, *accumulate(map(len, found))]), b"".join(found)


@lru_cache(maxsize=1024)  # a text is read to decide, and again to learn
def _hashed_words(text: str) -> bytes:
    return b"".join(map(xxh3_64_digest, words(text)))


@kernel
def make_entries(
    cells: Floats, starts: Ints, columns: Ints, plan: Floats,
    texts: Floats, word_starts: Ints, hashes: bytes,
) -> tuple[Ints, Floats]:  # fmt: skip
    """`cells` is a matrix if there are no `starts`, and else one row of sparse values."""
    sparse, width = len(starts) > 0, cells.shape[1]
    rows, most = len(starts) - 1 if sparse else len(cells), len(cells) * width
    for column in range(len(columns) if sparse else width):
        if plan[columns[column] if sparse else column, _KIND] == _TIME:
            most += _TIME_ENTRIES * len(cells)
    for at in range(len(cells) * width if len(texts) else 0):
        cell = cells[at // width, at % width]
        text = place_in(texts, cell)
        if text < len(texts) and texts[text] == cell:
            most += (word_starts[text + 1] - word_starts[text]) // _HASH_BYTES

    ends, items, count = np.zeros(rows + 1, np.int64), np.empty((most, 3)), 0
    for row in range(rows):
        for at in range(starts[row] if sparse else 0, starts[row + 1] if sparse else width):
            cell, column = cells[0 if sparse else row, at], columns[at] if sparse else at
            if math.isnan(cell):
                continue
            field, kind = plan[column, FIELD], plan[column, _KIND]
            if kind != _TEXT:
                count = _put(items, count, field, plan[column, TOKEN], cell)
                if kind == _TIME:
                    count = _put_calendar(items, count, field, cell)
                continue
            count = _put(items, count, field, cell, 1.0)
            text = place_in(texts, cell)
            if text < len(texts) and texts[text] == cell:
                for word in range(word_starts[text], word_starts[text + 1], _HASH_BYTES):
                    count = _put(items, count, field + WORDS, _token_at(hashes, word), 1.0)
        ends[row + 1] = count
    return ends, items[:count]


@inline_kernel
def _token_at(hashes: bytes, start: int) -> float:
    """What `token` gives for the word with this hash."""
    bits = np.uint64(0)
    for at in range(start, start + _HASH_BYTES):
        bits = bits << np.uint64(8) | np.uint64(hashes[at])
    return float(bits >> np.uint64(SPARE_BITS))


@kernel
def _put(items: Floats, count: int, field: float, own_token: float, value: float) -> int:
    items[count, FIELD], items[count, TOKEN], items[count, VALUE] = field, own_token, value
    return count + 1


@kernel
def _put_calendar(items: Floats, count: int, field: float, seconds: float) -> int:
    """In UTC. The waves let an hour learn from its neighbours."""
    hour, weekday = seconds / 3600 % 24, (seconds // 86_400 + 3) % 7
    count = _put(items, count, field + HOUR, 1 + hour // 1, 1.0)
    for wave in (1, 2):
        angle = wave * hour * math.pi / 12
        count = _put(items, count, field + HOUR, 30 + wave, math.sin(angle))
        count = _put(items, count, field + HOUR, 40 + wave, math.cos(angle))
    count = _put(items, count, field + WEEKDAY, WEEKDAYS + weekday, 1.0)
    return _put(items, count, field + WEEKDAY, 60, 1.0 if weekday >= 5 else 0.0)
