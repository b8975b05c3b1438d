"""Opening SQLite or PostgreSQL so that a commit means synced, and upgrading its tables."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from regretless.core.errors import InputError
from regretless.core.files import writable_path
from regretless.service.errors import UnavailableError
from regretless.service.store.schema import bandits, lease

_MIGRATING = 0x7265677265746C  # an advisory lock's number
_BUSY_SECONDS = 5
_POSTGRES_DEFAULTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}


class Database:
    """`url` is an SQLAlchemy URL, or the path of an SQLite file."""

    def __init__(self, url: str, *, create: bool = False) -> None:
        self.url = _settled(url, create)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        try:
            self.engine = sa.create_engine(
                self.url,
                hide_parameters=True,
                pool_pre_ping=not self.is_sqlite,
                pool_size=8,
                pool_timeout=5,
            )
        except (ImportError, sa.exc.ArgumentError) as error:
            raise InputError(f"Cannot use {self}: {error}") from None
        sa.event.listen(self.engine, "connect", _sqlite if self.is_sqlite else _postgres)

    def __str__(self) -> str:
        """Without the password, which may also be among the options."""
        return self.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Raises UnavailableError if the database fails."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"The database is unavailable: {cause}") from error

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, on disk when the block ends."""
        with self.reading() as connection, connection.begin():
            if self.is_sqlite:
                _lock_sqlite(connection.connection.driver_connection)
            yield connection

    def try_writing(self) -> None:
        """Commit a change that means nothing. SQLite would skip one that changed nothing."""
        with self.writing() as connection:
            connection.execute(lease.update().values(expires=lease.c.expires + 1e-6))

    def upgrade(self) -> None:
        from alembic import command, config, util

        setup = config.Config()
        folder = str(Path(__file__).with_name("migrations"))
        setup.set_main_option("script_location", folder.replace("%", "%%"))
        with self.writing() as connection:
            if not self.is_sqlite:  # replicas may start together
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATING)))
            setup.attributes["connection"] = connection
            try:
                command.upgrade(setup, "head")
            except util.CommandError:
                raise InputError(f"{self} is from a later release. Upgrade regretless.") from None

    def close(self) -> None:
        self.engine.dispose()


def open_database(url: str, *, create: bool = False) -> Database:
    database = Database(url, create=create)
    try:
        with database.reading() as connection:
            _require_usable(database, connection, create)
        database.upgrade()
    except UnavailableError as error:
        raise InputError(f"Cannot open {database}. {error}") from None
    return database


def _require_usable(database: Database, connection: sa.Connection, create: bool) -> None:
    if not create and not sa.inspect(connection).has_table(bandits.name):
        raise InputError(f"regretless serve has never used {database}. Name yours with --db.")
    if not database.is_sqlite:  # or one context with an emoji would fail a whole commit
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise InputError(f"{database} is in {encoding}. Create it with ENCODING 'UTF8'.")


def _settled(text: str, create: bool) -> sa.URL:
    try:
        meant_as_url = "://" in text or re.search(r"^postgres\S*:|\b(host|password) *=", text)
        url = sa.make_url(text) if meant_as_url else sa.URL.create("sqlite", database=text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # Part of a password would otherwise pass for a host or a file, and be shown as one.
    if url is None or (url.host and "@" in f"{url.host}{url.database}"):
        raise InputError(
            "--db must look like sqlite:///file.db or postgresql://user:password@host/db, with "
            "any @ in the password written as %40."
        )
    if url.get_backend_name() in ("postgres", "postgresql"):
        query = {**_POSTGRES_DEFAULTS, **url.query, "client_encoding": "utf8"}
        return url.set(drivername="postgresql+psycopg", query=query)
    if url.get_backend_name() != "sqlite":
        raise InputError(f"The database must be SQLite or PostgreSQL, not {url.drivername}.")
    if not url.database or url.database == ":memory:" or url.query:
        raise InputError("An SQLite database must be a plain file, so that nothing is lost.")
    path = writable_path(url.database)
    if not path.exists():
        if not create:
            raise InputError(f"There is no database at {path}. Name yours with --db.")
        path.touch(0o600)  # it will hold users' contexts
    return sa.URL.create("sqlite", database=str(path))


def _sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `writing` begins transactions itself
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "fullfsync=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _lock_sqlite(connection: Any) -> None:
    """Take the write lock first, so that what the transaction reads stays true.

    SQLite's own waiting backs off to long sleeps, which would show in every percentile.
    """
    deadline = time.monotonic() + _BUSY_SECONDS
    connection.execute("PRAGMA busy_timeout=1")
    try:
        while True:
            try:
                connection.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    raise
    finally:
        connection.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")


def _postgres(connection: Any, _: object) -> None:
    # A replica that freezes in a transaction must not keep its locks.
    connection.execute("SET idle_in_transaction_session_timeout = '60s'")
    connection.execute("SET default_transaction_isolation = 'read committed'")
    if connection.execute("SHOW synchronous_commit").fetchone()[0] == "off":
        connection.execute("SET synchronous_commit = on")
    connection.commit()
