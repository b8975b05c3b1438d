"""A reward model for each outcome, and the payoff that an objective makes of their predictions."""

import math
from typing import NamedTuple

import numpy as np

from regretless.core.actions import Offer
from regretless.core.arrays import Floats
from regretless.core.contexts import Contexts
from regretless.core.draw import Draw
from regretless.core.kernel import kernel
from regretless.core.model_file import State
from regretless.core.objective import Objective, PayoffTerms
from regretless.core.prediction import Prediction
from regretless.core.rewards import PLAIN
from regretless.features.entries import Entries
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.model import BayesModel, count_of


class OutcomeModel(NamedTuple):
    model: BayesModel
    factor: float  # it learns the outcome times this, so that more is better and its upside counts


class OutcomeModels:
    """An outcome that leaves the objective keeps its model, in case it comes back."""

    def __init__(self, settings: Hyperparameters) -> None:
        self._settings, self._by_name = settings, dict[str, OutcomeModel]()
        self.active: list[OutcomeModel] = []  # in the order of the objective's outcomes
        self.follow(Objective())

    @property
    def trained(self) -> list[str]:
        return [name for name, (model, _) in self._by_name.items() if model.now]

    def follow(self, objective: Objective) -> None:
        names, known = objective.outcomes, {name: self._by_name[name] for name in self.trained}
        if len(names) == len(known) == 1 and PLAIN in (*names, *known):
            known = dict(zip(names, known.values(), strict=True))  # the same reward, renamed
        for name, gain in zip(names, objective.typical_gains, strict=True):
            if name not in known:
                known[name] = OutcomeModel(BayesModel(self._settings), -1.0 if gain < 0 else 1.0)
        self._by_name, self.active = known, [known[name] for name in names]
        self._gains = objective.typical_gains

    @property
    def taken_in(self) -> int:
        """It changes whenever a prediction does."""
        count = 0
        for model, _ in self.active:
            count += model.now - model.waiting
        return count

    @property
    def maturity(self) -> tuple[float, float]:
        """The rounds behind the youngest posterior, and the usual sd of a payoff."""
        ages, sds = [], []
        for (model, factor), gain in zip(self.active, self._gains, strict=True):
            if gain and (leader := model.leader):
                ages.append(leader.age)
                sds.append(leader.typical_sd * gain / factor)
        return min(ages, default=0), math.hypot(*sds)

    def predict(self, contexts: Contexts, offer: Offer, outcome: int = 0) -> Prediction:
        model, factor = self.active[outcome]
        mean, sd = model.predict(contexts, offer)
        return Prediction(mean / factor, sd / abs(factor))

    def payoffs(
        self, contexts: Contexts | Entries, offer: Offer, terms: PayoffTerms, upside: bool = True
    ) -> Prediction:
        """With `upside` the sd is that of the upper tail. NaN while nothing tells actions apart."""
        payoffs, unknown = np.zeros((2, count_of(contexts), len(offer.ids))), []
        for (model, factor), gains in zip(self.active, terms.gains, strict=True):
            hint = 0.0 if model.leader or len(self.active) > 1 else _hint(gains / factor, terms)
            if not _add(*model.predict(contexts, offer, upside, hint), gains, factor, payoffs):
                unknown.append((model, gains / factor))
        mean, sd = payoffs[0], payoffs[1]
        for model, gains in unknown:  # it has never varied, so any other value is rare
            usual, plays = model.unvaried(offer)
            mean += gains * usual
            np.hypot(sd, gains * (abs(usual) or 1) / (plays + 1), out=sd)
        if len(unknown) == len(self.active) and (len(unknown) == 1 or not mean.any()):
            mean[:] = sd[:] = np.nan
        return tuple.__new__(Prediction, (mean - terms.costs, sd))

    def check(self, feedback: object) -> None:
        """No valid round is refused."""

    def learn(self, draw: Draw, outcomes: Floats) -> None:
        """From (rows, outcomes) amounts, NaN where not measured, or from a vector of rewards."""
        if outcomes.ndim == 1:
            model, factor = self.active[0]
            model.learn(draw, outcomes if factor == 1 else factor * outcomes + 0.0)
            return
        has_gaps = math.isnan(outcomes.sum())
        for (model, factor), amounts in zip(self.active, outcomes.T, strict=True):
            own = draw
            if has_gaps and len(rows := np.flatnonzero(~np.isnan(amounts))) < len(amounts):
                own, amounts = draw.take(rows), amounts[rows]
            if len(amounts):
                model.learn(own, amounts if factor == 1 else factor * amounts + 0.0)

    def compact(self, keep: int) -> None:
        for model, _ in self._by_name.values():
            model.compact(keep)

    def state(self) -> State:
        return {name: [model.state(), factor] for name, (model, factor) in self._by_name.items()}

    def restore(self, state: State) -> None:
        self._by_name = {}
        for name, (saved, factor) in state.items():
            self._by_name[name] = OutcomeModel(model := BayesModel(self._settings), factor)
            model.restore(saved)


def _hint(gains: Floats, terms: PayoffTerms) -> float:
    """How far the costs differ, in the reward's unit."""
    return float(np.ptp(terms.costs) / (np.abs(gains).max() or 1))


@kernel
def _add(mean: Floats, sd: Floats, gains: Floats, factor: float, payoffs: Floats) -> bool:
    """Add one outcome's part to the payoffs' means and sds, unless it is not known."""
    if mean.size and np.isnan(mean[0, 0]):
        return False
    for row in range(len(mean)):
        for action in range(mean.shape[1]):
            gain = gains[row % len(gains), action] / factor
            payoffs[0, row, action] += gain * mean[row, action]
            own, others = abs(gain * sd[row, action]), payoffs[1, row, action]
            payoffs[1, row, action] = math.hypot(own, others) if others else own
    return True
