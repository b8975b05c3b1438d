"""How much the past still counts, settled by which memory best predicts the latest rounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regretless.core.arrays import Floats
from regretless.models.bayes.rows import Rows

SHORTER_NEEDS = 1.5  # standard errors by which a shorter memory must win
STEP = 2.5  # between the half-lives that are tried
SHORTEST_HALF_LIFE = 250.0
_HELD_OUT = 0.2
_FEWEST_ROWS = 200
_FORGOTTEN = 0.01


@dataclass(frozen=True)
class Memory:
    start: float = 0.0  # when the world last seemed to change
    earlier_start: float = 0.0  # rounds from here to `start` are set aside, and may be taken back
    half_life: float | None = None

    def weights(self, times: Floats, now: float) -> Floats:
        return (times >= self.start) * self._decay(times, now)

    def span(self, now: float) -> float:
        """About how many rounds count."""
        return min(now - self.start, 1.5 * (self.half_life or math.inf))

    def worth_keeping(
        self, times: Floats, now: float
    ) -> np.ndarray[tuple[int, ...], np.dtype[np.bool]]:
        outgrown = now - self.start > self.start - self.earlier_start
        since = self.start if outgrown else self.earlier_start
        return (times >= since) & (self._decay(times, now) > _FORGOTTEN)

    def after_change(self, time: float) -> "Memory":
        return replace(self, start=time, earlier_start=self.start)

    def _decay(self, times: Floats, now: float) -> Floats:
        return np.exp2((times - now) / (self.half_life or math.inf))


def reconsider(
    memory: Memory, rows: Rows, now: float, logistic: bool, rehearse: Callable[[Rows], Floats]
) -> tuple[Memory, float]:
    """The memory to use from now on, and a shift for the rounds that it takes back, if any."""
    cut = now - _HELD_OUT * memory.span(now)
    held, aside = rows.times >= cut, rows.times < memory.start
    if np.count_nonzero(~aside) < _FEWEST_ROWS or held.sum() < 2 or (held | aside).all():
        return memory, 0.0
    judged = rows.take(held)

    def losses(candidate: Memory, rows: Rows = rows) -> Floats:
        weights = rows.weights * candidate.weights(rows.times, cut) * ~held
        links = rehearse(rows._replace(weights=weights))[held]
        if logistic:
            return judged.weights * (np.logaddexp(0, links) - judged.targets * links)  # type: ignore[no-any-return]
        return judged.weights * (judged.targets - links) ** 2

    current = losses(memory)

    def lead(candidate: Memory, rows: Rows = rows) -> float:
        gains = current - losses(candidate, rows)
        return float(gains.sum() / (math.sqrt(len(gains)) * gains.std() + 1e-12))

    if aside.any():
        # The alarm may have been false, or all rewards may have fallen alike.
        links = rehearse(rows._replace(weights=rows.weights * aside))
        shift = -_level_gap(rows._replace(links=links).take(~aside & ~held), logistic)
        shifted = rows._replace(
            shifts=rows.shifts + shift * aside, links=rows.links - shift * aside
        )
        whole = replace(memory, start=memory.earlier_start)
        return (whole, shift) if lead(whole, shifted) > SHORTER_NEEDS else (memory, 0.0)

    age = now - max(memory.start, rows.times.min())
    shorter = min(memory.half_life or math.inf, age / 2) / STEP
    if (
        shorter >= SHORTEST_HALF_LIFE
        and lead(hasty := replace(memory, half_life=shorter)) > SHORTER_NEEDS
    ):
        return hasty, 0.0
    if memory.half_life is not None:
        longer = memory.half_life * STEP
        patient = replace(memory, half_life=longer if longer < age else None)
        if lead(patient) > 0:
            return patient, 0.0
    return memory, 0.0


def _level_gap(rows: Rows, logistic: bool) -> float:
    """The constant that, added to every link, fits best."""
    gap = 0.0
    for _ in range(5 if logistic else 1):
        curvature, pull = rows._replace(links=rows.links + gap).linearised(logistic, 1.0)
        best = (pull - curvature * rows.links).sum() / curvature.sum()
        gap += float(np.clip(best - gap, -1, 1) if logistic else best)
    return gap
