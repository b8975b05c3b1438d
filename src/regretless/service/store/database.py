"""Opening SQLite or PostgreSQL so that a commit means synced, and upgrading its tables."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from regretless.core.errors import InputError
from regretless.service.errors import UnavailableError
from regretless.service.store import urls
from regretless.service.store.schema import lease

# Before these, a statement took only 999 values, and a failed ping raised no error.
_FLOORS = {"SQLite": (3, 32), "SQLAlchemy": (2, 0, 5)}
_MIGRATIONS = Path(__file__).with_name("migrations")
_VERSION = sa.table("regretless_version", sa.column("version_num"))  # Alembic's
FORMAT = len(list(_MIGRATIONS.glob("versions/v*.py")))

_MIGRATING = 0x7265677265746C  # an advisory lock's number
_READ_ONLY = "25006"  # an SQLSTATE
_BUSY_SECONDS = 5
_TRUSTED_SECONDS = 0.5  # for which a connection that has been used needs no ping
_CHECKPOINT_TRIES, _CHECKPOINT_MS = 10, 50

# PostgreSQL's own time limits miss a client that stops part way through sending a statement.
_END_FROZEN = sa.text("""
    WITH own AS MATERIALIZED (
        SELECT pid, xact_start, backend_xid, wait_event, wait_event_type,
            clock_timestamp() - state_change
                - CASE application_name WHEN :slow THEN interval '5min' ELSE '0s' END AS silent
        FROM pg_stat_activity
        WHERE application_name IN (:application, :slow)
            AND datname = current_database() AND usename = current_user
    )
    SELECT pg_terminate_backend(pid) FROM own
    WHERE xact_start IS NOT NULL AND wait_event_type = 'Client' AND silent > interval '2s' AND (
        silent > interval '30s' AND backend_xid IS NOT NULL
        OR pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM own WHERE wait_event_type = 'Lock')
    )
