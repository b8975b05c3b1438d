"""What an outcome's model predicts for one offer, in compiled calls. It holds until an update."""

import math
from functools import cache
from typing import Any

import numpy as np

from regretless.core.arrays import Floats, Ints, Singles
from regretless.core.kernel import held, kernel
from regretless.features.basis import expand
from regretless.features.entries import Entries
from regretless.features.matches import agree
from regretless.features.vocabulary import find_keys
from regretless.models.bayes.dense import dense_links
from regretless.models.bayes.design import FeatureMap
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inputs import Inputs
from regretless.models.bayes.likelihood import EVENT, GAMMA, expit, moderated
from regretless.models.bayes.outcome import Outcome
from regretless.models.bayes.products import add_products
from regretless.models.bayes.regression import Regression
from regretless.models.bayes.tokens import add_tokens

_LINK, _VARIANCE, _STALENESS, _FACTOR = range(4)  # the rows of `Regression.by_action`

# Contexts as the regressions read them: starts, items and keys, then features and rare values.
Expanded = tuple[Ints, Floats, Ints, Singles, Floats]


def forecast(
    outcome: Outcome, features: FeatureMap, slots: Ints, members: Ints, actions: Entries | None,
    offer: float, now: float,
) -> list[Any]:  # fmt: skip
    """For each side, what `add_side` takes. `offer` is the offer's key."""
    inputs = described = None
    # A part that is None is not even compiled.
    has_tokens = any(len(regression.tokens.sums) for regression in outcome.regressions)
    if features.action is not None and actions is not None:
        inputs = Inputs.of(features.action, actions)
        described = actions.starts, actions.items, features.matches.pairs

    def arrays(regression: Regression | None) -> tuple[Any, ...]:
        present, regression = regression is not None, regression or _absent()
        terms = regression.by_action(slots, inputs, offer, now) if present else np.empty((0, 0))
        dense, tokens, products = regression.dense, None, None
        if has_tokens:
            tokens = regression.tokens.arrays
        if inputs is not None and features.action is not None:
            columns = regression.products.action_arrays(features.action, inputs.features)
            products = described, columns, regression.products.arrays
        return terms, dense.weights, dense.roots, tokens, products

    sides, usual = [], outcome.hurdle.usual[slots]
    for side in outcome.sides:
        form, noise = (side.size.form, side.size.noise) if side.size else (EVENT, 0.0)
        unit = form, float(side.centre), float(side.spread), noise
        sides.append(held(((arrays(side.event), arrays(side.size)), members, usual, unit)))
        usual = 0 * usual
    return sides


@cache
def _absent() -> Regression:
    """It has arrays of the right types. Making them runs a kernel, which an import must not."""
    return Regression(Hyperparameters(), EVENT, 1.0)


@kernel
def expand_entries(starts: Ints, items: Floats, reader: Any) -> Expanded:
    """`reader` holds a vocabulary's `table` and `known`, and a basis's `arrays` and `width`."""
    table, known, basis, width = reader.value
    keys = find_keys(table, known, items)
    features, rare = np.empty((len(starts) - 1, width), np.float32), np.empty(len(keys))
    unread = expand(starts, items, keys, basis, features, rare)
    return starts, items, keys, features, rare if unread else np.empty(0)


@kernel
def _add_parts(
    contexts: Expanded, members: Ints, tokens: Any, products: Any, is_choice: bool, links: Floats
) -> None:
    starts, items, keys, features, rare = contexts
    if tokens is not None:  # noqa: SIM102, since Numba drops only a whole branch
        if len(rare):
            add_tokens(starts, items, keys, rare, members, tokens, links)
    if products is not None:
        for row in range(len(features) if is_choice else 0):  # the products have this variance too
            least = math.inf
            for action in range(len(members)):
                least = min(least, links[1, row, action])
            for action in range(len(members)):
                links[1, row, action] -= least
        (action_starts, action_items, pairs), columns, arrays = products
        matches = np.empty((len(features), links.shape[2], len(pairs)), np.float32)
        if len(pairs):
            agree(starts, items, action_starts, action_items, pairs, False, matches)
        add_products(features, columns, matches, arrays, links)


@kernel
def add_side(contexts: Expanded, side: Any, gains: Floats, reach: float, payoffs: Floats) -> None:
    """Add `gains` × (usual + P(event) × size) to the (2, rows, actions) means and sds.

    A link's tails are uneven. With a `reach`, an sd is the slope up to that many standard
    deviations of the link, in the direction that pays, and no less than the action's staleness.
    """
    features = contexts[3]
    regressions, members, usual, (form, centre, spread, noise) = side.value
    event = size = np.empty((2, 0, 0))
    for at in range(2):
        terms, weights, roots, tokens, products = regressions[at]
        if len(terms):
            links = dense_links(features, members, weights, roots)
            _add_parts(contexts, members, tokens, products, reach > 0, links)
            event, size = (event, links) if at else (links, size)
    of_event, of_size, upside = regressions[0][0], regressions[1][0], 1.0 * (reach > 0)
    for row in range(len(features)):
        own = row if len(gains) > 1 else 0
        for action in range(len(members)):
            gain = gains[own, action]
            probability, probability_sd, amount, amount_sd = 1.0, 0.0, centre, 0.0
            ahead = math.copysign(reach or 1.0, gain * centre)
            if event.shape[2]:
                link = event[0, row, action] + of_event[_LINK, action]
                variance = event[1, row, action] + of_event[_VARIANCE, action]
                probability = moderated(link, variance)[0]
                step = ahead * math.sqrt(max(variance, upside * of_event[_STALENESS, action]))
                near = probability if reach else expit(link - step)
                probability_sd = abs(expit(link + step) - near) / (reach or 2.0)
                probability *= of_event[_FACTOR, action]
                probability_sd *= of_event[_FACTOR, action]
            if size.shape[2]:
                link = size[0, row, action] + of_size[_LINK, action]
                variance = size[1, row, action] + of_size[_VARIANCE, action]
                sd = math.sqrt(noise * max(variance, upside * of_size[_STALENESS, action]))
                amount, amount_sd = centre + spread * link, spread * sd
                if form == GAMMA:
                    amount = centre * math.exp(min(link, 30.0))
                    amount_sd = amount * (math.expm1(min(ahead * sd, 3.0)) / reach if reach else sd)
                elif event.shape[2] and amount * centre < 0:
                    amount = 0.0  # a size cannot fall short of the hurdle
            payoffs[0, row, action] += gain * (usual[action] + probability * amount)
            sd = abs(gain * amount * probability_sd)
            if amount_sd:
                sd = math.hypot(sd, gain * probability * amount_sd)
            others = payoffs[1, row, action]
            payoffs[1, row, action] = math.hypot(sd, others) if others else sd
