"""The dashboard: pages drawn on the server, with no script and no outside asset."""

import asyncio
from typing import Any

from starlette.responses import HTMLResponse

from regretless.reports.pages import render
from regretless.service import status
from regretless.service.engine import Engine
from regretless.service.http.access import Role
from regretless.service.http.operation import Operation
from regretless.service.http.timeline import timeline

_VERSIONS = 10
_HEADERS = {"Cache-Control": "no-store", "Content-Security-Policy": "frame-ancestors 'none'"}


async def overview(engine: Engine) -> HTMLResponse:
    def page() -> str:
        found = [status.status_of(engine.database, n)[0] for n in status.names(engine.database)]
        return render("dashboard_overview.html", bandits=found)

    return HTMLResponse(await asyncio.to_thread(page), headers=_HEADERS)


async def bandit_page(engine: Engine, name: str) -> HTMLResponse:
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

    return HTMLResponse(await asyncio.to_thread(page), headers=_HEADERS)


OPERATIONS = [
    Operation("GET", "/", Role.ADMIN, overview),
    Operation("GET", "/dashboard", Role.ADMIN, overview),
    Operation("GET", "/dashboard/{name}", Role.ADMIN, bandit_page),
]
