"""A whole copy of the database at one moment, as an SQLite file, and its way back.

A copy keeps its source's format, so the release that wrote it can still serve it.
"""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from regretless.core.errors import InputError
from regretless.core.files import PathLike, drafting, writable_path
from regretless.service.errors import UnavailableError
from regretless.service.store.database import Database, format_of
from regretless.service.store.schema import bandits, decisions, models
from regretless.service.store.statements import append

_ROWS_AT_ONCE = 200  # and each may be a megabyte
_MADE_BY_MIGRATIONS = ("regretless_lease", "regretless_version")


def back_up(url: str, path: PathLike) -> int:
    """Write the copy, which appears only once it is whole. Returns how many decisions it has."""
    target = writable_path(path)
    with closing(Database(url)) as source:
        if source.is_sqlite and str(target) in (source.url + end for end in ("", "-wal", "-shm")):
            raise InputError("--out would overwrite the database.")
        if Path(f"{target}-wal").exists():
            raise InputError(f"{path} is a database in use, or was not closed. Name another.")
        try:
            with drafting(path, private=True) as draft, closing(Database(str(draft))) as copy:
                return _copy(source, copy)
        except UnavailableError as error:
            raise UnavailableError(f"{path} was not written. {error}") from None


def restore(path: PathLike, url: str) -> int:
    """Copy a backup into a database that has no bandits, in one transaction."""
    with closing(Database(str(writable_path(path)))) as source:
        try:
            backed_up = source.stored_format()
        except InputError as error:
            raise InputError(f"{path} cannot be read as a whole backup. {error}") from None
        if not backed_up:
            raise InputError(f"{path} is not a backup. Name a file that `regretless backup` wrote.")
        with closing(Database(url, create=True)) as target:
            if (wanted := target.stored_format()) <= backed_up:
                return _copy(source, target)
            # A later server has made the tables, so a scratch copy is brought up to them.
            with (
                TemporaryDirectory() as folder,
                closing(Database(f"{folder}/scratch.db", create=True)) as scratch,
            ):
                _copy(source, scratch)
                scratch.upgrade(wanted)
                return _copy(scratch, target)


def _copy(source: Database, target: Database) -> int:
    if not target.stored_format():
        target.upgrade(source.used_format())
    with source.snapshot() as reader, target.writing() as writer:
        if writer.scalar(sa.select(sa.func.count()).select_from(bandits)):
            raise InputError(f"{target} already has bandits. Restore into a new database.")
        if format_of(writer) != format_of(reader):
            raise InputError(f"{target} has another release's tables. Restore into a new one.")
        for table in _tables(writer):
            at_once = 1 if table.name == models.name else _ROWS_AT_ONCE
            rows = reader.execute(table.select(), execution_options={"yield_per": at_once})
            for part in rows.partitions(at_once):
                append(writer, table, table.c.keys(), map(tuple, part))
            if "key" in table.c and not target.is_sqlite:
                sequence = sa.func.pg_get_serial_sequence(table.name, "key")
                writer.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.key))))
        return int(writer.scalar(sa.select(sa.func.count()).select_from(decisions)) or 0)


def _tables(connection: sa.Connection) -> list[sa.Table]:
    """As they are in this database's format, with types that suit either kind of database."""
    stored = sa.MetaData()
    stored.reflect(connection, only=lambda name, _: name.startswith("regretless_"))
    for table in stored.tables.values():
        for column in table.c:
            column.type = column.type.as_generic()
    return [table for table in stored.sorted_tables if table.name not in _MADE_BY_MIGRATIONS]
