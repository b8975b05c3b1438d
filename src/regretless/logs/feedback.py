"""A log as decisions that a learner can learn from."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from regretless.core.actions import Offer, with_features_from
from regretless.core.arrays import Floats
from regretless.core.decision import Decisions, Draw
from regretless.core.errors import InputError, listed
from regretless.core.policy import Policy
from regretless.logs.rows import Rows, draws_for, joined

_CELLS_SHUFFLED_AT_ONCE = 40_000_000
_ROWS_PER_BATCH, _ROWS_SORTED_BY_OFFER = 50_000, 200

Batches: TypeAlias = Iterator[tuple[Decisions, Floats]]


def shuffled(
    chunks: Callable[[], Iterator[Rows]], actions: list[str], cells: int, learner: Policy
) -> Batches:
    """In the order of time, and else in a seeded one: a table is often sorted by action or result,
    and learners favour their latest rows. A large log takes a pass for each share of the rows."""
    own = learner._offer
    if not any(name in own.position for name in actions):
        raise InputError(
            f"The log's actions are {listed(actions)}, and the model has none of them: its "
            f"own are {listed(learner.actions)}."
        )
    strangers = [name for name in actions if name not in own.position]
    offer = offer_for(learner, Offer((*own.ids, *strangers)))
    position = offer.position.indices(actions)
    step = min(_ROWS_PER_BATCH, _CELLS_SHUFFLED_AT_ONCE // 8 // len(offer))
    passes = math.ceil(cells / _CELLS_SHUFFLED_AT_ONCE)
    edges = np.empty(0)
    if passes > 1:
        keys = np.concatenate([order_of(chunk)[::101] for chunk in chunks()])
        edges = np.quantile(keys, np.arange(1, passes) / passes)
    for turn in range(passes):
        share = joined(
            [rows.where(edges.searchsorted(order_of(rows)) == turn) for rows in chunks()]
        )
        order = np.argsort(order_of(share))
        if share.offers is not None:  # a little at a time, and offer by offer within that
            for start in range(0, len(share), _ROWS_SORTED_BY_OFFER):
                rows = share.take(order[start : start + _ROWS_SORTED_BY_OFFER])
                yield from _runs(rows.take(np.hstack([at for _, at in rows.by_offer()])), learner)
            continue
        for start in range(0, len(share), step):
            rows = share.take(order[start : start + step])
            chosen = position[rows.actions]
            probabilities = np.full((len(rows), len(offer)), np.nan)
            probabilities[np.arange(len(rows)), chosen] = np.minimum(rows.probabilities, 1)
            draw = Draw(rows.contexts, offer, probabilities, chosen)
            yield Decisions(draw._replace(times=rows.times, units=rows.units)), rows.outcomes


def offer_for(policy: Policy, offer: Offer) -> Offer:
    """A log's offer in the policy's own ids, with features only if it can use them."""
    ids = tuple(map(policy._offer.own, offer.ids))
    if offer.features is None and policy._offer.features is not None:
        return with_features_from(policy._offer, Offer(ids))
    return Offer(ids, offer.features if policy.uses_action_features else None)


def order_of(rows: Rows) -> Floats:
    draws = draws_for(rows.places, rows.seed + 1)
    return draws if rows.times is None else rows.times + draws  # ties fall within a second


def as_offered(chunks: Iterable[Rows], learner: Policy) -> Batches:
    """In the log's own order, a run of rows with one offer at a time."""
    return (batch for rows in chunks for batch in _runs(rows, learner))


def _runs(rows: Rows, learner: Policy) -> Batches:
    assert rows.offers is not None
    offers, (starts, actions, logged) = rows.offers, rows.offer_entries
    converted = [offer_for(learner, offer) for offer in offers.kinds]
    for at in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(offers.which)) + 1):
        offer, entries = converted[offers.which[at[0]]], slice(starts[at[0]], starts[at[-1] + 1])
        chosen = (actions[entries].reshape(len(at), -1) == rows.actions[at, None]).argmax(axis=1)
        probabilities = logged[entries].reshape(len(at), -1).copy()
        probabilities[np.arange(len(at)), chosen] = np.minimum(rows.probabilities[at], 1)
        marks: list[Any] = [rows.positions, rows.times, rows.units]
        shown_at, times, units = (None if each is None else each[at] for each in marks)
        draw = Draw(rows.contexts.take(at), offer, probabilities, chosen)
        draw = draw._replace(shown_at=shown_at, times=times, units=units)
        yield Decisions(draw), rows.outcomes[at]
