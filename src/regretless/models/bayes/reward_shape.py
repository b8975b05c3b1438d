"""What kind of rewards these are: two values, a usual value and sizes, or a continuum."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regretless.core.arrays import Floats, Mask
from regretless.models.bayes import head_kernels as kernels

_USUAL_AT_AN_END, _USUAL_WITHIN = 0.2, 0.6  # the share of rounds that makes a value the atom
_NO_FREAK = 4
_FARTHEST = 1e6  # standard deviations; only a reward that is set aside can be farther out


@dataclass(frozen=True)
class RewardShape:
    """A reward is `atom` or else a size. With no atom, every reward is a size."""

    atom: float | None
    chance: float  # of a size
    spread: float  # the standard deviation of all rewards
    size_centre: float
    size_spread: float  # 0 if all sizes are equal

    @property
    def origin(self) -> float:
        """Predictions are in units of `spread`, counted from here."""
        return self.size_centre if self.atom is None else self.atom

    def is_size(self, rewards: Floats) -> Mask:
        return np.not_equal(rewards, math.nan if self.atom is None else self.atom)

    def over(self, rewards: Floats, weights: Floats) -> "RewardShape":
        """With the chance and the spread of these rewards, unless they are all equal."""
        if not np.ptp(rewards[counted := weights > 0]):
            return self
        rewards, weights = rewards[counted], weights[counted]
        chance = float(np.clip(np.average(self.is_size(rewards), weights=weights), 1e-9, 1 - 1e-9))
        return replace(self, chance=chance, spread=_centre_and_spread(rewards, weights)[1])

    def targets(self, rewards: Floats, logistic: bool) -> Floats:
        if logistic:
            return self.is_size(rewards).astype(float)
        reach = _FARTHEST * self.size_spread
        return np.clip(rewards - self.size_centre, -reach, reach) / self.size_spread

    def scalars(self, logistic: bool) -> Floats:
        """Those of a head that has seen nothing."""
        scalars = np.zeros(kernels.SCALARS)
        scalars[kernels.LOGISTIC], scalars[kernels.NOISE] = logistic, 1.0
        scalars[kernels.ATOM] = math.nan if self.atom is None else self.atom
        scalars[kernels.CENTRE], scalars[kernels.SPREAD] = self.size_centre, self.size_spread
        scalars[kernels.DIRECTION] = -1 if logistic and self.size_centre < self.origin else 1
        scalars[kernels.CHANGED_AT] = -1
        return scalars


def tamed(rewards: Floats) -> Floats:
    """With freaks pulled in, so that none holds over a quarter of the squares about the median.

    One freak would pass for the noise of every reward, and drown what the others say. The cap
    grows with the root of their number, and `_NO_FREAK` rewards of a size are all taken whole.
    """
    median = np.median(rewards)
    distances = np.sort(np.abs(rewards - median))[::-1]
    if np.count_nonzero(distances) < 2 * _NO_FREAK:
        return rewards
    unit = distances[_NO_FREAK - 1]
    squares = (np.minimum(distances, 1e50 * unit) / unit) ** 2
    cap = unit * math.sqrt(min(squares[n:].sum() / (_NO_FREAK - n) for n in range(_NO_FREAK)))
    return rewards if distances[0] <= cap else np.clip(rewards, median - cap, median + cap)


def shape_of(rewards: Floats, weights: Floats, atom: float | None) -> RewardShape:
    """For rewards that are not all equal. `atom`, the one so far, stays while it qualifies."""
    values, firsts, which = np.unique(rewards, return_index=True, return_inverse=True)
    shares = np.bincount(which, weights) / weights.sum()
    needed = np.full(len(values), _USUAL_WITHIN)
    needed[[0, -1]] = _USUAL_AT_AN_END
    fits = (shares >= needed) & (np.bincount(which) > 1) | (len(values) == 2)
    if atom is None or atom not in values[fits]:
        ranked = np.lexsort((firsts, -shares))  # order breaks ties, so that no unit or sign does
        atom = float(values[ranked[fits[ranked]][0]]) if fits.any() else None
    sizes = np.not_equal(rewards, math.nan if atom is None else atom)
    shape = RewardShape(atom, 1.0, 0.0, *_centre_and_spread(rewards[sizes], weights[sizes]))
    return shape.over(rewards, weights)


def _centre_and_spread(values: Floats, weights: Floats) -> tuple[float, float]:
    if not (reach := float(np.ptp(values))):
        return float(values[0]), 0.0
    scaled = (values - values[0]) / reach  # so that squares neither overflow nor vanish
    mean = np.average(scaled, weights=weights)
    spread = math.sqrt(np.average((scaled - mean) ** 2, weights=weights))
    return float(values[0] + reach * mean), max(reach * spread, 1e-300)
