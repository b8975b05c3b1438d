"""The store of past rounds: recent rows, kept raw to be encoded again when the scales improve."""

import numpy as np

from regretless.core.arrays import Ints, frozen
from regretless.core.contexts import Column, Contexts, Layout
from regretless.core.model_file import State
from regretless.features.frequent import MAX_COLUMNS, FrequentColumns

SLOT, REWARD, WEIGHT, CELLS = 0, 1, 2, 3  # where each part of a row starts


class Window:
    """Rows of (action's slot, reward, weight, cells), over the columns that come often enough."""

    def __init__(self, capacity: int) -> None:
        self.layout = Layout(())  # hashed, in order of arrival
        self.rows = np.full((capacity, CELLS), np.nan)
        self._frequent = FrequentColumns()
        self._targets: dict[Layout, Ints] = {}  # of layouts whose columns are all held

    def admit(self, contexts: Contexts, now: int, most: int = MAX_COLUMNS) -> tuple[Contexts, Ints]:
        """Rounds `now` onward with only the columns held, and where in a row each column goes."""
        contexts = contexts.hashed()
        if (targets := self._targets.get(contexts.layout)) is not None:
            return contexts, targets
        admitted = self._frequent.admitted(contexts, self.layout, now, most)
        if admitted:
            self.layout = Layout((*self.layout.columns, *admitted))
            self.rows = np.hstack([self.rows, np.full((len(self.rows), len(admitted)), np.nan)])
        if type(contexts) is Contexts and not any(admitted.values()):
            places = self.layout.locate(contexts.layout.columns)
            if places.min(initial=0) >= 0:
                if len(self._targets) >= 64:
                    self._targets.clear()
                return contexts, self._targets.setdefault(contexts.layout, places + CELLS)
        cells = contexts.columns(self.layout.columns)
        for column, first_row in admitted.items():
            cells[:first_row, self.layout.position[column]] = np.nan
        held = Contexts(self.layout, frozen(cells), contexts.records)
        return held, np.arange(CELLS, self.rows.shape[1])

    def forget(self, filled: int, keep: int) -> None:
        """Keep only the last `keep` of `filled` rows, and no trace of a column that is not held."""
        self.rows[:keep] = self.rows[filled - keep : filled]
        self._frequent.sightings.clear()

    def state(self, filled: int) -> State:
        return {
            "columns": self.layout.columns,
            "rows": self.rows[:filled],
            "frequent": self._frequent.state(),
        }

    def restore(self, state: State) -> None:
        self.layout = Layout(tuple(Column(*column) for column in state["columns"]))
        self.rows = np.full((len(self.rows), state["rows"].shape[1]), np.nan)
        self.rows[: len(state["rows"])] = state["rows"]
        self._frequent.restore(state["frequent"])
        self._targets = {}
