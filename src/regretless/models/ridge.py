"""A Bayesian ridge regression for each action, on raw columns and rewards in any unit.

This is the disjoint model of Li, Chu, Langford and Schapire (2010), with the noise estimated.
Each reward updates the posterior at once. Now and then a refit revises the encoding and solves
afresh, so that rows met under a poor early scale do no lasting harm. Once the window is full its
rows are folded into sums, which keeps memory flat.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from regretless.core.action_index import ActionIndex
from regretless.core.actions import Action, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.draw import UNMARKED, Draw
from regretless.core.errors import InputError
from regretless.core.learner import Feedback
from regretless.core.limits import MAX_ACTIONS
from regretless.core.model_file import State
from regretless.core.prediction import Prediction
from regretless.core.state import Stored, stored_as
from regretless.features.encoding import MISSING, Encoding
from regretless.features.frequent import MAX_COLUMNS
from regretless.features.window import CELLS, REWARD, SLOT, WEIGHT, Window
from regretless.models import ridge_kernels as kernels
from regretless.models.outliers import furthest_from, reach_of, trimmed, usual_reward
from regretless.models.ridge_kernels import (
    COUNT,
    DUE,
    EARLIEST,
    FILLED,
    LEVEL,
    ORIGIN,
    PATIENCE,
    REACH,
    RESIDUAL,
)

WINDOW = 2048
MAX_CELLS = 2**27  # actions × features²; the model then takes about 1 GB

_MOST_FLAGS, _FEWEST_FLAGS = 512, 32  # features for categories and missing values
_QUICK_CELLS = 2**22  # flags are added freely only while a round stays this cheap
_PATIENCE = 4
_INT = np.dtype(np.int64)
_NOT_READY: tuple[Any, ...] = (None,) * 5
_ONE_ROW = list(np.arange(MAX_ACTIONS).reshape(-1, 1))  # each possible `Draw.chosen`


class Ridge(Stored):
    _stored = stored_as(
        "encoding", "weights", "covariance", "gram", "moments", "furthest", "squares", "gap",
        "patience", "solved_at", known="action_index",
    )  # fmt: skip

    def __init__(self, actions: Sequence[Action], ridge: float | None) -> None:
        self.ridge = ridge
        self.action_index = ActionIndex(actions)
        self.encoding, self.window = Encoding(), Window(WINDOW)
        slots = len(self.action_index)
        self.weights, self.covariance = np.zeros((slots, 1)), np.ones((slots, 1))
        # Sums over the rows that have left the window, and how far their rewards reached.
        self.gram, self.moments = np.zeros((slots, 1)), np.zeros((slots, 1))
        self.squares = 0.0
        self.furthest: list[float] = []
        self.gap, self.patience, self.solved_at = 1, _PATIENCE, 0
        self.scalars = np.zeros(len(kernels.SAVED_AS))
        self.scalars[DUE] = 1
        self._ready = _NOT_READY  # the last layout and offer learned from, and their lookups

    @property
    def resolution(self) -> float:
        return kernels.resolution(self.scalars)

    def predict(self, contexts: Contexts, offer: Offer, with_sd: bool = True) -> Prediction:
        (cells, plan), slots = self.encoding.source(contexts), self.action_index.slots(offer)
        means, sds = np.empty((len(cells), len(slots))), np.empty((len(cells), len(slots)))
        kernels.predict_rows(
            cells, plan, slots, self.weights, self.covariance, self.scalars, with_sd, means, sds
        )
        return Prediction(means, sds)

    def _one_row(self, contexts: Contexts, offer: Offer) -> tuple[Floats, Floats, Ints]:
        """Its cells, their plan and the offer's slots, without looking up what is ready."""
        layout, known_offer, plan, _, slots = self._ready
        if layout is contexts.layout and known_offer is offer:
            return contexts.cells, plan, slots
        return *self.encoding.source(contexts), self.action_index.slots(offer)

    def draw_one(
        self, rule: Floats, contexts: Contexts, offer: Offer, seed: int, counter: int
    ) -> Draw:
        """What `Policy._draw` gives for one row, at half the cost."""
        cells, plan, slots = self._one_row(contexts, offer)
        probabilities = np.empty((1, len(slots)))
        at = kernels.choose_one(
            rule, cells, plan, slots, self.weights, self.covariance, self.scalars,
            probabilities, seed, counter,
        )  # fmt: skip
        fields = contexts, offer, probabilities, _ONE_ROW[at], counter
        return tuple.__new__(Draw, fields + UNMARKED)

    def rank_one(
        self, rule: Floats, contexts: Contexts, offer: Offer, k: int, seed: int, counter: int
    ) -> Draw:
        """A ranking's draw, as `draw_one` gives a decision's."""
        cells, plan, slots = self._one_row(contexts, offer)
        probabilities, chosen = np.empty((k, len(slots))), np.empty(k, _INT)
        kernels.rank_one(
            rule, cells, plan, slots, self.weights, self.covariance, self.scalars,
            probabilities, chosen, seed, counter,
        )  # fmt: skip
        return tuple.__new__(Draw, (contexts, offer, probabilities, chosen, counter, *UNMARKED))

    def rank(
        self, rule: Floats, contexts: Contexts, offer: Offer, k: int, seed: int, first: int
    ) -> tuple[Floats, Ints]:
        """What `Policy._draw_positions` gives, in one compiled call."""
        (cells, plan), slots = self.encoding.source(contexts), self.action_index.slots(offer)
        drawn = np.empty((len(cells), k, len(slots))), np.empty((len(cells), k), np.int64)
        kernels.rank_rows(
            rule, cells, plan, slots, self.weights, self.covariance, self.scalars,
            *drawn, seed, first,
        )  # fmt: skip
        return drawn

    def learn_one(self, draw: Draw, reward: float) -> bool:
        """Learn from one row if it needs no check, being like the last; else return False."""
        layout, offer, plan, targets, slots = self._ready
        contexts = draw.contexts
        if layout is not contexts.layout or offer is not draw.offer or draw.shown_at is not None:
            return False
        if kernels.learn_one(
            contexts.cells, plan, targets, self.weights, self.covariance, self.scalars,
            self.window.rows, 0, slots.item(draw.chosen.item()), reward, 1.0,
        ):  # fmt: skip
            self._refit()
        return True

    def check(self, feedback: Sequence[Feedback]) -> None:
        if not all(self.action_index.knows(draw.offer) for draw, _ in feedback):
            self._check_growth([draw for draw, _ in feedback])

    def learn(self, draw: Draw, rewards: Floats, weight: float = 1.0) -> None:
        if not self.action_index.knows(draw.offer):
            self._enrol(self.action_index.newcomers(draw))
        self._run(kernels.learn_rows, draw.contexts, draw.offer, draw.chosen, rewards, weight)

    def play(
        self, rule: Floats, contexts: Contexts, offer: Offer, rewards: Floats, seed: int, first: int
    ) -> Ints:
        """Decide and learn round by round, as draws `first` onward of the stream `seed`."""
        self._check_growth([Draw(contexts, offer, rewards, np.arange(len(offer)))])
        self._enrol(offer.ids)
        chosen = np.empty(len(contexts), np.int64)
        self._run(kernels.play_rows, contexts, offer, chosen, rewards, rule, seed, first)
        return chosen

    def _run(
        self,
        kernel: Callable[..., int],
        contexts: Contexts,
        offer: Offer,
        chosen: Ints,
        rewards: Floats,
        *last: Any,
    ) -> None:
        slots, start = self.action_index.slots(offer), 0
        widest = math.isqrt(MAX_CELLS // len(self.action_index)) - 1 - _FEWEST_FLAGS
        now = int(self.scalars[COUNT])
        held, targets = self.window.admit(contexts, now, min(widest, MAX_COLUMNS))
        while True:
            plan = self.encoding.plan(held.layout)
            start = kernel(
                held.cells, plan, targets, slots, self.weights,
                self.covariance, self.scalars, self.window.rows, chosen, rewards, start, *last,
            )  # fmt: skip
            if start < 0:
                layout = contexts.layout
                known = self.action_index.knows(offer) and held.layout is layout.hashed
                self._ready = (layout, offer, plan, targets, slots) if known else _NOT_READY
                return
            self._refit()

    def _check_growth(self, draws: Sequence[Draw]) -> None:
        slots, features = self.action_index.size_after(draws), len(self.encoding)
        if slots * features**2 > MAX_CELLS:
            raise InputError(
                f"{slots - 1:,} actions with {features:,} features each are too many for a linear "
                f"learner: actions × features² may be at most {MAX_CELLS:,}."
            )

    def _enrol(self, actions: Sequence[Action]) -> None:
        self.action_index.enrol(actions)
        if (short := len(self.action_index) - len(self.weights)) > 0:
            # Spare blank slots keep a stream of new actions from copying the arrays each time.
            blanks = max(short, len(self.weights) // 4)
            self.weights, self.covariance, self.gram, self.moments = (
                np.vstack([array, np.tile(array[0], (blanks, 1))])
                for array in (self.weights, self.covariance, self.gram, self.moments)
            )

    def _refit(self) -> None:
        self._ready = _NOT_READY
        scalars, filled = self.scalars, int(self.scalars[FILLED])
        rows, before = self.window.rows[:filled], self.encoding
        rewards_moved = self._revise_reach(rows[:, REWARD].copy())
        # A clock's range grows with the rounds. Scales may widen only a little faster than that,
        # so that a burst of wild values leaves them much as they were.
        stretch = (scalars[COUNT] / max(self.solved_at, 1)) ** 2
        columns = self.window.layout.columns
        self.encoding = before.revised(columns, rows[:, CELLS:], self._room(), float(stretch))
        if self.encoding is not before:
            self._carry_over(self.encoding.shrinkage(before))
        size, grew = len(self.encoding), len(self.encoding) > len(before)
        stale = rewards_moved or self.encoding is not before or scalars[COUNT] >= 2 * self.solved_at
        if stale or filled == WINDOW:
            sums = self._sums(rows)
            if stale:
                self._solve(*sums)
            if filled == WINDOW:
                self._fold(rows, sums)
                filled = 0

        # A refit costs about as much as `size` rounds, so surprises never bring one sooner. A
        # column of unique ids surprises for ever; each fruitless refit halves the attention.
        if scalars[PATIENCE] <= 0:
            self.patience = _PATIENCE if grew else min(2 * self.patience, 2 * WINDOW)
        if grew:
            self.gap = min(self.gap, 4 * size)
        scalars[FILLED], scalars[PATIENCE] = filled, self.patience
        scalars[DUE], scalars[EARLIEST] = min(filled + self.gap, WINDOW), filled + size
        self.gap = min(2 * self.gap, WINDOW)

    def _revise_reach(self, rewards: Floats) -> bool:
        """Whether the window's rewards now count for other than they did."""
        scalars, before = self.scalars, self._trimmed(rewards)
        if scalars[COUNT] == len(rewards):  # no sums rest on the origin yet
            scalars[ORIGIN] = usual_reward(rewards)
        scalars[REACH] = reach_of(furthest_from(scalars[ORIGIN], rewards, self.furthest))
        return not np.array_equal(before, self._trimmed(rewards))

    def _trimmed(self, rewards: Floats) -> Floats:
        return trimmed(rewards, self.scalars[ORIGIN], self.scalars[REACH])

    def _fold(self, rows: Floats, sums: tuple[Floats, Floats, float]) -> None:
        self.gram, self.moments, self.squares = sums
        self.furthest = furthest_from(self.scalars[ORIGIN], rows[:, REWARD], self.furthest)

    def compact(self, keep: int) -> None:
        filled = int(self.scalars[FILLED])
        keep = min(keep, filled)
        if keep < filled:
            self._refit()  # so that the features take account of the rows that are to go
            rows = self.window.rows[: filled - keep]
            self._fold(rows, self._sums(rows))
            self.scalars[[FILLED, DUE, EARLIEST]] -= len(rows)
        self.window.forget(filled, keep)
        self.encoding, self._ready = self.encoding.without_raw_values(), _NOT_READY

    def _room(self) -> int:
        """How many categories and marks of a missing value may have a feature."""
        slots = len(self.action_index)
        wanted = min(max(math.isqrt(_QUICK_CELLS // slots), _FEWEST_FLAGS), _MOST_FLAGS)
        numbers = sum(not column.is_text for column in self.window.layout.columns)
        return min(wanted, math.isqrt(MAX_CELLS // slots) - 1 - numbers)

    def _carry_over(self, factors: Floats) -> None:
        """Put the folded sums in terms of a revised encoding."""
        size = len(factors)
        self.gram = _widened(self.gram, size * (size + 1) // 2)
        self.moments = _widened(self.moments, size)
        if factors.min() < 1:
            self.gram *= np.outer(factors, factors)[np.tri(size, dtype=bool)]
            self.moments *= factors

    def _sums(self, rows: Floats) -> tuple[Floats, Floats, float]:
        """The sums over all rows so far: those folded away and those in the window."""
        size = len(self.encoding)
        gram, moments, lower = self.gram.copy(), self.moments.copy(), np.tri(size, dtype=bool)
        x = self.encoding.apply(self.window.layout, rows[:, CELLS:])
        y = self._trimmed(rows[:, REWARD]) / rows[:, WEIGHT] - self.scalars[ORIGIN]
        if (rows[:, WEIGHT] != 1).any():
            roots = np.sqrt(rows[:, WEIGHT])
            x, y = x * roots[:, None], y * roots
        slots = rows[:, SLOT].astype(np.int64)
        for slot in np.flatnonzero(np.bincount(slots)):
            own = np.flatnonzero(slots == slot)
            own_x = x.take(own, axis=0)
            gram[slot] += (own_x.T @ own_x)[lower]
            moments[slot] += y[own] @ own_x
        return gram, moments, self.squares + float(y @ y)

    def _solve(self, gram: Floats, moments: Floats, squares: float) -> None:
        size, weight = len(self.encoding), gram[:, 0].sum()
        lower, precision = np.tri(size, dtype=bool), self._prior_precision()
        mean = moments[:, 0].sum() / weight
        residual = squares - weight * mean**2
        self.weights = np.zeros_like(moments)
        self.covariance = np.tile(np.diag(1 / precision)[lower], (len(gram), 1))
        full = np.zeros((size, size))
        for slot in np.flatnonzero(gram[:, 0]):
            full[lower] = full.T[lower] = gram[slot]
            centred = moments[slot] - mean * full[0]
            inverse = _inverse(full + np.diag(precision))
            self.weights[slot], self.covariance[slot] = inverse @ centred, inverse[lower]
            residual -= self.weights[slot] @ centred
        self.scalars[[LEVEL, RESIDUAL]] = self.scalars[ORIGIN] + mean, max(residual, 0.0)
        self.solved_at = int(self.scalars[COUNT])

    def _prior_precision(self) -> Floats:
        """By default, the prior variance of a prediction does not grow with the columns."""
        columns = {f.column for f in self.encoding.features if f.kind != MISSING}
        precision = np.full(len(self.encoding), self.ridge or max(len(columns) / 2, 1.0))
        precision[0] = 1.0
        return precision

    def state(self) -> State:
        scalars = dict(zip(kernels.SAVED_AS, self.scalars.tolist(), strict=True))
        window = self.window.state(int(self.scalars[FILLED]))
        return super().state() | {"scalars": scalars, "window": window}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.window.restore(state["window"])
        self.scalars = np.array([state["scalars"][name] for name in kernels.SAVED_AS])
        self._ready = _NOT_READY


def _inverse(matrix: Floats) -> Floats:
    """By Cholesky's method, the quickest, unless rounding has left the matrix indefinite."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        return np.asarray(np.linalg.inv(matrix), np.float64)
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse: Floats = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


def _widened(sums: Floats, width: int) -> Floats:
    return sums if sums.shape[1] == width else np.pad(sums, ((0, 0), (0, width - sums.shape[1])))
