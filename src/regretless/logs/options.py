"""What was asked of a log, checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from regretless.core.errors import InputError, shown
from regretless.core.limits import MAX_MAGNITUDE
from regretless.core.objective import PER_DECISION, Costs, Objective, Worth
from regretless.core.options import Range, number, read_range, whole_number
from regretless.logs.design import ANY, SUM, Design

SMALLEST_PROPENSITY = 1e-12
DROP = "drop"
_FOUND = ("unit", "time", "strata", "trials", "weight")


@dataclass
class ReadOptions:
    """The keywords of `read_log`, and below them those that the package adds for a policy."""

    action: str | None = None
    reward: str | None = None
    worth: Worth | None = None
    propensity: str | None = None
    context: tuple[str, ...] | None = None
    randomized: bool = False
    estimate_propensity: bool = False
    propensity_of: Any = None
    strata: str | None = None
    min_propensity: float | None = None
    reward_range: Range | None = None
    missing_reward: Any = None
    trials: str | None = None
    over: str | None = None
    weight: str | None = None
    offered: str | None = None
    costs: Costs | None = None
    margin: float = 1.0
    minimize: bool = False
    unit: str | None = None
    per_unit: str | None = None
    time: str | None = None
    events: Any = None
    wait: Any = None
    as_of: Any = None
    format: str = "table"
    encoding: str | None = None
    seed: int = 0

    advice: str | None = None  # a column of ids, for `Rows.advice`
    text: tuple[str, ...] = ()  # context columns to keep as text whatever they look like
    columns_if_unnamed: tuple[str, ...] | None = None  # the context, for a table that records none
    worth_if_unnamed: Worth | None = None  # likewise, where no reward is named
    extra: dict[str, bool] = field(default_factory=dict)  # for `Rows.extra`: must it hold numbers?
    check_influence: bool = True
    design: Design | None = None  # once the source is open

    def __post_init__(self) -> None:
        for role in ("action", "reward", "propensity", "over", "offered", *_FOUND):
            # An empty name says that the log has none, so none is looked for.
            name = getattr(self, role)
            if name is not None and not (role in _FOUND and name == ""):
                setattr(self, role, _name(name))
        if self.context is not None:
            many = isinstance(self.context, Iterable) and not isinstance(self.context, str)
            self.context = tuple(
                dict.fromkeys(map(_name, self.context if many else [self.context]))
            )
        if sum(map(bool, (self.propensity, self.randomized, self.estimate_propensity))) > 1:
            raise InputError(
                "Give only one of --propensity, --randomized and --estimate-propensity."
            )
        if self.strata and self.estimate_propensity:
            raise InputError("With --estimate-propensity, give the column of --strata as context.")
        if self.events is None and not (self.wait is self.as_of is None):
            raise InputError("--wait and --as-of go with --events, which names their table.")
        if self.events is not None and (self.trials or self.format != "table"):
            raise InputError("--events are joined to a table that has a row for each decision.")
        if self.per_unit not in (None, "", SUM, ANY):
            raise InputError(f'per_unit is "sum", "any" or "", not {shown(self.per_unit)}.')
        if self.over and (self.trials or self.per_unit or self.costs or self.estimate_propensity):
            raise InputError(
                "--over compares a ratio of two sums, so it does not go with --trials, --per-unit, "
                "--cost or --estimate-propensity."
            )
        if self.propensity_of is not None and not self.propensity:
            raise InputError("--propensity-of goes with --propensity, which names the column.")
        if self.min_propensity is not None:
            self.min_propensity = number(
                "min_propensity", self.min_propensity, SMALLEST_PROPENSITY, 1
            )
        if isinstance(self.missing_reward, str) and self.missing_reward != DROP:
            given = shown(self.missing_reward)
            raise InputError(f"missing_reward is a number or {DROP!r}, not {given}.")
        if not isinstance(self.missing_reward, str | None):
            self.missing_reward = number("missing_reward", self.missing_reward, -MAX_MAGNITUDE)
        if self.reward_range is not None:
            self.reward_range = read_range(self.reward_range)
        if self.objective.worth and self.reward:
            raise InputError("--worth names the columns of the outcomes, so leave out --reward.")
        self.seed = whole_number("seed", self.seed, 0, 2**62)

    @property
    def objective(self) -> Objective:
        """As far as these options state it."""
        return Objective(self.worth, self.costs, self.margin, self.minimize)  # type: ignore[arg-type]

    @property
    def after_joining(self) -> dict[str, Any]:
        """What changes once `with_events` has made the outcomes columns."""
        unnamed = not (self.reward or self.worth or self.worth_if_unnamed)
        return dict.fromkeys(("events", "wait", "as_of")) | (
            {"reward": "reward"} if unnamed else {}
        )

    @property
    def needs_propensity(self) -> bool:
        """Whether no way to get one was given."""
        return not (self.propensity or self.randomized or self.estimate_propensity)


def split_costs(costs: Costs | None) -> Costs | None:
    """Flags' costs, with each ACTION:OUTCOME taken apart.

    An action's id may hold a colon too, so this is only for where outcomes have names.
    """
    split: dict[Any, Any] = {}
    for name, cost in (costs or {}).items():
        action, colon, outcome = (part.strip() for part in name.rpartition(":"))
        if isinstance(cost, Mapping):
            split[name] = cost
        elif colon:
            split.setdefault(action, {})[outcome] = cost
        elif any(other.rpartition(":")[0].strip() == name for other in costs or ()):
            split.setdefault(name, {})[PER_DECISION] = cost
        else:
            split[name] = cost
    return split or None


def _name(name: object) -> str:
    if not isinstance(name, str | int | np.integer) or name == "":
        raise InputError(f"Expected the name of a column, not {shown(name)}.")
    return str(name)
