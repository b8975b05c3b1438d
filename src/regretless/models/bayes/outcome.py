"""The model of one outcome: its usual amount, and the gains and losses that depart from it.

    amount = usual[action] + Σ over sides of event × size

A side has a regression for its event unless that always happens, and one for its size unless that
is always the same. So clicks need one regression, and sales with refunds up to four.
"""

import math
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.kernel import kernel
from regretless.core.model_file import State
from regretless.core.state import Stored, stored_as
from regretless.models.bayes.constant_rewards import ConstantRewards
from regretless.models.bayes.hurdle import Hurdle, centre_and_spread, without_runs
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.likelihood import EVENT, GAMMA, NORMAL
from regretless.models.bayes.regression import Regression
from regretless.models.bayes.rounds import END, START, decision_order

_WILDEST = 4.0  # how far beyond the targets of the last refit one may move a regression
_UNBOUNDED = [-1e6, 1e6]
_ROUNDING = 1e-9
_WIDE = 0.35  # the sd of sizes' logarithms from which they are modelled as such


class Sample(NamedTuple):
    """What one regression reads of some rounds."""

    regression: Regression
    rows: Mask
    targets: Floats  # for those rows
    sign: float  # 1 if the outcome rises with its link, and else -1


class Departure(Stored):
    """The amounts above the usual one if `sign` is 1, those below it if -1, and all if 0."""

    _stored = stored_as("sign", "centre", "spread", "bounds", "share")

    def __init__(self, settings: Hyperparameters, sign: int) -> None:
        self._settings, self.sign = settings, sign
        self.event: Regression | None = None
        self.size: Regression | None = None
        self.centre, self.spread, self.bounds = 0.0, 0.0, [0.0, 0.0]
        self.share = 1.0  # of the decisions, that it holds

    @property
    def regressions(self) -> list[Regression]:
        return [each for each in (self.event, self.size) if each is not None]

    @property
    def typical_sds(self) -> list[float]:
        """What each regression adds to the sd of the amounts lately predicted."""
        sds = [self.centre * self.event.typical_sd] if self.event else []
        return sds + ([self.share * self.spread * self.size.typical_sd] if self.size else [])

    def holds(self, sizes: Floats) -> Mask:
        return self.read(sizes, _UNBOUNDED)[0]

    def read(self, sizes: Floats, bounds: list[float]) -> tuple[Mask, Floats, int]:
        """Which sizes it holds, their targets within `bounds`, and how many were within them."""
        unit = self.spread or _ROUNDING * abs(self.centre) or 1e-300
        form = self.size.form if self.size else NORMAL
        return _read(sizes, self.sign, self.event is None, form, self.centre, unit, *bounds)

    def refit(
        self, sizes: Floats, telling: Mask, is_whole: bool, rounding: float, decisions: int
    ) -> None:
        """Choose its regressions, and the unit of the sizes. Those of folded rounds stay."""
        settings = self._settings
        if self.event is None and not (is_whole and self.holds(sizes).all()):
            self.event = Regression(settings, EVENT, 1.0)
        if not (held := self.holds(sizes)).any():
            return
        self.share = min(np.count_nonzero(held) / decisions, 1.0)
        typical = sizes[held & telling] if (held & telling).any() else sizes[held]
        centre, spread = centre_and_spread(typical)
        if (
            self.size is None
            and spread <= rounding
            and not (self.event and self.event.folded_rounds)
        ):
            self.centre = centre
        elif self.size is None and max(spread, abs(centre - self.centre)) <= rounding:
            pass
        elif self.size is None or not self.size.folded_rounds:
            form = GAMMA if self.sign and is_skewed(typical) else NORMAL
            spread = centre if form == GAMMA else spread or self.spread or abs(centre - self.centre)
            if self.size is None or self.size.form != form:
                strength = settings.size_strength if self.event else settings.gaussian_strength
                self.size, self.spread = Regression(settings, form, strength), 0.0
            if not 0.5 < self.spread / spread < 2 or abs(centre - self.centre) > 2 * abs(spread):
                self.centre, self.spread = centre, spread
                self.size.is_fitted, self.size.noise = False, 1.0
        targets = self.read(sizes, _UNBOUNDED)[1]
        self.bounds = [float(targets.min() - _WILDEST), float(targets.max() + _WILDEST)]

    def state(self) -> State:
        regressions = {"event": self.event, "size": self.size}
        return super().state() | {name: r and r.state() for name, r in regressions.items()}

    def restore(self, state: State) -> None:
        super().restore(state)
        for name in ("event", "size"):
            if saved := state[name]:
                setattr(self, name, Regression(self._settings, saved["form"], saved["strength"]))
                getattr(self, name).restore(saved)


