"""What a posterior predicts for one offer, in one compiled call. It holds until the next update."""

from typing import Any

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import held, kernel
from regretless.core.prediction import Prediction
from regretless.features.basis import expand
from regretless.features.entries import Entries
from regretless.models.bayes.dense import dense_links
from regretless.models.bayes.design import FeatureMap, Inputs
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.products import add_products
from regretless.models.bayes.regression import Regression
from regretless.models.bayes.reward_moments import EVENT, SIZE, USUAL, reward_moments
from regretless.models.bayes.reward_scale import RewardUnit
from regretless.models.bayes.tokens import add_tokens

_NO_FEATURES, _NO_MATCHES = np.empty((0, 0), np.float32), np.empty((0, 0, 0), np.float32)


class Forecast:
    def __init__(
        self, features: FeatureMap, event: Regression | None, size: Regression | None,
        scale: RewardUnit, slots: Ints, members: Ints, actions: Entries | None,
    ) -> None:  # fmt: skip
        self.slots, self.actions = slots, actions
        described, self._matches, columns = None, None, _NO_FEATURES
        if features.action is not None and actions is not None:
            described, self._matches = Inputs.of(features.action, actions), features.matches
            columns = np.ascontiguousarray(described.features[:, 1:].T)
        standing = np.zeros((USUAL + 1, len(slots)))
        standing[USUAL] = (scale.usual + scale.setbacks)[slots]
        for at, regression in ((EVENT, event), (SIZE, size)):
            if regression is not None:
                standing[at : at + 2] = regression.standing(slots, described)
        unit = float(scale.centre), float(scale.spread), float(size.noise if size else 0)
        basis, regressions = features.context, (_arrays_of(event), _arrays_of(size))
        self._arrays = held((basis.arrays, basis.width, members, columns, regressions, standing, unit))

    def predict(self, contexts: Entries, reach: float) -> Prediction:
        """`reach` is as for `reward_moments`."""
        matches, shape = _NO_MATCHES, (len(contexts.starts) - 1, len(self.slots))
        if self._matches is not None and self.actions is not None:
            matches = self._matches.between(contexts, self.actions, paired=False)
        found = np.empty(shape), np.empty(shape)
        _predict(*contexts, matches, self._arrays, reach, *found)
        return tuple.__new__(Prediction, found)


def _arrays_of(regression: Regression | None) -> tuple[Any, ...]:
    if regression is None:
        return _ABSENT
    dense = regression.dense
    return True, dense.weights, dense.roots, regression.tokens.arrays, regression.products.arrays


_ABSENT: tuple[Any, ...] = (False, *_arrays_of(Regression(Hyperparameters(), True, 1.0, 0.0))[1:])


@kernel
def _predict(
    starts: Ints, items: Floats, keys: Ints, matches: Singles, arrays: Any, reach: float,
    mean: Floats, sd: Floats,
) -> None:  # fmt: skip
    basis, width, members, actions, regressions, standing, unit = arrays.value
    features, rare = np.empty((len(mean), width), np.float32), np.empty(len(keys))
    unread = expand(starts, items, keys, basis, features, rare)
    event = size = np.empty((2, 0, 0))
    for at in range(2):
        present, weights, roots, tokens, products = regressions[at]
        if present:
            links = dense_links(features, members, weights, roots)
            if unread:
                add_tokens(starts, items, keys, rare, members, tokens, links)
            if len(matches):
                add_products(features, actions, matches, products, links)
            event, size = (event, links) if at else (links, size)
    reward_moments(event, size, standing, unit[0], unit[1], unit[2], reach, mean, sd)
