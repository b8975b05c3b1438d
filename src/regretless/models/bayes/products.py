"""What carries over between actions: weights on their features, on the products of those with the
context's, and on the matches between the two.

The weights of the first context terms have a full covariance, as far as that is cheap. Playing one
price then says what it should of the prices nearby. The other weights are taken to be independent.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.core.matrices import multiply
from regretless.core.model_file import State
from regretless.core.state import Stored, stored_as
from regretless.features.basis import Basis
from regretless.models.bayes.design import FeatureMap, Predictors, Steps
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.variances import VarianceEvidence, Variances

_ITERATIONS = 12
_CONSTANT, _CURVES = -2.0, -3.0  # groups of an action's terms


class _Factors(NamedTuple):
    """Of some rounds. Their products are never all formed."""

    context: Singles
    action: Singles
    matches: Singles

    def squared(self) -> "_Factors":
        return _Factors(*(part * part for part in self))

    def times(self, weights: Floats) -> Floats:
        size, singles = self.context.shape[1] * self.action.shape[1], weights.astype(np.float32)
        slopes = self.context @ singles[:size].reshape(-1, self.action.shape[1])
        links = np.einsum("ij,ij->i", slopes, self.action) + self.matches @ singles[size:]
        return np.asarray(links, float)

    def summed(self, weights: Floats) -> Floats:
        """Each weight's feature, summed over the rounds with these weights."""
        singles = weights.astype(np.float32)
        matrix = self.context.T @ (singles[:, None] * self.action)
        return np.concatenate([matrix.ravel(), singles @ self.matches], dtype=float)

    def crossed(self, count: int) -> Singles:
        """The features of the weights of the first `count` context terms."""
        return _outer(self.context[:, :count], self.action)


