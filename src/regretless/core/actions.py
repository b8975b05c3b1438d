"""Action ids, and the actions on offer in a round.

Text is read as written, apart from the spaces around it and its Unicode form, so "01" and "1" are
two actions. A number or a boolean is the same action as the text that prints it, so 3, 3.0 and
"3" are one. Every id is matched through `ActionLookup`, and is handed back as the caller gave it.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from itertools import count, islice
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np

from regretless.core.arrays import Ints
from regretless.core.contexts import Contexts, stacked
from regretless.core.errors import InputError, listed, shown
from regretless.core.frames import read_contexts
from regretless.core.json_values import as_json_value, untagged
from regretless.core.limits import MAX_ACTIONS, MAX_FEATURES, MAX_MAGNITUDE

# Text, a number or a boolean. Any, so that callers get back the type that they put in.
Action: TypeAlias = Any


def read_action(action: object) -> Action:
    if type(action) is int and -MAX_MAGNITUDE < action < MAX_MAGNITUDE:
        return action
    if isinstance(action, np.generic):
        action = action.item()
    if isinstance(action, str) or (
        isinstance(action, int | float) and abs(action) <= MAX_MAGNITUDE
    ):
        return action
    if isinstance(action, Enum):
        raise InputError(
            f"A model file cannot hold {shown(action)}. Use its value, a StrEnum or an IntEnum."
        )
    raise InputError(
        f"An action's id is text or a finite number, not {shown(action)}. To describe actions, "
        'pass a dict from id to features, such as {"story-7": {"topic": "sport"}}.'
    )


def action_text(action: Action) -> str:
    """How a file writes an id."""
    return _spellings(read_action(action))[0]


def _spellings(action: object) -> tuple[str, ...]:
    """The ways in which an id is written, the plainest first. What is not an id has none."""
    if isinstance(action, str):
        return (normalize("NFC", action.strip()),)
    if isinstance(action, np.generic):
        action = action.item()
    if isinstance(action, bool):
        return str(action).lower(), str(action), str(action).upper()
    if not isinstance(action, int | float) or not abs(action) <= MAX_MAGNITUDE:
        return ()
    return (repr(action),) if action % 1 else (str(int(action)), f"{int(action)}.0")


class ActionLookup(dict[Action, int]):
    """The index of each id, which `[]`, `get` and `in` find under any of its spellings.

    An exact match comes first, so a stored model that holds both 1 and "1" keeps them apart.
    """

    __slots__ = ("_spelled",)

    def __init__(self, ids: Iterable[Action] = ()) -> None:
        dict.__init__(self, zip(ids, count()))
        self._spelled: dict[str, int] | None = None  # made on the first miss

    def add(self, action: Action) -> None:
        """Give `action` the next index, unless it has one."""
        if action not in self:
            self._by_spelling().update(dict.fromkeys(_spellings(action), len(self)))
            self[action] = len(self)

    def get(self, action: Action, default: Any = None) -> Any:
        index = dict.get(self, action)
        if index is not None:
            return index
        spelled = self._by_spelling()
        for text in _spellings(action):
            if text in spelled:
                return spelled[text]
        return default

    def indices(self, ids: Iterable[Action]) -> Ints:
        """The index of each of `ids`, or -1."""
        return np.array(self.find(ids), np.int64)

    def find(self, ids: Iterable[Action]) -> list[int]:
        """The same as a list."""
        ids = tuple(ids)
        found: list[Any] = list(map(super().get, ids))
        if None in found:
            found = [
                self.get(a, -1) if at is None else at for a, at in zip(ids, found, strict=True)
            ]
        return found

    def __contains__(self, action: object) -> bool:
        return self.get(action) is not None

    def __missing__(self, action: Action) -> int:
        index: int | None = self.get(action)
        if index is None:
            raise KeyError(action)
        return index

    def _by_spelling(self) -> dict[str, int]:
        if self._spelled is None:
            self._spelled = {text: at for a, at in self.items() for text in _spellings(a)}
        return self._spelled


class Offer:
    """The actions on offer, and a row of features for each if they have any."""

    __slots__ = ("features", "ids", "position")

    def __init__(self, ids: tuple[Action, ...], features: Contexts | None = None) -> None:
        self.ids, self.features = ids, features
        self.position = ActionLookup(ids)

    def __len__(self) -> int:
        return len(self.ids)

    def own(self, action: Action) -> Action:
        """This offer's id for `action`, or `action` itself if it is not on offer."""
        index = self.position.get(action)
        return action if index is None else self.ids[index]

    def has_same_actions(self, other: "Offer") -> bool:
        return len(self) == len(other) and all(action in other.position for action in self.ids)

    def only(self, ids: Sequence[Action]) -> "Offer":
        """These actions, in this order, with their features."""
        if self.features is None:
            return Offer(tuple(ids))
        return Offer(tuple(ids), self.features.take(np.array([self.position[a] for a in ids])))

    def parts(self, index: int) -> dict[str, Any]:
        """An action's features as they were given, less the lists, which may be long vectors."""
        given = self.features and self.features.records[index]
        fields = given.items() if isinstance(given, Mapping) else ()
        return {k: v for k, v in fields if not isinstance(v, list | tuple | np.ndarray)}

    def state(self) -> dict[str, Any]:
        if self.features is None:
            return {"ids": self.ids, "features": None}
        parts = json.dumps(as_json_value(list(map(self.parts, range(len(self)))), tagged=True))
        return {"ids": self.ids, "features": self.features.state() | {"parts": parts}}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Offer":
        if features := state["features"]:
            parts = json.loads(features["parts"], object_hook=untagged)
            features = Contexts.from_state(features, parts)
        return Offer(tuple(state["ids"]), features)


