"""The busiest statements, run by the driver itself: SQLAlchemy's own work on one took longer than
the database's."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from regretless.service.store.records import text_of
from regretless.service.store.urls import SLOW_APPLICATION

_ROWS_IN_A_STATEMENT = (128, 16, 4, 1)  # few sizes, so that SQLite keeps each one prepared
_LARGE_BYTES = 2**20
_POSTGRES_TYPES = {
    sa.BigInteger: "int8",
    sa.Boolean: "bool",
    sa.Double: "float8",
    sa.Integer: "int4",
    sa.LargeBinary: "bytea",
    sa.Text: "text",
}


class Among(sa.FunctionElement[Any]):
    """`Among(column, parameter)` is IN for a list, with one SQL for any length."""

    inherit_cache = True


@compiles(Among, "sqlite")
def _among_json(element: Among, compiler: Any, **options: Any) -> str:
    column, values = (compiler.process(part, **options) for part in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


@compiles(Among, "postgresql")
def _among_array(element: Among, compiler: Any, **options: Any) -> str:
    column, values = (compiler.process(part, **options) for part in element.clauses)
    return f"{column} = ANY({values})"


def allow_time_for(connection: sa.Connection, size: float) -> None:
    """Or a replica that is still sending or reading that many bytes would be taken for frozen."""
    if size > _LARGE_BYTES and connection.dialect.name != "sqlite":
        connection.execute(
            sa.select(sa.func.set_config("application_name", SLOW_APPLICATION, True))
        )


def unseen(limit: int) -> Any:
    """Until PostgreSQL has statistics it takes a bandit's rows to be few, and given a plain limit
    it would sort them all. One that it cannot see keeps it to the index."""
    return sa.select(sa.literal(limit, sa.BigInteger)).scalar_subquery()


class Statement:
    """Compiled once for each kind of database. Values come back as the driver gives them."""

    def __init__(self, statement: Any) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, dict[str, Any], Any]] = {}

    def rows(self, connection: sa.Connection, **given: Any) -> list[Any]:
        with _cursor(connection) as cursor:
            cursor.execute(*self._bound(connection.dialect, given))
            return list(cursor.fetchall())

    def changes(self, connection: sa.Connection, **given: Any) -> int:
        with _cursor(connection) as cursor:
            cursor.execute(*self._bound(connection.dialect, given))
            return int(cursor.rowcount)

    def _bound(self, dialect: sa.Dialect, given: dict[str, Any]) -> tuple[str, Any]:
        if dialect.name not in self._compiled:
            made = self._statement.compile(dialect=dialect)
            self._compiled[dialect.name] = str(made), made.params, made.positiontup
        text, constants, order = self._compiled[dialect.name]
        values = constants | given
        if order is None:
            return text, values
        return text, [text_of(v) if type(v := values[name]) is list else v for name in order]


def append(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Iterable[Any]
) -> None:
    """Insert tuples. Null is slow to bind, so a column that holds nothing else is left out."""
    by_column = dict(zip(columns, zip(*rows, strict=True), strict=True))
    given = {
        name: own
        for name, own in by_column.items()
        if own[0] is not None or own.count(None) < len(own) or table.c[name].server_default
    }
    target, rows = f"{table.name} ({', '.join(given)})", list(zip(*given.values(), strict=True))
    with _cursor(connection) as cursor:
        if connection.dialect.name != "sqlite":
            with cursor.copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types([_POSTGRES_TYPES[type(table.c[name].type)] for name in given])
                for row in rows:
                    copy.write_row(row)
            return
        done = 0
        for count in _ROWS_IN_A_STATEMENT:  # each statement gives up the interpreter's lock
            while len(rows) - done >= count:
                values = list(chain.from_iterable(rows[done : done + count]))
                cursor.execute(_insert(target, len(given), count), values)
                done += count


@lru_cache(maxsize=128)
def _insert(target: str, columns: int, rows: int) -> str:
    row = f"({', '.join('?' * columns)})"
    return f"INSERT INTO {target} VALUES {', '.join([row] * rows)}"


@contextmanager
def _cursor(connection: sa.Connection) -> Iterator[Any]:
    """Its errors are SQLAlchemy's, like any other statement's."""
    failure = connection.dialect.loaded_dbapi.Error
    try:
        driver: Any = connection.connection.driver_connection
        yield driver.cursor() if connection.dialect.name == "sqlite" else driver.cursor(binary=True)
    except failure as error:
        raise sa.exc.DBAPIError.instance(None, None, error, failure) from error
