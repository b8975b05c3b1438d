"""What `--db` names: an SQLite file, or a PostgreSQL database in any form of libpq's URLs."""

import os
import re
from pathlib import Path

import sqlalchemy as sa

from regretless.core.errors import InputError
from regretless.core.files import writable_path

APPLICATION = "regretless"  # by which replicas know each other's sessions
SLOW_APPLICATION = "regretless (large model)"  # a transaction that may take long to send

_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://")
_POSTGRES_DEFAULTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
_UNCHANGING = {"uri": "true", "immutable": "1"}
# It quotes nothing, since a malformed URL may have its password anywhere.
_MALFORMED = (
    "--db must look like sqlite:///file.db or postgresql://user:password@host/db, with any @ in "
    "the password written as %40."
)


def postgres_options(text: str) -> dict[str, str] | None:
    """libpq's connection options, or None if `text` is not a PostgreSQL URL."""
    if not (scheme := _POSTGRES.match(text)):
        return None
    import psycopg

    try:
        found = psycopg.conninfo.conninfo_to_dict("postgresql://" + text[scheme.end() :])
    except (psycopg.Error, UnicodeError):
        raise InputError(_MALFORMED) from None
    given = {name: str(value) for name, value in found.items()}
    if "@" in given.get("host", "") + given.get("dbname", "") or not re.fullmatch(
        r"[\d,]*", given.get("port", "")
    ):
        raise InputError(_MALFORMED)
    primary = {"target_session_attrs": "read-write"} if "," in given.get("host", "") else {}
    fixed = {"client_encoding": "utf8", "application_name": APPLICATION}
    return _POSTGRES_DEFAULTS | primary | given | fixed


def postgres_name(options: dict[str, str]) -> str:
    """For messages, so without the password."""
    user, host, port, name = (options.get(part, "") for part in ("user", "host", "port", "dbname"))
    return f"postgresql://{user and user + '@'}{host}{port and ':' + port}/{name}"


def sqlite_path(text: str, create: bool) -> str:
    try:
        meant_as_url = "://" in text or re.search(r"^postgres\S*:|\b(host|password) *=", text)
        url = sa.make_url(text) if meant_as_url else sa.URL.create("sqlite", database=text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(_MALFORMED) from None
    if url.get_backend_name() != "sqlite":
        raise InputError(f"The database must be SQLite or PostgreSQL, not {url.drivername}.")
    if not url.database or url.database == ":memory:" or url.query:
        raise InputError("An SQLite database must be a plain file, so that nothing is lost.")
    path = writable_path(url.database)
    if not path.exists():
        if not create:
            raise InputError(f"There is no database at {path}. Name yours with --db.")
        path.touch(0o600)  # it will hold users' contexts
    return str(path)


def sqlite_url(path: str) -> sa.URL:
    """On a read-only volume SQLite must be told to do without a write-ahead log."""
    if os.access(Path(path).parent, os.W_OK) or Path(f"{path}-wal").exists():
        return sa.URL.create("sqlite", database=path)
    return sa.URL.create("sqlite", database=Path(path).as_uri(), query=_UNCHANGING)
