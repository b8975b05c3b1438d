"""Who gets what: the model being served, as a short rule fitted to the latest contexts."""

from functools import partial

import numpy as np
from msgspec import json

from regretless.core.errors import InputError
from regretless.core.frames import read_contexts
from regretless.policies.rules import short_rule
from regretless.service.learning.progress import PresentRule, RuleCase, progress_from
from regretless.service.models import Model
from regretless.service.store import bandits as store
from regretless.service.store import history, versions
from regretless.service.store.catalogues import OFFER_COLUMNS, OfferReader
from regretless.service.store.database import Database
from regretless.service.store.records import text_of
from regretless.service.store.schema import Connection, Row

_FEWEST_ROWS, _MOST_ROWS = 100, 2_000
_MOST_BYTES, _MOST_CELLS = 4_000_000, 1_000_000  # of stored decisions; rows × actions
_LEADING_ACTIONS = 16  # the others cannot matter to a rule of a few cases
_FEWEST_IN_CATEGORY = 20  # so that a rule names a group, and not a rare value


def describe_policy(database: Database, name: str) -> None:
    """The rule is kept beside the counts, and not with the versions, so none outlives its data."""
    with database.reading() as connection:
        row = store.find(connection, name)
        try:
            rule = _rule(connection, row)
        except InputError:  # such as a fixed policy that cannot read these contexts
            rule = None
        recent = history.latest(connection, row.key, _MOST_ROWS, "time")
        since = recent[-1].time if recent else 0.0
    with database.writing() as connection:
        current = store.find(connection, name, lock=True)
        progress = progress_from(current.progress)
        if (current.key, current.revision) == (row.key, row.revision) and progress.rule != rule:
            progress.rule, progress.rule_since = rule, since
            store.update(connection, row, progress=text_of(progress))


def _rule(connection: Connection, row: Row) -> PresentRule | None:
    latest = partial(history.latest, connection, row.key)
    sizes = np.cumsum([size for (size,) in latest(_MOST_ROWS, "size")])
    if len(sizes) < _FEWEST_ROWS:
        return None
    offer = OfferReader(row.key).offer_of(connection, latest(1, *OFFER_COLUMNS)[0]).parsed
    rows = max(min(int((sizes <= _MOST_BYTES).sum()), _MOST_CELLS // len(offer)), _FEWEST_ROWS)
    contexts = read_contexts([json.decode(text) for (text,) in latest(rows, "context")])

    version = versions.served_version(connection, row)
    model = Model.unpack(versions.version_of(connection, row, version).content)
    if not model.can_choose_from(offer):
        return None
    nothing_placed = np.empty((len(contexts), 0), np.int64)
    probabilities = model.tuned(store.settings_of(row)).ranker(contexts, offer, 1)(nothing_placed)
    leading = np.argsort(-probabilities.sum(axis=0), kind="stable")[:_LEADING_ACTIONS]
    probabilities, actions = probabilities[:, leading], [offer.ids[at] for at in leading]
    rule = short_rule(contexts, probabilities, actions, _FEWEST_IN_CATEGORY)
    return PresentRule(
        [RuleCase(leaf.when, leaf.action, leaf.share) for leaf in rule.description.leaves],
        rule.description.words,
        float((rule.policy.probabilities(contexts) * probabilities).sum(axis=1).mean()),
        len(contexts),
        version,
    )
