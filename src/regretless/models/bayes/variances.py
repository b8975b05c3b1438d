"""Prior variances that the evidence chooses: empirical Bayes with a log-normal hyperprior.

Each group of weights, such as a field's, has a variance, and their logarithms are spread about a
common one. That is automatic relevance determination (MacKay, 1994), with a posterior mean in
place of the mode so that a group with little evidence stays near the others.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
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
        return _looked_up(self.groups, self.values, np.ascontiguousarray(groups, float))

    def revised(
        self, found: VarianceEvidence, guess: float, spread: float, between: float
    ) -> "Variances":
        """One step of Fisher scoring, by a χ² approximation to each group's likelihood."""
        order = np.argsort(found.groups, kind="stable")
        sums = _summed(order, np.array(found, float))
        if len(sums) > MOST_GROUPS:
            sums = sums[np.sort(np.argsort(-sums[:, -1], kind="stable")[:MOST_GROUPS])]
        if not len(sums):
            return self
        groups = sums[:, 0].copy()
        values = np.append(self.of(groups), self.values[-1])
        _step(sums, float(guess), float(spread), _spread_about(between), values)
        return Variances(groups, values)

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


@kernel
def _looked_up(known: Floats, values: Floats, groups: Floats) -> Floats:
    found = np.empty(len(groups))
    for at, group in enumerate(groups):
        place = np.searchsorted(known, group)
        found[at] = values[place if place < len(known) and known[place] == group else -1]
    return found


@kernel
def _summed(order: Ints, evidence: Floats) -> Floats:
    """A row for each group of which something is known, in the order of `VarianceEvidence`."""
    sums, count = np.zeros((len(order) + 1, 4)), 0
    for at, weight in enumerate(order):
        sums[count, 0] = evidence[0, weight]
        for part in range(1, 4):
            sums[count, part] += evidence[part, weight]
        if at + 1 == len(order) or evidence[0, order[at + 1]] != evidence[0, weight]:
            count += sums[count, 2] > 0 and sums[count, 3] > 0
            sums[count] = 0.0
    return sums[:count]


@kernel
def _step(sums: Floats, guess: float, spread: float, near: Floats, values: Floats) -> None:
    """Move each group's value, and the last one, towards its posterior mean."""
    groups, points = len(sums), len(_GRID)
    likelihood, evidence = np.ones((groups + 1, points)), np.zeros((groups + 1, points))
    common = np.empty(points)
    for point in range(points):
        common[point] = -0.5 * (_GRID[point] / spread) ** 2
    for group in range(groups + 1):
        own = likelihood[group]
        if group < groups:
            now, score, precision = values[group], sums[group, 1], sums[group, 2]
            noise = max(precision / sums[group, 3] - now, 1e-3 * now)
            for point in range(points):
                ratio = (guess * _FACTORS[point] + noise) / (now + noise)
                own[point] = -(score / precision / ratio + math.log(ratio))
                own[point] *= precision**2 / sums[group, 3] / 2
            _exponentiate(own)
        # For each value of the common variance: the group's prior, and then its evidence.
        for point in range(points):
            for centre in range(points):
                evidence[group, centre] += own[point] * near[point, centre]
        for centre in range(points):
            common[centre] += math.log(evidence[group, centre])
    _exponentiate(common)
    for group in range(groups + 1):
        total = moment = 0.0
        for centre in range(points):
            evidence[group, centre] = common[centre] / evidence[group, centre]
        for point in range(points):
            prior = 0.0
            for centre in range(points):
                prior += evidence[group, centre] * near[point, centre]
            total += prior * likelihood[group, point]
            moment += prior * likelihood[group, point] * _POWERS[point]
        step = guess * (moment / total) ** (1 / _POWER) / values[group]
        values[group] *= min(max(step, 1 / _LONGEST_STEP), _LONGEST_STEP) ** _DAMPING


@kernel
def _exponentiate(logs: Floats) -> None:
    highest = -math.inf
    for value in logs:
        highest = max(highest, value)
    for at in range(len(logs)):
        logs[at] = math.exp(max(logs[at] - highest, -200.0))
