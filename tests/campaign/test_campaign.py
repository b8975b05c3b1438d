import tracemalloc
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command import regretless
from made_logs import exported, made, means

import regretless as rl
from regretless.campaign.model import ModelFile
from regretless.tables import read_table, scan_table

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
    return regretless("learn", "shop.rgl", name, *more, "--reward", "bought")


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
    first = pl.read_csv("assigned.csv")
    play_round("--replace")
    second = pl.read_csv("assigned.csv")
    assert (first["action"] == second["action"]).mean() < 0.5
    assert pl.concat([first, second])["decision_id"].n_unique() == 6000


def test_assignments_that_may_have_been_sent_are_never_destroyed():
    play_round(*CREATE)
    sent = Path("assigned.csv").read_bytes()
    ran = regretless("decide", "shop.rgl", "customers.csv", "--out", "assigned.csv")
    assert (ran.status, "may have been sent" in ran.err) == (2, True)
    assert Path("assigned.csv").read_bytes() == sent
    play_round("--replace")
    second = Path("assigned.csv").read_bytes()
    assert learn().status == 0
    play_round()
    assert {copy.read_bytes() for copy in Path().glob("assigned.csv.*.bak")} == {sent, second}


def test_each_decision_is_learned_once_in_any_overlap():
    play_round(*CREATE)
    first = read_table("results.csv", text=["action"])
    first.head(1000).write_csv("early.csv")
    assert learn("early.csv", "--json").json["rows"] == 1000
    play_round()
    second = read_table("results.csv", text=["action"])
    mixed = pl.concat([first.tail(2500), second.gather_every(2), first.tail(7)])
    mixed.sample(fraction=1, shuffle=True, seed=0).write_parquet("mixed.parquet")
    found = learn("mixed.parquet", "--partial", "--json").json
    assert (found["rows"], found["skipped"]) == (3500, 507)
    assert "Skipped 2,500 rows" in learn("results.csv", "early.csv").out
    assert sum(log["rows"] for log in rl.load("shop.rgl").notes.learned) == 6000
    before = Path("shop.rgl").read_bytes()
    assert learn("mixed.parquet", "--json").json["rows"] == 0
    assert Path("shop.rgl").read_bytes() == before
    assert learn("early.csv", "--again", "--json").json["rows"] == 1000


def test_only_the_new_rows_of_a_file_teach_the_model():
    rl.LinUCB(ACTIONS).save("shop.rgl")
    play_round("--holdout", "1")
    results = read_table("results.csv", text=["action"])
    results.head(1000).write_csv("early.csv")
    results.tail(2000).write_csv("late.csv")
    assert learn("early.csv").status == 0
    start, models = Path("shop.rgl").read_bytes(), []
    for name in ("results.csv", "late.csv"):
        Path("shop.rgl").write_bytes(start)
        assert learn(name).status == 0
        models.append(rl.load("shop.rgl").predict(results.select("age", "device", "noise")))
    np.testing.assert_allclose(*models)


@pytest.mark.slow
def test_a_changed_reward_is_refused_until_the_model_is_rebuilt_from_all_results():
    play_round(*CREATE, "--baseline", "01")
    Path("results.csv").rename("first.csv")
    assert learn("first.csv").status == 0
    play_round()
    assert learn().status == 0
    before = Path("shop.rgl").read_bytes()
    for name in ("first.csv", "results.csv"):
        results = read_table(name, text=["action"])
        results.with_columns(bought=pl.col("action") == "=gift").write_csv(f"new-{name}")
    runs = {
        "--rebuild": learn("new-results.csv"),
        "lack 3,000 rows": learn("new-results.csv", "--rebuild"),
        "outdated file": learn("first.csv", "new-first.csv", "results.csv", "--rebuild"),
        "margin of 1": learn("results.csv", "--margin", "0.5"),
    }
    for cause, ran in runs.items():
        assert (ran.status, cause in ran.err) == (2, True), ran.err
    assert Path("shop.rgl").read_bytes() == before
    assert learn("new-results.csv", "new-first.csv", "--rebuild", "--json").json["rows"] == 6000
    play_round()
    chosen = read_table("assigned.csv", text=["action"])
    assert (chosen.filter(~pl.col("holdout"))["action"] == "=gift").mean() > 0.95
    assert chosen.filter("holdout")["action"].unique().to_list() == ["01"]
    assert learn("first.csv", "--rebuild", "--forget", "--json").json["rows"] == 3000


