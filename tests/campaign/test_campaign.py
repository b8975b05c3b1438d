from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command import regretless
from made_logs import exported, made, means

import regretless as rl
from regretless.campaign.model import ModelFile
from regretless.tables import read_table

ACTIONS = ["-10%", "01", "=gift"]
CREATE = ["--actions", ",".join(ACTIONS)]


@pytest.fixture(autouse=True)
def customers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made(3000).select("age", "device", "noise").write_csv("customers.csv")


def play_round(*more):
    """Returns the mean of the true rewards of the actions assigned."""
    ran = regretless("decide", "shop.rgl", "customers.csv", "--out", "assigned.csv", *more)
    assert ran.status == 0, ran.err
    table = read_table("assigned.csv", text=["action"])
    truth = means(table)[np.arange(len(table)), [ACTIONS.index(a) for a in table["action"]]]
    bought = np.random.default_rng(0).random(len(table)) < truth
    saved = pl.read_csv("assigned.csv", infer_schema=False)
    saved.with_columns(bought=1 * bought, spend=9.5 * bought).write_csv("results.csv")
    return truth.mean()


def learn(name="results.csv", *more):
    return regretless("learn", "shop.rgl", name, "--reward", "bought", *more)


def test_a_campaign_learns_from_one_round_to_the_next():
    first = play_round(*CREATE)
    assert ",'-10%," in Path("assigned.csv").read_text()
    found = learn("results.csv", "--json").json
    assert (found["rows"], found["context"], found["notes"]) == (
        3000,
        ["age", "device", "noise"],
        [],
    )
    assert play_round() > first + 0.07
    assert learn().status == 0
    assert rl.load("shop.rgl").actions == ACTIONS


def test_each_batch_gets_fresh_draws():
    play_round(*CREATE)
    first = pl.read_csv("assigned.csv")["action"]
    play_round()
    assert (pl.read_csv("assigned.csv")["action"] == first).mean() < 0.5


def test_results_are_learned_once_however_they_are_saved():
    play_round(*CREATE)
    assert learn().status == 0
    before, results = Path("shop.rgl").read_bytes(), read_table("results.csv", text=["action"])
    results.sort("bought").write_parquet("sorted.parquet")
    pl.concat([results, results.head(100)]).write_parquet("longer.parquet")
    results.with_columns(bought=1).write_parquet("updated.parquet")
    pl.concat([results.head(9), results.reverse(), results.head(5)]).write_parquet("inside.parquet")
    for name in ["results.csv", *map(str, Path().glob("*.parquet"))]:
        ran = learn(name)
        assert (ran.status, "already learned" in ran.err) == (2, True), name
    assert Path("shop.rgl").read_bytes() == before
    assert learn("results.csv", "--again").status == 0


def test_a_settled_model_learns_from_a_new_round_of_the_same_decisions():
    rl.Bandit(ACTIONS).save("shop.rgl")
    table = made(300).select("age", "device", probability=0.9999)
    table = table.with_columns(action=pl.col("device").replace(["phone", "laptop"], ACTIONS[:2]))
    for seed in range(2):
        bought = np.random.default_rng(seed).random(300) < 0.3
        table.with_columns(bought=bought).write_parquet("results.parquet")
        assert learn("results.parquet").status == 0
    assert "already learned" in learn("results.parquet").err


def test_a_failed_run_changes_no_file():
    play_round(*CREATE)
    with Path("results.csv").open("a") as results:
        results.write("30,phone,0.5,01,0,1,0\n")
    Path("other.csv").write_text("age,noise\n1,2\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    runs = {
        "row 3,001": learn(),
        "no model file": regretless("decide", "typo.rgl", "customers.csv", "--out", "x.csv"),
        "'device'": regretless("decide", "shop.rgl", "other.csv", "--out", "assigned.csv"),
        "overwrite": regretless("decide", "shop.rgl", "other.csv", "--out", "other.csv"),
        "already has": regretless("decide", "new.rgl", "results.csv", "--out", "x.csv", *CREATE),
    }
    for cause, ran in runs.items():
        assert (ran.status, cause in ran.err) == (2, True), ran.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_model_changed_by_another_run_is_not_overwritten():
    rl.Bandit(ACTIONS).save("shop.rgl")
    slow = ModelFile.open("shop.rgl", None)
    rl.Bandit(["newer"]).save("shop.rgl")
    with pytest.raises(rl.InputError, match="changed during this run"):
        slow.save()
    assert rl.load("shop.rgl").actions == ["newer"]


