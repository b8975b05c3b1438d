"""A head's work on each round: predicting, and taking in a reward."""

import math

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.features.basis import times_matrix
from regretless.features.history import LINK, REWARD, TIME
from regretless.models.bayes.trees import forest_sum

# Positions in a head's scalars.
LOGISTIC = 0  # 1 for the chance of a reward other than ATOM; 0 for the size of such a reward
ATOM, CENTRE, SPREAD = 1, 2, 3  # a size is modelled as (reward − CENTRE) / SPREAD
DIRECTION = 4  # +1 if a higher target is a better reward, else −1
NOISE = 5
ODDS = 6  # the log odds that the context changes the differences between actions
TREE_GAIN, TREE_SIZE = 7, 8  # a running regression of residuals on what the trees would add
ALARM, CALM_AT = 9, 10  # the log-likelihood ratio for a fall of the rewards; when it was last 0
STEEP_ALARM, STEEP_CALM_AT = 11, 12  # the same for a steep fall
CHANGED_AT = 13  # when the fall began, once it is beyond doubt; else −1
SHORTFALL, WATCHED = 14, 15  # the sum of the shortfalls since the last fit, and their number
SCALARS = 16

FALL, STEEP_FALL = 0.25, 0.8  # in standard deviations
ALARM_LEVEL = 12.0
WILDEST = 30.0  # standard deviations; the next refit takes a wilder reward in whole


@kernel
def _sigmoid(link: float) -> float:
    return 1 / (1 + math.exp(-link))


@kernel
def _dot(left: Singles, right: Singles) -> float:
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return np.float64(total)


@kernel
def tree_weight(scalars: Floats) -> float:
    """As much as the trees' past predictions earned; less luck, while the context seems idle."""
    luck = 2 * (1 - _sigmoid(scalars[ODDS])) * math.sqrt(scalars[TREE_SIZE])
    return min(max((scalars[TREE_GAIN] - luck) / (scalars[TREE_SIZE] + 3), 0.0), 1.0)


@kernel
def predict_rows(
    features: Singles, members: Ints, weights: Singles, roots: Singles, plain: Singles,
    plain_variances: Floats, splits: Ints, cuts: Singles, leaves: Singles, scalars: Floats,
    found: Floats,
) -> None:  # fmt: skip
    """`found` is (2, rows, actions): shared links and variances in, means and doubts out."""
    belief, trust = _sigmoid(scalars[ODDS]), tree_weight(scalars)
    projected = np.empty(features.shape[1], np.float32)
    own, known = np.empty((2, len(features))), -1
    # Action by action, so that a root stays in the cache. Neighbours often share a member.
    for action in range(len(members)):
        member = members[action]
        for row in range(len(features) if member != known else 0):
            x = features[row]
            times_matrix(x, roots[member], projected)
            simple = _dot(x, plain[member])
            link = simple + belief * (_dot(x, weights[member]) - simple)
            if trust > 0 and member < len(splits):
                grown = simple + forest_sum(x, splits[member], cuts[member], leaves[member])
                link += trust * (grown - link)
            own[0, row] = link
            own[1, row] = belief * _dot(projected, projected)
            own[1, row] += (1 - belief) * plain_variances[member]
        known = member
        for row in range(len(features)):
            link = own[0, row] + found[0, row, action]
            variance = own[1, row] + found[1, row, action]
            mean, doubt = link, math.sqrt(variance)
            if scalars[LOGISTIC]:
                mean = _sigmoid(link / math.sqrt(1 + math.pi / 8 * variance))
                doubt = (_sigmoid(link + doubt) - _sigmoid(link - doubt)) / 2
            found[0, row, action], found[1, row, action] = mean, doubt


@kernel
def _assess(
    target: float, link: float, variance: float, scalars: Floats
) -> tuple[float, float, float]:
    """The slope, curvature and value of the predictive log-likelihood."""
    if not scalars[LOGISTIC]:
        curvature = 1 / (scalars[NOISE] + variance)
        slope = (target - link) * curvature
        return slope, curvature, (math.log(curvature) - slope * (target - link)) / 2
    softening = 1 / math.sqrt(1 + math.pi / 8 * variance)
    chance = _sigmoid(softening * link)
    curvature = min(softening**2 * chance * (1 - chance), 0.9 / variance)
    likelihood = chance if target else 1 - chance
    return softening * (target - chance), curvature, math.log(likelihood + 1e-12)


