"""A model of each outcome, and the payoff that an objective makes of their predictions."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regretless.core.actions import Offer
from regretless.core.arrays import Floats
from regretless.core.contexts import Contexts
from regretless.core.draw import Draw
from regretless.core.errors import listed
from regretless.core.model_file import State
from regretless.core.objective import Objective, PayoffTerms
from regretless.core.prediction import Prediction
from regretless.core.rewards import PLAIN
from regretless.core.state import Stored, stored_as
from regretless.features.entries import Entries, entries_of
from regretless.models.bayes.forecast import add_side, expand_entries
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.model import BayesModel
from regretless.models.bayes.outcome import Outcome
from regretless.models.bayes.rounds import AMOUNTS, END, SLOT, START

ROWS_AT_ONCE = 1024


class Maturity(NamedTuple):
    """What the exploring has to know of the model."""

    age: float  # the decisions since all last changed
    typical_sd: float  # of the payoffs lately played
    weights: float  # how many the rounds are measuring
    doubt: float  # the share of decisions to spread evenly, as nothing else would find a change


class OutcomeModels(Stored):
    """They share one model's rounds and features. One that leaves the objective may come back."""

    _stored = stored_as("model", "names")

    def __init__(self, settings: Hyperparameters) -> None:
        self._settings, self.model, self.names = settings, BayesModel(settings), list[str]()
        self.active: list[Outcome] = []  # in the order of the objective's outcomes
        self._gains: list[float] = []

    def follow(self, objective: Objective) -> None:
        names, model = objective.outcomes, self.model
        if not model.now:
            self.model, self.names = BayesModel(self._settings), []
            self.model.wait, model = model.wait, self.model
        elif len(names) == len(self.names) == 1 and PLAIN in (*names, *self.names):
            self.names = list(names)  # the same reward, renamed
        elif not set(names) & set(self.names):
            warnings.warn(
                f"What was learned of {_named(self.names)} says nothing of {_named(names)}, "
                "so learning starts afresh.",
                stacklevel=5,
            )
        for name in names:
            if name not in self.names:
                self.names.append(name)
                model.new_outcome()
        self.active = [model.outcomes[self.names.index(name)] for name in names]
        self._gains = objective.typical_gains
        for outcome, gain in zip(self.active, self._gains, strict=True):
            outcome.better = 1.0 if gain > 0 else -1.0  # one that has no worth is only limited
        model.listen_for(self.active)
        model.make_room()

    @property
    def taken_in(self) -> int:
        """It changes whenever a prediction does."""
        return self.model.taken_in

    @property
    def maturity(self) -> Maturity:
        model, settings = self.model, self._settings
        counting = [(o, g) for o, g in zip(self.active, self._gains, strict=True) if g and o.sides]
        sds = [sd * g for o, g in counting for side in o.sides for sd in side.typical_sds]
        typical, ages, weights, doubt = math.hypot(*sds), [], 0.0, 0.0
        for outcome, _ in counting:
            for main in outcome.regressions[:1]:
                age = self.taken_in - main.changes.start
                ages.append(age / self.taken_in * min(model.decisions, outcome.rounds))
                weights = max(weights, main.leverage * age * outcome.rounds / model.decisions)
            if not outcome.sides[0].sign:  # quiet amounts say nothing of rare large ones
                doubt = max(doubt, settings.tail_search / math.sqrt(outcome.rounds + 100))
        for regression, sd in zip(
            [r for o, _ in counting for r in o.regressions], sds, strict=True
        ):
            importance = min(2 * (sd / typical if typical else 1) ** 2, 1)
            doubt = max(doubt, settings.doubt_share * importance * regression.changes.doubt)
        return Maturity(min(ages, default=0), typical, weights, doubt)

    def unvaried(self, offer: Offer, outcome: int = 0) -> tuple[float, Floats]:
        """While `predict` gives NaN: the amount so far, and each action's rounds."""
        constants = self.active[outcome].constants
        plays = constants.plays[self.model.action_index.slots(offer)]
        return float(constants.values[constants.plays.argmax()]), plays

    def predict(self, contexts: Contexts | Entries, offer: Offer, outcome: int = 0) -> Prediction:
        """Of all that comes within the wait."""
        if not self.active[outcome].sides:
            return self._constant(self.active[outcome], count_of(contexts), offer, 0.0)
        gains = np.zeros((len(self.active), 1, len(offer)))
        gains[outcome] = 1
        return tuple.__new__(Prediction, self._summed(contexts, offer, gains, 0.0, outcome))

    def payoffs(
        self, contexts: Contexts | Entries, offer: Offer, terms: PayoffTerms, upside: bool = True
    ) -> Prediction:
        """With `upside` the sd is that of the upper tail. NaN while nothing tells actions apart."""
        mean, sd = self._summed(contexts, offer, terms.gains, upside * self._settings.reach)
        unknown = 0
        for at, outcome in enumerate(self.active):
            if not outcome.sides:
                gains = terms.gains[at]
                hint = np.ptp(terms.costs) / (np.abs(gains).max() or 1) * (len(self.active) == 1)
                amounts, errors = self._constant(outcome, 1, offer, hint)
                if math.isnan(amounts[0, 0]):  # it has never varied, so any other value is rare
                    usual, plays = self.unvaried(offer, at)
                    amounts, errors, unknown = usual, (abs(usual) or 1) / (plays + 1), unknown + 1  # type: ignore[assignment]
                mean += gains * amounts
                np.hypot(sd, gains * errors, out=sd)
        if unknown == len(self.active) and (unknown == 1 or not mean.any()):
            mean[:] = sd[:] = np.nan
        mean -= terms.costs
        return tuple.__new__(Prediction, (mean, sd))

    def arrived(self, draw: Draw, outcome: int = 0) -> Floats:
        """The share of an outcome that is expected within each row's stretch of the wait."""
        table = np.zeros((len(draw.chosen), AMOUNTS))
        table[:, START : END + 1] = (0, math.inf) if draw.during is None else draw.during
        table[:, SLOT] = slots = self.model.action_index.slots(draw.offer)[draw.chosen]
        for regression in self.active[outcome].regressions[:1]:
            if regression.delays:
                return regression.delays.shares(table) / regression.delays.totals(slots)[0]  # type: ignore[no-any-return]
        return np.asarray(table[:, START] == 0, float)

    def check(self, feedback: object) -> None:
        """No valid round is refused."""

    def learn(self, draw: Draw, amounts: Floats) -> None:
        """From (rows, outcomes) amounts, NaN where not measured, or from a vector of rewards."""
        if amounts.ndim > 1 and math.isnan(amounts.sum()):
            rows = np.flatnonzero(~np.isnan(amounts).all(axis=1))
            draw, amounts = draw.take(rows), amounts[rows]
        if len(amounts):
            self.model.learn(draw, amounts)

    def restore(self, state: State) -> None:
        wait, self.model = self.model.wait, BayesModel(self._settings)
        super().restore(state)
        self.model.wait = wait

    def _constant(self, outcome: Outcome, rows: int, offer: Offer, hint: float) -> Prediction:
        slots = self.model.action_index.slots(offer)
        return outcome.constants.predict(rows, slots, hint, outcome.better)

    def _summed(
        self, contexts: Contexts | Entries, offer: Offer, gains: Floats, reach: float,
        only: int | None = None,
    ) -> Any:  # fmt: skip
        """The means and sds of what the outcomes that have varied add up to."""
        model, count = self.model, count_of(contexts)
        if count > ROWS_AT_ONCE:
            parts = []
            for rows in np.split(np.arange(count), range(ROWS_AT_ONCE, count, ROWS_AT_ONCE)):
                own = gains.take(rows, axis=1) if gains.shape[1] > 1 else gains
                parts.append(self._summed(contexts.take(rows), offer, own, reach, only))
            return tuple(map(np.concatenate, zip(*parts, strict=True)))
        payoffs, expanded = np.zeros((2, count, len(offer.ids))), None
        for at, outcome in enumerate(self.active):
            for side in model.forecast(outcome, offer) if only in (None, at) else ():
                if expanded is None:
                    entries = (
                        contexts[:2] if isinstance(contexts, Entries) else entries_of(contexts)
                    )
                    expanded = expand_entries(*entries, model.reader)
                add_side(expanded, side, gains[at], reach, payoffs)
        return payoffs[0], payoffs[1]


def _named(names: Sequence[str]) -> str:
    return listed(names) if any(names) else "a plain reward"


def count_of(rows: Contexts | Entries) -> int:
    return len(rows.starts) - 1 if isinstance(rows, Entries) else len(rows)
