"""The default learner."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import ClassVar, Self

import numpy as np

from regretless.core.actions import Action, ActionLookup, Actions, Offer, read_action
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, shown
from regretless.core.kernel import kernel
from regretless.core.limits import MAX_MAGNITUDE
from regretless.core.model_file import State
from regretless.core.options import number, whole_number
from regretless.core.prediction import Prediction
from regretless.exploration.optimism import Tuning, upper_bound_probabilities
from regretless.learners.explaining import explain
from regretless.learners.explanation import Explanation
from regretless.learners.model_based import ModelBasedLearner, place_rows
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.model import BayesModel


class Bandit(ModelBasedLearner):
    """Learns from raw columns and rewards in any unit, with nothing to tune.

    It uses the context as far as the evidence says that it pays, shares what it learns through
    the actions' features, and forgets when the world changes.

    `costs` gives actions a known cost, and it then maximizes the reward less the cost.

    `min_exploration` is the share of each decision's probability that is spread evenly over the
    actions on offer. Raise it to make the logs better for evaluating other policies.
    """

    name = "bandit"
    uses_action_features = True
    # A subclass may vary them, for an ablation.
    settings: ClassVar[Hyperparameters] = Hyperparameters()
    _model: BayesModel

    def __init__(
        self,
        actions: Actions,
        *,
        costs: Mapping[Action, float] | None = None,
        min_exploration: float = 0.001,
        seed: int | None = None,
    ) -> None:
        super().__init__(actions, seed=seed)
        self.costs, self.min_exploration = {} if costs is None else costs, min_exploration
        self._model = BayesModel(self.settings)
        self._tuned_at, self._tuning = 0, self._tuned()

    @property
    def costs(self) -> Mapping[Action, float]:
        """Each action's known cost; 0 for any other. Assigning new ones keeps what was learned."""
        return MappingProxyType(self._costs)

    @costs.setter
    def costs(self, costs: Mapping[Action, float]) -> None:
        if not isinstance(costs, Mapping):
            raise InputError(f'costs must be a dict such as {{"coupon": 0.1}}, not {shown(costs)}.')
        found = {
            read_action(action): number(
                f"The cost of {shown(action)}", cost, -MAX_MAGNITUDE, MAX_MAGNITUDE
            )
            for action, cost in costs.items()
        }
        with self._lock:
            self._costs = found
            self._costed: tuple[Offer | None, Floats] = (None, np.empty(0))

    @property
    def min_exploration(self) -> float:
        return self._min_exploration

    @min_exploration.setter
    def min_exploration(self, share: float) -> None:
        self._min_exploration = number("min_exploration", share, 1e-9, 1)

    def explain(self, actions: Actions | None = None, *, rule: bool = True) -> Explanation:
        """Whether the context matters so far, which columns do, and each action's mean reward.

        It describes `actions` if given, and changes nothing. `rule=False` saves the time that it
        takes to put the present policy in words.
        """
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
            return explain(self._model, offer, self._costs_of(offer) if rule else None)

    def compact(self, keep: int = 0) -> None:
        with self._lock:
            self._model.compact(whole_number("keep", keep, 0))

    def _payoffs(self, contexts: Contexts, offer: Offer) -> Prediction:
        if not self._costs:
            return self._model.predict(contexts, offer, upside=True)
        costs = self._costs_of(offer)
        found = self._model.predict(contexts, offer, True, costs.max() - costs.min())
        return Prediction(found.mean - costs, found.sd)

    def _costs_of(self, offer: Offer) -> Floats:
        if self._costed[0] is not offer:
            amounts = np.array([*self._costs.values(), 0.0])
            self._costed = offer, amounts[ActionLookup(self._costs).indices(offer.ids)]
        return self._costed[1]

    def _explore(self, payoffs: Prediction) -> Floats:
        return upper_bound_probabilities(*payoffs, self._present_tuning(), self._min_exploration)

    def _draw_positions(self, contexts: Contexts, offer: Offer, k: int) -> tuple[Floats, Ints]:
        """The same in one compiled call."""
        mean, sd = self._payoffs(contexts, offer)
        drawn = np.empty((len(mean), k, mean.shape[1])), np.empty((len(mean), k), np.int64)
        rule = self._present_tuning(), self._min_exploration
        _rank_rows(mean, sd, *rule, self._seed, self._decided, *drawn)
        return drawn

    def _present_tuning(self) -> Tuning:
        if self._tuned_at != (taken_in := self._model.now - self._model.waiting):
            self._tuned_at, self._tuning = taken_in, self._tuned()
        return self._tuning

    def _tuned(self) -> Tuning:
        settings, leader = self.settings, self._model.leader
        # What is learned early is used for longest, so it is worth the most.
        age, typical = (leader.age + 100, leader.typical_sd) if leader else (100, 0.0)
        optimism = max(settings.optimism * (age / 5000) ** -0.2, settings.least_optimism)
        bold = min((settings.boldness / age) ** 0.5, 0.5)
        return typical, optimism, settings.widest, settings.softness, settings.catch_up, bold

    def untrained(self) -> Self:
        fresh = super().untrained()
        fresh.costs = self.costs
        return fresh

    def _options(self) -> State:
        return {"min_exploration": self._min_exploration}

    def _state(self) -> State:
        return {"costs": list(self._costs.items()), "model": self._model.state()}

    def _restore(self, state: State) -> None:
        self.costs = dict(state["costs"])
        self._model.restore(state["model"])
        self._tuned_at = -1


@kernel
def _rank_rows(
    mean: Floats, sd: Floats, tuning: Tuning, least: float, seed: int, first: int,
    probabilities: Floats, chosen: Ints,
) -> None:  # fmt: skip
    for position in range(chosen.shape[1]):
        among_left = upper_bound_probabilities(mean, sd, tuning, least)
        left = place_rows(among_left, mean, sd, position, seed, first, probabilities, chosen)
        mean, sd = left[0], left[1]
