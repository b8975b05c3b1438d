"""Counting served decisions, and then their outcomes, against a budget, guardrails and caps."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import json

from regretless.core.pacing import Pacer
from regretless.core.usage import BUDGET, CAP, Limit, Usage
from regretless.service.offers import ServedOffer


class Forecast(NamedTuple):
    """What one request's draw is expected to use of each limit."""

    pacer: Pacer
    uses: list[float]
    closed: Sequence[int]  # the actions that have left the offer, since nothing is left for them
    limits: tuple[Limit, ...]


def used_by(stored: Sequence[tuple[Forecast, ServedOffer, Any]], now: float) -> Usage:
    """A draw's expected outcomes are those of its repeats too, so a repeat adds only its cost."""
    by_limit: dict[Limit, list[tuple[float, float]]] = defaultdict(list)
    for (_, uses, _, limits), offer, decision in stored:
        for limit, use in zip(limits, uses, strict=True):
            certain = use if limit.kind == CAP else decision.cost * (limit.kind == BUDGET)
            if decision.repeats and limit.kind == CAP:
                certain = offer.locate(limit.name) == offer.locate(json.decode(decision.action))
            by_limit[limit].append((certain, 0.0) if decision.repeats else (use, use - certain))
    usage = Usage()
    for limit, rows in by_limit.items():
        charged, awaited = np.array(rows, np.float64).T
        usage.charge(limit, charged, awaited, np.full(len(rows), now))
    return usage


def add_outcomes(total: Usage, limits: Sequence[Limit], closed: Sequence[Any]) -> None:
    """Put what closed decisions really used in place of what they were expected to."""
    times = np.array([decision.time for decision in closed])
    for limit in limits:
        used = np.array([_used(limit, decision) for decision in closed])
        total.settle(limit, np.nan_to_num(used), 1.0 * ~np.isnan(used), times)


def _used(limit: Limit, decision: Any) -> Any:
    """NaN if it was not measured, and the expectation then stands."""
    if not decision.active:
        return 0.0
    if limit.kind != BUDGET:
        return decision.outcomes.get(limit.name, np.nan)
    return np.nan if decision.reward is None else decision.charged
