"""What a policy expects of some rows: all that is needed to keep it within limits."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regretless.core.arrays import Floats, Ints, Mask
from regretless.core.kernel import kernel
from regretless.core.prediction import Prediction
from regretless.core.prices import find_prices, priced_probabilities

_OPTIMISM, _SOFTNESS, _WIDEST = 0.3, 0.1, 3.0  # in standard deviations
_SHARPNESS = 1e-3  # of a row's range of scores


class Outlook(NamedTuple):
    probabilities: Floats  # (rows, actions), while no limit binds
    scores: Floats  # (rows, actions), in the payoff's unit
    temperatures: Floats  # (rows,): the gap in scores that divides a probability by e
    floor: float  # the share of each row's probability that is spread evenly
    uses: Floats  # (limits, rows or 1, actions): what each action is expected to use of each
    awaited: Floats  # the part of that which only the outcomes will settle
    certainty: float = 1.0  # the share of those uses that is beyond doubt

    def at(self, prices: Floats | None, closed: Mask | None = None) -> Floats:
        """Its probabilities at those prices, with 0 for the (rows, actions) that are `closed`."""
        if prices is None and closed is None:
            return self.probabilities
        prices = np.zeros(len(self.uses)) if prices is None else prices
        scores, even = self.scores, 1 / self.scores.shape[1]
        if closed is not None:
            scores, even = np.where(closed, -np.inf, scores), ~closed / (~closed).sum(1)[:, None]
        priced = priced_probabilities(scores, self.uses, prices, self.temperatures)
        return (1 - self.floor) * priced + self.floor * even  # type: ignore[no-any-return]

    def also_limited(self, uses: Floats) -> "Outlook":
        """With more limits, whose (limits, 1, actions) `uses` are certain."""
        if not len(uses):
            return self
        if not len(self.uses):
            return self._replace(uses=uses, awaited=0 * uses)
        uses = np.broadcast_to(uses, (len(uses), *self.uses.shape[1:]))
        return self._replace(
            uses=np.vstack([self.uses, uses]), awaited=np.vstack([self.awaited, 0 * uses])
        )

    def used_by(self, chosen: Ints) -> Floats:
        """(2, limits, rows): the `uses` of those actions, and the part that is `awaited`."""
        rows = np.arange(len(chosen)) if self.uses.shape[1] > 1 else 0
        return np.array([self.uses[:, rows, chosen], self.awaited[:, rows, chosen]])

    def take(self, rows: Ints | slice) -> "Outlook":
        uses, awaited = (each[:, rows] if each.shape[1] > 1 else each for each in self[4:6])
        by_row = self.probabilities[rows], self.scores[rows], self.temperatures[rows]
        return Outlook(*by_row, self.floor, uses, awaited, self.certainty)


class Demand(NamedTuple):
    """Rows by which to set prices. They may have had different offers."""

    scores: Floats
    temperatures: Floats
    weights: Ints  # the decisions that each row stands for
    priced: Floats  # those of them that prices can move
    fixed: Floats  # (rows, limits): what the others use
    unpriced: Floats  # (rows, limits): what all use with no prices
    certainty: Floats
    uses: Floats

    @staticmethod
    def of(
        outlook: Outlook, control: Floats | None = None, weights: Ints | None = None
    ) -> "Demand":
        """`control` is the probability that each row is held out and gets each action."""
        own, scores, temperatures, floor, uses, _, certainty = outlook
        weights = np.ones(len(own), np.int64) if weights is None else weights
        control = np.zeros(own.shape) if control is None else control
        steered = 1 - control.sum(axis=1, keepdims=True)
        fixed, unpriced = (
            np.einsum("ra,lra->rl", weights[:, None] * (control + steered * each), uses)
            for each in (floor / own.shape[1], own)
        )
        priced = weights * steered[:, 0].clip(0) * (1 - floor)
        sure = np.full(len(own), certainty)
        return Demand(scores, temperatures, weights, priced, fixed, unpriced, sure, uses)

    @staticmethod
    def joined(parts: Sequence["Demand"], last: int | None = None) -> "Demand":
        """Their rows, or so many of the `last`."""
        width, uses = max(part.scores.shape[1] for part in parts), parts[0].uses
        kept = slice(last and -last, None)
        if uses.shape[1] > 1 or not all(np.array_equal(part.uses, uses) for part in parts):
            each = (np.broadcast_to(p.uses, (len(uses), *p.scores.shape)) for p in parts)
            uses = np.concatenate([_widened(one, width, None) for one in each], axis=1)[:, kept]
        scores = np.concatenate([_widened(part.scores, width, -np.inf) for part in parts])[kept]
        middle = (np.concatenate(column)[kept] for column in list(zip(*parts, strict=True))[1:-1])
        return Demand._make([scores, *middle, uses])

    @property
    def least(self) -> Floats:
        """The mean use of each limit at an endless price."""
        thriftiest = (self.priced * self.uses.min(axis=2)).sum(axis=1)
        return (thriftiest + self.fixed.sum(axis=0)) / self.weights.sum()  # type: ignore[no-any-return]

    @property
    def best_returns(self) -> Floats:
        """The most that a unit of each limit adds to a row's score, over its thriftiest action."""
        uses = np.where(np.isfinite(self.scores), self.uses, np.inf)
        extra = uses - uses.min(axis=2, keepdims=True)
        gains = self.scores - np.where(extra > 0, -np.inf, self.scores).max(axis=2, keepdims=True)
        return (gains.clip(0) / np.maximum(extra, 1e-100)).max(axis=(1, 2))  # type: ignore[no-any-return]

    def prices(self, limits: Floats, start: Floats | None = None) -> Floats | None:
        """Those that keep each mean use within its limit, or None if it needs none."""
        totals, priced = limits * self.weights.sum(), self.priced.sum()
        if not priced or (self.unpriced.sum(axis=0) <= totals).all():
            return None
        left = (totals - self.fixed.sum(axis=0)) / priced
        weights = self.priced / priced
        return find_prices(self.scores, self.uses, left, self.temperatures, weights, start)


