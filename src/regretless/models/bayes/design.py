"""Rounds in the form that a regression reads, and the map that puts them in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints, Mask, Singles
from regretless.core.matrices import LANES
from regretless.core.model_file import State
from regretless.features.basis import NO_BASIS, Basis, linear_basis, sample_rows, with_kernel
from regretless.features.matches import NO_MATCHES, Matches
from regretless.features.scales import Commonness
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inputs import Inputs
from regretless.models.bayes.membership import Membership
from regretless.models.bayes.rounds import SLOT, TIME, PastRounds
from regretless.models.bayes.variances import Variances

_MANY_TERMS = 64
_EARLY, _FEW_KEYS = 128, 16  # rounds, and keys in all
_TRENDING = 0.8  # a correlation with time


class Steps(NamedTuple):
    """What each of some rounds says about its link."""

    gradient: Floats  # the link's posterior mean moves by `variance` times this
    curvature: Floats  # of the log-likelihood
    variance: Floats  # of the link, before the round


class Predictors(NamedTuple):
    context: Inputs
    action: Inputs | None  # if any action has had features
    matches: Singles | None
    table: Floats  # as in `PastRounds`
    slots: Ints
    members: Ints  # which regression over the context is each action's
    is_catalogue: bool  # whether actions may share one
    slot_count: int  # of the actions known
    map: "FeatureMap"
    known: list[Floats]  # the tables of the two vocabularies

    @property
    def unread(self) -> int:
        """How many entries are rare."""
        return self.context.unread + (self.action.unread if self.action else 0)

    @property
    def has_tokens(self) -> bool:
        """At first even a few categories are rare. They will have features before they matter."""
        is_early = self.table[-1, TIME] < _EARLY and sum(map(len, self.known)) <= _FEW_KEYS
        return self.unread > 0 and not is_early

    def where(self, chosen: Mask) -> "Predictors":
        if len(rows := np.flatnonzero(chosen)) == len(chosen):
            return self
        action = self.action and self.action.take(rows)
        matches = None if self.matches is None else self.matches[rows]
        return self._replace(
            context=self.context.take(rows), action=action, matches=matches,
            table=self.table[rows], slots=self.slots[rows], members=self.members[rows],
        )  # fmt: skip


@dataclass(frozen=True)
class FeatureMap:
    context: Basis = NO_BASIS
    action: Basis | None = None
    matches: Matches = NO_MATCHES

    def design(
        self, rounds: PastRounds, rows: Ints, membership: Membership, old: Predictors | None = None
    ) -> Predictors:
        """Of a run of `rows`. An `old` design of them gives the features, if they still hold."""
        table = rounds.table[rows[0] : rows[-1] + 1]
        slots = table[:, SLOT].astype(np.int64)
        known = [side.vocabulary.known[: side.vocabulary.size] for side in rounds.sides]
        actions_known = membership.is_catalogue, len(membership.members) - 1
        rest = table, slots, membership.members[slots], *actions_known, self, known
        if old is not None and old.map is self:
            return Predictors(old.context, old.action, old.matches, *rest)
        action = matches = None
        if self.action is not None:
            contexts, actions = (side.entries(rows) for side in rounds.sides)
            action = Inputs.of(self.action, actions)
            matches = self.matches.between(contexts, actions, paired=True)[:, 0]
        return Predictors(
            Inputs.of_rounds(self.context, rounds.contexts, rows), action, matches, *rest
        )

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
    relevance: Variances,
    settings: Hyperparameters,
) -> FeatureMap:
    """A map made afresh from a sample of rows."""
    contexts, slots = rounds.contexts.entries(rows), rounds.table[rows, SLOT].astype(np.int64)
    rules = _rules(rounds, settings)
    context = linear_basis(contexts, rules[0], bent, slots, targets)
    if len(context.centres):
        terms = context.expand(contexts)[0][:, 1:]
        weights = relevance.of(context.groups) ** (settings.relevance / 2)
        metric = _metric(terms.astype(float), weights, settings.most_axes)
        fewest = settings.kernel_terms * (2 if terms.shape[1] >= _MANY_TERMS else 3) // 3
        curves = fewest + -(1 + terms.shape[1] + fewest) % LANES
        context = with_kernel(context, terms, metric, settings.landmarks, curves)
    if not rounds.actions.vocabulary.size:
        return FeatureMap(context)
    actions = rounds.actions.entries(rows)
    action = linear_basis(actions, rules[1], bent[:0], 0 * slots, targets)
    numbers = np.isin(action.direct, action.scales.straight[1])
    if not action.components.size and 0 < numbers.sum() <= settings.action_curves:
        terms = np.unique(action.expand(actions)[0][:, 1:], axis=0)
        metric = np.eye(len(numbers))[:, numbers]
        action = with_kernel(action, terms, metric, settings.landmarks // 3, settings.action_curves)
    return FeatureMap(context, action, NO_MATCHES.extended(contexts, actions))


def _rules(rounds: PastRounds, settings: Hyperparameters) -> tuple[Commonness, Commonness]:
    """For contexts and actions. Words need dense terms only for products of the two."""
    share, described = settings.common_share, rounds.actions.vocabulary.size > 0
    return (
        Commonness(share, described, settings.most_terms),
        Commonness(share, True, settings.most_action_terms),
    )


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
