"""What all actions share: a level that moves over time, and an effect of each offer and position.

Rounds fall into cells by when they were decided. From cell to cell the level takes a step whose
variance is one of a few sizes, nearly always 0, and how often each size comes is learned. So a calm
world is pooled over all time, and in a restless one only concurrent rounds are compared.
"""

import math

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.kernel import kernel
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.likelihood import EVENT, expit, linearised, probabilities
from regretless.models.bayes.nuisance import Nuisance
from regretless.models.bayes.rounds import END, OFFER, POSITION, STAMP, TIME, decision_order

# A cell's sums are of its rounds at the level ANCHOR. STEP is the variance of the step into it.
WEIGHT, OBSERVED, EXPECTED, ANCHOR, LEVEL, STEP = range(6)

_STEP_SIZES = np.array([0.0, 0.02, 0.3, 4.0])  # variances; the last grows to fit any step
_STEP_SHARES = np.array([0.0, 1.0, 1.0, 0.3])  # times the hazard
_PRIOR_CELLS = 30.0
_LEAST_STEP = 0.1  # of an apparent step, below which none is taken
_LATEST = 512  # rounds, whose median level is the present one
_MOST_OFFERS, _FEWEST_ON_OFFER = 16, 24
_SMOOTHING = 0.25  # events, which keeps the level of a cell with none finite
_UNLIKELY = 12.0  # a squared score, at which amounts in order are taken to have been sorted


