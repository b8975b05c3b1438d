"""What carries over to actions never seen: weights on an action's features, on their products
with the context's, and on the matches between the two. Each weight has its own variance."""

import math

import numpy as np

from regretless.core.arrays import Floats, Singles
from regretless.core.kernel import kernel
from regretless.core.matrices import multiply
from regretless.core.model_file import State
from regretless.models.bayes.design import FeatureMap, Predictors, Steps
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.variances import VarianceEvidence, Variances

_ITERATIONS = 12


class ProductWeights:
    """Weights are one vector: the (context terms, action terms) matrix, then the matches."""

    def __init__(self, settings: Hyperparameters, strength: float) -> None:
        self._settings = settings
        self._guesses = [strength * settings.linear_variance * share for share in (0.3, 1, 1)]
        self.priors = [Variances.guessed(guess) for guess in self._guesses]
        self.shape = (1, 0)  # of the matrix; the first context term is the constant
        self.means, self.precisions = np.empty(0), np.empty(0)
        self.folded = np.empty((2, 0))
        self._sums = self.folded
        self.context_odds = -math.inf  # the log Bayes factor for the products and matches

    @property
    def arrays(self) -> tuple[Singles, int]:
        """For `add_products`: the weights' means and variances, and how many context terms."""
        return np.array([self.means, 1 / self.precisions], np.float32), self.shape[0]

    def moments(self, design: Predictors) -> Floats:
        terms = self._terms(design)
        variances = self._times(_squares(terms), 1 / self.precisions)
        return np.array([self._times(terms, self.means), variances])

    def update(self, design: Predictors, steps: Steps) -> None:
        terms = self._terms(design)
        curvature = steps.curvature / (1 + steps.curvature * steps.variance)
        self.precisions += _summed(_squares(terms), curvature)
        self.means += _summed(terms, steps.gradient) / self.precisions

    def refit(
        self, design: Predictors, curvature: Floats, targets: Floats, noise: float
    ) -> tuple[Floats, float]:
        """By preconditioned conjugate gradients. Returns the links and the weights used."""
        kinds = self._conform(design.map)
        pairs = zip(self.priors, kinds, strict=True)
        prior = np.concatenate([size / variances.of(groups) for variances, (groups, size) in pairs])
        terms, known = self._terms(design), prior + self.folded[0]
        own = _summed(_squares(terms), curvature)
        self.precisions, means = known + own, self.means
        residual = _summed(terms, curvature * (targets - self._times(terms, means)))
        residual += self.folded[1] - known * means
        direction, size = np.zeros(len(means)), np.inf
        for _ in range(_ITERATIONS):
            size, before = residual @ (residual / self.precisions), size
            if size < 0.01:
                break
            direction = residual / self.precisions + size / before * direction
            moved = _summed(terms, curvature * self._times(terms, direction)) + known * direction
            step = size / (direction @ moved)
            means += step * direction
            residual -= step * moved
        self._sums = np.array([self.folded[0] + own, self.precisions * means])

        measured, sizes, start = 1 - prior / self.precisions, means**2 * prior / noise, 0
        gains = (means**2 * self.precisions / noise + np.log(prior / self.precisions))[
            self.shape[1] :
        ]
        self.context_odds = float(gains.sum()) / 2 if len(gains) else -math.inf
        spreads = self._settings.guess_spread, self._settings.field_spread
        for kind, (groups, _) in enumerate(kinds):
            at, start = slice(start, start + len(groups)), start + len(groups)
            found = VarianceEvidence.of(
                groups, self.priors[kind], sizes[at], measured[at], measured[at] ** 2
            )
            self.priors[kind] = self.priors[kind].revised(found, self._guesses[kind], *spreads)
        return self._times(terms, means), float(measured.sum())

    def fold(self) -> None:
        self.folded = self._sums

    def forget(self, _: None) -> None:
        self.means[:], self.folded = 0, np.zeros_like(self.folded)

    def restart(self) -> None:
        """For features that are new throughout."""
        self.shape, self.means, self.folded = (1, 0), np.empty(0), np.empty((2, 0))

    def _conform(self, features: FeatureMap) -> list[tuple[Floats, float]]:
        """Make room for new terms. Returns each kind's groups, and its terms' variance in all."""
        assert features.action is not None
        context, action = (
            features.context.groups[: self._settings.most_product_terms],
            features.action.groups,
        )
        old, shape = np.vstack([self.means, self.folded]), (1 + len(context), len(action))
        matrix, matches = np.split(old, [self.shape[0] * self.shape[1]], axis=1)
        room = [(0, 0), *((0, new - had) for new, had in zip(shape, self.shape, strict=True))]
        matrix = np.pad(matrix.reshape(3, *self.shape), room).reshape(3, -1)
        count = len(features.matches.pairs)
        new = np.hstack([matrix, np.pad(matches, ((0, 0), (0, count - matches.shape[1])))])
        self.shape, self.means, self.folded = shape, new[0], new[1:]
        crossed = (context[:, None] / 3 + action).ravel()
        matched = features.matches.pairs[:, 0] / 3 + features.matches.pairs[:, 1]
        variance = features.action.variance
        return [(action, variance), (crossed, variance * features.context.variance), (matched, 1.0)]

    def _terms(self, design: Predictors) -> list[Singles]:
        assert design.action is not None
        assert design.matches is not None
        contexts = np.ascontiguousarray(design.context.features[:, : self.shape[0]])
        return [contexts, design.action.features[:, 1 : 1 + self.shape[1]], design.matches]

    def _times(self, terms: list[Singles], weights: Floats) -> Floats:
        matrix, matches = np.split(weights.astype(np.float32), [self.shape[0] * self.shape[1]])
        products = np.einsum("ij,ij->i", terms[0] @ matrix.reshape(self.shape), terms[1])
        return (products + terms[2] @ matches).astype(float)  # type: ignore[no-any-return]

    def state(self) -> State:
        weights = {"means": self.means, "precisions": self.precisions, "folded": self.folded}
        return {
            "priors": [each.state() for each in self.priors],
            "shape": self.shape,
            "context_odds": self.context_odds,
            **weights,
        }

    def restore(self, state: State) -> None:
        self.priors = [Variances.from_state(each) for each in state["priors"]]
        self.context_odds = state["context_odds"]
        self.shape = (state["shape"][0], state["shape"][1])
        self.means, self.precisions, self.folded = (
            state["means"],
            state["precisions"],
            state["folded"],
        )


