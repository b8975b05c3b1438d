"""The routes that applications call: decisions, rewards and activations."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, json

from regretless.core.errors import listed
from regretless.service.engine import Engine, only
from regretless.service.errors import UnavailableError
from regretless.service.http.access import Role
from regretless.service.http.operation import Operation, RefusedItem, explained
from regretless.service.listing import Placed
from regretless.service.offers import offer_from
from regretless.service.requests import Activation, AddressedReward, DecisionRequest, RewardEvent
from regretless.service.served import ServedBandit
from regretless.service.settings import ActionId
from regretless.service.store.journal import Receipt
from regretless.service.store.records import DecisionRecord


class Decided(Struct, omit_defaults=True):
    id: str
    action: ActionId
    probability: float
    model_version: int
    ranking: list[Placed] | None = None
    warning: str | None = None


class Health(Struct):
    status: Literal["ok"] = "ok"


async def decide(engine: Engine, name: str, body: DecisionRequest | list[Any]) -> object:
    """Choose an action or a ranking, or one for each item of an array. The same id again returns
    the same decision."""
    requests, bandit = body if isinstance(body, list) else [body], await engine.bandit(name)
    made = await engine.decide(name, requests)
    if not isinstance(body, list):
        return _decided(bandit, body, only(made))
    return [
        _refused(each) if isinstance(each, Exception) else _decided(bandit, request, each)
        for request, each in zip(requests, made, strict=True)
    ]


async def reward(engine: Engine, name: str, id: str, body: RewardEvent) -> Receipt:
    """Report a reward. Of those with one `event` and one `event_id`, the first stands."""
    given = AddressedReward(body.value, body.event, body.action, body.event_id, body.time, id=id)
    return only(await engine.reward(name, [given]))


async def reward_many(engine: Engine, name: str, body: list[Any]) -> object:
    """Report an array of rewards, each for a decision or for a unit's latest."""
    return _receipts(await engine.reward(name, body))


async def activate(engine: Engine, name: str, id: str) -> Receipt:
    """Say that a deferred decision was shown."""
    return only(await engine.activate(name, [Activation(id)]))


async def activate_many(engine: Engine, name: str, body: list[Any]) -> object:
    """Say that each of an array of deferred decisions was shown."""
    return _receipts(await engine.activate(name, body))


async def health(engine: Engine) -> Health:
    """Whether decisions can be served."""
    if not engine.healthy:
        raise UnavailableError("The database is unavailable.")
    return Health()


def _decided(bandit: ServedBandit, request: DecisionRequest, made: DecisionRecord) -> Decided:
    ranking = [Placed(*each) for each in json.decode(made.ranking)] if made.ranking else None
    reply = Decided(
        made.id, json.decode(made.action), made.probability, made.model_version, ranking
    )
    if request.costs:  # a misspelt action would otherwise be free
        offers = [offer_from(made.offered)] if made.offered else []
        offers += [bandit.catalogue.offer] if bandit.catalogue else []
        if unknown := [a for a in request.costs if all(o.locate(a) is None for o in offers)]:
            reply.warning = f"A cost is given for {listed(unknown)}, which is not on offer."
    return reply


def _receipts(results: Sequence[Receipt | Exception]) -> list[Receipt | RefusedItem]:
    return [_refused(each) if isinstance(each, Exception) else each for each in results]


def _refused(error: Exception) -> RefusedItem:
    code, message = explained(error, "array")
    return RefusedItem(message, code)


def _post(path: str, handle: Any, body: Any, reply: Any, items: Any = None) -> Operation:
    full = "/bandits/{name}/" + path
    return Operation("POST", full, Role.DECIDER, handle, body, reply, items=items)


OPERATIONS = [
    _post("decisions", decide, DecisionRequest, Decided, DecisionRequest),
    _post("decisions/{id}/reward", reward, RewardEvent, Receipt),
    _post("decisions/{id}/activate", activate, None, Receipt),
    _post("rewards", reward_many, None, Receipt, AddressedReward),
    _post("activations", activate_many, None, Receipt, Activation),
    Operation("GET", "/health", Role.ANYONE, health, None, Health),
]
