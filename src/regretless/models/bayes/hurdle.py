"""An outcome's usual amount, if it has one, and how far from it an amount may count.

Where each action has a usual amount, such as no sale less a send cost, a hurdle model (Cragg, 1971)
predicts whether an amount leaves it and, apart from that, by how much. That gives the right mean
whatever the usual amounts are taken to be: a good choice only makes learning quicker.
"""

import math

import numpy as np

from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.kernel import kernel
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.rounds import END, SLOT, START

NO_OUTLIER = 4  # this many amounts of a like size are all taken whole

_LONGEST_RUN = 4  # of equal amounts that count, so that an outage does not make its value usual
_USUAL, _COMMON = 0.45, 0.08  # shares of the rounds
_NEAR = 1e-3  # of a typical size: an amount this close to the usual one is that


class Hurdle(Stored):
    _stored = stored_as("usual", "gap", "limits", "extremes")

    def __init__(self) -> None:
        self.usual = np.zeros(1)  # for each slot; slot 0's is for an action not yet seen
        self.gap = 0.0  # a typical distance from the usual amount, or 0 if there is none
        self.limits = [-math.inf, math.inf]
        self.extremes = np.empty(0)  # of the folded amounts, so that a rare jackpot can recur

    def sizes(self, table: Floats, column: int) -> tuple[Floats, int]:
        """How far each amount is from the usual one, and how many were capped as outliers."""
        return _sizes(table, column, self.usual, _NEAR * self.gap, *self.limits)

    def capped(self, amounts: Floats) -> Floats:
        return np.clip(amounts, self.limits[0], self.limits[1])

    def refit(self, table: Floats, amounts: Floats, telling: Mask, is_fixed: bool) -> None:
        """`telling` is as `without_runs` gives. If `is_fixed`, only new actions' amounts change."""
        slots = table[:, SLOT].astype(np.int64)
        older = self.extremes[~np.isin(self.extremes, amounts)]
        everyone = np.append(slots, 0 * older).astype(np.int64)
        self.limits = outlier_limits(everyone, np.append(amounts, older))
        whole = telling & (table[:, START] == 0)
        slots, amounts = slots[whole], self.capped(amounts[whole])
        if not is_fixed and np.isfinite(table[:, END]).any():
            self.usual[:], self.gap = 0, 1e-300
        elif not is_fixed and np.ptp(amounts):
            self.usual, self.gap = _usual_amounts(slots, amounts, len(self.usual))
        elif self.gap:
            modes = _modes(slots, amounts, self.usual[0], self.gap, len(self.usual))
            self.usual = np.where(np.isnan(modes), self.usual, modes)

    def fold(self, amounts: Floats) -> None:
        ranked = np.sort(np.append(self.extremes, amounts))
        self.extremes = np.append(ranked[:NO_OUTLIER], ranked[NO_OUTLIER:][-NO_OUTLIER:])

    def coarsen(self, spread: float) -> None:
        """Round the extremes, to about a tenth of their distance from the middle."""
        if len(self.extremes):
            apart = np.maximum(np.abs(self.extremes - np.median(self.extremes)), spread)
            steps = np.ldexp(1.0, np.frexp(apart)[1] - 4)
            self.extremes = np.round(self.extremes / steps) * steps


@kernel
def _sizes(
    table: Floats, column: int, usual: Floats, near: float, low: float, high: float
) -> tuple[Floats, int]:
    sizes, capped = np.empty(len(table)), 0
    for row in range(len(table)):
        size, is_first = table[row, column], table[row, START] == 0
        if (size < low or size > high) and (is_first or size != 0):
            size, capped = min(max(size, low), high), capped + 1
        size -= usual[int(table[row, SLOT])] * is_first  # it is paid in the first stretch
        sizes[row] = 0.0 if abs(size) <= near else size
    return sizes, capped


def without_runs(amounts: Floats, order: Ints) -> Mask:
    """All rounds but those that only prolong a run of one amount, in this `order`."""
    ranked, places, kept = amounts[order], np.arange(len(order)), np.empty(len(order), bool)
    starts = np.maximum.accumulate(places * (ranked != np.roll(ranked, 1)))
    kept[order] = places - starts < _LONGEST_RUN
    return kept


