"""The odds that the differences between actions have changed: Shiryaev's (1963) recursion.

Each round adds the hazard of a change to its action's odds, and multiplies them by the likelihood
ratio of a shifted prediction. The odds of an action that is not played therefore grow.

A fall of the level may be a fall of only what is being played. So it raises the odds that all has
changed, which are then settled by whether the rounds that explore gain on the others.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.likelihood import EVENT, matched, moderated
from regretless.models.bayes.rounds import PROPENSITY, SLOT, TIME

ALL = 0  # no round has slot 0, so its row is free for all actions
_ODDS, _WHEN, _RATIO = range(3)  # then the likeliest time, and its likelihood ratio
_SHIFTS = np.array([1.0, -1.0, 0.3, -0.3])  # the first is a rise
_GAINS = np.array([0.7, 1.0, 1.4, 2.2])  # of the rounds that explore, over the level's fall
_LARGEST_SCORE = 4.0
_SELDOM = 0.25  # a round explores below this propensity, or this share of the leader's plays
_NEGLIGIBLE = 1e-6  # odds
_LATEST, _LATELY = 32, 4000  # rounds
_PLAIN_MOVE = 0.2  # of the level, in change sizes
_DEEPEST = 1.2  # how far below the level a low is remembered


class ChangePoint(NamedTuple):
    slot: int  # or ALL
    time: float


class ChangeOdds(Stored):
    _stored = stored_as("start", "odds", "played", "plays", "headroom", "fall", "exploring")

    def __init__(self, settings: Hyperparameters, form: int) -> None:
        self._settings, self._form, self.start = settings, form, 0.0
        self._size = settings.change_size * (1 if form == EVENT else settings.gaussian_shift)
        self.odds, self.played = np.zeros((3, 1, len(_SHIFTS))), np.zeros(1)  # when each last was
        self.headroom = 0.0  # how far the level is above the lowest that it has lately been
        self._certain = math.exp(settings.restart_odds)
        self.plays, self.fall = np.zeros(1), 0.0  # each slot's of late, and the fall in doubt
        self.exploring = 0.0  # the share of the latest rounds

    @property
    def doubt(self) -> float:
        """The probability that all has changed."""
        odds = float(self.odds[_ODDS, ALL].sum())
        return odds / (1 + odds)

    def enrol(self, slots: int, now: float) -> None:
        if (short := slots - len(self.played)) > 0:
            self.odds = np.concatenate([self.odds, np.zeros((3, short, len(_SHIFTS)))], axis=1)
            self.played = np.append(self.played, np.full(short, now))
            self.plays = np.append(self.plays, np.zeros(short))

    def keep(self, slots: Ints) -> None:
        self.odds, self.played = self.odds.take(slots, axis=1), self.played[slots]
        self.plays = self.plays[slots]

    def observe(
        self, table: Floats, links: Floats, targets: Floats, weights: Floats, noise: float,
        better: float, rise: float,
    ) -> ChangePoint | None:  # fmt: skip
        """Take in rounds, what was predicted of them, and the level's `rise` as they came.

        `better` is the direction in which a link pays. Returns a change that is all but certain.
        """
        settings, first = self._settings, float(table[0, TIME])
        self._follow_level(
            rise * better / (self._size * noise ** (0.5 * (self._form != EVENT))),
            first,
            len(table),
            bool(weights.any()),
        )
        slots, size = table[:, SLOT].astype(np.int64), better * self._size
        gains = weights
        if not weights.any():  # nothing can be followed, so nothing is worth a second look
            self.odds[_ODDS, 1:] = 0
        if self.doubt > _NEGLIGIBLE:  # the level has taken up what the latest rounds have in common
            explored = table[:, PROPENSITY] < _SELDOM
            explored |= self.plays[slots] < _SELDOM * self.plays.max()
            self.exploring += (explored.sum() - self.exploring * len(table)) / (
                len(table) + _LATEST
            )
            gains = size * min(max(self.fall, 0.5), 2) * (explored - self.exploring)
        self.plays *= math.exp(-len(table) / _LATELY)
        self.plays += np.bincount(slots, minlength=len(self.plays))
        seen = table, links, targets, weights, self._form, noise, gains, size
        highest = _observe(
            *seen, settings.hazard, settings.youth - self.start, self.odds, self.played
        )
        if self.odds[_ODDS, ALL, likeliest := self.odds[_ODDS, ALL].argmax()] > self._certain:
            change = ChangePoint(ALL, float(self.odds[_WHEN, ALL, likeliest]))
            self.odds[:], self.played[:] = 0, first
            return change
        if highest < math.exp(settings.detection_odds):
            return None
        slot, shift = np.unravel_index(self.odds[_ODDS, 1:].argmax(), self.odds[_ODDS, 1:].shape)
        change = ChangePoint(int(slot) + 1, float(self.odds[_WHEN, slot + 1, shift]))
        self.odds[::2, self.odds[_ODDS] > 1] = 0  # the others were measured against it
        return change

    def _follow_level(self, rise: float, now: float, rounds: int, is_fair: bool) -> None:
        """A fall to a new low is cause for doubt, and a recovery ends it."""
        settings, odds = self._settings, self.odds[_ODDS, ALL]
        self.headroom *= 1 - min(rounds / (now + settings.youth - self.start), 1)
        self.headroom = min(self.headroom + rise, _DEEPEST if is_fair else math.inf)
        if self.headroom < -_PLAIN_MOVE:
            if self.doubt < settings.fall_odds * _PLAIN_MOVE / 8:
                self.odds[_WHEN, ALL], self.fall, self.exploring = now, 0.0, 0.0
            odds += settings.fall_odds * min(-self.headroom, 2) / len(odds)
            self.fall, self.headroom = self.fall - self.headroom, 0.0
        elif rise > _PLAIN_MOVE:
            odds *= math.exp(-2 * rise)

    def staleness(self, slots: Ints, now: float) -> Floats:
        """The variance that each action's link has from the odds that it has risen unseen."""
        settings, youth = self._settings, self._settings.youth - self.start
        unseen = settings.hazard * np.log((now + youth) / (self.played[slots] + youth))
        odds = (self.odds[_ODDS, slots, 0] + unseen) * (slots > 0)
        odds *= self.plays[slots] <= _SELDOM * self.plays.max()  # the others are being seen
        odds *= min(settings.most_watched / len(slots), 1)
        return (settings.stale_shift * self._size * odds / (odds + 1)) ** 2  # type: ignore[no-any-return]


