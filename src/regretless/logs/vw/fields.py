"""Which of a log's features are read. Text logs may have a feature for every word."""

from collections import Counter
from itertools import accumulate, compress
from typing import Any

import numpy as np

from regretless.core.contexts import Contexts
from regretless.core.limits import MAX_FEATURES
from regretless.logs.vw.events import Features
from regretless.tables.json_values import only_fields

_KEPT_OF_MANY, _MOST_COUNTED = 2000, 1_000_000


class Fields:
    """Those that the user named, or all; and of too many to hold, the commonest."""

    def __init__(self, asked: tuple[str, ...] | None) -> None:
        self._asked = None if asked is None else frozenset(asked)
        self._counts: Counter[Any] = Counter()
        self._commonest: frozenset[str] | None = None
        self.width = 0

    def asked_of(self, contexts: list[Features]) -> list[Features]:
        asked = self._asked
        return contexts if asked is None else [only_fields(each, asked) for each in contexts]

    def see(self, contexts: Contexts) -> None:
        columns, full = contexts.layout.columns, len(self._counts) >= _MOST_COUNTED
        counts = np.bincount(contexts.sparse().columns, minlength=len(columns)).tolist()
        for column, count in zip(columns, counts, strict=True):
            if not full or column in self._counts:
                self._counts[column] += count

    def settle(self, whose: str, advice: str = "") -> list[str]:
        """Call it once all were seen. It returns notes for the user."""
        self.width = len(self._counts)
        if self.width <= (_KEPT_OF_MANY if self._asked is None else MAX_FEATURES):
            return []
        names = [column.name for column, _ in self._counts.most_common()]
        columns = Counter(names)  # a name that is both text and a number has two
        widths = accumulate(columns.values())
        self._commonest = frozenset(
            name for name, width in zip(columns, widths, strict=True) if width <= _KEPT_OF_MANY
        )
        found, self.width = self.width, _KEPT_OF_MANY
        self._counts.clear()
        return [
            f"The {whose} have at least {found:,} different features, so only the "
            f"{_KEPT_OF_MANY:,} commonest are read.{advice}"
        ]

    def restored(self, state: dict[str, Any]) -> Contexts:
        """Those of some stored contexts' columns that are read."""
        if self._commonest is not None:
            kept = np.array([name in self._commonest for name, _ in state["columns"]], bool)
            starts, columns, values = state["sparse"].values()
            entries = np.flatnonzero(kept[columns])
            sparse = {
                "starts": entries.searchsorted(starts),
                "columns": kept.cumsum()[columns[entries]] - 1,
                "values": values[entries],
            }
            state = state | {"columns": list(compress(state["columns"], kept)), "sparse": sparse}
        return Contexts.from_state(state)
