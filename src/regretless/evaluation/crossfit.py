"""A model of each action's mean reward, fitted so that no row is predicted from itself.

That is cross-fitting (Chernozhukov and others 2018, "Double/Debiased Machine Learning"). What the
context does to all actions alike is fitted first, and what it does to each is fitted to the rest,
as in the R-learner (Nie and Wager 2021, "Quasi-Oracle Estimation of Heterogeneous Treatment
Effects"). Only the second can change which action is best.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.features.bin_features import BinFeatures, Shapes
from regretless.features.column_bins import Bins, Codes
from regretless.features.covariates import Covariates
from regretless.logs.rows import FOLDS, Rows
from regretless.models.action_effects import ActionEffects
from regretless.models.boosting import Forest, Growth, average, boost
from regretless.models.effect_screening import TrainingRows
from regretless.models.single_effects import LinearEffects, fit_effects

# Each fold is left out once, and the last model sees them all.
_TRAININGS = np.vstack([1 - np.eye(FOLDS), np.ones(FOLDS)])
_HEAVIEST = 3.0  # times a uniform logger's weight, for fitting only: no rare row should decide
_MOST_LINEAR, _PENALTIES = 96, (0.3, 10.0, 100.0, 1e3, 1e4, 1e12)
_SURE = 2.0  # standard errors by which trees must improve on the linear effects


@dataclass(frozen=True)
class CrossFit:
    means: Floats  # of each action, over all folds
    linear: list[LinearEffects]  # for each fold, what all actions share
    covariates: Covariates
    slopes: Floats  # (folds, covariates)
    forests: list[Forest]
    effects: list[ActionEffects]  # for each fold, and last from them all

    @staticmethod
    def fit(bins: Sequence[Bins], codes: Codes, rows: Rows, emphasis: Floats | None) -> "CrossFit":
        width, folds, actions = len(rows.names), rows.folds, rows.actions
        weights = np.minimum(1 / rows.probabilities, _HEAVIEST * width)
        weights *= 1 if emphasis is None else emphasis
        weights *= weights.sum() / (weights @ weights)  # so that they sum to the effective rows
        level, totals = rows.rewards.mean(), np.bincount(actions, weights, width)
        means = np.bincount(actions, weights * (rows.rewards - level), width) / totals.clip(1e-300)
        scale = float(rows.rewards.std()) or 1.0
        targets = (rows.rewards - level - means[actions]) / scale

        shapes = [Shapes.of(each, codes[:, column]) for column, each in enumerate(bins)]
        covariates = Covariates.of(bins, rows.contexts, rows.rewards)
        numbers = covariates.values(rows.contexts)
        linear, slopes = _ridge(shapes, codes, numbers, targets, weights, folds)
        start = np.array([each.predict(codes)[:, 0] for each in linear]) + slopes @ numbers.T
        rate = float(np.clip(len(rows) / 100_000, 0.15, 0.4))  # many rows can bear long steps
        forests = boost(
            bins, codes, targets, start, folds, Growth(4, rate, round(12 / rate)), weights=weights
        )
        for fold, forest in enumerate(forests):
            at = np.flatnonzero(folds == fold)
            targets[at] -= start[fold, at] + forest.predict(codes[at])[:, 0]

        dependence = _dependence(rows, weights * targets)
        sample = TrainingRows(codes, actions, width, targets, weights, folds, dependence)
        fitted = fit_effects(shapes, sample, _TRAININGS)
        for fold in range(FOLDS):
            start[fold] = fitted[fold].predict_logged(codes, actions)
        growth = Growth(3, rate, round(24 / rate), evidence=_SURE * dependence**0.5)
        trees = boost(bins, codes, targets, start, folds, growth, (actions, width), weights)

        effects = []
        for training, (intercepts, features, coefficients), forest in zip(
            _TRAININGS, fitted, [*trees, average(trees)], strict=True
        ):
            seen = weights * training[folds]
            own, squares = (np.bincount(actions, each, width) for each in (seen, seen**2))
            precisions = own**2 / squares.clip(1e-300) / max(targets.var() * dependence, 1e-12)
            intercepts = level + _shrunk(means + scale * intercepts, precisions / scale**2)
            part = LinearEffects(intercepts, features, scale * coefficients)
            effects.append(ActionEffects(part, forest.scaled(scale)))
        linear = [LinearEffects(scale * a, features, scale * b) for a, features, b in linear]
        forests = [forest.scaled(scale) for forest in forests]
        means = level + means + scale * fitted[-1].intercepts
        return CrossFit(means, linear, covariates, scale * slopes, forests, effects)

    def predict(self, codes: Codes, rows: Rows) -> Floats:
        """(rows, actions): what the context adds comes from the model that did not see the fold."""
        predicted = np.empty((len(codes), len(self.means)))
        folds = rows.folds
        for fold in range(FOLDS):
            own, effects = codes[at := np.flatnonzero(folds == fold)], self.effects[fold]
            shared = self.linear[fold].predict(own) + self.forests[fold].predict(own)
            predicted[at] = effects.predict(own) + shared + (self.means - effects.linear.intercepts)
        if self.covariates.columns:
            numbers = self.covariates.values(rows.contexts)
            predicted += np.einsum("rc,rc->r", numbers, self.slopes[folds])[:, None]
        return predicted


def _ridge(
    shapes: Sequence[Shapes],
    codes: Codes,
    numbers: Floats,
    targets: Floats,
    weights: Floats,
    folds: Ints,
) -> tuple[list[LinearEffects], Floats]:
    """For each fold, a ridge regression on the others: its part for the bins, and its slopes on
    `numbers`. The left-out rows choose the penalty, and whether the numbers count at all."""
    factors = [[(column, each)] for column, own in enumerate(shapes) for each in own.trends]
    factors += [[(column, each)] for column, own in enumerate(shapes) for each in own.groups]
    features, table = BinFeatures.of(factors[:_MOST_LINEAR]), np.column_stack([numbers, targets])
    groups = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]
    sums = np.array([features.products(codes[at], table[at], weights[at]) for at in groups])
    others, sizes = sums.sum(axis=0) - sums, [len(features.columns), numbers.shape[1]]

    def fit(penalties: tuple[float, float]) -> Floats:
        ridge = np.diag(np.repeat(penalties, sizes))
        return np.linalg.solve(others[:, :-1, :-1] + ridge, others[:, :-1, -1:])

    def error(slopes: Floats) -> float:
        return float(np.sum(slopes * (sums[:, :-1, :-1] @ slopes - 2 * sums[:, :-1, -1:])))

    best = min(map(fit, product(_PENALTIES, (_PENALTIES[0], _PENALTIES[-1]))), key=error)
    of_bins, of_numbers = np.split(best, sizes[:1], axis=1)
    return [LinearEffects(np.zeros(1), features, each) for each in of_bins], of_numbers[:, :, 0]


def _dependence(rows: Rows, errors: Floats) -> float:
    """The design effect: by how much shared units raise the variance of an action's mean."""
    if rows.units is None or not errors.any():
        return 1.0
    cells = np.unique(rows.units, return_inverse=True)[1] * len(rows.names) + rows.actions
    sums = np.bincount(np.unique(cells, return_inverse=True)[1], errors)
    return max(float(sums @ sums / (errors @ errors)), 1.0)


def _shrunk(means: Floats, precisions: Floats) -> Floats:
    """Toward their average, so that an action with few rows does not lead by luck."""
    if not precisions.any():
        return means
    centre = np.average(means, weights=precisions)
    variance = 4 * np.average((means - centre) ** 2, weights=precisions)
    return centre + (means - centre) * variance * precisions / (1 + variance * precisions)
