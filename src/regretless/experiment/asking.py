"""Asking any policy about any offer, whichever ids and features it was made with."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from regretless.core.actions import Action, ActionLookup, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError
from regretless.core.learner import Learner
from regretless.core.objective import Costs
from regretless.core.outlook import Outlook, soft_bounds
from regretless.core.policy import Policy
from regretless.core.prediction import Prediction
from regretless.core.prices import cap_uses
from regretless.core.ranking import Ranker
from regretless.learners.limited import LimitedLearner
from regretless.learners.model_based import ModelBasedLearner
from regretless.policies.scoring import ScoringPolicy

_EXPLORED = 0.001  # of a learner's probability, so that any row may still get a capped action
_UNWANTED = 1e-9  # the odds of an action that a policy never plays, for when it must


def takes_new_actions(policy: Policy) -> bool:
    return isinstance(policy, Learner) and policy.takes_new_actions


def can_choose_from(policy: Policy, offer: Offer) -> bool:
    return takes_new_actions(policy) or any(action in offer.position for action in policy.actions)


def readable_by(policy: Policy, offer: Offer) -> Offer:
    """The offer without its features, if the policy cannot use them."""
    return offer if offer.features is None or policy.uses_action_features else Offer(offer.ids)


def ranker_of(
    policy: Policy, contexts: Contexts, offer: Offer, count: int, costs: Costs | None = None
) -> Ranker:
    """As `Policy.ranker`, but a row is all 0 where a fixed policy wants none of the rest."""
    costs = costs if policy.weighs_costs else None
    if takes_new_actions(policy) and count == 1:
        top = policy.probabilities(contexts, readable_by(policy, offer), costs=costs)
        return lambda _: top.copy()
    if takes_new_actions(policy):
        return policy.ranker(contexts, readable_by(policy, offer), costs=costs)
    where = offer.position.indices(policy.actions)
    known, wanted = where[where >= 0], np.zeros((len(contexts), len(offer)))
    wanted[:, known] = policy.probabilities(contexts)[:, where >= 0]

    def after(placed: Ints) -> Floats:
        odds = wanted.copy()
        np.put_along_axis(odds, placed, 0.0, axis=1)
        for row in np.flatnonzero(~odds.any(axis=1) & policy.has_second_choice).tolist():
            if (left := np.setdiff1d(known, placed[row])).size:
                rest = Offer(tuple(offer.ids[at] for at in left))
                with suppress(InputError):
                    odds[row, left] = policy.probabilities(contexts.one(row), rest)[0]
        odds /= np.maximum(odds.sum(axis=1, keepdims=True), 1e-300)
        return odds

    return after


def outlook_of(
    policy: Policy,
    contexts: Contexts,
    offer: Offer,
    caps: Iterable[Action],
    prices: Floats | None = None,
    costs: Costs | None = None,
) -> Outlook:
    """For the limits of `Experiment.limits`, whose latest `prices` those are."""
    uses = cap_uses(offer.position.indices(caps), len(offer))
    if isinstance(policy, LimitedLearner):
        return policy.outlook(contexts, offer, prices, costs).also_limited(uses)
    offer = readable_by(policy, offer)
    own = ranker_of(policy, contexts, offer, 1)(np.empty((len(contexts), 0), np.int64))
    own[~own.any(axis=1)] = 1 / len(offer)
    if isinstance(policy, ModelBasedLearner):
        scores, temperatures = soft_bounds(policy.payoffs(contexts, offer))
    elif isinstance(policy, ScoringPolicy):
        scores = policy.scores(contexts, offer)
        if policy.rationing:
            known = ActionLookup(policy.actions).indices(offer.ids)
            scores = scores - policy.rationing.prices[known]
        is_known = np.isfinite(scores)  # an action that is new to it comes last
        last = scores.min(axis=1, where=is_known, initial=0, keepdims=True) - 1
        payoffs = Prediction(np.where(is_known, scores, last), np.zeros(scores.shape))
        scores, temperatures = soft_bounds(payoffs)
        if policy.rationing:
            temperatures[:] = policy.rationing.temperature
    else:  # it has no scores, and is taken at its odds
        scores, temperatures = np.log(own + _UNWANTED), np.ones(len(own))
    floor = _EXPLORED * isinstance(policy, Learner)
    return Outlook(own, scores, temperatures, floor, uses, np.zeros(uses.shape))
