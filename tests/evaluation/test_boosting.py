import numpy as np
import pytest
from made_logs import made, means, read

from regretless.core.frames import read_contexts
from regretless.evaluation.crossfit import CrossFit
from regretless.features.column_bins import binned, choose_bins
from regretless.models import boosting


def test_a_stump_is_the_best_by_brute_force_and_predicts():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(400) < 0.2, np.nan, rng.integers(5, size=400))
    contexts = read_contexts([{"x": v, "k": "pqr"[i % 3]} for i, v in enumerate(x)])
    bins = choose_bins(contexts)
    codes, outputs, folds = binned(bins, contexts), rng.integers(2, size=400), np.arange(400) % 2
    values = rng.normal(size=400) + 3 * (2 * outputs - 1) * ~(x >= 2)
    stump = boosting.Growth(depth=1, rate=1.0, rounds=1)
    forest = boosting.boost(bins, codes, values, np.zeros((2, 400)), folds, stump, (outputs, 2))[0]

    def gain(column, mask):
        cells = (2 * (mask >> codes[:, column].astype(int) & 1) + outputs)[folds == 1]
        return np.sum(np.bincount(cells, values[folds == 1]) ** 2 / (np.bincount(cells) + 30))

    best = max(gain(c, mask) for c in (0, 1) for mask in range(2 ** bins[c].size))
    assert gain(forest.columns.item(), forest.masks.item()) == pytest.approx(best)
    assert np.std(values - forest.predict(codes)[np.arange(400), outputs]) < 0.6 * values.std()


def test_cross_fitting_finds_the_truth_and_not_a_row_s_own_noise():
    table = made(8000)
    rows = next(read(table, context=["age", "device", "noise"]).chunks())
    bins = choose_bins(rows.contexts)
    codes = binned(bins, rows.contexts)
    predicted = CrossFit.fit(bins, codes, rows, None).predict(codes, rows)
    errors, at = predicted - means(table), (np.arange(8000), rows.actions)
    assert np.abs(errors).mean() < 0.04
    assert np.corrcoef(errors[at], rows.rewards - means(table)[at])[0, 1] < 0.02
    assert np.array_equal(rows.folds, (rows.draws * 2**53).astype(int) % 4)
