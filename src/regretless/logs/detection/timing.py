"""Which column says when each decision was made."""

from dataclasses import replace

import numpy as np

from regretless.logs.design import DAY, Design
from regretless.logs.detection.names import is_named_as_period, may_follow_the_action
from regretless.logs.detection.survey import Survey

_LONGEST = 750 * DAY  # dates that span more are those of births or sign-ups


def with_time(design: Design, survey: Survey, context: set[str]) -> Design:
    """The one that the rows are in the order of, or else the shortest in span, or numbers."""
    ranks = {}
    for name, times in survey.times.items():
        steps = np.sign(np.diff(times))
        ordered = abs(steps.sum()) > 0.8 * np.count_nonzero(steps)
        likely = is_named_as_period(name) or (name not in context and np.ptp(times) < _LONGEST)
        if (ordered or likely) and not may_follow_the_action(name):
            spread = np.subtract(*np.quantile(times, [0.99, 0.01]))
            ranks[name] = not ordered, spread // (2 * DAY), -len(np.unique(times))
    numbered = (
        name for name in survey.labels if name not in context and _numbers_periods(survey, name)
    )
    return replace(design, time=min(ranks, key=ranks.__getitem__, default=next(numbered, None)))


def _numbers_periods(survey: Survey, name: str) -> bool:
    """A column called `time` that has a few small numbers is more likely a duration."""
    is_named = is_named_as_period(name) and "time" not in name.lower()
    return is_named and survey.columns[name].str.contains(r"^\d{1,4}$").all()
