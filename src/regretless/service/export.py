"""Exporting a bandit's decisions or its rewards: all, those of a period, or only what is new."""

import math
import time
from collections.abc import Iterator
from typing import Any

import polars as pl
from msgspec import DecodeError, Struct, json

from regretless.core.actions import action_text
from regretless.core.errors import InputError
from regretless.core.files import PathLike, replacing, writable_path
from regretless.service.exported_log import write_log
from regretless.service.store import bandits as store
from regretless.service.store import history, journal
from regretless.service.store.database import Database
from regretless.service.store.records import shown_actions
from regretless.service.store.schema import Row
from regretless.service.times import seconds_of
from regretless.tables.writing import table_path, write_table

EVENT_COLUMNS: dict[str, Any] = {
    "decision_id": pl.String,
    "unit": pl.String,
    "time": pl.Datetime("us", "UTC"),
    "event": pl.String,
    "event_id": pl.String,
    "value": pl.Float64,
    "action": pl.String,
    "status": pl.String,
}

_PAGE = 5_000


class Bookmark(Struct, forbid_unknown_fields=True):
    """How far a bandit has been exported. It is kept in the user's file, as JSON."""

    bandit: str
    batch: int = 0
    arrived: float = 0.0


def export(
    database: Database,
    name: str,
    path: PathLike,
    since: str | None = None,
    until: str | None = None,
    *,
    events: bool = False,
    unfinished: bool = False,
    bookmark: PathLike | None = None,
) -> int:
    """Write every draw that was shown and has a final reward, and return how many. With a
    `bookmark`, only what is new since it was last used."""
    if str(table_path(path)) == database.url:
        raise InputError("--out would overwrite the database.")
    if bookmark and (since or until):
        raise InputError("--bookmark keeps its own place, so it cannot go with --since or --until.")
    wanted = history.Selection(seconds_of("since", since), seconds_of("until", until))
    with store.reading(database, name) as (connection, bandit):
        place = _read_bookmark(bookmark, store.identity(bandit))
        if place.batch and not events:
            oldest = history.earliest(connection, bandit.key, place.batch) or math.inf
            wanted = wanted._replace(since=oldest, past_batch=place.batch)
    if events:
        end = time.time() if bookmark else math.inf
        if bookmark:
            journal.seal(database, bandit.key, end)
        count = write_table(_event_frames(database, bandit, (place.arrived, end), wanted), path)
        place.arrived = max(place.arrived, end)
    else:
        wanted = wanted._replace(closed_by=None if unfinished else bandit.batches)
        count, place.batch = write_log(database, bandit, wanted, path), bandit.batches
    if bookmark:
        with replacing(bookmark) as file:
            file.write(json.encode(place))
    return count


def _read_bookmark(path: PathLike | None, bandit: str) -> Bookmark:
    if path is None or not (file := writable_path(path)).exists():
        return Bookmark(bandit)
    try:
        place = json.decode(file.read_bytes(), type=Bookmark)
    except DecodeError:
        raise InputError(
            f"{path} is not a bookmark. Name a file that does not exist yet."
        ) from None
    if place.bandit != bandit:
        raise InputError(f"{path} is the bookmark of another bandit, {place.bandit}.")
    return place


def _event_frames(
    database: Database, bandit: Row, arrivals: tuple[float, float], wanted: history.Selection
) -> Iterator[pl.DataFrame]:
    first, end = wanted.since or 0.0, wanted.until or math.inf
    after = 0
    while True:
        with database.reading() as connection:
            page = history.events(connection, bandit.key, arrivals, after, _PAGE)
        rows = [
            (
                *(
                    e.draw or e.decision or None,
                    e.unit or e.decided_for,
                    e.time and round(e.time * 1e6),
                ),
                *(e.event, e.event_id, e.value),
                *(e.action and action_text(shown_actions(e)[e.position]), e.status),
            )
            for e in page
            if first <= (e.time or 0.0) < end
        ]
        yield pl.DataFrame(rows, EVENT_COLUMNS, orient="row")
        if len(page) < _PAGE:
            return
        after = page[-1].key
