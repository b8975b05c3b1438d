"""What the context does to the differences between actions: a linear part, and boosted trees."""

from typing import Any, NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.model_file import State
from regretless.features.bin_features import BinFeatures
from regretless.features.column_bins import Codes
from regretless.models.boosting import Forest
from regretless.models.single_effects import LinearEffects


class ActionEffects(NamedTuple):
    linear: LinearEffects
    forest: Forest

    def predict(self, codes: Codes) -> Floats:
        """(rows, actions): each action's mean reward, less a constant for each row."""
        predicted = self.linear.predict(codes)
        if len(self.forest.leaves):
            predicted += self.forest.predict(codes)
        return predicted

    def centred(self, codes: Codes) -> "ActionEffects":
        """Only what the context adds to each action's mean over those rows."""
        intercepts = self.linear.intercepts - self.predict(codes).mean(axis=0)
        return self._replace(linear=self.linear._replace(intercepts=intercepts))

    def plus(self, other: "ActionEffects", factor: float) -> "ActionEffects":
        trees: Any = map(np.concatenate, zip(self.forest, other.forest.scaled(factor), strict=True))
        return self.with_linear(other.linear, factor)._replace(forest=Forest(*trees))

    def with_linear(self, other: LinearEffects, factor: float = 1.0) -> "ActionEffects":
        """Those effects added, times `factor`."""
        intercepts, features, coefficients = self.linear
        both: Any = map(np.concatenate, zip(features, other.features, strict=True))
        intercepts = intercepts + factor * other.intercepts
        coefficients = np.vstack([coefficients, factor * other.coefficients])
        return self._replace(linear=LinearEffects(intercepts, BinFeatures(*both), coefficients))

    @property
    def columns(self) -> Ints:
        """Those that it reads, in order."""
        return np.union1d(self.linear.features.columns, self.forest.columns)

    def compacted(self) -> "ActionEffects":
        """The same model, for codes of its own columns alone."""
        features, at = self.linear.features, self.columns.searchsorted
        linear = self.linear._replace(features=features._replace(columns=at(features.columns)))
        return ActionEffects(linear, self.forest._replace(columns=at(self.forest.columns)))

    def state(self) -> State:
        intercepts, features, coefficients = self.linear
        return {
            "means": intercepts,
            "features": [features.columns, features.shapes],
            "coefficients": coefficients,
            "forest": self.forest.state(),
        }

    @staticmethod
    def from_state(state: State) -> "ActionEffects":
        features = BinFeatures(*state["features"])
        linear = LinearEffects(state["means"], features, state["coefficients"])
        return ActionEffects(linear, Forest(*state["forest"]))
