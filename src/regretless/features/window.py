"""Recent rows, kept raw so that they can be encoded again when the scales improve."""

from collections.abc import Iterable

import numpy as np

from regretless.core.arrays import Ints
from regretless.core.contexts import Column, Layout
from regretless.core.errors import InputError
from regretless.core.model_file import State

MAX_COLUMNS = 2_000
SLOT, REWARD, CELLS = 0, 1, 2  # where each part of a row starts


def new_columns(known: Layout, layouts: Iterable[Layout]) -> set[Column]:
    """The columns that these layouts would add; refuses too many."""
    new = {c for layout in layouts for c in layout.columns if c not in known.position}
    if len(new) + len(known.columns) > MAX_COLUMNS:
        raise InputError(
            f"This learner takes at most {MAX_COLUMNS:,} different columns. If ids or words "
            'are used as keys or tags, pass them as values instead, such as {"user": "u123"}.'
        )
    return new


class Window:
    """Rows of (action's slot, reward, cells), over every column seen so far."""

    def __init__(self, capacity: int) -> None:
        self.layout = Layout(())  # in order of arrival
        self.rows = np.full((capacity, CELLS), np.nan)
        self._targets: dict[Layout, Ints] = {}

    def knows(self, layout: Layout) -> bool:
        return layout in self._targets

    def new_columns(self, layouts: Iterable[Layout]) -> set[Column]:
        return new_columns(self.layout, layouts)

    def targets(self, layout: Layout) -> Ints:
        """Where each column of `layout` goes in a row. New columns are added."""
        targets = self._targets.get(layout)
        if targets is None:
            if new := sorted(self.new_columns([layout])):
                self.layout = Layout((*self.layout.columns, *new))
                self.rows = np.hstack([self.rows, np.full((len(self.rows), len(new)), np.nan)])
            if len(self._targets) >= 64:
                self._targets.clear()
            targets = self._targets[layout] = self.layout.locate(layout.columns) + CELLS
        return targets

    def state(self, filled: int) -> State:
        return {"columns": self.layout.columns, "rows": self.rows[:filled]}

    def restore(self, state: State) -> None:
        self.layout = Layout(tuple(Column(*column) for column in state["columns"]))
        self.rows = np.full((len(self.rows), state["rows"].shape[1]), np.nan)
        self.rows[: len(state["rows"])] = state["rows"]
        self._targets = {}
