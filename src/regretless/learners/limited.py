"""Deciding within a budget and guardrails, for a learner that predicts each outcome."""

import warnings
from time import time as clock
from typing import NamedTuple

import numpy as np

from regretless.core.actions import Actions, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.draw import Draw
from regretless.core.errors import InputError
from regretless.core.model_file import State
from regretless.core.objective import Costs, Objective
from regretless.core.outlook import Demand, Outlook, soft_bounds
from regretless.core.pacing import Pacer
from regretless.core.prediction import Prediction
from regretless.core.ranking import Ranker
from regretless.core.sampling import pick_rows
from regretless.core.state import stored_as
from regretless.core.usage import LimitStatus
from regretless.learners.model_based import ModelBasedLearner
from regretless.models.outcomes import OutcomeModels

_DOUBT = 1.0  # the most that a price adds to an sd, in units of a row's range of payoffs


class LimitedLearner(ModelBasedLearner):
    weighs_costs = True
    _stored = stored_as("pacer")
    _model: OutcomeModels
    _min_exploration: float

    def __init__(self, actions: Actions, *, seed: int | None = None) -> None:
        super().__init__(actions, seed=seed)
        self.pacer = Pacer()
        self._known: tuple[Objective, Offer, _LimitTerms] | None = None

    def limits(self) -> list[LimitStatus]:
        """For the budget and each guardrail: what is used, and what more of it would earn."""
        with self._lock:
            pacer = self.pacer
            return [pacer.usage.status(limit, pacer.time) for limit in self._objective.limits]

    def outlook(
        self, contexts: Contexts, offer: Offer, prices: Floats | None, costs: Costs | None = None
    ) -> Outlook:
        """For those who keep to its limits with a pacer of their own, whose `prices` these are."""
        batch, offer, order = self._query(contexts, offer)
        with self._costing(costs, offer, len(batch)):
            outlook = self._forecast(batch, offer).at(prices)
        by_action = ("probabilities", "scores", "uses", "awaited")
        return outlook._replace(**{name: getattr(outlook, name)[..., order] for name in by_action})

    def _follow(self, objective: Objective) -> None:
        if objective != self._objective:
            self.pacer.restart()
        self.pacer.follow(objective.limits)
        self._objective = self._standing = objective

    def _forecast(self, contexts: Contexts, offer: Offer) -> "_Forecast":
        payoffs, errors = self._payoffs(contexts, offer), []
        gains, amounts, usual, uses, limited = self._terms_for(offer)
        awaited, doubt = np.zeros(uses.shape), 0.0
        for outcome in limited:
            mean, sd = self._model.predict(contexts, offer, outcome)
            if np.isnan(mean).any():  # it has never varied, and any decision may yet bring one
                always, plays = self._model.unvaried(offer, outcome)
                if 0 < self._model.model.oldest < (self._model.model.wait or 0):
                    plays = 0 * plays  # no wait is over, so it may only be slow
                # No choice can lower it yet, so it must not run up a debt against its guardrail.
                most = abs(
                    self._objective.guardrails.get(self._objective.outcomes[outcome], np.inf)
                )
                sd = np.full(mean.shape, min((abs(always) or 1) / (np.sum(plays) + 1), most))
                mean = sd + always
            doubt = max(doubt, min(2 * sd.sum() / (abs(mean).sum() or 1), 1))
            uses = uses + amounts[:, outcome] * mean
            awaited = awaited + usual[:, outcome] * mean
            errors.append(np.concatenate([gains[None, outcome] * sd, amounts[:, outcome] * sd]))
        outlook = Outlook(self._explore(payoffs), *payoffs, self._min_exploration, uses, awaited)
        return _Forecast(outlook._replace(certainty=1 - doubt), errors)

    def _terms_for(self, offer: Offer) -> "_LimitTerms":
        objective, known = self._objective, self._known
        if known is None or known[0] is not objective or known[1] is not offer:
            amounts, certain = objective.uses(offer.ids)
            usual = amounts if objective is self._standing else self._standing.uses(offer.ids)[0]
            limited = np.flatnonzero(amounts.any(axis=(0, 2, 3)) | usual.any(axis=(0, 2, 3)))
            gains = objective.terms(offer.ids).gains
            terms = _LimitTerms(gains, amounts, usual, certain, limited.tolist())
            known = self._known = objective, offer, terms
        return known[2]

    def _probabilities(self, contexts: Contexts, offer: Offer) -> Floats:
        if not self._objective.limits:
            return super()._probabilities(contexts, offer)
        return self.pacer.probabilities(self._forecast(contexts, offer).at(self.pacer.prices))

    def _draw(self, contexts: Contexts, offer: Offer) -> Draw:
        if not self._objective.limits:
            return super()._draw(contexts, offer)
        return self._draw_at(contexts, offer, None)

    def _draw_at(self, contexts: Contexts, offer: Offer, times: Floats | None) -> Draw:
        """Prices change at the same decisions however those are split into calls."""
        if not (limits := self._objective.limits):
            return super()._draw_at(contexts, offer, times)
        rows, pacer, first = len(contexts), self.pacer, self._decided
        if times is None and any(limit.seconds for limit in limits):
            times = np.full(rows, clock())
        moments = np.zeros(rows) if times is None else times
        forecast, done, known = self._forecast(contexts, offer), 0, dict(pacer.usage.prices)
        probabilities, chosen = np.empty((rows, len(offer))), np.empty(rows, np.int64)
        while done < rows:
            block = slice(done, done + pacer.reprice(moments[done]))
            outlook = forecast.take(block).at(pacer.prices)
            probabilities[block] = pacer.probabilities(outlook)
            pick_rows(probabilities[block], self._seed, first + done, chosen[block])
            made = pacer.rows_unchanged(outlook, chosen[block], moments[block])
            outlook, block = outlook.take(slice(made)), slice(done, done + made)
            pacer.observe(Demand.of(outlook))
            pacer.charge(outlook.used_by(chosen[block]), moments[block])
            done += made
        self._decided += rows
        if pacer.usage.prices != known:
            self._warn_of_unreachable(known)
        return Draw(contexts, offer, probabilities, chosen, first, times=times)

    def _warn_of_unreachable(self, known: State) -> None:
        for limit, status in zip(self._objective.limits, self.limits(), strict=True):
            if not status.reachable and known.get(limit.key, (0, True))[1]:
                warnings.warn(
                    f"No policy can keep the {limit.key} within {limit.most:g}, so the nearest "
                    "is used.",
                    stacklevel=4,
                )

    def _ranker(self, contexts: Contexts, offer: Offer) -> Ranker:
        self._refuse_limited_ranking()
        return super()._ranker(contexts, offer)

    def _refuse_limited_ranking(self) -> None:
        if self._objective.limits:
            raise InputError("A budget or a guardrail holds single decisions, and not rankings.")

    def _learn(self, draw: Draw, rewards: Floats) -> None:
        if self._objective.limits:
            self._settle(draw, rewards.reshape(len(rewards), -1))
        self._model.learn(draw, rewards)

    def _settle(self, draw: Draw, outcomes: Floats) -> None:
        """What these decisions' outcomes used takes the place of what they were expected to."""
        times = np.full(len(outcomes), self.pacer.time) if draw.times is None else draw.times
        amounts = self._terms_for(draw.offer).amounts[:, :, 0, draw.chosen]
        for limit, each in zip(self._objective.limits, amounts, strict=True):
            used = np.where(each == 0, 0, each * outcomes.T).sum(axis=0)
            shares = self._model.arrived(draw, int(np.abs(each).sum(axis=1).argmax()))
            self.pacer.usage.settle(limit, np.nan_to_num(used), shares * ~np.isnan(used), times)


