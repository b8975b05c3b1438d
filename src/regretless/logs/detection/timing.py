"""Which column says when each decision was made."""

from dataclasses import replace

import numpy as np

from regretless.core.arrays import Floats
from regretless.logs.design import DAY, Design
from regretless.logs.detection.names import is_named_as_period, may_follow_the_action
from regretless.logs.detection.survey import Survey
from regretless.tables.times import period_numbers

_LONGEST = 750 * DAY  # dates that span more are those of births or sign-ups


def with_time(design: Design, survey: Survey, context: set[str]) -> Design:
    """The one that the rows are in the order of, or else the shortest in span, or numbers."""
    ranks = {}
    for name, times in survey.times.items():
        ordered = _is_ordered(times)
        likely = is_named_as_period(name) or (name not in context and np.ptp(times) < _LONGEST)
        if (ordered or likely) and not may_follow_the_action(name):
            spread = np.subtract(*np.quantile(times, [0.99, 0.01]))
            ranks[name] = not ordered, spread // (2 * DAY), -len(np.unique(times))
    numbered = (name for name in survey.columns if _numbers_periods(survey, name, name in context))
    return replace(design, time=min(ranks, key=ranks.__getitem__, default=next(numbered, None)))


def _is_ordered(times: Floats) -> bool:
    steps = np.sign(np.diff(times))
    return bool(abs(steps.sum()) > 0.8 * np.count_nonzero(steps))


def _numbers_periods(survey: Survey, name: str, is_context: bool) -> bool:
    """A column called `time` that has small numbers is more likely a duration, and a `day` or a
    `month` in the context may be one that comes round again."""
    if not is_named_as_period(name) or "time" in name.lower():
        return False
    numbers = period_numbers(survey.columns[name])
    if numbers.has_nulls() or (numbers % 1 != 0).any() or numbers.n_unique() < 2:
        return False
    return not is_context or _is_ordered(numbers.to_numpy())
