"""A bandit's settings, as stored and as changed by a request."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, defstruct
from msgspec.structs import fields

from regretless.core.actions import action_text
from regretless.core.limits import MAX_ACTIONS, MAX_MAGNITUDE, MAX_OUTCOMES
from regretless.core.objective import Objective

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

FIRST_WAIT, LONGEST_WAIT = 600.0, 30 * 86_400.0  # the default wait grows between these

ActionId = Annotated[str, Meta(min_length=1, max_length=256)] | int | float
Offered = (
    Annotated[list[ActionId], Meta(min_length=1, max_length=MAX_ACTIONS)]
    | Annotated[
        dict[Annotated[str, Meta(min_length=1, max_length=256)], dict[str, Any] | None],
        Meta(min_length=1, max_length=MAX_ACTIONS),
    ]
)
Reward = Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Wait = Annotated[float, Meta(gt=0, le=LONGEST_WAIT)]
Lag = Annotated[float, Meta(ge=0, le=LONGEST_WAIT)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=10**9)]
Days = Annotated[float, Meta(gt=0, le=36_500)]
Costs = Annotated[dict[str, Reward | dict[str, Reward]], Meta(max_length=MAX_ACTIONS)]
Worth = Annotated[dict[str, Reward | dict[str, Reward]], Meta(max_length=MAX_OUTCOMES)]
Limits = Annotated[dict[str, Reward], Meta(max_length=MAX_OUTCOMES)]
Margin = Annotated[float, Meta(gt=0, le=MAX_MAGNITUDE)]
Exploration = Annotated[float, Meta(ge=1e-9, le=1)]
Stickiness = Annotated[float, Meta(ge=0, le=366 * 86_400)]
FilePath = Annotated[str, Meta(min_length=1, max_length=4096)]


class Settings(Struct, frozen=True):
    actions: Offered | None = None
    reward_wait_seconds: Wait | None = None
    report_lag_seconds: Lag | None = None
    default_reward: Reward | None = 0
    baseline: Annotated[str, Meta(max_length=4096)] | int | float | None = None
    holdout: Share | None = None
    warm_up: Count = 1000
    reward_range: tuple[Reward, Reward] | None = None
    retention_days: Days | None = None
    model: FilePath | None = None
    worth: Worth | None = None
    costs: Costs | None = None
    margin: Margin | None = None
    minimize: bool | None = None
    budget: Limits | None = None
    guardrails: Limits | None = None
    max_share: dict[str, Share] | None = None
    min_exploration: Exploration | None = None
    sticky_seconds: Stickiness | None = None

    @property
    def objective(self) -> Objective:
        aim = self.worth or {}, self.costs or {}, self.margin or 1, bool(self.minimize)
        return Objective(*aim, self.budget or {}, self.guardrails or {})


Change: Any = defstruct(
    "Change",
    [(each.name, each.type | UnsetType, UNSET) for each in fields(Settings)],
    namespace={"__doc__": "A setting that is left out keeps its value."},
    forbid_unknown_fields=True,
)


def settings_for(objective: Objective) -> dict[str, Any]:
    """Those that it does not leave at their defaults."""
    by_outcome = objective.worth.items()
    settings = {
        "worth": {name: _by_text(w) if isinstance(w, dict) else w for name, w in by_outcome},
        "costs": _by_text(objective.costs),
        "margin": objective.margin != 1 and objective.margin,
        "minimize": objective.minimize,
        "budget": dict(objective.budget),
        "guardrails": dict(objective.guardrails),
    }
    return {name: value for name, value in settings.items() if value}


def _by_text(by_action: Any) -> dict[str, Any]:
    return {action_text(action): amount for action, amount in by_action.items()}
