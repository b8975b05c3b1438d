import polars as pl
import pytest
from command import regretless
from made_events import ALWAYS_COCOA, HIT, ODDS, as_adf, as_cb, as_dsjson, events, write

import regretless as rl


@pytest.mark.parametrize(
    ("format", "form", "cocoa"),
    [("vw", as_cb, "1"), ("vw", as_adf, "cocoa"), ("dsjson", as_dsjson, "cocoa")],
)
def test_evaluate_analyze_and_learn(tmp_path, format, form, cocoa):
    old, new = (
        [write(tmp_path / f"{seed}.log", form, 2000, seed), "--format", format, "--json"]
        for seed in (0, 1)
    )
    fixed = regretless("evaluate", *old, "--always", cocoa).json
    assert fixed["rows"] == 2000
    assert fixed["low"] < ALWAYS_COCOA < fixed["high"]
    table = pl.DataFrame(
        [(e.chosen, e.reward, ODDS[e.chosen]) for e in events(2000)], ["a", "r", "p"], orient="row"
    )
    same = rl.evaluate(rl.read_log(table, action="a", reward="r", propensity="p"), "cocoa")
    assert [fixed[key] for key in ("value", "low", "high")] == [same.value, same.low, same.high]

    verdict = regretless("analyze", *old, "--out", tmp_path / "out").json
    assert verdict["verdict"] == "personalize"
    model = tmp_path / "model.rgl"
    assert regretless("learn", model, *old, "--actions", ",".join(verdict["actions"])).status == 0
    for policy in (verdict["policy_file"], model):
        value = regretless("evaluate", *new, "--policy", policy).json["value"]
        assert value == pytest.approx(HIT, abs=0.07)
    assert "already learned" in regretless("learn", model, *old).err
