"""What the service exports, read back by evaluate, analyze and learn."""

import pytest
from command import regretless

import regretless as rl
from regretless.logs.exports import JSON_COLUMNS
from regretless.logs.rows import joined
from regretless.service.times import iso
from regretless.tables import read_table


@pytest.mark.parametrize("name", ["export.csv", "export.parquet", "export.jsonl"])
def test_an_export_comes_back_whole(service, sqlite_url, tmp_path, name):
    service.create(actions=[1, 2.0, "-10%"])
    contexts = [{"time": row % 2, "user": {"tags": ["=x"]}} for row in range(40)]
    chosen = service.traffic([*contexts, {}, "bare"], lambda _, action: action == 1)
    offered = {"-10%": {"size": 3}, "new": None}
    chosen += service.traffic(contexts, lambda _, action: action == "new", actions=offered)
    path = tmp_path / name
    assert regretless("export", "shop", "--db", sqlite_url, "--out", path).status == 0

    log = rl.read_log(path)
    assert log.actions == ["-10%", "1", "2", "new"]
    assert sorted(map(repr, next(log.chunks()).records)) == sorted(
        map(repr, [*contexts * 2, {}, "bare"])
    )
    taught = [d for decisions, _ in log.feedback(rl.Bandit([1, 2.0, "-10%"])) for d in decisions]
    assert sorted(repr(d.action) for d in taught) == sorted(map(repr, chosen))
    assert all(sum(d.probabilities.values()) == pytest.approx(1) for d in taught)
    assert regretless("evaluate", path, "--uniform", "--json").json["rows"] == 82
    assert regretless("analyze", path, "--out", tmp_path, "--json").json["rows"] == 82
    assert regretless("learn", tmp_path / "m.rgl", path, "--actions", "1,2.0").status == 0


def test_a_short_export_whose_rare_actions_never_came_up_gets_a_wide_interval(service, tmp_path):
    learner = rl.EpsilonGreedy(["a", "b"], epsilon=1e-9, seed=0)
    learner.learn_many([rl.Decision({}, action, 0.5) for action in "ab"], [1, 0])
    learner.save(path := tmp_path / "sure.rgl")
    service.create(model=str(path), holdout=0)
    assert service.traffic([{}] * 500, lambda _, action: action == "a") == ["a"] * 500
    regretless("export", "shop", "--db", service.url, "--out", tmp_path / "log.csv")
    found = regretless("evaluate", tmp_path / "log.csv", "--uniform", "--json").json
    assert found["low"] < 0.5 < found["high"]
    assert found["estimator"] == "dr"
    assert found["diagnostics"]["mean_weight"] == pytest.approx(0.5, abs=0.001)


@pytest.mark.parametrize("name", ["export.csv", "export.parquet"])
def test_rankings_keep_their_positions_and_units(service, tmp_path, name, monkeypatch):
    monkeypatch.setattr("regretless.logs.columns._EXPORTED_PER_CHUNK", 2)
    service.create(actions=["a", "b", "c", "d"], default_reward=None)
    made = service.decide(count=3)
    first, _, third = shown = [each["action"] for each in made["ranking"]]
    for action, value in ((first, 0), (third, 1)):
        service.ok(
            "POST", f"shop/decisions/{made['id']}/reward", {"value": value, "action": action}
        )
    for _ in range(2):
        service.clock.now += 1
        service.reward(service.decide(unit="ann")["id"], 2)
    service.wait()
    regretless("export", "shop", "--db", service.url, "--out", tmp_path / name)

    log = rl.read_log(tmp_path / name)
    rows = joined(list(log.chunks()))
    assert (log.ranked, log.unit) == (True, "unit")
    assert (rows.positions.tolist(), rows.rewards.tolist()) == ([0, 2, 0, 0], [0, 1, 2, 2])
    assert rows.above == [(), tuple(shown[:2]), (), ()]
    assert rows.probabilities[1] == pytest.approx(made["ranking"][2]["probability"])
    assert rows.units[0] == rows.units[1] != rows.units[2] == rows.units[3]
    taught = log.feedback(rl.Bandit(log.actions))
    assert [at for decisions, _ in taught for at in decisions._draw.positions] == [0, 2, 0, 0]
    with pytest.raises(rl.InputError, match="row 3 has the position '3' out of turn"):
        rl.read_log(read_table(tmp_path / name, text=JSON_COLUMNS).reverse())


