"""One Bayesian regression for each action, tied by a prior that the evidence chooses.

For each feature, the actions' weights are their mean plus contrasts, and each part has its own
prior variance. A wide mean says that the context moves every action alike; a narrow one says
that one action's gain is another's loss.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regretless.core.arrays import Floats, Ints, Singles
from regretless.models.bayes.rows import Rows

CONSTANT, STRAIGHT, CURVED = range(3)
CONTRASTS = (0.08, 0.3, 0.5)  # first guesses at the variances, on the logit scale
LEAST_CONSTANT = 0.016  # any surer that actions are alike, and one is dropped before it is measured
CONVICTION = (3.0, 0.3, 0.3)  # how many well-measured weights each guess counts for
COMMON_SHARE = 0.1  # the same for the mean's variance, as a share of the contrasts'
RELEVANCE_CONVICTION = 0.3
_LEVEL_VARIANCE = 10.0


class Sums(NamedTuple):
    grams: Floats  # (actions, features, features)
    moments: Floats  # (actions, features)


class Solution(NamedTuple):
    weights: Floats  # (actions, features)
    alone: Floats  # each action's covariance if the actions were not tied
    tie: Floats  # action a's covariance is alone[a] − alone[a] @ tie @ alone[a] / actions
    common_variance: Floats  # of √actions × the mean weights
    evidence: float  # the log marginal likelihood, up to a constant


@dataclass
class Prior:
    strength: float  # scales the first guesses
    contrast: Floats  # a variance for each kind of feature
    common: Floats
    relevance: dict[str, float]  # a factor on the variances of each column's straight terms

    @staticmethod
    def guess(strength: float) -> "Prior":
        contrast = strength * np.array(CONTRASTS)
        contrast[CONSTANT] = max(contrast[CONSTANT], LEAST_CONSTANT)
        return Prior(strength, contrast, COMMON_SHARE * contrast, {})

    def precisions(self, names: list[str], width: int, actions: int) -> tuple[Floats, Floats]:
        """Of each feature's contrasts, and of √actions × its mean."""
        kinds, factors = _kinds(names, width), self._factors(names, width)
        common = 1 / (self.common[kinds] * factors)
        common[0] = 1 / (_LEVEL_VARIANCE * actions)
        return 1 / (self.contrast[kinds] * factors), common

    def revised(self, solution: Solution, names: list[str]) -> tuple["Prior", float]:
        """One of MacKay's steps towards the most evidence, and the degrees of freedom used."""
        actions, width = solution.weights.shape
        kinds, factors = _kinds(names, width), self._factors(names, width)
        contrast_used, common_used = self._used(solution, names)
        freedom = float(contrast_used.sum() + common_used.sum())
        mean = solution.weights.mean(axis=0)
        contrast_size = ((solution.weights - mean) ** 2).sum(axis=0) / factors
        common_size = actions * mean**2 / factors

        def estimate(size: Floats, used: Floats, guess: Floats) -> Floats:
            total = np.bincount(kinds, size, 3) + CONVICTION * guess
            return np.clip(total / (np.bincount(kinds, used, 3) + CONVICTION), 1e-5, 1e3)

        contrast = estimate(contrast_size, contrast_used, self.guess(self.strength).contrast)
        common = estimate(common_size, common_used, COMMON_SHARE * contrast)
        common = np.maximum(common, contrast / 100)
        if not names:
            return Prior(self.strength, contrast, common, {}), freedom

        distinct, columns = grouped(names)
        size = factors * (contrast_size / contrast[STRAIGHT] + common_size / common[STRAIGHT])
        straight = kinds == STRAIGHT
        relevance = np.bincount(columns, size[straight]) + RELEVANCE_CONVICTION
        relevance /= (
            np.bincount(columns, (contrast_used + common_used)[straight]) + RELEVANCE_CONVICTION
        )
        typical = relevance[columns].mean()
        contrast[STRAIGHT] *= typical
        common[STRAIGHT] *= typical
        by_name = dict(zip(distinct, (relevance / typical).tolist(), strict=True))
        return Prior(self.strength, contrast, common, by_name), freedom

    def _used(self, solution: Solution, names: list[str]) -> tuple[Floats, Floats]:
        """For each feature, how many contrasts the data have measured, and how much of its mean."""
        actions, width = solution.weights.shape
        contrast, common = self.precisions(names, width, actions)
        alone = solution.alone
        variance = np.einsum("aii->i", alone)
        variance = variance - np.einsum("aij,aij->i", alone @ solution.tie, alone) / actions
        variance -= solution.common_variance
        return (
            np.maximum(actions - 1 - contrast * variance, 0),
            np.maximum(1 - common * solution.common_variance, 0),
        )

    def _factors(self, names: list[str], width: int) -> Floats:
        factors = np.ones(width)
        factors[1 : 1 + len(names)] = [self.relevance.get(name, 1.0) for name in names]
        return factors


