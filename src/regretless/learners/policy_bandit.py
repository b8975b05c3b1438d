"""A UCB bandit (Auer, Cesa-Bianchi and Fischer, 2002) whose arms are policies."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from regretless import theory
from regretless.core.actions import Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.errors import InputError
from regretless.core.kernel import kernel
from regretless.core.learner import Feedback
from regretless.core.state import stored_as
from regretless.learners.over_policies import ClassLearner
from regretless.models.cell_means import upper_confidence_bound

MAX_POLICIES = 100_000


class PolicyBandit(ClassLearner):
    """Runs UCB over the policies. A reward teaches it about one policy only, so it must try
    them all, and its regret grows with the square root of their number."""

    name = "policy-bandit"
    needs_iid_contexts = True
    _stored = stored_as(counts="_counts", sums="_sums", bounds="_bounds")

    def _start(self) -> None:
        if self.policies.log_size > math.log(MAX_POLICIES) + 1e-9:
            raise InputError(
                f"PolicyBandit must try every policy, and {self.policies} has more than "
                f"{MAX_POLICIES:,}. Use Exp4, whose regret grows with the logarithm of their "
                "number, or PerContext in place of all tables."
            )
        size = self.policies.size
        self._counts, self._sums = np.zeros(size), np.zeros(size)
        self._bounds = np.full(size, np.inf)

    def _bound(self, rounds: int) -> float:
        return theory.blind_ucb_bound(rounds, len(self._bounds), self.delta)

    def _arms(self, contexts: Contexts, offer: Offer) -> tuple[Ints, Ints]:
        """For each row, the policy to follow and its action's position in the offer, or -1."""
        policies, (groups, signals) = self.policies, self._read(contexts)
        arms, at = np.empty(len(groups), np.int64), np.empty(len(groups), np.int64)
        offered_at = self._offered_at(offer)
        _best_arms(
            self._bounds, groups, signals, policies.source, policies.table, offered_at, arms, at
        )
        return arms, at

    def _probabilities(self, contexts: Contexts, offer: Offer) -> Floats:
        at = self._arms(contexts, offer)[1][:, None]
        return np.where(at < 0, 1 / len(offer), at == np.arange(len(offer)))

    def _draw(self, contexts: Contexts, offer: Offer) -> Draw:
        return super()._draw(contexts, offer)._replace(memo=self._arms(contexts, offer)[0])

    def _check(self, feedback: Sequence[Feedback]) -> None:
        super()._check(feedback)
        if any(draw.memo is None or draw.memo.max() >= len(self._bounds) for draw, _ in feedback):
            raise InputError(
                "PolicyBandit learns only from its own decisions, which record the policy that "
                "was followed. Exp4 can learn from any."
            )

    def _update(self, draw: Draw, rewards: Floats) -> None:
        assert draw.memo is not None
        _pull(self._counts, self._sums, self._bounds, draw.memo, rewards, self.delta / 2)


@kernel
def _best_arms(
    bounds: Floats,
    groups: Ints,
    signals: Any,
    source: Ints,
    table: Ints,
    offered_at: Ints,
    arms: Ints,
    at: Ints,
) -> None:
    """An arm's number, written in base len(table), has its rule for each group as its digits."""
    for row in range(len(groups)):
        best, arms[row], at[row] = -math.inf, -1, -1
        place = len(table) ** groups[row]
        for arm in range(len(bounds)):
            if bounds[arm] > best:
                rule = arm // place % len(table)
                position = offered_at[table[rule, signals[row, source[rule]]]]
                if position >= 0:
                    best, arms[row], at[row] = bounds[arm], arm, position


@kernel
def _pull(
    counts: Floats, sums: Floats, bounds: Floats, arms: Ints, rewards: Floats, delta: float
) -> None:
    for row in range(len(arms)):
        arm = arms[row]
        if arm >= 0:
            counts[arm] += 1.0
            sums[arm] += rewards[row]
            bounds[arm] = upper_confidence_bound(sums[arm], counts[arm], float(len(bounds)), delta)
