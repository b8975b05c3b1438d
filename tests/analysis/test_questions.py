"""Plain tests, controls, costs, caps, segments and guardrails, each against a known truth."""

import numpy as np
import polars as pl
import pytest
from command import regretless
from made_logs import made, read
from scipy import stats

import regretless as rl


def arms(**outcomes):
    frames = [pl.DataFrame({"action": name, "reward": 1.0 * own}) for name, own in outcomes.items()]
    return pl.concat(frames).sample(fraction=1, shuffle=True, seed=0)


def mailing(rows=40_000, seed=0):
    """A mail raises the rate of sales of 20 by a tenth of `interest`, and of leaving by 0.02."""
    rng = np.random.default_rng(seed)
    interest, mailed = rng.random(rows), rng.random(rows) < 0.5
    return pl.DataFrame(
        {
            "interest": interest,
            "region": rng.choice(["north", "south"], rows),
            "action": np.where(mailed, "mail", "none"),
            "reward": 20.0 * (rng.random(rows) < 0.05 + 0.1 * interest * mailed),
            "left": rng.random(rows) < 0.03 + 0.02 * mailed,
            "calls": rng.poisson(2, rows),
        }
    )


def test_a_plain_test_agrees_with_the_t_test_and_gives_the_relative_lift():
    a, b = np.arange(1000) < 240, np.arange(1000) < 182
    result = rl.analyze(read(arms(a=a, b=b), randomized=True), control="b")
    assert (result.verdict, result.best_action, result.losers) == ("single_action", "a", ["b"])
    usual = stats.ttest_ind(1.0 * a, 1.0 * b, equal_var=False).confidence_interval()
    assert result.against_control["a"] == pytest.approx((0.058, *usual), abs=3e-4)
    katz = 240 / 182 * np.exp(np.array([0, -1.96, 1.96]) * (1 / 240 + 1 / 182 - 2e-3) ** 0.5) - 1
    assert result.relative_to_control["a"] == pytest.approx(katz, abs=0.01)
    lift = rl.evaluate(read(arms(a=a, b=b), randomized=True), "a", against="b")
    assert lift.lift == pytest.approx(result.against_control["a"])
    assert lift.relative_lift == pytest.approx(result.relative_to_control["a"])


def test_a_smaller_loss_is_a_positive_relative_lift():
    noise = np.linspace(-1, 1, 200)
    log = read(arms(old=noise - 4, new=noise - 3), randomized=True)
    found = rl.analyze(log, control="old").relative_to_control["new"]
    assert 0.2 < found.low < found.value == pytest.approx(0.25)
    assert rl.evaluate(log, "new", against="old").relative_lift == pytest.approx(found)


def test_a_clear_loser_is_named_though_no_winner_is():
    noise = stats.norm.ppf((np.arange(150) + 0.5) / 150, scale=16)
    result = rl.analyze(read(arms(a=58 + noise, b=47 + noise, c=56 + noise), randomized=True))
    assert result.losers == ["b"]
    assert "beats 'b' by +11.0" in str(result)
    assert "not told apart from 'c'" in str(result)


def test_lower_is_better_keeps_the_users_sign():
    table = arms(none=np.arange(500) < 125, tutor=np.arange(500) < 50)
    log = read(table, randomized=True, minimize=True)
    result, scored = rl.analyze(log, control="none"), rl.evaluate(log, "tutor", against="none")
    assert (result.best_action, result.policy.decide().action) == ("tutor", "tutor")
    assert (result.actions["tutor"].value, scored.value) == pytest.approx((0.1, 0.1))
    assert -0.2 < result.against_control["tutor"].low < -0.15 < scored.lift.high < -0.1
    assert scored.relative_lift.value == pytest.approx(-0.6)
    assert "The policy beats" in str(scored)
    assert "beats 'none' by +15.0 points" in str(rl.analyze(log))


@pytest.mark.parametrize("guaranteed", [False, True])
@pytest.mark.parametrize("size", [1, 37.5])
def test_adding_a_constant_moves_no_lift_and_no_width(guaranteed, size):
    table = made(4000).with_columns(pl.col("reward") * size ** pl.col("noise"))
    found = []
    for shift in (0, -0.01, 1e4):
        log = read(table.with_columns(pl.col("reward") + shift), context=["age", "device"])
        result = rl.analyze(log, guaranteed=guaranteed)
        scored = rl.evaluate(log, "b", guaranteed=guaranteed)
        levels = np.array([*result.actions["a"], scored.low, scored.high]) - shift
        found.append([*result.lift, *scored.lift, *levels])
    assert found[1] == pytest.approx(found[0], rel=1e-6)
    assert found[2] == pytest.approx(found[0], rel=1e-6)


@pytest.mark.parametrize("guaranteed", [False, True])
def test_rare_sales_beside_a_tiny_cost_are_never_cut(guaranteed):
    rng = np.random.default_rng(0)
    mailed = rng.random(200_000) < 0.9
    sales = (rng.random(200_000) < 0.001 + 0.002 * mailed) * rng.normal(60, 8, 200_000)
    table = pl.DataFrame(
        {"action": np.where(mailed, "mail", "none"), "reward": sales - mailed / 100}
    )
    result = rl.analyze(read(table, randomized=True), guaranteed=guaranteed)
    assert (result.best_action, result.capped) == ("mail", False)
    assert result.reward_range[1] >= sales.max() - 0.01
    assert guaranteed or result.verdict == "single_action"


