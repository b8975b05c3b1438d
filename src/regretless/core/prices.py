"""Keeping to limits by a price on what is limited: an action's share, a cost or an outcome.

    probability ∝ exp((score − Σ price × use) / temperature)

The prices minimize the dual of an entropic transport problem (Cuturi 2013, "Sinkhorn Distances"),
which is smooth and convex. So rows that tie share what is left of a limit, and it is met exactly.
"""

import math
from collections.abc import Sequence

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel

_SHARPNESS = 1e-4  # of the scores' spread: the temperature at which only ties are drawn at random
_DEAREST = 1e4  # in the same unit: the price of a limit that cannot be met
_MARGIN = 1e-5  # of a use's spread, so that the search's error falls within the limit
_COOLING = 10.0
_NEGLIGIBLE = 40.0  # temperatures


def cap_uses(capped: Sequence[int] | Ints, actions: int) -> Floats:
    """The uses of limits on those actions' shares."""
    return np.where(np.arange(actions) == np.reshape(capped, (-1, 1, 1)), 1.0, 0.0)


def sharp_temperature(scores: Floats) -> float:
    return _SHARPNESS * _spread(scores)


def find_prices(
    scores: Floats,
    uses: Floats,
    limits: Floats,
    temperature: Floats | float | None = None,
    weights: Floats | None = None,
    start: Floats | None = None,
) -> Floats:
    """The lowest prices at which the mean of each use is within its limit, or as near as can be.

    `scores` are (rows, actions), and -inf for what is not on offer. `uses` are (limits, rows or 1,
    actions). `temperature` may be one for each row, `weights` add up to 1, and `start` is a guess.
    """
    from scipy.optimize import minimize  # slow to import, and most programs have no limit

    spread, rows = _spread(scores), len(scores)
    behind = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)) / spread)
    final = np.full(rows, _SHARPNESS if temperature is None else temperature / spread)
    weights = np.full(rows, 1 / rows) if weights is None else weights
    sizes = np.ptp(uses, axis=2).mean(axis=1)
    sizes[sizes == 0] = np.inf  # no price changes such a use
    uses, limits = np.ascontiguousarray(uses / sizes[:, None, None]), limits / sizes
    limits = limits - _MARGIN * np.isfinite(sizes)
    probabilities, prices = np.empty(scores.shape), np.zeros(len(limits))

    def dual(prices: Floats, temperatures: Floats) -> tuple[float, Floats]:
        used = np.zeros(len(prices))
        value = _choose(behind, temperatures, uses, prices, weights, probabilities, used)
        return value + prices @ limits, limits - used

    if start is not None:
        prices = (start * np.nan_to_num(sizes, posinf=0) / spread).clip(0, _DEAREST)
    # A cold dual has corners, so the search starts from the answer to a warmer one.
    stages = math.floor(-math.log(np.median(final), _COOLING))
    for least in [*(_COOLING**-stage for stage in range(1, stages)), 0.0]:
        prices = minimize(
            dual,
            prices,
            args=(np.maximum(final, least),),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, _DEAREST)] * len(prices),
            options={"ftol": 0, "gtol": _MARGIN / 10, "maxiter": 200, "maxls": 50},
        ).x
    return prices * spread / sizes  # type: ignore[no-any-return]


def priced_probabilities(
    scores: Floats, uses: Floats, prices: Floats, temperatures: Floats
) -> Floats:
    """With a temperature for each row."""
    probabilities, unused = np.empty(scores.shape), np.zeros(len(prices))
    scores, uses = np.ascontiguousarray(scores), np.ascontiguousarray(uses)
    _choose(scores, temperatures, uses, prices, temperatures, probabilities, unused)
    return probabilities


def _spread(scores: Floats) -> float:
    """How far an action usually is behind its row's best."""
    behind = scores - scores.max(axis=1, keepdims=True)
    behind = behind[np.isfinite(behind) & (behind < 0)]
    return float(-behind.mean()) if len(behind) else 1.0


@kernel
def _choose(
    scores: Floats, temperatures: Floats, uses: Floats, prices: Floats, weights: Floats,
    probabilities: Floats, used: Floats,
) -> float:  # fmt: skip
    """Fill `probabilities`, add to `used`, and return the weighted sum of the soft maxima."""
    value = 0.0
    for row in range(len(scores)):
        odds, at = probabilities[row], min(row, uses.shape[1] - 1)
        best, total = -math.inf, 0.0
        for action in range(len(odds)):
            odds[action] = scores[row, action]
            for limit in range(len(prices)):
                odds[action] -= prices[limit] * uses[limit, at, action]
            best = max(best, odds[action])
        for action in range(len(odds)):
            gap = (best - odds[action]) / temperatures[row]
            odds[action] = 1.0 if gap == 0 else math.exp(-gap) if gap < _NEGLIGIBLE else 0.0
            total += odds[action]
        for action in range(len(odds)):
            if odds[action]:
                odds[action] /= total
                for limit in range(len(prices)):
                    used[limit] += weights[row] * odds[action] * uses[limit, at, action]
        value += weights[row] * (best + temperatures[row] * math.log(total) if total > 1 else best)
    return value
