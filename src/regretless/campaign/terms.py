"""The worth and the cost under which a row was decided, as its assignment records them."""

import json
from collections.abc import Mapping
from typing import Any

from regretless.core.actions import ActionLookup
from regretless.core.errors import InputError, shown
from regretless.core.objective import Objective

PAYOFF_TERMS = "payoff_terms"  # the column, which a plain objective does not need


def terms_by_action(objective: Objective, actions: list[str]) -> list[str]:
    """For each action, JSON of the part of the objective that applies to it."""

    def each(amounts: Any) -> list[Any]:
        if not isinstance(amounts, Mapping):
            return [amounts] * len(actions)
        known = [*amounts.values(), 0.0]
        return [known[at] for at in ActionLookup(amounts).find(actions)]

    # An outcome that only costs is listed for every action, so that all rows have the same.
    worth = {n: each(objective.worth.get(n, 0.0)) for n in objective.outcomes if objective.worth}
    texts = []
    for at, cost in enumerate(each(objective.costs)):
        terms: dict[str, Any] = {"worth": {name: own[at] for name, own in worth.items()}}
        terms = terms if worth else {"margin": objective.margin}
        terms |= {"cost": cost} | ({"minimize": True} if objective.minimize else {})
        texts.append(json.dumps(terms, ensure_ascii=False, separators=(",", ":")))
    return texts


def read_terms(text: str, action: str) -> Objective:
    """The objective under which a row got `action`, from what `terms_by_action` wrote."""
    try:
        terms = json.loads(text)
        return Objective(costs={action: terms.pop("cost")}, **terms)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(
            f"{PAYOFF_TERMS!r} holds {shown(text)}. Keep that column as decide wrote it."
        ) from None
