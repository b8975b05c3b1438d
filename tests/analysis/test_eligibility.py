"""What was not on offer to some rows is not given to their like later."""

import sqlite3

import numpy as np
import polars as pl
import pytest
from command import regretless
from made_logs import read

import regretless as rl

ACTIONS = ["card", "tips", "none"]


def bank(tips, rows=4000):
    """The card is best, and only for the verified. `tips` gives that action's rate."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(rows, 3)), [*"xyz"])
    verified = rng.random(rows) < 0.6
    action = rng.integers(1 - verified, 3)
    rates = np.choose(action, [0.8, tips(table.to_numpy()), 0.3])
    return table.with_columns(
        status=np.where(verified, "verified", "unchecked"),
        action=np.array(ACTIONS)[action],
        p=1 / (2 + verified),
        reward=rng.random(rows) < rates,
    )


@pytest.mark.parametrize("options", [{}, {"randomized": True, "strata": "status"}])
def test_the_policy_and_its_sql_know_who_was_eligible(options):
    table = bank(lambda _: 0.5)
    result = rl.analyze(read(table, **options))
    assert result.headline == "Use card where it is on offer"
    assert result.leads["tips"].low < 0.3 < result.leads["tips"].high
    statuses, expected = ["verified", "unchecked", "new", None], ["card", "tips", "tips", "tips"]
    policy = rl.load(result.policy.to_bytes())
    assert policy.decide_many(pl.DataFrame({"status": statuses})).action == expected
    database = sqlite3.connect(":memory:")
    query = f"SELECT {result.rule.sql} FROM (SELECT ? AS status)"
    assert [database.execute(query, [each]).fetchone()[0] for each in statuses] == expected
    database.close()
    assert rl.evaluate(read(table, **options), policy).value == pytest.approx(0.68, abs=0.03)


@pytest.mark.parametrize("caps", [{}, pytest.param({"card": 0.3}, marks=pytest.mark.slow)])
def test_a_model_and_its_short_rule_know_it_too(caps):
    table = bank(lambda x: 0.6 * (x.sum(axis=1) > 0))
    result = rl.analyze(read(table, context=[*"xyz"]), max_share=caps)
    assert result.policy_kind == "flexible"
    verified = (table["status"] == "verified").to_numpy()
    for policy in (result.policy, result.rule_policy):
        cards = rl.load(policy.to_bytes()).probabilities(table, ACTIONS)[:, 0]
        assert cards[~verified].max() == 0
        assert cards.mean() == pytest.approx(caps.get("card", 0.6), abs=0.03)


def test_a_cap_is_a_share_of_all_rows_and_not_of_the_eligible():
    result = rl.analyze(read(bank(lambda _: 0.5)), max_share={"card": 0.3})
    assert result.verdict == "single_action"
    assert result.shares["card"] == pytest.approx(0.3, abs=0.005)


def test_decide_asks_for_the_column_that_listed_the_offer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lists = {"verified": "card,tips,none", "unchecked": "tips,none"}
    table = bank(lambda _: 0.5, 1000).with_columns(may=pl.col("status").replace(lists))
    rl.write_analysis(rl.analyze(read(table, offered="may")), ".")
    table.select("x").write_csv("without.csv")
    assert "'may'" in regretless("decide", "policy.rgl", "without.csv", "--out", "out.csv").err
    table.select("status", "may").write_csv("with.csv")
    assert regretless("decide", "policy.rgl", "with.csv", "--out", "out.csv").status == 0
    pairs = set(pl.read_csv("out.csv").select("status", "action").rows())
    assert pairs == {("verified", "card"), ("unchecked", "tips")}


def test_no_rule_is_made_on_the_phases_of_a_test():
    table = bank(lambda _: 0.5).with_columns(phase=1 + (pl.col("status") == "verified"))
    result = rl.analyze(read(table.drop("status"), strata="phase", context=["phase"]))
    assert result.rule.words == ["Give card where it is on offer, and otherwise tips"]
