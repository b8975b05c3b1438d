"""Decisions in the form that learners read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regretless.core.actions import Action, Offer
from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, shown
from regretless.core.options import number


class Draw(NamedTuple):
    """One or more decisions over one offer."""

    contexts: Contexts
    offer: Offer
    probabilities: Floats  # (rows, actions on offer); NaN where a past decision did not record one
    chosen: Ints  # indices in the offer
    first: int = -1  # the first row's number, if the others follow it; see `numbers`
    memo: Ints | None = None  # a learner's own note on each row
    shown_at: Ints | None = None  # see `positions`
    order: Ints | None = None  # the numbers, if they do not run on from `first`
    times: Floats | None = None  # when each was decided, in seconds since 1970, if that was given
    units: Ints | None = None  # a hash of each row's unit, or 0 for a row that has none
    during: Floats | None = None  # (rows, 2): the ages between which the outcomes came, if not all

    @property
    def numbers(self) -> Ints:
        """How many decisions the policy had made before each one; -1 if that is not known."""
        if self.order is not None:
            return self.order
        rows = len(self.chosen)
        return np.arange(self.first, self.first + rows) if self.first >= 0 else np.full(rows, -1)

    @property
    def positions(self) -> Ints:
        """Each row's position in its ranking. The top, and any plain decision, is 0."""
        return np.zeros(len(self.chosen), np.int64) if self.shown_at is None else self.shown_at

    @property
    def propensities(self) -> Floats:
        return self.probabilities[np.arange(len(self.chosen)), self.chosen]

    def take(self, rows: Ints) -> "Draw":
        marks: list[Any] = [each if each is None else each[rows] for each in self[5:]]
        memo, shown_at, order, *others = marks
        if order is None and self.first >= 0:
            order = self.first + rows
        first = order.item(0) if order is not None and len(rows) == 1 else -1
        drawn = self.contexts.take(rows), self.offer, self.probabilities[rows], self.chosen[rows]
        return Draw(*drawn, first, memo, shown_at, order, *others)


# All that follows `first`. With it, `tuple.__new__` makes a draw twice as quickly as `Draw`.
UNMARKED = (None,) * (len(Draw._fields) - Draw._fields.index("memo"))


def timed(draw: Draw, times: Floats | None) -> Draw:
    return draw if times is None else draw._replace(times=times)


def recorded(
    offer: Offer, actions: Sequence[Action], probabilities: Sequence[float]
) -> tuple[Floats, Ints]:
    """A draw's `probabilities` and `chosen`, from records of only what was drawn."""
    chosen, known = offer.position.indices(actions), np.full((len(actions), len(offer)), np.nan)
    for row, (action, probability) in enumerate(zip(actions, probabilities, strict=True)):
        if chosen[row] < 0:
            raise InputError(f"Action {shown(action)} is not among the actions on offer.")
        if number("probability", probability, 0, 1) == 0:
            raise InputError("probability must be above 0, since the action was drawn.")
        known[row, chosen[row]] = probability
    return known, chosen
