"""A log's rows with a model's predictions, from which any policy's side of a comparison is made."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from regretless.core.arrays import Floats, Ints
from regretless.core.options import Range
from regretless.evaluation.comparison import Comparison, Side
from regretless.evaluation.crossfit import CrossFit
from regretless.features.column_bins import Bins, Codes, binned
from regretless.logs.log import Log
from regretless.logs.rows import Rows


@dataclass(frozen=True)
class Predictor:
    """Turns a chunk of a log into `PredictedRows`. It is sent to wherever the chunks are read."""

    origin: float  # taken off every reward, so that no sum depends on where zero lies
    stated_range: Range | None  # rewards are cut to it
    least: Floats | None  # each action's smallest possible propensity, if known
    bins: tuple[Bins, ...] = ()
    model: CrossFit | None = None
    emphasis: Callable[[Rows], Floats] | None = None

    @staticmethod
    def of(log: Log) -> "Predictor":
        stated = log.stated_range
        lowest = log.payoff_range((log.summary.lowest, log.summary.highest))[0]
        least = (
            None if log.min_propensity is None else np.full(len(log.actions), log.min_propensity)
        )
        if log.randomized:
            least = np.where(log.shares > 0, log.shares, 1 / len(log))
        plain = Predictor(stated[0] if stated else lowest, stated, None if log.ranked else least)
        heaviest = log.summary.heaviest
        return replace(plain, emphasis=partial(_by_weight, heaviest)) if heaviest else plain

    def with_model(self, bins: list[Bins], codes: Codes, rows: Rows) -> "Predictor":
        """`codes` are those of `rows`, which it is fitted to."""
        emphasis = self.emphasis(rows) if self.emphasis else None
        if emphasis is not None and len(at := np.flatnonzero(emphasis)) < len(rows):
            rows, codes, emphasis = rows.take(at), codes[at], emphasis[at]
        model = CrossFit.fit(bins, codes, replace(rows, rewards=self.rewards(rows)), emphasis)
        return replace(self, bins=tuple(bins), model=model)

    def rewards(self, rows: Rows) -> Floats:
        rewards = rows.rewards.clip(*self.stated_range) if self.stated_range else rows.rewards
        return rewards - self.origin if self.origin else rewards

    def __call__(self, rows: Rows, codes: Codes | None = None) -> "PredictedRows":
        if codes is None:
            codes = binned(self.bins, rows.contexts) if self.bins else np.empty((len(rows), 0), "B")
        predicted = self.model.predict(codes, rows) if self.model else None
        emphasis = self.emphasis(rows) if self.emphasis else None
        return PredictedRows(rows, self.rewards(rows), self.least, codes, predicted, emphasis)


def _by_weight(heaviest: float, rows: Rows) -> Floats:
    assert rows.weights is not None
    return rows.weights / heaviest


@dataclass(frozen=True)
class PredictedRows:
    rows: Rows
    rewards: Floats  # cut to a stated range, less the origin
    least: Floats | None
    codes: Codes
    predicted: Floats | None  # (rows, actions), each row by a model that did not see it
    emphasis: Floats | None

    @cached_property
    def offered(self) -> np.ndarray:
        """(rows or 1, actions)."""
        return self.rows.on_offer()  # type: ignore[no-any-return]

    @cached_property
    def logger(self) -> Side:
        return Side(np.ones(len(self.rows)), self._predicted_at(self.rows.actions), 1.0)

    @cached_property
    def residuals(self) -> Floats:
        logged = self._predicted_at(self.rows.actions)
        return self.rewards if logged is None else self.rewards - logged

    def always(self, action: int) -> Side:
        return self.choosing(action, np.eye(1, len(self.rows.names), action)[0])

    def choosing(self, choices: Ints | int, most: Floats) -> Side:
        """The side of a policy that plays these actions. `most` marks those that it ever could."""
        weights = (self.rows.actions == choices) / self.rows.probabilities
        return Side(weights, self._predicted_at(choices), self._largest_weight(most), choices)

    def drawing(self, probabilities: Floats, most: Floats) -> Side:
        """The same for (rows or 1, actions) probabilities, which never exceed `most`."""
        rows, predicted = self.rows, None
        if len(probabilities) == 1:
            logged = probabilities[0].take(rows.actions)
        else:
            logged = probabilities[np.arange(len(rows)), rows.actions]
        if self.predicted is not None:
            predicted = np.einsum("ra,ra->r", self.predicted, probabilities)
        return Side(
            logged / rows.probabilities, predicted, self._largest_weight(most), probabilities
        )

    def compare(
        self, first: Side, second: Side | None, among: np.ndarray | None = None
    ) -> Comparison:
        """On all the rows, or on those marked in `among`."""
        emphasis = self.emphasis
        if among is not None:
            emphasis = among * (1.0 if emphasis is None else emphasis)
        return Comparison(first, second, self.residuals, self.rows.units, emphasis)

    def _largest_weight(self, most: Floats) -> float | None:
        return None if self.least is None else max(float(np.max(most / self.least)), 1.0)

    def _predicted_at(self, choices: Ints | int) -> Floats | None:
        if self.predicted is None:
            return None
        return self.predicted[
            np.arange(len(self.rows)) if np.ndim(choices) else slice(None), choices
        ]
