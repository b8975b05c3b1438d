"""Who may get what, where a column of the log decided what was on offer.

Nobody tells a policy or its SQL what is on offer to a new customer, so it has to know by itself.
"""

import numpy as np

from regretless.analysis.training import Training
from regretless.core.arrays import Floats
from regretless.features.bin_features import BinFeatures
from regretless.features.column_bins import MOST_BINS, binned
from regretless.models.single_effects import LinearEffects
from regretless.policies.scoring import Boosted, Case, Cases, ScoringPolicy, Split

_BARRED = 10.0  # times the spread of the scores: what comes off that of an action not on offer


def within_offers(policy: ScoringPolicy, column: str | None, training: Training) -> ScoringPolicy:
    """The same policy on the log's rows. A value that the log lacks gets what all rows could."""
    offering = [each for each in training.estimator.predictor.bins if each.column.name == column]
    if not offering:
        return policy
    bins = list({each.column: each for each in [*policy.bins, offering[0]]}.values())
    at = [each.column for each in bins].index(offering[0].column)
    codes = binned(bins, training.examples.contexts)
    barred = np.zeros((MOST_BINS, len(policy.actions)), bool)
    np.logical_or.at(barred, codes[:, at], ~training.examples.on_offer())
    barred[np.bincount(codes[:, at], minlength=MOST_BINS) == 0] = barred.any(axis=0)
    scores = policy.binned_scores(codes) - (policy.rationing.prices if policy.rationing else 0)
    changes = -_BARRED * (float(np.ptp(scores)) or 1.0) * barred[: bins[at].size]
    kept: ScoringPolicy
    if isinstance(policy, Boosted):
        each_bin = BinFeatures.of([[(at, shape)] for shape in np.eye(len(changes), MOST_BINS)])
        linear = LinearEffects(0 * changes[0], each_bin, changes)
        kept = Boosted(policy.actions, bins, policy.effects.with_linear(linear))
    else:
        assert isinstance(policy, Cases)
        cases = [part for case in policy.cases for part in _divided(policy, case, at, changes)]
        kept = Cases(policy.actions, bins, cases)
    kept.rationing, kept.cross_fitted = policy.rationing, policy.cross_fitted
    return kept


def _divided(policy: Cases, case: Case, column: int, changes: Floats) -> list[Case]:
    """By what it gives in each bin of the column, once its scores have had that bin's changes."""
    scores, others = case.scores + changes, [s for s in case.splits if s.column != column]
    gives = policy.chosen_by(scores).round(6)
    masks: dict[bytes, list[int]] = {}
    for code in range(len(scores)):
        if all(split.mask >> code & 1 for split in case.splits if split.column == column):
            masks.setdefault(gives[code].tobytes(), []).append(code)
    if len(masks) == 1:
        return [Case(case.splits, scores[masks.popitem()[1]].min(axis=0))]
    return [
        Case((*others, Split(column, sum(1 << code for code in codes))), scores[codes].min(axis=0))
        for codes in masks.values()
    ]
