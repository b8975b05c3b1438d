"""What the learners made of a reward model and an exploration rule share."""

from collections.abc import Sequence

from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.learner import Learner, Lesson
from regretless.core.model_file import State
from regretless.core.options import number
from regretless.exploration.rule import Rule
from regretless.models.model import RewardModel
from regretless.models.ridge import Ridge


class LinearLearner(Learner):
    """A ridge regression for each action. `ridge` is the prior precision of each weight."""

    generalizes = takes_any_reward = True

    def __init__(self, actions: Actions, rule: Rule, ridge: float | None, seed: int | None) -> None:
        super().__init__(actions, seed=seed)
        self._ridge = None if ridge is None else number("ridge", ridge, 1e-4, 1e12)
        self._rule = rule
        self._model: RewardModel = Ridge(self._offer.ids, rule, self._ridge)

    def play(self, contexts: Contexts, rewards: Floats) -> Ints:
        if not isinstance(self._model, Ridge):
            return super().play(contexts, rewards)
        with self._lock:
            rewards = self._playable(contexts, rewards)
            chosen = self._model.play(contexts, self._offer, rewards, self._seed, self._decided)
            self._decided += len(chosen)
        return chosen

    def _chances(self, contexts: Contexts, offer: Offer) -> Floats:
        return self._model.chances(contexts, offer)

    def _check(self, lessons: Sequence[Lesson]) -> None:
        self._model.check(lessons)

    def _learn(self, draw: Draw, rewards: Floats) -> None:
        self._model.learn(draw, rewards)

    def _state(self) -> State:
        return self._model.state()

    def _restore(self, state: State) -> None:
        self._model.restore(state)
