"""What the learners that compete with a finite class of policies share."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from regretless.core.actions import (
    ActionLookup,
    Actions,
    Offer,
    UnrecordedOffer,
    merged,
    read_offer,
)
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.errors import InputError, listed
from regretless.core.learner import Feedback
from regretless.core.model_file import State
from regretless.core.state import stored_as
from regretless.learners.proven import ProvenLearner, RewardRange
from regretless.policies.functions import Function, Functions
from regretless.policies.member import Member
from regretless.policies.policy_class import PolicyClass, Reading
from regretless.policies.saving import class_from_state, class_state
from regretless.policies.votes import vote_rows
from regretless.theory import Against

Policies = PolicyClass | Iterable[Function]


class ClassLearner(ProvenLearner):
    """A policy whose action is not on offer abstains; if all do, play is uniform."""

    against = Against.POLICY
    takes_new_actions = learns_rankings = False

    def __init__(
        self,
        actions: Actions,
        *,
        policies: Policies,
        delta: float = 0.05,
        reward_range: RewardRange = (0.0, 1.0),
        seed: int | None = None,
    ) -> None:
        offer = read_offer(actions)
        self.policies = (
            policies if isinstance(policies, PolicyClass) else Functions(offer, policies)
        )
        self._position = ActionLookup(self.policies.actions)
        super().__init__(offer, delta=delta, reward_range=reward_range, seed=seed)
        self._first_offer = Offer(self.policies.actions)
        self._last_reading: tuple[Contexts, Reading] | None = None
        self._start()

    def compact(self, keep: int = 0) -> None:
        with self._lock:
            self._last_reading = None
            self.policies.forget_contexts()

    def _start(self) -> None:
        """Set up the state of a learner that has seen nothing."""

    def _usable(self, offer: Offer) -> Offer:
        if unknown := [action for action in offer.ids if action not in self._position]:
            raise InputError(
                f"No policy in the class chooses {listed(unknown)}. "
                f"Its actions are {listed(self.policies.actions)}."
            )
        return super()._usable(offer)

    def _read(self, contexts: Contexts) -> Reading:
        """Users' functions run once for a decision that is learned from straight away."""
        if self._last_reading is None or self._last_reading[0] is not contexts:
            self._last_reading = contexts, self.policies.read(contexts)
        return self._last_reading[1]

    def _offered_at(self, offer: Offer) -> Ints:
        """The position in the offer of each of the class's actions, or -1."""
        return offer.position.indices(self.policies.actions)

    def _check(self, feedback: Sequence[Feedback]) -> None:
        super()._check(feedback)
        for draw, _ in feedback:
            if draw.offer is not self._offer:
                self._usable(draw.offer)
            self._read(draw.contexts)

    def _options(self) -> State:
        return {**super()._options(), "policies": class_state(self.policies)}

    @classmethod
    def _build(cls, offer: Any, options: State, **handed_back: Any) -> Self:
        policies = class_from_state(options["policies"], handed_back.get("policies"))
        return cls(offer, **{**options, "policies": policies})


class TotalsLearner(ClassLearner):
    """Keeps a total for each rule in each group, and so never lists the class of all tables."""

    _stored = stored_as(totals="_totals")

    def _start(self) -> None:
        self._totals = self.policies.no_totals()

    @property
    def leader(self) -> Member:
        """The policy with the best total so far, as a fixed policy."""
        return Member(self.policies, self._totals.argmax(axis=1))

    def _vote(self, contexts: Contexts, offer: Offer, rate: float) -> Floats:
        probabilities, policies = np.zeros((len(contexts), len(offer))), self.policies
        groups, signals = self._read(contexts)
        at = self._offered_at(offer)
        vote_rows(
            self._totals, groups, signals, policies.source, policies.table, at, rate, probabilities
        )
        return probabilities

    def _completed(self, draw: Draw) -> Draw:
        """A decision rebuilt without its offer, taken to have had the usual one.

        Otherwise every policy that advised another action would seem to have abstained.
        """
        if not isinstance(draw.offer, UnrecordedOffer):
            return draw
        offer = merged(draw.offer, self._offer)
        others = ((0, 0), (0, len(offer) - 1))
        return draw._replace(
            offer=offer, probabilities=np.pad(draw.probabilities, others, constant_values=np.nan)
        )

    def _learn(self, draw: Draw, rewards: Floats) -> None:
        super()._learn(self._completed(draw), rewards)

    def _credit(self, draw: Draw, offered: Floats, abstained: Floats) -> None:
        """Credit the first rows of `draw`: by offered action, or `abstained` for any other."""
        at, rows = self._offered_at(draw.offer), len(offered)
        credit = np.ascontiguousarray(np.where(at >= 0, offered[:, at], abstained[:, None]))
        groups, signals = self._read(draw.contexts)
        self.policies.credit(self._totals, Reading(groups[:rows], signals[:rows]), credit)


def on_chosen(draw: Draw, values: Floats) -> Floats:
    """A (rows, actions on offer) array of zeros, but for `values` at the first rows' actions."""
    spread = np.zeros((len(values), len(draw.offer)))
    spread[np.arange(len(values)), draw.chosen[: len(values)]] = values
    return spread
