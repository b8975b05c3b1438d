"""One weight for each action, which tells apart the actions that share a regression."""

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.design import Predictors, Steps
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.variances import VarianceEvidence, Variances

PRECISION, SHIFT = 0, 1  # the natural parameters of a Gaussian likelihood: its last axis


class ActionOffsets(Stored):
    _stored = stored_as("variance", "sums", "folded")

    def __init__(self, settings: Hyperparameters, strength: float) -> None:
        self._settings = settings
        self._guess = 2 * settings.intercept_variance * max(strength, settings.gaussian_strength)
        self.variance = 0.0  # until the actions share regressions
        self.sums, self.folded = np.zeros((1, 2)), np.zeros((1, 2))

    def of(self, slots: Ints) -> Floats:
        """The (2, actions) means and variances."""
        if not self.variance:
            return np.zeros((2, len(slots)))
        precisions, shifts = self.sums[slots].T
        variances = 1 / (1 / self.variance + precisions)
        return np.array([variances * shifts, variances])

    def moments(self, design: Predictors) -> Floats:
        return self.of(design.slots)

    def update(self, design: Predictors, steps: Steps) -> None:
        means, variances = self.moments(design)
        precisions = steps.curvature / (1 + steps.curvature * (steps.variance - variances))
        shifts = precisions * means + steps.gradient * (1 + precisions * variances)
        self.sums += self._summed(design.slots, precisions, shifts)

    def refit(
        self, design: Predictors, curvature: Floats, targets: Floats, noise: float
    ) -> tuple[Floats, float]:
        self.variance = self.variance or self._guess
        self.sums = self.folded + self._summed(design.slots, curvature, curvature * targets)
        links, prior = self.moments(design)[0], Variances.guessed(self.variance)
        means, variances = self.of(np.flatnonzero(self.sums[:, PRECISION]))
        measured, sizes = 1 - variances / self.variance, means**2 / self.variance / noise
        evidence = VarianceEvidence.of(0 * means, prior, sizes, measured, measured**2)
        revised = prior.revised(evidence, self._guess, self._settings.intercept_spread, 0.0)
        self.variance = float(revised.values[-1])
        return links, float(measured.sum())

    def fold(self) -> None:
        self.folded = self.sums.copy()

    def forget(self, slot: int | None) -> None:
        self.sums[slot] = self.folded[slot] = 0

    def enrol(self, slots: int) -> None:
        blank = np.zeros((slots - len(self.sums), 2))
        self.sums, self.folded = (np.concatenate([a, blank]) for a in (self.sums, self.folded))

    def keep(self, slots: Ints) -> None:
        self.sums, self.folded = self.sums[slots], self.folded[slots]

    def _summed(self, slots: Ints, precisions: Floats, shifts: Floats) -> Floats:
        return np.column_stack(
            [np.bincount(slots, w, len(self.sums)) for w in (precisions, shifts)]
        )
