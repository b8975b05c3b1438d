"""How a round's target depends on its link, when the link is normally distributed.

| Form   | Target                           | Its mean       | Model                        |
| EVENT  | 1 or 0                           | logistic(link) | Bernoulli                    |
| GAMMA  | an amount's logarithm            | exp(link)      | gamma, which keeps the mean  |
| NORMAL | an amount, as a standard score   | link           | normal                       |

The last two have a noise, and all their variances are in units of it.
"""

import math

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.kernel import kernel

EVENT, GAMMA, NORMAL = range(3)  # not an enum, since Numba is slow to tell one's type

_LEAST_CURVATURE = 1e-5
_LARGEST_RATIO = 7.0  # the logarithm of an amount over its mean


@kernel
def expit(link: float) -> float:
    return 1 / (1 + math.exp(-min(max(link, -30.0), 30.0)))


@kernel
def moderated(mean: float, variance: float) -> tuple[float, float]:
    """The mean of a logistic-normal, and the slope of its logit in `mean`.

    The form is MacKay's (1992). His constant, π/8, here falls away from a mean of 0, since at rates
    of a few percent it overstates what the variance adds by half.
    """
    constant = 1 / math.sqrt(5 + 0.65 * mean * mean)
    scale = 1 / math.sqrt(1 + constant * variance)
    shrunk = mean * constant * scale
    slope = scale * (1 + 0.325 * variance * constant * shrunk * shrunk)
    return expit(scale * mean), slope


@kernel
def _gamma_weight(error: float, variance: float) -> float:
    """The weight of the normal measurement of a logarithm that gives the same posterior mode."""
    left = min(error, math.log1p(error / variance)) if error > 0 and variance > 0 else error
    left = min(left, _LARGEST_RATIO)
    for _ in range(3 if variance > 0 else 0):
        ratio = math.exp(left)
        left -= (left + variance * (ratio - 1) - error) / (1 + variance * ratio)
        left = min(left, _LARGEST_RATIO)
    return math.expm1(left) / left if left else 1.0


@kernel
def matched(
    mean: float, variance: float, target: float, weight: float, form: int
) -> tuple[float, float]:
    """The gradient and curvature of the normal likelihood that moves a link as a round does."""
    if form == EVENT:
        probability, slope = moderated(mean, variance)
        removed = weight * slope * slope * probability * (1 - probability)
        return weight * slope * (target - probability), removed / max(1 - removed * variance, 0.1)
    if form == GAMMA:
        weight *= _gamma_weight(target - mean, weight * variance)
    return weight * (target - mean) / (1 + weight * variance), weight


@kernel
def linearised(
    links: Floats, variances: Floats, unfitted: Floats, targets: Floats, form: int
) -> tuple[Floats, Floats]:
    """The weights and working targets of reweighted least squares, averaged over each link.

    `unfitted` is more variance, of parts that the fit leaves as they are. It acts as noise.
    """
    weights, working = np.empty(len(links)), np.empty(len(links))
    for row in range(len(links)):
        curvature, working[row] = 1.0, targets[row]
        if form == EVENT:
            probability, slope = moderated(links[row], variances[row] + unfitted[row])
            curvature = max(slope * probability * (1 - probability), _LEAST_CURVATURE)
            working[row] = links[row] + (targets[row] - probability) / curvature
        elif form == GAMMA:
            curvature = _gamma_weight(targets[row] - links[row], unfitted[row])
        weights[row] = curvature / (1 + curvature * unfitted[row])
    return weights, working


@kernel
def probabilities(links: Floats, variances: Floats) -> Floats:
    chances = np.empty(len(links))
    for row in range(len(links)):
        chances[row] = moderated(links[row], variances[row])[0]
    return chances


@kernel
def mean_sd(links: Floats, noise: float, form: int) -> float:
    """The average standard deviation of the targets' means, from their links' moments."""
    total = 0.0
    for row in range(links.shape[1]):
        link, sd = links[0, row], math.sqrt(noise * links[1, row])
        if form == EVENT:
            sd = (expit(link + sd) - expit(link - sd)) / 2
        total += sd * math.exp(min(link, 30.0)) if form == GAMMA else sd
    return total / len(links[0])
