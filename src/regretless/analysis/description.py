"""A short rule in words, and as an SQL CASE expression."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from regretless.analysis.policies import Cases, Test
from regretless.core.flatten import text_of
from regretless.features.column_bins import Bins, binned
from regretless.logs.rows import Rows

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Leaf(NamedTuple):
    conditions: list[str]  # from the root down
    action: str
    share: float  # of the training rows


class Description(NamedTuple):
    leaves: list[Leaf]
    sql: str

    @property
    def words(self) -> list[str]:
        return [_sentence(leaf) for leaf in self.leaves]


def _sentence(leaf: Leaf) -> str:
    if not leaf.conditions:
        return f"Always: {leaf.action}"
    several = len(leaf.conditions) > 1
    parts = [f"({each})" if several and " or " in each else each for each in leaf.conditions]
    return f"If {' and '.join(parts)}: {leaf.action} ({leaf.share:.0%} of rows)"


def always(action: str) -> Description:
    return Description([Leaf([], action, 1.0)], _case([f"  WHEN 1 = 1 THEN {_quoted(action)}"]))


def describe(policy: Cases, rows: Rows) -> Description:
    """`rows` are those that it was fitted to. They hold the text behind its categories."""
    if len(policy.cases) == 1:
        return always(policy.actions[policy.cases[0].scores.argmax()])
    columns = [_Column(bins, rows) for bins in policy.bins]
    codes = binned(policy.bins, rows.contexts)
    leaves, lines = [], []
    for case in policy.cases:
        action, tests = policy.actions[case.scores.argmax()], list(case.tests)
        if len(tests) == 2 and tests[0].column == tests[1].column:
            tests[1] = Test(tests[0].column, tests[0].mask & tests[1].mask)
        words = [columns[column].words(mask) for column, mask in tests]
        sql = [columns[column].sql(mask) for column, mask in tests]
        leaves.append(Leaf(words, action, float(case.holds(codes).mean())))
        lines.append(f"  WHEN {' AND '.join(sql)} THEN {_quoted(action)}")
    return Description(leaves, _case([*lines[:-1], f"  ELSE {_quoted(leaves[-1].action)}"]))


def _case(lines: Sequence[str]) -> str:
    return "\n".join(["CASE", *lines, "END"])


def _quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


class _Column:
    """Writes conditions on one column, in the terms of its own values."""

    def __init__(self, bins: Bins, rows: Rows) -> None:
        self.bins, self.name = bins, bins.column.name
        cells = rows.contexts.cells[:, rows.contexts.layout.position[bins.column]]

        def record(mask: Any) -> Any:
            return rows.take(np.flatnonzero(mask)[:1]).contexts.records[0]

        first = record(~np.isnan(cells))
        self.example = first.get(self.name) if isinstance(first, dict) else None
        self.labels, self.has_others = [], False
        if bins.column.is_text:
            self.labels = [text_of(record(cells == token), token) for token in bins.edges]
            self.has_others = bool((bins.codes(cells) == len(bins.edges)).any())

    def words(self, mask: int) -> str:
        inside, missing = self._bins_in(mask)
        if self.bins.column.is_text:
            named, others = self._labels_in(inside)
            unnamed = [label for label in self.labels if label not in named]
            if not others or (named and not self.has_others and len(named) <= len(unnamed)):
                parts = named
            else:
                parts = [f"not {' nor '.join(unnamed)}" if unnamed else "present"]
        elif isinstance(self.example, bool):
            parts = [str(self._truth(code)).lower() for code in inside]
        else:
            parts = [self._range_words(low, high) for low, high in self._ranges(inside)]
        if missing and (self.bins.has_missing or not parts):
            parts = [*parts, "missing"]
        return f"{self.name} is {' or '.join(parts)}"

    def sql(self, mask: int) -> str:
        inside, missing = self._bins_in(mask)
        name = _quoted(self.name, '"')
        if self.bins.column.is_text:
            named, others = self._labels_in(inside)
            listed = [label for label in self.labels if (label in named) != others]
            values = ", ".join(map(_quoted, listed))
            parts = [f"{name} {'NOT ' * others}IN ({values})"] if listed else []
            parts += [f"{name} IS NOT NULL"] * (others and not listed)
        elif isinstance(self.example, bool):
            parts = [f"{name} = {str(self._truth(code)).upper()}" for code in inside]
        else:
            parts = [self._range_sql(name, low, high) for low, high in self._ranges(inside)]
        parts += [f"{name} IS NULL"] * missing
        return f"({' OR '.join(parts)})" if len(parts) > 1 else parts[0] if parts else "1 = 0"

    def _bins_in(self, mask: int) -> tuple[list[int], bool]:
        last = self.bins.size - 1
        return [code for code in range(last) if mask >> code & 1], bool(mask >> last & 1)

    def _labels_in(self, inside: list[int]) -> tuple[list[str], bool]:
        named = sorted(self.labels[code] for code in inside if code < len(self.labels))
        return named, len(self.labels) in inside

    def _truth(self, code: int) -> bool:
        return bool(code) if len(self.bins.edges) else bool(self.example)

    def _ranges(self, inside: list[int]) -> list[tuple[float | None, float | None]]:
        edges = [None, *self.bins.edges.tolist(), None]
        runs = [[c for _, c in run] for _, run in groupby(enumerate(inside), lambda p: p[1] - p[0])]
        return [(edges[run[0]], edges[run[-1] + 1]) for run in runs]

    def _range_words(self, low: float | None, high: float | None) -> str:
        dated = isinstance(self.example, date)
        if low is None:
            below = "before" if dated else "under"
            return "present" if high is None else f"{below} {self._value(high)}"
        if high is None:
            return f"{'no earlier than' if dated else 'at least'} {self._value(low)}"
        return f"from {self._value(low)} to under {self._value(high)}"

    def _range_sql(self, name: str, low: float | None, high: float | None) -> str:
        quote = _quoted if isinstance(self.example, date) else str
        ends = [(low, ">="), (high, "<")]
        parts = [
            f"{name} {sign} {quote(self._value(end))}" for end, sign in ends if end is not None
        ]
        return " AND ".join(parts) or f"{name} IS NOT NULL"

    def _value(self, edge: float) -> str:
        if isinstance(self.example, datetime):
            moment = _EPOCH + timedelta(seconds=edge)
            return (moment if self.example.tzinfo else moment.replace(tzinfo=None)).isoformat(" ")
        if isinstance(self.example, date):  # the first midnight that is not before the edge
            return (_EPOCH + timedelta(days=-(-edge // 86_400))).date().isoformat()
        return repr(edge).removesuffix(".0")
