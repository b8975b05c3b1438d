"""What the default learner has found so far, as a table and as JSON."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from regretless.core.actions import Action

FIRM, OPEN = 0.95, 0.2  # probabilities above which the context matters, and may matter
_MOST_SHOWN = 20


class ActionEstimate(NamedTuple):
    """The mean reward of always playing an action, with a rough 95% interval from the model.

    The three are NaN for an action never played, and until an action's rewards have varied.
    """

    value: float
    low: float
    high: float
    plays: int  # the rounds behind it that still count


@dataclass(frozen=True, repr=False)
class Explanation:
    """Print it for a table."""

    rounds: int
    chance: float  # the model's, that the context changes the differences between actions
    columns: dict[str, float]  # shares of the context's effect on the choice, largest first
    actions: dict[Action, ActionEstimate]  # best first
    rule: list[str]  # the present policy in short, a sentence for each case
    agreement: float  # the share of recent contexts in which the rule picks the model's best action
    parts: dict[str, dict[Any, float]]  # by feature and value: its actions' mean less that of all

    @property
    def context_matters(self) -> bool:
        return self.chance > FIRM

    @property
    def verdict(self) -> str:
        if self.context_matters:
            return "The context matters"
        if self.chance > OPEN:
            return f"Not yet clear whether the context matters ({self.chance:.0%} likely)"
        return "No sign that the context matters"

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. `actions` is a list, since an id need not be text; NaN is None."""
        actions = [
            {"action": action}
            | {key: None if math.isnan(value) else value for key, value in found._asdict().items()}
            for action, found in self.actions.items()
        ]
        said = {"context_matters": self.context_matters, "verdict": self.verdict}
        found = {"rounds": self.rounds, "chance": self.chance, "columns": self.columns}
        rule = {"rule": self.rule, "agreement": self.agreement} if self.rule else {}
        parts = [
            {"part": name, "value": value, "effect": effect}
            for name, effects in self.parts.items()
            for value, effect in effects.items()
        ]
        return {**said, **found, "actions": actions, **rule} | ({"parts": parts} if parts else {})

    def __repr__(self) -> str:
        lines = [f"{self.verdict}, after {self.rounds:,} rounds."]
        if self.rule:
            lines += ["", f"This rule agrees with it in {self.agreement:.0%} of contexts:"]
            lines += [f"  {case}" for case in self.rule]
        if self.columns:
            shares = [(name, f"{share:.0%}") for name, share in self.columns.items()]
            lines += _table(("Column", "Share"), shares)
        for name, effects in self.parts.items():
            lines += _table((name, "Effect"), [(str(v), f"{e:+.2g}") for v, e in effects.items()])
        estimates = [(str(action), *_shown(found)) for action, found in self.actions.items()]
        return "\n".join(lines + _table(("Action", "Reward", "95% interval", "Plays"), estimates))


def _shown(estimate: ActionEstimate) -> tuple[str, str, str]:
    value, low, high, plays = estimate
    if math.isnan(value):
        return "unknown" if plays else "never played", "", f"{plays:,}"
    # Enough digits to tell the ends apart, however large the offset.
    digits = next((d for d in range(3, 16) if f"{low:.{d - 1}g}" != f"{high:.{d - 1}g}"), 6)
    digits = max(digits, min(len(f"{abs(value):.0f}") + 1, 9))
    return f"{value:.{digits}g}", f"{low:.{digits}g} to {high:.{digits}g}", f"{plays:,}"


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> list[str]:
    shown = [header, *rows[:_MOST_SHOWN]]
    first, *others = (max(map(len, column)) for column in zip(*shown, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in shown]
    more = [f"and {len(rows) - _MOST_SHOWN:,} more"] if len(rows) > _MOST_SHOWN else []
    return ["", *lines, *more]
