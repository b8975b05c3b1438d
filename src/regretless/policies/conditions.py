"""The cases of a short rule, in the terms of the columns' own values."""

from typing import Any, NamedTuple


class Source(NamedTuple):
    """Where a flattened column is in a context."""

    path: tuple[str, ...]  # the names down to it, several for a nested field
    example: Any  # one of its values
    tag: str | None = None  # if the column says whether a list has that tag


class Condition(NamedTuple):
    """It holds where the column is among `values`, in one of `ranges`, or missing if so marked."""

    column: str  # flattened, as in `user.age`
    source: Source | None  # None for a place in a vector, or a mix of text and numbers
    values: list[Any]  # text or booleans
    negated: bool  # it holds for any text but those values
    ranges: list[tuple[Any, Any]]  # low <= x < high: numbers, dates or times; None is no limit
    missing: bool
    words: str


class Leaf(NamedTuple):
    conditions: list[Condition]  # from the root down
    action: str
    share: float  # of the rows described
    chances: tuple[tuple[str, float], ...] = ()  # of each action, if it draws one at random
    otherwise: str | None = None  # what it gives where `action` is not on offer

    @property
    def gives(self) -> str:
        if self.chances:
            parts = [f"{action} to a random {chance:.0%}" for action, chance in self.chances[:-1]]
            return ", ".join([*parts, f"and {self.chances[-1][0]} to the rest"])
        return self.action + f" where it is on offer, and otherwise {self.otherwise}" * bool(
            self.otherwise
        )

    @property
    def when(self) -> str:
        words = [condition.words for condition in self.conditions]
        several = len(words) > 1
        return " and ".join(f"({each})" if several and " or " in each else each for each in words)