class ProductWeights(Stored):
    """Weights are one vector: the (context terms, action terms) matrix, then the matches.

    Their precision is `precisions` on the diagonal, and `couplings` off it among the first ones.
    """

    _stored = stored_as(
        "shape", "joint", "means", "precisions", "couplings", "folded", "folded_couplings",
        "context_odds",
    )  # fmt: skip

    def __init__(self, settings: Hyperparameters, strength: float) -> None:
        self._settings = settings
        self._guesses = [strength * settings.linear_variance * s for s in settings.product_shares]
        self.priors = [Variances.guessed(guess) for guess in self._guesses]
        self.context_odds = -math.inf  # the log Bayes factor for the products and matches
        self.restart()

    def restart(self) -> None:
        """For features that are new throughout."""
        self.shape, self.joint = [1, 0], 0  # of the matrix, and its rows that have a covariance
        self.means, self.precisions, self.folded = np.empty(0), np.empty(0), np.empty((2, 0))
        self.couplings = self.folded_couplings = np.empty((0, 0))
        self._expire()

    @cached_property
    def covariance(self) -> Floats:
        """Of the first weights."""
        diagonal = np.diag(self.precisions[: len(self.couplings)])
        return np.asarray(np.linalg.inv(self.couplings + diagonal), float)

    @cached_property
    def arrays(self) -> tuple[Singles, ...]:
        """For `add_products`."""
        (rows, columns), joint = self.shape, self.joint
        both, size = np.array([self.means, self._independent()], np.float32), rows * columns
        pairs = self.covariance.reshape(joint, columns, joint, columns).transpose(0, 2, 1, 3)
        by_pairs = pairs.reshape(joint * joint, columns * columns * (joint > 0))
        matrices = *both[:, :size].reshape(2, rows, columns), by_pairs, both[:, size:]
        return tuple(np.ascontiguousarray(matrix, np.float32) for matrix in matrices)

    def moments(self, design: Predictors) -> Floats:
        terms = self._terms(design)
        crossed, variances = terms.crossed(self.joint), terms.squared().times(self._independent())
        joint = np.einsum("ij,ij->i", crossed @ self.covariance.astype(np.float32), crossed)
        return np.array([terms.times(self.means), variances + np.maximum(joint, 0)])

    def update(self, design: Predictors, steps: Steps) -> None:
        terms = self._terms(design)
        self._add(terms, steps.curvature / (1 + steps.curvature * steps.variance))
        self.means += self._solved(terms.summed(steps.gradient))

    def refit(
        self, design: Predictors, curvature: Floats, targets: Floats, noise: float
    ) -> tuple[Floats, float]:
        """By preconditioned conjugate gradients. Returns the links and the weights used."""
        groups, sizes, kinds = self._conform(design.map)
        prior = sizes / np.choose(kinds, [variances.of(groups) for variances in self.priors])
        terms, known, means = self._terms(design), prior + self.folded[0], self.means
        self.precisions, self.couplings = known.copy(), self.folded_couplings
        self._add(terms, curvature)

        def pull(weights: Floats) -> Floats:
            folded = _product(known, self.folded_couplings, weights)
            return terms.summed(curvature * terms.times(weights)) + folded

        residual = terms.summed(curvature * targets) + self.folded[1] - pull(means)
        direction, size = np.zeros(len(means)), np.inf
        for _ in range(_ITERATIONS):
            step = self._solved(residual)
            size, before = residual @ step, size
            if size < 0.01:
                break
            moved = pull(direction := step + size / before * direction)
            means += size / (direction @ moved) * direction
            residual -= size / (direction @ moved) * moved
        self._prior = prior
        return terms.times(means), self._revise(groups, kinds, noise)

    def fold(self) -> None:
        """Straight after a refit."""
        if len(self.means):
            shifts = _product(self.precisions, self.couplings, self.means)
            self.folded = np.array([self.precisions - self._prior, shifts])
            self.folded_couplings = self.couplings

    def forget(self, _: None) -> None:
        self.means[:], self.folded = 0, np.zeros_like(self.folded)
        self.folded_couplings = np.zeros_like(self.couplings)
        self._expire()

    def _expire(self) -> None:
        for name in ("covariance", "arrays"):
            vars(self).pop(name, None)

    def _independent(self) -> Floats:
        """The variances of the weights that have no covariance, and 0 for those that do."""
        return (np.arange(len(self.means)) >= len(self.couplings)) / self.precisions

    def _solved(self, shifts: Floats) -> Floats:
        return _product(self._independent(), self.covariance, shifts)

    def _add(self, terms: _Factors, curvature: Floats) -> None:
        scaled = terms.crossed(self.joint) * np.sqrt(curvature, dtype=np.float32)[:, None]
        self.couplings = self.couplings + scaled.T @ scaled
        np.fill_diagonal(self.couplings, 0)
        # Sums in single precision can fall just short of positive definite.
        self.precisions += terms.squared().summed(curvature) * (1 + 2e-5)
        self._expire()

    def _revise(self, groups: Floats, kinds: Ints, noise: float) -> float:
        variances = self._independent()
        variances[: len(self.couplings)] = self.covariance.diagonal()
        measured, sizes = 1 - self._prior * variances, self.means**2 * self._prior / noise
        gains = (self.means**2 / variances / noise + np.log(1 - measured))[kinds > 1]
        self.context_odds = float(gains.sum()) / 2 if len(gains) else -math.inf
        spreads = self._settings.guess_spread, self._settings.field_spread
        for kind, prior in enumerate(self.priors):
            at = kinds == kind
            sums = groups[at], prior, sizes[at], measured[at], measured[at] ** 2
            self.priors[kind] = prior.revised(
                VarianceEvidence.of(*sums), self._guesses[kind], *spreads
            )
        return float(measured.sum())

    def _conform(self, features: FeatureMap) -> tuple[Floats, Floats, Ints]:
        """Make room for new terms. Returns each weight's group, size and kind.

        The kinds are the action's effect, the context's, their products, and the matches. The size
        is the variance that the terms of its kind have in all.
        """
        assert features.action is not None
        settings, basis, pairs = self._settings, features.action, features.matches.pairs
        context = np.append(0, features.context.groups[: settings.most_product_terms])
        action = np.concatenate([[_CONSTANT], np.full(basis.curves, _CURVES), basis.groups])
        self._resize(len(context), len(action), len(pairs))
        groups = np.append(context[:, None] / 3 + action, pairs[:, 0] / 3 + pairs[:, 1])
        by_context = np.where(np.arange(len(context)), features.context.variance, 1)
        sizes = np.outer(
            by_context, np.where(np.arange(len(action)) > basis.curves, basis.variance, 1)
        )
        kinds = np.full(self.shape, 2)
        kinds[:, 0], kinds[0] = 1, 0
        return (
            groups,
            np.append(sizes, np.ones(len(pairs))),
            np.append(kinds, [3] * len(pairs)).astype(int),
        )

    def _resize(self, rows: int, columns: int, matches: int) -> None:
        (had_rows, had_columns), (most, widest) = self.shape, self._settings.most_joint_weights
        joint = min(rows, most // columns) if columns <= widest else 0
        old, new = np.vstack([self.means, self.folded]), np.zeros((3, rows * columns + matches))
        places = (np.arange(had_rows)[:, None] * columns + np.arange(had_columns)).ravel()
        places = np.append(places, rows * columns + np.arange(old.shape[1] - len(places)))
        new[:, places] = old
        couplings = np.zeros((joint * columns,) * 2)
        kept = min(joint, self.joint) * had_columns
        couplings[np.ix_(places[:kept], places[:kept])] = self.folded_couplings[:kept, :kept]
        if joint < self.joint:  # the couplings that are lost must not move the means
            new[2] = _product(new[1], couplings, new[0])
        self.shape, self.joint = [rows, columns], joint
        self.means, self.folded, self.folded_couplings = new[0], new[1:], couplings

    def _terms(self, design: Predictors) -> _Factors:
        assert design.action is not None
        assert design.map.action is not None
        assert design.matches is not None
        contexts = np.ascontiguousarray(design.context.features[:, : self.shape[0]])
        actions = _action_terms(design.map.action, design.action.features)[:, : self.shape[1]]
        matches = design.matches[:, : len(self.means) - self.shape[0] * self.shape[1]]
        return _Factors(contexts, actions, matches)

    def action_arrays(self, basis: Basis, features: Singles) -> tuple[Singles, ...]:
        """For `add_products`: the terms of the actions on offer, their squares and their pairs."""
        terms = _action_terms(basis, features)[:, : self.shape[1]]
        pairs = _outer(terms, terms[:, : terms.shape[1] * (self.joint > 0)])
        return tuple(np.ascontiguousarray(part.T) for part in (terms, terms * terms, pairs))

    def state(self) -> State:
        return super().state() | {"priors": [prior.state() for prior in self.priors]}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.priors = [Variances.from_state(prior) for prior in state["priors"]]
        self._expire()


def _action_terms(basis: Basis, features: Singles) -> Singles:
    """The constant, the curves and then the linear terms, which alone can grow in number."""
    linear = 1 + len(basis.centres)
    return np.hstack([features[:, :1], features[:, linear:], features[:, 1:linear]])


def _outer(left: Singles, right: Singles) -> Singles:
    return (left[:, :, None] * right[:, None]).reshape(len(left), left.shape[1] * right.shape[1])


def _product(diagonal: Floats, block: Floats, vector: Floats) -> Floats:
    product = diagonal * vector
    product[: len(block)] += block @ vector[: len(block)]
    return product


@kernel
def add_products(
    contexts: Singles, actions: tuple[Singles, ...], matches: Singles,
    arrays: tuple[Singles, ...], links: Floats,
) -> None:  # fmt: skip
    """Add to (2, rows, actions) means and variances. Each is a bilinear form of the two sides."""
    rows, count, joint = len(contexts), links.shape[2], int(math.sqrt(len(arrays[2])) + 0.5)
    totals = np.empty((rows, count), np.float32)
    for part in range(3 if joint else 2):
        matrix = arrays[part]
        terms = np.empty((rows, len(matrix)), np.float32)
        for row in range(rows):
            for term in range(len(matrix)):
                if part == 2:
                    terms[row, term] = contexts[row, term // joint] * contexts[row, term % joint]
                else:
                    terms[row, term] = contexts[row, term] * (contexts[row, term] if part else 1)
        slopes = np.empty((rows, matrix.shape[1]), np.float32)
        multiply(terms, matrix, slopes, rows, False)
        multiply(slopes, actions[part], totals, rows, False)
        for row in range(rows):
            for action in range(count):
                total = totals[row, action]
                for match in range(arrays[3].shape[1] if part < 2 else 0):
                    value = matches[row, action, match]
                    total += arrays[3][part, match] * value * (value if part else np.float32(1))
                links[min(part, 1), row, action] += max(total, 0.0) if part else total
