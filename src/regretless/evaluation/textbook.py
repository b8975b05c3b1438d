"""The four usual point estimates of a policy's value, on rewards that are never cut.

Dudík, Langford and Li (2011, "Doubly Robust Policy Evaluation and Learning") set them side by side.
"""

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.evaluation.comparison import Side
from regretless.evaluation.measurement import Measurement
from regretless.evaluation.predicted import PredictedRows
from regretless.logs.rows import FOLDS, chunk_kernel

_PRIOR_ROWS = 10.0  # an action's mean starts at the mean of all


def direct_sums(chunk: PredictedRows, probabilities: Floats, side: Side) -> Floats:
    """With a model, the sum of its predictions. With none, what each action's mean needs."""
    rows = chunk.rows
    counted = np.ones(len(rows)) if chunk.emphasis is None else chunk.emphasis
    if side.predicted is not None:
        return np.array([side.predicted @ counted])
    sums = np.zeros((4, FOLDS, len(rows.names)))
    rewards = np.require(chunk.rewards, None, ["C", "W"])
    _sum_by_fold(rows.folds, rows.actions, counted, rewards, side.weights, sums)
    if len(probabilities) == 1:
        sums[3] = sums[0].sum(axis=1, keepdims=True) * probabilities
    else:
        sums[3] = (np.eye(FOLDS)[:, rows.folds] * counted) @ probabilities
    return sums


def estimators(value: Measurement, direct: Floats, rows: float) -> dict[str, float]:
    side = value.first
    snips = value.origin + side.mean(side.rewards + side.removed)
    if direct.ndim == 1:
        modelled, robust = value.origin + direct[0] / rows, value.uncut
    else:  # the model is each action's mean in the other folds
        counts, sums = (each.sum(axis=0) - each for each in direct[:2])
        overall = sums.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True).clip(1)
        means = value.origin + (sums + _PRIOR_ROWS * overall) / (counts + _PRIOR_ROWS)
        modelled = np.sum(means * direct[3]) / rows
        robust = modelled + snips - side.mean(np.sum(means * direct[2]))
    ips = snips * side.weights / rows
    return {"snips": snips, "ips": ips, "dm": float(modelled), "dr": float(robust)}


@chunk_kernel
def _sum_by_fold(
    folds: Ints, actions: Ints, counted: Floats, rewards: Floats, weights: Floats, sums: Floats
) -> None:
    for row in range(len(folds)):
        sums[0, folds[row], actions[row]] += counted[row]
        sums[1, folds[row], actions[row]] += counted[row] * rewards[row]
        sums[2, folds[row], actions[row]] += counted[row] * weights[row]
