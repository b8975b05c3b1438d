"""A campaign's budget and guardrails."""

import numpy as np
import polars as pl
import pytest
from command import regretless

SALES = {"keen": (0.1, 0.5), "mild": (0.1, 0.2), "sure": (0.6, 0.65)}  # with no coupon, and one
CREATE = ["--actions", "none,coupon", "--baseline", "none", "--worth", "sale=40"]


@pytest.fixture(autouse=True)
def customers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kinds = np.random.default_rng(0).choice(list(SALES), 9000)
    pl.DataFrame({"kind": kinds}).write_csv("customers.csv")


def decide(*more):
    return regretless("decide", "m.rgl", "customers.csv", "--out", "out.csv", "--replace", *more)


def play(seed, *more):
    """One batch, decided and learned. A coupon makes a tenth of the keen leave."""
    ran = decide(*more)
    assert ran.status == 0, ran.err
    rows, rng = pl.read_csv("out.csv"), np.random.default_rng(seed)
    rows = rows.with_columns(coupon=pl.col("action") == "coupon")
    rates = [SALES[kind][coupon] for kind, coupon in rows.select("kind", "coupon").iter_rows()]
    leaves = 0.1 * (rows["coupon"] & (rows["kind"] == "keen")).to_numpy() + 0.001
    rows = rows.with_columns(sale=rng.random(9000) < rates, leave=rng.random(9000) < leaves)
    rows.write_csv("results.csv")
    ran = regretless("learn", "m.rgl", "results.csv")
    assert ran.status == 0, ran.err
    return rows


@pytest.mark.slow
def test_a_budget_on_redeemed_coupons_goes_where_it_earns_most():
    limited = [*CREATE, "--cost", "coupon:sale=5", "--budget", "per_decision=0.4"]
    batches = [play(seed, *limited) for seed in range(4)]
    spent = [5 * (rows["coupon"] & rows["sale"]).mean() for rows in batches]
    assert spent[0] < 0.4
    assert np.mean(spent[1:]) == pytest.approx(0.4, rel=0.08)
    assert (batches[-1].filter("coupon")["kind"] == "keen").mean() > 0.9
    (limit,) = decide("--json").json["limits"]
    assert limit["price"] == pytest.approx((35 * 0.5 - 40 * 0.1) / (5 * 0.5), rel=0.15)
    assert decide("--budget", "per_decision=inf", "--json").json["actions"]["coupon"] > 5000


@pytest.mark.slow
def test_a_guardrail_holds_with_a_cap():
    play(0, *CREATE, "--worth", "leave=0")
    rows = pl.concat(
        play(s, "--at-most", "leave=0.01", "--max-share", "coupon=0.4") for s in (1, 2)
    )
    assert rows["leave"].mean() == pytest.approx(0.01, rel=0.2)
    assert 0.39 < rows["coupon"].mean() <= 0.4
    assert "No policy can meet that" in " ".join(decide("--at-most", "leave=0.0001").out.split())


def test_an_outcome_may_have_a_guardrail_and_no_worth():
    assert len(play(0, *CREATE, "--at-most", "leave=0.01")) == 9000
    assert regretless("report", "results.csv", "--json").json["outcomes"]["leave"]["low"] > 0


def test_the_batches_of_a_day_share_its_budget(monkeypatch):
    def decide_on(day, *more):
        name = f"2027010{day}-090000-0000000000"
        monkeypatch.setattr("regretless.campaign.deciding.new_batch", lambda: name)
        return decide(*more, "--json")

    first = decide_on(1, *CREATE, "--cost", "coupon=2", "--budget", "per_day=2000").json
    assert first["actions"]["coupon"] == pytest.approx(1000, rel=0.03)
    assert first["limits"][0]["used"] == 2 * first["actions"]["coupon"]
    assert decide_on(1, "--budget", "per_day=1900").json["actions"] == {"none": 9000}
    assert decide_on(2).json["actions"]["coupon"] == pytest.approx(950, rel=0.03)
    assert "would cost at least" in decide_on(3, "--baseline", "", "--holdout", "0.5").err
