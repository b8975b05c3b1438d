"""What one action's rewards say about others, through the actions' features.

The link is a sum over every product of a context's term and an action's trait, the matches
between the two, and an offset for each action. There can be many thousand weights, so the
posterior keeps their variances only.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import kernel
from regretless.models.bayes.posterior import grouped
from regretless.models.bayes.rows import Rows

LEVEL, CONTEXT, TRAIT, PRODUCT, MATCH, OFFSET = range(6)
GUESSES = (10.0, 0.1, 0.2, 0.3, 0.3, 0.5)  # at each kind's prior variance, on the logit scale
_CONVICTION = 1.0
_ROUNDS = 4


@dataclass
class Sharing:
    """Each array holds the weights, then their variances."""

    products: Floats  # (2, the context's constant and straight terms, traits)
    matches: Floats  # (2, matches)
    offsets: Floats  # (2, slots); slot 0 holds the prior
    variances: Floats  # the prior's, for each kind of weight

    def predict(self, features: Singles, traits: Singles, matches: Singles, slots: Ints) -> Floats:
        """(2, actions): the link and its variance, for one context."""
        found = np.empty((2, len(slots)))
        _predict(features, traits, matches, slots, self.products, self.matches, self.offsets, found)
        return found

    def update(
        self, features: Singles, traits: Singles, matches: Singles, slot: int, step: Floats
    ) -> None:
        """Take in one round, given the slope and curvature of its log-likelihood."""
        _update(features, traits, matches, slot, self.products, self.matches, self.offsets, step)

    def uses_context(self) -> bool:
        """Whether some product or match is too far from zero to be luck among so many."""
        found = np.hstack([self.products[:, 1:, 1:].reshape(2, -1), self.matches])
        return bool((found[0] ** 2 / found[1] > chdtri(1, 0.001 / (found.shape[1] or 1))).any())

    def enrol(self, slots: int) -> None:
        blanks = np.tile(self.offsets[:, :1], slots - self.offsets.shape[1])
        self.offsets = np.hstack([self.offsets, blanks])


class _Design:
    """The design matrix, never formed. `squared` gives that of its squared entries."""

    def __init__(self, rows: Rows, straight: int, slots: int, squared: bool = False) -> None:
        parts = np.ascontiguousarray(rows.features[:, : 1 + straight]), rows.traits, rows.matches
        self.terms, self.traits, self.matches = (part**2 if squared else part for part in parts)
        self.slots, self.slot_count = rows.slots, slots
        self.shape = (1 + straight, rows.traits.shape[1])

    def parts(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        ends = np.cumsum([self.shape[0] * self.shape[1], self.matches.shape[1]])
        products, matches, offsets = np.split(weights, ends, axis=-1)
        return products.reshape(*weights.shape[:-1], *self.shape), matches, offsets

    def times(self, weights: Floats) -> Floats:
        products, matches, offsets = self.parts(weights)
        links = np.einsum("nj,nj->n", self.terms @ products.astype(np.float32), self.traits)
        return links + self.matches @ matches.astype(np.float32) + offsets[self.slots]  # type: ignore[no-any-return]

    def transposed_times(self, values: Floats) -> Floats:
        singles = values.astype(np.float32)
        products = self.terms.T @ (self.traits * singles[:, None])
        offsets = np.bincount(self.slots, values, self.slot_count)
        return np.concatenate([products.ravel(), singles @ self.matches, offsets])


def fit_sharing(
    rows: Rows,
    names: tuple[list[str], list[str]],
    slots: int,
    logistic: bool,
    noise: float,
    guesses: Floats,
    variances: Floats,
) -> tuple[Sharing, Floats]:
    """The posterior and each row's link. `names` are the columns behind terms and traits."""
    design = _Design(rows, len(names[0]), slots)
    squares = _Design(rows, len(names[0]), slots, squared=True)
    kinds, groups = _kinds_and_groups(names, rows.matches.shape[1], slots)
    weights: np.ndarray = np.zeros(len(kinds))
    relevance: np.ndarray = np.ones(len(kinds))
    weights[0] = rows.level(logistic)
    rows = rows._replace(links=np.full(len(rows.slots), weights[0]))
    for turn in range(_ROUNDS):
        curvature, pull = rows.linearised(logistic, noise)
        prior = 1 / (variances[kinds] * relevance)
        precision = squares.transposed_times(curvature) + prior

        def hessian_times(
            v: Floats, curvature: Floats = curvature, prior: Floats = prior
        ) -> Floats:
            return design.transposed_times(curvature * design.times(v)) + prior * v

        weights = _solved(hessian_times, design.transposed_times(pull), precision, weights)
        links = design.times(weights)
        rows = rows.stepped(links, logistic)
        if turn < _ROUNDS - 1:  # MacKay's step, for each kind and then each pair of columns
            used = 1 - prior / precision
            size = np.bincount(kinds, weights**2 / relevance, 6) + _CONVICTION * guesses
            variances = np.clip(size / (np.bincount(kinds, used, 6) + _CONVICTION), 1e-5, 1e3)
            variances[LEVEL] = GUESSES[LEVEL]
            sizes = np.bincount(groups, weights**2 / variances[kinds]) + _CONVICTION
            relevance = (sizes / (np.bincount(groups, used) + _CONVICTION))[groups]
    parts = design.parts(np.stack([weights, 1 / precision]))
    products, matches, offsets = (part.copy() for part in parts)
    return Sharing(products, matches, offsets, variances), links


