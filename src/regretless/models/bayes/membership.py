"""Which actions have a regression of their own. The others share member 0."""

import numpy as np

from regretless.core.arrays import Ints
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.hyperparameters import Hyperparameters


class Membership(Stored):
    _stored = stored_as("members", "count", "is_catalogue")

    def __init__(self, settings: Hyperparameters) -> None:
        self._settings = settings
        self.members, self.count = np.zeros(1, np.int64), 1  # for each slot
        self.is_catalogue = False  # once actions have features, or are too many for one each

    def enrol(self, slots: int, width: int, described: bool) -> None:
        if new := slots - len(self.members):
            room = 0 if self.is_catalogue else max(self._most(width, described) + 1 - self.count, 0)
            members = (self.count + np.arange(new)) * (np.arange(new) < room)
            self.members, self.count = np.append(self.members, members), self.count + min(new, room)

    def revise(self, slots: Ints, width: int, described: bool, folded: bool) -> Ints | None:
        """In a catalogue those played most of late are members. One that was folded stays.

        Returns the old member behind each new one, with -1 for none.
        """
        most = self._most(width, described)
        self.is_catalogue |= described or len(self.members) - 1 > most or not self.members[1:].all()
        if not self.is_catalogue:
            return None
        plays = np.bincount(slots, minlength=len(self.members))
        lately = np.bincount(slots[-len(slots) // 8 :], minlength=len(self.members))
        settled = folded & (self.members > 0) & (plays > 0)
        ranked = np.lexsort((-plays, -lately, ~settled))[:most]
        if described:  # a withdrawn action's rounds still teach what its features are worth
            ranked = ranked[settled[ranked] | (lately[ranked] > 0)]
        fewest = self._settings.fewest_plays[described]
        chosen = np.sort(ranked[settled[ranked] | (plays[ranked] >= fewest)])
        sources = np.append(0, np.where(self.members[chosen], self.members[chosen], -1))
        self.members, self.count = np.zeros_like(self.members), len(sources)
        self.members[chosen] = 1 + np.arange(len(chosen))
        return sources

    def _most(self, width: int, described: bool) -> int:
        """Given the number of a context's features, and whether actions have features too."""
        most = self._settings.most_members[described]
        return min(most, self._settings.most_covariances // width**2)
