"""Matching the columns that a caller names to those that a table has."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from regretless.core.errors import InputError, listed, shown
from regretless.tables.limits import check_width


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def loose(name: str) -> str:
    return tidy(name).casefold()


def check_names(names: Sequence[str]) -> None:
    check_width(len(names))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {listed(repeated)}; rename or remove one")


@dataclass(frozen=True)
class Selection:
    """The columns to read, by the table's own names and in its order."""

    new_names: dict[str, str]
    text: frozenset[str]
    numbers: frozenset[str]
    asked_for: frozenset[str]


@dataclass(frozen=True)
class Request:
    """The columns to read, by the caller's names."""

    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None

    @property
    def named(self) -> tuple[str, ...]:
        return (*self.text, *self.numbers, *(self.columns or ()))

    def select_from(self, names: Sequence[str]) -> Selection:
        if both := [name for name in self.text if name in self.numbers]:
            raise InputError(f"{listed(both)} cannot be read both as text and as numbers")
        if self.columns is not None and not self.named:
            raise InputError("no column was asked for")
        found = _match(self.named, names)
        given = {actual: name for name, actual in found.items()}
        for name, actual in found.items():
            if given[actual] != name:
                raise InputError(f"{shown(name)} and {shown(given[actual])} name the same column")
        kept = [name for name in names if self.columns is None or name in given]
        return Selection(
            new_names={name: given.get(name, name) for name in kept},
            text=frozenset(found[name] for name in self.text),
            numbers=frozenset(found[name] for name in self.numbers),
            asked_for=frozenset(given),
        )


def _match(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(loose(name), []).append(name)
    found = {}
    for name in wanted:
        matches = alike.get(loose(name), [])
        if not matches:
            raise InputError(f"no column is named {shown(name)}. It has {listed(names, 100)}")
        if len(matches) > 1 and name not in matches:
            raise InputError(f"{shown(name)} could mean any of {listed(matches)}; give one exactly")
        found[name] = name if name in matches else matches[0]
    return found
