"""What a posterior predicts for one offer, in one compiled call. It holds until the next update."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.contexts import Contexts
from regretless.core.kernel import held, inline_kernel, kernel
from regretless.core.prediction import Prediction
from regretless.features.basis import expand
from regretless.features.entries import Entries, cells_of, make_entries
from regretless.features.matches import agree
from regretless.features.vocabulary import Vocabulary, find_keys
from regretless.models.bayes.dense import dense_links
from regretless.models.bayes.design import FeatureMap
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inputs import Inputs
from regretless.models.bayes.products import add_products
from regretless.models.bayes.regression import Regression
from regretless.models.bayes.reward_moments import EVENT, SIZE, USUAL, reward_moments
from regretless.models.bayes.reward_scale import RewardUnit
from regretless.models.bayes.tokens import add_tokens


class Forecast:
    def __init__(
        self, features: FeatureMap, regressions: Sequence[Regression | None], scale: RewardUnit,
        slots: Ints, members: Ints, actions: Entries | None, now: float,
    ) -> None:  # fmt: skip
        """`regressions` are those of the event and of the size."""
        self.slots, self.actions, (event, size) = slots, actions, regressions
        inputs = described = None
        if features.action is not None and actions is not None:
            inputs = Inputs.of(features.action, actions)
            columns = np.ascontiguousarray(inputs.features[:, 1:].T)
            described = actions.starts, actions.items, features.matches.pairs, columns
        standing = np.zeros((USUAL + 1, len(slots)))
        standing[USUAL] = scale.usual[slots] + scale.setbacks[slots]
        for at, regression in ((EVENT, event), (SIZE, size)):
            if regression is not None:
                standing[at : at + 3] = regression.standing(slots, inputs, now)
        unit = float(scale.centre), float(scale.spread), float(size.noise if size else 0)
        basis, weights = features.context, (_arrays_of(event), _arrays_of(size))
        offer = members, described, standing
        self._arrays = held((basis.arrays, basis.width, weights, offer, unit))

    def predict(self, rows: Contexts | Entries, vocabulary: Vocabulary, reach: float) -> Prediction:
        """`reach` is as for `reward_moments`."""
        if isinstance(rows, Contexts):
            found = np.empty((2, len(rows), len(self.slots)))
            _read_and_predict(
                cells_of(rows), vocabulary.table, vocabulary.known, self._arrays, reach, found
            )
        else:
            found = np.empty((2, len(rows.starts) - 1, len(self.slots)))
            _predict(*rows, self._arrays, reach, found)
        return tuple.__new__(Prediction, (found[0], found[1]))


def _arrays_of(regression: Regression | None) -> tuple[Any, ...]:
    if regression is None:
        return _absent()
    dense = regression.dense
    return True, dense.weights, dense.roots, regression.tokens.arrays, regression.products.arrays


@cache
def _absent() -> tuple[Any, ...]:
    """Arrays of the right types. Making them runs a kernel, which an import must not."""
    return False, *_arrays_of(Regression(Hyperparameters(), True, 1.0, 0.0))[1:]


@kernel
def _add_described(
    starts: Ints, items: Floats, features: Singles, described: Any, products: Any, links: Floats
) -> None:
    if described is not None:  # else this is not even compiled
        action_starts, action_items, pairs, columns = described
        matches = np.empty((len(features), links.shape[2], len(pairs)), np.float32)
        if len(pairs):
            agree(starts, items, action_starts, action_items, pairs, False, matches)
        add_products(features, columns, matches, products, links)


@inline_kernel
def _predict(
    starts: Ints, items: Floats, keys: Ints, arrays: Any, reach: float, found: Floats
) -> None:
    basis, width, regressions, offer, unit = arrays.value
    members, described, standing = offer
    features, rare = np.empty((len(starts) - 1, width), np.float32), np.empty(len(keys))
    unread = expand(starts, items, keys, basis, features, rare)
    event = size = np.empty((2, 0, 0))
    for at in range(2):
        present, weights, roots, tokens, products = regressions[at]
        if present:
            links = dense_links(features, members, weights, roots)
            if unread:
                add_tokens(starts, items, keys, rare, members, tokens, links)
            _add_described(starts, items, features, described, products, links)
            event, size = (event, links) if at else (links, size)
    reward_moments(event, size, standing, unit[0], unit[1], unit[2], reach, found[0], found[1])


@kernel
def _read_and_predict(
    cells: Any, table: np.ndarray, known: Floats, arrays: Any, reach: float, found: Floats
) -> None:
    starts, items = make_entries(*cells)
    _predict(starts, items, find_keys(table, known, items), arrays, reach, found)
