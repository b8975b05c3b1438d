"""The second pass of an analysis: actions against each other, and policies against actions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from regretless.analysis import verdict
from regretless.analysis.actions import ActionValues, between_actions
from regretless.analysis.breakdowns import GAIN, GainQuestions, Segments, measure_amounts
from regretless.analysis.differences import Difference, difference
from regretless.analysis.over_time import Change, TimeBins, find_change
from regretless.analysis.personalizing import Policies, single_policy
from regretless.analysis.profit_curve import SHARES, CurveQuestions
from regretless.analysis.questions import Scorer, together
from regretless.analysis.request import AnalysisRequest
from regretless.analysis.training import Training
from regretless.core.arrays import Floats
from regretless.evaluation.betting import Estimate
from regretless.evaluation.estimator import Answers
from regretless.evaluation.measurement import Measurement, relative_lift
from regretless.logs.rows import Rows
from regretless.policies.scoring import ScoringPolicy

_ACTIONS_SHOWN = 12  # with their means of each outcome


@dataclass
class Comparisons:
    """Its estimates are of the payoff, whatever sign the user's have. Each pair of things that are
    compared gets one interval, wherever it is shown."""

    request: AnalysisRequest
    training: Training
    actions: ActionValues
    policies: Policies
    time_bins: TimeBins | None  # None if the log has no time, or has been looked at over time
    stretches: int  # of the log, among which the rows that count were picked

    @cached_property
    def measured(self) -> dict[Any, Any]:
        policies, best, control = self.policies, self.actions.best, self.request.control
        pairs = [(best, code) for code in self.actions.ranked[1:]]
        pairs += [(c, control) for c in self.actions.ranked if control not in (c, None)]
        rule = None if policies.rule is policies.best_guess else policies.rule
        parts = [
            partial(between_actions, list(dict.fromkeys(pairs))),
            partial(self._scorer.against_rivals, policies.personalized, policies.rivals),
            replace(
                self._gain,
                rule=rule,
                segments=self._segments,
                time_bins=self.time_bins,
                outlier=self.actions.outlier,
            ),
            self.time_bins and partial(self.time_bins.between_actions, self._watched),
            self._curve,
        ]
        return self.training.estimator.measure(partial(together, parts)).found

    @cached_property
    def leads(self) -> dict[int, Difference]:
        """The best action less each that it can be compared with. Any might have led, so all pairs
        are allowed for, but the control was named in advance."""
        best, control, over = self.actions.best, self.request.control, self.over_control
        leads = {}
        for code in self._comparable(best):
            if control in (best, code):
                leads[code] = over[code].times(-1) if control == best else over[best]
            else:
                leads[code] = self._difference(self.measured[best, code].estimate, self._pairs)
        return leads

    @cached_property
    def losers(self) -> list[int]:
        return [code for code in self.leads if self._beats(code)]

    @cached_property
    def over_control(self) -> dict[int, Difference]:
        control = self.request.control
        return {
            code: self._difference(self.measured[code, control].estimate, self._others)
            for code in ([] if control is None else self._comparable(control))
        }

    def relative_to_control(self, code: int) -> Estimate | None:
        pair = code, self.request.control
        levels = (self.measured.get((pair, c)) or self.actions.values[c] for c in pair)  # type: ignore[index]
        return self._relative(self.measured[pair], *levels, among=self._others)

    @property
    def between_leaders(self) -> Measurement:
        runner_up = next(iter(self.leads), self.actions.ranked[1])
        return self.measured[self.actions.best, runner_up]  # type: ignore[no-any-return]

    def over_rivals(self, kind: str) -> list[Measurement]:
        return [self.measured[kind, code] for code in self.policies.rivals]

    @cached_property
    def lifts(self) -> dict[str, Difference]:
        """Of each personalized policy, over the best single action."""
        return {
            kind: self._difference(partial(verdict.lift_over_best, self.over_rivals(kind)))
            if policy.bins
            else Difference(*verdict.no_lift(self.between_leaders, self.request.alpha))
            for kind, policy in self.policies.personalized.items()
        }

    def uncut_lift(self, kind: str) -> float:
        varies = self.policies.personalized[kind].bins
        return min(each.uncut for each in self.over_rivals(kind)) if varies else 0.0

    @cached_property
    def verdict(self) -> str:
        kind, control = self.policies.used, self.request.control
        if kind and self.lifts[kind].low > 0 and self.uncut_lift(kind) > 0:
            return verdict.PERSONALIZE
        wins = len(self.losers) == self._others or control in self.losers
        beats_mix = self._others > 1 and self.actions.beats_logger(self.actions.best)
        return verdict.SINGLE_ACTION if wins or beats_mix else verdict.INCONCLUSIVE

    def open_leads(self) -> list[Estimate]:
        """Those of which any one, if shown, would settle an inconclusive log."""
        best, kind, alpha = self.actions.best, self.policies.used, self.request.alpha
        over_logger = self.actions.lifts[best].estimate(alpha / len(self.actions.lifts))
        leads = [over_logger, next(iter(self.leads.values()), None), self.over_control.get(best)]
        return [lead for lead in [*leads, kind and self.lifts[kind]] if lead]

    def curve(self) -> dict[float, Estimate]:
        if self._curve is None:
            return {}
        lifts = {s: self.measured["curve", s].estimate(self.request.alpha) for s in SHARES}
        return {0.0: Estimate(0.0, 0.0, 0.0), **lifts}

    @cached_property
    def reference(self) -> int | None:
        """What the policy's gain is measured against. None is the logger."""
        control, (best, second, *more) = self.request.control, self.actions.ranked
        if self.policies.used:
            return best if control is None else control
        chances = self.policies.single.probabilities([{}])[0]
        offered = self.training.examples.on_offer()
        if (
            control is not None
            and chances[control] < 1
            and offered[offered[:, best], control].any()
        ):
            return control
        return None if more else best if chances[second] == 1 else second

    def gain(self, policy: ScoringPolicy) -> Difference:
        """Of the best guess, or of the short rule. Against a rival, it is as the verdict has it."""
        policies, against = self.policies, self._gain.reference
        measured = self.measured[GAIN if policy is policies.best_guess else (GAIN, "rule")]
        kind = next((k for k, p in policies.personalized.items() if p is policy and p.bins), None)
        if kind and against is policies.single:
            return self.lifts[kind]
        if kind and against in policies.rivals.values():
            return self._difference(partial(verdict.lift_over_best, [measured]))
        return self._difference(measured.estimate, self._picks)

    def relative_gain(self) -> Estimate | None:
        after, before = (self.measured[GAIN, side] for side in ("after", "before"))
        relative = self._relative(self.measured[GAIN], after, before, among=self._picks)
        if relative and self.policies.used:  # its limits are not those of that one comparison
            gain = Estimate(*self.gain(self.policies.best_guess))
            return gain.times(self.request.objective.sign / abs(before.value))
        return relative

    def segments(self) -> dict[str, Difference]:
        labels = self._segments.labels if self._segments else {}
        among = len(labels) * self._picks
        return {s: self._difference(self.measured["segment", s].estimate, among) for s in labels}

    def over_time(self, pair: tuple[int, int] | None) -> dict[str, Estimate]:
        """That pair's lead in each period, or else the gain."""
        if self.time_bins is None:
            return {}
        sign = 1 if pair is None or pair in self._watched else -1
        series = self.time_bins.series(pair[::sign] if pair else GAIN, self.measured)
        alpha, label = self.request.alpha, self.time_bins.label
        return {label(at): each.estimate(alpha).times(sign) for at, each in series.items()}

    def change(self) -> Change | None:
        if self.time_bins is None:
            return None
        estimator, alpha = self.training.estimator, self.request.alpha
        return find_change(estimator, self.time_bins, self._watched, self.measured, alpha)

    def on_amounts(self, amounts: Callable[[Rows], Floats]) -> Answers:
        """The gain, and the leading actions' means, in something other than the payoff."""
        questions = replace(self._gain, actions=self.actions.ranked[:_ACTIONS_SHOWN])
        return measure_amounts(self.training.estimator, questions, amounts)

    def _difference(self, interval: Callable[[Any], Estimate], among: float = 1) -> Difference:
        log = self.request.log
        known = log.stated_range or (log.payoff_range() if log.summary.binary else (0, math.inf))
        return difference(interval, self.request.alpha, among * self.stretches, known[1] - known[0])

    def _relative(self, *measured: Measurement, among: float) -> Estimate | None:
        if self.actions.outlier and not self.actions.answers.rows_cut:
            return None
        (lift, after, before), alpha = measured, self.request.alpha / among / self.stretches
        return relative_lift(lift, after, before, alpha, self.request.objective.sign)

    def _beats(self, code: int) -> bool:
        return self.leads[code].low > 0 < self.measured[self.actions.best, code].uncut

    def _comparable(self, code: int) -> list[int]:
        """The actions that the logger could choose on the same rows as that one."""

        def met(other: int) -> bool:
            measured = self.measured.get((code, other)) or self.measured[other, code]
            return bool(measured.first.weights * measured.second.weights)

        partial, others = self.actions.partial, [c for c in self.actions.ranked if c != code]
        return [c for c in others if met(c) and not {c, code} & {*partial}]

    @property
    def _others(self) -> int:
        return len(self.actions.ranked) - 1

    @property
    def _pairs(self) -> float:
        return self._others * (self._others + 1) / 2

    @property
    def _picks(self) -> int:
        """A single action is measured on the rows that picked it, so the others are allowed for."""
        return 1 if self.policies.used else self._others + (self.reference is None)

    @property
    def _watched(self) -> list[tuple[int, int]]:
        """The pairs of actions whose lead must hold over time."""
        best, second = self.actions.ranked[:2]
        return [
            (best, c)
            for c in dict.fromkeys([self.request.control, second])
            if c not in (None, best)
        ]

    @cached_property
    def _scorer(self) -> Scorer:
        playable = np.isin(np.arange(len(self.request.caps)), self.policies.playable).astype(float)
        bins = list(self.training.estimator.predictor.bins)
        return Scorer(bins, playable, self.training.held_out_from)

    @cached_property
    def _segments(self) -> Segments | None:
        by = self.request.by
        return None if by is None else Segments.of(by, self.training.examples)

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
        policies, reference, best = self.policies, self.reference, self.actions.best
        against, offered = None, [best] * (not policies.used)
        if policies.used and self.request.control is None:
            against = policies.single
        elif reference is not None:
            against = policies.rivals.get(reference)
            if against is None or against.probabilities([{}])[0, reference] < 1:  # by a limit
                against = single_policy(self.request, self.actions, reference)
            offered.append(reference)
        return GainQuestions(self._scorer, policies.best_guess, against, tuple(offered))
