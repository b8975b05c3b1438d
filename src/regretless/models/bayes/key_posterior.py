"""The posterior of one rare key's weights, one for each member, from that key's sums.

The weights are a few factors, the first of which all members share, plus a residual each. So the
posterior needs only a Cholesky factor of the factors' precision.
"""

import math

import numpy as np

from regretless.core.arrays import Floats, Singles
from regretless.core.kernel import inline_kernel
from regretless.features.entries import place_in
from regretless.models.bayes.offsets import PRECISION, SHIFT

# A round's own squared gradient says nothing of a key's variance, and where events are rare its
# noise drowns what does. So a third sum holds its excess over its mean, to be taken out of the
# scores, as in Dean and Lawless's (1989) test for overdispersion.
EXCESS = 2

FACTORS = 4
MEAN, SCALED = FACTORS, FACTORS + 1  # the rows of the workspace below the Cholesky factor

Scales = tuple[float, float, float]  # the shared factor's, the others', and the residual variance


@inline_kernel
def workspace() -> Floats:
    return np.zeros((FACTORS + 2, FACTORS))


@inline_kernel
def scales_of(field: float, fields: Floats, table: Floats) -> Scales:
    low = place_in(fields, field)
    if low < len(fields) and fields[low] != field:
        low = len(fields)
    return table[low, 0], table[low, 1], table[low, 2]


@inline_kernel
def factorise(sums: Singles, key: int, scales: Scales, loadings: Floats, work: Floats) -> None:
    """Fill `work` with the Cholesky factor, its diagonal inverted, and the whitened mean."""
    shared, contrast, residual = scales
    if not contrast:  # there is only the shared factor, as for a word
        total = pull = 0.0
        for member in range(sums.shape[1]):
            damping = 1 / (1 + residual * sums[key, member, PRECISION])
            total += damping * sums[key, member, PRECISION]
            pull += damping * sums[key, member, SHIFT]
        work[0, 0] = 1 / math.sqrt(1 + shared * shared * total)
        work[MEAN, 0] = shared * pull * work[0, 0]
        return
    for i in range(FACTORS):
        work[MEAN, i] = 0.0
        for j in range(FACTORS):
            work[i, j] = i == j
    for member in range(sums.shape[1]):
        precision = sums[key, member, PRECISION]
        if precision > 0:
            damping = 1 / (1 + residual * precision)
            for i in range(FACTORS):
                factor = loadings[member, i] * (contrast if i else shared)
                work[SCALED, i] = factor
                work[MEAN, i] += damping * sums[key, member, SHIFT] * factor
                for j in range(i + 1):
                    work[i, j] += damping * precision * factor * work[SCALED, j]
    for i in range(FACTORS):
        for j in range(i + 1):
            for k in range(j):
                work[i, j] -= work[i, k] * work[j, k]
            work[i, j] = 1 / math.sqrt(work[i, i]) if i == j else work[i, j] * work[j, j]
        for k in range(i):
            work[MEAN, i] -= work[i, k] * work[MEAN, k]
        work[MEAN, i] *= work[i, i]


@inline_kernel
def weight_of(
    sums: Singles, key: int, member: int, scales: Scales, loadings: Floats, work: Floats
) -> tuple[float, float, float]:
    """One weight's mean, its variance, and the part of that which all members share."""
    shared, contrast, residual = scales
    damping = 1 / (1 + residual * sums[key, member, PRECISION])
    common = damping * shared * work[0, 0]
    work[SCALED, 0] = common
    mean = damping * residual * sums[key, member, SHIFT] + common * work[MEAN, 0]
    variance = damping * residual + common * common
    for i in range(1, FACTORS if contrast else 1):
        factor = damping * loadings[member, i] * contrast
        for k in range(i):
            factor -= work[i, k] * work[SCALED, k]
        factor *= work[i, i]
        work[SCALED, i] = factor
        mean, variance = mean + factor * work[MEAN, i], variance + factor * factor
    return mean, variance, common * common


@inline_kernel
def prior_variance(member: int, scales: Scales, loadings: Floats) -> float:
    variance = scales[0] ** 2 + scales[2]
    for i in range(1, FACTORS):
        variance += (scales[1] * loadings[member, i]) ** 2
    return variance