def test_served_rankings_give_another_rankers_true_value(service, tmp_path):
    """Only "d" is clicked, and only in second place. Half the visitors get "a" first."""
    service.create(actions=[*"abcd"], baseline="a", holdout=0.5, default_reward=0)
    for _ in range(3):
        made = service.ok("POST", "shop/decisions", [{"count": 2}] * 400)
        clicked = [each["id"] for each in made if each["ranking"][1]["action"] == "d"]
        service.ok("POST", "shop/rewards", [{"id": i, "value": 1, "action": "d"} for i in clicked])
    service.wait()
    regretless("export", "shop", "--db", service.url, "--out", tmp_path / "log.csv")
    found = rl.evaluate(rl.read_log(tmp_path / "log.csv"), rl.Uniform([*"abcd"]), alpha=1e-4)
    assert 0.08 < found.low < 1 / 8 < found.high < 0.17


@pytest.mark.parametrize("name", ["export.csv", "export.parquet"])
def test_an_export_brings_its_outcomes_and_its_objective(service, tmp_path, name):
    objective = {"worth": {"click": 0.1, "sale": 40}, "costs": {"a": {"sale": 5}, "b": 1}}
    service.create(holdout=0.5, **objective)
    made = service.ok("POST", "shop/decisions", [{"context": {"cost": 1}}] * 400)
    service.ok("POST", "shop/rewards", [{"id": m["id"], "event": "sale", "value": 1} for m in made])
    service.wait()
    regretless("export", "shop", "--db", service.url, "--out", tmp_path / name)
    log = rl.read_log(tmp_path / name)
    assert log.objective == rl.Objective(**objective)
    for action, payoff in (("a", 35), ("b", 39)):
        assert rl.evaluate(log, rl.Always(action)).value == pytest.approx(payoff, abs=0.5)


def test_the_served_model_is_evaluated_only_on_what_it_has_not_learned(service, tmp_path):
    def exported(*options):
        regretless("export", "shop", "--db", service.url, "--out", tmp_path / "x.csv", *options)
        return rl.read_log(tmp_path / "x.csv")

    service.create(holdout=0.5)
    service.traffic([{"n": n} for n in range(300)], lambda context, _: context["n"] % 7 == 0)
    model, then = service.model(), service.clock.now
    with pytest.raises(rl.InputError, match="fitted to 300 rows"):
        rl.evaluate(exported(), model)
    service.wait()
    service.traffic([{"n": n} for n in range(300)], lambda context, _: context["n"] % 5 == 0)
    estimate = rl.evaluate(exported("--since", iso(then + 1)), model)
    assert estimate.low < 0.2 < estimate.high


@pytest.mark.slow
@pytest.mark.parametrize("own_costs", [False, True])
def test_a_backtest_pays_the_costs_and_keeps_the_budget_of_an_export(
    service, sqlite_url, tmp_path, own_costs
):
    """`b` earns 2 and `a` 1, but `b` costs too much to be played always."""
    limited = {} if own_costs else {"costs": {"b": 0.1}, "budget": {"per_decision": 0.05}}
    service.create(min_exploration=0.6, **limited)
    for _ in range(4):
        service.traffic(
            [{}] * 300, lambda _, a: 1 + (a == "b"), costs={"b": 2} if own_costs else None
        )
    regretless("export", "shop", "--db", sqlite_url, "--out", path := tmp_path / "export.parquet")
    result = rl.backtest(rl.read_log(path))
    assert result.value == pytest.approx(1 if own_costs else 1.45, abs=0.1)
