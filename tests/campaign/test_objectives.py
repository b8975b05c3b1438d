"""A campaign's worth, costs, margin and direction."""

import numpy as np
import polars as pl
import pytest
from command import regretless

import regretless as rl
from regretless.logs.terms import read_terms

ACTIONS = ["none", "coupon", "a:b"]


@pytest.fixture(autouse=True)
def customers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"kind": ["x"] * 200}).write_csv("customers.csv")


def decide(*more):
    return regretless("decide", "m.rgl", "customers.csv", "--out", "out.csv", "--replace", *more)


def trained(learner):
    """A coupon doubles the sales."""
    decisions = learner.decide_many([{"kind": "x"}] * 3000)
    rates = np.where(np.array(decisions.action) == "coupon", 0.4, 0.2)
    sales = 1.0 * (np.random.default_rng(0).random(3000) < rates)
    learner.learn_many(decisions, {"sale": sales} if learner.objective.worth else sales)
    learner.save("m.rgl")


def test_a_changed_worth_or_cost_acts_at_once_and_each_row_records_its_own():
    trained(rl.Bandit(ACTIONS, worth={"sale": 40}, seed=0))
    for flags, is_best, gain in [
        (["--cost", "coupon:sale=5", "--cost", "a:b=9"], True, 35),
        (["--worth", "sale=6"], False, 1),
        ([], False, 1),
        (["--cost", "coupon:sale=0.5"], True, 5.5),
    ]:
        assert decide(*flags).status == 0
        assigned = pl.read_csv("out.csv")
        assert ((assigned["action"] == "coupon").mean() > 0.5) == is_best
        terms = dict(assigned.select("action", "payoff_terms").iter_rows())
        for action, text in terms.items():
            gains, costs = read_terms(text, action).terms([action])
            assert costs.item() == 9 * (action == "a:b")
            assert action != "coupon" or gains.item() == gain


def test_a_plain_objective_adds_no_column():
    assert decide("--actions", "a,b").status == 0
    assert pl.read_csv("out.csv").columns[1:] == ["action", "probability", "decision_id", "holdout"]


@pytest.mark.parametrize(
    ("learner", "flags", "cause"),
    [
        (rl.Bandit(ACTIONS), ["--minimize"], "higher rewards as better"),
        (rl.Bandit(ACTIONS, worth={"sale": 1}), ["--worth", "sales=2"], "To add 'sales' as well"),
        (rl.Bandit(ACTIONS), ["--cost", "cupon:sale=2"], "'cupon' is not among"),
        (rl.LinUCB(ACTIONS), ["--margin", "2"], "margin of 1"),
        (rl.LinUCB(ACTIONS), ["--cost", "coupon=2"], "give --cost to learn"),
    ],
)
def test_what_contradicts_a_trained_model_is_refused(learner, flags, cause):
    trained(learner)
    ran = decide(*flags)
    assert (ran.status, cause in ran.err) == (2, True), ran.err
    assert rl.load("m.rgl").objective == learner.objective
