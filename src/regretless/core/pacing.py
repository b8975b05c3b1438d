"""Keeping to limits over time: what has been used, and the prices for the decisions to come.

A decision is charged what it is expected to use, and its outcomes later replace that expectation.
Every so often the prices are set again, so that rows like the latest would use what is left.
"""

from collections.abc import Sequence

import numpy as np

from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.model_file import State
from regretless.core.outlook import Demand, Outlook
from regretless.core.state import Stored, stored_as
from regretless.core.usage import CAP, Limit, Usage

# Prices stand for a share of the decisions so far, since a young model soon changes its mind.
_BLOCK_SHARE, _BLOCK = 0.01, (8, 1024)
_BLOCKS_SEEN, _FEWEST_SEEN, _CELLS_SEEN = 2, 48, 2**17


class Pacer(Stored):
    """It takes no lock: whoever holds it makes one call at a time."""

    _stored = stored_as("usage", "limits", "time", "prices", seen="_seen", due="_due")

    def __init__(self) -> None:
        self.usage = Usage()  # replicas put the total of all in its place
        self.limits: tuple[Limit, ...] = ()
        self.time = 0.0  # of the latest decision
        self.restart()

    def restart(self) -> None:
        """Forget the prices, as when the payoffs have changed. What has been used stays."""
        self.prices: Floats | None = None
        self._recent: list[Demand] = []
        self._seen = self._due = 0

    def follow(self, limits: Sequence[Limit]) -> None:
        if tuple(limits) != self.limits:
            self.limits = tuple(limits)
            self.restart()

    def observe(self, demand: Demand) -> None:
        """Take in rows by which to set the next prices."""
        self._recent.append(demand)
        self._seen, self._due = self._seen + len(demand.scores), self._due - len(demand.scores)

    def reprice(self, time: float, rows: int = 1) -> int:
        """Set the prices for the next `rows` if that is due. Returns how many they stand for."""
        before, self.time = self.time, float(time)
        if self._due > 0 and all(a.period_at(time) == a.period_at(before) for a in self.limits):
            return self._due
        counts = [self.usage.decisions(limit, time) for limit in self.limits if limit.seconds]
        seen = min(self._seen, *counts, np.inf)
        self._due = int(min(np.clip(_BLOCK_SHARE * seen, *_BLOCK), seen + 1))
        if self._recent:
            kept = max(_BLOCKS_SEEN * min(_BLOCK_SHARE * self._seen, _BLOCK[1]), _FEWEST_SEEN, rows)
            kept = min(kept, 1 + _CELLS_SEEN / self._recent[-1].scores.shape[1] / len(self.limits))
            self._recent = [Demand.joined(self._recent, last=int(kept))]
            allowed = [self.usage.allowance(limit, time, rows) for limit in self.limits]
            self.set_prices(self._recent[0], np.array(allowed))
        return self._due

    def set_prices(self, demand: Demand, allowed: Floats) -> Floats | None:
        """So that rows like those of `demand` use no more than is `allowed` for each decision.

        Any limits that follow its own are the caller's, and only their prices are not kept.
        """
        start = self.prices if len(allowed) == len(self.limits) else None
        found = demand.prices(allowed, start)
        self.prices = None if found is None else found[: len(self.limits)]
        # Where nothing is left the price has no end, but what more would earn does.
        prices = np.zeros(len(allowed)) if found is None else found.clip(0, demand.best_returns)
        doubt = (1 - demand.certainty[-1]) * abs(least := demand.least)
        for limit, price, use in zip(self.limits, prices.tolist(), least - doubt, strict=False):
            reachable = bool(limit.seconds or limit.most == 0 or use <= limit.most)
            self.usage.prices[limit.key] = [price, reachable]
        return found

    def probabilities(self, outlook: Outlook) -> Floats:
        return outlook.at(self.prices, self.closed(outlook))

    def is_spent(self) -> bool:
        return any(self._left(limit) <= 0 for limit in self.limits)

    def closed(self, outlook: Outlook) -> Mask | None:
        """The (rows, actions) that would use a limit of which nothing is left, if there is one."""
        if not self.is_spent():
            return None
        spent = [self._left(limit) <= 0 for limit in self.limits]
        used = outlook.uses[spent].clip(0).sum(axis=0)  # if every action does, the cheapest stays
        return np.broadcast_to(used > used.min(axis=1, keepdims=True), outlook.scores.shape)

    def rows_unchanged(self, outlook: Outlook, chosen: Ints, times: Floats) -> int:
        """How many of these decisions come before a period ends or its amount runs out."""
        rows = len(chosen)
        for at, limit in enumerate(self.limits):
            if limit.seconds:
                uses, left = outlook.used_by(chosen)[0, at], self._left(limit)
                too_late = times // limit.seconds != limit.period_at(self.time)
                too_late[1:] |= (left > 0) & (uses.cumsum()[:-1] >= left)
                rows = min(rows, int(np.argmax(np.append(too_late, True))))
        return rows

    def charge(self, used: Floats, times: Floats | float) -> None:
        """Count decisions, whoever chose their actions. `used` is as `Outlook.used_by` gives it."""
        times = np.broadcast_to(times, used.shape[2])
        for limit, uses, awaited in zip(self.limits, *used, strict=True):
            self.usage.charge(limit, uses, awaited, times)

    def state(self) -> State:
        recent = [Demand.joined(self._recent)] if self._recent else []
        return super().state() | {"recent": recent}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.limits = tuple(map(Limit._make, self.limits))
        self._recent = list(map(Demand._make, state["recent"]))

    def _left(self, limit: Limit) -> float:
        """A limit on a mean never runs out, unless it is a cap of 0."""
        if limit.seconds:
            return limit.most - self.usage.used(limit, self.time)
        return 0.0 if limit.kind == CAP and limit.most == 0 else np.inf
