"""Explore-then-commit (Lattimore and Szepesvári, 2020, chapter 6), over a class of policies.

It plays uniformly for a while, then follows the policy with the best inverse-propensity estimate.
"""

import math

import numpy as np

from regretless import theory
from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.options import whole_number
from regretless.core.state import stored_as
from regretless.learners.over_policies import Policies, TotalsLearner, on_chosen
from regretless.learners.proven import RewardRange


class ExploreThenCommit(TotalsLearner):
    """An A/B test and then a launch. `horizon` sets `exploring_rounds`, the length of the test.

    The test lasts until that many rewards have arrived. Later rewards change nothing.
    """

    name = "explore-then-commit"
    needs_iid_contexts = True
    _stored = stored_as(explored="_explored")
    _stored_options = stored_as("horizon")

    def __init__(
        self,
        actions: Actions,
        *,
        policies: Policies,
        horizon: int,
        delta: float = 0.05,
        reward_range: RewardRange = (0.0, 1.0),
        seed: int | None = None,
    ) -> None:
        super().__init__(
            actions, policies=policies, delta=delta, reward_range=reward_range, seed=seed
        )
        self.horizon = whole_number("horizon", horizon)
        self._terms = (
            self.horizon,
            len(self.policies.actions),
            self.policies.log_size,
            self.delta / 2,
        )
        self.exploring_rounds = math.ceil(theory.exploring_rounds(*self._terms))
        self._explored = 0

    def _bound(self, rounds: int) -> float:
        noise = theory.context_noise(rounds, self.policies.log_size, self.delta / 2)
        return theory.commit_bound(rounds, *self._terms) + noise

    def _probabilities(self, contexts: Contexts, offer: Offer) -> Floats:
        if self._explored >= self.exploring_rounds:
            return self._vote(contexts, offer, math.inf)
        self._read(contexts)  # a context that the class cannot read is refused now, not later
        return np.full((len(contexts), len(offer)), 1 / len(offer))

    def _update(self, draw: Draw, rewards: Floats) -> None:
        if rows := min(len(rewards), self.exploring_rounds - self._explored):
            weighted = rewards[:rows] / draw.propensities[:rows]
            self._credit(draw, on_chosen(draw, weighted), rewards[:rows])
            self._explored += rows
