"""Tables and results that were damaged on their way."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command import regretless

import regretless as rl
from regretless.evaluation.shift import profiles_of, refuse_shift, sampled
from regretless.logs.exports import JSON_COLUMNS
from regretless.tables.writing import write_table

CREATE = ["--actions", "none,gift", "--context", "town,spend"]
TOWNS = ["Aarhus", "Bergen", "Cork"]


def people(seed, rows=600):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"town": rng.choice(TOWNS, rows), "spend": rng.lognormal(3, 1, rows)})


def decide(table, *more):
    table.write_csv("customers.csv")
    return regretless("decide", "m.rgl", "customers.csv", "--out", "out.csv", "--replace", *more)


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert decide(people(0), *CREATE, "--holdout", "0.3").status == 0
    return pl.read_csv("out.csv").with_columns(sales=np.random.default_rng(1).poisson(0.6, 600))


@pytest.mark.parametrize("command", [["learn", "m.rgl"], ["report"]])
def test_results_that_lost_rows_are_refused_unless_that_is_meant(results, command):
    buyers = results.filter(pl.col("sales") > 0)
    buyers.write_csv("buyers.csv")
    results.filter(pl.col("sales") == 0).write_csv("others.csv")
    before = Path("m.rgl").read_bytes()
    ran = regretless(*command, "buyers.csv", "--reward", "sales")
    assert (ran.status, f"have {len(buyers)} of at least" in ran.err) == (2, True), ran.err
    assert Path("m.rgl").read_bytes() == before
    assert regretless(*command, "buyers.csv", "others.csv", "--reward", "sales").status == 0
    Path("m.rgl").write_bytes(before)
    assert regretless(*command, "buyers.csv", "--reward", "sales", "--partial").status == 0


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (pl.col("town").str.to_uppercase(), "'town' has new values such as"),
        (pl.col("town").replace("Aarhus", "Århus"), "such as 'Århus'"),
        (pl.lit(None).alias("town"), "'town' is empty in 100%"),
        (pl.when(pl.col("town") == "Cork").then("spend"), "'spend' is empty in"),
        (pl.col("spend") * 100, "'spend' seems to be in another unit"),
        (pl.col("spend") / 1000, "'spend' seems to be in another unit"),
    ],
)
def test_a_damaged_column_is_refused_unless_it_is_accepted(results, damage, cause):
    results.with_columns(damage).write_csv("results.csv")
    before = {name: Path(name).read_bytes() for name in ("m.rgl", "out.csv")}
    damaged = people(2).with_columns(damage)
    for ran in decide(damaged), regretless("learn", "m.rgl", "results.csv", "--reward", "sales"):
        assert (ran.status, cause in ran.err) == (2, True), ran.err
    assert {name: Path(name).read_bytes() for name in before} == before
    assert decide(damaged, "--accept-shift").status == 0
    assert decide(people(3).with_columns(damage)).status == 0


@pytest.mark.slow
def test_ordinary_batches_pass():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        profiles = {}
        for month, rows in enumerate(rng.choice([1, 25, 100, 2000], 4)):
            batch = people(rng, rows).with_columns(
                id=np.arange(rows) + 100_000 * month,
                month=pl.lit(f"month {month}"),
                shop=pl.Series(rng.zipf(1.3, rows)).cast(pl.String),
                mails=rng.poisson(0.2 + month, rows),
                rare=np.where(rng.random(rows) < 0.03, rng.lognormal(0, 2, rows), np.nan),
            )
            if month == 2:  # one town, and then a new one as well
                batch = batch.with_columns(town=pl.lit("Cork"))
            if month == 3:
                batch = batch.with_columns(town=rng.choice([*TOWNS, "Derry"], rows))
            refuse_shift(profiles, batch, f"seed {seed}")
            profiles = profiles_of(batch, profiles)


def test_a_sorted_table_is_sampled_evenly():
    sample = None
    for start in range(0, 200_000, 50_000):
        sample = sampled(sample, pl.DataFrame({"x": np.arange(start, start + 50_000)}), start)
    assert (len(sample), sample["x"].mean()) == pytest.approx((20_000, 100_000), rel=0.02)


def test_events_are_not_counted_without_a_later_batch_that_they_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    units = "--unit", "id", "--holdout", "0.5"
    for day in (1, 8):
        name = f"2026010{day}-090000-0000000000"
        monkeypatch.setattr("regretless.campaign.deciding.new_batch", lambda name=name: name)
        assert decide(people(0, 60).with_row_index("id"), *CREATE, *units).status == 0
        Path("out.csv").rename(f"{day}.csv")
    days = ["2026-01-02T10:00:00", "2026-01-09T10:00:00"] * 10
    pl.DataFrame({"id": range(20), "time": days}).write_csv("events.csv")
    events = "--events", "events.csv", "--wait", "14d", "--as-of", "2026-01-16"
    assert "2026-01-08 09:00 UTC" in regretless("learn", "m.rgl", "1.csv", *events).err
    assert regretless("learn", "m.rgl", "1.csv", "8.csv", *events, "--json").json["rows"] == 60

    report = "report", *events, "--json", "1.csv"
    assert "with --model" in regretless(*report).err
    assert "2026-01-08 09:00 UTC" in regretless(*report, "--model", "m.rgl").err
    assert regretless(*report, "8.csv", "--model", "m.rgl").json["rows"] == 60
    assert regretless(*report, "8.csv", "--model", "").json["rows"] == 60
    rl.Bandit(["none", "gift"]).save("other.rgl")
    assert "no record of these" in regretless(*report, "--model", "other.rgl").err


def test_an_export_of_the_service_is_not_taken_for_a_campaign(results):
    exported = dict.fromkeys(JSON_COLUMNS, pl.lit("[]"))
    results.with_columns(reward="sales", **exported).write_csv("export.csv")
    assert "export of the service" in regretless("report", "export.csv").err


@pytest.mark.parametrize("name", ["results.csv", "results.parquet"])
def test_results_are_read_by_the_unit_that_their_ids_record(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    batches = []
    for _ in range(3):
        assert decide(people(0).with_row_index("who"), *CREATE, "--unit", "who").status == 0
        batches.append(pl.read_csv("out.csv").with_columns(sales=pl.col("who") % 3))
    write_table(batches, name)
    columns = {"action": "action", "reward": "sales", "propensity": "probability"}
    log = rl.read_log(name, **columns)
    assert (log.unit, len(log)) == ("who", 1800)
    assert rl.read_log(name, **columns, unit="").unit is None


def test_only_the_buyers_are_no_log_but_one_segment_is(results):
    columns = {"action": "action", "reward": "sales", "randomized": True}
    with pytest.raises(rl.InputError, match="all of them earned something"):
        rl.read_log(results.filter(pl.col("sales") > 0), **columns)
    assert len(rl.read_log(results.filter(town="Cork"), **columns)) < 300
    assert len(rl.read_log(results.with_columns(pl.col("sales") + 1), **columns)) == 600