def test_a_cost_decides_whom_to_mail_and_uplift_scores_each_customer():
    table = mailing()
    options = {"randomized": True, "context": ["interest", "region"], "margin": 0.5}
    result = rl.analyze(read(table, costs={"mail": 0.5}, **options), control="none")
    truth = table["interest"].to_numpy() - 0.5
    assert result.verdict == "personalize"
    assert np.mean(result.policy.probabilities(table)[:, 0] == (truth > 0)) > 0.9
    assert np.abs(result.uplift(table)[:, 0] - truth).mean() < 0.06
    assert not result.uplift(table)[:, 1].any()
    for share, lift in result.profit_curve.items():
        assert lift.low - 0.01 <= share * (1 - share) / 2 <= lift.high + 0.01


def test_a_cap_goes_to_those_who_gain_most():
    table = mailing()
    log = read(table, randomized=True, context=["interest", "region"])
    result = rl.analyze(log, max_share={"mail": 0.3})
    mailed = rl.load(result.policy.to_bytes()).probabilities(table)[:, 0]
    assert 0.295 < mailed.mean() <= 0.3 + 1e-9
    assert np.average(table["interest"], weights=mailed) > 0.82
    assert result.verdict == "personalize"
    assert result.lift.low < 0.3 * 2 * 0.35 < result.lift.high
    assert result.rule_policy.probabilities(table)[:, 0].mean() <= 0.3
    at_random = rl.analyze(read(table, randomized=True), max_share={"mail": 0.3})
    assert at_random.policy.probabilities([{}])[0] == pytest.approx([0.3, 0.7])
    assert not at_random.rule_is_exact
    saved = at_random.policy.to_bytes()
    assert {rl.load(saved).decide().action for _ in range(60)} == {"mail", "none"}
    barred = rl.analyze(log, max_share={"mail": 0})
    assert (barred.shares, barred.rule_is_exact) == ({"none": 1}, True)


def test_a_short_rule_fills_most_of_a_cap_where_all_would_gain():
    table = mailing(20_000)
    log = read(
        table.with_columns(pl.col("reward") + 50 * (pl.col("action") == "mail")),
        randomized=True,
        context=["interest", "region"],
    )
    mailed = rl.analyze(log, max_share={"mail": 0.3}).rule_policy.probabilities(table)[:, 0]
    assert 0.22 < mailed.mean() <= 0.3
    assert np.average(table["interest"], weights=mailed) > 0.75


def test_two_caps_hold_at_once():
    table = made(8000, uniform=True)
    log = read(table, randomized=True, context=["age", "device", "noise"])
    shares = (
        rl.analyze(log, max_share={"a": 0.2, "b": 0.25}).policy.probabilities(table).mean(axis=0)
    )
    assert shares == pytest.approx([0.2, 0.25, 0.55], abs=0.002)


def test_segments_and_guardrails_on_the_command_line(tmp_path):
    mailing().write_csv(tmp_path / "log.csv")
    words = ["analyze", tmp_path / "log.csv", "--action", "action", "--reward", "reward"]
    words += ["--randomized", "--control", "none", "--out", tmp_path / "out"]
    found = regretless(*words, "--by", "interest", "--guardrails", "left,calls", "--json").json
    assert len(found["segments"]) == 5
    for lift, interest in zip(found["segments"].values(), np.arange(0.1, 1, 0.2), strict=True):
        assert lift["low"] < 2 * interest < lift["high"] < lift["low"] + 0.8
    assert 0 < found["guardrails"]["left"]["low"] < 0.02 < found["guardrails"]["left"]["high"]
    assert found["guardrails"]["calls"]["low"] < 0 < found["guardrails"]["calls"]["high"]
    for more, cause in [
        (["--by", "left"], "came after"),
        (["--by", "reward"], "outcome"),
        (["--guardrails", "region"], "region"),
        (["--max-share", "post=0.3"], "No row has"),
        (["--max-share", "mail=30"], "share"),
        (["--max-share", "mail=0.3", "--max-share", "none=0.3"], "Leave one action"),
    ]:
        ran = regretless(*words, *more)
        assert (ran.status, cause in ran.err) == (2, True), ran.err


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_earlier_measurement_adjusts_as_a_regression_does(seed):
    rng, rows = np.random.default_rng(seed), 2000
    before, treated = rng.lognormal(3, 1.4, rows), rng.integers(2, size=rows)
    after = 0.9 * before + treated + rng.normal(0, 6, rows)
    table = pl.DataFrame({"before": before, "action": treated, "reward": after})
    result = rl.analyze(read(table, randomized=True, context=["before"]), control="0")
    slopes, (squares,), *_ = np.linalg.lstsq(np.c_[treated, before, np.ones(rows)], after)
    margin = 1.96 * 2 * squares**0.5 / rows
    regression = slopes[0] + np.array([0, -margin, margin])
    assert result.against_control["1"] == pytest.approx(regression, abs=margin / 5)
