"""What `evaluate` returns."""

from dataclasses import asdict, dataclass
from typing import Any

from regretless.evaluation.betting import Estimate
from regretless.evaluation.wording import Style

_ESTIMATORS = {"snips": "SNIPS", "ips": "IPS", "dm": "direct method", "dr": "doubly robust"}


@dataclass(frozen=True)
class Diagnostics:
    effective_rows: float  # (Σ w)² / Σ w²
    largest_weight: float  # seen
    mean_weight: float  # near 1 when the propensities are right
    untried_actions: list[str]


@dataclass(frozen=True)
class Evaluation:
    """A policy's mean reward on a log."""

    rows: int
    value: float
    low: float
    high: float
    lift: Estimate  # against the policy that made the log
    logged: float  # that policy's mean reward
    estimators: dict[str, float]  # on rewards as they are, never cut
    estimator: str  # the one behind `value`
    reward_range: tuple[float, float]
    capped: bool  # the range cut some reward, and so `value`, `lift` and their intervals
    capped_share: float  # of rows
    uncut: dict[str, float]  # value and lift
    observational: bool
    confidence: float
    monitoring: bool
    diagnostics: Diagnostics
    notes: list[str]
    style: Style

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if name != "style"}
        return {**fields, "lift": self.lift.to_dict(), "certified": not self.observational}

    def __str__(self) -> str:
        style, value = self.style, Estimate(self.value, self.low, self.high)
        kind = (
            "observational range" if self.observational else f"{100 * self.confidence:g}% interval"
        )
        uncut = [
            f"; uncut {write(self.uncut[name])}" if self.capped else ""
            for name, write in (("value", style.level), ("lift", style.change))
        ]
        if self.lift.low > 0 and self.uncut["lift"] > 0:
            finding = "The policy beats the logger."
        elif self.lift.high < 0 and self.uncut["lift"] < 0:
            finding = "The policy is worse than the logger."
        else:
            finding = "This log does not show which is better."
        if self.observational:
            finding = f"Observational, not certified: {finding[0].lower()}{finding[1:]}"
        others = (f"{_ESTIMATORS[name]} {style.level(v)}" for name, v in self.estimators.items())
        return "\n".join(
            [
                f"Policy  {style.level(self.value)}  ({kind} {style.levels(value)}{uncut[0]})",
                f"Logger  {style.level(self.logged)}  ({self.rows:,} rows)",
                f"Lift    {style.change(self.lift.value)}  ({style.changes(self.lift)}{uncut[1]})",
                finding,
                "",
                f"Estimators: {', '.join(others)}.",
                *self.notes,
            ]
        )
