from itertools import product

import numpy as np
import polars as pl
import pytest

from regretless.core.frames import read_contexts
from regretless.features.column_bins import binned, choose_bins
from regretless.policies.scoring import Case, Split
from regretless.policies.tree_search import best_tree, splits


@pytest.mark.parametrize("cost", [0.0, 9.0])
@pytest.mark.parametrize("seed", range(4))
def test_the_tree_is_the_best_by_brute_force(seed, cost):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(120) < 0.2, np.nan, rng.integers(5, size=120))
    kind, y = rng.choice(["p", "q", "r", None], 120), rng.integers(4, size=120)
    contexts = read_contexts(pl.DataFrame({"kind": kind.tolist(), "x": x, "y": y}))
    bins, gains = choose_bins(contexts), rng.normal(size=(120, 3))
    codes = binned(bins, contexts)
    # Written from the raw values, so that the binning is checked too.
    tests = [y < cut for cut in range(4)] + [x < cut for cut in range(6)]
    tests += [~(x >= cut) for cut in range(5)]
    tests += [
        np.isin(kind.astype(str), [v for i, v in enumerate("pqr") if m >> i & 1]) for m in range(8)
    ]

    def leaf(rows):
        return gains[rows].sum(axis=0).max()

    def side(rows):
        return max(leaf(rows), *(leaf(rows & test) + leaf(rows & ~test) - cost for test in tests))

    tree = best_tree(bins, codes, gains, dict(enumerate(map(splits, bins))), cost)
    leaves = [Case(path, gains[0]).holds(codes) for path in tree.paths]
    best = max(side(test) + side(~test) for test in tests if 0 < test.sum() < 120)
    assert tree.total == pytest.approx(best)
    assert (sum(leaves) == 1).all()
    assert sum(map(leaf, leaves)) - cost * (len(leaves) - 2) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_keeps_its_limit_and_is_nearly_the_best_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(4, size=(200, 2))
    contexts = read_contexts(pl.DataFrame(values))
    bins, gain = choose_bins(contexts), 1 + values @ rng.random(2) + rng.normal(size=200)
    codes, masks = binned(bins, contexts), dict(enumerate(map(splits, bins)))
    uses = np.tile([0.0, 1.0], (1, 200, 1))
    tree = best_tree(bins, codes, np.c_[0 * gain, gain], masks, 0, uses, np.array([70.0]))
    leaves = [Case(path, gain).holds(codes) for path in tree.paths]
    treated = tree.actions @ np.array(leaves)
    tests = [column < cut for column in values.T for cut in range(5)]
    sides = tests + [~test for test in tests]
    rules = np.array([np.where(*three) for three in product(tests, sides, sides)])
    assert treated.sum() <= 70
    assert tree.total == pytest.approx(gain @ treated)
    assert tree.total > 0.97 * (rules @ gain)[rules.sum(axis=1) <= 70].max()


def test_bins_are_round_even_and_see_past_a_common_value():
    rng = np.random.default_rng(0)
    spend = (rng.random(20_000) < 0.05) * rng.lognormal(4, 1, 20_000)
    ids = [f"u{row}" for row in range(20_000)]
    contexts = read_contexts(pl.DataFrame({"spend": spend, "id": ids, "one": np.ones(20_000)}))
    (bins,) = choose_bins(contexts)
    codes = binned([bins], contexts)
    assert len(bins.edges) > 25
    assert np.array_equal(bins.edges, bins.edges.round(1))
    assert np.array_equal(Split(0, splits(bins)[3]).passed(codes), spend < bins.edges[3])
