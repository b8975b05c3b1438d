"""How soon each action's events come, so that a stretch of a decision's wait is a part of a round.

The rate of events at some age is the regression's probability times the action's profile there. A
stretch counts as the profile's sum over it, and a prediction is scaled by its sum over the wait.
Profiles are not normalized, so what is learned of late ages leaves the earlier weights right.
"""

import math

import numpy as np
from scipy.special import gammaln, ndtr, softmax

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.rounds import END, SLOT, START

_AGES = np.append(0, 2.0 ** np.arange(27))  # the edges of the bins, in seconds
MAX_WAIT = float(_AGES[-1])  # about two years
# Log-normal profiles, in octaves: a row for each median and width, and a column for each bin.
_MEDIANS, _WIDTHS = np.mgrid[0:28:0.5, 1:3:0.7].reshape(2, -1, 1)
_SHAPES = np.diff(ndtr((np.arange(27) - _MEDIANS) / _WIDTHS), prepend=0) + 1e-5
_SOONER, _SPREAD = 3.0, 3.0  # the prior of the octaves from a median to the wait's end
_MISFIT = 100.0  # the most events that count for a shape, since none is exactly true
_COMMONEST = 0.5  # a usual sum above this is no reason to expect more events
_LATE_WAVE = 1e-3  # the share that any bin may have, whatever the shape
_VAGUE = 0.3  # events, that the prior of a sum counts for if the action is unlike the others
_FEW = 5.0  # events, with which an action has half a say in what is usual
_LEAST_SHARE, _LARGEST_TOTAL = 1e-4, 2.5
EVENTS, EXPOSURE, ROUNDS = range(3)  # the second is the events expected of a profile of 1


class Delays(Stored):
    _stored = stored_as("sums", "folded", "wait", "first_wait")

    def __init__(self, settings: Hyperparameters) -> None:
        self._settings = settings
        self.sums = self.folded = np.zeros((0, 3, len(_AGES) - 1))  # by slot, once stretches come
        self.wait = self.first_wait = 0.0
        self._publish()

    def __bool__(self) -> bool:
        return len(self.sums) > 0

    def restore(self, state: dict[str, object]) -> None:
        super().restore(state)
        self._publish()

    def expect(self, slots: int, wait: float) -> None:
        if slots > len(self.sums) or wait != self.wait:
            room = (0, max(slots - len(self.sums), 0)), (0, 0), (0, 0)
            self.sums, self.folded = np.pad(self.sums, room), np.pad(self.folded, room)
            self.wait, self.first_wait = wait, self.first_wait or wait
            self._publish()

    def shares(self, table: Floats) -> Floats:
        """How much of a round each of these is."""
        return _shares(table, self.wait, self._profiles)

    def totals(self, slots: Ints) -> Floats:
        """(2, actions): each profile's sum over the wait, and the variance of its logarithm."""
        return self._totals[:, slots]

    def update(self, table: Floats, events: Floats, probabilities: Floats) -> None:
        self.sums = self.sums.copy()
        _count(table, events, probabilities, self.wait, self._profiles, self.sums)
        self._publish()

    def refit(self, table: Floats, events: Floats, probabilities: Floats) -> None:
        self.sums = self.folded
        self.update(table, events, probabilities)

    def fold(self) -> None:
        self.folded = self.sums

    def keep(self, slots: Ints) -> None:
        if self:
            self.sums, self.folded = self.sums[slots], self.folded[slots]
            self._publish()

    def _publish(self) -> None:
        """The likely profiles, corrected in each bin by all actions' events and by each one's."""
        settings, (events, exposure, rounds) = self._settings, self.sums.transpose(1, 0, 2)
        if not self:
            self._profiles, self._totals = events, np.empty((2, 0))
            return
        likely, variances = _likely(events, rounds, self.wait, settings.total_events)
        # From rates to ratios to the regression's, which is taken at its mean where unknown.
        mean = (exposure.sum() + 1e-9) / (rounds.sum() + 1e-9)
        expected = (rounds * likely).sum(axis=1, keepdims=True)
        likely *= (expected + 1) / ((exposure * likely).sum(axis=1, keepdims=True) + mean)
        common, strength = np.average(likely, 0, exposure + 1e-9), settings.common_delay_events
        likely *= (events.sum(axis=0) / common + strength) / (exposure.sum(axis=0) + strength)
        strength = settings.own_delay_events
        self._profiles = likely * (events + strength) / (exposure * likely + strength)
        # The regression has the scale as well, and the two must not drift apart without end.
        scales = self._profiles @ _within(self.first_wait)
        self._profiles /= np.maximum(scales / _LARGEST_TOTAL, 1)[:, None]
        totals = np.maximum(self._profiles @ _within(self.wait), _LEAST_SHARE)
        self._totals = np.array([totals, variances])


