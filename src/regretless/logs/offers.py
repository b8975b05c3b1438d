"""What each row of a log had on offer."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from regretless.core.actions import Offer, action_text
from regretless.core.arrays import Ints
from regretless.core.contexts import SparseRows
from regretless.core.errors import InputError, shown


@dataclass(frozen=True)
class Offers:
    kinds: Sequence[Offer]  # each is some row's, and its ids are text
    which: Ints  # for each row
    logged: SparseRows  # the logger's probabilities, by position in the offer, where recorded

    @staticmethod
    def of(kinds: Sequence[Offer], which: Ints, logged: SparseRows | None = None) -> "Offers":
        """`kinds` may hold an object twice, or one that no row has."""
        used = np.flatnonzero(np.bincount(which, minlength=len(kinds)))
        distinct: dict[Offer, int] = {}
        numbers = np.zeros(len(kinds), np.int64)
        numbers[used] = [distinct.setdefault(kinds[at], len(distinct)) for at in used.tolist()]
        if logged is None:
            logged = SparseRows(np.zeros(len(which) + 1, np.int64), which[:0], np.empty(0))
        return Offers(list(distinct), numbers[which], logged)

    @staticmethod
    def joined(parts: Sequence["Offers"]) -> "Offers":
        firsts = np.cumsum([0, *(len(part.kinds) for part in parts)])
        which = np.concatenate([part.which + at for part, at in zip(parts, firsts, strict=False)])
        starts, columns, values = zip(*(part.logged for part in parts), strict=True)
        ends = np.concatenate([[0], *map(np.diff, starts)]).cumsum()
        logged = SparseRows(ends, np.concatenate(columns), np.concatenate(values))
        return Offers.of([offer for part in parts for offer in part.kinds], which, logged)

    def __len__(self) -> int:
        return len(self.which)

    def __getitem__(self, rows: Any) -> "Offers":
        return Offers.of(self.kinds, self.which[rows], self.logged.take(rows))

    def groups(self) -> Iterator[tuple[Offer, Ints]]:
        """Each distinct offer, and the rows that had it."""
        order, ends = np.argsort(self.which, kind="stable"), np.bincount(self.which).cumsum()
        return zip(self.kinds, np.split(order, ends[:-1]), strict=False)

    @cached_property
    def recorded(self) -> np.ndarray:
        """Whether each row has the logger's probabilities."""
        return np.diff(self.logged.starts) > 0

    def probabilities(self, names: Sequence[str]) -> SparseRows:
        """An entry for each action on offer, in the offer's order, whose column is its place in
        `names`, or -1. It is NaN where the logger's probability was not recorded."""
        place = {name: at for at, name in enumerate(names)}
        codes = np.array([place.get(id, -1) for offer in self.kinds for id in offer.ids], np.int64)
        kinds = SparseRows(starts_of(self.kinds), codes, np.full(len(codes), np.nan))
        entries, logged = kinds.take(self.which), self.logged
        entries.values[entries.starts[logged.rows()] + logged.columns] = logged.values
        return entries


def starts_of(lists: Sequence[Any]) -> Ints:
    return np.fromiter(chain([0], map(len, lists)), np.int64, len(lists) + 1).cumsum()


def in_order(lists: Sequence[Sequence[float]]) -> SparseRows:
    """Rows whose columns count from 0."""
    starts = starts_of(lists)
    columns = np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))
    return SparseRows(starts, columns, np.fromiter(chain.from_iterable(lists), float, starts[-1]))


def listed_ids(text: str) -> list[str]:
    """From a JSON list, or from ids between bars, semicolons or commas. Sorted, and each once."""
    try:
        ids = json.loads(text) if text.startswith("[") else None
    except (ValueError, RecursionError):
        ids = None
    if ids is None:  # brackets and quotes are what Python and PostgreSQL write around a list
        bare = re.sub(r"^[\[{](.*)[\]}]$", r"\1", text)
        mark = next((mark for mark in "|;" if mark in bare), ",")
        ids = [each.strip().strip("'\"") for each in bare.split(mark)]
    if not ids or not all(isinstance(each, str | int | float) and each != "" for each in ids):
        raise InputError(f"The actions on offer must be a list such as a|b, not {shown(text)}.")
    return sorted({action_text(each) for each in ids})


@dataclass(frozen=True)
class OffersInStrata:
    strata: Ints  # sorted
    kinds: list[Offer]
    which: Ints  # of each stratum

    @staticmethod
    def of(strata: Ints, on_offer: np.ndarray, names: list[str]) -> "OffersInStrata":
        """From (strata, actions) marks."""
        marks, which = np.unique(on_offer, axis=0, return_inverse=True)
        kinds = [Offer(tuple(names[at] for at in np.flatnonzero(each))) for each in marks]
        return OffersInStrata(strata, kinds, which)

    def __call__(self, strata: Ints) -> Offers:
        return Offers.of(self.kinds, self.which[self.strata.searchsorted(strata)])
