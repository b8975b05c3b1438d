"""What a caller may ask of the request path."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from regretless.core.limits import MAX_ACTIONS
from regretless.service.settings import ActionId, Costs, Offered, Reward
from regretless.service.store.records import ID_PATTERN

MAX_ITEMS = 1_000  # in one request's array
MAX_POSITIONS = 100

Id = Annotated[str, Meta(extra_json_schema={"pattern": ID_PATTERN})] | int
ActionIds = Annotated[list[ActionId], Meta(max_length=MAX_ACTIONS)]


class DecisionRequest(Struct, forbid_unknown_fields=True):
    context: dict[str, Any] | None = {}
    actions: Offered | None = None
    id: Id | None = None
    defer: bool = False
    unit: Id | None = None
    baseline: ActionId | ActionIds | None = None
    exclude: ActionIds | None = None
    count: Annotated[int, Meta(ge=1, le=MAX_POSITIONS)] | None = None
    costs: Costs | None = None


class RewardEvent(Struct, forbid_unknown_fields=True):
    value: Reward | bool
    event: Id | None = None
    action: ActionId | None = None
    event_id: Id | None = None
    time: str | float | None = None  # ISO 8601, or seconds since 1970


class AddressedReward(RewardEvent, kw_only=True):
    """It names a decision's `id`, or else a `unit`."""

    id: Id | None = None
    unit: Id | None = None


class Activation(Struct, forbid_unknown_fields=True):
    id: Id
