"""Rounds in the form that a regression reads, and the map that puts them in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints, Mask, Singles
from regretless.core.model_file import State
from regretless.features.basis import NO_BASIS, Basis, linear_basis, sample_rows, with_kernel
from regretless.features.matches import NO_MATCHES, Matches
from regretless.features.scales import Commonness
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inputs import Inputs
from regretless.models.bayes.rounds import POSITION, SLOT, TIME, WEIGHT, PastRounds
from regretless.models.bayes.variances import Variances

_MANY_TERMS = 64
_TRENDING = 0.8  # a correlation with time


class Design(NamedTuple):
    context: Inputs
    action: Inputs | None  # if any action has had features
    matches: Singles | None
    slots: Ints
    members: Ints  # which regression over the context is each action's
    times: Floats
    positions: Ints
    weights: Floats

    @property
    def unread(self) -> int:
        """How many entries are rare."""
        return self.context.unread + (self.action.unread if self.action else 0)

    def where(self, chosen: Mask) -> "Design":
        rows = np.flatnonzero(chosen)
        action = self.action and self.action.take(rows)
        matches = None if self.matches is None else self.matches[rows]
        return Design(
            self.context.take(rows), action, matches, self.slots[rows], self.members[rows],
            self.times[rows], self.positions[rows], self.weights[rows],
        )  # fmt: skip


@dataclass(frozen=True)
class FeatureMap:
    context: Basis = NO_BASIS
    action: Basis | None = None
    matches: Matches = NO_MATCHES

    def design(self, rounds: PastRounds, rows: Ints, membership: Ints) -> Design:
        """Of some `rows`, in rising order."""
        outcomes, action, matches = rounds.outcomes.take(rows, axis=0), None, None
        if self.action is not None:
            contexts, actions = (side.entries(rows) for side in rounds.sides)
            action = Inputs.of(self.action, actions)
            matches = self.matches.between(contexts, actions, paired=True)[:, 0]
        slots, positions = (
            outcomes[:, SLOT].astype(np.int64),
            outcomes[:, POSITION].astype(np.int64),
        )
        context = Inputs.of_rounds(self.context, rounds.contexts, rows)
        return Design(
            context, action, matches, slots, membership[slots],
            outcomes[:, TIME].copy(), positions, outcomes[:, WEIGHT].copy(),
        )  # fmt: skip

    def extended(self, rounds: PastRounds, bent: Ints, settings: Hyperparameters) -> "FeatureMap":
        """With terms for what is new. The old ones keep their meaning, as summed rounds need."""
        rows = sample_rows(rounds.count)
        contexts = rounds.contexts.entries(rows)
        # A rare key that gets a term starts afresh, so it must have become plainly common.
        rules = [rule._replace(share=3 * rule.share) for rule in _rules(rounds, settings)]
        context = self.context.extended(contexts, rules[0], bent)
        if not rounds.actions.vocabulary.size:
            return self if context is self.context else FeatureMap(context)
        actions = rounds.actions.entries(rows)
        action = (self.action or NO_BASIS).extended(actions, rules[1], bent[:0])
        return FeatureMap(context, action, self.matches.extended(contexts, actions))

    def renumbered(self, context_keys: Ints, action_keys: Ints) -> "FeatureMap":
        action = self.action and self.action.renumbered(action_keys)
        return FeatureMap(self.context.renumbered(context_keys), action, self.matches)

    def state(self) -> State:
        action = self.action and self.action.state()
        return {"context": self.context.state(), "action": action, "matches": self.matches.pairs}

    @staticmethod
    def from_state(state: State) -> "FeatureMap":
        action = state["action"] and Basis.from_state(state["action"])
        return FeatureMap(Basis.from_state(state["context"]), action, Matches(state["matches"]))


def fitted_map(
    rounds: PastRounds,
    rows: Ints,
    bent: Ints,
    targets: Floats,
    relevance: Variances | None,
    settings: Hyperparameters,
) -> FeatureMap:
    """A map made afresh from a sample of rows."""
    contexts, slots = rounds.contexts.entries(rows), rounds.outcomes[rows, SLOT].astype(np.int64)
    rules = _rules(rounds, settings)
    context = linear_basis(contexts, rules[0], bent, slots, targets)
    if len(context.centres):
        terms = context.expand(contexts)[0][:, 1:]
        metric = _metric(
            terms.astype(float), _weights(context, relevance, settings), settings.most_axes
        )
        fewest = settings.kernel_terms * (2 if terms.shape[1] >= _MANY_TERMS else 3) // 3
        context = with_kernel(context, terms, metric, settings.landmarks, fewest)
    if not rounds.actions.vocabulary.size:
        return FeatureMap(context)
    actions = rounds.actions.entries(rows)
    action = linear_basis(actions, rules[1], bent[:0], 0 * slots, targets)
    return FeatureMap(context, action, NO_MATCHES.extended(contexts, actions))


def _rules(rounds: PastRounds, settings: Hyperparameters) -> tuple[Commonness, Commonness]:
    """For contexts and actions. Words need dense terms only for products of the two."""
    share, described = settings.common_share, rounds.actions.vocabulary.size > 0
    return (
        Commonness(share, described, settings.most_terms),
        Commonness(share, True, settings.most_action_terms),
    )


def _weights(basis: Basis, relevance: Variances | None, settings: Hyperparameters) -> Floats:
    groups = basis.groups
    return relevance.of(groups) ** (settings.relevance / 2) if relevance else np.ones(len(groups))


def _metric(terms: Floats, weights: Floats, most_axes: int) -> Floats:
    """Distance with a weight on each term, along the leading principal axes.

    A clock is left out, since it would carry every later round away from all the landmarks.
    """
    order, covariance = np.linspace(-(3**0.5), 3**0.5, len(terms)), terms.T @ terms / len(terms)
    trend = (order @ terms / len(terms)) ** 2 / np.maximum(covariance.diagonal(), 1e-12)
    weights = weights * ((trend < _TRENDING**2) | (len(terms) < 64))
    if len(weights) <= most_axes:
        return np.diag(weights)
    axes = np.linalg.eigh(covariance * np.outer(weights, weights)).eigenvectors[:, -most_axes:]
    return axes * weights[:, None]  # type: ignore[no-any-return]