def grouped(names: list[str]) -> tuple[list[str], Ints]:
    """The distinct names, and where each of `names` is among them."""
    position = {name: index for index, name in enumerate(dict.fromkeys(names))}
    return list(position), np.array([position[name] for name in names], np.int64)


def _kinds(names: list[str], width: int) -> Ints:
    return np.repeat([CONSTANT, STRAIGHT, CURVED], [1, len(names), width - 1 - len(names)])


def sums_of(rows: Rows, actions: int, logistic: bool, noise: float) -> Sums:
    curvature, pull = rows.linearised(logistic, noise)
    roots, pull32 = np.sqrt(curvature).astype(np.float32), pull.astype(np.float32)
    width = rows.features.shape[1]
    grams, moments = np.empty((actions, width, width)), np.empty((actions, width))
    for action, span in enumerate(rows.spans(actions)):
        scaled = rows.features[span] * roots[span, None]
        grams[action], moments[action] = scaled.T @ scaled, pull32[span] @ rows.features[span]
    # Sums in single precision can fall just short of positive definite.
    np.einsum("aii->ai", grams)[:] *= 1 + 2e-5
    return Sums(grams, moments)


def links_of(rows: Rows, weights: Floats) -> Floats:
    links = np.empty(len(rows.members))
    for own, span in zip(weights.astype(np.float32), rows.spans(len(weights)), strict=True):
        links[span] = rows.features[span] @ own
    return links


def solve(sums: Sums, contrast: Floats, common: Floats) -> Solution:
    """The joint posterior. By Woodbury's identity it costs one inverse an action, and one more."""
    actions, width = sums.moments.shape
    alone, log_determinant, prior = np.empty_like(sums.grams), 0.0, np.diag(contrast)
    for action, gram in enumerate(sums.grams):
        lower, _ = lapack.dpotrf(gram + prior, lower=True, overwrite_a=True)
        log_determinant += 2 * np.log(lower.diagonal()).sum()
        root, _ = lapack.dtrtri(lower, lower=True, overwrite_c=True)
        alone[action] = root.T @ root
    mean, excess = alone.mean(axis=0), common - contrast
    coupling = np.eye(width) + mean * excess
    inverse = np.linalg.inv(coupling)
    tie = excess[:, None] * inverse
    weights = (alone @ sums.moments[:, :, None])[:, :, 0]
    weights -= alone @ (tie @ weights.mean(axis=0))
    log_determinant += np.linalg.slogdet(coupling).logabsdet
    log_prior = (actions - 1) * np.log(contrast).sum() + np.log(common).sum()
    evidence = ((weights * sums.moments).sum() + log_prior - log_determinant) / 2
    return Solution(weights, alone, tie, np.einsum("ij,ji->i", inverse, mean), float(evidence))


def solve_without_contrasts(sums: Sums, contrast: Floats, common: Floats) -> tuple[Floats, float]:
    """The weights and evidence of `solve` if the context moves every action alike."""
    actions, width = sums.moments.shape
    # The unknowns are each action's constant, then the weights that all share.
    precision = np.zeros((actions + width - 1,) * 2)
    own, shared = slice(actions), slice(actions, None)
    precision[own, own] = np.diag(sums.grams[:, 0, 0] + contrast[0])
    precision[own, own] += (common[0] - contrast[0]) / actions
    precision[shared, own] = sums.grams[:, 0, 1:].T
    precision[shared, shared] = sums.grams[:, 1:, 1:].sum(axis=0) + np.diag(actions * common[1:])
    moments = np.concatenate([sums.moments[:, 0], sums.moments[:, 1:].sum(axis=0)])
    lower, _ = lapack.dpotrf(precision, lower=True)
    fitted, _ = lapack.dpotrs(lower, moments, lower=True)
    log_prior = (actions - 1) * np.log(contrast[0]) + np.log(common[0])
    log_prior += np.log(actions * common[1:]).sum()
    evidence = (fitted @ moments + log_prior) / 2 - np.log(lower.diagonal()).sum()
    return np.column_stack([fitted[own], np.tile(fitted[shared], (actions, 1))]), float(evidence)


def departures(sums: Sums, start: Floats, contrast: Floats) -> Floats:
    """How far each action's own rounds move its weights from `start`: a quick, untied fit."""
    moved, prior = np.empty_like(start), np.diag(contrast)
    for action, (gram, moments) in enumerate(zip(*sums, strict=True)):
        _, moved[action], _ = lapack.dposv(gram + prior, moments - gram @ start[action], lower=True)
    return moved


def covariance_roots(solution: Solution, contrast: Floats, common: Floats) -> Singles:
    """For each action, a matrix S whose S @ S.T is the covariance that matters to a choice.

    Doubt about what all actions share cannot change which is best, so it is left out.
    """
    alone, excess = solution.alone, np.maximum(common - contrast, 0)
    tie = excess[:, None] * np.linalg.inv(np.eye(len(excess)) + alone.mean(axis=0) * excess)
    return np.linalg.cholesky(alone - alone @ tie @ alone / len(alone)).astype(np.float32)
