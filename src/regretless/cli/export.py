"""`regretless export`."""

from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.output import Json, print_json
from regretless.cli.service import Db, Name, existing_database
from regretless.core.errors import counted


def export(
    name: Name,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .parquet or .jsonl file.")],
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Only from this ISO 8601 time, UTC by default."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only before this time.")
    ] = None,
    events: Annotated[
        bool, typer.Option("--events", help="Write a row for each reward, and not each decision.")
    ] = False,
    unfinished: Annotated[
        bool, typer.Option("--all", help="Write unfinished decisions and repeats too.")
    ] = False,
    bookmark: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write only what is new since this file was last named."),
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write a served bandit's finished decisions as a log, or its rewards as events."""
    with existing_database(db) as database:
        from regretless.service import export, status

        bandit = status.status_of(database, name)[0]
        rows = export.export(
            database,
            name,
            out,
            since,
            until,
            events=events,
            unfinished=unfinished,
            bookmark=bookmark,
        )
    left_out = {
        kind: 0 if events or unfinished else getattr(bandit, kind)
        for kind in ("waiting", "unanswered", "never_activated", "repeats")
    }
    if as_json:
        print_json({"rows": rows, "file": str(out), **left_out})
        return
    print(f"Wrote {counted(rows, 'event' if events else 'decision')} to {out}.")
    for kind, count in left_out.items():
        if count:
            print(f"Left out {count:,} {kind.replace('_', ' ')}.")