def _usual_amounts(slots: Ints, amounts: Floats, count: int) -> tuple[Floats, float]:
    """Each slot's, and the typical distance from them. All are 0 if the amounts are a continuum."""
    values, counts = np.unique(amounts, return_counts=True)
    if counts.max() > 1 and (two_valued := _lower_of_two(slots, amounts, count)):
        return two_valued
    centre = values[np.argmax(counts * (1 + (values == 0)))]
    distances = np.abs(values - centre)
    order = np.argsort(distances)
    totals = np.cumsum((distances * counts)[order])
    gap = float(distances[order][totals.searchsorted(totals[-1] / 2)])
    usual = np.nan_to_num(_modes(slots, amounts, centre, gap, count), nan=centre)
    sizes = (amounts - usual[slots]) / gap
    others = sizes[np.abs(sizes) > _NEAR]
    share = np.mean(sizes == 0)
    if not len(others):  # each action pays one amount
        return 0 * usual, 0.0
    # A common amount at one end is usual if it is 0, or if leaving it is most of the news.
    is_end = max(np.mean(others > 0), np.mean(others < 0)) > 0.98
    is_news = centre == 0 or len(others) * others.var() < len(sizes) * sizes.var() / 2
    stands_out = is_end and share > _COMMON and is_news
    return (usual, gap) if counts.max() > 1 and (share > _USUAL or stands_out) else (0 * usual, 0.0)


def _lower_of_two(slots: Ints, amounts: Floats, count: int) -> tuple[Floats, float] | None:
    """The same, if each action pays one of two amounts, such as a click or none less its cost."""
    low, high = np.full((2, count), np.nan)
    np.fmin.at(low, slots, amounts)
    np.fmax.at(high, slots, amounts)
    if not (gap := float(np.nanmax(high - low))):
        return None
    floor = float(np.median(low[high > low]))
    low -= gap * ((high == low) & (low > floor + gap / 2))  # it has paid only the higher
    sizes = (amounts - low[slots]) / gap
    if np.abs(sizes - sizes.round()).max() > 1e-6 or np.nanmax(np.abs(low - floor)) > gap / 3:
        return None
    return np.nan_to_num(low, nan=floor), gap


def _modes(slots: Ints, amounts: Floats, centre: float, gap: float, count: int) -> Floats:
    """Each slot's commonest amount near the `centre`, or NaN. Slot 0's is the centre."""
    near, modes = np.abs(amounts - centre) < gap / 3, np.full(count, np.nan)
    values, codes = np.unique(amounts[near], return_inverse=True)
    pairs, counts = np.unique(slots[near] * len(values) + codes, return_counts=True)
    slots, values = pairs // max(len(values), 1), values[pairs % max(len(values), 1)]
    order = np.argsort(counts, kind="stable")
    order = order[(counts[order] > 1) | (np.abs(values[order] - centre) < gap / 30)]
    modes[slots[order]], modes[0] = values[order], centre
    return modes


def outlier_limits(slots: Ints, amounts: Floats) -> list[float]:
    """Limits within which no amount holds over a quarter of the squares about the actions' medians.

    One outlier would pass for the noise of every round, and drown what the others say. The
    limits widen with the root of the number of rounds.
    """
    low, high = amounts.min(), amounts.max()
    if min(np.count_nonzero(amounts == end) for end in (low, high)) >= NO_OUTLIER:
        return (
            [float(low - 8 * (high - low)), float(high + 8 * (high - low))]
            if high > low
            else [-math.inf, math.inf]
        )
    order = np.argsort(amounts)
    counts, ranked = np.bincount(slots), amounts[order[np.argsort(slots[order], kind="stable")]]
    # An action with few rounds may have nothing but the outlier.
    medians = ranked[np.maximum(np.cumsum(counts) - 1 - counts // 2, 0)]
    medians = np.where(counts >= NO_OUTLIER, medians, amounts[order[len(order) // 2]])
    distances = np.abs(amounts - medians[slots])
    distances = np.sort(distances[distances > 0])[::-1]
    if len(distances) < 2 * NO_OUTLIER:
        return [-math.inf, math.inf]
    unit = distances[NO_OUTLIER - 1]
    squares = (np.minimum(distances, 1e50 * unit) / unit) ** 2
    cap = unit * math.sqrt(min(squares[n:].sum() / (NO_OUTLIER - n) for n in range(NO_OUTLIER)))
    return [float(medians.min() - cap), float(medians.max() + cap)]


def centre_and_spread(values: Floats) -> tuple[float, float]:
    """Squares are taken from 0 to 1, so that they neither overflow nor vanish."""
    if not (reach := float(np.ptp(values))):
        return float(values[0]), 0.0
    scaled = (values - values.min()) / reach
    return float(values.min() + reach * scaled.mean()), max(reach * float(scaled.std()), 1e-300)
