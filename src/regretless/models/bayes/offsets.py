"""One weight for each epoch, position or action, added to the link of its rounds."""

from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.model_file import State

PRECISION, SHIFT = 0, 1  # the natural parameters of a Gaussian likelihood: its last axis


class Steps(NamedTuple):
    """What each of some rounds says about its link."""

    gradient: Floats  # the link's posterior mean moves by `variance` times this
    curvature: Floats  # of the log-likelihood
    variance: Floats  # of the link, before the round


class Offsets:
    def __init__(self, variance: float, reference: bool) -> None:
        """If `reference`, the weight of index 0 is 0, and the others are counted from it."""
        self.variance, self.reference = variance, reference
        self.sums, self.folded = np.zeros((1, 2)), np.zeros((1, 2))

    def moments(self, indices: Ints) -> tuple[Floats, Floats]:
        self._make_room(indices.max(initial=0) + 1)
        sums = self.sums[indices]
        variances = 1 / (1 / self.variance + sums[:, PRECISION])
        if self.reference:
            variances *= indices > 0
        return variances * sums[:, SHIFT], variances

    def update(self, indices: Ints, steps: Steps) -> None:
        means, variances = self.moments(indices)
        precisions = steps.curvature / (1 + steps.curvature * (steps.variance - variances))
        shifts = precisions * means + steps.gradient * (1 + precisions * variances)
        self.sums += self._summed(indices, precisions, shifts)

    def refit(self, indices: Ints, curvature: Floats, targets: Floats) -> Floats:
        self._make_room(indices.max(initial=0) + 1)
        self.sums = self.folded + self._summed(indices, curvature, curvature * targets)
        return self.moments(indices)[0]

    def guess(self, index: int, weight: float) -> None:
        """Start one weight from this, until the next refit."""
        self._make_room(index + 1)
        self.sums[index] = 1.0, weight

    def fold(self) -> None:
        self.folded = self.sums.copy()

    def forget(self, index: int | slice) -> None:
        self.sums[index] = self.folded[index] = 0

    def keep(self, indices: Ints) -> None:
        self._make_room(indices.max() + 1)
        self.sums, self.folded = self.sums[indices], self.folded[indices]

    def _summed(self, indices: Ints, precisions: Floats, shifts: Floats) -> Floats:
        size = len(self.sums)
        return np.array(  # type: ignore[return-value]
            [np.bincount(indices, precisions, size), np.bincount(indices, shifts, size)]
        ).T

    def _make_room(self, size: int) -> None:
        if (short := size - len(self.sums)) > 0:
            self.sums, self.folded = (
                np.pad(a, ((0, short), (0, 0))) for a in (self.sums, self.folded)
            )

    def state(self) -> State:
        used = np.flatnonzero(self.sums.any(axis=1)).max(initial=0) + 1
        return {"variance": self.variance, "sums": self.sums[:used], "folded": self.folded[:used]}

    def restore(self, state: State) -> None:
        self.variance, self.sums, self.folded = state["variance"], state["sums"], state["folded"]
