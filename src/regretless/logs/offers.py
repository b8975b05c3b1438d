"""What a row of a table had on offer: from a column that lists it, or from its stratum."""

import json
import re
from dataclasses import dataclass

import numpy as np

from regretless.core.actions import Offer, action_text, read_offer
from regretless.core.arrays import Ints
from regretless.core.errors import InputError, shown
from regretless.logs.rows import Offered, Rows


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


def offered_in(text: str) -> Offered:
    return Offered(read_offer(listed_ids(text)), None)


@dataclass(frozen=True)
class OffersInStrata:
    strata: Ints  # sorted
    offers: list[Offered]

    @staticmethod
    def of(strata: Ints, on_offer: np.ndarray, names: list[str]) -> "OffersInStrata":
        """From (strata, actions) marks."""
        kinds, which = np.unique(on_offer, axis=0, return_inverse=True)
        offers = [Offered(Offer(tuple(names[a] for a in np.flatnonzero(k))), None) for k in kinds]
        return OffersInStrata(strata, [offers[at] for at in which])

    def __call__(self, rows: Rows) -> list[Offered]:
        assert rows.strata is not None
        return [self.offers[at] for at in self.strata.searchsorted(rows.strata).tolist()]
