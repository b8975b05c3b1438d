"""The second pass of an analysis: actions against each other, and policies against actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from regretless.analysis import verdict
from regretless.analysis.actions import ActionValues, between_actions
from regretless.analysis.breakdowns import GAIN, GainQuestions, Segments, measure_outcome
from regretless.analysis.personalizing import Policies, single_policy
from regretless.analysis.profit_curve import SHARES, CurveQuestions
from regretless.analysis.questions import Scorer, together
from regretless.analysis.request import AnalysisRequest
from regretless.analysis.training import Training
from regretless.evaluation.betting import Estimate
from regretless.evaluation.measurement import Measurement, relative_lift


@dataclass
class Comparisons:
    """Its estimates are of the reward that is maximized, whatever sign the user's has."""

    request: AnalysisRequest
    training: Training
    actions: ActionValues
    policies: Policies

    @cached_property
    def found(self) -> dict[Any, Measurement]:
        policies, best, control = self.policies, self.actions.best, self.request.control
        pairs = [(best, code) for code in self.actions.ranked[1:]]
        pairs += [(code, control) for code in self._treated if control is not None]
        tested = {kind: p for kind, p in policies.personalized.items() if policies.varies[kind]}
        tested[verdict.SINGLE_ACTION] = policies.single
        between = partial(between_actions, list(dict.fromkeys(pairs)))
        rivals = partial(self._scorer.against_rivals, tested, policies.rivals)
        parts = [between, rivals, self._curve, self._gain]
        return self.training.estimator.measure(partial(together, parts)).found

    @property
    def used(self) -> str:
        """The kind of policy that is handed over."""
        return self.policies.used or verdict.SINGLE_ACTION

    @cached_property
    def leads(self) -> dict[int, Estimate]:
        """The best action less each other. Any might have led, so all pairs are allowed for."""
        best, *others = self.actions.ranked
        alpha = self.request.alpha / (len(others) * (len(others) + 1) / 2)
        return {code: self.found[best, code].estimate(alpha) for code in others}

    @cached_property
    def losers(self) -> list[int]:
        return [
            code
            for code, lead in self.leads.items()
            if lead.low > 0 < self.found[self.actions.best, code].uncut
            and code not in self.actions.partial
        ]

    @cached_property
    def over_control(self) -> dict[int, Estimate]:
        control, alpha = self.request.control, self.request.alpha / len(self.leads)
        return {code: self.found[code, control].estimate(alpha) for code in self._treated}

    def relative_to_control(self, code: int) -> Estimate | None:
        values, control = self.actions.values, self.request.control
        assert control is not None
        alpha, sign = self.request.alpha / len(self.leads), self.request.log.objective.sign
        return relative_lift(self.found[code, control], values[code], values[control], alpha, sign)

    @property
    def between_leaders(self) -> Measurement:
        return self.found[self.actions.best, self.actions.ranked[1]]

    def over_rivals(self, kind: str) -> list[Measurement]:
        return [self.found[kind, code] for code in self.policies.rivals]

    def value(self, kind: str) -> Estimate:
        """Of a personalized policy. One that found nothing plays the best action."""
        found = self.found[kind if self.policies.varies[kind] else verdict.SINGLE_ACTION]
        return found.estimate(self.request.alpha)

    def lift(self, kind: str) -> Estimate:
        """Of a personalized policy, over the best single action."""
        if self.policies.varies[kind]:
            return verdict.lift_over_best(self.over_rivals(kind), self.request.alpha)
        return verdict.no_lift(self.between_leaders, self.request.alpha)

    def uncut_lift(self, kind: str) -> float:
        varies = self.policies.varies[kind]
        return min(each.uncut for each in self.over_rivals(kind)) if varies else 0.0

    @cached_property
    def verdict(self) -> str:
        kind, best = self.policies.used, self.actions.best
        if kind and self.lift(kind).low > 0 and self.uncut_lift(kind) > 0:
            return verdict.PERSONALIZE
        over_control = self.over_control.get(best)
        wins = (
            len(self.losers) == len(self.leads)
            or (
                over_control and over_control.low > 0 < self.found[best, self.request.control].uncut
            )
            or self.actions.beats_logger(best)
        )
        return verdict.SINGLE_ACTION if wins else verdict.INCONCLUSIVE

    def open_leads(self) -> list[Estimate]:
        """Those of which any one, if shown, would settle an inconclusive log."""
        best, kind = self.actions.best, self.policies.used
        over_logger = self.actions.lifts[best].estimate(
            self.request.alpha / len(self.actions.lifts)
        )
        leads = [over_logger, next(iter(self.leads.values())), self.over_control.get(best)]
        return [lead for lead in [*leads, kind and self.lift(kind)] if lead]

    def policy_over_control(self) -> Estimate | None:
        if self.request.control is None:
            return None
        if self.reference is None:  # the policy is the control
            return Estimate(0.0, 0.0, 0.0)
        return self.found[GAIN].estimate(self.request.alpha / self._picks)

    def curve(self) -> dict[float, Estimate]:
        if self._curve is None:
            return {}
        lifts = {s: self.found["curve", s].estimate(self.request.alpha) for s in SHARES}
        return {0.0: Estimate(0.0, 0.0, 0.0), **lifts}

    @cached_property
    def reference(self) -> int | None:
        """What segments and guardrails measure the policy against. None is the logger."""
        control, best = self.request.control, self.actions.best
        if self.policies.used:
            return best if control is None else control
        return control if control != best or self.policies.single.rationing else None

    def segments(self) -> dict[str, Estimate]:
        labels = self._gain.segments.labels if self._gain.segments else {}
        alpha = self.request.alpha / max(len(labels), 1) / self._picks
        return {label: self.found["segment", label].estimate(alpha) for label in labels}

    def effects(self, names: Sequence[str]) -> dict[str, Estimate]:
        """The policy's, on those outcomes or columns."""
        measure = partial(
            measure_outcome, self.training.estimator, replace(self._gain, segments=None)
        )
        return {n: measure(n).found[GAIN].estimate(self.request.alpha / len(names)) for n in names}

    @property
    def _picks(self) -> int:
        """A single action is measured on the rows that picked it, so the others are allowed for."""
        return 1 if self.policies.used else len(self.leads)

    @property
    def _treated(self) -> list[int]:
        control = self.request.control
        return [] if control is None else [code for code in self.actions.ranked if code != control]

    @cached_property
    def _scorer(self) -> Scorer:
        playable = np.isin(np.arange(len(self.request.caps)), self.policies.playable).astype(float)
        bins = list(self.training.estimator.predictor.bins)
        return Scorer(bins, playable, self.training.held_out_from)

    @cached_property
    def _curve(self) -> CurveQuestions | None:
        model, untreated = self.training.estimator.predictor.model, self.request.untreated
        offers_change = self.request.log.summary.offered is not None
        if not model or untreated is None or self.policies.playable == [untreated] or offers_change:
            return None
        models = model.effects[-1:] if self.training.held_out_from else model.effects[:-1]
        return CurveQuestions(self._scorer, untreated, models, self.policies.codes)

    @cached_property
    def _gain(self) -> GainQuestions:
        request, against = self.request, None
        if self.reference is not None:
            against = single_policy(request, self.actions, self.reference, request.control is None)
        segments = None if request.by is None else Segments.of(request.by, self.training.examples)
        return GainQuestions(self._scorer, self.policies.best_guess, against, segments)
