"""The heading, the words and the figures agree."""

import numpy as np
import polars as pl
import pytest
from made_logs import made, read
from scipy import stats

import regretless as rl


def arms(rates, rows, seed=0):
    rng = np.random.default_rng(seed)
    action = rng.integers(len(rates), size=rows)
    reward = 1.0 * (rng.random(rows) < np.array(rates)[action])
    return pl.DataFrame({"action": np.array([*"abcdef"])[action], "reward": reward})


@pytest.mark.parametrize("seed", range(3))
def test_the_p_value_of_two_actions_is_the_t_tests(seed):
    table = arms([0.3, 0.32], 3000, seed)
    groups = [table.filter(action=name)["reward"] for name in "ab"]
    result = rl.analyze(read(table, randomized=True), control="a")
    usual = stats.ttest_ind(*groups, equal_var=False).pvalue
    assert result.to_dict()["p_values"]["against_control"]["b"] == pytest.approx(usual, abs=0.01)


@pytest.mark.parametrize("control", [None, "a"])
def test_claims_follow_the_intervals_and_each_pair_has_only_one(control):
    headings = set()
    for seed in range(30):
        table = arms([0.3, 0.3, 0.33, 0.36 + 0.04 * (seed % 2)], 2500, seed)
        result = rl.analyze(read(table, randomized=True), control=control)
        for name, lead in result.leads.items():
            assert (lead.low > 0) == (lead.p_value < 0.05) == (name in result.losers)
        assert result.headline.startswith("Use") == (len(result.losers) == 3)
        assert ("not told apart" in str(result)) == (len(result.losers) < 3)
        if control and result.best_action != control:
            lifts = result.leads[control], result.against_control[result.best_action]
            assert lifts == (pytest.approx(result.gain),) * 2
        if result.verdict == "inconclusive":
            assert result.gain.low <= 0
        assert result.total_gain.value == pytest.approx(2500 * result.gain.value)
        headings.add(result.headline[2:7] if "beats" in result.headline else result.headline[:3])
    assert headings == {"Use", "beats", "Inc"}


def test_one_enormous_row_is_named_and_cutting_it_is_explained():
    table = arms([0.3, 0.2], 3000).with_columns(pl.col("reward") * 40)
    table = pl.concat([table, pl.DataFrame({"action": ["b"], "reward": [table["reward"].sum()]})])
    result = rl.analyze(read(table, randomized=True), control="a")
    assert "is 50% of all 'reward'" in str(result)
    assert result.headline == "Inconclusive: the lead rests on one row"
    assert result.relative_gain is None
    assert result.gain_without_outlier < 0 < result.gain.value
    cut = rl.analyze(read(table, randomized=True, reward_range=(0, 40)))
    assert cut.headline == "Inconclusive: the leader changes if no reward is cut"
    assert "not told apart" not in str(cut)
    assert rl.analyze(read(table.head(3000), randomized=True)).outlier is None


def test_segments_are_in_order_with_their_rows_and_possible_limits():
    table = arms([0.1, 0.8], 600).with_columns(
        region=pl.Series(["z"] * 300 + ["m"] * 288 + ["k"] * 12)
    )
    result = rl.analyze(read(table, randomized=True), by="region", control="a")
    assert list(result.segment_rows.items()) == [("k", 12), ("m", 288), ("z", 300)]
    assert result.segments["k"].high == 1


def test_an_action_that_was_not_always_tried_is_not_compared():
    phone = pl.col("device") == "phone"
    table = made(3000).with_columns(action=pl.when(phone).then(pl.lit("a")).otherwise(pl.lit("b")))
    result = rl.analyze(read(table.with_columns(p=0.9995), context=[]))
    assert (result.verdict, result.leads) == ("inconclusive", {})
    assert "cannot be compared" in str(result)
