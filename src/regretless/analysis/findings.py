"""What an analysis found. Where lower is better, so is a negative lift."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from regretless.analysis.actions import Outlier
from regretless.analysis.differences import Difference
from regretless.analysis.over_time import Change
from regretless.core.arrays import Floats
from regretless.core.usage import Limit
from regretless.evaluation.betting import Estimate
from regretless.evaluation.wording import Style
from regretless.logs.log import Log
from regretless.policies.description import Description
from regretless.policies.scoring import ScoringPolicy


class ActionResult(NamedTuple):
    """Always playing one action. If offers change, on the rows that offered it."""

    rows: int  # in which it was chosen
    value: Estimate
    uncut: float
    everywhere: bool  # the logger could choose it in every context, as far as the log shows
    always_offered: bool


class Contender(NamedTuple):
    """A personalized policy, and how it did on rows that it was not fitted to."""

    policy: ScoringPolicy
    value: Estimate
    lift: Difference  # over the best single action
    uncut_lift: float
    rule: Description | None  # None for the flexible model
    varies: bool  # False if it found nothing worth choosing by


class Effect(NamedTuple):
    """The policy's, on one outcome."""

    change: Difference
    before: float  # its mean under the reference
    after: float
    by_action: dict[str, Estimate]  # its mean under each of the leading actions
    is_rate: bool


class Uplift(NamedTuple):
    model: ScoringPolicy
    reference: int
    sign: int

    def __call__(self, contexts: Any) -> Floats:
        """(rows, the log's actions): the expected gain over the control or the best action."""
        scores = self.model.scores(contexts)
        return self.sign * (scores - scores[:, [self.reference]]) + 0.0


@dataclass(frozen=True, repr=False)
class Findings:
    log: Log
    verdict: str
    best_action: str
    singles: dict[str, ActionResult]  # the best first, and those with too few rows last
    leads: dict[str, Difference]  # the best action less each that it can be compared with
    losers: list[str]  # shown to be worse than the best action
    control: str | None
    against_control: dict[str, Difference]  # each other action less it
    relative_to_control: dict[str, Estimate | None]  # None if the control's mean may be zero
    contenders: dict[str, Contender]  # none if the log has no context
    personalized: str | None  # the contender that the verdict rests on
    policy_kind: str  # that, or "single_action" if it found nothing
    policy: ScoringPolicy  # the best guess, whatever the verdict
    eligibility: str | None  # the column by which it knows what is on offer
    shares: dict[str, float]  # of the rows, that `policy` gives each action
    max_share: dict[str, float]
    allowed: float  # the share of the best action that the limits allow, if rows are not told apart
    limits: dict[Limit, Estimate]  # what the policy uses of each
    reference: str | None  # what the gain and its parts are measured against; None is the logger
    gain: Difference  # of the policy, for each row
    gain_rows: int  # those that it holds for
    relative_gain: Estimate | None
    outlier: Outlier | None
    gain_without_outlier: float | None
    change: Change | None  # of a lead, during the log. If it has a window, only those rows count
    over_time: dict[str, Estimate]  # that lead, or else the gain, by the start of each period
    rule: Description  # of `rule_policy`
    rule_policy: ScoringPolicy  # `policy`, or if no short rule can state that, the best one
    rule_gain: Difference
    uplift: Uplift
    untreated: str | None  # the action that the profit curve starts from
    profit_curve: dict[float, Estimate]  # by the share of rows treated: the lift over `untreated`
    by: str | None
    segments: dict[str, Difference]
    segment_rows: dict[str, int]
    outcome_effects: dict[str, Effect]  # on each named outcome
    guardrail_effects: dict[str, Effect]
    usable_context: list[str]  # columns that could serve, if none was named
    logged: float
    reward_range: tuple[float, float]
    capped_share: float
    interval: str  # "calibrated" or "proven": the kind that the verdict rests on
    confidence: float
    training_rows: int
    held_out_rows: int  # those that policies were measured on
    detectable_lift: float | None
    rows_needed: int | None  # in all, for an inconclusive log
    rows_needed_is_more: bool  # the lead is so small that even those would not do
    notes: list[str]
    style: Style

    @property
    def rows(self) -> int:
        return len(self.log)

    @property
    def counted(self) -> str:
        """What the log's figures are for."""
        return "unit" if self.log.design.per_unit else "trial" if self.log.options.trials else "row"

    @property
    def minimize(self) -> bool:
        return self.log.objective.minimize

    @property
    def observational(self) -> bool:
        return self.log.observational

    @property
    def actions(self) -> dict[str, Estimate]:
        return {name: single.value for name, single in self.singles.items()}

    @property
    def lift(self) -> Difference:
        """The personalized policy against the best single action. With no context, zero."""
        contender = self.contenders.get(self.personalized or "")
        return contender.lift if contender else Difference(0.0, 0.0, 0.0)

    @property
    def total_gain(self) -> Estimate:
        return Estimate(*self.gain).times(self.gain_rows)

    @property
    def policy_against_control(self) -> Difference | None:
        if self.control is not None and self.control == self.reference:
            return self.gain
        return Difference(0.0, 0.0, 0.0) if self.control == next(iter(self.shares)) else None

    @property
    def outcomes(self) -> dict[str, Difference]:
        return {name: effect.change for name, effect in self.outcome_effects.items()}

    @property
    def guardrails(self) -> dict[str, Difference]:
        return {name: effect.change for name, effect in self.guardrail_effects.items()}

    @property
    def rule_is_exact(self) -> bool:
        """Whether the rule names the policy's action for every row."""
        return self.rule_policy is self.policy and not self.rule.is_random

    @property
    def capped(self) -> bool:
        return self.capped_share > 0
