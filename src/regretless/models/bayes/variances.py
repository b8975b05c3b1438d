"""Prior variances that the evidence chooses: empirical Bayes with a log-normal hyperprior.

Each group of weights, such as a field's, has a variance, and their logarithms are spread about a
common one. That is automatic relevance determination (MacKay, 1994), with a posterior mean in
place of the mode so that a group with little evidence stays near the others.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.model_file import State

MOST_GROUPS = 512

_GRID = np.arange(-12, 12.1, 0.5)  # logarithms of a variance over its guess
_POWER = 0.6  # of a variance, whose posterior mean is taken: too wide costs less than too narrow
_FACTORS, _POWERS = np.exp(_GRID), np.exp(_POWER * _GRID)
_DAMPING = 0.5
_LONGEST_STEP = 10.0  # correlated groups all move at once, and would overshoot


class VarianceEvidence(NamedTuple):
    """What the data say of some weights, with P the inverse of each one's marginal variance."""

    groups: Floats
    scores: Floats  # (P × the weight's least-squares estimate)²
    precisions: Floats  # P
    information: Floats  # P²

    @staticmethod
    def of(
        groups: Floats, prior: "Variances", sizes: Floats, measured: Floats, squared: Floats
    ) -> "VarianceEvidence":
        """From each weight's square and its measured share, both in units of its prior variance."""
        variances = prior.of(groups)
        return VarianceEvidence(
            groups, sizes / variances, measured / variances, squared / variances**2
        )


class Variances(NamedTuple):
    groups: Floats  # sorted
    values: Floats  # one for each group, and a last one for any other

    @staticmethod
    def guessed(variance: float) -> "Variances":
        return Variances(np.empty(0), np.array([variance]))

    def of(self, groups: Floats) -> Floats:
        places = self.groups.searchsorted(groups)
        return self.values[np.where(np.append(self.groups, np.nan)[places] == groups, places, -1)]

    def revised(
        self, found: VarianceEvidence, guess: float, spread: float, between: float
    ) -> "Variances":
        """One step of Fisher scoring, by a χ² approximation to each group's likelihood."""
        groups, which = np.unique(found.groups, return_inverse=True)
        sums = np.array([np.bincount(which, part, len(groups)) for part in found[1:]])
        known = np.flatnonzero(sums[1:].min(axis=0) > 0)
        if len(known) > MOST_GROUPS:
            known = np.sort(known[np.argsort(-sums[-1, known], kind="stable")[:MOST_GROUPS]])
        if not len(known):
            return self
        values = np.append(self.of(groups[known]), self.values[-1])
        (scores, precisions, information), now = sums[:, known, None], values[:-1, None]
        noise = np.maximum(precisions / information - now, 1e-3 * now)
        ratios = (guess * _FACTORS + noise) / (now + noise)
        logs = (scores / precisions / ratios + np.log(ratios)) * (precisions**2 / information / -2)
        # A row for each group, and a last for one of which nothing is known.
        likelihoods, near = _exponentiated(np.vstack([logs, 0 * _GRID])), _spread_about(between)
        evidence = likelihoods @ near  # for each value of the common variance
        common = _exponentiated(np.log(evidence).sum(axis=0) - (_GRID / spread) ** 2 / 2)
        posteriors = likelihoods * (common / evidence @ near.T)
        steps = guess * (posteriors @ _POWERS / posteriors.sum(axis=1)) ** (1 / _POWER) / values
        steps = np.clip(steps, 1 / _LONGEST_STEP, _LONGEST_STEP) ** _DAMPING
        return Variances(groups[known], values * steps)

    def state(self) -> State:
        return {"groups": self.groups, "values": self.values}

    @staticmethod
    def from_state(state: State) -> "Variances":
        return Variances(state["groups"], state["values"])


@cache
def _spread_about(between: float) -> Floats:
    """Column j is a group's prior on the grid if the common value is point j."""
    near = np.exp(-0.5 * ((_GRID[:, None] - _GRID) / max(between, 1e-3)) ** 2)
    near[near < 1e-30] = 0  # subnormal products are slow
    return near / near.sum(axis=0)  # type: ignore[no-any-return]


def _exponentiated(logs: Floats) -> Floats:
    return np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -200))  # type: ignore[no-any-return]
