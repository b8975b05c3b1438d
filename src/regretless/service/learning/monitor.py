"""Watches the learner's lift over the control: the baseline, or else uniform play.

Harm is sought in windows of three lengths, each of which starts afresh when it is full, so that a
long good record hides nothing. The k-th window of a length gets 1 / (3k(k+1)) of the error rate,
and these add up to 1.

Each `Evidence` has the control as its first side, since only its weights may have no bound.
"""

from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct, field

from regretless.core.arrays import Floats, Ints
from regretless.core.options import Range
from regretless.evaluation.betting import Estimate, around
from regretless.evaluation.comparison import Comparison, Side
from regretless.evaluation.evidence import Evidence
from regretless.evaluation.grid import MAX_FACTOR
from regretless.evaluation.histogram import Histogram

ALPHA = 0.05
WINDOWS = (5_000, 50_000, 500_000)
TOLERANCE = 0.02  # of the control's mean reward: exploring always costs a little
GROUPS = 128  # that units are hashed into, so that the state is small and names nobody

_SCALE_ROWS = 200_000  # beyond this, older rewards count for less in the range
_OUTLIERS_UNSEEN = 3  # their true part of a lift may be this many times what is seen

_Weights: TypeAlias = tuple[float | None, float]  # the control's largest, and the other side's


class Lift(Struct):
    """In the user's terms: where lower is better, so is a negative lift."""

    value: float
    low: float
    high: float
    decisions: int


class Observations(NamedTuple):
    """Finished decisions, each under the objective and the holdout of its own time."""

    times: Floats
    weights: Floats  # the control's probability of the action over the logged probability
    holdouts: Floats
    rewards: Floats
    scales: Floats  # the payoff is the reward times this, less the cost
    costs: Floats
    units: Ints | None  # None if the bandit has had none

    @property
    def payoffs(self) -> Floats:
        return self.scales * self.rewards - self.costs

    @property
    def shares(self) -> Floats:
        """The probability that the learner made each."""
        return np.maximum(1 - self.holdouts * self.weights, 0)

    def take(self, rows: Any) -> "Observations":
        return Observations._make(None if each is None else each[rows] for each in self)


class HarmWindow(Struct):
    number: int = 1
    evidence: Evidence = field(default_factory=Evidence)
    since: float | None = None


class RewardScale(Struct):
    """Rewards are kept apart from costs, so that a cost is not judged before any sale has come."""

    histogram: Histogram = field(default_factory=Histogram)  # it outlasts the monitor's restarts
    scales: Range | None = None
    costs: Range | None = None

    def add(self, seen: Observations) -> None:
        self.histogram += Histogram.of(seen.rewards)
        if self.histogram.rows > _SCALE_ROWS:
            self.histogram = self.histogram.halved()
        self.scales, self.costs = _hull(seen.scales, self.scales), _hull(seen.costs, self.costs)

    def payoff_range(self, rewards: Range) -> Range:
        return _hull(np.subtract.outer(np.outer(self.scales or 1, rewards), self.costs or 0))


class Total(Struct):
    """What was logged against what the control would have earned, over the bandit's whole life."""

    evidence: Evidence = field(default_factory=Evidence)
    played: float = 0.0  # decisions that were not held out
    least_holdout: float = 1.0
    carried: Lift = field(default_factory=lambda: Lift(0, 0, 0, 0))  # from an earlier format

    def add(self, seen: Observations, usual: Range | None) -> None:
        self.evidence = _with(self.evidence, seen, np.ones(len(seen.weights)), usual, cuts=False)
        self.played += float(seen.shares.sum())
        self.least_holdout = min(self.least_holdout, float(seen.holdouts.min()))

    def gained(self, usual: Range, sign: int) -> Lift:
        gain = _lift_in_full(self.evidence, usual, (_largest(self.least_holdout), 1.0))
        (value, low, high), old = gain.times(sign * self.evidence.histogram.rows), self.carried
        played = old.decisions + round(self.played)
        return Lift(old.value + value, old.low + low, old.high + high, played)


