"""What an analysis found. Where lower is better, so is a negative lift."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from regretless.core.arrays import Floats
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


class Contender(NamedTuple):
    """A personalized policy, and how it did on rows that it was not fitted to."""

    policy: ScoringPolicy
    value: Estimate
    lift: Estimate  # over the best single action
    uncut_lift: float
    rule: Description | None  # None for the flexible model
    varies: bool  # False if it found nothing worth choosing by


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
    leads: dict[str, Estimate]  # the best action less each other; the intervals hold together
    losers: list[str]  # shown to be worse than the best action
    control: str | None
    against_control: dict[str, Estimate]  # each other action less it; the intervals hold together
    relative_to_control: dict[str, Estimate | None]  # None if the control's mean may be zero
    policy_against_control: Estimate | None
    contenders: dict[str, Contender]  # none if the log has no context
    personalized: str | None  # the contender that the verdict rests on
    policy_kind: str  # that, or "single_action" if it found nothing
    policy: ScoringPolicy  # the best guess, whatever the verdict
    shares: dict[str, float]  # of the rows, that `policy` gives each action
    max_share: dict[str, float]
    rule: Description  # of `rule_policy`
    rule_policy: ScoringPolicy  # `policy`, or if no short rule can state that, the best one
    rule_is_exact: bool
    uplift: Uplift
    untreated: str | None  # the action that the profit curve starts from
    profit_curve: dict[float, Estimate]  # by the share of rows treated: the lift over `untreated`
    reference: str | None  # what segments and guardrails are measured against; None is the logger
    by: str | None
    segments: dict[str, Estimate]
    outcomes: dict[str, Estimate]  # the effect on each named one
    guardrails: dict[str, Estimate]
    usable_context: list[str]  # columns that could serve, if none was named
    logged: float
    reward_range: tuple[float, float]
    capped_share: float
    interval: str  # "calibrated" or "proven": the kind that the verdict rests on
    observational: bool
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
    def minimize(self) -> bool:
        return self.log.objective.minimize

    @property
    def actions(self) -> dict[str, Estimate]:
        return {name: single.value for name, single in self.singles.items()}

    @property
    def lift(self) -> Estimate:
        """The personalized policy against the best single action. With no context, zero."""
        own = self.contenders.get(self.personalized or "")
        return own.lift if own else Estimate(0.0, 0.0, 0.0)

    @property
    def capped(self) -> bool:
        return self.capped_share > 0
