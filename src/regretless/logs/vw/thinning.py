"""Undoing `pdrop`: a logger under load writes each event only with some probability.

If all events had the same one, those written are a fair sample. If not, each is repeated in
inverse proportion to its own. Its copies form one unit, so intervals count it once, and every
estimator, the logger's own mean and every learner see the full log's mix of events.
"""

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.logs.rows import draws_for

_MOST_GROWTH = 20  # rows for each event, on average
_SEED = 2**62 + 2  # one that no split of a log can have


class Thinning:
    def __init__(self) -> None:
        self._events, self._stood_for = 0, 0.0
        self._lowest, self._highest = 1.0, 0.0

    def see(self, survivals: Floats) -> None:
        self._events += len(survivals)
        self._stood_for += float(np.sum(1 / survivals))
        self._lowest = float(survivals.min(initial=self._lowest))
        self._highest = float(survivals.max(initial=self._highest))

    @property
    def uneven(self) -> bool:
        return self._highest > self._lowest * (1 + 1e-6)

    @property
    def _rate(self) -> float:
        """The share of the full log that the rows amount to."""
        return min(self._highest, _MOST_GROWTH * self._events / self._stood_for)

    def copies(self, survivals: Floats, lines: Ints) -> Ints:
        """Rounded up or down at random, so that the expected number is exact."""
        return np.floor(self._rate / survivals + draws_for(lines, _SEED)).astype(np.int64)

    def notes(self) -> list[str]:
        if not self.uneven:
            even = f"Every event has the pdrop {1 - self._lowest:g}, so they are a fair sample."
            return [even] if self._lowest < 1 else []
        note = (
            f"The {self._events:,} events have a pdrop from {1 - self._highest:g} to "
            f"{1 - self._lowest:g}, so each is repeated to stand for those dropped. Counts of "
            "rows include the copies; intervals count each event once."
        )
        if self._rate < self._highest:
            share = 1 - self._rate / self._highest
            note += f" To bound the copies, {share:.0%} of the least thinned events are left out."
        return [note]
