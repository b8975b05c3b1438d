"""The actions that a learner has rewards for."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from regretless.core.actions import Action, ActionLookup, Offer
from regretless.core.arrays import Ints
from regretless.core.decision import Draw
from regretless.core.errors import InputError
from regretless.core.limits import MAX_KNOWN_ACTIONS


class ActionIndex:
    """Gives each action a slot in a learner's arrays.

    Slot 0 is never learned from. It stands for every action that has no slot yet, so that
    offering a new action changes nothing until its first reward.
    """

    def __init__(self, ids: Iterable[Action]) -> None:
        self._lookup = ActionLookup(ids)
        self._last: tuple[Offer | None, Ints, bool] = (None, np.empty(0, np.int64), False)

    def __len__(self) -> int:
        """The number of slots, the blank one included."""
        return len(self._lookup) + 1

    @property
    def ids(self) -> list[Action]:
        return list(self._lookup)

    def state(self) -> list[Action]:
        return self.ids

    @classmethod
    def from_state(cls, ids: list[Action]) -> Self:
        return cls(ids)

    def slots(self, offer: Offer) -> Ints:
        if self._last[0] is not offer:
            slots = [index + 1 for index in self._lookup.find(offer.ids)]
            self._last = (offer, np.array(slots, np.int64), all(slots))
        return self._last[1]

    def knows(self, offer: Offer) -> bool:
        """Whether every action on offer has a slot."""
        if self._last[0] is not offer:
            self.slots(offer)
        return self._last[2]

    def newcomers(self, draw: Draw) -> list[Action]:
        """The chosen actions that have no slot yet, in the order in which they were chosen."""
        if self.knows(draw.offer):
            return []
        unknown = draw.chosen[self.slots(draw.offer)[draw.chosen] == 0]
        return list(dict.fromkeys(draw.offer.ids[index] for index in unknown))

    def size_after(self, draws: Iterable[Draw]) -> int:
        """The number of slots once these draws are learned from; refuses too many."""
        size = len(self) + len({action for draw in draws for action in self.newcomers(draw)})
        if size - 1 > MAX_KNOWN_ACTIONS:
            raise InputError(f"One learner can learn about at most {MAX_KNOWN_ACTIONS:,} actions.")
        return size

    def enrol(self, newcomers: Iterable[Action]) -> None:
        for action in newcomers:
            self._lookup.add(action)
            self._last = (None, self._last[1], False)
