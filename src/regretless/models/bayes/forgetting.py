"""How much the past still counts, settled by which memory best predicts the latest rounds."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regretless.core.arrays import Floats, Mask
from regretless.features.history import MOST_ROWS, TIME, WEIGHT
from regretless.models.bayes.head import HeadFit
from regretless.models.bayes.rows import Rows

# Leads in standard errors. A policy's own rounds hide what forgetting costs, so it needs the most.
SHORTER_NEEDS = 2.0
HOLDS_NEEDS, RETURN_NEEDS = 1.0, -1.0  # old rounds' lead over a constant, and over leaving them out
STEP = 2.5  # between the half-lives that are tried
SHORTEST_HALF_LIFE = 250.0
SETTLING = 300  # rounds after a change in which no other is looked for
_HELD_OUT = 0.2
_FEWEST_ROWS = 200
_FORGOTTEN = 0.01


@dataclass(frozen=True)
class Memory:
    start: float = 0.0  # when the world last seemed to change
    earlier_start: float = 0.0  # rounds from here to `start` are set aside, and may be taken back
    noticed: float = 0.0  # when rounds were last set aside or taken back
    half_life: float | None = None

    def weights(self, times: Floats, now: float) -> Floats:
        return (times >= self.start) * self._decay(times, now)

    def counts(self, notes: Floats, now: float) -> Floats:
        """How many rounds each row of a history still counts for."""
        return notes[:, WEIGHT] * self.weights(notes[:, TIME], now)

    def span(self, now: float) -> float:
        """About how many rounds count."""
        return min(now - self.start, 1.5 * (self.half_life or math.inf))

    def forgetful(self, now: float) -> bool:
        return self.half_life is not None or self._undecided(now)

    def worth_keeping(self, times: Floats, now: float) -> Mask:
        since = self.earlier_start if self._undecided(now) else self.start
        return (times >= since) & (self._decay(times, now) > _FORGOTTEN)

    def after_change(self, time: float, now: float, final: bool) -> "Memory":
        """Set aside the rounds before `time`; for good if `final` or just taken back."""
        relapse = self.noticed > 0 and self.start == self.earlier_start
        final |= relapse and time - self.noticed < 2 * SETTLING
        return replace(self, start=time, earlier_start=time if final else self.start, noticed=now)

    def _undecided(self, now: float) -> bool:
        return now - self.start < min(self.start - self.earlier_start, MOST_ROWS)

    def _decay(self, times: Floats, now: float) -> Floats:
        return np.exp2((times - now) / (self.half_life or math.inf))


def reconsider(memory: Memory, rows: Rows, now: float, fit: HeadFit) -> tuple[Memory, float]:
    """The memory to use from now on, and a shift for the rounds that it takes back, if any."""
    cut = now - _HELD_OUT * memory.span(now)
    held, aside = rows.times >= cut, rows.times < memory.start
    # Only rounds played since an alarm explore enough to tell whether the old ones still hold.
    if now - memory.noticed < _FEWEST_ROWS or held.sum() < 2 or (held | aside).all():
        return memory, 0.0
    logistic = fit.logistic
    if not (fit.fell_short or aside.any() or memory.half_life):
        return memory, 0.0
    judged = rows.take(held)

    def losses(candidate: Memory, rows: Rows = rows) -> Floats:
        weights = rows.weights * candidate.weights(rows.times, cut) * ~held
        return _losses(judged, fit.rehearse(rows._replace(weights=weights))[held], logistic)

    current = losses(memory)

    def lead(candidate: Memory, rows: Rows = rows) -> float:
        return _lead(current - losses(candidate, rows))

    if aside.any() and (rows.times >= memory.noticed).any():
        # The alarm may have been false, or all rewards may have fallen alike.
        links = fit.rehearse(rows._replace(weights=rows.weights * aside))
        since = rows._replace(links=links).take(rows.times >= memory.noticed)
        shift = -_level_gap(since, logistic)
        flat = np.full(len(since.links), since.level(logistic))
        holds = _lead(
            _losses(since, flat, logistic) - _losses(since, since.links - shift, logistic)
        )
        shifted = rows._replace(
            shifts=rows.shifts + shift * aside, links=rows.links - shift * aside
        )
        whole = replace(memory, start=memory.earlier_start, noticed=now)
        if holds > HOLDS_NEEDS and lead(whole, shifted) > RETURN_NEEDS:
            return whole, shift

    age = now - max(memory.start, float(rows.times.min()))
    shorter = min(memory.half_life or math.inf, age / 2) / STEP
    if (
        fit.fell_short  # else a policy that is still improving would pass for drift
        and shorter >= SHORTEST_HALF_LIFE
        and lead(hasty := replace(memory, half_life=shorter)) > SHORTER_NEEDS
    ):
        return hasty, 0.0
    if memory.half_life is not None:
        longer = memory.half_life * STEP
        patient = replace(memory, half_life=longer if longer < age else None)
        if lead(patient) > 0:
            return patient, 0.0
    return memory, 0.0


def _losses(rows: Rows, links: Floats, logistic: bool) -> Floats:
    if logistic:
        return rows.weights * (np.logaddexp(0, links) - rows.targets * links)
    return rows.weights * (rows.targets - links) ** 2


def _lead(gains: Floats) -> float:
    """Their mean, in standard errors."""
    return float(gains.sum() / (math.sqrt(len(gains)) * gains.std() + 1e-12))


def _level_gap(rows: Rows, logistic: bool) -> float:
    """The constant that, added to every link, fits best."""
    gap = 0.0
    for _ in range(5 if logistic else 1):
        curvature, pull = rows._replace(links=rows.links + gap).linearised(logistic, 1.0)
        best = (pull - curvature * rows.links).sum() / curvature.sum()
        gap += float(np.clip(best - gap, -1, 1) if logistic else best)
    return gap
