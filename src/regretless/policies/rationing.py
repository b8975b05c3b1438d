"""Keeping each action's share of the rows under a cap, by a price taken off its score."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from regretless.core.arrays import Floats
from regretless.core.prices import cap_uses, find_prices, sharp_temperature


class Rationing(NamedTuple):
    prices: Floats  # of each action
    temperature: float

    def probabilities(self, priced: Floats) -> Floats:
        """From scores less their prices."""
        return softmax(priced / self.temperature, axis=1)  # type: ignore[no-any-return]


def rationing_for(scores: Floats, caps: Floats) -> Rationing | None:
    """None if the best action of each row keeps within the caps. A score may be -inf."""
    width = scores.shape[1]
    if np.all(np.bincount(scores.argmax(axis=1), minlength=width) <= caps * len(scores)):
        return None
    prices, capped = np.zeros(width), np.flatnonzero(caps < 1)
    prices[capped] = find_prices(scores, cap_uses(capped, width), caps[capped])
    return Rationing(prices, sharp_temperature(scores))
