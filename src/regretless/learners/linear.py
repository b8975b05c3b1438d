"""What the learners made of a ridge regression and a classical exploration rule share."""

from typing import Any

import numpy as np

from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Decision, Draw, decision_of
from regretless.core.limits import MAX_MAGNITUDE
from regretless.core.options import number, whole_number
from regretless.core.prediction import Prediction
from regretless.core.ranking import Ranking
from regretless.core.rewards import PLAIN_NUMBERS
from regretless.core.single import read_context
from regretless.core.state import stored_as
from regretless.exploration.rule import ExplorationRule, explore_rows, needs_sd
from regretless.learners.model_based import ModelBasedLearner
from regretless.models.position_bias import PositionBias
from regretless.models.regressors import Regressors
from regretless.models.ridge import Ridge


class LinearLearner(ModelBasedLearner):
    """A ridge regression for each action. `ridge` is the prior precision of each weight."""

    _model: Ridge | Regressors
    _stored = stored_as(positions="_positions")
    _stored_options = stored_as(ridge="_ridge")

    def __init__(
        self, actions: Actions, rule: ExplorationRule, ridge: float | None, seed: int | None
    ) -> None:
        super().__init__(actions, seed=seed)
        self._ridge = None if ridge is None else number("ridge", ridge, 1e-4, 1e12)
        self._rule, self._rule_array = rule, np.array(rule, np.float64)
        self._model = Ridge(self._offer.ids, self._ridge)
        self._positions = PositionBias()

    # One round from dicts is mostly Python's own overhead, so these three skip the layers that
    # batches need. The conformance suite holds them to the same results.

    def decide(
        self, context: object = None, actions: Actions | None = None, **others: Any
    ) -> Decision:
        model = self._model
        if others or type(model) is not Ridge:
            return super().decide(context, actions, **others)
        contexts = read_context(context)
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
            draw = model.draw_one(self._rule_array, contexts, offer, self._seed, self._decided)
            self._decided += 1
        return decision_of(draw)

    def _rank_one(self, contexts: Contexts, offer: Offer, k: int) -> Draw:
        if type(self._model) is not Ridge:
            return super()._rank_one(contexts, offer, k)
        return self._model.rank_one(self._rule_array, contexts, offer, k, self._seed, self._decided)

    def learn(self, decision: Decision | Ranking, reward: Any, *, during: Any = None) -> None:
        model = self._model
        plain = during is None and type(reward) in PLAIN_NUMBERS and abs(reward) <= MAX_MAGNITUDE
        if plain and type(model) is Ridge and type(decision) is Decision:
            with self._lock:
                if self._objective.is_plain and model.learn_one(decision._draw, float(reward)):
                    return
        super().learn(decision, reward, during=during)

    def play(self, contexts: Contexts, rewards: Floats) -> Ints:
        if not (isinstance(self._model, Ridge) and self._objective.is_plain):
            return super().play(contexts, rewards)
        with self._lock:
            rewards = self._playable(contexts, rewards)
            chosen = self._model.play(
                self._rule_array, contexts, self._offer, rewards, self._seed, self._decided
            )
            self._decided += len(chosen)
        return chosen

    def _draw_positions(self, contexts: Contexts, offer: Offer, k: int) -> tuple[Floats, Ints]:
        if type(self._model) is not Ridge:
            return super()._draw_positions(contexts, offer, k)
        return self._model.rank(self._rule_array, contexts, offer, k, self._seed, self._decided)

    def compact(self, keep: int = 0) -> None:
        with self._lock:
            self._model.compact(whole_number("keep", keep, 0))

    def _learn(self, draw: Draw, rewards: Floats) -> None:
        self._positions.teach(draw, rewards, self._model.learn, self._model.action_index)

    def _payoffs(self, contexts: Contexts, offer: Offer) -> Prediction:
        return self._model.predict(contexts, offer, needs_sd(self._rule_array))

    def _explore(self, payoffs: Prediction) -> Floats:
        probabilities = np.empty(payoffs.mean.shape)
        explore_rows(self._rule_array, *payoffs, self._model.resolution, probabilities)
        return probabilities
