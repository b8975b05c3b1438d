"""What the learners that run UCB within groups of contexts share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from regretless.core.action_index import ActionIndex
from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.learner import Feedback
from regretless.core.model_file import State
from regretless.core.state import stored_as
from regretless.features.identity import refuse_too_many_contexts
from regretless.learners.proven import ProvenLearner, RewardRange
from regretless.models.cell_means import (
    add_rows,
    optimistic_rows,
    play_rows,
    with_room,
)
from regretless.models.position_bias import PositionBias


class TabularLearner(ProvenLearner):
    _share_of_delta: ClassVar[float]  # that UCB's radii may spend
    _stored = stored_as(known="_action_index", positions="_positions")

    def __init__(
        self,
        actions: Actions,
        *,
        delta: float = 0.05,
        reward_range: RewardRange = (0.0, 1.0),
        seed: int | None = None,
    ) -> None:
        super().__init__(actions, delta=delta, reward_range=reward_range, seed=seed)
        self._action_index = ActionIndex(self._offer.ids)
        self._group: dict[int, int] = {}  # numbered from 1, in order of their first reward
        self._table = np.zeros((2, len(self._action_index), 2))
        self._positions = PositionBias()

    def play(self, contexts: Contexts, rewards: Floats) -> Ints:
        with self._lock:
            rewards, offer = self._playable(contexts, rewards), self._offer
            is_plain = self._awaited is None and self._objective.is_plain
            if not is_plain or offer is not self._first_offer:
                return super().play(contexts, rewards)
            chosen = np.zeros(len(contexts), np.int64)
            self._check([(Draw(contexts, offer, rewards, chosen), rewards)])
            groups, slots = self._enrol(contexts), self._action_index.slots(offer)
            terms = len(offer), self.delta * self._share_of_delta, self._scaled(rewards)
            play_rows(self._table, groups, slots, *terms, self._seed, self._decided, chosen)
            self._decided += len(chosen)
        return chosen

    @abstractmethod
    def _keys(self, contexts: Contexts) -> list[int]:
        """Rows with the same key share a bandit."""

    def _probabilities(self, contexts: Contexts, offer: Offer) -> Floats:
        groups = np.array([self._group.get(key, 0) for key in self._keys(contexts)], np.int64)
        probabilities, slots = np.empty((len(groups), len(offer))), self._action_index.slots(offer)
        delta = self.delta * self._share_of_delta
        optimistic_rows(self._table, groups, slots, len(self._first_offer), delta, probabilities)
        return probabilities

    def _check(self, feedback: Sequence[Feedback]) -> None:
        super()._check(feedback)
        draws = [draw for draw, _ in feedback]
        new = {key for draw in draws for key in self._keys(draw.contexts) if key not in self._group}
        refuse_too_many_contexts(
            len(self._group) + len(new), self._action_index.size_after(draws) - 1
        )

    def _update(self, draw: Draw, rewards: Floats) -> None:
        self._positions.teach(draw, rewards, self._add, self._action_index)

    def _add(self, draw: Draw, rewards: Floats, weight: float) -> None:
        self._action_index.enrol(self._action_index.newcomers(draw))
        groups, slots = self._enrol(draw.contexts), self._action_index.slots(draw.offer)
        add_rows(self._table, groups, slots[draw.chosen], rewards, weight)

    def _enrol(self, contexts: Contexts) -> Ints:
        """Each row's group, with room made for new groups and actions."""
        group = self._group
        groups = [group.setdefault(key, len(group) + 1) for key in self._keys(contexts)]
        self._table = with_room(self._table, len(group) + 1, len(self._action_index))
        return np.array(groups, np.int64)

    def _state(self) -> State:
        keys = np.array(list(self._group), np.int64)
        table = self._table[: len(keys) + 1, : len(self._action_index)]
        return super()._state() | {"keys": keys, "table": table}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._table = state["table"]
        self._group = {key: group for group, key in enumerate(state["keys"].tolist(), 1)}
