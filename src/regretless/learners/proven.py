"""What the learners with a proven regret bound share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.errors import InputError
from regretless.core.learner import Feedback, Learner
from regretless.core.options import number, read_range, whole_number
from regretless.core.state import stored_as
from regretless.theory import Against, Bound

RewardRange = tuple[float, float]

DELAYED = "a decision was made before the last one's reward had arrived"
CHANGED_OFFER = "the actions on offer changed"
RANKED = "it ranked several actions at once"
FOREIGN = "it learned from a decision that was not its own latest"


class ProvenLearner(Learner):
    """Keeps rewards to the range that the proof needs, and watches the proof's other terms."""

    against: ClassVar[Against]
    needs_iid_contexts: ClassVar[bool]
    _stored = stored_as("why_no_bound", first_offer="_first_offer", awaited="_awaited")
    _stored_options = stored_as("delta", "reward_range")

    def __init__(
        self,
        actions: Actions,
        *,
        delta: float = 0.05,
        reward_range: RewardRange = (0.0, 1.0),
        seed: int | None = None,
    ) -> None:
        super().__init__(actions, seed=seed)
        self.delta = number("delta", delta, 1e-100, 1, strict=True)
        self.reward_range = read_range(reward_range)
        self.why_no_bound: str | None = None
        self._first_offer = self._offer
        self._awaited: int | None = None  # the action of the decision whose reward is due

    def regret_bound(self, rounds: int) -> Bound | None:
        """A limit on the regret after `rounds`, in the rewards' unit, that says what it bounds.

        None once the learner has been used in a way that the proof does not cover; then
        `why_no_bound` says how.
        """
        rounds = whole_number("rounds", rounds)
        contexts = "i.i.d. contexts" if self.needs_iid_contexts else "any sequence of contexts"
        return self._as_bound(self._bound(rounds), contexts)

    def _as_bound(self, value: float, assumes: str) -> Bound | None:
        low, high = self.reward_range
        if self.why_no_bound:
            return None
        return Bound((high - low) * value, self.against, self.delta, assumes)

    @abstractmethod
    def _bound(self, rounds: int) -> float:
        """The bound for rewards in [0, 1]."""

    @abstractmethod
    def _update(self, draw: Draw, rewards: Floats) -> None:
        """Learn from rewards that have been scaled to [0, 1]."""

    def _draw(self, contexts: Contexts, offer: Offer) -> Draw:
        draw = super()._draw(contexts, offer)
        if len(contexts):
            first = self._first_offer
            if offer is not first and not offer.has_same_actions(first):
                self.why_no_bound = self.why_no_bound or CHANGED_OFFER
            if self._awaited is not None or len(contexts) > 1:
                self.why_no_bound = self.why_no_bound or DELAYED
            self._awaited = int(draw.chosen[0])
        return draw

    def _draw_positions(self, contexts: Contexts, offer: Offer, k: int) -> tuple[Floats, Ints]:
        drawn = super()._draw_positions(contexts, offer, k)
        self.why_no_bound = self.why_no_bound or RANKED
        return drawn

    def _check(self, feedback: Sequence[Feedback]) -> None:
        low, high = self.reward_range
        for _, rewards in feedback:
            if (outside := rewards[(rewards < low) | (rewards > high)]).size:
                raise InputError(
                    f"Reward {outside[0]:g} is outside [{low:g}, {high:g}], the range that "
                    f"{type(self).__name__}'s proof needs. Set reward_range=(low, high), or use "
                    "Bandit, which takes rewards in any unit."
                )

    def _scaled(self, rewards: Floats) -> Floats:
        low, high = self.reward_range
        return (rewards - low) / (high - low)

    def _learn(self, draw: Draw, rewards: Floats) -> None:
        self._update(draw, self._scaled(rewards))
        if draw.first != self._decided - 1 or draw.chosen[0] != self._awaited:
            self.why_no_bound = self.why_no_bound or FOREIGN
        self._awaited = None
