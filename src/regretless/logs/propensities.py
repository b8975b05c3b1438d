"""Propensities for a log that did not record them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from regretless.core.actions import ActionLookup
from regretless.core.arrays import Floats, Ints
from regretless.core.errors import InputError
from regretless.features.column_bins import Bins, binned, choose_bins
from regretless.logs.rows import Rows
from regretless.logs.summary import MAX_STRATA_CELLS
from regretless.models.boosting import Forest, Growth, boost

ESTIMATE_FLOOR = 0.01
ESTIMATED_FROM = 100_000  # rows
TELLING_ABSENCE = 10  # rows that an action would be expected to have
_MOST_ACTIONS = 30
_GROWTH = Growth(depth=3, rate=0.3, rounds=60, logistic=True)


@dataclass(frozen=True)
class Shares:
    """At fixed odds, an action's propensity is its share of the rows."""

    shares: Floats

    def __call__(self, rows: Rows) -> Floats:
        return self.shares.take(rows.actions)


@dataclass(frozen=True)
class SharesInStrata:
    """An action's share of its stratum. NaN where that compares nothing."""

    strata: Ints  # sorted
    shares: Floats  # (strata, actions)
    on_offer: np.ndarray  # likewise

    @staticmethod
    def of(counted: Mapping[tuple[int, str], float], names: Sequence[str]) -> "SharesInStrata":
        """An action that a large stratum lacks was not on offer. A small one may by chance."""
        strata, at = np.unique([stratum for stratum, _ in counted], return_inverse=True)
        if len(strata) * len(names) > MAX_STRATA_CELLS:
            raise InputError(f"Strata × actions may be at most {MAX_STRATA_CELLS:,}. Group them.")
        counts = np.zeros((len(strata), len(names)))
        counts[at, ActionLookup(names).indices([name for _, name in counted])] = [*counted.values()]
        sizes, taken = counts.sum(axis=1, keepdims=True), counts > 0
        where_taken = counts.sum(axis=0) / (sizes * taken).sum(axis=0).clip(1e-300)
        on_offer = taken | (sizes * where_taken < TELLING_ABSENCE) & taken.any(axis=0)
        counts[(on_offer != taken).any(axis=1) | (taken.sum(axis=1) < min(2, len(names)))] = np.nan
        return SharesInStrata(strata, counts / sizes, on_offer)

    def __call__(self, rows: Rows) -> Floats:
        assert rows.strata is not None
        return self.shares[np.searchsorted(self.strata, rows.strata), rows.actions]


@dataclass(frozen=True)
class AmongMeasured:
    """Recorded propensities, times how much more of each action is measured than is usual."""

    factors: Floats

    def __call__(self, rows: Rows) -> Floats:
        return rows.probabilities * self.factors.take(rows.actions)


@dataclass(frozen=True)
class Estimated:
    """Boosted trees from context to action. Each half of the rows is scored by the other's.

    It gives NaN where only one action was tried, so that those rows are trimmed (Crump, Hotz,
    Imbens and Mitnik, "Dealing with limited overlap in estimation of average treatment effects").
    """

    bins: list[Bins]
    log_odds: Floats  # of each action against the rest, before the context is known
    forests: list[list[Forest]]  # by action, then by half
    excess: Floats  # each action's mean weight before this correction, if over 1
    floors: Floats  # below these, an action counts as not tried
    trims: bool = False

    @staticmethod
    def fit(rows: Rows) -> "Estimated":
        if len(rows.names) > _MOST_ACTIONS:
            raise InputError(
                f"Propensities can be estimated for at most {_MOST_ACTIONS} actions, and the log "
                f"has {len(rows.names):,}. Group them, such as doses into low, medium and high."
            )
        bins = choose_bins(rows.contexts)
        halves = [rows.folds % 2 != half for half in (0, 1)]
        if not bins or min(len(np.unique(rows.actions[half])) for half in halves) < 2:
            raise InputError("Estimating propensities needs more rows, with contexts that vary.")
        codes = binned(bins, rows.contexts)
        taken = rows.actions == np.arange(len(rows.names))[:, None]
        log_odds = logit((taken.sum(axis=1) + 0.5) / (len(rows) + 1))
        forests = [
            boost(bins, codes, 1.0 * own, np.full((2, len(rows)), start), rows.folds % 2, _GROWTH)
            for own, start in zip(taken, log_odds, strict=True)
        ]
        shares = taken.mean(axis=1)
        floors = np.minimum(shares / 10, 0.05)
        raw = Estimated(bins, log_odds, forests, np.ones(len(rows.names)), floors, trims=True)
        predicted = raw._predicted(rows)
        errors = np.mean(predicted.argmax(axis=1) != rows.actions)
        logged = raw._logged(predicted, rows)
        if errors < (1 - shares.max()) / 20 or np.isnan(logged).all():
            raise InputError(
                "This log cannot tell which action is better: the context all but decides the "
                "action, so different actions were never tried on rows that are alike."
            )
        kept = ~np.isnan(logged)
        # Noise in a guess raises the mean of its inverse, and intervals would take that for a lift.
        means = np.bincount(rows.actions[kept], 1 / logged[kept], len(rows.names)) / kept.sum()
        return replace(raw, excess=np.maximum(means, 1), trims=bool(kept.mean() < 0.99))

    def __call__(self, rows: Rows) -> Floats:
        return self._logged(self._predicted(rows), rows)

    def _logged(self, predicted: Floats, rows: Rows) -> Floats:
        logged = (predicted * self.excess)[np.arange(len(rows)), rows.actions]
        overlaps = ((predicted > self.floors).sum(axis=1) > 1) | (not self.trims)
        return np.where(overlaps, logged.clip(ESTIMATE_FLOOR, 1 - ESTIMATE_FLOOR), np.nan)

    def _predicted(self, rows: Rows) -> Floats:
        codes, log_odds = binned(self.bins, rows.contexts), np.tile(self.log_odds, (len(rows), 1))
        for half in (0, 1):
            own = codes[at := np.flatnonzero(rows.folds % 2 == half)]
            log_odds[at] += np.hstack([forests[half].predict(own) for forests in self.forests])
        probabilities: Floats = expit(log_odds)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities
