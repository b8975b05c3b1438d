"""The default learner's present policy as a short rule, fitted to the contexts that it holds."""

from collections import defaultdict
from typing import Any

import numpy as np

from regretless.core.actions import Offer, action_text
from regretless.core.arrays import Floats
from regretless.features.entries import HOUR, WEEKDAY, WEEKDAYS, Entries, source_of
from regretless.features.vocabulary import Vocabulary
from regretless.policies import present_rule as fitted

_ROWS, _MOST_ENTRIES = 1000, 200_000
_DAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


def present_rule(
    contexts: Entries, vocabulary: Vocabulary, payoffs: Floats, offer: Offer, by_context: bool
) -> tuple[list[str], float]:
    """A sentence for each case, and the share of rows in which the rule picks the best payoff."""
    if (
        not by_context and not np.isnan(payoffs).any()
    ):  # a rule would only trace the noise in the estimates
        best = int(payoffs.mean(axis=0).argmax())
        share = float(np.mean(payoffs[:, best] == payoffs.max(axis=1)))
        return [f"Always: {action_text(offer.ids[best])}"], share
    rows = min(_ROWS, max(int(np.count_nonzero(contexts.starts[1:] <= _MOST_ENTRIES)), 1))
    payoffs, records = payoffs[:rows], _records(contexts.take(np.arange(rows)), vocabulary)
    if not by_context:
        payoffs = 0 * payoffs + np.nansum(payoffs, axis=0) / np.maximum(
            (payoffs == payoffs).sum(axis=0), 1
        )
    description, picks = fitted.present_rule(records, payoffs, offer.ids)
    is_best = payoffs == np.nanmax(payoffs, axis=1, keepdims=True)
    return description.words, float((picks & is_best).sum() / rows)


def _records(contexts: Entries, vocabulary: Vocabulary) -> list[dict[str, Any]]:
    """The numbers, categories, tags, hours and weekdays of each row. Words and vectors are left."""
    records: list[dict[str, Any]] = [{} for _ in contexts.starts[1:]]
    labels: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row, (field, token, value) in zip(
        contexts.rows().tolist(), contexts.items.tolist(), strict=True
    ):
        name, aspect = vocabulary.names[source_of(field)], field - source_of(field)
        if aspect == HOUR and token <= 24:
            records[row].pop(name, None)
            records[row][f"the hour of {name} (UTC)"] = token - 1
        elif aspect == WEEKDAY and 0 <= token - WEEKDAYS < 7:
            records[row][f"the day of {name} (UTC)"] = _DAYS[int(token - WEEKDAYS)]
            records[row][f"{name} (UTC)"] = (
                "at a weekend" if token - WEEKDAYS > 4 else "on a weekday"
            )
        elif not aspect and not token:
            records[row][name] = value
        # A rare category has no label. One that no other row has keeps it out of the rule.
        elif not aspect and value == 1 and (label := vocabulary.labels.get(token, f"#{row}")):
            labels[name][row].append(label)
    for name, by_row in labels.items():
        are_tags = any(len(own) > 1 for own in by_row.values())
        for row, own in by_row.items():
            records[row][name] = own if are_tags else own[0]
    return records
