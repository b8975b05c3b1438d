"""Matching the columns that a caller names to those that a table has."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from regretless.core.errors import InputError, listed, shown
from regretless.tables.json_values import splits
from regretless.tables.limits import check_width


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def loose(name: str) -> str:
    return tidy(name).casefold()


def column_named(name: str, names: Sequence[str]) -> str | None:
    """The one of `names` that it means, whatever its case and spacing."""
    return name if name in names else next((n for n in names if loose(n) == loose(name)), None)


def check_names(names: Sequence[str]) -> None:
    check_width(len(names))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {listed(repeated)}; rename or remove one")


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to read, by the table's own names and in its order."""

    new_names: dict[str, str]  # the caller's name for each column, and then for each field
    fields: dict[str, tuple[str, str]]  # such as `user.age`: its column, and the path within it
    columns: list[str]  # those that all this takes
    text: frozenset[str]
    numbers: frozenset[str]
    coded: frozenset[str]
    verbatim: frozenset[str]


@dataclass(frozen=True)
class Request:
    """The columns to read, by the caller's names."""

    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None
    coded: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()

    @property
    def named(self) -> tuple[str, ...]:
        return (*self.text, *self.verbatim, *self.numbers, *(self.columns or ()))

    def select_from(self, names: Sequence[str]) -> ColumnSelection:
        if both := [name for name in self.text if name in self.numbers]:
            raise InputError(f"{listed(both)} cannot be read both as text and as numbers")
        if self.columns is not None and not self.named:
            raise InputError("no column was asked for")
        alike: dict[str, list[str]] = {}
        for name in names:
            alike.setdefault(loose(name), []).append(name)
        found = {name: _match(name, alike, names) for name in self.named}
        actual = {name: column + path for name, (column, path) in found.items()}
        given = {own: name for name, own in actual.items()}
        for name, own in actual.items():
            if given[own] != name:
                raise InputError(f"{shown(name)} and {shown(given[own])} name the same column")
        fields = {column + path: (column, path) for column, path in found.values() if path}
        kept = [name for name in names if self.columns is None or name in given]
        verbatim = [name for name in self.verbatim if name not in self.text]
        kinds = (*self.text, *verbatim), self.numbers, self.coded, verbatim
        return ColumnSelection(
            {name: given.get(name, name) for name in (*kept, *fields)},
            fields,
            list(dict.fromkeys([*kept, *(column for column, _ in fields.values())])),
            *(frozenset(map(actual.__getitem__, names)) for names in kinds),
        )


def no_column(name: str, names: Sequence[str]) -> InputError:
    return InputError(f"no column is named {shown(name)}. It has {listed(names, 100)}")


def _match(name: str, alike: dict[str, list[str]], names: Sequence[str]) -> tuple[str, str]:
    """The column that a name means, and the path of a field within it, if any."""
    for start, path in splits("." + name):
        if matches := alike.get(loose(start)):
            if len(matches) > 1 and start not in matches:
                raise InputError(
                    f"{shown(start)} could mean any of {listed(matches)}; give one exactly"
                )
            return start if start in matches else matches[0], path
    raise no_column(name, names)
