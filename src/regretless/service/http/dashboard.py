"""The dashboard: pages drawn on the server, with no script and no outside asset."""

import asyncio
from typing import Any

from regretless.reports.pages import render
from regretless.service import status
from regretless.service.engine import Engine
from regretless.service.http.access import Role
from regretless.service.http.operation import Operation, Response
from regretless.service.http.timeline import timeline

_VERSIONS = 10
_HEADERS = (
    (b"content-type", b"text/html; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
)


async def overview(engine: Engine) -> Response:
    def page() -> str:
        found = [status.status_of(engine.database, n)[0] for n in status.names(engine.database)]
        return render("dashboard_overview.html", bandits=found)

    return Response((await asyncio.to_thread(page)).encode(), 200, _HEADERS)


async def bandit_page(engine: Engine, name: str) -> Response:
    def page() -> str:
        bandit, progress = status.status_of(engine.database, name)
        periods: dict[str, Any] = {"Since it began": progress.lifetime}
        if progress.recent.width < progress.lifetime.width:
            periods = {"The latest two hours": progress.recent, **periods}
        return render(
            "dashboard_bandit.html",
            bandit=bandit,
            timelines={title: timeline(own) for title, own in periods.items() if own.buckets},
            versions=status.versions_of(engine.database, name, _VERSIONS),
        )

    return Response((await asyncio.to_thread(page)).encode(), 200, _HEADERS)


OPERATIONS = [
    Operation("GET", "/", Role.ADMIN, overview),
    Operation("GET", "/dashboard", Role.ADMIN, overview),
    Operation("GET", "/dashboard/{name}", Role.ADMIN, bandit_page),
]
