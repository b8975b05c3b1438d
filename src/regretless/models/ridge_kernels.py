"""The round-by-round work of a Bayesian ridge regression for each action.

A symmetric matrix is packed: its lower triangle, row by row. A quadratic form is then one long
dot product, which vectorises well even when the matrix is small.
"""

import math

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import inline_kernel, kernel
from regretless.core.ranking import place
from regretless.core.sampling import pick
from regretless.exploration.rule import explore, needs_sd
from regretless.features.encoding import encode
from regretless.features.window import CELLS, REWARD, SLOT, WEIGHT

# A model's scalars share one array, since each argument to a kernel costs time.
LEVEL = 0  # the reward expected of an action with no data
RESIDUAL = 1  # the sum of squared errors, prior included
COUNT = 2  # rewards learned
FILLED = 3  # rows in the window
DUE = 4  # the value of FILLED at which to refit
PATIENCE = 5  # surprising rows still allowed before a refit is brought forward
EARLIEST = 6  # the least value of FILLED to which it may be brought
ORIGIN = 7  # a usual reward. Sums count from it, so that a large offset costs no precision
REACH = 8  # how far from it a reward may lie, or 0 if that is not yet known
SAVED_AS = (
    "level",
    "residual",
    "count",
    "filled",
    "due",
    "patience",
    "earliest",
    "origin",
    "reach",
)


@kernel
def _noise(scalars: Floats) -> float:
    """The rewards' standard deviation around the fit. Until two differ, any unit will do."""
    return math.sqrt(scalars[RESIDUAL] / scalars[COUNT]) if scalars[RESIDUAL] > 1e-300 else 1.0


@kernel
def resolution(scalars: Floats) -> float:
    return math.sqrt(scalars[COUNT]) / _noise(scalars)


