"""Which numbers need a spline: those along which a fit's residuals plainly vary."""

import math

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.features.entries import Entries
from regretless.features.scales import Scales
from regretless.features.standard_scores import KNOT

_PLAIN = 5.0  # standard errors
_MOST_TESTED = 256
_FEWEST_VALUES = 6  # among a number's knots


def bending(
    scales: Scales, entries: Entries, members: Ints, residuals: Floats, variances: Floats
) -> Ints:
    """The keys of such numbers, the plainest first."""
    keys, columns = scales.straight
    varied = np.count_nonzero(np.diff(scales.standards[columns, KNOT:]), axis=1) >= _FEWEST_VALUES
    keys, columns = np.compress(varied, keys), np.compress(varied, columns)
    if not 0 < len(keys) <= _MOST_TESTED:
        return np.empty(0, np.int64)
    edges = np.ascontiguousarray(scales.standards[columns, KNOT + 1 : -1 : 2])
    scores = _bin_scores(scales.encode(entries), columns, edges, members, residuals, variances)
    return keys.take(np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > _PLAIN)])


@kernel
def _bin_scores(
    encoded: Singles, columns: Ints, edges: Floats, members: Ints, residuals: Floats,
    variances: Floats,
) -> Floats:  # fmt: skip
    """For each column, a score test of a random effect for each of its bins and members."""
    scores, sums = np.zeros(len(columns)), np.zeros((edges.shape[1] + 1, members.max() + 1, 3))
    for at in range(len(columns)):
        sums[:] = 0.0
        for row in range(len(members)):
            code = 0
            for edge in range(edges.shape[1]):
                code += encoded[row, columns[at]] > edges[at, edge]
            sums[code, members[row], 0] += residuals[row]
            sums[code, members[row], 1] += residuals[row] ** 2
            sums[code, members[row], 2] += variances[row]
        excess = information = 0.0
        for code in range(len(sums)):
            for member in range(sums.shape[1]):
                excess += sums[code, member, 0] ** 2 - sums[code, member, 1]
                information += 2 * sums[code, member, 2] ** 2
        scores[at] = excess / math.sqrt(information + 1e-9)
    return scores
