"""How soon each action's events come, so that a stretch of a decision's wait is a part of a round.

The rate of events at some age is the regression's probability times the action's profile there. A
stretch counts as the profile's sum over it, and a prediction is scaled by its sum over the wait.
Profiles are not normalized, so what is learned of late ages leaves the earlier weights right.
"""

import math

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.rounds import END, SLOT, START

_AGES = np.append(0, 2.0 ** np.arange(27))  # the edges of the bins, in seconds
MAX_WAIT = float(_AGES[-1])  # about two years
_LIKELY_BINS = 8  # before any report, events are expected in this many before the wait's end
# A bin is expected to have at most _RISE × last² / peak, so a profile that has turned dies away.
_RISE, _FAINTEST = 1.5, 0.01  # the second is of the prior, which leaves room for a later wave
_CARRIED = 0.9  # of the logarithm of an action's ratio to all, from each bin to the next
_LEAST_SHARE, _LARGEST_TOTAL = 1e-4, 2.5
EVENTS, EXPOSURE = 0, 1  # the second is the events expected of a profile of 1


class Delays(Stored):
    _stored = stored_as("sums", "folded", "wait", "first_wait")

    def __init__(self, settings: Hyperparameters) -> None:
        self._settings = settings
        self.sums = self.folded = np.zeros((0, 2, len(_AGES) - 1))  # by slot, once stretches come
        self.wait = self.first_wait = 0.0  # the prior stays that of the first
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
        """Gamma posteriors: of the profile of all actions, and of each one's ratio to it."""
        settings, (events, exposure) = self._settings, self.sums.transpose(1, 0, 2)
        within, wait = _within(self.wait), max(self.first_wait, 1)
        prior = (
            np.where(_AGES[1:] > wait / 2**_LIKELY_BINS, _AGES[1:] / wait, 1e-6).clip(0, 1) ** 0.3
        )
        prior /= prior @ _within(wait)
        common = _common(prior, events.sum(0), exposure.sum(0), settings.common_delay_events)
        strength, ratios = settings.own_delay_events, np.ones((len(events), len(common) + 1))
        for at, rate in enumerate(common):
            likely = strength * ratios[:, at] ** _CARRIED
            ratios[:, at + 1] = (events[:, at] + likely) / (exposure[:, at] * rate + strength)
        self._profiles = common * ratios[:, 1:]
        # The regression has the scale as well, and the two must not drift apart without end.
        self._profiles /= np.maximum(self._profiles @ _within(wait) / _LARGEST_TOTAL, 1)[:, None]
        parts = self._profiles * within
        totals = np.maximum(parts.sum(axis=1), _LEAST_SHARE)
        # What is measured here is also measured by the regression, so only the rest is added.
        unseen = parts * strength / (exposure * common + strength)
        self._totals = np.array(
            [totals, (unseen.sum(axis=1) / totals) ** 2 * settings.unripe_variance]
        )


def _common(prior: Floats, events: Floats, exposure: Floats, strength: float) -> Floats:
    """The last bin is taken at its highest and the peak at its lowest, lest noise seem a turn."""
    rates, last, peak = [], 0.0, 0.0
    for expected, seen, exposed in np.array([prior, events, exposure]).T.tolist():
        if peak:
            expected = min(max(_RISE * last**2 / peak, _FAINTEST * expected), expected)
        rates.append(rate := (seen + strength * expected) / (exposed + strength))
        error = 2 * math.sqrt(seen + (exposed > 0)) / (exposed + strength)
        last, peak = rate + error, max(peak, (rate - error) * (seen > 0))
    return np.array(rates)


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
