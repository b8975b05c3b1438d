"""Several outcomes, limits, and the files that an analysis hands to a campaign."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from command import regretless
from made_logs import read

import regretless as rl
from regretless.analysis.example import shop_test
from regretless.experiment.design import Experiment

ACTIONS = ["coupon", "mail", "none"]
WORTH, COSTS = {"sale": 40, "leave": -10}, {"mail": 0.05, "coupon": {"sale": 5}}
FLAGS = ["--action", "action", "--randomized", "--context", "interest", "--control", "none"]
FLAGS += ["--worth", "sale=40", "--worth", "leave=-10", "--cost", "mail=0.05"]
FLAGS += ["--cost", "coupon:sale=5"]


def rates(table):
    """Of sales and of leaving, each (rows, actions)."""
    interest = table["interest"].to_numpy()[:, None]
    return 0.1 + interest * [0.25, 0.08, 0], 0.02 + (0.5 + 0.4 * interest) * [0.1, 0.08, 0]


def promotion(rows, seed=0):
    rng = np.random.default_rng(seed)
    table, action = pl.DataFrame({"interest": rng.random(rows)}), rng.integers(3, size=rows)
    sale, leave = (1 * (rng.random(rows) < p[np.arange(rows), action]) for p in rates(table))
    return table.with_columns(action=np.array(ACTIONS)[action], sale=sale, leave=leave)


def log_of(table, **options):
    return rl.read_log(table, action="action", randomized=True, worth=WORTH, costs=COSTS, **options)


def test_the_gain_is_the_payoffs_and_each_outcome_has_its_own_effect():
    result = rl.analyze(log_of(promotion(20_000)), control="none")
    assert (result.best_action, result.policy.objective.costs) == ("coupon", COSTS)
    assert result.outcomes["sale"].low < 0.125 < result.outcomes["sale"].high
    assert result.outcomes["leave"].low < 0.07 < result.outcomes["leave"].high
    sale, leave = result.outcome_effects["sale"], result.outcome_effects["leave"]
    by_hand = 35 * sale.after - 40 * sale.before - 10 * leave.change.value
    assert result.gain.value == pytest.approx(by_hand)
    assert "5 per sale for 'coupon'" in str(result)


@pytest.mark.slow
def test_a_campaign_goes_on_from_an_analysis_and_a_new_worth_acts_at_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    promotion(6000).write_csv("log.csv")
    words = ["analyze", "log.csv", *FLAGS, "--max-share", "coupon=0.5", "--json"]
    files = regretless(*words).json
    caps = {"coupon": 0.5}
    learner, keen = rl.load(path := files["learner_file"]), [{"interest": 0.9}]
    assert (Experiment.of(learner).baseline, Experiment.of(learner).caps) == ("none", caps)
    assert Experiment.of(rl.load(files["policy_file"])).caps == caps
    assert regretless(*words).status == 0

    promotion(2000, 1).select("interest").write_csv("customers.csv")
    (100 * promotion(2000, 1).select("interest")).write_csv("percent.csv")
    for model in (path, files["policy_file"]):
        assert "'interest'" in regretless("decide", model, "percent.csv", "--out", "x.csv").err
    assert regretless("decide", path, "customers.csv", "--out", "batch.csv").status == 0
    batch = pl.read_csv("batch.csv")
    assert set(batch.filter("holdout")["action"]) == {"none"}
    batch.with_columns(sale=0, leave=0).write_csv("results.csv")
    ran = regretless("learn", path, "results.csv")
    assert ran.status == 0, ran.err
    assert "used in a campaign" in regretless(*words).err

    assert learner.probabilities(keen, ACTIONS)[0, 0] > 0.9
    learner.objective = replace(learner.objective, worth={"sale": 40, "leave": -400})
    assert learner.probabilities(keen, ACTIONS)[0, 2] > 0.9


@pytest.mark.parametrize("context", [[], pytest.param(["interest"], marks=pytest.mark.slow)])
@pytest.mark.parametrize("limit", ["budget", "at_most"])
def test_the_policy_and_the_rule_keep_a_limit_and_spend_it_well(limit, context):
    asked = {"budget": {"per_decision": 0.5}, "at_most": {"leave": 0.05}}[limit]
    result = rl.analyze(log_of(promotion(24_000), context=context), **{limit: asked})
    others = promotion(20_000, 1)
    sales, leaves = rates(others)
    costs = sales * [5, 0, 0] + [0, 0.05, 0]
    uses, (most,) = costs if limit == "budget" else leaves, asked.values()
    payoffs = 40 * sales - 10 * leaves - costs

    def most_gained(amount):
        """By the dual of the linear program."""
        gains, used = payoffs - payoffs[:, 2:], uses
        if not context:
            gains, used = gains.mean(axis=0)[None], uses.mean(axis=0)[None]
        prices = np.geomspace(0.01, 100, 200)
        return min((gains - price * used).max(axis=1).mean() + price * amount for price in prices)

    for policy in (result.policy, result.rule_policy):
        chances = rl.load(policy.to_bytes()).probabilities(others, ACTIONS)
        assert (chances * uses).sum(axis=1).mean() == pytest.approx(most, rel=0.1)
        gained = (chances * payoffs).sum(axis=1).mean() - payoffs[:, 2].mean()
        assert gained > 0.9 * most_gained((chances * uses).sum(axis=1).mean())
    (used,) = result.limits.values()
    assert used.low < most < used.high
    assert result.policy.objective.limits == tuple(result.limits)


@pytest.mark.slow
def test_outcomes_come_from_a_table_of_events_and_decide_keeps_the_limits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = promotion(12_000).with_columns(user=pl.int_range(12_000), at=pl.lit("2026-01-05"))
    table.select("user", "at", "action").write_csv("log.csv")
    events = table.unpivot(["sale", "leave"], index="user", variable_name="event")
    events.filter(value=1).with_columns(at=pl.lit("2026-01-07")).write_csv("events.csv")
    words = ["analyze", "log.csv", "--action", "action", "--randomized", "--unit", "user"]
    words += ["--time", "at", "--events", "events.csv", "--wait", "3d", "--as-of", "2026-02-01"]
    words += ["--worth", "sale=40", "--cost", "coupon:sale=5", "--control", "none", "--json"]
    table.select("interest").write_csv("customers.csv")
    sales, leaves = (rate.mean(axis=0) for rate in rates(table))
    for flag, limit, uses in [
        ("--budget=per_decision", 0.4, sales * [5, 0, 0]),
        ("--at-most=leave", 0.04, leaves),
    ]:
        answer = regretless(*words, f"{flag}={limit}").json
        ran = regretless("decide", answer["policy_file"], "customers.csv", "--out", f"{limit}.csv")
        assert ran.status == 0, ran.err
        given = pl.read_csv(f"{limit}.csv")["action"].replace_strict(ACTIONS, uses)
        assert given.mean() == pytest.approx(limit, rel=0.1)
        assert answer["gain"]["low"] > 0


def test_a_limit_that_cannot_be_met_gets_the_nearest_policy_and_says_so():
    log = rl.read_log(promotion(6000), action="action", reward="sale", randomized=True)
    result = rl.analyze(log, at_most={"leave": 0.001})
    assert result.shares == {"none": 1}
    assert "No policy was found that keeps it" in str(result)
    assert result.headline.endswith("the limit rules out; no policy keeps the limits")


def test_a_limit_that_does_not_bind_changes_no_figure():
    options = {"reward": "sale", "randomized": True, "margin": 40, "reward_range": (0, 1)}
    log = rl.read_log(promotion(3000), action="action", **options)
    plain, limited = rl.analyze(log), rl.analyze(log, at_most={"leave": 0.5})
    assert (limited.headline, limited.gain) == (plain.headline, pytest.approx(plain.gain, rel=0.01))


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"budget": {"per_day": 500}}, "cannot pace"),
        ({"budget": 0.3}, "must be a dict"),
        ({"at_most": {"laeve": 0.1}}, "laeve"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(asked, cause):
    with pytest.raises(rl.InputError, match=cause):
        rl.analyze(log_of(promotion(300)), **asked)


def test_the_short_rule_is_the_best_within_a_cap_and_has_its_own_gain():
    table = shop_test(30_000, seed=5).rename({"offer": "action", "bought": "reward"})
    log = read(table, randomized=True, context=["device", "basket"])
    result = rl.analyze(log, control="gift", max_share={"10% off": 0.25})
    chances = result.rule_policy.probabilities(table, ["10% off", "free shipping", "gift"])
    large, phone = table["basket"].to_numpy() >= 50, (table["device"] == "phone").to_numpy()
    suits = np.c_[~large & phone, large, ~large & ~phone]
    gain = 0.09 * ((chances * suits).sum(axis=1) - suits[:, 2]).mean()
    assert set(np.unique(chances)) == {0, 1}
    assert chances[:, 0].mean() <= 0.25
    assert gain > 0.9 * 0.09 * (0.25 + large.mean())
    assert result.rule_gain.low < gain < result.rule_gain.high


@pytest.mark.slow
def test_with_no_pattern_a_cap_is_filled_at_random():
    at_random = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        mailed = rng.random(8000) < 0.5
        table = pl.DataFrame(rng.random((8000, 2)), ["x", "y"]).with_columns(
            action=np.where(mailed, "mail", "none"), reward=rng.random(8000) < 0.1 + 0.06 * mailed
        )
        result = rl.analyze(read(table, randomized=True, context=[*"xy"]), max_share={"mail": 0.2})
        assert result.rule_policy.probabilities(table)[:, 0].mean() > 0.19
        at_random += result.rule.words == ["Give mail to a random 20%, and none to the rest"]
    assert at_random >= 7
