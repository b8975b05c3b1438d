"""A file of events as a part of a log: parsed once, and kept as arrays in a temporary file."""

import gc
import marshal
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regretless.core.actions import Offer
from regretless.core.contexts import Column, Contexts, SparseRows, token
from regretless.core.errors import InputError, shown
from regretless.core.frames import read_records
from regretless.core.limits import MAX_ACTIONS
from regretless.core.single import read_context
from regretless.logs.offers import Offers, in_order, starts_of
from regretless.logs.rows import Rows
from regretless.logs.vw.events import Event, Features, Parsed
from regretless.logs.vw.fields import Fields
from regretless.logs.vw.naming import Naming
from regretless.logs.vw.records import PackedRecords
from regretless.logs.vw.thinning import Thinning
from regretless.tables.spool import Spool

_EVENTS_PER_CHUNK, _CHARACTERS_PER_CHUNK, _CELLS_PER_CHUNK = 10_000, 8_000_000, 4_000_000
_NUMBERS = ("line", "chosen", "reward", "propensity", "survival")
_COLUMNS = (*_NUMBERS, "context", "probabilities", "caveat")


class _Listing(NamedTuple):
    """The actions of some events, in the order in which those list them."""

    ids: tuple[str, ...] | None
    described: tuple[int, ...]  # each one's place among its chunk's actions, if they have features
    whole_offer: bool


class _Chunk(NamedTuple):
    events: pl.DataFrame
    logged: SparseRows  # the logger's probabilities, by position in the listing
    contexts: dict[str, Any]  # flattened, since that is the slowest step
    listings: list[_Listing]
    actions: list[Features]  # each distinct one once
    action_contexts: dict[str, Any]


