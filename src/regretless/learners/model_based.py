"""A learner made of a reward model and an exploration rule."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.decision import Draw
from regretless.core.kernel import kernel
from regretless.core.learner import Feedback, Learner
from regretless.core.objective import Costs
from regretless.core.prediction import Prediction
from regretless.core.ranking import Ranker, place, remaining
from regretless.core.state import stored_as
from regretless.models.model import RewardModel

_CELLS_AT_ONCE = 2**20  # rows × actions, so that a large batch holds little but its result


class ModelBasedLearner(Learner):
    """A subclass sets `_model` and writes `_explore`."""

    generalizes = takes_any_reward = True
    _model: RewardModel
    _stored = stored_as(model="_model")

    def predict(self, contexts: Any, actions: Actions | None = None) -> Prediction:
        """Each action's expected reward in each row, and the standard deviation of that estimate.

        Both are (rows, actions) arrays, ordered as `probabilities` is. It changes nothing.
        """
        with self._lock:
            batch, offer, order = self._query(contexts, actions)
            mean, sd = self._model.predict(batch, offer)
        return Prediction(mean[:, order], sd[:, order])

    def payoffs(
        self, contexts: Any, actions: Actions | None = None, *, costs: Costs | None = None
    ) -> Prediction:
        """As `predict`, for what it maximizes: the outcomes' worth less the costs."""
        batch, offer, order = self._query(contexts, actions)
        with self._costing(costs, offer, len(batch)):
            mean, sd = self._payoffs(batch, offer)
        return Prediction(mean[:, order], sd[:, order])

    def _payoffs(self, contexts: Contexts, offer: Offer) -> Prediction:
        """What the exploration rule is to maximize."""
        return self._model.predict(contexts, offer)

    @abstractmethod
    def _explore(self, payoffs: Prediction) -> Floats:
        """New (rows, actions) probabilities, leaving `payoffs` as they are.

        It must treat all columns alike: for a ranking's lower positions it gets only those left.
        """

    def _probabilities(self, contexts: Contexts, offer: Offer) -> Floats:
        rows, step = len(contexts), _CELLS_AT_ONCE // len(offer.ids)
        if rows <= step or self._objective.by_row:
            return self._explore(self._payoffs(contexts, offer))
        probabilities = np.empty((rows, len(offer)))
        for start in range(0, rows, step):
            part = contexts.take(np.arange(start, min(start + step, rows)))
            probabilities[start : start + step] = self._explore(self._payoffs(part, offer))
        return probabilities

    def _ranker(self, contexts: Contexts, offer: Offer) -> Ranker:
        """It predicts once, and explores again among the actions that are left."""
        mean, sd = self._payoffs(contexts, offer)
        rows = np.arange(len(mean))[:, None]

        def after(placed: Ints) -> Floats:
            left, probabilities = (rows, remaining(placed, len(offer))), np.zeros(mean.shape)
            probabilities[left] = self._explore(Prediction(mean[left], sd[left]))
            return probabilities

        return after

    def _draw_positions(self, contexts: Contexts, offer: Offer, k: int) -> tuple[Floats, Ints]:
        """What drawing from `_ranker` gives, with far less overhead."""
        payoffs = self._payoffs(contexts, offer)
        rows, actions = payoffs.mean.shape
        probabilities, chosen = np.empty((rows, k, actions)), np.empty((rows, k), np.int64)
        for position in range(k):
            left = place_rows(
                self._explore(payoffs), *payoffs, position, self._seed, self._decided,
                probabilities, chosen,
            )  # fmt: skip
            payoffs = tuple.__new__(Prediction, (left[0], left[1]))
        return probabilities, chosen

    def _check(self, feedback: Sequence[Feedback]) -> None:
        self._model.check(feedback)

    def _learn(self, draw: Draw, rewards: Floats) -> None:
        self._model.learn(draw, rewards)


@kernel
def place_rows(
    among_left: Floats, mean: Floats, sd: Floats, position: int, seed: int, first: int,
    probabilities: Floats, chosen: Ints,
) -> Floats:  # fmt: skip
    """Draw a position in each row, and return the means and sds of the actions that are left."""
    left = np.empty((2, len(mean), mean.shape[1] - 1))
    for row in range(len(mean)):
        drawn = place(among_left[row], position, seed, first + row, probabilities[row], chosen[row])
        for action in range(left.shape[2]):
            source = action + (action >= drawn)
            left[0, row, action], left[1, row, action] = mean[row, source], sd[row, source]
    return left
