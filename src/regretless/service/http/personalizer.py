"""Azure Personalizer's Rank, Reward and Activate, translated onto the service's own engine."""

from typing import Annotated, Any

from msgspec import Meta, Struct, json

from regretless.core.errors import InputError, listed
from regretless.features.personalizer import merged_features
from regretless.service.engine import Engine, only
from regretless.service.http.access import RefusedError, Role
from regretless.service.http.operation import Operation, Response
from regretless.service.requests import Activation, AddressedReward, DecisionRequest
from regretless.service.settings import Reward
from regretless.service.store.records import unpacked

_CODES = {
    401: "Unauthorized",
    403: "OperationNotAllowed",
    404: "ResourceNotFound",
    429: "TooManyRequests",
    500: "InternalServerError",
    503: "InternalServerError",
}


class Rankable(Struct):
    id: Annotated[str, Meta(min_length=1, max_length=256)]
    features: list[Any] | None = None


class RankRequest(Struct, rename="camel"):
    actions: Annotated[list[Rankable], Meta(min_length=1)]
    context_features: list[Any] | None = None
    excluded_actions: list[str] | None = None
    event_id: str | None = None
    defer_activation: bool | None = None


class RewardRequest(Struct):
    value: Reward


async def rank(engine: Engine, name: str, body: RankRequest) -> object:
    given = {action.id: merged_features(action.features or []) for action in body.actions}
    if len(given) < len(body.actions):
        raise InputError(f"An action is listed twice among {listed(a.id for a in body.actions)}.")
    excluded = set(body.excluded_actions or [])
    if not (offered := {id: features for id, features in given.items() if id not in excluded}):
        raise InputError("Every action is excluded.")
    context, defer = merged_features(body.context_features or []), bool(body.defer_activation)
    request = DecisionRequest(context, dict(offered), body.event_id or None, defer)
    bandit = await engine.bandit(name)
    if bandit.settings.holdout and not bandit.experiment.control:
        request.baseline = next(iter(offered))  # where its clients put their own system's choice
    made = only(await engine.decide(name, [request]))
    chosen, stored = json.decode(made.action), json.decode(made.offered or "")
    probabilities = dict(zip(stored, json.decode(unpacked(made.probabilities)), strict=True))
    order = sorted(given, key=lambda id: (id != chosen, id in excluded, -probabilities.get(id, 0)))
    ranking = [{"id": id, "probability": probabilities.get(id, 0.0)} for id in order]
    return {"ranking": ranking, "eventId": made.id, "rewardActionId": chosen}


async def reward_event(engine: Engine, name: str, id: str, body: RewardRequest) -> Response:
    return _no_content(only(await engine.reward(name, [AddressedReward(body.value, id=id)])).status)


async def activate_event(engine: Engine, name: str, id: str) -> Response:
    return _no_content(only(await engine.activate(name, [Activation(id)])).status)


async def not_supported(engine: Engine, name: str, rest: str) -> None:
    raise RefusedError(
        400,
        "This Personalizer route is not supported. Only POST to rank, events/{id}/reward and "
        "events/{id}/activate are, for single-slot events.",
    )


def _no_content(status: str) -> Response:
    return Response(b"", 204, ((b"regretless-status", status.encode()),))


def _error(status: int, message: str) -> object:
    return {"error": {"code": _CODES.get(status, "BadRequest"), "message": message}}


def _operation(
    method: str, path: str, handle: Any, body: Any = None, status: int = 204
) -> Operation:
    full = "/bandits/{name}/personalizer/" + path
    shape: dict[str, Any] = {"statuses": (status,), "error_shape": _error, "malformed": 400}
    return Operation(method, full, Role.DECIDER, handle, body, **shape)


OPERATIONS = [
    operation
    for version in ("", "v1.0/", "v1.1-preview.1/", "v1.1-preview.2/", "v1.1-preview.3/")
    for operation in (
        _operation("POST", version + "rank", rank, RankRequest, 201),
        _operation("POST", version + "events/{id}/reward", reward_event, RewardRequest),
        _operation("POST", version + "events/{id}/activate", activate_event),
    )
] + [_operation("*", "{rest}", not_supported)]