class Levels(Stored):
    _stored = stored_as(
        "edges", "cells", "shares", "strata", "effects", "present", "origin", "opened", "latest",
        "length", "is_sorted",
    )  # fmt: skip

    def __init__(self, settings: Hyperparameters, form: int) -> None:
        self._settings, self._form = settings, form
        self._prior = settings.level_hazard * _STEP_SHARES
        self._prior[0] = 1 - self._prior.sum()
        self.edges, self.cells, self.shares = np.empty(0), np.zeros((1, STEP + 1)), self._prior
        self.strata, self.effects = np.empty(0), np.empty(0)  # offers' keys, and minus positions
        self.present, self.is_sorted = 0.0, False  # whether the latest amounts came in order
        self.origin: float | None = None  # the level at the last fold
        self.opened, self.latest, self.length = 0.0, -math.inf, settings.shortest_cell

    def at(self, table: Floats) -> Floats:
        """What it adds to the links of these rounds."""
        return self.cells[self._cells_of(table), LEVEL] + self._effects_of(table)  # type: ignore[no-any-return]

    def effect_of(self, keys: Floats) -> Floats:
        places = self.strata.searchsorted(keys)
        known = np.append(self.strata, np.nan)[places] == keys
        return known * np.append(self.effects, 0)[places]  # type: ignore[no-any-return]

    def update(
        self, table: Floats, links: Floats, targets: Floats, weights: Floats, noise: float
    ) -> None:
        """Take in new rounds, and add their levels to `links`, the (2, rounds) other parts."""
        stamps, now = table[:, STAMP], float(table[-1, TIME]) + 1
        if (newest := float(stamps.max())) > self.latest:
            if now - self.opened > self.length:
                self.edges = np.append(self.edges, stamps[stamps > self.latest].min())
                level, self.opened = self.cells[-1, LEVEL], now - len(table)
                self.cells = np.concatenate([self.cells, [[0, 0, 0, level, level, 0]]])
            self.latest = newest
        cells = self._cells_of(table)
        if len(self.strata):
            links[0] += self._effects_of(table)
        state = self.cells, self.shares, self._form, noise, self.is_sorted
        level, self.is_sorted = _update(cells, links, targets, weights, *state)
        # A stretch says little of its decision's time, and stretches of all ages come in turn.
        inertia = _LATEST / 2 * (table[-1, END] < np.inf and weights.mean() < 0.8)
        self.present += (level - self.present) * (weights.sum() + 1) / (weights.sum() + 1 + inertia)

    def recut(self, table: Floats) -> Ints:
        """Make new cells and strata for these rounds, at their old levels. Returns each's cell."""
        order, self.opened = decision_order(table), float(table[-1, TIME]) + 1
        stamps, count = table[order, STAMP], len(table)
        # Cells are even in rounds, and also in when their first reward came: the latest decisions
        # may have few rewards yet.
        places = np.arange(count) + np.minimum.accumulate(order[::-1])[::-1]
        self.length = max(self._settings.shortest_cell, count // self._settings.most_cells)
        cuts = np.linspace(0, places[-1], max(count // self.length, 1) + 1)[1:-1]
        edges, old = np.unique(stamps[places.searchsorted(cuts)]), self._cells_of(table)
        self.edges, self.latest = edges[edges > stamps[0]], float(stamps[-1])
        cells = self._cells_of(table)
        levels = np.bincount(cells, self.cells[old, LEVEL]) / np.bincount(cells)
        self.cells = np.zeros((len(levels), STEP + 1))
        self.cells[:, LEVEL], self.cells[1:, STEP] = levels, np.diff(levels) ** 2
        strata = _strata_in(table)
        self.strata, self.effects = strata, self.effect_of(strata)
        return cells

    def smooth(
        self, cells: Ints, links: Floats, targets: Floats, weights: Floats, noise: float
    ) -> Floats:
        """Find the steps afresh, from `links` that include the levels. Returns how each moved."""
        table, before = self.cells, self.cells[:, LEVEL].copy()
        table[:, :ANCHOR], table[:, ANCHOR] = 0, before
        _tally(cells, links, targets, weights, self._form, table)
        for _ in range(3):
            counts = _sweep(table, self.shares, self._form, noise)
        self.shares = (counts + _PRIOR_CELLS * self._prior) / (counts.sum() + _PRIOR_CELLS)
        self.present = float(
            np.median(table[cells[-int(_LATEST / min(weights.mean() + 0.01, 1)) :], LEVEL])
        )
        return (table[:, LEVEL] - before)[cells]

    def nuisance(self, table: Floats, cells: Ints, curvature: Floats) -> Nuisance:
        """An effect for each run of cells with no step between them, and then for each stratum."""
        steps = self.cells[:, STEP]
        runs = np.cumsum(steps > 0)
        variances = [0.0 if self.origin is None else (self.cells[0, LEVEL] - self.origin) ** 2]
        variances += [*steps[steps > 0], *[self._settings.stratum_variance] * len(self.strata)]
        root, count = np.eye(len(variances)), runs[-1] + 1
        root[:count, :count] = np.tri(count)
        if self.origin is None:  # levels are counted from the one that is best known
            root[:count] -= root[np.bincount(runs[cells], curvature).argmax()]
        groups = [runs[cells]]
        for keys in (table[:, OFFER], -table[:, POSITION]) if len(self.strata) else ():
            places = self.strata.searchsorted(keys)
            groups.append(
                np.where(np.append(self.strata, np.nan)[places] == keys, count + places, -1)
            )
        means = np.pad(np.full(count, self.origin or 0.0), (0, len(self.strata)))
        return Nuisance(
            np.array(groups), means, (root * np.sqrt(variances))[:, np.flatnonzero(variances)]
        )

    def take(self, effects: Floats) -> None:
        """Those of the last `nuisance`, as they were fitted."""
        runs = np.cumsum(self.cells[:, STEP] > 0)
        self.cells[:, LEVEL], self.effects = effects[runs], effects[runs[-1] + 1 :]

    def fold(self) -> None:
        self.origin = self.present

    def forget_times(self) -> None:
        self.edges, self.latest = np.empty(0), -math.inf
        self.cells = np.array([[0, 0, 0, self.present, self.present, 0]], float)

    def unplaced(self, table: Floats) -> int:
        """How many rounds are of a position, or beside others of an offer, that has no effect."""
        if not len(self.strata):
            return int(np.count_nonzero(table[:, POSITION]))
        keys = [-table[table[:, POSITION] > 0, POSITION]]
        keys += [table[:, OFFER]] if self.strata[-1] > 0 else []
        return int(np.count_nonzero(self.effect_of(np.concatenate(keys)) == 0))

    def _cells_of(self, table: Floats) -> Ints:
        return self.edges.searchsorted(table[:, STAMP], "right")

    def _effects_of(self, table: Floats) -> Floats | float:
        if not len(self.strata):
            return 0.0
        return self.effect_of(table[:, OFFER]) + self.effect_of(-table[:, POSITION])


def _strata_in(table: Floats) -> Floats:
    """The lower positions, and the common offers unless there is only one."""
    offers, counts = np.unique(table[:, OFFER], return_counts=True)
    common = np.argsort(-counts, kind="stable")[: _MOST_OFFERS * (len(offers) > 1)]
    common = common[counts[common] >= max(_FEWEST_ON_OFFER, len(table) / 200)]
    positions = np.flatnonzero(np.bincount(table[:, POSITION].astype(np.int64))[1:]) + 1
    return np.sort(np.append(-positions, offers[common]))


@kernel
def _tally(
    cells: Ints, links: Floats, targets: Floats, weights: Floats, form: int, sums: Floats
) -> None:
    """Add rounds to their cells: events as they are, and amounts as weighted residuals."""
    if form == EVENT:
        curvature, expected = np.ones(len(cells)), probabilities(links[0], links[1])
    else:
        curvature, expected = linearised(links[0], links[1], links[1], targets, form)[0], links[0]
    for row, cell in enumerate(cells):
        weight = weights[row] * curvature[row]
        sums[cell, WEIGHT] += weight
        sums[cell, OBSERVED] += weight * targets[row]
        sums[cell, EXPECTED] += weight * expected[row]


@kernel
def _measured(cell: Floats, form: int) -> tuple[float, float]:
    """The level that a cell's own rounds point to, and its precision.

    For events it is the secant from the present level, which holds however far that is off.
    """
    weight, observed, expected = cell[WEIGHT] + 1e-9, cell[OBSERVED], cell[EXPECTED]
    if form != EVENT:
        return cell[ANCHOR] + (observed - expected) / weight, weight
    link = math.log((expected + 1e-12) / max(weight - expected, 1e-12))
    expected, observed = weight * expit(link + cell[LEVEL] - cell[ANCHOR]), min(observed, weight)
    gap = math.log((observed + _SMOOTHING) / (expected + _SMOOTHING))
    gap -= math.log((weight - observed + _SMOOTHING) / (weight - expected + _SMOOTHING))
    return cell[LEVEL] + gap, (observed - expected) / gap if abs(gap) > 1e-6 else expected * (
        1 - expected / weight
    ) + _SMOOTHING


@kernel
def _sweep(cells: Floats, shares: Floats, form: int, noise: float) -> Floats:
    """Revise each step in turn, given what the cells before and after it say, and then the levels.

    That is expectation propagation along a chain. Returns how many steps had each size.
    """
    count, counts = len(cells), np.zeros(len(shares))
    means, precisions = np.zeros((2, count + 1)), np.zeros((2, count + 1))  # own, and from it on
    for at in range(count - 1, -1, -1):
        means[0, at], precisions[0, at] = _measured(cells[at], form)
        later = precisions[1, at + 1]
        later /= 1 + later * cells[min(at + 1, count - 1), STEP]
        precisions[1, at] = precisions[0, at] + later
        means[1, at] = means[0, at] + later / precisions[1, at] * (means[1, at + 1] - means[0, at])
    mean, precision, odds, moves = means[0, 0], precisions[0, 0], np.zeros(len(shares)), False
    cells[0, LEVEL] = means[1, 0]
    for at in range(1, count):
        square, variance = (means[1, at] - mean) ** 2 / noise, 1 / precision + 1 / precisions[1, at]
        total = taken = 0.0
        for size in range(len(shares)):
            step = _STEP_SIZES[size] if size < len(shares) - 1 else max(_STEP_SIZES[size], square)
            odds[size] = shares[size] * math.exp(-square / (variance + step) / 2)
            odds[size] /= math.sqrt(variance + step)
            total, taken = total + odds[size], taken + odds[size] * step / (variance + step)
        for size in range(len(shares)):
            counts[size] += odds[size] / total
        taken = min(taken / total, 1 - 1e-9)
        cells[at, STEP] = variance * taken / (1 - taken) if taken > _LEAST_STEP else 0.0
        moves |= taken > _LEAST_STEP
        precision /= 1 + precision * cells[at, STEP]
        later = precisions[1, at] / (precision + precisions[1, at])
        cells[at, LEVEL] = mean + later * (means[1, at] - mean)
        precision += precisions[0, at]
        mean += precisions[0, at] / precision * (means[0, at] - mean)
    level = 0.0  # the anchors' mean, in which a cell counts as far as it is known
    for at in range(0 if moves else count):  # one level for all time is the intercept's to learn
        level += cells[at, ANCHOR] * precisions[0, at] / precision
    for at in range(0 if moves else count):
        cells[at, LEVEL] = level
    return counts


@kernel
def _update(
    cells: Ints, links: Floats, targets: Floats, weights: Floats, sums: Floats, shares: Floats,
    form: int, noise: float, was_sorted: bool,
) -> tuple[float, bool]:  # fmt: skip
    """Returns the level of the middle round's cell, and whether the rounds came sorted."""
    block, rows, falls, rises = np.zeros((1, STEP + 1)), np.zeros(len(sums)), 0, 0
    for row, cell in enumerate(cells):
        links[0, row] += sums[cell, LEVEL]
        step = weights[row] * targets[row] - weights[max(row - 1, 0)] * targets[max(row - 1, 0)]
        rows[cell], falls, rises = rows[cell] + 1, falls + (step < 0), rises + (step > 0)
    _tally(np.zeros(len(cells), np.int64), links, targets, weights, form, block)
    gap, precision = _measured(block[0], form)
    is_unlikely = len(cells) >= 8 and gap * gap * precision > _UNLIKELY * noise
    is_sorted = (not min(falls, rises) or (form != EVENT and min(falls, rises) == 1)) and (
        is_unlikely or was_sorted
    )
    for row, cell in enumerate(cells):
        links[0, row] += sums[cell, ANCHOR] - sums[cell, LEVEL]
    _tally(cells, links, targets, weights, form, sums)
    for _ in range(2 if len(sums) > 1 else 0):
        _sweep(sums, shares, form, noise)
    for row, cell in enumerate(cells):
        links[0, row] += sums[cell, LEVEL] - sums[cell, ANCHOR]
    middle, passed = 0, rows[0]
    while 2 * passed < len(cells):
        middle += 1
        passed += rows[middle]
    return sums[middle, LEVEL], is_sorted


@kernel
def reliability(
    order: Ints, cells: Ints, slots: Floats, targets: Floats, links: Floats, noise: float
) -> Floats:
    """A weight for each round of amounts, which `order` lists cell by cell as they were decided.

    A cell in which several actions all paid the same, as when every call times out, says nothing of
    their differences. Nor does one within which the level jumped, by von Neumann's ratio.
    """
    weights, first = np.ones(len(order)), 0
    for end in range(1, len(order) + 1):
        if end < len(order) and cells[order[end]] == cells[order[first]]:
            continue
        start, count = order[first], end - first
        spread = total = squares = successive = previous = 0.0
        mixed = False
        for row in order[first:end]:
            residual = targets[row] - links[row] - (targets[start] - links[start])
            total, squares = total + residual, squares + residual * residual
            successive, previous = successive + (residual - previous) ** 2, residual
            spread += (targets[row] - targets[start]) ** 2
            mixed |= slots[row] != slots[start]
        is_flat = mixed and spread < count * noise / 100
        has_jumped = squares - total * total / count > max(successive, 4 * count * noise)
        for row in order[first:end]:
            weights[row] = 1e-3 if count >= 16 and (is_flat or has_jumped) else 1.0
        first = end
    return weights
