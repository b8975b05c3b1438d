"""Ids for actions that the log does not name."""

from collections.abc import Iterator

from regretless.logs.ids import id_text
from regretless.logs.vw.events import Features

_MOST_NAMES, _LONGEST_NAME = 1000, 200


class Naming:
    """By position, unless actions change places and their features can tell them apart."""

    def __init__(self, first_position: int) -> None:
        self._first = first_position
        self._at: dict[int, str] = {}
        self._names: set[str] = set()
        self._distinct, self._moved = True, False

    def see(self, actions: tuple[Features, ...]) -> None:
        if not self._distinct:
            return
        names = [_name(features) for features in actions]
        self._names.update(names)
        self._moved |= any(self._at.setdefault(at, name) != name for at, name in enumerate(names))
        self._distinct = (
            len(set(names)) == len(names)
            and len(self._names) <= _MOST_NAMES
            and all(0 < len(name) <= _LONGEST_NAME for name in names)
        )

    def ids(self, actions: tuple[Features, ...]) -> tuple[str, ...]:
        if self._distinct and self._moved:
            return tuple(map(_name, actions))
        return tuple(str(self._first + at) for at in range(len(actions)))

    def notes(self) -> list[str]:
        if not self._names:
            return []
        if self._distinct and self._moved:
            return ["Actions with no tag change places, so they are named by their features."]
        return [
            f"Actions with no tag are named by their position in the event, from {self._first}."
        ]


def _name(features: Features) -> str:
    return id_text(" ".join(sorted(_words(features))))


def _words(features: Features) -> Iterator[str]:
    """Text and flags. Other numbers, such as a price, may change while the action is the same."""
    for name, value in features.items():
        if isinstance(value, dict):
            yield from _words(value)
        elif isinstance(value, str):
            yield f"{name}={value}"
        elif value == 1:
            yield name
