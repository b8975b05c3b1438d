"""The actions on offer: the settings' catalogue or a request's own, less any it excludes."""

import hashlib
from functools import cached_property
from typing import Any

from msgspec import json

from regretless.core.actions import Offer, action_text, read_offer
from regretless.core.contexts import Contexts, stacked
from regretless.core.errors import InputError, shown
from regretless.core.single import read_context

MAX_CELLS = 4_000_000  # actions × distinct features: models read them as one dense table

_KEPT, _KEPT_SIZE = 512, 65_536


class ServedOffer:
    """An offer as JSON gives it, which is a list of ids or an object from id to features, and as
    models read it."""

    def __init__(self, given: list[Any] | dict[str, Any], parsed: Offer | None = None) -> None:
        self.given, self.ids = given, list(given)
        self.parsed = parsed or read_offer(self.ids)
        if parsed is None and isinstance(given, dict):
            self.parsed = Offer(self.parsed.ids, _features(given))
        columns = 0 if self.parsed.features is None else len(self.parsed.features.layout.columns)
        self.size = len(self.ids) * (16 + 8 * columns)  # roughly, in memory

    def locate(self, action: Any) -> int | None:
        index: int | None = self.parsed.position.get(action)
        return index

    def by_own_ids(self, by_action: dict[str, Any]) -> dict[Any, Any]:
        """Less any action that is not on offer."""
        places = zip(map(self.locate, by_action), by_action.values(), strict=True)
        return {self.ids[at]: value for at, value in places if at is not None}

    def only(self, ids: list[Any]) -> "ServedOffer":
        given = ids if isinstance(self.given, list) else {id: self.given[id] for id in ids}
        return ServedOffer(given, self.parsed.only(ids))


class Catalogue:
    """One value of a bandit's `actions` setting. A decision stores only its digest."""

    def __init__(self, text: str, digest: str | None = None) -> None:
        self.text, self.digest = text, digest or hashlib.sha256(text.encode()).hexdigest()[:20]

    @cached_property
    def offer(self) -> ServedOffer:
        return ServedOffer(json.decode(self.text))


def _features(actions: dict[str, Any]) -> Contexts | None:
    rows = []
    for action, features in actions.items():
        try:
            rows.append(read_context(features))
        except InputError as error:
            raise InputError(f"In the features of action {shown(action)}: {error}") from None
    columns = len({column for layout in {row.layout for row in rows} for column in layout.columns})
    if len(rows) * columns > MAX_CELLS:
        raise InputError(
            f"{len(rows):,} actions can have at most {MAX_CELLS // len(rows):,} distinct features "
            f"between them, not {columns:,}. If ids or words are used as keys, pass them as values."
        )
    return stacked(rows) if columns else None


_recent: dict[tuple[str | None, ...], ServedOffer] = {}


def offer_from(
    offered: str | None, excluded: str | None = None, catalogue: Catalogue | None = None
) -> ServedOffer:
    """The offer that a request's JSON describes. Most requests repeat a small one, and equal
    offers then share an object and a model call."""
    if catalogue and offered is excluded is None:
        return catalogue.offer
    key = offered, excluded, catalogue.digest if catalogue else None
    if known := _recent.get(key):
        return known
    offer = _described(offered, catalogue)
    if excluded is not None:
        dropped = set(map(offer.locate, json.decode(excluded)))
        if not (left := [id for at, id in enumerate(offer.ids) if at not in dropped]):
            raise InputError("Every action is excluded.")
        offer = offer.only(left)
    if offer.size + len(offered or "") + len(excluded or "") < _KEPT_SIZE:
        if len(_recent) >= _KEPT:
            _recent.clear()
        _recent[key] = offer
    return offer


def _described(offered: str | None, catalogue: Catalogue | None) -> ServedOffer:
    """A list of ids takes the features that the catalogue gives them."""
    if offered is None:
        assert catalogue is not None
        return catalogue.offer
    own = ServedOffer(json.decode(offered))
    known = catalogue and catalogue.offer
    if not (known and isinstance(own.given, list) and isinstance(known.given, dict)):
        return own
    ids = [known.parsed.own(action) for action in own.ids]
    if all(id in known.given for id in ids):
        return known.only(ids)
    return ServedOffer({action_text(id): known.given.get(id) for id in ids})
