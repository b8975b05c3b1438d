"""The odds that rewards have shifted, for all actions and for each: Shiryaev's (1963) recursion.

Each round adds the hazard of a change to the odds, and multiplies them by the likelihood ratio of
a shifted prediction. The odds of an action that is not played therefore grow.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.core.model_file import State
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.likelihood import probability_of

ALL = 0  # no round has slot 0, so its row watches every round
_SHIFTS = np.array([1.0, -1.0, 0.3, -0.3])
_RISE = 0
_LARGEST_SCORE = 4.0


class ChangePoint(NamedTuple):
    slot: int  # or ALL
    time: float
    shift: float


class ChangeOdds:
    def __init__(self, settings: Hyperparameters, logistic: bool, start: float) -> None:
        self._settings, self._logistic, self.start = settings, logistic, start
        self._shifts = _SHIFTS * settings.change_size * (1 if logistic else settings.gaussian_shift)
        self.odds = np.zeros(
            (3, 1, len(_SHIFTS))
        )  # then the likeliest time, and its likelihood ratio
        self.played = np.full(1, start)  # when each slot last was

    def enrol(self, slots: int, now: float) -> None:
        if (short := slots - len(self.played)) > 0:
            self.odds = np.pad(self.odds, ((0, 0), (0, short), (0, 0)))
            self.played = np.append(self.played, np.full(short, now))

    def keep(self, slots: Ints) -> None:
        self.odds, self.played = self.odds.take(slots, axis=1), self.played[slots]

    def observe(
        self, slots: Ints, times: Floats, targets: Floats, means: Floats, variances: Floats,
        noise: float, epochs: int,
    ) -> float:  # fmt: skip
        """Take in rounds and what was predicted of their links. Returns their log-likelihood."""
        # Where the level has changed often, it is likelier to change again.
        hazards = self._settings.hazard * np.array([1 + self._settings.restlessness * epochs, 1])
        return _observe(
            slots, times, targets, means, variances, self._logistic, noise, self._shifts, hazards,
            self._settings.youth - self.start, self.odds, self.played,
        )  # fmt: skip

    def detected(self) -> ChangePoint | None:
        odds = self.odds[0]
        if (highest := odds.max()) < math.exp(self._settings.detection_odds):
            return None
        slot = (
            ALL
            if odds[ALL].max() >= highest**self._settings.all_first
            else int(odds.max(axis=1).argmax())
        )
        which = odds[slot].argmax()
        return ChangePoint(slot, float(self.odds[1, slot, which]), float(self._shifts[which]))

    def clear(self, slot: int = ALL) -> None:
        """Forget the odds that have been acted on. An idle action's small ones stay."""
        odds = self.odds if slot == ALL else self.odds[:, slot]
        odds[::2, odds[0] > 1] = 0

    def staleness(self, slots: Ints, now: float) -> Floats:
        """The variance that each action's link has from the odds that it has risen unseen."""
        settings = self._settings
        clock = float(now), settings.youth - self.start, float(settings.hazard)
        shift = settings.stale_shift * self._shifts[_RISE]
        return _staleness(slots, *clock, shift, self.odds[0], self.played)

    def state(self) -> State:
        return {"start": self.start, "odds": self.odds, "played": self.played}

    def restore(self, state: State) -> None:
        self.start, self.odds, self.played = state["start"], state["odds"], state["played"]


@kernel
def _staleness(
    slots: Ints, now: float, youth: float, hazard: float, shift: float, odds: Floats, played: Floats
) -> Floats:
    found, others = np.zeros(len(slots)), 1.0
    for at in range(odds.shape[1]):
        others += odds[ALL, at]
    for action, slot in enumerate(slots):
        if slot:
            own = odds[slot, _RISE] + hazard * math.log((now + youth) / (played[slot] + youth))
            found[action] = (shift * own / (own + others)) ** 2
    return found


@kernel
def _observe(
    slots: Ints, times: Floats, targets: Floats, means: Floats, variances: Floats, logistic: bool,
    noise: float, shifts: Floats, hazards: Floats, youth: float, odds: Floats, played: Floats,
) -> float:  # fmt: skip
    ratios, factors, total = np.empty(len(shifts)), np.exp(shifts), 0.0
    for row in range(len(slots)):
        if logistic:
            probability = probability_of(means[row], variances[row])
            total += math.log(probability if targets[row] else 1 - probability)
            for at in range(len(shifts)):
                ratios[at] = factors[at] if targets[row] else 1.0
                ratios[at] /= 1 + probability * (factors[at] - 1)
        else:
            sd = math.sqrt(noise * (1 + variances[row]))
            score = min(max((targets[row] - means[row]) / sd, -_LARGEST_SCORE), _LARGEST_SCORE)
            total -= score * score / 2 + math.log(sd)
            for at in range(len(shifts)):
                ratios[at] = math.exp(shifts[at] * (score - shifts[at] / 2))
        for slot in (np.int64(ALL), slots[row]):
            added = math.log((times[row] + 1 + youth) / (played[slot] + youth))
            added *= hazards[min(slot, 1)]
            played[slot] = times[row] + 1
            for at in range(len(shifts)):
                if odds[2, slot, at] <= 1:
                    odds[1, slot, at], odds[2, slot, at] = times[row], 1.0
                odds[2, slot, at] = min(odds[2, slot, at] * ratios[at], 1e100)
                odds[0, slot, at] = min((odds[0, slot, at] + added) * ratios[at], 1e100)
    return total
