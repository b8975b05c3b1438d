"""`regretless serve`."""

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
    demo: Annotated[
        bool,
        typer.Option("--demo", help="Feed a bandit simulated visitors, in regretless-demo.db."),
    ] = False,
) -> None:
    """Run the decision service and its dashboard."""
    need_serve_extra()
    from regretless.service import server

    server.serve(db or ("regretless-demo.db" if demo else DEFAULT_DB), host, port, demo=demo)
