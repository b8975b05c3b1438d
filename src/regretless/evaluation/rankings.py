"""A policy's value on a log of rankings, by reward interaction inverse propensity scoring.

The method is that of McInerney and others (2020, "Counterfactual Evaluation of Slate
Recommendations with Sequential Reward Interactions"). A position's weight is the policy's
probability of the whole ranking down to it, over the logger's. So its reward may depend on the
items above it, but not on those below.
"""

from collections import defaultdict

import numpy as np

from regretless.core.actions import ActionLookup
from regretless.core.arrays import Floats
from regretless.core.errors import InputError
from regretless.core.policy import Policy
from regretless.logs.feedback import offer_for
from regretless.logs.rows import Rows

_FEWEST_ROWS = 10  # effective ones, at each position


def ranking_probabilities(policy: Policy, rows: Rows) -> tuple[Floats, Floats]:
    """Each row's weight for the items above it, and the policy's probabilities given those."""
    assert rows.offers is not None
    names, groups = ActionLookup(rows.names), defaultdict(list)
    above = rows.above or [()] * len(rows)
    tops = rows.tops or [(rows.offers.kinds[at], 1.0) for at in rows.offers.which]
    for row, ((offer, _), ids) in enumerate(zip(tops, above, strict=True)):
        groups[offer, len(ids)].append(row)
    weights = 1 / np.array([probability for _, probability in tops])
    probabilities = np.zeros((len(rows), len(rows.names)))
    for (offer, depth), own in groups.items():
        at = np.array(own)
        after = policy.ranker(rows.contexts.take(at), offer_for(policy, offer))
        placed = np.array([offer.position.indices(above[row]) for row in own])
        for position in range(depth):
            weights[at] *= after(placed[:, :position])[np.arange(len(at)), placed[:, position]]
        known = (codes := names.indices(offer.ids)) >= 0
        probabilities[at[:, None], codes[known]] = after(placed)[:, known]
    return weights, probabilities


def weights_by_position(rows: Rows, weights: Floats) -> dict[int, Floats]:
    """For each position, its rows, and the sums of their weights and of the squares."""
    positions = np.zeros(len(rows), np.int64) if rows.positions is None else rows.positions
    sums = np.array([np.bincount(positions, weights**power) for power in range(3)]).T
    return {position: own for position, own in enumerate(sums) if own[0]}


def refuse_too_deep(whose: str, by_position: dict[int, Floats]) -> None:
    for position, (rows, weights, squares) in sorted(by_position.items()):
        # A position that few rankings have counts for little, whatever it earned.
        matters = rows >= 0.05 * sum(each[0] for each in by_position.values())
        if matters and weights**2 <= min(_FEWEST_ROWS, rows / 2) * squares:
            raise InputError(
                f"This log cannot tell: down to position {position + 1}, too few of its rankings "
                f"are ones that {whose} would show. Keep only the rows of the positions above "
                "that, or compare the policies live."
            )


def ranking_note(by_position: dict[int, Floats]) -> str:
    each = sum(own[0] for own in by_position.values()) / by_position[min(by_position)][0]
    return (
        f"The log holds rankings. Figures are for one position, and a ranking has {each:.3g} of "
        "them on average. They assume that a position's reward does not depend on the items below "
        "it, and that the items shown do not decide which positions have no reward."
    )