class Outcome(Stored):
    _stored = stored_as("column", "hurdle", "constants", "plays", "rounds")

    def __init__(self, settings: Hyperparameters, column: int) -> None:
        self._settings, self.column = settings, column  # in the table of rounds
        self.hurdle, self.constants, self.sides = Hurdle(), ConstantRewards(), list[Departure]()
        self.plays, self.rounds = np.zeros(1), 0  # each slot's that still count, and all
        self.better = 1.0  # or -1, if less of it is

    @property
    def regressions(self) -> list[Regression]:
        """The first says the most."""
        return [regression for side in self.sides for regression in side.regressions]

    def enrol(self, slots: int, now: float) -> None:
        if (short := slots - len(self.plays)) > 0:
            self.plays = np.append(self.plays, np.zeros(short))
            self.hurdle.usual = np.append(self.hurdle.usual, np.full(short, self.hurdle.usual[0]))
            self.constants.enrol(slots)
        for regression in self.regressions:
            regression.enrol(slots, now)

    def keep_slots(self, slots: Ints) -> None:
        self.plays, self.hurdle.usual = self.plays[slots], self.hurdle.usual[slots]
        self.constants.keep_slots(slots)
        for regression in self.regressions:
            regression.keep_slots(slots)

    def has_varied(self, table: Floats, new: int) -> bool:
        """Before its first fit: count the last `new` rounds, and say if there is enough to fit."""
        latest = table[len(table) - new :]
        latest = latest[~np.isnan(latest[:, self.column])]
        self.constants.update(latest, latest[:, self.column])
        amounts = table[:, self.column]
        return self.constants.outgrown and bool(np.fmax.reduce(amounts) > np.fmin.reduce(amounts))

    def samples(self, table: Floats, bounded: bool = False) -> tuple[list[Sample], int]:
        """Also how many of these rounds are of a kind or size that the last refit did not meet.

        If `bounded`, no size is far beyond those that it did.
        """
        if not self.sides:
            return [], 0
        samples, (sizes, surprises) = [], self.hurdle.sizes(table, self.column)
        measured = sizes == sizes
        # Without an event, it has no way yet to allow for a size of 0 or for a stretch.
        has_events = all(side.event for side in self.sides)
        surprises += int(np.count_nonzero(measured & (sizes != 0) if has_events else measured))
        if not has_events:
            sizes[table[:, END] < np.inf] = np.nan
        for side in self.sides:
            held, targets, expected = side.read(sizes, side.bounds if bounded else _UNBOUNDED)
            surprises -= expected
            if side.event is not None:
                events = held[measured].astype(float)
                samples.append(Sample(side.event, measured, events, math.copysign(1, side.centre)))
            if side.size is not None:
                samples.append(Sample(side.size, held, targets, math.copysign(1, side.spread)))
        return samples, surprises

    def reshape(self, table: Floats) -> None:
        """Choose the hurdle, the sides and their regressions for these rounds."""
        if (missing := np.isnan(table[:, self.column])).any():
            table = table[~missing]
        amounts = table[:, self.column]
        if not len(table) or not (self.sides or (self.constants.outgrown and np.ptp(amounts))):
            return
        is_fixed = any(regression.folded_rounds for regression in self.regressions)
        telling, before = without_runs(amounts, decision_order(table)), self.hurdle.usual[0]
        self.hurdle.refit(table, amounts, telling, is_fixed)
        sizes, is_whole = self.hurdle.sizes(table, self.column)[0], np.isinf(table[:, END]).all()
        known = {side.sign: side for side in self.sides}
        signs = [sign for sign in (1, -1) if (sign * sizes > 0).any()]
        if is_fixed:
            signs = [0] if 0 in known else list(dict.fromkeys([*known, *signs]))
        elif not self.hurdle.gap and not is_skewed(sizes[telling]):
            signs = [0]
        if not is_fixed and abs(self.hurdle.usual[0] - before) > self.hurdle.gap / 3:
            known = {}
        if sides := [known.get(sign) or Departure(self._settings, sign) for sign in signs]:
            self.sides = sorted(sides, key=lambda side: -np.count_nonzero(side.holds(sizes)))
        rounding = _ROUNDING * float(np.abs(self.hurdle.capped(amounts)).max())
        decisions = max(int(np.count_nonzero(table[:, START] == 0)), 1)
        for side in self.sides:
            side.refit(sizes, telling, bool(is_whole) and not self.hurdle.gap, rounding, decisions)

    def state(self) -> State:
        return super().state() | {"sides": [side.state() for side in self.sides]}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.sides = [Departure(self._settings, 0) for _ in state["sides"]]
        for side, saved in zip(self.sides, state["sides"], strict=True):
            side.restore(saved)


@kernel
def _read(
    sizes: Floats, sign: int, is_certain: bool, form: int, centre: float, unit: float, low: float,
    high: float,
) -> tuple[Mask, Floats, int]:  # fmt: skip
    held, targets, count, within = np.zeros(len(sizes), np.bool_), np.empty(len(sizes)), 0, 0
    for row, size in enumerate(sizes):
        if sign * size > 0 or (not sign and (abs(size) > 0 or (is_certain and size == 0))):
            target = (size - centre) / unit
            if form == GAMMA:
                target = math.log(abs(size)) - math.log(abs(centre))
            held[row], targets[count], count = True, min(max(target, low), high), count + 1
            within += low <= target <= high
    return held, targets[:count], within


def is_skewed(sizes: Floats) -> bool:
    """Whether nearly all have one sign, and their logarithms are the more symmetric."""
    sizes = sizes * np.sign(np.median(sizes))
    if len(sizes) < 16 or np.mean(sizes > 0) < 0.98:
        return False
    low, middle, high = np.quantile(sizes[sizes > 0], [0.05, 0.5, 0.95])
    above, below = math.log(high) - math.log(middle), math.log(middle) - math.log(low)
    return bool(above + below > 3.3 * _WIDE and high - middle > 1.4 * (middle - low))
