"""The joint Gaussian posterior of one regression for each action, tied by a hierarchical prior.

For each feature the actions' weights are a shared mean plus contrasts, and each part has its own
prior variance. A wide mean says that the context moves every action alike. A narrow one says that
one action's gain is another's loss.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regretless.core.arrays import Floats


class WeightMoments(NamedTuple):
    """A Gaussian likelihood of each action's weights: exp(w·cross − w·gram·w / 2)."""

    grams: Floats  # (actions, features, features)
    crosses: Floats  # (actions, features)


class Precisions(NamedTuple):
    """The prior's, for each feature."""

    contrast: Floats
    shared: Floats  # of √actions × the mean weight


class Solution(NamedTuple):
    weights: Floats  # (actions, features)
    alone: Floats  # each action's covariance if the actions were not tied
    tie: Floats  # action a's covariance is alone[a] − alone[a] @ tie @ alone[a] / actions
    shared_variance: Floats  # of √actions × the mean weights
    fit: float  # the log marginal likelihood is (fit / noise − complexity) / 2
    complexity: float


def solve(moments: WeightMoments, prior: Precisions) -> Solution:
    """By Woodbury's identity it costs one inverse an action, and one more."""
    actions, width = moments.crosses.shape
    alone, complexity, diagonal = np.empty_like(moments.grams), 0.0, np.diag(prior.contrast)
    for action, gram in enumerate(moments.grams):
        lower, _ = lapack.dpotrf((gram + diagonal).T, lower=True, overwrite_a=True)
        complexity += 2 * np.log(lower.diagonal()).sum()
        root, _ = lapack.dtrtri(lower, lower=True, overwrite_c=True)
        np.matmul(root.T, root, out=alone[action])
    mean, excess = alone.mean(axis=0), prior.shared - prior.contrast
    factors, pivots, _ = lapack.dgetrf(np.eye(width) + mean * excess)
    inverse = lapack.dgetri(factors, pivots)[0]
    tie = excess[:, None] * inverse
    weights = (alone @ moments.crosses[:, :, None])[:, :, 0]
    weights -= alone @ (tie @ weights.mean(axis=0))
    complexity += np.log(np.abs(factors.diagonal())).sum()
    complexity -= (actions - 1) * np.log(prior.contrast).sum() + np.log(prior.shared).sum()
    fit = float((weights * moments.crosses).sum())
    return Solution(weights, alone, tie, np.einsum("ij,ji->i", inverse, mean), fit, complexity)


def solved(solution: Solution, crosses: Floats) -> Floats:
    """The weights that each of some other (actions, features) `crosses` would give."""
    alone = solution.alone @ crosses.transpose(1, 2, 0)
    return (alone - solution.alone @ (solution.tie @ alone.mean(axis=0))).transpose(2, 0, 1)  # type: ignore[no-any-return]


def solve_without_contrasts(moments: WeightMoments, prior: Precisions) -> tuple[float, float]:
    """The `fit` and `complexity` of `solve` if the context moves every action alike."""
    (grams, crosses), (actions, width) = moments, moments.crosses.shape
    # The unknowns are each action's intercept, then the weights that all share.
    precision = np.zeros((actions + width - 1,) * 2)
    own, shared = slice(actions), slice(actions, None)
    precision[own, own] = np.diag(grams[:, 0, 0] + prior.contrast[0])
    precision[own, own] += (prior.shared[0] - prior.contrast[0]) / actions
    precision[shared, own] = grams[:, 0, 1:].T
    precision[shared, shared] = grams[:, 1:, 1:].sum(axis=0) + np.diag(actions * prior.shared[1:])
    cross = np.concatenate([crosses[:, 0], crosses[:, 1:].sum(axis=0)])
    lower, _ = lapack.dpotrf(precision, lower=True)
    weights, _ = lapack.dpotrs(lower, cross, lower=True)
    complexity = 2 * np.log(lower.diagonal()).sum() - np.log(actions * prior.shared[1:]).sum()
    complexity -= (actions - 1) * np.log(prior.contrast[0]) + np.log(prior.shared[0])
    return float(weights @ cross), float(complexity)


def measured(solution: Solution, prior: Precisions) -> tuple[Floats, Floats, Floats]:
    """For each feature, MacKay's count of the contrasts that the data have measured.

    Then the sum of each action's share of that squared, and the same count for the mean.
    """
    alone, actions = solution.alone, len(solution.alone)
    variances = np.einsum("aii->ai", alone)
    total = variances.sum(axis=0) - np.einsum("aij,aij->i", alone @ solution.tie, alone) / actions
    contrasts = np.maximum(actions - 1 - prior.contrast * (total - solution.shared_variance), 0)
    own = np.maximum(1 - prior.contrast * variances, 1e-12)
    even = np.clip(own.sum(axis=0) ** 2 / (own**2).sum(axis=0), 1, max(actions - 1, 1))
    return (
        contrasts,
        contrasts**2 / even,
        np.maximum(1 - prior.shared * solution.shared_variance, 0),
    )


def covariances(solution: Solution, prior: Precisions, extra: Floats) -> Floats:
    """For each action, the covariance that matters to a choice.

    Uncertainty in what all actions share cannot change which is best, so it is left out.
    `extra` is a (rank, actions, features) root of more covariance.
    """
    alone, excess = solution.alone, np.maximum(prior.shared - prior.contrast, 0)
    if excess.any():
        tie = excess[:, None] * np.linalg.inv(np.eye(len(excess)) + alone.mean(axis=0) * excess)
        alone = alone - alone @ tie @ alone / len(alone)
    if len(extra):
        alone = alone + extra.transpose(1, 2, 0) @ extra.transpose(1, 0, 2)
    return alone
