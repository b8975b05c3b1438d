from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command import regretless
from scipy import stats

import regretless as rl
from regretless.campaign.decision_ids import write_ids
from regretless.logs.terms import terms_by_action


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def batch(number, rows=5000, share=0.1, rate=0.1, gain=0.05, units=None):
    rng = np.random.default_rng(number)
    held = rng.random(rows) < share if units is None else units % 10 == 0
    return pl.DataFrame(
        {
            "action": np.where(held, "none", "<b>mail"),
            "decision_id": write_ids(f"202601{number:02}-090000-0000000000", 0, rows, units),
            "holdout": held,
            "bought": 1 * (rng.random(rows) < rate + gain * ~held),
        }
    )


def report(*tables, more=()):
    for number, table in enumerate(tables):
        table.write_csv(f"{number}.csv")
    names = [f"{number}.csv" for number in range(len(tables))]
    return regretless("report", *names, "--reward", "bought", *more)


def width(estimate):
    return estimate["high"] - estimate["low"]


def test_the_gain_is_the_two_group_one_in_total_and_by_batch():
    batches = [batch(number) for number in range(1, 7)]
    found = report(*batches[::-1], batches[0].head(50), more=["--json"]).json
    assert [each["rows"] for each in found["batches"]] == [5000] * 6
    assert found["rows"] == 30_000
    for each, rows in zip([*found["batches"], found], [*batches, pl.concat(batches)], strict=True):
        treated, held = (rows.filter(holdout=group)["bought"] for group in (False, True))
        low, high = stats.ttest_ind(treated, held, equal_var=False).confidence_interval()
        assert width(each["lift"]) == pytest.approx(high - low, rel=0.03)
        assert each["lift"]["value"] == pytest.approx(treated.mean() - held.mean(), abs=5e-4)
        assert each["total"]["low"] == pytest.approx(each["lift"]["low"] * len(treated))
    assert "did better than its holdout" in report(*batches).out
    assert "did better than its holdout" in Path("campaign-report.html").read_text()
    assert "did worse" in report(*batches, more=["--minimize"]).out


def test_costs_and_a_margin_turn_the_gain_into_profit():
    plain = report(batch(1), more=["--json"]).json["lift"]["value"]
    found = report(batch(1), more=["--margin", "20", "--cost", "<b>mail=3", "--json"]).json
    assert found["lift"]["value"] == pytest.approx(20 * plain - 3)


def test_a_season_and_a_changed_holdout_do_not_pass_for_a_gain():
    quiet, busy = batch(1, share=0.5, gain=0), batch(2, share=0.05, rate=0.5, gain=0)
    found = report(quiet, busy, batch(3, share=0, rate=0.9), more=["--json"]).json
    assert found["lift"]["low"] < 0 < found["lift"]["high"] < 0.1
    assert found["batches"][2]["lift"] is None
    assert "leave out 5,000 rows" in found["notes"][-1]


def test_many_small_batches_are_pooled():
    batches = pl.concat([batch(number, rows=30, gain=0.3) for number in range(1, 32)])
    found = report(batches, more=["--json"]).json
    assert found["rows_compared"] == 930
    assert 0.1 < found["lift"]["low"] < 0.3 < found["lift"]["high"]


def test_a_unit_s_rows_are_one_observation_with_no_option():
    same = batch(1, units=np.arange(5000))
    later = [same.with_columns(batch(n, units=np.arange(5000))["decision_id"]) for n in (2, 3, 4)]
    once, repeated = report(same, more=["--json"]).json, report(same, *later, more=["--json"]).json
    assert width(repeated["lift"]) == pytest.approx(width(once["lift"]), rel=0.01)


def test_results_that_cannot_be_compared_are_refused():
    rows = batch(1, rows=200)
    blank = pl.when(pl.col("bought") == 1).then(1)
    damaged = pl.col("decision_id").str.replace("-7$", "")
    runs = {
        "No row of the results is in the holdout": report(batch(1, share=0)),
        "no column is named 'holdout'": report(rows.drop("holdout")),
        "Every reward is 0": report(rows.with_columns(bought=0)),
        "--missing-reward 0": report(rows.with_columns(bought=blank)),
        "twice": report(rows, rows.with_columns(bought=1)),
        "row 7 has the decision_id": report(rows.with_columns(damaged)),
        "cost is given for 'male'": report(rows, more=["--cost", "male=1"]),
        "end in .html": report(rows, more=["--out", "0.csv"]),
    }
    for cause, ran in runs.items():
        assert (ran.status, cause in ran.err) == (2, True), ran.err
    filled = report(rows.with_columns(bought=blank), more=["--missing-reward", "0", "--json"])
    assert filled.json["lift"] == report(rows, more=["--json"]).json["lift"]


def priced(table, objective):
    actions = ["none", "<b>mail"]
    terms = dict(zip(actions, terms_by_action(objective, actions), strict=True))
    return table.with_columns(payoff_terms=pl.col("action").replace(terms))


def test_each_batch_is_net_of_the_costs_that_it_was_decided_under():
    batches = [batch(number) for number in (1, 2, 3)]
    gross = [each["lift"]["value"] for each in report(*batches, more=["--json"]).json["batches"]]
    aims = (rl.Objective(costs={"<b>mail": cost}, margin=20, minimize=True) for cost in (1, 3))
    tables = batches[0], *map(priced, batches[1:], aims)

    def lifts(*more):
        return [b["lift"]["value"] for b in report(*tables, more=[*more, "--json"]).json["batches"]]

    assert lifts() == pytest.approx(20 * np.array(gross) + [0, 1, 3])
    assert lifts("--margin", "20", "--cost", "<b>mail=2") == pytest.approx(20 * np.array(gross) + 2)
    assert "did worse" in report(*tables).out
    assert "contradicts" in report(*tables, more=["--margin", "5"]).err


def test_named_outcomes_need_no_option():
    rows = batch(1).with_columns(left=1 * (pl.int_range(pl.len()) % 50 == 0))
    worth = {"bought": {"none": 40, "<b>mail": 36}, "left": -10}
    objective = rl.Objective(worth, {"<b>mail": {"per_decision": 0.1, "bought": 5}})
    priced(rows, objective).write_csv("results.csv")
    found = regretless("report", "results.csv", "--json").json
    mailed, held = (rows.filter(holdout=group).mean().row(0, named=True) for group in (False, True))
    expected = (
        31 * mailed["bought"] - 0.1 - 40 * held["bought"] - 10 * (mailed["left"] - held["left"])
    )
    assert found["lift"]["value"] == pytest.approx(expected)
    assert found["outcomes"]["bought"]["value"] == pytest.approx(mailed["bought"] - held["bought"])
    priced(rows, objective).rename(str.upper).write_csv("results.csv")
    assert regretless("report", "results.csv", "--json").json == found
    assert "Omit --reward" in regretless("report", "results.csv", "--reward", "bought").err
    priced(rows, objective).drop("left").write_csv("results.csv")
    assert "'left'" in regretless("report", "results.csv").err

    rows.write_csv("results.csv")
    flags = "--worth", "bought=40", "--worth", "left=-10", "--cost", "<b>mail:bought=9.0"
    stated = regretless("report", "results.csv", *flags, "--json").json
    assert stated["lift"]["value"] == pytest.approx(expected + 0.1)


def test_batches_of_one_minute_are_told_apart():
    again = batch(2).with_columns(pl.col("decision_id").str.replace("0102-090000", "0101-090030"))
    out = " ".join(report(batch(1), again).out.split())
    assert ("09:00 (1)" in out, "09:00 (2)" in out) == (True, True)
