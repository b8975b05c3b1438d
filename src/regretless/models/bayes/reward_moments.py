"""From the links of the two regressions to a reward's mean and standard deviation."""

import math

import numpy as np

from regretless.core.arrays import Floats
from regretless.core.kernel import kernel
from regretless.models.bayes.likelihood import probability_of

ABSENT = np.empty((2, 0, 0))  # the links of a regression that there is none of

# The rows of what holds for an action in every context. Each regression has the first three.
LINK, VARIANCE, STALENESS, EVENT, SIZE, USUAL = 0, 1, 2, 0, 3, 6


@kernel
def reward_moments(
    event: Floats, size: Floats, standing: Floats, centre: float, spread: float, noise: float,
    reach: float, mean: Floats, sd: Floats,
) -> None:  # fmt: skip
    """Fill in those of usual + P(event) × size, from (2, rows, actions) moments of the links.

    A probability's tails are uneven. With a `reach`, its sd is the slope up to that many standard
    deviations of the link, in the direction that pays, and no less than the action's staleness.
    """
    upside = 1.0 * (reach > 0)
    for row in range(len(mean)):
        for action in range(mean.shape[1]):
            probability, probability_sd, amount, amount_sd = 1.0, 0.0, centre, 0.0
            if event.shape[2]:
                link = event[0, row, action] + standing[EVENT + LINK, action]
                variance = event[1, row, action] + standing[EVENT + VARIANCE, action]
                probability = probability_of(link, variance)
                variance = max(variance, upside * standing[EVENT + STALENESS, action])
                step = math.copysign((reach or 1.0) * math.sqrt(variance), centre)
                near = probability if reach else _expit(link - step)
                probability_sd = abs(_expit(link + step) - near) / (reach or 2.0)
            if size.shape[2]:
                amount += spread * (size[0, row, action] + standing[SIZE + LINK, action])
                variance = size[1, row, action] + standing[SIZE + VARIANCE, action]
                variance = max(variance, upside * standing[SIZE + STALENESS, action])
                amount_sd = spread * math.sqrt(noise * variance)
            if event.shape[2] and amount * math.copysign(1.0, centre) < 0:
                amount = 0.0  # a size cannot fall short of the hurdle
            mean[row, action] = standing[USUAL, action] + probability * amount
            sd[row, action] = abs(amount) * probability_sd
            if amount_sd:
                sd[row, action] = math.hypot(sd[row, action], probability * amount_sd)


@kernel
def _expit(link: float) -> float:
    return 1 / (1 + math.exp(-min(max(link, -30.0), 30.0)))
