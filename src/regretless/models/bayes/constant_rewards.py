"""What to predict while each action has paid one value every time.

The differences may be all that there is, or only costs beside a sale that has not yet come. While
no reward has been positive, the standard deviations are therefore large and shrink slowly.
"""

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.prediction import Prediction
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.rounds import SLOT

_CAUTION = 3.0
_FEWEST_ROUNDS = 8
_MANY_ACTIONS = 32


class ConstantRewards(Stored):
    _stored = stored_as("values", "plays", "varied")

    def __init__(self) -> None:
        self.values, self.plays, self.varied = np.zeros(1), np.zeros(1), False

    @property
    def outgrown(self) -> bool:
        """Whether there is enough to fit. With ever new actions, none need be played twice."""
        rounds, played = self.plays.sum(), self.values[self.plays > 0]
        scattered = len(played) >= max(_MANY_ACTIONS, rounds / 4) and np.ptp(played) > 0
        return bool(rounds >= _FEWEST_ROUNDS and (self.varied or scattered))

    def enrol(self, slots: int) -> None:
        self.values, self.plays = (
            np.pad(a, (0, slots - len(a))) for a in (self.values, self.plays)
        )

    def keep_slots(self, slots: Ints) -> None:
        self.values, self.plays = self.values[slots], self.plays[slots]

    def update(self, table: Floats, amounts: Floats) -> None:
        for slot, reward in zip(table[:, SLOT].tolist(), amounts.tolist(), strict=True):
            self.varied |= bool(self.plays[int(slot)] and self.values[int(slot)] != reward)
            self.values[int(slot)] = reward
            self.plays[int(slot)] += 1

    def predict(self, rows: int, slots: Ints, costs: float, better: float) -> Prediction:
        """NaN, which plays uniformly, until rewards have differed or known `costs` do by this."""
        played, plays = better * self.values[self.plays > 0], self.plays[slots]
        mean = sd = np.full(len(slots), np.nan)
        if self.plays.sum() >= _FEWEST_ROUNDS and (spread := np.ptp(played) + costs):
            mean = np.where(plays > 0, self.values[slots], better * played.max())
            caution = 1 if played.max() > 0 else _CAUTION * self.plays.sum() ** 0.25
            sd = caution * spread / np.sqrt(plays + 1)
        return Prediction(np.tile(mean, (rows, 1)), np.tile(sd, (rows, 1)))
