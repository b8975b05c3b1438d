"""Finding the draw that a returning unit keeps, whichever replica made it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from regretless.service.offers import ServedOffer
from regretless.service.store.records import DecisionRecord, packed, shown_actions, text_of
from regretless.service.store.schema import WAITING, decisions

Unit = tuple[int, str]  # a bandit's key and a unit's id

REMEMBERED = 20  # draws of one unit, as for pages with different offers

_OWN = decisions.c
_INHERITED = ("held_out", "weight", "epoch", "model_version", "holdout")  # by a repeat
# A deferred draw counts while it can still be activated. + 0: not by those columns' index.
_RANKED = (
    sa.select(
        *_OWN[("unit", "id", "active", "action", "ranking", *_INHERITED)],
        sa.func.row_number().over(partition_by=_OWN.unit, order_by=_OWN.key.desc()).label("age"),
    )
    .where(_OWN.bandit == sa.bindparam("of"), _OWN.unit.in_(sa.bindparam("units")))
    .where(_OWN.repeats.is_(None), _OWN.time > sa.bindparam("since"))
    .where(_OWN.active | ((_OWN.batch + 0 == WAITING) & (_OWN.due + 0 > sa.bindparam("now"))))
    .subquery()
)
_DRAWS = sa.select(_RANKED).where(_RANKED.c.age <= REMEMBERED).order_by(_RANKED.c.age.desc())
_LOCK = sa.text("SELECT pg_advisory_xact_lock(id) FROM unnest(CAST(:ids AS bigint[])) AS id")


def lock_units(connection: sa.Connection, units: Iterable[Unit]) -> None:
    """No other replica adds a sticky draw or a reward for one of these until the commit."""
    ids = {xxh3_64_intdigest(unit.encode(), bandit) >> 1 for bandit, unit in units}
    if ids and connection.dialect.name != "sqlite":  # which has one writer at a time anyway
        connection.execute(_LOCK, {"ids": sorted(ids)})


def draws_of(
    connection: sa.Connection, wanted: Iterable[tuple[Unit, float]], now: float
) -> dict[Unit, list[Any]]:
    """Each unit's draws since a time, oldest first."""
    units, found = defaultdict(set), defaultdict(list)
    for (bandit, unit), since in wanted:
        units[bandit, since].add(unit)
    for (bandit, since), own in units.items():
        values = {"of": bandit, "units": list(own), "since": since, "now": now}
        for row in connection.execute(_DRAWS, values):
            found[bandit, row.unit].append(row)
    return found


def repeat_of(
    draws: list[Any], fresh: DecisionRecord, offer: ServedOffer, closed: Sequence[int]
) -> DecisionRecord | None:
    """`fresh` with the action of the latest draw that is still on offer, which is now certain."""
    count = len(shown_actions(fresh))
    for draw in reversed(draws):
        places = [offer.locate(action) for action in shown_actions(draw)]
        if len(places) != count or None in places or places[0] in closed:
            continue
        ids = [offer.ids[at] for at in places if at is not None]
        certain = [[float(at == place) for at in range(len(offer.ids))] for place in places]
        return replace(
            fresh,
            repeats=draw.id,
            action=text_of(ids[0]),
            probability=1.0,
            ranking=fresh.ranking and text_of([(action, 1.0) for action in ids]),
            probabilities=packed(certain if fresh.ranking else certain[0]),
            **{name: getattr(draw, name) for name in _INHERITED},
        )
    return None
