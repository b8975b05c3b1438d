"""Standard scores that outliers cannot move far, and the knots at which a number may bend."""

import math

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.features.entries import VALUE, Entries

# A number's standards. SCALE is 1 / sd, or 0 for a constant so far. If KNEE is not 0 the number
# spans orders of magnitude, and beyond that size it counts by its logarithm.
CENTRE, SCALE, KNEE, KNOT = range(4)
KNOTS = 24

_SKEWED = 5.0  # how many times as far its top is from its median as its bottom is
_STRAIGHT, _LARGEST = 4.0, 8.0  # scores grow by their logarithm between these


def standards_of(sample: Entries, keys: Ints, size: int, knees: Floats) -> Floats:
    """A row for each of `keys`, which are among `size`. The knots are scores, at quantiles.

    The first keys keep their `knees`.
    """
    column = np.full(size, len(keys))
    column[keys] = np.arange(len(keys))
    values = np.full((len(keys) + 1, len(sample.starts) - 1), np.nan)
    values[column[sample.keys], sample.rows()] = sample.items[:, VALUE]
    values, shares = values[:-1], np.append(0.5, np.linspace(0.02, 0.98, KNOTS))
    quantiles = _quantiles(values, shares)
    middle, low, high = quantiles[:, [0, 1, -2]].T
    least = np.where(quantiles > 0, quantiles, np.inf)[:, 3:].min(axis=1)
    is_skewed = (low >= 0) & (high - middle > _SKEWED * (middle - low)) & (high > _SKEWED * least)
    knees = np.append(knees, np.where(is_skewed, np.maximum(least, high * 1e-9), 0)[len(knees) :])
    if len(bent := np.flatnonzero(knees)):
        for each in (values, quantiles):
            each[bent] = np.arcsinh(
                np.clip(each[bent], -1e12 * knees[bent, None], 1e12 * knees[bent, None])
                / knees[bent, None]
            )
    medians, knots = quantiles[:, :1], quantiles[:, 1:]
    offsets = values - medians
    distances = np.where(offsets == 0, np.nan, np.abs(offsets))
    typical = np.fmax(_quantiles(distances, np.array([0.5])), 1e-300)
    capped = np.clip(offsets, -8 * typical, 8 * typical) / typical
    centres = medians + typical * np.nanmean(capped, axis=1, keepdims=True)
    spread = np.nanstd(capped, axis=1, keepdims=True)
    # The floor keeps a column that is rarely off its median from looming large when it is.
    scales = (spread > 0) / (typical * np.maximum(spread, 0.5))
    knots = np.clip(knots - centres, -64 * typical, 64 * typical) * scales
    return np.hstack([centres, scales, knees[:, None], _all_softened(knots)])


def _quantiles(values: Floats, shares: Floats) -> Floats:
    """Of each row's values that are not NaN, the lower where two are as near."""
    last = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True) - 1
    return np.take_along_axis(np.sort(values, axis=1), (shares * last).astype(int), axis=1)


@kernel
def softened(score: float) -> float:
    if abs(score) <= _STRAIGHT:
        return score
    return math.copysign(min(_STRAIGHT + math.log1p(abs(score) - _STRAIGHT), _LARGEST), score)


@kernel
def _all_softened(scores: Floats) -> Floats:
    for row in range(len(scores)):
        for at in range(scores.shape[1]):
            scores[row, at] = softened(scores[row, at])
    return scores
