"""Whether rows in one group share their action more or less often than their propensities allow.

Each row is paired with another of its group. If it was drawn afresh, then 1/propensity where the
two agree, and 0 elsewhere, averages at most 1. So a bet that it is higher cannot be expected to
gain, and its wealth reaches 1/α with probability at most α.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.logs.rows import draws_for

_BETS = np.array([0.1, 0.3, 0.6, 0.95])
_SURE = math.log(1e5)
_SLIGHT = 0.15  # of kappa


class Agreement(NamedTuple):
    pairs: int
    kappa: float  # Cohen's: 0 by chance, 1 if all pairs agree, and below 0 if too few do
    evidence: float  # the logarithm of the bet's wealth
    mixed: float  # the share of groups that have several actions
    chance: float  # that two rows agree

    @property
    def sure(self) -> bool:
        return self.evidence > _SURE and abs(self.kappa) > _SLIGHT

    @property
    def is_chance(self) -> bool:
        """Whether there were pairs enough to see that the groups were not assigned."""
        return self.pairs * (1 - self.chance) > 150 and abs(self.kappa) < _SLIGHT

    @property
    def has_strays(self) -> bool:
        """Whether groups were assigned whole, and a few then saw another action by mistake."""
        return self.sure and 0 < self.mixed < 0.4


def agreement(groups: Ints, actions: Ints, propensities: Floats) -> Agreement:
    """Rows are paired at random, so that sorting a log changes nothing."""
    shuffled = _shuffle(size := len(groups))
    ordered, at = np.divmod(np.sort(groups[shuffled] * size + np.arange(size)), size)
    order, paired = shuffled[at], ordered[1:] == ordered[:-1]
    first, second = order[:-1][paired], order[1:][paired]
    chance = float(np.sum((np.bincount(actions) / len(actions)) ** 2))
    if not len(first) or chance == 1:
        return Agreement(0, 0.0, 0.0, 0.0, chance)
    same = actions[first] == actions[second]
    kappa = (same.mean() - chance) / (1 - chance)
    split = ordered[1:][paired][~same]  # the group of each pair that disagrees
    mixed = float(np.count_nonzero(np.diff(split)) + bool(len(split))) / (size - len(first))
    if abs(kappa) < _SLIGHT:
        return Agreement(len(first), float(kappa), 0.0, mixed, chance)
    weights = same / propensities[second]
    if kappa < 0:
        weights = ~same / (1 - propensities[first]).clip(0.005)
    wealths = np.log1p(_BETS[:, None] * (weights - 1)).sum(axis=1)
    evidence = np.logaddexp.reduce(wealths) - math.log(2 * len(_BETS))
    return Agreement(len(first), float(kappa), float(evidence), mixed, chance)


@lru_cache(maxsize=1)
def _shuffle(size: int) -> Ints:
    return np.argsort(draws_for(np.arange(size), 0))
