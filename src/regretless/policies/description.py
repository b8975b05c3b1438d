"""A short rule in the terms of the columns' own values, and in words."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from regretless.core.actions import action_text
from regretless.core.arrays import Mask
from regretless.core.contexts import Column, Contexts
from regretless.core.flatten import text_of
from regretless.core.text import as_time
from regretless.features.column_bins import Bins, binned
from regretless.policies.conditions import Condition, Leaf, Source
from regretless.policies.scoring import Cases

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NEGLIGIBLE = 1e-4  # of a probability


class Description(NamedTuple):
    """Every row is in one leaf."""

    leaves: list[Leaf]

    @property
    def words(self) -> list[str]:
        return [
            f"If {leaf.when}: {leaf.gives} ({leaf.share:.0%} of rows)"
            if leaf.conditions
            else f"{'Always:' if leaf.gives == leaf.action else 'Give'} {leaf.gives}"
            for leaf in self.leaves
        ]

    @property
    def sql(self) -> str:
        return self.to_sql()

    @property
    def is_random(self) -> bool:
        return any(leaf.chances for leaf in self.leaves)

    def to_sql(self, dialect: str | None = None) -> str:
        """A CASE expression. If the dialect cannot state the rule, a comment that says why."""
        from regretless.policies.sql import case_expression  # SQLGlot is slow to import

        return case_expression(self.leaves, dialect)


def describe(policy: Cases, contexts: Contexts, offered: Mask | None = None) -> Description:
    """`contexts` are those that its bins came from, which hold the text behind its categories.

    `offered` is (rows or 1, actions).
    """
    columns = [ColumnWords(bins, contexts) for bins in policy.bins]
    codes, leaves, names = binned(policy.bins, contexts), [], [*map(action_text, policy.actions)]
    for case in policy.cases:
        conditions = [columns[column].condition(mask) for column, mask in case.splits]
        chances, rows = policy.chosen_by(case.scores[None])[0], case.holds(codes)
        leaf = Leaf(conditions, names[first := chances.argmax()], float(rows.mean()))
        if len(drawn := [a for a in np.argsort(-case.scores) if chances[a] > _NEGLIGIBLE]) > 1:
            leaf = leaf._replace(chances=tuple((names[a], float(chances[a])) for a in drawn))
        elif offered is not None and len(offered) > 1 and not offered[rows, first].all():
            others = np.where(offered[rows & ~offered[:, first]], case.scores, -np.inf)
            second, *more = np.unique(others.argmax(axis=1))
            leaf = leaf._replace(otherwise="the best that is" if more else names[second])
        leaves.append(leaf)
    return Description(leaves)


def _source(context: object, name: str, path: tuple[str, ...] = ()) -> Source | None:
    for key, value in context.items() if isinstance(context, dict) else ():
        own, rest = (*path, str(key)), name.removeprefix(str(key))
        value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        if str(key) == name and value is not None:
            return Source(own, (isinstance(value, str) and as_time(value)) or value)
        if name.startswith(f"{key}.") and (found := _source(value, rest[1:], own)):
            return found
        if name.startswith(f"{key}[") and isinstance(value, list) and rest[1:-1] in value:
            return Source(own, None, rest[1:-1])
    return None


class ColumnWords:
    def __init__(self, bins: Bins, contexts: Contexts) -> None:
        self.bins, self.name = bins, bins.column.name
        cells = contexts.columns([bins.column])[:, 0]
        first = contexts.records[int(np.argmax(~np.isnan(cells)))]
        source = _source(first, self.name)
        self.example = source and source.example
        mixed = Column(self.name, not bins.column.is_text) in contexts.layout.position
        self.source = None if mixed else source
        self.labels, self.has_others = [], False
        if bins.column.is_text:
            records = (contexts.records[int(np.argmax(cells == token))] for token in bins.edges)
            self.labels = list(map(text_of, records, bins.edges))
            self.has_others = bool((bins.codes(cells) == len(bins.edges)).any())

    def condition(self, mask: int) -> Condition:
        last = self.bins.size - 1
        inside, missing = [code for code in range(last) if mask >> code & 1], bool(mask >> last & 1)
        values: list[Any] = []
        negated, ranges = False, []
        if self.bins.column.is_text:
            named = sorted(self.labels[code] for code in inside if code < len(self.labels))
            unnamed = [label for label in self.labels if label not in named]
            negated = len(self.labels) in inside
            values = sorted(unnamed) if negated else named
            parts = named
            if negated and (self.has_others or not named or len(named) > len(unnamed)):
                parts = [f"not {' nor '.join(values)}" if values else "present"]
        elif isinstance(self.example, bool):
            values = [bool(code if len(self.bins.edges) else self.example) for code in inside]
            parts = [str(value).lower() for value in values]
        else:
            ranges = self._ranges(inside)
            parts = [self._range_words(low, high) for low, high in ranges]
        if missing and (self.bins.has_missing or not parts):
            parts = [*parts, "missing"]
        words = f"{self.name} is {' or '.join(parts)}"
        if self.source and self.source.tag is not None:
            has = "includes" if ranges else "does not include"
            words = f"{'.'.join(self.source.path)} {has} {self.source.tag}"
        return Condition(self.name, self.source, values, negated, ranges, missing, words)

    def _ranges(self, inside: list[int]) -> list[tuple[Any, Any]]:
        edges = [None, *map(self._value, self.bins.edges.tolist()), None]
        runs = [[c for _, c in run] for _, run in groupby(enumerate(inside), lambda p: p[1] - p[0])]
        return [(edges[run[0]], edges[run[-1] + 1]) for run in runs]

    def _range_words(self, low: Any, high: Any) -> str:
        dated = isinstance(self.example, date | time)
        low, high = (None if end is None else str(end).removesuffix(".0") for end in (low, high))
        if low is None:
            return "present" if high is None else f"{'before' if dated else 'under'} {high}"
        if high is None:
            return f"{'no earlier than' if dated else 'at least'} {low}"
        return f"from {low} to under {high}"

    def _value(self, edge: float) -> Any:
        if isinstance(self.example, datetime):
            moment = _EPOCH + timedelta(seconds=edge)
            return moment if self.example.tzinfo else moment.replace(tzinfo=None)
        if isinstance(self.example, date):  # the first midnight that is not before the edge
            return (_EPOCH + timedelta(days=-(-edge // 86_400))).date()
        if isinstance(self.example, time):
            return (_EPOCH + timedelta(seconds=edge)).time()
        return timedelta(seconds=edge) if isinstance(self.example, timedelta) else edge