@kernel
def _shortfall(target: float, link: float, variance: float, scalars: Floats) -> float:
    """How much worse the reward was than predicted, in standard deviations."""
    if not scalars[LOGISTIC]:
        return float(scalars[DIRECTION] * (link - target) / math.sqrt(scalars[NOISE] + variance))
    good = _sigmoid(scalars[DIRECTION] * link / math.sqrt(1 + math.pi / 8 * variance))
    # Near certainty counts as a toss-up, or a little overconfidence would pass for a change.
    noise = min(good, 0.5) * (1 - min(good, 0.5)) + 1e-3
    return (good - (target if scalars[DIRECTION] > 0 else 1 - target)) / math.sqrt(noise)


@kernel
def _watch(shortfall: float, time: float, scalars: Floats) -> None:
    """Page's test for a lasting fall of the rewards below their predictions."""
    scalars[SHORTFALL] += shortfall
    scalars[WATCHED] += 1
    for at, fall in ((ALARM, FALL), (STEEP_ALARM, STEEP_FALL)):
        scalars[at] += fall * (min(shortfall, 3.0) - fall / 2)
        if scalars[at] <= 0:
            scalars[at], scalars[at + 1] = 0.0, time + 1
    if scalars[ALARM] > ALARM_LEVEL and scalars[CHANGED_AT] < 0:
        # The test for a gentle fall would date a steep one too early.
        steep = scalars[STEEP_ALARM] > scalars[ALARM]
        scalars[CHANGED_AT] = scalars[STEEP_CALM_AT if steep else CALM_AT]


@kernel
def _absorb(
    weights: Singles, root: Singles, projected: Singles, variance: float, slope: float,
    curvature: float,
) -> None:  # fmt: skip
    """Potter's square-root update, which keeps a covariance positive in single precision."""
    shrink = curvature / (1 + math.sqrt(max(1 - curvature * variance, 0.0)))
    for row in range(len(weights)):
        gain = np.float32(0)
        for column in range(len(projected)):
            gain += root[row, column] * projected[column]
        weights[row] += slope * gain
        pull = np.float32(shrink * gain)
        for column in range(len(projected)):
            root[row, column] -= pull * projected[column]


@kernel
def learn_rows(
    features: Singles, slots: Ints, membership: Ints, notes: Floats, first: int, weights: Singles,
    roots: Singles, plain: Singles, plain_variances: Floats, splits: Ints, cuts: Singles,
    leaves: Singles, scalars: Floats, shared: Floats,
) -> None:  # fmt: skip
    """Learn from the rounds noted from row `first` on.

    `shared` holds a link and a variance to add, then receives the last round's slope and curvature.
    """
    projected = np.empty(features.shape[1], np.float32)
    offset, doubt = shared[0], shared[1]
    shared[2] = shared[3] = 0.0
    for row in range(len(features)):
        x, member, note = features[row], membership[slots[row]], notes[first + row]
        if scalars[LOGISTIC]:
            target = 1.0 if note[REWARD] != scalars[ATOM] else 0.0
        elif note[REWARD] == scalars[ATOM]:
            continue
        else:
            target = (note[REWARD] - scalars[CENTRE]) / scalars[SPREAD]
            target = min(max(target, -WILDEST), WILDEST)

        times_matrix(x, roots[member], projected)
        variance, simple_variance = _dot(projected, projected), plain_variances[member]
        full, simple = offset + _dot(x, weights[member]), offset + _dot(x, plain[member])
        belief = _sigmoid(scalars[ODDS])
        link, trust, step = simple + belief * (full - simple), tree_weight(scalars), 0.0
        if member < len(splits) and splits.shape[1]:
            step = simple + forest_sum(x, splits[member], cuts[member], leaves[member]) - link
        blended = doubt + simple_variance + belief * (variance - simple_variance)
        slope, curvature, _ = _assess(target, link + trust * step, blended, scalars)
        shared[2], shared[3] = slope, curvature
        scalars[TREE_GAIN] += step * (slope + curvature * trust * step)
        scalars[TREE_SIZE] += curvature * step**2
        _watch(_shortfall(target, link + trust * step, blended, scalars), note[TIME], scalars)

        slope, curvature, simple_fit = _assess(target, simple, simple_variance + doubt, scalars)
        plain[member, 0] += slope * simple_variance
        plain_variances[member] -= curvature * simple_variance**2
        slope, curvature, fit = _assess(target, full, variance + doubt, scalars)
        scalars[ODDS] += fit - simple_fit
        _absorb(weights[member], roots[member], projected, variance, slope, curvature)
        if scalars[LOGISTIC] or math.isnan(scalars[ATOM]):
            note[LINK] = full + slope * (variance + doubt)
