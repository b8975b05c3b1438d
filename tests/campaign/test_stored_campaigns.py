"""Campaigns that earlier releases began go on as they were."""

import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command import regretless

import regretless as rl
from regretless.core import model_file

FROZEN = Path(__file__).parents[1] / "frozen"
SETTINGS = {"measured": True, "salt": 12345, "holdout": None, "baseline": "b", "unit": "id"}
SETTINGS |= {"max_share": {"a": 0.5}, "margin": 1.0, "minimize": False}


@pytest.fixture(autouse=True)
def customers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pl.DataFrame({"id": [f"c{row}" for row in range(2000)]})
    table.with_columns(age=30, device=pl.lit("phone"), noise=0.5).write_csv("customers.csv")


def store(version, kind="bandit", settings=None):
    """A frozen model, with the notes that a campaign of that release would have left in it."""
    with zipfile.ZipFile(FROZEN / f"models-{version}.zip") as archive:
        saved = model_file.decode(archive.read(f"{kind}.rgl"), kind).state
    saved.setdefault("notes", {})["columns"] = ["age", "device", "noise"]
    if settings is not None:
        saved["notes"]["campaign"] = {"settings": SETTINGS | settings, "learned": {}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", version)
        Path("m.rgl").write_bytes(model_file.encode(saved))


def decide(*more):
    ran = regretless("decide", "m.rgl", "customers.csv", "--out", "out.csv", "--replace", *more)
    assert ran.status == 0, ran.err
    return pl.read_csv("out.csv")


def test_the_same_units_stay_held_out_with_the_same_baseline_and_cap():
    store(2, settings={})
    for assigned in (decide(), decide("--holdout", "0.1"), decide()):
        held = assigned.head(100)["holdout"].arg_true().to_list()
        assert held == [24, 28, 39, 41, 43, 50, 56, 62, 64, 73, 74, 82, 90]
        assert set(assigned.filter("holdout")["action"]) == {"b"}
        assert (assigned["action"] == "a").sum() <= 1000


def test_a_campaign_of_the_first_release_has_no_holdout_until_it_gets_a_baseline():
    store(1)
    assert not decide()["holdout"].any()
    assert decide("--baseline", "b")["holdout"].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("kind", ["bandit", "linucb"])
def test_the_sign_and_the_margin_apply_once(kind):
    store(2, kind, {"margin": 20.0, "minimize": True, "max_share": {}})
    assigned = decide("--holdout", "1", "--baseline", "")
    assigned.with_columns(left=np.where(assigned["action"] == "c", 0.1, 0.5)).write_csv("r.csv")
    ran = regretless("learn", "m.rgl", "r.csv", "--reward", "left", "--margin", "20", "--minimize")
    assert ran.status == 0, ran.err
    model, context = rl.load("m.rgl"), {"age": 30, "device": "phone", "noise": 0.5}
    payoffs = dict(zip(model.actions, model.payoffs(context).mean[0], strict=True))
    assert payoffs == pytest.approx({"a": -10, "b": -10, "c": -2}, rel=0.15)
