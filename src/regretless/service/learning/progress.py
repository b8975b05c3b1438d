"""What is known of a bandit's finished decisions.

It is stored as JSON under these fields' names, and so are the records inside it. Give a new field
a default, and rename one only with a migration.
"""

import numpy as np
from msgspec import Struct, field, json

from regretless.evaluation.evidence import as_array
from regretless.service.learning.monitor import Monitor
from regretless.service.learning.time_series import TimeSeries

LOAD_SECONDS = 12 * 3_600

_MISSING_REWARDS = 20  # expected at the usual rate
_LULL_SECONDS = 3_600, 2 * 86_400  # the least and the most that a feed is allowed


class Streak(Struct):
    """The latest decisions of some kind, with none of another kind among them."""

    decisions: int = 0
    since: float | None = None


class RuleCase(Struct):
    when: str  # empty if it holds for everyone
    action: str
    share: float  # of the contexts


class PresentRule(Struct):
    """The model being served, as a short rule."""

    cases: list[RuleCase]
    words: list[str]  # a sentence for each case
    matches: float  # the share of the model's decisions in which it plays the rule's action
    decisions: int  # the latest, to whose contexts it was fitted
    version: int


class Progress(Struct):
    charted: int = 0  # decisions counted into the time series
    finished: int = 0  # with a reward, or the default one
    rewarded: int = 0  # with a reward of their own
    unanswered: int = 0
    never_activated: int = 0
    repeats: int = 0  # finished, and no fresh draw
    left_out: int = 0  # finished, and not learned from because some unit was heavy
    practised: int = 0  # finished, and made while the learner had a share of the traffic
    watch_from: float | None = None  # when the warm-up ended
    unrewarded: Streak = field(default_factory=Streak)
    unactivated: Streak = field(default_factory=Streak)
    usual: float = 0.0  # a moving mean of the reward, with higher better
    good: int = 0  # finished, with more than that
    poor: Streak = field(default_factory=Streak)
    arrived: int = 0  # rewards, of any decision
    lull: Streak = field(default_factory=Streak)  # decisions made since the last of those
    lull_traffic: list[float] = []  # the times of the first and the last of those
    longest_lull: float = 0.0
    loaded: float = 0.0  # when rewards last came in bulk, after half a day's decisions with none
    baseline_missed: int = 0  # decisions that did not offer it, since the monitor last started
    # Since then too: each named outcome's weight and weighted sum, for all and for each side.
    outcomes: dict[str, list[list[float]]] = {}
    rule: PresentRule | None = None  # `store.deleting` clears it
    rule_since: float = 0.0  # the time of the oldest decision that it may have been fitted to
    monitor: Monitor = field(default_factory=Monitor)
    lifetime: TimeSeries = field(default_factory=TimeSeries)
    recent: TimeSeries = field(default_factory=lambda: TimeSeries(widest=128))

    def is_outage(self, silence: Streak) -> bool:
        """Whether so many finished decisions with no reward are more than bad luck."""
        return _is_unlikely(silence, self.rewarded, self.finished + self.unanswered)

    def is_slump(self, poor: Streak) -> bool:
        return _is_unlikely(poor, self.good, self.finished)

    def feed_is_dead(self, now: float, lag: float) -> bool:
        """This need not wait for any decision to finish. A nightly table's lulls are allowed."""
        allowed = np.clip(max(2 * self.longest_lull, lag), *_LULL_SECONDS)
        is_long = now - (self.lull.since or now) > allowed
        return bool(is_long and _is_unlikely(self.lull, self.arrived, self.charted))

    def lacks_times(self, now: float, lag: float) -> bool:
        """Whether rewards come in daily loads that do not say when each happened. Their ages would
        then tell only of the hour of deciding, so nothing is learned before a wait ends."""
        return lag < LOAD_SECONDS and abs(now - self.loaded) < _LULL_SECONDS[1]


def _is_unlikely(streak: Streak, others: int, decisions: int) -> bool:
    rate = others / max(decisions - streak.decisions, 1)
    return streak.decisions >= 100 and rate * streak.decisions >= _MISSING_REWARDS


def progress_from(stored: str) -> Progress:
    return json.decode(stored, type=Progress, dec_hook=as_array)


def progress_text(progress: Progress) -> str:
    return json.encode(progress, enc_hook=np.ndarray.tolist).decode()
