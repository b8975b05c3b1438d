"""A fixed policy's way to keep its limits: a price taken off each action's score."""

from typing import NamedTuple

from scipy.special import softmax

from regretless.core.arrays import Floats


class Rationing(NamedTuple):
    prices: Floats  # of each action
    temperature: float

    def probabilities(self, priced: Floats) -> Floats:
        """From scores less their prices."""
        return softmax(priced / self.temperature, axis=1)  # type: ignore[no-any-return]