def test_the_input_s_cells_are_copied_as_written_and_formulas_stay_text():
    Path("in.csv").write_text("id,balance,note,day\n007,-1.50,=cmd(),01/02/2024\n8,NA,ok,\n")
    more = ["--actions", "x", "--context", "balance"]
    assert regretless("decide", "m.rgl", "in.csv", "--out", "out.csv", *more).status == 0
    assert Path("out.csv").read_text().splitlines() == [
        "id,balance,note,day,action,probability",
        "007,-1.50,'=cmd(),01/02/2024,x,1.0",
        "8,NA,ok,,x,1.0",
    ]


def test_a_fixed_policy_decides_but_does_not_learn():
    rl.Always("01").save("shop.rgl")
    assert play_round() == pytest.approx(0.3, abs=0.02)
    assert "fixed policy" in learn().err


def test_an_export_starts_a_model():
    exported(400).write_parquet("export.parquet")
    assert regretless("learn", "new.rgl", "export.parquet", "--actions", "1,2,3").status == 0
    assert rl.load("new.rgl").probabilities({"user": {"tier": "gold"}}).argmax() == 2


def test_parquet_contexts_are_decided_and_never_overwritten():
    Path("parts").mkdir()
    pl.read_csv("customers.csv").write_parquet("parts/one.parquet")
    ran = regretless("decide", "shop.rgl", "parts", "--out", "assigned.csv", *CREATE)
    assert (ran.status, len(read_table("assigned.csv"))) == (0, 3000), ran.err
    ran = regretless("decide", "shop.rgl", "parts", "--out", "parts/one.parquet")
    assert (ran.status, "overwrite" in ran.err) == (2, True)


@pytest.mark.parametrize("saved", ["Ko\u0308ln", "K\u00f6ln"])
def test_a_rule_finds_its_category_however_the_accent_is_stored(saved):
    rng = np.random.default_rng(0)
    first, offer = rng.random(400) < 0.3, rng.choice(["a", "b"], 400)
    city = np.where(first, "Ko\u0308ln", "Bonn")
    pl.DataFrame({"city": city, "action": offer, "reward": first == (offer == "a")}).write_csv("l")
    log = rl.read_log("l", action="action", reward="reward", randomized=True, context=["city"])
    rl.analyze(log).policy.save("rule.rgl")
    pl.DataFrame({"city": [saved, "Bonn"]}).write_csv("customers.csv")
    assert regretless("decide", "rule.rgl", "customers.csv", "--out", "out.csv").status == 0
    assert pl.read_csv("out.csv").select("city", "action").rows() == [(saved, "a"), ("Bonn", "b")]


def test_learn_asks_only_for_the_column_that_it_lacks():
    play_round(*CREATE)
    asked = regretless("learn", "shop.rgl", "results.csv").err
    assert "--reward" in asked
    assert "--action" not in asked


def test_learn_finds_the_columns_of_decide_in_any_case():
    play_round(*CREATE)
    pl.read_csv("results.csv", infer_schema=False).rename(str.title).write_csv("results.csv")
    assert learn("results.csv", "--json").json["rows"] == 3000


def test_dates_that_a_spreadsheet_saved_as_day_counts_are_refused():
    days = pl.Series("joined", np.random.default_rng(0).integers(19_000, 20_000, 3000))
    customers = pl.read_csv("customers.csv")
    customers.with_columns(days.cast(pl.Date)).write_csv("customers.csv")
    customers.with_columns(days + 25_569).write_csv("counts.csv")
    play_round(*CREATE)
    results = pl.read_csv("results.csv", infer_schema=False)
    results.with_columns(days + 25_569).write_csv("counted-results.csv")
    log = ["--action", "action", "--reward", "bought", "--propensity", "probability"]
    for ran in (
        regretless("decide", "shop.rgl", "counts.csv", "--out", "x.csv"),
        learn("counted-results.csv"),
        regretless("evaluate", "counted-results.csv", *log, "--policy", "shop.rgl"),
    ):
        assert (ran.status, "made with dates in 'joined'" in ran.err) == (2, True), ran.err
    assert learn().status == 0


def test_a_bad_context_is_named_by_its_row_in_the_file(monkeypatch):
    monkeypatch.setattr("regretless.campaign.deciding._ROWS_AT_ONCE", 2)
    Path("customers.csv").write_text("age\n1\n2\n3\n1e200\n")
    ran = regretless("decide", "shop.rgl", "customers.csv", "--out", "x.csv", *CREATE)
    assert (ran.status, "Row 4:" in ran.err) == (2, True), ran.err