def soft_bounds(payoffs: Prediction) -> tuple[Floats, Floats]:
    """Scores and temperatures by which a policy explores where it is unsure, whatever the prices.

    An action of which it knows nothing ties with the best.
    """
    scores, temperatures = np.array(payoffs.mean, order="C"), np.empty(len(payoffs.mean))
    _soften(scores, np.ascontiguousarray(payoffs.sd), _OPTIMISM, _SOFTNESS, temperatures)
    return scores, temperatures


@kernel
def _soften(
    scores: Floats, sd: Floats, optimism: float, softness: float, temperatures: Floats
) -> None:
    for row in range(len(scores)):
        best, logs, unsure = -math.inf, 0.0, 0
        for action in range(scores.shape[1]):
            if scores[row, action] > best:
                best = scores[row, action]
            if 0 < sd[row, action] < math.inf:
                logs, unsure = logs + math.log(sd[row, action]), unsure + 1
        best = 0.0 if best == -math.inf else best
        typical, size = math.exp(logs / unsure) if unsure else 0.0, 0.0
        for action in range(scores.shape[1]):
            mean = best if math.isnan(scores[row, action]) else scores[row, action]
            doubt = sd[row, action] if sd[row, action] < _WIDEST * typical else _WIDEST * typical
            scores[row, action], size = mean + optimism * doubt, max(size, best - mean)
        size = size if size else abs(best) if best else 1.0
        temperatures[row] = max(softness * typical, _SHARPNESS * size)


def _widened(table: Floats, width: int, filler: float | None) -> Floats:
    """With more actions, which hold `filler` or else repeat the last."""
    if not (more := width - table.shape[-1]):
        return table
    last = table[..., -1:] if filler is None else np.full((len(table), 1), filler)
    return np.concatenate([table, last.repeat(more, axis=-1)], axis=-1)
