"""The routes that need the admin key: settings, models, stored data and deletion."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct, json

from regretless.service import events, listing, status
from regretless.service.engine import Engine
from regretless.service.errors import NotFoundError
from regretless.service.http.access import Role
from regretless.service.http.operation import Operation, Response
from regretless.service.listing import DecisionFilter, DecisionPage, StoredDecision
from regretless.service.served import UnreadableModelError
from regretless.service.settings import ActionId, Change
from regretless.service.status_fields import PastChange, Status, Version
from regretless.service.store import bandits as store
from regretless.service.store import configuring, deleting, reserve, versions
from regretless.service.store.records import ID_PATTERN

_LISTED = 1_000


class VersionChoice(Struct, forbid_unknown_fields=True):
    version: Annotated[int, Meta(ge=1, le=2**53)] | None = None


class Deleted(Struct):
    name: str


class Erased(Struct):
    unit: str
    decisions: int
    remaining_actions: list[ActionId]  # ids that it alone seems to have been offered


class UnitChoice(Struct, forbid_unknown_fields=True):
    unit: str


async def list_bandits(engine: Engine) -> list[str]:
    """List the bandits' names."""
    return await asyncio.to_thread(status.names, engine.database)


async def read_bandit(engine: Engine, name: str) -> Status:
    """Read a bandit's counts, lift, warnings and settings."""
    return (await asyncio.to_thread(status.status_of, engine.database, name))[0]


async def configure(engine: Engine, name: str, body: Change) -> Response:
    """Create a bandit, or change the settings given."""
    return await _put(engine, configuring.configure, name, body)


async def delete_bandit(engine: Engine, name: str) -> Deleted:
    """Delete a bandit, with its decisions, rewards and models."""
    await _administer(engine, deleting.delete_bandit, name)
    return Deleted(name)


async def erase_unit(engine: Engine, name: str, unit: str) -> Erased:
    """Delete a unit's decisions and rewards, and its raw values from every stored model."""
    if not re.fullmatch(ID_PATTERN, unit):
        raise NotFoundError("No unit can have that id.")
    actions = await asyncio.to_thread(deleting.rare_actions, engine.database, name, unit)
    return Erased(unit, await _administer(engine, deleting.erase_unit, name, unit), actions)


async def erase_unit_by_query(engine: Engine, name: str, query: UnitChoice) -> Erased:
    """Erase a unit whose id a proxy might change in a path, such as one with slashes."""
    return await erase_unit(engine, name, query.unit)


async def read_decision(engine: Engine, name: str, id: str) -> StoredDecision:
    """Read a decision, with its rewards."""
    return await asyncio.to_thread(listing.stored_decision, engine.database, name, id)


async def list_decisions(engine: Engine, name: str, query: DecisionFilter) -> DecisionPage:
    """List the decisions that match, a page at a time."""
    return await asyncio.to_thread(listing.page, engine.database, name, query)


async def list_versions(engine: Engine, name: str) -> list[Version]:
    """List the latest 1,000 model versions that are kept."""
    return await asyncio.to_thread(status.versions_of, engine.database, name, _LISTED)


async def list_changes(engine: Engine, name: str) -> list[PastChange]:
    """List the latest 1,000 changes of settings, pins, rollbacks and fall backs."""
    return await asyncio.to_thread(status.changes_of, engine.database, name, _LISTED)


async def download_model(engine: Engine, name: str, query: VersionChoice) -> Response:
    """Download a model file: by default, of the version served."""
    content = await asyncio.to_thread(versions.model_file, engine.database, name, query.version)
    return Response(content, 200, ((b"content-type", b"application/octet-stream"),))


async def upload_model(engine: Engine, name: str, body: bytes) -> Response:
    """Serve the learner or the policy in a model file. A learner goes on learning."""
    return await _put(engine, configuring.upload_model, name, body)


async def upload_baseline(engine: Engine, name: str, body: bytes) -> Response:
    """Make the policy in a model file the baseline."""
    return await _put(engine, configuring.upload_baseline, name, body)


async def pin(engine: Engine, name: str, body: VersionChoice) -> Status:
    """Serve one version while learning goes on. With no version, serve the latest again."""
    await _administer(engine, versions.pin, name, body.version)
    return await read_bandit(engine, name)


async def roll_back(engine: Engine, name: str, body: VersionChoice) -> Status:
    """Serve, and learn on from, an earlier version: by default the one before."""
    await _administer(engine, versions.roll_back, name, body.version)
    return await read_bandit(engine, name)


async def resume(engine: Engine, name: str) -> Status:
    """End a fall back to the baseline."""
    await _administer(engine, store.resume, name)
    return await read_bandit(engine, name)


async def _put(engine: Engine, change: Callable[..., bool], name: str, body: object) -> Response:
    new = await _administer(engine, change, name, body)
    return Response(json.encode(await read_bandit(engine, name)), 201 if new else 200)


async def _administer(engine: Engine, change: Callable[..., Any], name: str, *details: Any) -> Any:
    """The change is in force on this replica by the time of the reply."""
    work = partial(change, engine.database, name, *details)
    result = await asyncio.to_thread(reserve.drawing_on, engine.database, work)
    with suppress(NotFoundError, UnreadableModelError):
        await asyncio.to_thread(engine.served.load, name)
    events.event(change.__name__, bandit=name)
    return result


def _route(method: str, path: str, *details: Any, **options: Any) -> Operation:
    return Operation(method, "/bandits/{name}" + path, Role.ADMIN, *details, **options)


OPERATIONS = [
    Operation("GET", "/bandits", Role.ADMIN, list_bandits, None, list[str]),
    _route("GET", "", read_bandit, None, Status),
    _route("PUT", "", configure, Change, Status, (200, 201)),
    _route("DELETE", "", delete_bandit, None, Deleted),
    _route("DELETE", "/units", erase_unit_by_query, None, Erased, query=UnitChoice),
    _route("DELETE", "/units/{unit}", erase_unit, None, Erased),
    _route("GET", "/decisions", list_decisions, None, DecisionPage, query=DecisionFilter),
    _route("GET", "/decisions/{id}", read_decision, None, StoredDecision),
    _route("GET", "/versions", list_versions, None, list[Version]),
    _route("GET", "/changes", list_changes, None, list[PastChange]),
    _route("GET", "/model", download_model, None, bytes, query=VersionChoice),
    _route("PUT", "/model", upload_model, bytes, Status, (200, 201)),
    _route("PUT", "/baseline", upload_baseline, bytes, Status, (200, 201)),
    _route("POST", "/pin", pin, VersionChoice, Status),
    _route("POST", "/rollback", roll_back, VersionChoice, Status),
    _route("POST", "/resume", resume, None, Status),
]
