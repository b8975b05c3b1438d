"""Who gets what: the model being served, as a short rule fitted to the latest contexts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec import json

from regretless.core.actions import ActionLookup, Offer
from regretless.core.arrays import Floats
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError
from regretless.core.frames import read_contexts
from regretless.core.objective import Costs
from regretless.core.policy import Policy
from regretless.experiment.asking import can_choose_from, outlook_of, ranker_of
from regretless.policies.present_rule import present_rule
from regretless.service.learning.progress import PresentRule, RuleCase, progress_from, progress_text
from regretless.service.models import tuned, unpack
from regretless.service.prices import PriceList
from regretless.service.store import bandits as store
from regretless.service.store import history, usage, versions
from regretless.service.store.catalogues import OFFER_COLUMNS, OfferReader
from regretless.service.store.database import Database
from regretless.service.store.schema import Connection, Row

_FEWEST_ROWS, _MOST_ROWS = 100, 2_000
_MOST_BYTES, _MOST_CELLS = 4_000_000, 1_000_000  # of stored decisions; rows × actions


def describe_policy(database: Database, name: str) -> None:
    """The rule is kept beside the counts, and not with the versions, so none outlives its data."""
    with store.reading(database, name) as (connection, row):
        try:
            rule = _rule(connection, row)
        except InputError:  # such as a fixed policy that cannot read these contexts
            rule = None
        recent = history.latest(connection, row.key, _MOST_ROWS, "time")
        since = recent[-1].time if recent else 0.0
    with store.locking(database, name) as (connection, current):
        progress = progress_from(current.progress)
        if (current.key, current.revision) == (row.key, row.revision) and progress.rule != rule:
            progress.rule, progress.rule_since = rule, since
            store.update(connection, row, progress=progress_text(progress))


def _rule(connection: Connection, row: Row) -> PresentRule | None:
    latest = partial(history.latest, connection, row.key)
    sizes = np.cumsum([size for (size,) in latest(_MOST_ROWS, "size")])
    if len(sizes) < _FEWEST_ROWS:
        return None
    rows = max(int((sizes <= _MOST_BYTES).sum()), _FEWEST_ROWS)
    version, reader = versions.served_version(connection, row), OfferReader(row.key)
    model = unpack(versions.version_of(connection, row, version).content)
    model, actions, records = tuned(model, store.settings_of(row)), ActionLookup(), list[Any]()
    by_offer: dict[Offer, list[int]] = {}
    costs: list[Costs] = []
    for decision in latest(rows, "context", "costs", *OFFER_COLUMNS):
        offer = (served := reader.offer_of(connection, decision)).parsed
        if len(records) >= _FEWEST_ROWS and len(records) * len(actions) >= _MOST_CELLS:
            break
        if offer in by_offer or can_choose_from(model, offer):
            for action in () if offer in by_offer else offer.ids:
                actions.add(action)
            by_offer.setdefault(offer, []).append(len(records))
            records.append(json.decode(decision.context))
            costs.append(served.by_own_ids(json.decode(decision.costs or "{}")))
    if len(records) < _FEWEST_ROWS:
        return None
    probabilities = np.full((len(records), len(actions)), np.nan)
    policy, prices = _served(connection, row, model), PriceList(model.objective)
    for offer, places in by_offer.items():
        contexts = read_contexts([records[at] for at in places])
        by_row = prices.by_row([costs[at] for at in places])
        probabilities[np.c_[places], actions.indices(offer.ids)] = policy(contexts, offer, by_row)
    description, picks = present_rule(records, probabilities, list(actions))
    cases = [RuleCase(leaf.when, leaf.action, leaf.share) for leaf in description.leaves]
    match = float(probabilities[picks].sum() / len(records))
    return PresentRule(cases, description.words, match, len(records), version)


def _served(connection: Connection, row: Row, model: Policy) -> Callable[..., Floats]:
    """The model's probabilities, at the latest prices of any limits."""
    experiment = store.experiment_of(row, store.settings_of(row), None)
    known = usage.read(connection, row.key).prices
    prices = np.array([known.get(limit.key, [0.0])[0] for limit in experiment.limits(model)])

    def probabilities(contexts: Contexts, offer: Offer, costs: Costs | None) -> Floats:
        if prices.any():
            return outlook_of(model, contexts, offer, experiment.caps, prices, costs).at(prices)
        return ranker_of(model, contexts, offer, 1, costs)(np.empty((len(contexts), 0), np.int64))

    return probabilities