class UnrecordedOffer(Offer):
    """Holds only the action that was drawn, since nobody recorded what else was on offer."""

    __slots__ = ()


Actions: TypeAlias = Iterable[Action] | Mapping[Action, Any] | Offer


def read_offer(actions: Actions) -> Offer:
    """A list of ids, or a dict from id to features."""
    if isinstance(actions, Offer):
        return actions
    is_table = hasattr(actions, "columns")  # it would give its columns, not its rows
    if is_table or isinstance(actions, str | bytes) or not isinstance(actions, Iterable):
        raise InputError(f'actions must be a list such as ["a", "b"], not {shown(actions)}.')
    ids = [a if type(a) is str else read_action(a) for a in islice(actions, MAX_ACTIONS + 1)]
    if not ids:
        raise InputError("There must be at least one action.")
    _refuse_too_many(ids)
    if isinstance(actions, set | frozenset):  # a set's order differs from process to process
        ids.sort(key=repr)
    offer = Offer(tuple(ids), _read_features(actions) if isinstance(actions, Mapping) else None)
    if len(offer.position) < len(ids) or not _spelled_one_way(ids):
        _refuse_repeats(offer)
    return offer


def _spelled_one_way(ids: list[Action]) -> bool:
    """A quick test that different ids are different actions."""
    kinds = set(map(type, ids))
    if kinds == {str}:
        return "".join(ids).isascii() and list(map(str.strip, ids)) == ids
    return kinds == {int}


def _refuse_repeats(offer: Offer) -> None:
    seen: set[str] = set()
    for index, action in enumerate(offer.ids):
        texts = _spellings(action)
        if offer.position[action] != index or not seen.isdisjoint(texts):
            raise InputError(f"Action {shown(action)} is listed twice.")
        seen.update(texts)


def _refuse_too_many(ids: Sequence[Action]) -> None:
    if len(ids) > MAX_ACTIONS:
        raise InputError(f"At most {MAX_ACTIONS:,} actions can be on offer at once.")


def _read_features(actions: Mapping[Action, Any]) -> Contexts | None:
    try:
        features = read_contexts(list(actions.values()))
    except InputError as error:
        raise InputError(f"In the actions' features: {error}") from None
    return features if features.layout.columns else None


def merged(old: Offer, new: Offer) -> Offer:
    """The actions of both, with the features that `new` gives in place of those in `old`."""
    ids = (*old.ids, *(action for action in new.ids if action not in old.position))
    _refuse_too_many(ids)
    if new.features is None:
        return Offer(ids) if old.features is None else with_features_from(old, Offer(ids))
    before = read_contexts([None] * len(old)) if old.features is None else old.features
    rows = [len(old) + new.position[a] if a in new.position else old.position[a] for a in ids]
    return Offer(ids, stacked([before, new.features]).take(np.array(rows)))


def described(own: Offer, shown_in: Mapping[Action, Offer]) -> Offer:
    """Each action of `own` that has no features takes them from its offer in `shown_in`."""
    counts = np.zeros(len(own)) if own.features is None else np.diff(own.features.sparse().starts)
    ids = [a for a, held in zip(own.ids, counts, strict=True) if a in shown_in and not held]
    rows = [row for a in ids if (row := shown_in[a].only([a]).features) is not None]
    if not rows or len({c for row in rows for c in row.layout.columns}) > MAX_FEATURES // 2:
        return own  # too many to hold as one offer, so they must come with each decision
    return merged(own, Offer(tuple(ids), stacked(rows)))


def with_features_from(known: Offer, offer: Offer) -> Offer:
    """The actions of `offer`, with the features that `known` has for them."""
    assert known.features is not None
    padded = stacked([known.features, read_contexts([None])])
    return Offer(offer.ids, padded.take(known.position.indices(offer.ids)))


def positions(wanted: Sequence[Action], among: Sequence[Action]) -> Ints:
    """Where each of `wanted` is in `among`."""
    position = ActionLookup(among)
    if absent := [action for action in wanted if action not in position]:
        raise InputError(f"The actions are {listed(among)}, and do not include {listed(absent)}.")
    return position.indices(wanted)