def _kinds_and_groups(
    names: tuple[list[str], list[str]], matches: int, slots: int
) -> tuple[Ints, Ints]:
    """For each weight, its kind and the group with which it shares a relevance."""
    terms, traits = (np.append(0, 1 + grouped(side)[1]) for side in names)
    kinds = (CONTEXT * (terms > 0)[:, None] + TRAIT * (traits > 0)).ravel()
    groups = (terms[:, None] * len(traits) + traits).ravel()
    return (
        np.concatenate([kinds, np.repeat([MATCH, OFFSET], [matches, slots])]),
        np.concatenate([groups, len(groups) + np.minimum(np.arange(matches + slots), matches)]),
    )


def _solved(
    times: Callable[[Floats], Floats], target: Floats, diagonal: Floats, start: Floats
) -> Floats:
    """Preconditioned conjugate gradients, stopped once little log-likelihood is left to gain."""
    solution, residual = start, target - times(start)
    direction = residual / diagonal
    left = residual @ direction
    for _ in range(20):
        if left < 0.05:
            break
        moved = times(direction)
        length = left / (direction @ moved)
        solution, residual = solution + length * direction, residual - length * moved
        left, before = residual @ (residual / diagonal), left
        direction = residual / diagonal + left / before * direction
    return solution


@kernel
def _predict(
    features: Singles, traits: Singles, matches: Singles, slots: Ints, products: Floats,
    match_weights: Floats, offsets: Floats, found: Floats,
) -> None:  # fmt: skip
    # Summing over the context first leaves each action one short sum.
    tastes = np.zeros((2, traits.shape[1]))
    for term in range(products.shape[1]):
        for trait in range(traits.shape[1]):
            tastes[0, trait] += features[term] * products[0, term, trait]
            tastes[1, trait] += features[term] ** 2 * products[1, term, trait]
    for action in range(len(slots)):
        link, variance = offsets[0, slots[action]], offsets[1, slots[action]]
        for trait in range(traits.shape[1]):
            link += traits[action, trait] * tastes[0, trait]
            variance += traits[action, trait] ** 2 * tastes[1, trait]
        for match in range(matches.shape[1]):
            link += matches[action, match] * match_weights[0, match]
            variance += matches[action, match] ** 2 * match_weights[1, match]
        found[0, action], found[1, action] = link, variance


@kernel
def _moved(weight: float, variance: float, value: float, step: Floats) -> tuple[float, float]:
    reach = variance * value
    return weight + step[0] * reach, max(variance - step[1] * reach**2, variance / 10)


@kernel
def _update(
    features: Singles, traits: Singles, matches: Singles, slot: int, products: Floats,
    match_weights: Floats, offsets: Floats, step: Floats,
) -> None:  # fmt: skip
    for term in range(products.shape[1]):
        for trait in range(len(traits)):
            value = np.float64(features[term] * traits[trait])
            products[0, term, trait], products[1, term, trait] = _moved(
                products[0, term, trait], products[1, term, trait], value, step
            )
    for match in range(len(matches)):
        match_weights[0, match], match_weights[1, match] = _moved(
            match_weights[0, match], match_weights[1, match], np.float64(matches[match]), step
        )
    offsets[0, slot], offsets[1, slot] = _moved(offsets[0, slot], offsets[1, slot], 1.0, step)
