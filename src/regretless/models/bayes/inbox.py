"""Rounds that have come but are not yet stored. Storing many at once is several times as quick."""

from types import NoneType

import numpy as np

from regretless.core.arrays import Floats, Ints, frozen
from regretless.core.contexts import Contexts, layout_of
from regretless.core.draw import Draw
from regretless.models.bayes.rounds import PastRounds


class Inbox:
    """Each list has an item for each delivery of rounds."""

    def __init__(self) -> None:
        self.slots: list[Ints] = []
        self.rewards: list[Floats] = []
        self.positions: list[Ints | None] = []
        self.contexts: list[Contexts] = []
        self.actions: list[Contexts | None] = []
        self.units: list[Ints | None] = []

    def add(self, draw: Draw, slots: Ints, rewards: Floats) -> None:
        """`slots` are those of the actions on offer."""
        contexts, offer, _, chosen, _, _, positions, _, _, units, _ = draw
        self.units.append(units)
        self.slots.append(slots[chosen])
        self.rewards.append(rewards)
        self.positions.append(positions)
        self.contexts.append(contexts)
        self.actions.append(offer.features and offer.features.take(chosen))

    def store(self, rounds: PastRounds, now: int) -> None:
        """Add them to the rounds held. The last came just before the time `now`."""
        slots, positions = np.concatenate(self.slots), self._joined(self.positions)
        rounds.append(slots, np.concatenate(self.rewards), now - len(slots), positions)
        rounds.contexts.append(self.contexts, self._joined(self.units))
        if any(self.actions):
            described = zip(self.actions, self.slots, strict=True)
            rounds.actions.append([own or _blank(len(played)) for own, played in described])
        else:
            rounds.actions.append_empty(len(slots))

    def _joined(self, parts: list[Ints | None]) -> Ints | None:
        """With 0 for each round of a delivery that has none, or None if no delivery has."""
        if set(map(type, parts)) == {NoneType}:
            return None
        given = zip(parts, self.slots, strict=True)
        return np.concatenate([0 * slots if own is None else own for own, slots in given])


def _blank(rows: int) -> Contexts:
    return Contexts(layout_of(()), frozen(np.empty((rows, 0))), ())