def _likely(events: Floats, rounds: Floats, wait: float, strength: float) -> tuple[Floats, Floats]:
    """Each action's rates if its delays are log-normal, and the variance of the log of their sum.

    The sums have a gamma prior about a usual one, so an action with few events so far is more
    likely to be slow. That sum, and which shapes are common, are found by steps of EM.
    """
    shapes, seen = _SHAPES / (_SHAPES @ _within(wait))[:, None], events.sum(axis=1, keepdims=True)
    # Bins that no stretch has told apart have the same rounds, and say nothing of the shape.
    firsts, exposed = np.flatnonzero(np.diff(rounds.sum(axis=0), prepend=-1)), rounds @ shapes.T
    fit = np.add.reduceat(events, firsts, 1) @ np.log(np.add.reduceat(shapes, firsts, 1)).T
    fit += (seen * np.log(exposed + 1e-9) - fit) * seen / (seen + _MISFIT)
    guess = softmax(-(((math.log2(wait) - _SOONER - _MEDIANS[:, 0]) / _SPREAD) ** 2) / 2) + 1e-9
    prior, say = guess, (seen / (seen + _FEW))[:, 0]
    usual = (seen.sum() + 1) / (exposed.sum(axis=0) @ guess + 1)
    for beliefs in np.array([[0.1, _VAGUE], [strength, _VAGUE], [strength, _VAGUE]]):
        belief = beliefs[:, None, None]
        counts, units = belief + seen, belief / usual + exposed
        logs = belief * np.log(belief / usual) - gammaln(belief) + gammaln(counts)
        chances = softmax(fit + logs - counts * np.log(units) + np.log(prior), (0, 2))
        rates = (chances * (totals := counts / units)).sum(axis=0)
        prior = guess + say @ chances.sum(axis=0)
        usual = min(np.average(rates.sum(axis=1), weights=say + 1e-9), _COMMONEST)
    errors = totals / rates.sum(axis=1, keepdims=True) - 1
    return rates @ (shapes + _LATE_WAVE), np.log1p((chances * errors**2).sum(axis=(0, 2)))


def _within(wait: float) -> Floats:
    """The share of each bin."""
    return np.clip((wait - _AGES[:-1]) / np.diff(_AGES), 0, 1)  # type: ignore[no-any-return]


@kernel
def _overlap(start: float, end: float, at: int) -> float:
    return max(min(end, _AGES[at + 1]) - max(start, _AGES[at]), 0.0) / (_AGES[at + 1] - _AGES[at])  # type: ignore[no-any-return]


@kernel
def _shares(table: Floats, wait: float, profiles: Floats) -> Floats:
    shares = np.zeros(len(table))
    for row in range(len(table)):
        slot, start, end = int(table[row, SLOT]), table[row, START], table[row, END]
        end = end if end < math.inf else wait
        for at in range(profiles.shape[1]):
            shares[row] += _overlap(start, end, at) * profiles[slot, at]
        shares[row] = max(shares[row], _LEAST_SHARE)
    return shares


@kernel
def _count(
    table: Floats, events: Floats, probabilities: Floats, wait: float, profiles: Floats,
    sums: Floats,
) -> None:  # fmt: skip
    """An event is shared among the bins of its stretch as the profile expects: a step of EM."""
    shares = _shares(table, wait, profiles)
    for row in range(len(table)):
        slot, start, end = int(table[row, SLOT]), table[row, START], table[row, END]
        end = end if end < math.inf else wait
        for at in range(profiles.shape[1]):
            overlap = _overlap(start, end, at)
            sums[slot, EVENTS, at] += events[row] * overlap * profiles[slot, at] / shares[row]
            sums[slot, EXPOSURE, at] += probabilities[row] * overlap
            sums[slot, ROUNDS, at] += overlap
