"""Who gets what: a learner's present policy as a short rule, over what each visitor was offered."""

from collections.abc import Sequence
from itertools import compress
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from regretless.core.actions import Action, action_text
from regretless.core.arrays import Floats, Mask
from regretless.core.frames import read_contexts
from regretless.features.column_bins import binned
from regretless.policies.description import Description
from regretless.policies.rules import short_rule

_LEADING_ACTIONS = 16  # the others cannot matter to a rule of a few cases
_FEWEST_IN_CATEGORY = 20  # so that a rule names a group, and not a rare value
_WORTH_ASKING = 0.02  # of the rows


class FittedRule(NamedTuple):
    description: Description
    picks: Mask  # (rows, actions): what it gives each row, if that was on offer


def present_rule(records: Sequence[Any], scores: Floats, actions: Sequence[Action]) -> FittedRule:
    """`scores` are (rows, actions) payoffs or probabilities, and NaN where one was not on offer."""
    offered, lowest, highest = ~np.isnan(scores), np.nanmin(scores), np.nanmax(scores)
    scores = np.where(offered, scores, lowest - (highest - lowest or 1))
    wins = np.bincount(scores.argmax(axis=1), minlength=len(actions))
    leading, others = np.split(np.argsort(-wins, kind="stable"), [_LEADING_ACTIONS])
    names, followed = [action_text(actions[at]) for at in leading], scores[:, leading]
    if wins[others].any():
        followed = np.column_stack([followed, scores[:, others].max(axis=1)])

    def fitted(records: Sequence[Any]) -> FittedRule:
        contexts, picks, leaves = read_contexts(records), np.zeros_like(offered), []
        rule = short_rule(contexts, followed, range(followed.shape[1]), _FEWEST_IN_CATEGORY)
        codes = binned(rule.policy.bins, contexts)
        for case, leaf in zip(rule.policy.cases, rule.description.leaves, strict=True):
            rows, name = case.holds(codes), "another action"
            if (place := int(leaf.action)) < len(leading):
                picks[rows, leading[place]] = is_in = offered[rows, leading[place]]
                name = names[place] + ", where it is on offer" * (not is_in.all())
            leaves.append(leaf._replace(action=name))
        return FittedRule(Description(leaves), picks)

    rule = fitted(records)
    if offered.all():
        return rule
    # If the context does not tell what was on offer, the rule may ask.
    winners = offered[:, leading] & (wins[leading] > 0)
    offers = ({"the offer": list(compress(names, row))} for row in winners)
    fields = (record if isinstance(record, dict) else {"context": record} for record in records)
    asking, is_best = fitted(list(map(or_, fields, offers))), scores == scores.max(axis=1)[:, None]
    better = (asking.picks & is_best).sum() - (rule.picks & is_best).sum()
    return asking if better > _WORTH_ASKING * len(scores) else rule