class _LimitTerms(NamedTuple):
    gains: Floats
    amounts: Floats
    usual: Floats  # the amounts at which outcomes settle, since a call's own are forgotten by then
    certain: Floats
    limited: list[int]  # the outcomes that use some limit


class _Forecast(NamedTuple):
    """An outlook whose scores are still the payoffs' means, and its temperatures their sds."""

    outlook: Outlook
    errors: list[Floats]  # for each limited outcome: what its sd adds to the payoff and to each use

    def take(self, rows: Ints | slice) -> "_Forecast":
        return _Forecast(self.outlook.take(rows), [each[:, rows] for each in self.errors])

    def at(self, prices: Floats | None) -> Outlook:
        """Doubt about a use is worth as much exploring as doubt about the payoff that it costs."""
        _, mean, sd, *_ = self.outlook
        variance = sd**2
        if prices is not None and self.errors:
            # Bounded, or a higher price would bring more exploring, and that a higher price.
            most = _DOUBT * (np.ptp(mean, axis=1) + sd.mean(axis=1))[:, None]
            for each in self.errors:
                priced = np.tensordot(prices[: len(each) - 1], each[1:], 1)
                priced *= np.minimum(most / (np.abs(priced).max(axis=1, keepdims=True) + 1e-300), 1)
                variance = np.maximum(variance - each[0] ** 2, 0) + (each[0] - priced) ** 2
        scores, temperatures = soft_bounds(Prediction(mean, np.sqrt(variance)))
        return self.outlook._replace(scores=scores, temperatures=temperatures)
