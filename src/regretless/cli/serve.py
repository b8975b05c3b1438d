"""`regretless serve`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.service import DEFAULT_DB, Db, need_serve_extra


def serve(
    db: Db = None,
    host: Annotated[
        str,
        typer.Option(help="Any but loopback needs REGRETLESS_API_KEY and REGRETLESS_ADMIN_KEY."),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")
    ] = 8000,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="TOML, with a table of settings for each bandit."),
    ] = None,
    idle_timeout: Annotated[
        int,
        typer.Option(
            min=1,
            max=86_400,
            metavar="SECONDS",
            help="When to close an idle connection. Keep it above your load balancer's.",
        ),
    ] = 75,
    demo: Annotated[
        bool,
        typer.Option("--demo", help="Feed a bandit simulated visitors, in regretless-demo.db."),
    ] = False,
) -> None:
    """Run the decision service and its dashboard."""
    need_serve_extra()
    gc.set_threshold(50_000)  # collecting would take a tenth of the start
    from regretless.service import server

    url = db or ("regretless-demo.db" if demo else DEFAULT_DB)
    server.serve(url, host, port, demo=demo, config_file=config, idle_seconds=idle_timeout)
