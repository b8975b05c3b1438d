"""A seeded sample of a log's non-zero rewards, from which to fix their range."""

from dataclasses import dataclass, field

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.core.sampling import uniform

MOST_REWARDS = 1000


@dataclass(frozen=True)
class RewardSlice:
    """The non-zero rewards with the lowest draws, in order, and the lowest draw of a zero."""

    draws: Floats = field(default_factory=lambda: np.empty(0))
    rewards: Floats = field(default_factory=lambda: np.empty(0))
    first_zero: float = 1.0

    @staticmethod
    def of(keys: Ints, seed: int, rewards: Floats) -> "RewardSlice":
        """`keys` and `seed` give the draws, as in `draws_for`."""
        found = np.empty((2, len(keys)))
        # Nearly always enough, and far quicker than sorting them all.
        likely = 1.5 * MOST_REWARDS / max(int(np.count_nonzero(rewards != 0)), 1)
        count, first_zero = _collect(keys, seed, rewards, likely, found)
        if count < MOST_REWARDS and likely < 1:
            count, first_zero = _collect(keys, seed, rewards, 1.0, found)
        return _lowest(found[0, :count], found[1, :count], first_zero)

    def __add__(self, other: "RewardSlice") -> "RewardSlice":
        return _lowest(
            np.concatenate([self.draws, other.draws]),
            np.concatenate([self.rewards, other.rewards]),
            min(self.first_zero, other.first_zero),
        )


def _lowest(draws: Floats, rewards: Floats, first_zero: float) -> RewardSlice:
    if len(draws) > MOST_REWARDS:
        near = draws <= np.partition(draws, MOST_REWARDS)[MOST_REWARDS]
        draws, rewards = draws[near], rewards[near]
    order = np.lexsort((rewards, draws))[:MOST_REWARDS]
    return RewardSlice(draws[order], rewards[order], first_zero)


@kernel
def _collect(
    keys: Ints, seed: int, rewards: Floats, below: float, found: Floats
) -> tuple[int, float]:
    count, first_zero = 0, 1.0
    for row in range(len(keys)):
        draw = uniform(seed, keys[row])
        if draw < below and rewards[row] != 0:
            found[0, count], found[1, count] = draw, rewards[row]
            count += 1
        if draw < first_zero and rewards[row] == 0:
            first_zero = draw
    return count, first_zero