class Rules(NamedTuple):
    """What the bandit's present settings tell the monitor."""

    holdout: float
    sign: int = 1
    stated_range: Range | None = None
    worths: Range | None = None  # the least and the most that one named outcome is worth
    watch_from: float = 0.0  # only later decisions count towards harm

    @property
    def largest(self) -> _Weights:
        return _largest(self.holdout), 1 / (1 - self.holdout)


class Monitor(Struct):
    epoch: int = 0
    scale: RewardScale = field(default_factory=RewardScale)
    total: Total = field(default_factory=Total)
    overall: Evidence = field(default_factory=Evidence)
    windows: list[HarmWindow] = field(default_factory=lambda: [HarmWindow() for _ in WINDOWS])
    last_window: Evidence = field(default_factory=Evidence)  # of the shortest length
    with_baseline: int = 0  # decisions whose request gave one
    reward_range: Range | None = None
    share_cut: float = 0.0  # by a stated range
    lift: Lift | None = None  # over all decisions of this epoch
    recent: Lift | None = None  # over the shortest window, and the one before it
    harm: Lift | None = None  # over the window that shows it
    harm_since: float | None = None  # when that window began
    rests_on_outliers: bool = False  # but for them, there would be harm
    gained: Lift | None = None

    @property
    def has_units(self) -> bool:
        moments = self.total.evidence.moments or self.overall.moments
        return moments is not None and moments.groups is not None

    def restarted(self, epoch: int) -> "Monitor":
        return Monitor(epoch, RewardScale(self.scale.histogram), self.total, gained=self.gained)

    def add(self, seen: Observations, current: Any, rules: Rules) -> None:
        """All count in the total, and those marked `current` in the lifts too."""
        self.scale.add(seen)
        histogram, ends = self.scale.histogram, rules.stated_range
        self.share_cut = 0.0
        if ends:
            cut = histogram.rewards.clip(*ends) != histogram.rewards
            self.share_cut = float(histogram.counts @ cut) / histogram.rows
            seen = seen._replace(rewards=seen.rewards.clip(*ends))
        elif ends := histogram.usual_range():
            ends = _hull(ends, rules.worths)
        self.reward_range, usual = ends, ends and self.scale.payoff_range(ends)
        seen = seen._replace(weights=seen.weights.clip(0, 1 / seen.holdouts.clip(1 / MAX_FACTOR)))
        self.total.add(seen, usual)
        if usual:
            self.gained = self.total.gained(usual, rules.sign)
        if not current.any():
            return
        seen = seen.take(current)
        self.overall = _with(self.overall, seen, _learners(seen), usual, cuts=False)
        if usual:
            self.lift = _shown(
                _lift_in_full(self.overall, usual, rules.largest), self.overall, rules
            )
        if (warm := seen.times >= rules.watch_from).any():
            self._watch(seen.take(warm), usual, rules)

    def _watch(self, seen: Observations, usual: Range | None, rules: Rules) -> None:
        self.harm, self.harm_since, self.rests_on_outliers = None, None, False
        for length, window in zip(WINDOWS, self.windows, strict=True):
            window.since = window.since or float(seen.times.min())
            if len((counted := _without_excess(seen, window.evidence)).times):
                window.evidence = _with(window.evidence, counted, _learners(counted), usual)
            if usual and not self.harm:
                self._judge(window, usual, rules)
            if usual and length == WINDOWS[0]:
                both = replace(self.last_window, reward_range=None) + window.evidence
                both = replace(both, reward_range=both.histogram.full_range(usual))
                self.recent = _shown(_lift_in_full(both, usual, rules.largest), both, rules)
            if window.evidence.histogram.rows >= length:
                self.last_window = window.evidence if length == WINDOWS[0] else self.last_window
                window.number, window.evidence, window.since = window.number + 1, Evidence(), None

    def _judge(self, window: HarmWindow, usual: Range, rules: Rules) -> None:
        control, learner = window.evidence.means()
        if learner >= control:  # no interval could show harm
            return
        share = 1 / (len(WINDOWS) * window.number * (window.number + 1))
        lift = _lift(window.evidence, rules.largest, ALPHA * share)
        shortfall = -lift.high - TOLERANCE * min(abs(control), control - usual[0])
        if shortfall > max(_set_aside(each, usual) for each in (window.evidence, self.overall)):
            self.harm, self.harm_since = _shown(lift, window.evidence, rules), window.since
        self.rests_on_outliers |= shortfall > 0


