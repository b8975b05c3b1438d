"""Putting what closed decisions really used of a limit in place of what they were expected to."""

from collections.abc import Sequence

import numpy as np

from regretless.core.usage import BUDGET, Limit, Usage
from regretless.service.store import usage
from regretless.service.store.closed import ClosedBatches, ClosedDecision
from regretless.service.store.database import Database


def settle(database: Database, limits: Sequence[Limit], read: ClosedBatches) -> None:
    times = np.array([decision.time for decision in read.decisions])
    used = {limit: np.array([_used(limit, each) for each in read.decisions]) for limit in limits}

    def count(total: Usage) -> None:
        for limit, amounts in used.items():
            is_measured = 1.0 * ~np.isnan(amounts)
            total.add(total.of_outcomes(limit, np.nan_to_num(amounts), is_measured, times))

    usage.settle(database, read.bandit, read.after, read.last, count)


def _used(limit: Limit, decision: ClosedDecision) -> float:
    """NaN if it was not measured, and the expectation then stands."""
    if not decision.active:
        return 0.0
    if limit.kind != BUDGET:
        return decision.outcomes.get(limit.name, np.nan)
    return np.nan if decision.reward is None else decision.charged
