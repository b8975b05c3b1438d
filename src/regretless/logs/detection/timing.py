"""Which column says when each decision was made."""

import re
from dataclasses import replace

import numpy as np

from regretless.logs.design import DAY, Design
from regretless.logs.detection.survey import Survey

_LONGEST = 750 * DAY  # dates that span more are those of births or sign-ups
# Values cannot tell these from the time of a decision, and the action may have moved them.
_OF_AN_OUTCOME = re.compile(
    r"(?<![a-z])(last|latest|end|ended|next|churn\w*|cancel\w*|conver\w*|updated|closed|expir\w*)"
    r"(?![a-z])"
)
# Nor can they tell a day's number from a count of visits.
_OF_A_PERIOD = re.compile(
    r"((test|exp|experiment|assign(ed|ment)?|start|enroll?(ed|ment)?)[ _]?)?"
    r"(day|date|week|month|period|batch|wave|phase|cohort|time|timestamp)([ _]?(id|no|num|number))?"
)


def is_named_as_period(name: str) -> bool:
    return bool(_OF_A_PERIOD.fullmatch(name.lower()))


def may_follow_the_action(name: str) -> bool:
    return bool(_OF_AN_OUTCOME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def with_time(design: Design, survey: Survey, context: set[str]) -> Design:
    """The one that the rows are in the order of, or else the one with the shortest span."""
    ranks = {}
    for name, times in survey.times.items():
        steps = np.sign(np.diff(times))
        ordered = abs(steps.sum()) > 0.8 * np.count_nonzero(steps)
        likely = is_named_as_period(name) or (name not in context and np.ptp(times) < _LONGEST)
        if (ordered or likely) and not may_follow_the_action(name):
            spread = np.subtract(*np.quantile(times, [0.99, 0.01]))
            ranks[name] = not ordered, spread // (2 * DAY), -len(np.unique(times))
    return replace(design, time=min(ranks, key=ranks.__getitem__, default=None))
