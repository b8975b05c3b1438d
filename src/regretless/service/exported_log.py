"""Stored decisions as a log that `evaluate`, `analyze` and `learn` read."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import polars as pl
from msgspec import json

from regretless.core.actions import action_text
from regretless.core.files import PathLike
from regretless.core.rewards import PLAIN
from regretless.service.offers import ServedOffer
from regretless.service.store import bandits as store
from regretless.service.store import history
from regretless.service.store.catalogues import OfferReader
from regretless.service.store.database import Database
from regretless.service.store.outcomes import Earning, accepted, earnings, events_with_repeats
from regretless.service.store.records import RewardRecord, text_of, unpacked
from regretless.service.store.schema import WAITING, Row
from regretless.tables.writing import write_table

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
    "late_reward": pl.Float64,
    "bandit": pl.String,
    "objective": pl.String,
    "unit": pl.String,  # from here on, only if some decision calls for them
    "position": pl.Int64,
    "holdout": pl.Boolean,
    "cost": pl.Float64,
    "outcome_cost": pl.Float64,
    "state": pl.String,
}
PREFIX, OUTCOME_PREFIX = "context.", "outcome."
MAX_CONTEXT_COLUMNS = 2_000  # any more are only in context_json

_PAGE, _PAGE_SIZE = 5_000, 8_000_000  # rows, and roughly bytes
_ALWAYS_TAKEN = OWN_COLUMNS.keys() - {"unit", "position", "holdout"}  # names that no field keeps


class _Exported(NamedTuple):
    row: Row
    offer: ServedOffer
    earned: Sequence[Earning]
    late: Sequence[Earning]
    state: str


def write_log(database: Database, bandit: Row, wanted: history.Selection, path: PathLike) -> int:
    """A first pass finds the columns."""
    objective, kinds = store.settings_of(bandit).objective, dict[str, set[type]]()
    used, outcomes = (
        set(list(OWN_COLUMNS)[: list(OWN_COLUMNS).index("unit")]),
        {*objective.outcomes},
    )
    used |= {"state"} if wanted.closed_by is None else set()
    for page in _pages(database, bandit, wanted):
        for row, _, earned, _, _ in page:
            used |= {"unit", "holdout"} if row.unit is not None else set()
            used |= {"position", "holdout"} if row.ranking else set()
            used |= {"cost"} if row.cost else set()
            used |= {"outcome_cost"} if any(each.price.charges for each in earned) else set()
            outcomes.update(earned[0].price.worth)
            for column, value in _fields(row.context).items():
                if column in kinds or len(kinds) < MAX_CONTEXT_COLUMNS:
                    kinds.setdefault(column, set()).add(type(value))
    types, count = {column: _dtype(own) for column, own in kinds.items()}, 0
    constants, named = (
        (store.identity(bandit), text_of(objective.state())),
        sorted(outcomes - {PLAIN}),
    )

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal count
        for page in chain([[]], _pages(database, bandit, wanted)):
            count += len(page)
            own = _own_frame(page, constants).drop(OWN_COLUMNS.keys() - used)
            amounts = [_outcome_column(page, name, len(named) == 1) for name in named]
            yield own.hstack(amounts + _context_columns(page, types, own.columns))

    write_table(frames(), path)
    return count


def _pages(database: Database, bandit: Row, wanted: history.Selection) -> Iterator[list[_Exported]]:
    """Short reads, so that a long export holds up nothing."""
    offers, after = OfferReader(bandit.key), None
    # With no wait set, a reward counts if the wait has since grown to cover it.
    covered = 0 if store.settings_of(bandit).reward_wait_seconds else bandit.wait
    while True:
        with database.reading() as connection:
            keys, room = [], _PAGE_SIZE
            for row in history.outlines(connection, bandit.key, wanted, after, _PAGE):
                if room > 0:
                    keys.append(row.key)
                    after, room = (row.time, row.key), room - row.size
            if not keys:
                return
            rows, page = history.whole(connection, keys), []
            events = events_with_repeats(connection, bandit.key, rows)
            for row in rows:
                each = _exported(row, offers.offer_of(connection, row), events[row.id], covered)
                if each.state == "finished" or wanted.closed_by is None:
                    page.append(each)
        yield page


def _exported(
    row: Row, offer: ServedOffer, events: list[RewardRecord], covered: float
) -> _Exported:
    counted, late = accepted(events), list[RewardRecord]()
    for event in events:
        if event.status == "late":
            (counted if (event.time or math.inf) - row.time < covered else late).append(event)
    waiting = row.batch == WAITING
    earned = earnings(row, counted, None if waiting or not row.active else row.default_reward)
    state = "finished" if any(each.amounts for each in earned) else "unanswered"
    if waiting or not row.active or row.repeats:
        state = "inactive" if not row.active else "repeat" if row.repeats else "waiting"
    return _Exported(row, offer, earned, earnings(row, late, 0.0) if late else (), state)


def _own_frame(page: Sequence[_Exported], constants: tuple[str, str]) -> pl.DataFrame:
    """A row for a decision, or for each position of a ranking."""
    texts, rows = {offer: _offer_cells(offer) for offer in {each.offer for each in page}}, []
    for row, offer, earned, late, state in page:
        probabilities, (offered, features) = [unpacked(row.probabilities).decode()], texts[offer]
        placed = json.decode(row.ranking or f"[[{row.action},{row.probability!r}]]")
        if row.ranking:
            probabilities = list(map(text_of, json.decode(probabilities[0])))
        for at, (action, probability) in enumerate(placed):
            drawn = row.id, round(row.time * 1e6), action_text(action), probability
            seen = row.model_version, offered, probabilities[at], features, row.context
            missed = late[at].reward or None if late else None
            arm = row.unit, at + 1 if row.ranking else None, row.held_out
            paid = earned[at].price.cost, earned[at].charged
            rows.append((*drawn, earned[at].reward, *seen, missed, *constants, *arm, *paid, state))
    return pl.DataFrame(rows, OWN_COLUMNS, orient="row")


def _outcome_column(page: Sequence[_Exported], name: str, is_only: bool) -> pl.Series:
    """An only outcome is the plain reward of the decisions from before it had a name."""
    by_row = (earned.amounts for each in page for earned in each.earned)
    amounts = [each.get(name, each.get(PLAIN) if is_only else None) for each in by_row]
    return pl.Series(OUTCOME_PREFIX + name, amounts, pl.Float64)


def _context_columns(
    page: Sequence[_Exported], types: dict[str, Any], own: list[str]
) -> list[pl.Series]:
    contexts = [
        fields for each in page for fields in [_fields(each.row.context)] * len(each.earned)
    ]
    reserved, taken, columns = {*own, *_ALWAYS_TAKEN, ""}, set(own), []
    for name, dtype in types.items():
        cells = [context.get(name) for context in contexts]
        if dtype == pl.String:
            cells = [c if c is None or isinstance(c, str) else text_of(c) for c in cells]
        elif dtype == pl.Float64:
            cells = [c if c is None else float(c) for c in cells]
        # Readers match names without regard to case or surrounding space.
        plain = name.strip().lower()
        clashes = plain in reserved or plain.startswith((PREFIX, OUTCOME_PREFIX))
        header = PREFIX + name if clashes else name
        while header.strip() in taken:
            header = PREFIX + header
        taken.add(header.strip())
        columns.append(pl.Series(header, cells, dtype))
    return columns


def _offer_cells(offer: ServedOffer) -> tuple[str, str | None]:
    if isinstance(offer.given, list):
        return text_of(offer.ids), None
    return text_of(offer.ids), text_of([each or {} for each in offer.given.values()])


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
