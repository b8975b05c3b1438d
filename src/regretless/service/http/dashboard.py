"""The dashboard: pages drawn on the server, which one small script keeps up to date."""

import asyncio
import base64
import hashlib
import re
import time
from contextlib import suppress
from importlib.resources import files
from typing import Any

from markupsafe import Markup
from msgspec import Struct

from regretless.reports.pages import render
from regretless.service import listing, status
from regretless.service.engine import Engine
from regretless.service.errors import NotFoundError
from regretless.service.http import wording
from regretless.service.http.access import Role
from regretless.service.http.operation import Operation, Response
from regretless.service.http.timeline import commonest, timeline
from regretless.service.store.database import Database
from regretless.service.store.records import ID_PATTERN
from regretless.service.times import iso

_VERSIONS, _CHANGES, _DECISIONS, _FOUND = 200, 30, 10, 50
_RECENT_SECONDS = 2 * 3600

_SCRIPT = (files("regretless.reports") / "templates" / "dashboard.js").read_text("utf-8")
_DIGEST = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; script-src 'sha256-{_DIGEST}'; style-src 'unsafe-inline'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = (
    (b"content-type", b"text/html; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"content-security-policy", _POLICY.encode()),
)


class LookUp(Struct):
    find: str = ""  # a decision's id, or a unit


def _overview(database: Database) -> dict[str, Any]:
    bandits = []
    for name in status.names(database):
        with suppress(NotFoundError):  # deleted meanwhile
            bandits.append(status.status_of(database, name)[0])
    bandits.sort(key=lambda each: (not each.alerts, [alert.level for alert in each.alerts[:1]]))
    return {"template": "dashboard_overview.html", "bandits": bandits}


def _bandit(database: Database, name: str, find: str) -> dict[str, Any]:
    (bandit, progress), now = status.status_of(database, name), time.time()
    past = status.changes_of(database, name, _CHANGES)
    changes, recent = wording.shown_changes(past), progress.recent
    periods = {"Since it began": progress.lifetime}
    is_fresh = now - max(recent.buckets, default=0) * recent.width < _RECENT_SECONDS
    if is_fresh and recent.width < progress.lifetime.width:
        periods = {"The latest two hours": recent, **periods}
    named = commonest(periods.values())

    versions = status.versions_of(database, name, _VERSIONS)
    if all(each.version != bandit.model_version for each in versions):
        versions += status.versions_of(database, name, 1, before=bandit.model_version + 1)
    rollbacks = [each.time for each in past if each.kind == "rolled back"]
    undone = bandit.fell_back and rollbacks and rollbacks[0] >= bandit.fell_back
    decisions = _decisions(database, name, find)
    return {
        "template": "dashboard_bandit.html",
        "bandit": bandit,
        "timelines": {t: timeline(s, changes, now, named) for t, s in periods.items() if s.buckets},
        "changes": changes,
        "restarted": past[0] if progress.finished and bandit.gained else None,
        "versions": versions,
        "before_harm": status.last_good(database, name) if bandit.harm and not undone else None,
        "find": find,
        "decisions": decisions[:_FOUND],
        "has_more": len(decisions) > _FOUND,
    }


def _decisions(database: Database, name: str, find: str) -> list[listing.StoredDecision]:
    """The latest; or the one with that id, and then the latest of that unit."""
    if find and not re.fullmatch(ID_PATTERN, find):
        return []
    wanted = listing.DecisionFilter(
        find or None, limit=_FOUND + 1 if find else _DECISIONS, order="newest"
    )
    found = listing.page(database, name, wanted).decisions
    with suppress(NotFoundError):
        own = listing.stored_decision(database, name, find)
        return [own, *(each for each in found if each.id != find)]
    return found


def _operation(path: str) -> Operation:
    """Links are relative, so that the pages work under a proxy's prefix."""
    root = "../" * (path.count("/") - 1)

    def page(code: int, template: str, **values: Any) -> Response:
        shared = {"root": root, "script": Markup(_SCRIPT), "say": wording, "now": iso(time.time())}
        return Response(render(template, **shared, **values).encode(), code, _HEADERS)

    def drawn(database: Database, name: str | None, find: str) -> Response:
        return page(200, **(_bandit(database, name, find) if name else _overview(database)))

    async def dashboard(engine: Engine, query: LookUp, name: str | None = None) -> Response:
        return await asyncio.to_thread(drawn, engine.database, name, query.find.strip())

    def error_page(code: int, message: str) -> Response:
        return page(code, "dashboard_error.html", status=code, message=message)

    return Operation("GET", path, Role.ADMIN, dashboard, query=LookUp, error_shape=error_page)


# A path also matches with a slash at its end, so the form that has one comes first.
OPERATIONS = [
    _operation(path)
    for path in ("/", "/dashboard/", "/dashboard", "/dashboard/{name}/", "/dashboard/{name}")
]
