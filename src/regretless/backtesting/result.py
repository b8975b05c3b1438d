"""A backtest's figures, as fields, words and a table."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from regretless.core.errors import listed, shown
from regretless.evaluation.betting import Estimate
from regretless.evaluation.wording import Style


class Stretch(NamedTuple):
    """A point of the learning curve: the rounds since the point before."""

    rounds: int  # at its end
    value: float
    best: float  # the best fixed action's mean reward on the same rows
    over_best: Estimate


class Versus(NamedTuple):
    """The same learner with other context columns."""

    context: list[str]
    value: Estimate
    lift: Estimate  # of the log's own columns over these


@dataclass(frozen=True, repr=False)
class Backtest:
    """A learner's mean reward while it learned. Where lower is better, so is a negative lift."""

    value: float
    low: float
    high: float
    lift: Estimate  # over the policy that made the log
    rounds: int  # the live visitors that it stands for
    rows: int
    learner: str
    context: list[str]
    best_action: str  # in hindsight
    best: Estimate
    over_best: Estimate
    curve: list[Stretch]
    versus: Versus | None
    confidence: float
    minimize: bool
    notes: list[str]
    style: Style

    @property
    def direction(self) -> int:
        """1 if the learner is shown to do better than the best fixed action, and -1 if worse."""
        return self._direction_of(self.over_best)

    @property
    def headline(self) -> str:
        return {
            1: "The learner would have beaten the best fixed action",
            0: "The learner is not told apart from the best fixed action",
            -1: "The learner would have done worse than the best fixed action",
        }[self.direction] + f" over {self.rounds:,} visitors"

    def explanation(self) -> list[str]:
        style, value = self.style, Estimate(self.value, self.low, self.high)
        lines = [
            f"While it learned, {self.learner} would have had a mean reward of "
            f"{style.level(self.value)} ({100 * self.confidence:g}% interval "
            f"{style.levels(value)}).{' Lower is better.' * self.minimize}",
            f"Against the logger, that is {self._change(self.lift)}.",
            f"Against always {shown(self.best_action)}, the best fixed action in hindsight, it is "
            f"{self._change(self.over_best)}.",
        ]
        if len(self.curve) > 1:
            last, visitors = self.curve[-1].over_best, self.rounds - self.curve[-2].rounds
            lines[-1] += f" Over the last {visitors:,} visitors it is {self._change(last)}."
        if self.versus:
            own, other = (
                listed(c, 30) or "no context" for c in (self.context, self.versus.context)
            )
            does = {1: "does better than", 0: "is not told apart from", -1: "does worse than"}
            lines.append(
                f"With {own} it {does[self._direction_of(self.versus.lift)]} the same learner with "
                f"{other}: {self._change(self.versus.lift)}."
            )
        return [*lines, f"The log's {self.rows:,} rows stand for {self.rounds:,} live visitors."]

    def table(self) -> list[list[str]]:
        """The learning curve: a header, and a row for each stretch."""
        table, start = [["Visitors", "Learner", "Best fixed", "Lift", "Interval"]], 1
        for end, value, best, lift in self.curve:
            figures = [*map(self.style.level, (value, best)), self.style.number(lift.value, "+")]
            table.append([f"{start:,} to {end:,}", *figures, self.style.changes(lift)])
            start = end + 1
        return table

    def to_dict(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in vars(self).items() if name != "style"}

    def __str__(self) -> str:
        return "\n".join([f"{self.headline}.", *self.explanation(), *self.notes])

    __repr__ = __str__

    def _change(self, lift: Estimate) -> str:
        return f"{self.style.change(lift.value)} ({self.style.changes(lift)})"

    def _direction_of(self, lift: Estimate) -> int:
        return (int(lift.low > 0) - int(lift.high < 0)) * (-1 if self.minimize else 1)


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: _plain(each) for name, each in value._asdict().items()}
    return list(map(_plain, value)) if isinstance(value, list) else value