@kernel
def _ratio(shift: float, expected: float, target: float, weight: float, form: int) -> float:
    """The likelihood ratio of a shifted link. `expected` is a probability, or a standard score."""
    if form != EVENT:
        return math.exp(weight * shift * (expected - shift / 2))
    ratio = 1 / (expected + (1 - expected) * math.exp(-shift))
    chance = min(weight, 1.0) * expected  # a stretch's is in proportion to its weight
    return ratio if target * weight else (1 - chance * ratio) / (1 - chance)


@kernel
def _observe(
    table: Floats, links: Floats, targets: Floats, weights: Floats, form: int, noise: float,
    gains: Floats, size: float, hazard: float, youth: float, odds: Floats, played: Floats,
) -> float:  # fmt: skip
    """Returns the highest odds of a change to one of these rounds' actions."""
    highest = 0.0
    for row in range(len(table)):
        slot, time, weight = int(table[row, SLOT]), table[row, TIME], weights[row]
        mean, variance, target = links[0, row], links[1, row], targets[row]
        added = hazard * math.log((time + 1 + youth) / (played[slot] + youth))
        played[slot] = time + 1
        if form == EVENT:
            expected = moderated(mean, variance)[0]
        else:
            score = matched(mean, variance, target, 1.0, form)[0] * math.sqrt(
                (1 + variance) / noise
            )
            expected = min(max(score, -_LARGEST_SCORE), _LARGEST_SCORE)
        for at in range(len(_SHIFTS)):
            ratio = _ratio(size * _SHIFTS[at], expected, target, weight, form)
            if form == EVENT and noise != 1:  # the evidence is overdispersed
                ratio = math.exp(math.log(ratio) / noise)
            if odds[_RATIO, slot, at] <= 1:
                odds[_WHEN, slot, at], odds[_RATIO, slot, at] = time, 1.0
            odds[_RATIO, slot, at] = min(odds[_RATIO, slot, at] * ratio, 1e100)
            odds[_ODDS, slot, at] = min((odds[_ODDS, slot, at] + added) * ratio, 1e100)
            highest = max(highest, odds[_ODDS, slot, at])
            if odds[_ODDS, ALL, at] > _NEGLIGIBLE:
                ratio = _ratio(gains[row] * _GAINS[at], expected, target, weight, form)
                odds[_ODDS, ALL, at] = min(odds[_ODDS, ALL, at] * ratio, 1e100)
    return highest
