"""Which numbers need a spline: those along which a fit's residuals plainly vary."""

import math

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.features.basis import Basis
from regretless.features.standard_scores import KNOT

_PLAIN = 6.0  # standard errors
_FEWEST_VALUES = 6  # among a number's knots


def bending(
    basis: Basis, features: Singles, members: Ints, residuals: Floats, variances: Floats
) -> Ints:
    """The keys of such numbers, the plainest first. Only those that are terms are tested."""
    keys, columns = basis.scales.straight
    knots = basis.scales.standards[columns, KNOT:]
    varied = np.count_nonzero(np.diff(knots), axis=1) >= _FEWEST_VALUES
    tested, direct = np.nonzero((columns[:, None] == basis.direct) & varied[:, None])
    if not len(tested):
        return tested
    terms = basis.components.shape[1] + direct
    edges = (knots[tested, 1:-1:2].T.astype(np.float32) - basis.centres[terms]).copy()
    # A member's misfit everywhere would make every number look bent.
    misfit = np.bincount(members, residuals) / (np.bincount(members, variances) + 1e-300)
    residuals = residuals - misfit[members] * variances
    scores = _bin_scores(features, 1 + terms, edges, members, residuals, variances)
    return keys[tested].take(
        np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > _PLAIN)]
    )


@kernel
def _bin_scores(
    features: Singles, columns: Ints, edges: Singles, members: Ints, residuals: Floats,
    variances: Floats,
) -> Floats:  # fmt: skip
    """For each column, a score test of a random effect for each of its bins and members."""
    count, squares = len(columns), 0.0
    sums = np.zeros((members.max() + 1, count, len(edges) + 1, 2))
    values, codes = np.empty(count, np.float32), np.empty(count, np.uint32)
    for row in range(len(members)):
        for at in range(count):
            values[at], codes[at] = features[row, columns[at]], 0
        for edge in range(len(edges)):
            for at in range(count):
                codes[at] += values[at] > edges[edge, at]
        member, residual, variance = members[row], residuals[row], variances[row]
        for at in range(count):
            sums[member, at, codes[at], 0] += residual
            sums[member, at, codes[at], 1] += variance
        squares += residual**2
    scores = np.empty(count)
    for at in range(count):
        excess, information = -squares, 1e-9
        for member in range(len(sums)):
            for code in range(sums.shape[2]):
                excess += sums[member, at, code, 0] ** 2
                information += 2 * sums[member, at, code, 1] ** 2
        scores[at] = excess / math.sqrt(information)
    return scores
