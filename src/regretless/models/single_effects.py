"""How the context changes the differences between actions, shrunk as far as the evidence says.

It is a sum of single effects (Wang, Sarkar, Carbonetto and Stephens 2020, "A Simple New Approach
to Variable Selection in Regression"). Each effect is either nothing or one feature with a
coefficient for each action, and is averaged over those possibilities by their posterior
probabilities. All actions share the choice of feature, so it has to earn its place only once.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.features.bin_features import BinFeatures, Shapes
from regretless.features.column_bins import Codes
from regretless.models.effect_evidence import single_effect
from regretless.models.effect_screening import Promising, Screening, TrainingRows

_MOST_EFFECTS, _SWEEPS, _NEGLIGIBLE = 20, 4, 0.3
# Where one effect is clear, others are this many times likelier, and need not be as clear.
_CLEAR, _LIKELIER, _THEN_CLEAR = 0.9, 10.0, 0.8
_FEW_ACTIONS, _MOST_FEATURES = 16, (56, 24)  # with few actions, and with more


class LinearEffects(NamedTuple):
    intercepts: Floats  # (actions,)
    features: BinFeatures
    coefficients: Floats  # (features, actions)

    def predict(self, codes: Codes) -> Floats:
        return self.intercepts + self.features.times(codes, self.coefficients)

    def predict_logged(self, codes: Codes, actions: Ints) -> Floats:
        """For one action in each row."""
        return np.take_along_axis(self.predict(codes), actions[:, None], 1)[:, 0]


def fit_effects(
    shapes: Sequence[Shapes], sample: TrainingRows, trainings: Floats
) -> list[LinearEffects]:
    """A model for each row of `trainings`, which marks with 1 the folds that it may see."""
    codes, actions, width, targets, weights, folds, _ = sample
    cells, count = folds * width + actions, trainings.shape[1] * width
    screening = Screening(sample, trainings)
    total, efficiency = screening.totals, screening.efficiency
    candidates = list(screening.features(shapes))
    odds = np.array([each.odds for each in candidates]).reshape(-1, len(trainings)).T
    shortlists = [_shortlist(candidates, own, _MOST_FEATURES[width > _FEW_ACTIONS]) for own in odds]
    union = np.unique(np.concatenate(shortlists))
    features = BinFeatures.of([candidates[index].factors for index in union])

    order = np.argsort(cells, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(cells, minlength=count))[:-1])
    others = np.column_stack([np.ones(len(targets)), targets])
    products = np.array([features.products(codes[at], others[at], weights[at]) for at in groups])
    products = products.reshape(-1, width, *products.shape[1:])
    models = []
    for index, training in enumerate(trainings):
        own = np.searchsorted(union, shortlists[index])
        kept = np.append(own, [-2, -1])
        sums = np.tensordot(training, products, 1)[:, kept][:, :, kept]
        means = sums[:, -2] / np.maximum(total[index, :, None], 1e-300)
        centred = sums - total[index, :, None, None] * means[:, :, None] * means[:, None]
        centred *= efficiency[index, :, None, None]
        chosen = [candidates[each] for each in shortlists[index]]
        prior, noise = np.array([(c.prior[index], c.noise[index]) for c in chosen]).reshape(-1, 2).T
        coefficients = _sum_of_effects(centred[:, :-2, :-2], centred[:, :-2, -1], prior, noise)
        used = np.flatnonzero(coefficients.any(axis=0))
        intercepts = means[:, -1] - (coefficients * means[:, :-2]).sum(axis=1)
        models.append(LinearEffects(intercepts, features.take(own[used]), coefficients.T[used]))
    return models


def _shortlist(candidates: Sequence[Promising], odds: Floats, most: int) -> Ints:
    """The best features, taken in turn so that no column or pair fills the list alone."""
    seen: Counter[tuple[int, ...]] = Counter()
    order = np.argsort(-odds, kind="stable")[: np.isfinite(odds).sum()]
    turns = np.empty(len(order))
    for place, index in enumerate(order):
        columns = tuple(column for column, _ in candidates[index].factors)
        turns[place] = seen[columns] * (1 if len(columns) == 1 else 6) + 8 * (len(columns) > 1)
        seen[columns] += 1
    # A weak feature waits as long as one that repeats a strong one.
    waits = turns + 4 * np.maximum(-odds[order], 0)
    return order[np.argsort(waits, kind="stable")[:most]]


def _sum_of_effects(gram: Floats, moments: Floats, prior: Floats, noise: Floats) -> Floats:
    """(actions, features), from each action's X'X and X'y. Effects are added while they matter."""
    effects: list[Floats] = []
    fitted, sizes = np.zeros(moments.shape), np.einsum("aff->af", gram).clip(0)

    def refit(old: Floats) -> tuple[Floats, float]:
        left = moments - (gram @ (fitted - old)[:, :, None])[:, :, 0]
        evidence, posterior = single_effect(left / noise, sizes / noise)
        odds = np.append(evidence + np.log(prior), 0.0)
        odds = np.exp(odds - np.logaddexp.reduce(odds))
        new = posterior * np.where(odds[:-1] > 1e-3, odds[:-1], 0)
        fitted[:] += new - old
        return new, 1 - odds[-1]

    while len(prior) and len(effects) < _MOST_EFFECTS:
        effect, probability = refit(np.zeros(moments.shape))
        if probability < _NEGLIGIBLE and effects:
            fitted -= effect
            break
        effects.append(effect)
        # With nothing clear left, a further effect would only count the same evidence again.
        if probability < (_CLEAR if len(effects) == 1 else _THEN_CLEAR):
            break
        if len(effects) == 1:
            prior = prior * _LIKELIER
    for _ in range(_SWEEPS if len(effects) > 1 else 0):
        effects = [refit(effect)[0] for effect in effects]
    return fitted
