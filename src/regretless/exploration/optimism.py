"""Optimism in the face of uncertainty: the probability goes to the best upper bounds.

Most of it follows a mild bound. A small share follows a bold one whose width, as in MOSS (Audibert
and Bubeck, 2009), grows with the logarithm of how much less is known of an action than of the
leader. So no action is given up for good, and none takes a whole batch for being unknown.
"""

import math

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.kernel import kernel

_WIDEST_RATIO = 20.0  # any wider, and the bold bound of a hopeless action nears certainty

Tuning = tuple[float, float, float, float, float, float, float, float]


@kernel
def upper_bound_probabilities(mean: Floats, sd: Floats, tuning: Tuning, least: float) -> Floats:
    """The reference is the leader's sd, or `typical` if that is larger.

    The mild bound is mean + optimism × sd, with the sd held to `widest` references. In its softmax
    a gap of `softness` standard deviations divides a probability by e. A share `bold` goes to the
    best mean + sd × √(optimism² + catch_up × log⁺(sd / reference)), with the ratio held to
    20, and a share `least`, or `doubt`, is spread evenly. A row of NaN is uniform.
    """
    typical, optimism, persistence, widest, softness, catch_up, bold, doubt = tuning
    least = max(least, doubt)
    probabilities, actions = np.empty(mean.shape), mean.shape[1]
    bolder = np.empty(actions)
    for row in range(len(mean)):
        bounds, leader, best = probabilities[row], np.argmax(mean[row]), 0
        if math.isnan(mean[row, leader]):
            bounds[:] = 1 / actions
            continue
        reference, boldest, ties = max(sd[row, leader], typical, 5e-324), -math.inf, 0
        cap = widest * reference
        for action in range(actions):
            gap, own = mean[row, action] - mean[row, leader], sd[row, action]
            lag = math.log(min(own / reference, _WIDEST_RATIO)) if own > reference else 0.0
            bounds[action] = gap + math.sqrt(optimism**2 + persistence * lag) * min(own, cap)
            if bounds[action] > bounds[best]:
                best = action
            bolder[action] = gap + math.sqrt(optimism**2 + catch_up * lag) * own
            if bolder[action] >= boldest:
                boldest, ties = bolder[action], 1 + ties * (bolder[action] == boldest)
        top, total, spread = bounds[best], 0.0, min(sd[row, best], cap)
        for action in range(actions):
            gap, scale = top - bounds[action], softness * (min(sd[row, action], cap) + spread) / 2
            bounds[action] = math.exp(-gap / scale) if 0 < gap < 20 * scale else 1.0 * (gap == 0)
            total += bounds[action]
        mild, daring = (1 - least) * (1 - bold) / total, (1 - least) * bold / ties
        for action in range(actions):
            bounds[action] *= mild
            bounds[action] += daring * (bolder[action] == boldest) + least / actions
    return probabilities