def _with(
    before: Evidence, seen: Observations, against: Floats, usual: Range | None, cuts: bool = True
) -> Evidence:
    """The histogram keeps rewards whole, so that the range can be found again at each look."""
    payoffs = seen.payoffs
    histogram = before.histogram + Histogram.of(payoffs, seen.weights, against)
    ends = usual if usual and cuts else histogram.full_range(usual)
    cut = payoffs.clip(*ends)  # an outlier cannot be taken out of a unit's sums later
    comparison = Comparison(Side(seen.weights), Side(against), cut, seen.units)
    after = before + Evidence.of_rows(comparison, cut, payoffs - cut, GROUPS)
    return replace(after, reward_range=ends, histogram=histogram)


def _learners(seen: Observations) -> Floats:
    """The learner's weights, since the logger is a mixture of it and the control."""
    return seen.shares / (1 - seen.holdouts)


def _largest(holdout: float) -> float | None:
    return 1 / holdout if holdout * MAX_FACTOR >= 1 else None


def _lift(evidence: Evidence, largest: _Weights, alpha: float = ALPHA) -> Estimate:
    lead = evidence.lift(largest[0], largest_against=largest[1], alpha=alpha, monitoring=True)
    return lead.times(-1)


def _lift_in_full(evidence: Evidence, usual: Range, largest: _Weights) -> Estimate:
    """Bets on a wide range are timid, so where outliers add little they are allowed for apart."""
    whole = _lift(evidence, largest)
    if not (added := _added_by_outliers(evidence, usual)).any():
        return whole
    _, low, high = _lift(replace(evidence, reward_range=usual), largest)
    room = _OUTLIERS_UNSEEN * float(evidence.histogram.counts @ abs(added))
    apart = around(whole.value, low - room, high + room)
    return min(whole, apart, key=lambda each: each.high - each.low)


def _shown(lift: Estimate, evidence: Evidence, rules: Rules) -> Lift:
    return Lift(*lift.times(rules.sign), round(evidence.histogram.rows))


def _added_by_outliers(evidence: Evidence, usual: Range) -> Floats:
    """To the lift, by one row of each cell of the histogram."""
    histogram = evidence.histogram
    rewards = histogram.rewards.clip(*histogram.full_range(usual))
    return np.asarray(histogram.factors * (rewards.clip(*usual) - rewards) / histogram.rows)


def _set_aside(evidence: Evidence, usual: Range) -> float:
    """What the outliers that favour the learner add to the lift, if there are two or more."""
    added, counts = _added_by_outliers(evidence, usual).clip(0), evidence.histogram.counts
    return float(counts @ added) if counts @ (added > 0) > 1 else 0.0


def _hull(values: Any, known: Range | None = None) -> Range:
    both = np.append(values, known or [])
    return float(both.min()), float(both.max())


def _without_excess(seen: Observations, evidence: Evidence) -> Observations:
    """Each group counts for about twice the usual one at most, or one robot could hide any harm."""
    if seen.units is None:
        return seen
    groups, sums = seen.units % GROUPS, evidence.moments.groups if evidence.moments else None
    before = np.zeros(GROUPS) if sums is None else sums[0]
    after = before + np.bincount(groups, minlength=GROUPS)
    room = 2 * np.median(after[after > 0]) + 2 - before
    order, earlier = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    earlier[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return seen.take(earlier < room[groups])
