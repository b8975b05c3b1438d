"""The default learner."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.draw import UNMARKED, Draw
from regretless.core.errors import InputError
from regretless.core.kernel import held, kernel
from regretless.core.learner import Feedback
from regretless.core.model_file import State
from regretless.core.objective import Costs, Objective, PayoffTerms, Worth
from regretless.core.options import number, whole_number
from regretless.core.prediction import Prediction
from regretless.core.rewards import place_of
from regretless.core.sampling import pick_rows
from regretless.core.state import stored_as
from regretless.exploration.optimism import Tuning, follow_upper_bounds
from regretless.features.entries import cells_of, make_entries
from regretless.learners.explaining import explain
from regretless.learners.explanation import Explanation
from regretless.learners.limited import LimitedLearner
from regretless.learners.model_based import place_rows
from regretless.models.bayes.delays import MAX_WAIT
from regretless.models.bayes.forecast import add_side, expand_entries
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.outcomes import ROWS_AT_ONCE, OutcomeModels

_NO_DRAWS = np.empty(0, np.int64)


class _PartOfObjective:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, bandit: "Bandit | None", owner: type) -> Any:
        part = bandit and getattr(bandit.objective, self._name)
        return MappingProxyType(deepcopy(part)) if isinstance(part, dict) else part

    def __set__(self, bandit: "Bandit", part: Any) -> None:
        with bandit._lock:
            changes = {self._name: part}
            if self._name == "worth" and part:
                changes["margin"] = 1.0  # the worth takes its place
            objective = replace(bandit.objective, **changes)
            objective.warn_of_mismatches(bandit.actions, 3)
            bandit.objective = objective


class Bandit(LimitedLearner):
    """Learns from raw columns and rewards in any unit, with nothing to tune.

    It uses the context as far as the evidence says that it pays, shares what it learns through
    the actions' features, and forgets when the world changes.

    It maximizes the outcomes' `worth` less the `costs`. With no `worth` there is one plain reward,
    of which a unit is worth `margin`, and lower is better if `minimize` is true. A `budget`
    holds the costs to an amount `per_decision`, `per_hour` or `per_day`, and `guardrails` hold
    outcomes' means. Each can be assigned later: that acts at once, and keeps what was learned.
    `min_exploration` is the share of each decision's probability that is spread evenly over the
    actions on offer. Raise it to make the logs better for evaluating other policies.
    `wait_seconds` is how long after a decision its outcomes count, if they come in stretches.
    """

    name = "bandit"
    uses_action_features = learns_early = True
    # A subclass may vary them, for an ablation.
    settings: ClassVar[Hyperparameters] = Hyperparameters()
    _stored_options = stored_as("min_exploration", "wait_seconds")
    _plan: tuple[Any, ...]

    worth, costs, margin, minimize, budget, guardrails = (_PartOfObjective() for _ in range(6))

    def __init__(
        self,
        actions: Actions,
        *,
        worth: Worth | None = None,
        costs: Costs | None = None,
        margin: float = 1.0,
        minimize: bool = False,
        budget: Mapping[str, float] | None = None,
        guardrails: Mapping[str, float] | None = None,
        min_exploration: float = 0.001,
        wait_seconds: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(actions, seed=seed)
        self.min_exploration, self._model = min_exploration, OutcomeModels(self.settings)
        self.wait_seconds = wait_seconds
        self._follow(Objective(worth, costs, margin, minimize, budget, guardrails))  # type: ignore[arg-type]
        self._objective.warn_of_mismatches(self._offer.ids, 3)

    @property
    def min_exploration(self) -> float:
        return self._min_exploration

    @min_exploration.setter
    def min_exploration(self, share: float) -> None:
        self._min_exploration = number("min_exploration", share, 1e-9, 1)
        self._plan = ()

    @property
    def wait_seconds(self) -> float | None:
        return self._model.model.wait

    @wait_seconds.setter
    def wait_seconds(self, seconds: float | None) -> None:
        wait = (
            None if seconds is None else number("wait_seconds", seconds, 0, MAX_WAIT, strict=True)
        )
        with self._lock:
            self._model.model.wait = wait

    def predict(
        self, contexts: Any, actions: Actions | None = None, *, outcome: str | None = None
    ) -> Prediction:
        """Each action's expected reward in each row, and the standard deviation of that estimate.

        Both are (rows, actions) arrays, ordered as `probabilities` is. With named outcomes they are
        those of the `outcome` given, or else of what all are worth before any cost. They are NaN
        until something has been learned.
        """
        with self._lock:
            (batch, offer, order), objective = self._query(contexts, actions), self._objective
            if outcome is None and objective.worth:
                gross = objective.gross_terms(offer.ids)
                mean, sd = self._model.payoffs(batch, offer, gross, upside=False)
            else:
                at = 0 if outcome is None else place_of(outcome, objective.outcomes)
                mean, sd = self._model.predict(batch, offer, at)
                usual, plays = self._model.unvaried(offer, at)
                if plays.any() and np.isnan(mean).all():  # it has never varied
                    mean[:], sd[:] = usual, (abs(usual) or 1) / (plays + 1)
        return Prediction(mean[:, order], sd[:, order])

    def explain(self, actions: Actions | None = None, *, rule: bool = True) -> Explanation:
        """Whether the context matters so far, which columns do, and each action's mean reward.

        It describes `actions` if given, and changes nothing. `rule=False` saves the time that it
        takes to put the present policy in words.
        """
        with self._lock:
            offer = self._offer if actions is None else self._offer_of(actions)
            return explain(self._model, offer, self._objective, rule, actions is None)

    def compact(self, keep: int = 0) -> None:
        with self._lock:
            self._model.model.compact(whole_number("keep", keep, 0))

    def _check(self, feedback: Sequence[Feedback]) -> None:
        for draw, _ in feedback:
            if draw.during is None:
                continue
            wait = self.wait_seconds or MAX_WAIT
            if (end := draw.during[:, 1].max()) > wait * (1 + 1e-9):
                raise InputError(
                    f"during ends {end:g} seconds after the decision, but only what comes within "
                    f"wait_seconds={wait:g} counts."
                )

    def _follow(self, objective: Objective) -> None:
        self._model.follow(objective)
        super()._follow(objective)
        self._tuned_at, self._tuning = -1, self._tuned()
        self._terms: tuple[Objective, Offer, PayoffTerms] | None = None
        self._plan = ()

    def _terms_of(self, offer: Offer) -> PayoffTerms:
        objective, known = self._objective, self._terms
        if known is None or known[0] is not objective or known[1] is not offer:
            known = self._terms = objective, offer, objective.terms(offer.ids)
        return known[2]

    def _plan_for(self, offer: Offer, rows: int) -> Any:
        """What `_play_rows` takes, if the payoff has just one part. It holds until an update."""
        model, objective, plan = self._model.model, self._objective, self._plan
        outcome, *others = self._model.active
        if others or len(outcome.sides) != 1 or rows > ROWS_AT_ONCE:
            return None
        (side,), reader = model.forecast(outcome, offer), model.reader
        if not plan or plan[0] is not side or plan[1] is not reader or plan[2] is not objective:
            gains, costs = self._terms_of(offer)
            rule = self.settings.reach, self._present_tuning(), self._min_exploration
            plan = self._plan = side, reader, objective, held((side, reader, gains[0], costs, rule))
        return plan[3]

    def _draw(self, contexts: Contexts, offer: Offer) -> Draw:
        rows, first = len(contexts), self._decided
        if self._objective.limits or (plan := self._plan_for(offer, rows)) is None:
            return super()._draw(contexts, offer)
        probabilities, chosen = np.empty((rows, len(offer.ids))), np.empty(rows, np.int64)
        _play_rows(cells_of(contexts), plan, self._seed, first, probabilities, chosen)
        self._decided = first + rows
        return tuple.__new__(Draw, (contexts, offer, probabilities, chosen, first, *UNMARKED))

    def _payoffs(self, contexts: Contexts, offer: Offer) -> Prediction:
        if (plan := self._plan_for(offer, rows := len(contexts))) is None:
            return self._model.payoffs(contexts, offer, self._terms_of(offer))
        payoffs = np.empty((2 * rows, len(offer.ids)))
        _play_rows(cells_of(contexts), plan, 0, 0, payoffs, _NO_DRAWS)
        return tuple.__new__(Prediction, (payoffs[:rows], payoffs[rows:]))

    def _explore(self, payoffs: Prediction) -> Floats:
        probabilities = np.empty(payoffs.mean.shape)
        follow_upper_bounds(*payoffs, self._present_tuning(), self._min_exploration, probabilities)
        return probabilities

    def _draw_positions(self, contexts: Contexts, offer: Offer, k: int) -> tuple[Floats, Ints]:
        """The same in one compiled call."""
        self._refuse_limited_ranking()
        mean, sd = self._payoffs(contexts, offer)
        drawn = np.empty((len(mean), k, mean.shape[1])), np.empty((len(mean), k), np.int64)
        rule = self._present_tuning(), self._min_exploration
        _rank_rows(mean, sd, *rule, self._seed, self._decided, *drawn)
        return drawn

    def _present_tuning(self) -> Floats:
        if self._tuned_at != (taken_in := self._model.taken_in):
            self._tuned_at, self._tuning = taken_in, self._tuned()
        return self._tuning

    def _tuned(self) -> Floats:
        settings, (age, typical, weights, doubt) = self.settings, self._model.maturity
        # What is learned early is used for longest, so it is worth the most.
        age += 100
        optimism = max(settings.optimism * (age / 5000) ** -0.2, settings.least_optimism)
        bold = min((settings.boldness / age) ** 0.5, 0.5)
        # Varied contexts explore by themselves (Bastani et al., 2021).
        sameness = 1 / (1 + (weights / settings.variety) ** 2)
        rates = settings.persistence * sameness, settings.catch_up
        shares = bold, settings.hedge * sameness, doubt
        return np.array(
            Tuning(typical, optimism, *rates, settings.widest, settings.softness, *shares)
        )

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._follow(self._objective)

    def __getstate__(self) -> State:
        return super().__getstate__() | {"_plan": ()}


@kernel
def _play_rows(cells: Any, plan: Any, seed: int, first: int, out: Floats, chosen: Ints) -> None:
    """All in one call, since arrays are slow to pass in and out of kernels.

    `out` takes the probabilities or, if there is no room for any `chosen`, the means and then sds.
    """
    side, reader, gains, costs, (reach, tuning, least) = plan.value
    starts, items = make_entries(*cells)
    rows, actions = len(starts) - 1, out.shape[1]
    payoffs = np.zeros((2, rows, actions))
    add_side(expand_entries(starts, items, reader), side, gains, reach, payoffs)
    for row in range(rows):
        for action in range(actions):
            payoffs[0, row, action] -= costs[row if len(costs) > 1 else 0, action]
            if not len(chosen):
                out[row, action] = payoffs[0, row, action]
                out[rows + row, action] = payoffs[1, row, action]
    if len(chosen):
        follow_upper_bounds(payoffs[0], payoffs[1], tuning, least, out)
        pick_rows(out, seed, first, chosen)


@kernel
def _rank_rows(
    mean: Floats, sd: Floats, tuning: Floats, least: float, seed: int, first: int,
    probabilities: Floats, chosen: Ints,
) -> None:  # fmt: skip
    for position in range(chosen.shape[1]):
        among_left = np.empty(mean.shape)
        follow_upper_bounds(mean, sd, tuning, least, among_left)
        left = place_rows(among_left, mean, sd, position, seed, first, probabilities, chosen)
        mean, sd = left[0], left[1]
