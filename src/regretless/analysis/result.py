"""What `analyze` returns: its findings, and the forms in which to read them."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import polars as pl

from regretless.analysis import explanation
from regretless.analysis.findings import Findings
from regretless.analysis.verdict import INCONCLUSIVE
from regretless.evaluation.betting import Estimate


class Analysis(Findings):
    @property
    def headline(self) -> str:
        return explanation.headline(self)

    def explanation(self) -> list[str]:
        return explanation.sentences(self)

    def to_dict(self) -> dict[str, Any]:
        plain = (
            "rows verdict headline best_action losers control logged reward_range capped "
            "capped_share interval observational minimize confidence policy_kind personalized "
            "shares max_share reference gain_rows by segment_rows usable_context training_rows "
            "held_out_rows detectable_lift rows_needed rows_needed_is_more rule_is_exact notes"
        )
        single = "gain total_gain relative_gain rule_gain lift policy_against_control"
        named = "actions leads against_control relative_to_control segments outcomes guardrails"
        estimates = {name: getattr(self, name) for name in f"{single} {named} over_time".split()}
        own = self.contenders.get(self.personalized or "")
        compared = "gain rule_gain lift leads against_control segments outcomes guardrails"
        return {
            **{name: getattr(self, name) for name in plain.split()},
            **{name: _each(Estimate.to_dict, value) for name, value in estimates.items()},
            "p_values": {n: _each(attrgetter("p_value"), estimates[n]) for n in compared.split()},
            "explanation": self.explanation(),
            "certified": self.verdict != INCONCLUSIVE and not self.observational,
            "limits": [{**limit._asdict(), **use.to_dict()} for limit, use in self.limits.items()],
            "policies": {
                name: {**each.value.to_dict(), "lift": each.lift.to_dict()}
                for name, each in self.contenders.items()
            },
            "profit_curve": [
                {"share": s, **each.to_dict()} for s, each in self.profit_curve.items()
            ],
            "uncut": {
                "actions": {name: each.uncut for name, each in self.singles.items()},
                "lift": own.uncut_lift if own else 0.0,
            },
            "rule": self.rule.words,
            "sql": self.rule.sql,
        }

    def to_frame(self) -> pl.DataFrame:
        """A row for each estimate, with its `kind`, `name`, `value`, `low` and `high`."""
        kinds: dict[str, dict[str, Any]] = {
            "action": self.actions,
            "lead": self.leads,
            "against_control": self.against_control,
            "relative_to_control": self.relative_to_control,
            "policy": {name: each.value for name, each in self.contenders.items()},
            "lift": {name: each.lift for name, each in self.contenders.items()},
            "policy_against_control": {self.policy_kind: self.policy_against_control},
            "gain": {self.policy_kind: self.gain, "rule": self.rule_gain},
            "over_time": self.over_time,
            "profit_curve": {f"{share:g}": each for share, each in self.profit_curve.items()},
            "segment": self.segments,
            "outcome": self.outcomes,
            "guardrail": self.guardrails,
        }
        return pl.DataFrame(
            {"kind": kind, "name": name, **each.to_dict()}
            for kind, named in kinds.items()
            for name, each in named.items()
            if each
        )

    def __repr__(self) -> str:
        best = self.best_action if len(self.best_action) <= 40 else f"{self.best_action[:39]}…"
        lift = f", lift {self.style.change(self.lift.value)}" if self.contenders else ""
        return f"Analysis({self.verdict}, best action {best!r}{lift}, {self.rows:,} rows)"

    def _repr_html_(self) -> str:
        from regretless.reports.analysis import notebook_view

        return notebook_view(self)

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.explanation()])


def _each(form: Callable[[Any], Any], value: Any) -> Any:
    """Of one estimate, or of several by name. Any may be None."""
    return (
        {n: _each(form, v) for n, v in value.items()}
        if isinstance(value, dict)
        else value and form(value)
    )
