"""Optimism in the face of uncertainty: the probability goes to the best upper bounds.

Most of it follows a mild bound, and a small share a bold one. Their widths, as in MOSS (Audibert
and Bubeck, 2009), grow with the logarithm of how much less is known of an action than of the
leader. So no action is given up for good, and none takes a whole batch for being unknown.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.kernel import kernel

_WIDEST_RATIO = 20.0  # any wider, and the bold bound of a hopeless action nears certainty


class Tuning(NamedTuple):
    """A bound is mean + sd × √(optimism² + rate × log⁺(sd / reference)).

    The reference is the leader's sd, or `typical` if that is larger.
    """

    typical: float
    optimism: float
    mild_rate: float
    bold_rate: float
    widest: float  # references, to which the mild bound's sd is held
    softness: float  # the gap in mild bounds, in sds, that divides a probability by e
    bold: float  # the share that goes to the best bold bound
    hedge: float  # and to the best lower bound, if the best mild one's sd is `widest` typical ones
    doubt: float  # the share that is spread evenly


@kernel
def follow_upper_bounds(
    mean: Floats, sd: Floats, tuning: Floats, least: float, probabilities: Floats
) -> None:
    """`tuning` is a `Tuning` as a vector. A share `least` is spread evenly, as is a row of NaN."""
    typical, optimism, mild_rate, bold_rate, widest, softness, bold, hedge, doubt = tuning
    least, squared = max(least, doubt), optimism * optimism
    actions = mean.shape[1]
    bolder = np.empty(actions)
    for row in range(len(mean)):
        bounds, leader, best, safest = probabilities[row], 0, 0, 0
        for action in range(actions):
            bounds[action] = 1 / actions
            if mean[row, action] > mean[row, leader] or math.isnan(mean[row, action]):
                leader = action
            if mean[row, action] - sd[row, action] > mean[row, safest] - sd[row, safest]:
                safest = action
        if math.isnan(mean[row, leader]):
            continue
        reference, boldest, ties = max(sd[row, leader], typical, 5e-324), -math.inf, 0
        cap = widest * reference
        for action in range(actions):
            gap, own = mean[row, action] - mean[row, leader], sd[row, action]
            lag = math.log(min(own / reference, _WIDEST_RATIO)) if own > reference else 0.0
            bounds[action] = gap + math.sqrt(squared + mild_rate * lag) * min(own, cap)
            if bounds[action] > bounds[best]:
                best = action
            bolder[action] = gap + math.sqrt(squared + bold_rate * lag) * own
            if bolder[action] >= boldest:
                boldest, ties = bolder[action], 1 + ties * (bolder[action] == boldest)
        top, total, spread = bounds[best], 0.0, min(sd[row, best], cap)
        for action in range(actions):
            gap, scale = top - bounds[action], softness * (min(sd[row, action], cap) + spread) / 2
            bounds[action] = math.exp(-gap / scale) if 0 < gap < 20 * scale else 1.0 * (gap == 0)
            total += bounds[action]
        mild, daring = (1 - least) * (1 - bold), (1 - least) * bold / ties
        safe = hedge * mild if sd[row, best] > widest * max(typical, sd[row, safest]) else 0.0
        for action in range(actions):
            bounds[action] *= (mild - safe) / total
            bounds[action] += daring * (bolder[action] == boldest) + least / actions
        bounds[safest] += safe
