"""The few things that a column's values cannot tell, and its name must."""

import re

# The time of an outcome, which the action may have moved, or that of the decision.
_OF_AN_OUTCOME = re.compile(
    r"(?<![a-z])(last|latest|end|ended|next|churn\w*|cancel\w*|conver\w*|updated|closed|expir\w*)"
    r"(?![a-z])"
)
# A day's number, or a count of visits.
_OF_A_PERIOD = re.compile(
    r"((test|exp|experiment|study|trial|campaign|assign(ed|ment)?|start|enroll?(ed|ment)?|exposure"
    r"|calendar|iso|year|rel|relative) ?)?"
    r"(day|date|week|wk|month|period|batch|wave|phase|cohort|time|timestamp)"
    r"( ?(id|idx|index|no|nr|num|number)|s? (of|in|since) (year|test|experiment|launch|start))?"
)
# Something that the action moved, or a trait by which the odds differed.
_OF_A_RESPONSE = re.compile(
    r"\b(click|open|visit|view|conver|purchas|buy|bought|order|revenue|spen[dt]|sale|sign|churn"
    r"|(un)?subscribed|cancel|ret(ain|ention|urned)|session|engag|complet|respon|redeem|refund"
    r"|latency|duration|treated|exposed|received|deliver|sent|bounce|cart|paid)"
)
_OF_A_TRAIT = re.compile(
    r"\b(age|gender|sex|(fe)?male|tenure|tier|segment|member|premium|vip|loyal\w*|new|newbie"
    r"|returning|existing|mobile|desktop|ios|android|platform|device|risk)\b"
)
_OF_THE_PAST = re.compile(r"\b(prior|previous|prev|pre|past|before|history|baseline)\b")
# A few places that each had one action, or a few versions of each action.
_OF_A_PLACE = re.compile(
    r"\b(store|shop|branch|outlet|office|warehouse|school|classroom|clinic|hospital|village|town"
    r"|city|district|county|region|country|market|geo|dma)\b"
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
    return bool(_OF_A_PERIOD.fullmatch(_words(name)))


def is_named_as_place(name: str) -> bool:
    return bool(_OF_A_PLACE.search(_words(name)))


def is_named_as_trait(name: str) -> bool:
    words = _words(name)
    return any(each.search(words) for each in (_OF_A_TRAIT, _OF_A_PLACE, _OF_THE_PAST))


def is_named_as_response(name: str) -> bool:
    return bool(_OF_A_RESPONSE.search(words := _words(name))) and not _OF_THE_PAST.search(words)


def may_follow_the_action(name: str) -> bool:
    return bool(_OF_AN_OUTCOME.search(_words(name)))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", name).lower()
