"""Which actions have a regression of their own. The others share member 0."""

from typing import TYPE_CHECKING

import numpy as np

from regretless.core.arrays import Ints
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.hyperparameters import Hyperparameters

if TYPE_CHECKING:
    from regretless.models.bayes.design import FeatureMap


class Membership(Stored):
    _stored = stored_as("members", "count", "is_catalogue")

    def __init__(self, settings: Hyperparameters) -> None:
        self._settings = settings
        self.members, self.count = np.zeros(1, np.int64), 1  # for each slot
        self.is_catalogue = False  # once actions have features, or are too many for one each

    def enrol(self, slots: int, features: "FeatureMap") -> None:
        if new := slots - len(self.members):
            room = 0 if self.is_catalogue else max(self._most(features) + 1 - self.count, 0)
            members = (self.count + np.arange(new)) * (np.arange(new) < room)
            self.members, self.count = np.append(self.members, members), self.count + min(new, room)

    def revise(self, slots: Ints, features: "FeatureMap", folded: bool) -> Ints | None:
        """In a catalogue those played most of late are members. One that was folded stays.

        Returns the old member behind each new one, with -1 for none.
        """
        most, described = self._most(features), features.action is not None
        self.is_catalogue |= described or len(self.members) - 1 > most or not self.members[1:].all()
        if not self.is_catalogue:
            return None
        plays = np.bincount(slots, minlength=len(self.members))
        lately = np.bincount(slots[-len(slots) // 8 :], minlength=len(self.members))
        settled = folded & (self.members > 0) & (plays > 0)
        ranked = np.lexsort((-plays, -lately, ~settled))[:most]
        if (
            described
        ):  # the rounds of a withdrawn action can still teach what its features are worth
            ranked = ranked[settled[ranked] | (lately[ranked] > 0)]
        fewest = self._settings.fewest_plays[described]
        chosen = np.sort(ranked[settled[ranked] | (plays[ranked] >= fewest)])
        sources = np.append(0, np.where(self.members[chosen], self.members[chosen], -1))
        self.members, self.count = np.zeros_like(self.members), len(sources)
        self.members[chosen] = 1 + np.arange(len(chosen))
        return sources

    def _most(self, features: "FeatureMap") -> int:
        most = self._settings.most_members[features.action is not None]
        return min(most, self._settings.most_covariances // features.context.width**2)