def test_results_without_ids_are_learned_once_however_they_are_saved():
    play_round(*CREATE)
    results = read_table("results.csv", text=["action"]).drop("decision_id")
    results.write_parquet("plain.parquet")
    assert learn("plain.parquet").status == 0
    before = Path("shop.rgl").read_bytes()
    results.sort("bought").write_parquet("sorted.parquet")
    pl.concat([results, results.head(100)]).write_parquet("longer.parquet")
    results.with_columns(bought=1).write_parquet("updated.parquet")
    pl.concat([results.head(9), results.reverse(), results.head(5)]).write_parquet("inside.parquet")
    for name in ["results.csv", *map(str, Path().glob("*.parquet"))]:
        ran = learn(name)
        assert (ran.status, "already learned" in ran.err) == (2, True), name
    assert Path("shop.rgl").read_bytes() == before
    assert learn("plain.parquet", "--again").status == 0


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
        results.write("30,phone,0.5,01,0,x,false,1,0\n")
    Path("other.csv").write_text("age,noise\n1,2\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    runs = {
        "row 3,001": learn(),
        "no model file": regretless("decide", "typo.rgl", "customers.csv", "--out", "x.csv"),
        "'device'": regretless("decide", "shop.rgl", "other.csv", "--out", "assigned.csv"),
        "overwrite": regretless("decide", "shop.rgl", "customers.csv", "--out", "customers.csv"),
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
    assert [line.rsplit(",", 2)[0] for line in Path("out.csv").read_text().splitlines()] == [
        "id,balance,note,day,action,probability",
        "007,-1.50,'=cmd(),01/02/2024,x,1.0",
        "8,NA,ok,,x,1.0",
    ]


def test_a_fixed_policy_decides_but_does_not_learn():
    rl.Always("01").save("shop.rgl")
    assert play_round() == pytest.approx(0.3, abs=0.02)
    assert "fixed policy" in learn().err
    assert not pl.read_csv("assigned.csv")["holdout"].any()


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
    monkeypatch.setattr("regretless.campaign.customers._ROWS_AT_ONCE", 2)
    Path("customers.csv").write_text("age\n1\n2\n3\n1e200\n")
    ran = regretless("decide", "shop.rgl", "customers.csv", "--out", "x.csv", *CREATE)
    assert (ran.status, "Row 4:" in ran.err) == (2, True), ran.err


def test_a_table_replaced_while_it_is_read_gives_its_own_rows_or_a_refusal(monkeypatch):
    rule = rl.Bandit(["young", "old"])
    for age, action in [(20, "young"), (59, "old")] * 100:
        for offered in rule.actions:
            rule.learn(rl.Decision({"age": age}, offered, 0.5), float(offered == action))
    rule.save("shop.rgl")
    ages = pl.DataFrame({"age": [20, 59] * 50})
    ages.write_csv("customers.csv")

    def replaced_between_passes(*arguments, **options):
        chunks = scan_table(*arguments, **options)
        first = next(chunks)
        pl.read_csv("customers.csv").reverse().write_csv("next.csv")
        Path("next.csv").replace("customers.csv")
        return chain([first], chunks)

    monkeypatch.setattr("regretless.campaign.customers.scan_table", replaced_between_passes)
    ran = regretless("decide", "shop.rgl", "customers.csv", "--out", "x.csv", "--holdout", "0")
    if ran.status:
        assert ("changed while" in ran.err, Path("x.csv").exists()) == (True, False)
    else:
        written = pl.read_csv("x.csv")
        assert written["age"].equals(ages["age"])
        assert ((written["age"] == 20) == (written["action"] == "young")).mean() > 0.9


def test_many_actions_are_decided_a_few_rows_at_a_time():
    rl.Uniform(range(10_000)).save("many.rgl")
    tracemalloc.start()
    ran = regretless("decide", "many.rgl", "customers.csv", "--out", "x.csv", "--json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ran.json["rows"] == 3000
    assert peak < 3000 * 10_000 * 8 / 2


def test_a_field_of_a_nested_column_is_a_context_and_the_column_is_copied_whole():
    users = [{"user": {"age": age, "id": f"u{age % 50}"}, "tags": ["a"]} for age in range(200)]
    pl.DataFrame(users).write_ndjson("users.jsonl")
    more = ["--context", "user.age,tags", "--unit", "user.id", *CREATE]
    ran = regretless("decide", "shop.rgl", "users.jsonl", "--out", "out.jsonl", *more)
    assert ran.status == 0, ran.err
    assigned = pl.read_ndjson("out.jsonl")
    assert assigned.drop("action", "probability", "decision_id", "holdout").to_dicts() == users
    assert assigned["action"][:50].equals(assigned["action"][150:])
    assigned.with_columns(bought=pl.col("action") == "01").write_ndjson("results.jsonl")
    assert learn("results.jsonl", "--json").json["rows"] == 200
