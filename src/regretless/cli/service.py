"""What the commands that use the service's database share."""

from contextlib import closing
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from regretless.core.errors import InputError

if TYPE_CHECKING:
    from regretless.service.store.database import Database

DEFAULT_DB = "sqlite:///regretless.db"

Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="URL",
        envvar="REGRETLESS_DB",
        help=f"An SQLite or PostgreSQL URL. By default {DEFAULT_DB}.",
    ),
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The bandit.")]


def need_serve_extra() -> None:
    needed = ("alembic", "prometheus_client", "sqlalchemy", "uvicorn")
    if not all(map(find_spec, needed)):
        raise InputError('This needs the serve extra. In the clone, run: pip install ".[serve]"')


def existing_database(url: str | None) -> "closing[Database]":
    need_serve_extra()
    from regretless.service.store.database import open_database

    return closing(open_database(url or DEFAULT_DB))