@inline_kernel
def _predict(
    x: Floats, slots: Ints, weights: Floats, covariance: Floats, scalars: Floats, with_sd: bool,
    square: Floats, means: Floats, sds: Floats,
) -> None:  # fmt: skip
    for action in range(len(slots)):
        own, mean = weights[slots[action]], 0.0
        for i in range(len(x)):
            mean += own[i] * x[i]
        means[action], sds[action] = mean, math.nan
    for action in range(len(slots)):  # apart, so that no reordered sum starts from the level
        means[action] += scalars[LEVEL]
    if with_sd:
        noise = _noise(scalars)
        for i in range(len(x)):
            row, twice = square[i * (i + 1) // 2 :], 2.0 * x[i]
            for j in range(i):
                row[j] = twice * x[j]
            row[i] = x[i] * x[i]
        for action in range(len(slots)):
            own, variance = covariance[slots[action]], 0.0
            for i in range(len(own)):
                variance += own[i] * square[i]
            sds[action] = noise * math.sqrt(max(variance, 0.0))


@inline_kernel
def _choose(
    rule: Floats, x: Floats, slots: Ints, weights: Floats, covariance: Floats, scalars: Floats,
    scratch: Floats, probabilities: Floats,
) -> None:  # fmt: skip
    """Predicting and exploring, fused. It leaves the means and then the sds in `scratch`."""
    count, with_sd = len(slots), needs_sd(rule)
    means, sds, square = scratch[:count], scratch[count : 2 * count], scratch[2 * count :]
    _predict(x, slots, weights, covariance, scalars, with_sd, square, means, sds)
    explore(rule, means, sds, 0.0 if with_sd else resolution(scalars), probabilities)


@kernel
def _update(
    x: Floats, reward: float, weight: float, weights: Floats, covariance: Floats, scalars: Floats,
    gain: Floats,
) -> None:  # fmt: skip
    """One action's posterior after one more row, by Sherman and Morrison's formula."""
    if abs(reward - scalars[ORIGIN]) > scalars[REACH] > 0:
        reward = scalars[ORIGIN]  # as `outliers.trimmed` does
    for i in range(len(x)):
        row, total, own = covariance[i * (i + 1) // 2 :], 0.0, x[i]
        for j in range(i):
            total += row[j] * x[j]
            gain[j] += row[j] * own
        gain[i] = total + row[i] * own
    spread, error = 1.0 / weight, reward / weight - scalars[LEVEL]
    for i in range(len(x)):
        spread += gain[i] * x[i]
        error -= weights[i] * x[i]
    shrink = 1.0 / spread
    for i in range(len(x)):
        row, step = covariance[i * (i + 1) // 2 :], gain[i] * shrink
        weights[i] += step * error
        for j in range(i + 1):
            row[j] -= step * gain[j]
    scalars[RESIDUAL] += error * error * shrink
    scalars[COUNT] += 1


@kernel
def _remember(
    cells: Floats,
    targets: Ints,
    accounted: int,
    slot: int,
    reward: float,
    weight: float,
    window: Floats,
    scalars: Floats,
) -> bool:
    """Keep the raw row, and say whether a refit is due."""
    kept = window[int(scalars[FILLED])]
    kept[SLOT], kept[REWARD], kept[WEIGHT] = slot, reward, weight
    for column in range(CELLS, len(kept)):
        kept[column] = math.nan
    for column in range(len(cells)):
        kept[targets[column]] = cells[column]
        accounted -= not math.isnan(cells[column])
    scalars[FILLED] += 1
    if accounted < 0:  # a column or a category that no feature stands for
        scalars[PATIENCE] -= 1
    if scalars[PATIENCE] <= 0 or abs(reward - scalars[ORIGIN]) > scalars[REACH]:
        scalars[DUE] = min(scalars[DUE], scalars[EARLIEST])
    return bool(scalars[FILLED] >= scalars[DUE])


@kernel
def predict_rows(
    cells: Floats, plan: Floats, slots: Ints, weights: Floats, covariance: Floats, scalars: Floats,
    with_sd: bool, means: Floats, sds: Floats,
) -> None:  # fmt: skip
    x, square = np.empty(len(plan) + 1), np.empty(covariance.shape[1])
    for row in range(len(cells)):
        encode(cells[row], plan, x)
        _predict(x, slots, weights, covariance, scalars, with_sd, square, means[row], sds[row])


@kernel
def choose_one(
    rule: Floats, cells: Floats, plan: Floats, slots: Ints, weights: Floats, covariance: Floats,
    scalars: Floats, probabilities: Floats, seed: int, counter: int,
) -> int:  # fmt: skip
    """One row's probabilities and its draw, in one call."""
    space = np.empty(len(plan) + 1 + 2 * len(slots) + covariance.shape[1])
    x, scratch = space[: len(plan) + 1], space[len(plan) + 1 :]
    encode(cells[0], plan, x)
    _choose(rule, x, slots, weights, covariance, scalars, scratch, probabilities[0])
    return pick(probabilities[0], seed, counter)


@kernel
def rank_one(
    rule: Floats, cells: Floats, plan: Floats, slots: Ints, weights: Floats, covariance: Floats,
    scalars: Floats, probabilities: Floats, chosen: Ints, seed: int, counter: int,
) -> None:  # fmt: skip
    """Fill the first row's (positions, actions) probabilities, and its choices."""
    count = len(slots)
    space = np.empty(len(plan) + 1 + 3 * count + covariance.shape[1])
    x, found, scratch = space[: len(plan) + 1], space[-count:], space[len(plan) + 1 : -count]
    encode(cells[0], plan, x)
    _choose(rule, x, slots, weights, covariance, scalars, scratch, found)
    for position in range(len(chosen)):
        left = count - position
        means, sds = scratch[:left], scratch[count : count + left]
        if position:
            explore(rule, means, sds, resolution(scalars), found[:left])
        drawn = place(found[:left], position, seed, counter, probabilities, chosen)
        if position + 1 < len(chosen):
            _drop_first(means[drawn:])
            _drop_first(sds[drawn:])


@kernel
def _drop_first(values: Floats) -> None:
    for at in range(len(values) - 1):
        values[at] = values[at + 1]


@kernel
def rank_rows(
    rule: Floats, cells: Floats, plan: Floats, slots: Ints, weights: Floats, covariance: Floats,
    scalars: Floats, probabilities: Floats, chosen: Ints, seed: int, first: int,
) -> None:  # fmt: skip
    for row in range(len(cells)):
        rank_one(
            rule, cells[row:], plan, slots, weights, covariance, scalars,
            probabilities[row], chosen[row], seed, first + row,
        )  # fmt: skip


@kernel
def learn_one(
    cells: Floats,
    plan: Floats,
    targets: Ints,
    weights: Floats,
    covariance: Floats,
    scalars: Floats,
    window: Floats,
    row: int,
    slot: int,
    reward: float,
    weight: float,
) -> bool:
    """Learn from one row, and say whether a refit is due."""
    both = np.empty((2, len(plan) + 1))
    accounted = encode(cells[row], plan, both[0])
    _update(both[0], reward, weight, weights[slot], covariance[slot], scalars, both[1])
    return _remember(cells[row], targets, accounted, slot, reward, weight, window, scalars)


@kernel
def learn_rows(
    cells: Floats,
    plan: Floats,
    targets: Ints,
    slots: Ints,
    weights: Floats,
    covariance: Floats,
    scalars: Floats,
    window: Floats,
    chosen: Ints,
    rewards: Floats,
    start: int,
    weight: float,
) -> int:
    """Learn from row `start` on. Returns the next row if a refit is due, else -1."""
    for row in range(start, len(cells)):
        slot, reward = slots[chosen[row]], rewards[row]
        if learn_one(
            cells, plan, targets, weights, covariance, scalars, window, row, slot, reward, weight
        ):
            return row + 1
    return -1


@kernel
def play_rows(
    cells: Floats,
    plan: Floats,
    targets: Ints,
    slots: Ints,
    weights: Floats,
    covariance: Floats,
    scalars: Floats,
    window: Floats,
    chosen: Ints,
    rewards: Floats,
    start: int,
    rule: Floats,
    seed: int,
    counter: int,
) -> int:
    """As `learn_rows`, but it fills `chosen` itself, and `rewards` has every action's."""
    x, gain, probabilities = np.empty(len(plan) + 1), np.empty(len(plan) + 1), np.empty(len(slots))
    scratch = np.empty(2 * len(slots) + covariance.shape[1])
    for row in range(start, len(cells)):
        accounted = encode(cells[row], plan, x)
        _choose(rule, x, slots, weights, covariance, scalars, scratch, probabilities)
        chosen[row] = pick(probabilities, seed, counter + row)
        slot, reward = slots[chosen[row]], rewards[row, chosen[row]]
        _update(x, reward, 1.0, weights[slot], covariance[slot], scalars, gain)
        if _remember(cells[row], targets, accounted, slot, reward, 1.0, window, scalars):
            return row + 1
    return -1
