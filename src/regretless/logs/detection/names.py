"""The few things that a column's values cannot tell, and its name must."""

import re

# The time of an outcome, which the action may have moved, or that of the decision.
_OF_AN_OUTCOME = re.compile(
    r"(?<![a-z])(last|latest|end|ended|next|churn\w*|cancel\w*|conver\w*|updated|closed|expir\w*)"
    r"(?![a-z])"
)
# A day's number, or a count of visits.
_OF_A_PERIOD = re.compile(
    r"((test|exp|experiment|assign(ed|ment)?|start|enroll?(ed|ment)?)[ _]?)?"
    r"(day|date|week|month|period|batch|wave|phase|cohort|time|timestamp)([ _]?(id|no|num|number))?"
)
# An id that was given out arm by arm, or a measurement that the action moved.
_OF_AN_ID = re.compile(r"id\b|(?<![a-z])id(?![a-z])|user|customer|visitor|account|member|key")
# A sampling weight, or a code for the outcome.
_OF_A_WEIGHT = re.compile(r"weight|sampl|(?<![a-z])(w|wt|wgt|ipw)(?![a-z])")
# One of several versions of an action, or one of a few stores that each had one.
_OF_A_VARIANT = re.compile(
    r"creative|subject|headline|template|variant|version|banner|layout|message|(?<![a-z])copy"
)


def is_named_as_variant(name: str) -> bool:
    return bool(_OF_A_VARIANT.search(name.lower()))


def is_named_as_weight(name: str) -> bool:
    return bool(_OF_A_WEIGHT.search(name.lower()))


def is_named_as_id(name: str) -> bool:
    return bool(_OF_AN_ID.search(name.lower()))


def is_named_as_period(name: str) -> bool:
    return bool(_OF_A_PERIOD.fullmatch(name.lower()))


def may_follow_the_action(name: str) -> bool:
    return bool(_OF_AN_OUTCOME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))