""").bindparams(application=urls.APPLICATION, slow=urls.SLOW_APPLICATION)


class Database:
    """`url` is a URL, or the path of an SQLite file.

    It keeps no state in a PostgreSQL session, so a pooler may swap sessions between transactions.
    """

    def __init__(self, url: str, *, create: bool = False) -> None:
        pool: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "pool_timeout": 5}
        pool["pool_use_lifo"] = True  # the connection used last has the warmest caches
        options = urls.postgres_options(url)
        self.is_sqlite, self._commits_early = options is None, False
        _require_version("SQLAlchemy", sa.__version__)
        if options is None:
            _require_version("SQLite", sqlite3.sqlite_version)
            self.url = urls.sqlite_path(url, create)
            self._name = f"sqlite:///{self.url}"
            self.engine = sa.create_engine(urls.sqlite_url(self.url), **pool)
        else:
            self.url, self._name = url, urls.postgres_name(options)
            self.engine = sa.create_engine(
                "postgresql+psycopg://",
                connect_args={**options, "prepare_threshold": None},
                isolation_level="READ COMMITTED",
                **pool,
            )
            sa.event.listen(self.engine, "checkout", self._require_alive)
        sa.event.listen(self.engine, "connect", _sqlite if self.is_sqlite else self._postgres)

    def __str__(self) -> str:
        return self._name

    def _postgres(self, connection: Any, _: object) -> None:
        self._commits_early = connection.execute("SHOW synchronous_commit").fetchone()[0] == "off"
        connection.commit()

    def _require_alive(self, connection: Any, record: Any, _: object) -> None:
        """Have the pool replace a dead connection. A busy one is spared the round trip."""
        now = time.monotonic()
        try:
            if now - record.info.get("used", now) > _TRUSTED_SECONDS:
                self.engine.dialect.do_ping(connection)
            else:  # a server that hangs up sends its reason, and only then the end of the stream
                connection.pgconn.consume_input()
                connection.pgconn.consume_input()
        except self.engine.dialect.loaded_dbapi.Error as error:
            raise sa.exc.InvalidatePoolError(str(error)) from error
        record.info["used"] = now

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Raises UnavailableError if the database fails."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
            first_line = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"The database is unavailable: {first_line}") from error

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, on disk when the block ends."""
        with self.reading() as connection, connection.begin():
            if self.is_sqlite:
                _lock_sqlite(_driver(connection))
            elif self._commits_early:
                connection.exec_driver_sql("SET LOCAL synchronous_commit = on")
            try:
                yield connection
            except sa.exc.DBAPIError as error:
                # A session that began read-only would stay so for good. A pooler drops its own
                # only if we hang up before the transaction ends.
                if getattr(error.orig, "sqlstate", None) == _READ_ONLY:
                    connection.invalidate()
                    self.engine.dispose()
                raise

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Every read sees the database as it was at the first."""
        with self.reading() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def end_frozen_transactions(self) -> int:
        """Roll back those of a replica that has stopped while it holds locks that others need."""
        if self.is_sqlite:
            return 0
        with self.reading() as connection:
            return len(connection.execute(_END_FROZEN).all())

    def drop_overwritten_pages(self) -> None:
        """SQLite's write-ahead log would otherwise keep copies of rows that were just deleted.

        Writers wait while this waits for readers, so it gives way to a long one, such as a backup.
        """
        for _ in range(_CHECKPOINT_TRIES if self.is_sqlite else 0):
            with self.reading() as connection, _busy_timeout(_driver(connection), _CHECKPOINT_MS):
                if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    return
            time.sleep(_CHECKPOINT_MS / 1000)

    def try_writing(self) -> None:
        """Commit a change that means nothing. SQLite would skip one that changed nothing."""
        with self.writing() as connection:
            connection.execute(lease.update().values(expires=lease.c.expires + 1e-6))

    def stored_format(self) -> int:
        """Refuses a database that this release cannot use."""
        try:
            with self.reading() as connection:
                if not self.is_sqlite:  # or one context with an emoji would fail a whole commit
                    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
                    if encoding not in ("UTF8", "SQL_ASCII"):
                        raise InputError(f"{self} is in {encoding}. Create it with ENCODING UTF8.")
                number = format_of(connection)
        except UnavailableError as error:
            raise InputError(f"Cannot open {self}. {error}") from None
        if number > FORMAT:
            raise InputError(f"{self} is from a later release. Upgrade regretless.")
        return number

    def used_format(self) -> int:
        if number := self.stored_format():
            return number
        raise InputError(f"regretless serve has never used {self}. Name yours with --db.")

    def upgrade(self, to_format: int = FORMAT) -> None:
        from alembic import command, config

        setup = config.Config()
        setup.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        with self.writing() as connection:
            if not self.is_sqlite:  # replicas may start together
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATING)))
            setup.attributes["connection"] = connection
            command.upgrade(setup, str(to_format))

    def close(self) -> None:
        self.engine.dispose()


def open_database(url: str, *, create: bool = False) -> Database:
    """Only a server may `create`, which also migrates: an earlier one may be running on it."""
    database = Database(url, create=create)
    with ExitStack() as on_refusal:
        on_refusal.callback(database.close)  # or SQLite leaves its -wal and -shm files behind
        if create:
            outdated = database.stored_format() < FORMAT
            if database.is_sqlite:
                with database.reading() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")  # the file remembers it
            if outdated:
                database.upgrade()
        elif database.used_format() < FORMAT:
            raise InputError(
                f"{database} is from an earlier release, and was left as it is. Use that release, "
                "or take a backup and start `regretless serve`, which upgrades it."
            )
        on_refusal.pop_all()
    return database


def format_of(connection: sa.Connection) -> int:
    """The number of the last migration, or 0 if there are no tables."""
    migrated = sa.inspect(connection).has_table(_VERSION.name)
    return int(connection.scalar(_VERSION.select()) or 0) if migrated else 0


def _require_version(library: str, version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version))) < (floor := _FLOORS[library]):
        needed = ".".join(map(str, floor))
        raise InputError(f"This needs {library} {needed} or later, and Python here has {version}.")


def _sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `writing` begins transactions itself
    for pragma in ("synchronous=FULL", "fullfsync=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _lock_sqlite(connection: Any) -> None:
    """Take the write lock first, so that what the transaction reads stays true.

    SQLite's own waiting backs off to long sleeps, which would show in every percentile.
    """
    deadline = time.monotonic() + _BUSY_SECONDS
    with _busy_timeout(connection, 1):
        while True:
            try:
                connection.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    raise


def _driver(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection


@contextmanager
def _busy_timeout(connection: Any, milliseconds: int) -> Iterator[None]:
    connection.execute(f"PRAGMA busy_timeout={milliseconds}")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")
