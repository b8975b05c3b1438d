"""Finished decisions as a log that `evaluate`, `analyze` and `learn` read."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
from msgspec import json

from regretless.core.actions import action_text
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.service.offers import ServedOffer
from regretless.service.store import bandits as store
from regretless.service.store import history
from regretless.service.store.catalogues import OfferReader
from regretless.service.store.database import Database
from regretless.service.store.outcomes import Rewards, rewards_of
from regretless.service.store.records import text_of, unpacked
from regretless.service.store.schema import Row
from regretless.service.times import seconds_of
from regretless.tables.writing import table_path, write_table

OWN_COLUMNS: dict[str, Any] = {
    "id": pl.String,
    "time": pl.Datetime("us", "UTC"),
    "action": pl.String,
    "probability": pl.Float64,
    "reward": pl.Float64,
    "model_version": pl.Int64,
    "offered": pl.String,
    "offered_probabilities": pl.String,
    "offered_features": pl.String,
    "context_json": pl.String,
    "unit": pl.String,  # these three only if some decision has a unit or a ranking
    "position": pl.Int64,
    "holdout": pl.Boolean,
}
PREFIX = "context."
MAX_CONTEXT_COLUMNS = 2_000  # any more are only in context_json

_PAGE, _PAGE_SIZE = 5_000, 8_000_000  # rows, and roughly bytes


def export(
    database: Database,
    name: str,
    path: PathLike,
    since: str | None = None,
    until: str | None = None,
) -> int:
    """Write every draw that was shown and has a final reward, and return how many."""
    if str(table_path(path)) == database.url:
        raise InputError("--out would overwrite the database.")
    period = seconds_of("since", since), seconds_of("until", until)
    with database.reading() as connection:
        bandit = store.find(connection, name)
    kinds: dict[str, set[type]] = {}
    unused, count = {"unit", "position", "holdout"}, 0
    for page in _pages(database, bandit, period):
        for row, _, _ in page:
            for column, given in (("unit", row.unit), ("position", row.ranking)):
                if given is not None:
                    unused -= {column, "holdout"}
            for column, value in _fields(row.context).items():
                if column in kinds or len(kinds) < MAX_CONTEXT_COLUMNS:
                    kinds.setdefault(column, set()).add(type(value))
    types = {column: _dtype(own) for column, own in kinds.items()}

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal count
        yield _frame([], types, unused)
        for page in _pages(database, bandit, period):
            count += len(page)
            yield _frame(page, types, unused)

    write_table(frames(), path)
    return count


_Page = Sequence[tuple[Row, ServedOffer, Rewards]]


def _pages(database: Database, bandit: Row, period: tuple[Any, Any]) -> Iterator[_Page]:
    """Short reads, so that a long export holds up nothing. Closed batches never change."""
    wanted, after = history.Selection(*period, closed_by=bandit.batches), None
    offers = OfferReader(bandit.key)
    while True:
        with database.reading() as connection:
            keys, room = [], _PAGE_SIZE
            for row in history.outlines(connection, bandit.key, wanted, after, _PAGE):
                if room > 0:
                    keys.append(row.key)
                    after, room = (row.time, row.key), room - row.size
            if not keys:
                return
            rows = history.whole(connection, keys)
            rewards = rewards_of(connection, bandit.key, rows, with_repeats=True)
            page = [
                (row, offers.offer_of(connection, row), own)
                for row, own in zip(rows, rewards, strict=True)
                if own.count(None) < len(own)
            ]
        yield page


def _frame(page: _Page, types: dict[str, Any], unused: set[str]) -> pl.DataFrame:
    texts = {offer: _offer_cells(offer) for offer in {offer for _, offer, _ in page}}
    rows = [each for row, offer, own in page for each in _own_cells(row, *texts[offer], own)]
    own = pl.DataFrame(rows, OWN_COLUMNS, orient="row").drop(unused)
    contexts = [fields for row, _, own in page for fields in [_fields(row.context)] * len(own)]
    taken, columns = set(own.columns), []
    for name, dtype in types.items():
        cells = [context.get(name) for context in contexts]
        if dtype == pl.String:
            cells = [
                c if c is None or isinstance(c, str) else json.encode(c).decode() for c in cells
            ]
        elif dtype == pl.Float64:
            cells = [c if c is None else float(c) for c in cells]
        # Readers match names without regard to case or surrounding space.
        plain = name.strip().lower()
        header = (
            PREFIX + name if plain in own.columns or plain.startswith(PREFIX) or not plain else name
        )
        while header.strip() in taken:
            header = PREFIX + header
        taken.add(header.strip())
        columns.append(pl.Series(header, cells, dtype))
    return own.hstack(columns)


def _offer_cells(offer: ServedOffer) -> tuple[str, str | None]:
    if isinstance(offer.given, list):
        return text_of(offer.ids), None
    return text_of(offer.ids), text_of([each or {} for each in offer.given.values()])


def _own_cells(
    row: Row, offered: str, features: str | None, rewards: Rewards
) -> Iterator[tuple[object, ...]]:
    """A row for a decision, or for each position of a ranking."""
    probabilities, time = [unpacked(row.probabilities).decode()], round(row.time * 1e6)
    placed = json.decode(row.ranking or f"[[{row.action},{row.probability!r}]]")
    if row.ranking:
        probabilities = list(map(text_of, json.decode(probabilities[0])))
    for at, (action, probability) in enumerate(placed):
        drawn = row.id, time, action_text(action), probability, rewards[at], row.model_version
        position = at + 1 if row.ranking else None
        offer = offered, probabilities[at], features
        yield *drawn, *offer, row.context, row.unit, position, row.held_out


def _fields(text: str) -> dict[str, Any]:
    """For people to query. `read_log` takes each context whole, from `context_json`."""
    context = json.decode(text)
    fields = context if isinstance(context, dict) else {"context": context}
    return {
        name: float(value) if type(value) is int and abs(value) >= 2**63 else value
        for name, value in fields.items()
        if value is not None
    }


def _dtype(kinds: set[type]) -> Any:
    if kinds & {dict, list}:
        return pl.Object
    if str in kinds:
        return pl.String
    return pl.Boolean if kinds == {bool} else pl.Int64 if kinds == {int} else pl.Float64