def _squares(terms: list[Singles]) -> list[Singles]:
    return [part**2 for part in terms]


def _summed(terms: list[Singles], weights: Floats) -> Floats:
    """Each weight's feature, summed over the rounds with these weights."""
    singles = weights.astype(np.float32)
    matrix = terms[0].T @ (singles[:, None] * terms[1])
    return np.concatenate([matrix.ravel(), singles @ terms[2]], dtype=float)


@kernel
def add_products(
    contexts: Singles, actions: Singles, matches: Singles, arrays: tuple[Singles, int],
    found: Floats,
) -> None:  # fmt: skip
    """Add to (2, rows, actions) means and variances. `actions` are columns here."""
    both, terms = arrays
    size, rows = terms * len(actions), len(contexts)
    slopes, totals = (
        np.empty((rows, len(actions)), np.float32),
        np.empty((rows, actions.shape[1]), np.float32),
    )
    for moment in range(2):
        matrix = both[moment, :size].copy().reshape(terms, len(actions))
        multiply(contexts * contexts if moment else contexts, matrix, slopes, rows, False)
        multiply(slopes, actions * actions if moment else actions, totals, rows, False)
        for row in range(rows):
            for action in range(totals.shape[1]):
                found[moment, row, action] += totals[row, action]
                for match in range(matches.shape[2]):
                    value = matches[row, action, match]
                    value *= value if moment else np.float32(1)
                    found[moment, row, action] += both[moment, size + match] * value
