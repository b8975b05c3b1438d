"""Counting served decisions, and then their outcomes, against a budget, guardrails and caps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.outlook import Outlook
from regretless.core.pacing import Pacer
from regretless.core.usage import BUDGET, CAP, Limit, Usage


class Forecast(NamedTuple):
    """What each action was expected to use, for one request."""

    pacer: Pacer
    limits: tuple[Limit, ...]
    outlook: Outlook
    row: int
    closed: Sequence[int]  # the actions that have left the offer, since nothing is left for them


class Charge(NamedTuple):
    """A decision that is being stored."""

    forecast: Forecast
    action: int  # in the offer
    cost: float
    is_repeat: bool


def used_by(charges: Sequence[Charge], now: float) -> Usage:
    """A draw's expected outcomes are those of its repeats too, so a repeat adds only its cost."""
    by_limit: dict[Limit, list[tuple[float, float]]] = {}
    for (_, limits, outlook, row, _), action, cost, is_repeat in charges:
        expected = outlook.uses[:, row % outlook.uses.shape[1], action].tolist()
        for limit, use in zip(limits, expected, strict=True):
            certain = use if limit.kind == CAP else cost if limit.kind == BUDGET else 0.0
            awaited = 0.0 if is_repeat else use - certain
            by_limit.setdefault(limit, []).append((certain + awaited, awaited))
    usage = Usage()
    for limit, rows in by_limit.items():
        uses, still_awaited = np.array(rows).T
        usage.add(Usage.of_decisions(limit, uses, still_awaited, np.full(len(rows), now)))
    return usage
