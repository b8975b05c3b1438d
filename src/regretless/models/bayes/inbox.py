"""Rounds that have come but are not yet stored. Storing many at once is several times as quick."""

import math
from functools import lru_cache
from types import NoneType

import numpy as np

from regretless.core.actions import Action, Offer, UnrecordedOffer, action_text
from regretless.core.arrays import Floats, Ints, frozen
from regretless.core.contexts import Contexts, layout_of, token
from regretless.core.draw import Draw
from regretless.core.kernel import kernel
from regretless.models.bayes.rounds import (
    END,
    OFFER,
    POSITION,
    PROPENSITY,
    SLOT,
    STAMP,
    START,
    TIME,
    WEIGHT,
    PastRounds,
)

_LONGEST_OFFER = 64  # longer ones are told apart only by their length


def key_of(offer: Offer) -> float:
    """Above 0, and the same for the same actions in any order."""
    if type(offer) is UnrecordedOffer:
        return 1.0
    return float(len(offer.ids)) if len(offer.ids) > _LONGEST_OFFER else _hashed(offer.ids)


@lru_cache(maxsize=1024)
def _hashed(ids: tuple[Action, ...]) -> float:
    return float(1 + sum(int(token(action_text(action))) for action in ids) % 2**52)


class Inbox:
    """Each list has an item for each delivery of rounds."""

    def __init__(self, columns: list[int]) -> None:
        """`columns` are where the amounts go in the table of rounds."""
        self.columns, self.draws = columns, list[Draw]()
        self.slots: list[Ints] = []
        self.amounts: list[Floats] = []

    def add(self, draw: Draw, slots: Ints, amounts: Floats) -> None:
        """`slots` are those of the actions on offer."""
        self.draws.append(draw)
        self.slots.append(slots)
        self.amounts.append(amounts)

    def store(self, rounds: PastRounds, now: int) -> None:
        """Add them to the rounds held. The last came just before the time `now`."""
        contexts, offers, probabilities, chosen, firsts, _, *marks = zip(*self.draws, strict=True)
        distinct = dict(zip(map(id, offers), offers, strict=True))
        keys = {place: key_of(offer) for place, offer in distinct.items()}
        lengths = np.array([list(map(len, chosen)), list(map(len, self.slots)), firsts])
        picks = np.concatenate(chosen)
        table = np.full((count := len(picks), rounds.width), np.nan)
        on_offer = np.concatenate(self.slots), np.concatenate(probabilities, axis=None)
        by_delivery = np.array(list(map(keys.__getitem__, map(id, offers))))
        _fill(table, lengths, by_delivery, picks, *on_offer, now - count)
        table[:, self.columns] = np.concatenate(self.amounts, axis=None).reshape(count, -1)

        seconds, senders, ends = (
            np.full(count, np.nan),
            np.zeros(count, np.int64),
            lengths[0].cumsum(),
        )
        marked = table[:, POSITION], table[:, STAMP], seconds, senders, table[:, START : END + 1]
        for parts, column in zip(marks, marked, strict=True):
            if NoneType not in (kinds := set(map(type, parts))):
                column[:] = np.concatenate(parts)
            for part, end in zip(parts, ends, strict=True) if len(kinds) > 1 else ():
                if part is not None:
                    column[end - len(part) : end] = part
        rounds.append(table, seconds, self.columns[0])
        for place, offer in distinct.items():
            if 1 < len(offer.ids) <= _LONGEST_OFFER:
                rounds.note_offer(keys[place], offer.ids)
        rounds.contexts.append(contexts, senders if senders.any() else None)
        if any(offer.features for offer in distinct.values()):
            pairs = zip(offers, chosen, strict=True)
            rounds.actions.append(
                [o.features.take(c) if o.features else _blank(len(c)) for o, c in pairs]
            )
        else:
            rounds.actions.append_empty(count)


@kernel
def _fill(
    table: Floats, deliveries: Ints, keys: Floats, picks: Ints, slots: Ints, probabilities: Floats,
    time: int,
) -> None:  # fmt: skip
    """`deliveries` has each one's rounds, its actions on offer, and its first decision's number."""
    row = offered = listed = 0
    for delivery in range(len(keys)):
        width, first = deliveries[1, delivery], deliveries[2, delivery]
        for own in range(deliveries[0, delivery]):
            table[row, SLOT], table[row, TIME] = slots[offered + picks[row]], time + row
            table[row, POSITION], table[row, WEIGHT], table[row, OFFER] = 0, 1, keys[delivery]
            table[row, STAMP] = first + own if first >= 0 else -1
            table[row, PROPENSITY] = probabilities[listed + picks[row]]
            table[row, START], table[row, END] = 0, math.inf
            row, listed = row + 1, listed + width
        offered += width


def _blank(rows: int) -> Contexts:
    return Contexts(layout_of(()), frozen(np.empty((rows, 0))), ())
