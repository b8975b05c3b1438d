import numpy as np
import polars as pl
import pytest
from command import regretless
from made_logs import ACTIONS, best_rule, exported, made, read

import regretless as rl

CONTEXT = ["age", "device", "noise"]


def test_every_kind_of_policy_lands_on_its_true_value():
    table = made(20_000)
    table = table.with_columns(advice=pl.Series(map(best_rule, table.iter_rows(named=True))))
    log = read(table, context=CONTEXT, min_propensity=0.25)
    results = [
        (rl.evaluate(log, "a"), 0.3),
        (rl.evaluate(log, rl.Uniform(ACTIONS)), (0.3 + 0.3 + 0.175) / 3),
        (rl.evaluate(log, best_rule), 0.425),
        (rl.evaluate(log, rl.Rule(ACTIONS, best_rule)), 0.425),
        (rl.evaluate(log, column="advice"), 0.425),
    ]
    for result, truth in results:
        assert truth - 0.04 < result.low < truth < result.high < truth + 0.04
        assert result.lift.low < truth - 0.2625 < result.lift.high
        assert list(result.estimators.values()) == pytest.approx([truth] * 4, abs=0.02)


def test_estimators_and_diagnostics_by_hand():
    table = pl.DataFrame({"action": [*"aaba"], "p": [0.5, 0.25, 0.5, 0.5], "reward": [1, 0, 1, 1]})
    result = rl.evaluate(read(table), "a")
    assert (result.estimators["ips"], result.value, result.lift.value) == (1, 0.5, -0.25)
    found = result.diagnostics
    assert (found.effective_rows, found.largest_weight, found.mean_weight) == (64 / 24, 4, 2)


def test_doubly_robust_repairs_a_model_that_lacks_the_context():
    table = made(20_000).with_columns(pl.col("reward") + 2 * (pl.col("device") == "phone"))
    estimators = rl.evaluate(read(table), "a").estimators
    assert estimators["dm"] < 1.05
    assert estimators["dr"] == pytest.approx(1.3, abs=0.04)


@pytest.mark.slow
def test_intervals_cover_where_the_normal_one_fails():
    """The target differs on 2% of contexts, where the logger agrees with it once in 200."""
    normal, ours = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        probability = np.where(rng.random(10_000) < 0.02, 0.005, 0.955)
        taken = rng.random(10_000) < probability
        rewards = rng.random(10_000) < np.where(taken & (probability < 0.5), 0.6, 0.3)
        terms, propensity = (
            taken / probability * rewards,
            np.where(taken, probability, 1 - probability),
        )
        table = pl.DataFrame({"a": taken, "r": 1.0 * rewards, "p": propensity})
        log = rl.read_log(table, action="a", reward="r", propensity="p", min_propensity=0.005)
        normal.append(abs(terms.mean() - 0.306) < 1.96 * terms.std() / 100)
        value = rl.evaluate(log, True)
        ours.append(value.low < 0.306 < value.high and value.lift.low < 0.00597 < value.lift.high)
        assert value.high - value.low < 0.11
    assert np.mean(normal) < 0.75
    assert np.mean(ours) >= 0.95


@pytest.mark.parametrize("guaranteed", [False, True])
def test_units_widen_the_interval_to_that_of_the_units_themselves(guaranteed):
    homes = made(1500, uniform=True).with_row_index("home")
    people = homes[np.repeat(np.arange(1500), 8)]
    by_home, by_unit, by_row = (
        rl.evaluate(read(table, randomized=True, unit=unit), "a", guaranteed=guaranteed)
        for table, unit in [(homes, None), (people, "home"), (people, "")]
    )
    assert (by_unit.low, by_unit.high) == pytest.approx((by_home.low, by_home.high), abs=3e-3)
    assert by_unit.lift == pytest.approx(by_home.lift, abs=3e-3)
    assert by_row.high - by_row.low < 0.5 * (by_home.high - by_home.low)


@pytest.mark.parametrize("order", ["reward", "action"])
@pytest.mark.parametrize("sign", [1, -1])
def test_rare_money_needs_no_option_however_it_is_sorted(order, sign):
    table, rng = made(30_000, uniform=True), np.random.default_rng(1)
    spend = sign * (rng.random(30_000) < 0.02) * rng.uniform(20, 180, 30_000)
    result = rl.evaluate(read(table.with_columns(reward=spend).sort(order), randomized=True), "a")
    assert not result.capped
    assert 0 in result.reward_range
    assert result.low < sign * 2 < result.high < result.low + 1.3


