"""Room set aside beside an SQLite file, since even deleting needs some when the disk is full."""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from regretless.service.errors import UnavailableError
from regretless.service.store import deleting
from regretless.service.store.database import Database

_MOST_BYTES, _SHARE_OF_FREE = 64 * 2**20, 0.1
_PLENTY_BYTES = 5 * 2**30  # with this much free, none is needed yet

_Result = TypeVar("_Result")


def set_aside(database: Database) -> None:
    """Make the reserve, or a larger one, if the disk is getting full and has room for it."""
    file = _file(database)
    with suppress(OSError):
        if database.is_sqlite and (free := shutil.disk_usage(file.parent).free) < _PLENTY_BYTES:
            size = min(int(_SHARE_OF_FREE * free), _MOST_BYTES)
            if size > 2 * (file.stat().st_size if file.exists() else 0):
                file.write_bytes(os.urandom(size))  # which no file system can compress


def release_for_retention(database: Database, error: UnavailableError, now: float) -> None:
    with suppress(UnavailableError):
        if _is_full(error) and deleting.any_expired(database, now):
            _release(database)


def drawing_on(database: Database, work: Callable[[], _Result]) -> _Result:
    """For work that can be repeated, and that may make room."""
    try:
        return work()
    except UnavailableError as error:
        if not _is_full(error):
            raise
    _release(database)
    return work()


def _is_full(error: UnavailableError) -> bool:
    cause = getattr(error.__cause__, "orig", error.__cause__)
    return getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


def _release(database: Database) -> None:
    _file(database).unlink(missing_ok=True)
    database.drop_overwritten_pages()


def _file(database: Database) -> Path:
    return Path(f"{database.url}-reserve")