class EventsPart:
    def __init__(
        self, label: str, first_position: int, context: tuple[str, ...] | None, unit: str | None
    ) -> None:
        self.label, self._unit = label, unit
        self.events = 0
        self.left_out: Counter[str] = Counter()
        self._caveats: Counter[str] = Counter()
        self._naming, self._thinning = Naming(first_position), Thinning()
        self._fields, self._action_fields = Fields(context), Fields(None)
        self._has_offers = False
        self._ids_without_offer: set[str] = set()
        self._chunks: Spool[_Chunk] = Spool()

    def fill(self, parsed: Iterable[Parsed]) -> list[str]:
        """Check and store all events. Returns notes for the user."""
        remaining, more = iter(parsed), True
        while more:
            with _collector_paused():
                more = self._store(self._next_events(remaining))
        if self._has_offers and len(self._ids_without_offer) > MAX_ACTIONS:
            raise InputError(f"an event has more than {MAX_ACTIONS:,} actions, which is the limit")
        unnamed = (
            _features(listing, chunk.actions)
            for chunk in self._chunks
            for listing in chunk.listings
            if listing.ids is None
        )
        return [
            *(f"{count:,} events {why}." for why, count in self._caveats.items() if why),
            *self._naming.settle(unnamed),
            *self._thinning.notes(),
            *self._fields.settle("contexts", " To choose others, pass --context."),
            *self._action_fields.settle("actions"),
        ]

    def _next_events(self, parsed: Iterator[Parsed]) -> list[Event]:
        events, size = [], 0
        for event in parsed:
            if isinstance(event, str):
                self.left_out[event] += 1
                continue
            events.append(event)
            size += event.size
            if len(events) == _EVENTS_PER_CHUNK or size > _CHARACTERS_PER_CHUNK:
                break
        return events

    def _store(self, events: list[Event]) -> bool:
        """False if there are none."""
        if not events:
            return False
        each = SimpleNamespace(**{name: list(map(attrgetter(name), events)) for name in _COLUMNS})
        self.events += len(events)
        self._caveats.update(each.caveat)
        self._thinning.see(np.array(each.survival))
        records = self._fields.asked_of(each.context)
        self._fields.see(contexts := _flattened(records, each.line))
        which, listings, actions, first_lines = _listings(events)
        self._action_fields.see(action_contexts := _flattened(actions, first_lines))
        for listing in listings:
            self._has_offers |= listing.whole_offer
            if not listing.described:
                self._ids_without_offer.update(listing.ids or ())
            elif listing.ids is None:
                self._naming.see(_features(listing, actions))
        units = each.line if self._unit is None else self._units(each.context, each.line)
        table = pl.DataFrame({name: np.array(getattr(each, name)) for name in _NUMBERS})
        table = table.with_columns(
            listing=np.array(which), unit=np.array(units), record=PackedRecords.of(records).packed
        )
        logged, states = in_order(each.probabilities), (contexts.state(), action_contexts.state())
        self._chunks.append(_Chunk(table, logged, states[0], listings, actions, states[1]))
        return True

    def _units(self, contexts: list[Features], lines: Sequence[int]) -> list[int]:
        unit = Fields((name := str(self._unit),))
        read = _flattened(unit.asked_of(contexts), lines)
        cells = np.fmax(*read.columns([Column(name, False), Column(name, True)]).T)
        if np.isnan(cells).any():
            line = lines[np.isnan(cells).argmax()]
            raise InputError(f"line {line} has no {shown(name)} in its context, which --unit names")
        return [int(token(repr(cell))) for cell in cells.tolist()]

    def read(self, context: bool) -> Iterator[Rows]:
        step = min(_CELLS_PER_CHUNK // max(self._fields.width, 1), 5 * _EVENTS_PER_CHUNK)
        for chunk in self._chunks:
            rows, at = self._rows(chunk), np.arange(len(chunk.events))
            if context:
                records = PackedRecords(chunk.events["record"])
                rows = replace(
                    rows, records=records, flattened=self._fields.restored(chunk.contexts)
                )
            if self._thinning.uneven:
                at = at.repeat(self._thinning.copies(*_arrays(chunk.events, "survival", "line")))
            elif len(rows) <= step:
                yield rows
                continue
            yield from (rows.take(at[first : first + step]) for first in range(0, len(at), step))

    def _rows(self, chunk: _Chunk) -> Rows:
        which, chosen, rewards, propensities, units = _arrays(
            chunk.events, "listing", "chosen", "reward", "propensity", "unit"
        )
        ids = [
            each.ids or self._naming.ids(_features(each, chunk.actions)) for each in chunk.listings
        ]
        names, starts = sorted(set().union(*ids)), starts_of(ids)[which]
        code = {name: at for at, name in enumerate(names)}
        codes = np.array([code[name] for listed in ids for name in listed])
        has_units = self._thinning.uneven or self._unit is not None
        rows = Rows(tuple(names), codes[starts + chosen], rewards, propensities)
        rows = replace(rows, units=units if has_units else None)
        if not self._has_offers:
            return rows
        # An offer is sorted, so that events which differ only in their order share it.
        sizes = list(map(len, ids))
        order = np.lexsort((codes, np.repeat(np.arange(len(ids)), sizes)))
        positions = order.argsort() - np.repeat(starts_of(ids)[:-1], sizes)
        logged = chunk.logged
        logged = logged._replace(columns=positions[starts[logged.rows()] + logged.columns])
        return replace(rows, offers=Offers.of(self._offers(chunk, ids), which, logged))

    def _offers(self, chunk: _Chunk, all_ids: list[tuple[str, ...]]) -> list[Offer]:
        """One for each listing."""
        features = self._action_fields.restored(chunk.action_contexts).with_records(chunk.actions)
        everything = tuple(sorted(self._ids_without_offer))
        shared: dict[Any, Offer] = {}
        offers = []
        for ids, (_, described, whole_offer) in zip(all_ids, chunk.listings, strict=True):
            key: Any = tuple(sorted(ids)) if whole_offer else everything, None
            if described and features.layout.columns:
                key = tuple(zip(*sorted(zip(ids, described, strict=True)), strict=True))
            if key not in shared:
                shared[key] = Offer(key[0], key[1] and features.take(np.array(key[1])))
            offers.append(shared[key])
        return offers


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Events hold no cycles, and searching them for any takes a fifth of the time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def _listings(events: list[Event]) -> tuple[list[int], list[_Listing], list[Features], list[int]]:
    """Each event's listing, by its number; those; and the distinct actions, with a line of each.

    Parsers give the same object for features that they have seen, which is quick to recognize.
    """
    which, numbers, by_identity = [], dict[_Listing, int](), dict[Any, int]()
    places, actions, lines = dict[bytes | int, int](), list[Features](), []
    for event in events:
        seen = event.ids, event.whole_offer, *map(id, event.features or ())
        if (number := by_identity.get(seen)) is None:
            for features in event.features or ():
                if id(features) not in places:
                    written = marshal.dumps(features, 2)  # later versions mark shared objects
                    places[id(features)] = places.setdefault(written, len(actions))
                    if places[written] == len(actions):
                        actions.append(features)
                        lines.append(event.line)
            described = tuple(places[id(each)] for each in event.features or ())
            listing = _Listing(event.ids, described, event.whole_offer)
            number = by_identity[seen] = numbers.setdefault(listing, len(numbers))
        which.append(number)
    return which, list(numbers), actions, lines


def _features(listing: _Listing, actions: list[Features]) -> tuple[Features, ...]:
    return tuple(actions[at] for at in listing.described)


def _flattened(records: list[Features], lines: Sequence[int]) -> Contexts:
    try:
        return read_records(records)
    except InputError:
        for record, line in zip(records, lines, strict=True):
            try:
                read_context(record)
            except InputError as error:
                cause = str(error).rstrip(".")
                raise InputError(f"line {line} has features that cannot be used. {cause}") from None
        raise


def _arrays(table: pl.DataFrame, *names: str) -> list[Any]:
    return [table[name].to_numpy(writable=True) for name in names]
