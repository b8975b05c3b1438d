"""Any number of (factor, reward) rows as a small table of counts.

Each row is shared among its four neighbouring nodes with bilinear weights. A bet's log gain is
concave in the factor and in the reward, so this can only lower it, and intervals stay valid.
"""

from dataclasses import dataclass, field

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel

# Factor nodes are 0 and the floats of either sign with 4 bits of mantissa, from 2^-10 to 2^41.
# So a node is at most 1/16 beyond a row, and a row's bits say where it falls.
MAX_FACTOR = 2.0**40
_SMALLEST = 2.0**-10
_DROPPED_BITS = 48
_FIRST = (1023 - 10) * 16
_SIDE = 51 * 16 + 1
_STEPS = 64  # reward nodes are (j / 64)^2, dense near 0, where most money is

_SIZES = ((np.arange(_SIDE) + _FIRST) << _DROPPED_BITS).view(np.float64)
_FACTORS = np.concatenate([-_SIZES[::-1], [0.0], _SIZES])
_REWARDS = (np.arange(_STEPS + 1) / _STEPS) ** 2


@dataclass(frozen=True)
class Grid:
    """The nodes that hold any rows, and how many each holds."""

    nodes: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    counts: Floats = field(default_factory=lambda: np.empty(0))

    @staticmethod
    def of(factors: Floats, rewards: Floats | None = None) -> "Grid":
        """Factors are at most `MAX_FACTOR` in size, and rewards are from 0 to 1."""
        factors = np.require(factors, np.float64, ["C", "W"])
        rewards = np.zeros(len(factors)) if rewards is None else rewards
        table = np.zeros((len(_FACTORS), len(_REWARDS)))
        rewards = np.require(rewards, np.float64, ["C", "W"])
        if not _spread(factors, factors.view(np.int64), rewards, _SIZES, table):
            raise ValueError("A factor or a reward is outside the grid.")
        nodes = np.flatnonzero(table != 0)
        return Grid(nodes, table.ravel()[nodes])

    def __add__(self, other: "Grid") -> "Grid":
        nodes, where = np.unique(np.concatenate([self.nodes, other.nodes]), return_inverse=True)
        counts = np.bincount(where, np.concatenate([self.counts, other.counts]), len(nodes))
        return Grid(nodes, counts.astype(np.float64))

    @property
    def factors(self) -> Floats:
        return _FACTORS[self.nodes // len(_REWARDS)]

    @property
    def rewards(self) -> Floats:
        return _REWARDS[self.nodes % len(_REWARDS)]


@kernel
def _spread(factors: Floats, bits: Ints, rewards: Floats, sizes: Floats, table: Floats) -> bool:
    for row in range(len(factors)):
        size, reward = abs(factors[row]), rewards[row]
        if not (size <= MAX_FACTOR and 0 <= reward <= 1):
            return False
        if size < _SMALLEST:
            inner, outward = 0, size / _SMALLEST
        else:
            inner = ((bits[row] >> _DROPPED_BITS) & 0x7FFF) - _FIRST + 1
            outward = (bits[row] & ((1 << _DROPPED_BITS) - 1)) * 2.0**-_DROPPED_BITS
        sign = -1 if factors[row] < 0 else 1
        near = len(sizes) + sign * inner
        if reward * (1 - reward) == 0:  # 0 or 1, as most rewards are, in one branch
            step, upward = int(reward * _STEPS), 0.0
        else:
            step = min(int(np.sqrt(reward) * _STEPS), _STEPS - 1)
            upward = min(max((reward * _STEPS**2 - step * step) / (2 * step + 1), 0.0), 1.0)
            table[near, step + 1] += (1 - outward) * upward
            table[near + sign, step + 1] += outward * upward
        table[near, step] += (1 - outward) * (1 - upward)
        table[near + sign, step] += outward * (1 - upward)
    return True
