"""A comparison's estimate, with the p-value that its own interval implies."""

import math
from collections.abc import Callable
from typing import Any

from scipy.special import ndtr, ndtri

from regretless.evaluation.betting import Estimate

_FARTHEST = 6.1  # standard errors, where the p-value is 1e-9
_STEPS = 5


class Difference(Estimate):
    """Its p-value is under `alpha` just when its interval does not hold zero."""

    p_value: float = 1.0

    @property
    def direction(self) -> int:
        """1 if it is shown to be above zero, -1 if below, and else 0."""
        return (self.low > 0) - (self.high < 0)

    def times(self, sign: float) -> "Difference":
        scaled = Difference(*super().times(sign))
        scaled.p_value = self.p_value
        return scaled


def difference(
    interval: Callable[[Any], Estimate], alpha: float, among: float = 1, most: float = math.inf
) -> Difference:
    """`interval` takes the probability of a miss, which is shared `among` so many comparisons
    (Bonferroni). No difference can be larger than `most`."""

    def clearance(z: float) -> float:
        _, low, high = interval(2 * float(ndtr(-z)) / among)
        return max(low, -high) or -1e-300

    result = Difference(*(min(max(each, -most), most) for each in interval(alpha / among)))
    z = -float(ndtri(alpha / 2))
    near, far = (z, max(z, _FARTHEST)) if result.direction else (0.0, z)
    inner, outer = clearance(near), clearance(far)
    z = near if inner < 0 else far
    # A limit is nearly a line in z, so false position ends at once. SciPy's is slow to import.
    for _ in range(_STEPS if inner > 0 > outer else 0):
        z = near + (far - near) * inner / (inner - outer)
        left = clearance(z)
        near, inner, far, outer = (z, left, far, outer) if left > 0 else (near, inner, z, left)
    result.p_value = 2 * float(ndtr(-z))
    return result