def test_the_context_narrows_the_interval():
    table = made(3000, uniform=True).with_columns(pl.col("reward") + 10 * pl.col("noise"))
    plain, adjusted = (
        rl.evaluate(read(table, randomized=True, context=context), "a", against="c", alpha=0.01)
        for context in (None, CONTEXT)
    )
    assert adjusted.lift.low < 0.125 < adjusted.lift.high
    assert adjusted.lift.high - adjusted.lift.low < 0.2 * (plain.lift.high - plain.lift.low)


def test_a_few_heavy_rows_get_a_proven_interval_unasked():
    rng = np.random.default_rng(0)
    odd = rng.random(10_000) < 0.02
    action = rng.random(10_000) < 0.005
    table = pl.DataFrame({"odd": odd, "action": 1 * action, "p": np.where(action, 0.005, 0.995)})
    table = table.with_columns(reward=rng.random(10_000) < np.where(odd & action, 0.9, 0.3))
    log = read(table, context=["odd"], min_propensity=0.005)
    result = rl.evaluate(log, lambda row: int(row["odd"]))
    assert (result.interval, rl.evaluate(log, 0).interval) == ("proven", "calibrated")
    assert result.low < 0.312 < result.high < result.low + 0.07
    assert "A proven one" in str(result)


@pytest.mark.parametrize("least", [0.25, None])
@pytest.mark.parametrize("unit", [None, "home"])
def test_a_proven_lift_over_another_policy_holds_the_truth(least, unit):
    table = made(12_000).with_columns(pl.col("reward") * 8 - 3, home=np.arange(12_000) // 2)
    log = read(table, context=CONTEXT, min_propensity=least, unit=unit)
    for other, truth in [("a", 1.0), (rl.Uniform(ACTIONS), 8 * (0.425 - 0.775 / 3))]:
        lift = rl.evaluate(log, best_rule, against=other, guaranteed=True).lift
        assert truth - 0.7 < lift.low < truth < lift.high < truth + 0.7


@pytest.mark.parametrize("cells", [500, 10**9])
def test_a_learner_is_refused_any_large_part_of_the_log_that_it_learned_from(cells):
    def noise(seed):
        rng = np.random.default_rng(seed)
        columns = {"x": rng.integers(cells, size=4000), "action": rng.integers(3, size=4000)}
        return pl.DataFrame(columns).with_columns(reward=rng.random(4000) < 0.2, p=1 / 3)

    table, learner = noise(0), rl.PerContext([0, 1, 2])
    learner.learn_log(read(table, context=["x"]))
    learner = rl.load(learner.to_bytes())
    for reused in (table[1:], table.sample(1500, seed=0), pl.concat([noise(1), table[2000:]])):
        with pytest.raises(rl.InputError, match="fitted to rows of this log"):
            rl.evaluate(read(reused, context=["x"]), learner)
    for seed in range(1, 6):
        assert rl.evaluate(read(noise(seed), context=["x"]), learner).rows == 4000


def test_cut_rewards_are_reported_beside_the_uncut_estimate():
    table = made(2000).with_columns(pl.col("reward") * 40 - 5)
    result = rl.evaluate(read(table, reward_range=(-5, 15)), "a")
    assert result.capped
    assert result.capped_share == (table["reward"] > 15).mean()
    assert result.uncut["value"] + 5 == pytest.approx(2 * (result.value + 5))
    assert "uncut" in str(result)
    assert "were cut" in str(result)
    assert not rl.evaluate(read(table), "a").capped


def test_a_log_cannot_tell_what_its_logger_never_did():
    table = made()
    with pytest.raises(rl.InputError, match=r"cannot tell.*'z'"):
        rl.evaluate(read(table), "z")
    with pytest.raises(rl.InputError, match=r"cannot tell.*no choice"):
        rl.evaluate(read(table.with_columns(p=1.0)), "a")
    barred = table.filter((pl.col("device") == "phone") | (pl.col("action") != "c"))
    barred = barred.with_columns(pl.col("p") / pl.when(device="phone").then(1).otherwise(0.75))
    with pytest.raises(rl.InputError, match=r"cannot tell.*weights average"):
        rl.evaluate(read(barred, strata=""), "c")
    with pytest.raises(rl.InputError, match=r"cannot tell.*never could make, such as 'c'"):
        rl.evaluate(read(barred), "c")
    rare = rl.evaluate(read(table), lambda row: "z" if row["noise"] < 0.005 else "a")
    assert rare.diagnostics.untried_actions == ["z"]


def test_propensities_that_are_too_low_do_not_pass_for_a_lift():
    table = made(uniform=True).with_columns(p=0.2)
    with pytest.raises(rl.InputError, match="propensities cannot be right"):
        rl.evaluate(read(table), "b")
    with pytest.raises(rl.InputError, match="propensities cannot be right"):
        rl.analyze(read(table, context=CONTEXT))
    assert rl.evaluate(read(table.with_columns(p=0.33)), rl.Uniform(ACTIONS)).lift.low <= 1e-9


def test_a_column_copied_from_the_action_is_no_policy():
    with pytest.raises(rl.InputError, match="column 'copy'"):
        rl.evaluate(read(made().with_columns(copy="action")), column="copy")


def test_an_export_is_evaluated_on_each_row_s_offer(tmp_path):
    exported().write_csv(tmp_path / "export.csv")
    found = regretless("evaluate", tmp_path / "export.csv", "--uniform", "--json").json
    assert found["diagnostics"]["largest_weight"] == pytest.approx(1)
    assert -0.02 < found["lift"]["low"] < 0 < found["lift"]["high"] < 0.02
    log = rl.read_log(tmp_path / "export.csv")
    by_tier = rl.evaluate(log, lambda context: 1 if context["user"]["tier"] == "gold" else 2)
    assert by_tier.value == pytest.approx(0.6, abs=0.04)
    assert rl.evaluate(log, rl.LinUCB([1, 2])).diagnostics.mean_weight == pytest.approx(1, abs=0.1)
    with pytest.raises(rl.InputError, match="cannot tell"):
        rl.evaluate(log, 3)


def test_the_command_prints_the_stated_fields(tmp_path):
    made(500).write_csv(tmp_path / "log.csv")
    words = ["evaluate", tmp_path / "log.csv", "--action", "action", "--reward", "reward"]
    found = regretless(*words, "--propensity", "p", "--always", "a", "--json").json
    assert {"rows", "value", "low", "high", "estimators", "reward_range", "capped"} <= found.keys()
    assert found["lift"].keys() == {"value", "low", "high"}
    assert "Effective sample size" in regretless(*words, "--randomized", "--uniform").out
    for more in (
        ["--randomized"],
        ["--uniform"],
        ["--uniform", "--randomized", "--reward-range", "x"],
    ):
        ran = regretless(*words, *more)
        assert (ran.status, ran.out, ran.err.count("Error")) == (2, "", 1)


def test_choices_missing_from_a_greedy_log_are_not_given_the_mean_of_the_others():
    rng = np.random.default_rng(0)
    side, early = rng.integers(2, size=600), np.arange(600) < 100
    action = np.where(early, rng.integers(2, size=600), side)
    probability = np.where(early, 0.5, 0.9995)
    table = pl.DataFrame({"side": side, "a": action, "r": action == side, "p": probability})
    columns = {"action": "a", "reward": "r", "propensity": "p", "context": ["side"]}
    result = rl.evaluate(rl.read_log(table, min_propensity=0.0005, **columns), rl.Uniform([0, 1]))
    assert result.estimators["snips"] > 0.8
    assert (result.value, result.lift.value) == pytest.approx((0.5, 0.5 - result.logged), abs=0.05)


def test_rounded_propensities_do_not_shrink_the_interval_of_a_large_log():
    rng, rows = np.random.default_rng(0), 1_000_000
    table = pl.DataFrame({"action": rng.integers(3, size=rows), "reward": rng.random(rows) < 0.3})
    result = rl.evaluate(read(table.with_columns(p=0.33)), 0)
    assert result.low < 0.3 < result.high < result.low + 0.005
    assert result.lift.low < 0 < result.lift.high
    usual = 1.96 * (0.3 * 0.7 / (rows / 3)) ** 0.5
    assert min(result.value - result.low, result.high - result.value) > 0.99 * usual


def test_monitoring_says_where_its_proof_is_for_one_look_only():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"a": rng.choice(["x", "y"], 600), "r": rng.integers(2, size=600)})
    table = table.with_columns(p=0.5, who=pl.int_range(600) // 2)

    def warns(**options):
        log = rl.read_log(table, action="a", reward="r", **options)
        return "it is for one look" in " ".join(rl.evaluate(log, "x", monitoring=True).notes)

    assert [warns(propensity="p", unit="who"), warns(randomized=True)] == [True, True]
    assert not warns(propensity="p")
