"""Holdouts, units, costs and caps."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command import regretless

import regretless as rl
from regretless.core.actions import read_offer
from regretless.core.frames import read_contexts
from regretless.experiment.batches import BatchAssigner
from regretless.experiment.design import Experiment

CREATE = ["--actions", "none,mail"]
GAINS = {"keen": 0.3, "mild": 0.12, "deaf": 0.0}  # of a mail, over a rate of 0.1


@pytest.fixture(autouse=True)
def customers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kinds = np.random.default_rng(0).choice(list(GAINS), 6000)
    table = pl.DataFrame({"customer": np.arange(6000), "kind": kinds})
    table.write_csv("customers.csv")
    return table


def decide(*more, table="customers.csv", model="m.rgl"):
    ran = regretless("decide", model, table, "--out", "out.csv", "--replace", *more)
    assert ran.status == 0, ran.err
    return pl.read_csv("out.csv")


def teach(assigned, *more):
    rate = 0.1 + assigned["kind"].replace_strict(GAINS) * (assigned["action"] == "mail")
    bought = np.random.default_rng(1).random(len(assigned)) < rate.to_numpy()
    assigned.with_columns(bought=bought).write_csv("results.csv")
    ran = regretless("learn", "m.rgl", "results.csv", "--reward", "bought", *more)
    assert ran.status == 0, ran.err


def mailed(assigned):
    own = assigned.filter(~pl.col("holdout"))
    return dict(own.group_by("kind").agg((pl.col("action") == "mail").mean()).iter_rows())


@pytest.mark.parametrize(
    ("options", "share", "of_none"),
    [
        ([], 0.05, 0.5),
        (["--baseline", "none"], 0.1, 0.55),
        (["--baseline", "none", "--holdout", "0.3"], 0.3, 0.65),
        (["--holdout", "0"], 0.0, 0.5),
    ],
)
def test_a_new_campaign_holds_out_a_share_and_remembers_it(options, share, of_none):
    for assigned in (decide(*CREATE, "--context", "kind", *options), decide()):
        assert assigned["holdout"].mean() == pytest.approx(share, rel=0.3)
        expected = np.where(assigned["action"] == "none", of_none, 1 - of_none)
        np.testing.assert_allclose(assigned["probability"], expected)
        held = set(assigned.filter("holdout")["action"])
        assert held == ({"none"} if of_none > 0.5 else {"none", "mail"} if share else set())


def test_a_unit_keeps_its_group_across_batches_and_has_one_action_in_each(customers):
    first = decide(*CREATE, "--unit", "customer", "--baseline", "none")
    assert rl.load("m.rgl").notes.columns == ["kind"]
    teach(first)
    again = pl.concat([customers.tail(4000), customers.reverse()]).cast({"customer": pl.Float64})
    again.write_parquet("again.parquet")
    second = decide(table="again.parquet")
    assert second.select("customer", "action", "probability", "holdout").n_unique() == 6000
    assert second["decision_id"].n_unique() == 10_000
    assert set(second.filter("holdout")["customer"]) == set(first.filter("holdout")["customer"])
    other = decide(*CREATE, "--unit", "customer", "--baseline", "none", model="other.rgl")
    assert (other["holdout"] & first["holdout"]).mean() < 0.03


def test_a_context_that_earlier_batches_changed_is_still_learned_from(customers):
    customers.with_columns(mails=0).write_csv("customers.csv")
    first = decide(*CREATE, "--unit", "customer", "--baseline", "none", "--holdout", "0.3")
    customers.with_columns(mails=3 * (~first["holdout"]).cast(int)).write_csv("customers.csv")
    teach(decide())


def test_a_cap_goes_to_those_who_gain_most():
    rl.LinTS(["none", "mail"]).save("m.rgl")
    first = decide("--context", "kind", "--baseline", "none", "--max-share", "mail=0.3")
    teach(first)
    second = decide()
    for assigned in (first, second):
        assert 1790 <= (assigned["action"] == "mail").sum() <= 1800
    assert mailed(second)["keen"] > 0.85
    assert mailed(second)["deaf"] < 0.03
    assert (decide("--max-share", "mail=1")["action"] == "mail").mean() > 0.55


@pytest.mark.parametrize("learner", [rl.Bandit, rl.EpsilonGreedy, rl.PerContext])
def test_a_cap_holds_before_anything_is_learned(learner):
    learner(["none", "mail"]).save("m.rgl")
    first = decide("--context", "kind", "--baseline", "none", "--max-share", "mail=0.2")
    sent = first.filter(pl.col("action") == "mail")
    assert 1190 <= len(sent) <= 1200
    assert sent["probability"].to_numpy() == pytest.approx(0.2, abs=0.001)
    teach(first)
    assert 0 < (decide()["action"] == "mail").sum() <= 1200


def test_a_row_gets_only_what_it_is_offered(customers):
    may = pl.when(pl.col("kind") == "keen").then(pl.lit("none|call")).otherwise(pl.lit("mail|none"))
    customers.with_columns(may=may).write_csv("customers.csv")
    more = ["--actions", "none,mail,call", "--offered", "may", "--unit", "customer"]
    first = decide(*more, "--max-share", "mail=0.1")
    assert rl.load("m.rgl").notes.columns == ["kind"]
    keen = first.filter(pl.col("kind") == "keen")
    assert keen["probability"].to_numpy() == pytest.approx(0.5)
    teach(first)
    for assigned in (first, decide()):
        assert all(action in may for action, may in assigned.select("action", "may").iter_rows())
        assert 300 < (assigned["action"] == "mail").sum() <= 600
    customers.with_columns(may=pl.lit("none|male")).write_csv("customers.csv")
    assert "'male' is not" in regretless("decide", "m.rgl", "customers.csv", "--out", "x.csv").err


class Leaning(rl.Policy):
    def _probabilities(self, contexts, offer):
        odds = contexts.cells[:, :1] ** np.arange(4)
        return odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("baseline", "by_unit"), [(None, False), ("d", False), ("a", True)])
def test_draws_follow_the_logged_probabilities_and_never_pass_a_cap(baseline, by_unit):
    draws, rows = 600, 60
    caps, policy = {"c": 0.25, "d": 0.4}, Leaning(list("abcd"))
    experiment = Experiment(0, baseline and rl.Always(baseline), 0.0 if by_unit else 0.2, caps)
    assigner = BatchAssigner(experiment, policy, read_offer(policy.actions), 0.0)
    contexts = read_contexts([{"x": x} for x in np.linspace(0.5, 4, rows)])
    units = [str(row % 45) for row in range(rows)] if by_unit else None
    counts, logged, held = np.zeros((rows, 4)), np.zeros((rows, 4)), np.zeros((rows, 4))
    for _ in range(draws):
        actions, probabilities, is_held = assigner.assign(lambda _: [contexts], rows, units)
        assert (actions == 2).sum() <= 15
        assert (actions == 3).sum() <= 24
        at = np.arange(rows), actions
        assert np.all((logged[at] == 0) | np.isclose(logged[at], probabilities))
        counts[at], logged[at], held[at] = counts[at] + 1, probabilities, held[at] + is_held
    seen = (logged > 0.01) & (logged < 0.99)
    errors = (counts - draws * logged)[seen] / np.sqrt(draws * logged * (1 - logged))[seen]
    assert np.abs(errors).max() < 4.5
    assert errors.std() < 1.25
    np.testing.assert_allclose(logged.sum(axis=1), 1, atol=0.02)
    np.testing.assert_allclose(held.sum(axis=1) / draws, experiment.holdout, atol=0.07)
    if not by_unit:
        gets = [0.25] * 4 if baseline is None else [action == baseline for action in "abcd"]
        np.testing.assert_allclose(held.sum(axis=0) / held.sum(), gets, atol=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--baseline", "nothing"], "baseline 'nothing' is not among"),
        (["--holdout", "10"], "from 0 to 1"),
        (["--max-share", "male=0.3"], "'male' is not among"),
        (["--max-share", "mail=30"], "from 0 to 1"),
        (["--max-share", "mail=0.5", "--max-share", "none=0.5"], "Leave one without"),
        (["--max-share", "mail=0.05", "--baseline", "mail"], "holdout alone"),
        (["--unit", "household"], "no column is named 'household'"),
    ],
)
def test_options_that_cannot_be_met_are_refused_and_nothing_is_written(options, cause):
    ran = regretless("decide", "m.rgl", "customers.csv", "--out", "out.csv", *CREATE, *options)
    assert (ran.status, cause in ran.err) == (2, True), ran.err
    assert [path.name for path in Path().iterdir()] == ["customers.csv"]
