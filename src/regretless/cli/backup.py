"""`regretless backup` and `regretless restore`."""

from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.service import DEFAULT_DB, Db, need_serve_extra
from regretless.core.errors import counted


def backup(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The copy, an SQLite file.")],
    db: Db = None,
) -> None:
    """Copy the service's whole database to one file, while it serves or not."""
    need_serve_extra()
    from regretless.service.store.backup import back_up

    print(f"Wrote {out}, with {counted(back_up(db or DEFAULT_DB, out), 'decision')}.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What backup wrote.")], db: Db = None
) -> None:
    """Copy a backup into a new database."""
    need_serve_extra()
    from regretless.service.store import backup

    print(f"Restored {counted(backup.restore(file, db or DEFAULT_DB), 'decision')}.")
