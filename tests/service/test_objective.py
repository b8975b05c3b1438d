"""One objective in the service: worth, costs, margin and direction, and what a model brings."""

import numpy as np
import polars as pl
import pytest
from command import regretless

import regretless as rl
from regretless.service.export import export
from regretless.service.store import bandits, closed

WORTH = {"click": 0.1, "sale": 40, "leave": -10}


def closed_decisions(service):
    with service.database.reading() as connection:
        row = bandits.find(connection, "shop")
        return {d.id: d for d in closed.next_batches(connection, row.key, 0, row.batches).decisions}


def share_of(service, action, **request):
    stored = service.stored(service.decide(defer=True, **request)["id"])
    return stored["probabilities"][stored["actions"].index(action)]


def play(service, rates, rounds=3, rows=400):
    """`rates` has the probability of each event, by action."""
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        events = [
            {"id": made["id"], "event": event, "value": 1}
            for made in service.ok("POST", "shop/decisions", [{}] * rows)
            for event, rate in rates[made["action"]].items()
            if rng.random() < rate
        ]
        assert {each["status"] for each in service.ok("POST", "shop/rewards", events)} == {
            "accepted"
        }
        service.wait()


def test_a_changed_worth_or_cost_acts_at_once_and_unlearns_nothing(service):
    service.create(worth={"click": 1, "sale": 1}, holdout=0.3, warm_up=10**6)
    play(service, {"a": {"click": 0.8, "sale": 0.05}, "b": {"click": 0.1, "sale": 0.3}})
    assert share_of(service, "a") > 0.8
    status = service.create(worth={"click": 1, "sale": 20})
    assert (status["learned"], status["lift"]["decisions"]) == (1200, 1200)
    assert share_of(service, "a") < 0.2
    assert share_of(service, "a", costs={"b": 10}) > 0.8
    assert share_of(service, "a", costs={"b": {"sale": 19}}) > 0.8
    service.create(costs={"b": {"sale": 19}})
    assert share_of(service, "a") > 0.8
    assert service.model().predict({}, outcome="sale").mean[0] == pytest.approx(
        [0.05, 0.3], abs=0.1
    )


def test_requests_in_one_array_each_have_their_own_costs(service):
    service.create(holdout=0, min_exploration=0.01, costs={"a": 3})
    for _ in range(3):
        service.traffic([{}] * 50, lambda *_: 1)
    requests = [{"costs": {"b": 9}}, {}, {"costs": {"a": 0, "b": 1}}, {"costs": {"B": 9}}]
    replies = service.ok("POST", "shop/decisions", requests)
    assert [service.stored(r["id"])["probabilities"][0] > 0.5 for r in replies] == [1, 0, 1, 0]
    assert ["warning" in each for each in replies] == [0, 0, 0, 1]
    assert "'sale'" in service.refused("POST", "shop/decisions", {"costs": {"a": {"sale": 1}}})


def test_each_decision_keeps_the_prices_of_its_time(either, tmp_path):
    either.create(actions=["a"], worth=WORTH, costs={"a": {"per_decision": 1, "sale": 5}})
    either.decide(id="old")
    either.decide(id="own", costs={"a": 2})
    either.create(actions=["a"], worth={"click": 1, "sale": {"a": 50}, "call": 7}, costs={})
    either.decide(id="new")
    for id in ("old", "own", "new"):
        for event, value in (("click", 1), ("sale", 2), ("call", 1)):
            assert either.reward(id, value, event=event) == "accepted"
    either.wait()
    closed = closed_decisions(either).items()
    valued = {id: (d.reward, d.cost, d.scale * d.reward - d.cost) for id, d in closed}
    assert valued == {"old": (80.1, 11, 69.1), "own": (80.1, 12, 68.1), "new": (108, 0, 108)}
    assert (either.stored("own")["reward"], either.stored("own")["cost"]) == (80.1, 12)

    export(either.database, "shop", tmp_path / "log.parquet")
    columns = "id", "cost", "outcome_cost", "outcome.sale", "outcome.call", "outcome.leave"
    assert sorted(pl.read_parquet(tmp_path / "log.parquet").select(columns).rows()) == [
        ("new", 0, 0, 2, 1, None),
        ("old", 1, 10, 2, None, 0),
        ("own", 2, 10, 2, None, 0),
    ]


def test_a_repeat_pays_its_own_costs(service):
    service.create(actions=list("abcdefgh"), sticky_seconds=100)
    action = service.decide(unit=1)["action"]
    assert service.stored(service.decide(unit=1, costs={action: 3})["id"])["cost"] == 3


def test_a_misspelt_outcome_is_refused_and_nothing_of_it_is_stored(service):
    service.create(worth=WORTH)
    service.decide(id="x", unit="u")
    assert "'slae'" in service.refused(
        "POST", "shop/decisions/x/reward", {"value": 1, "event": "slae"}
    )
    assert "must name its `event`" in service.refused(
        "POST", "shop/decisions/x/reward", {"value": 1}
    )
    by_unit = [{"unit": unit, "event": "slae", "value": 1} for unit in ("u", "nobody")]
    assert [each["code"] for each in service.ok("POST", "shop/rewards", by_unit)] == [422, 422]
    assert (service.stored("x")["events"], service.counts().unmatched_rewards) == ([], 0)
    assert "Did you mean" in service.refused("PUT", "shop", {"costs": {"a": {"sales": 1}}})
    assert "0 or null" in service.refused("PUT", "shop", {"default_reward": 1})


def test_with_no_default_an_outcome_that_is_not_reported_is_not_measured(service):
    service.create(actions=["a"], worth={"good": 1, "tokens": 0}, default_reward=None)
    made = service.ok("POST", "shop/decisions", [{}] * 400)
    used = [{"id": each["id"], "event": "tokens", "value": 9} for each in made]
    judged = [{**used[at], "event": "good", "value": at % 5 > 0} for at in range(100)]
    service.ok("POST", "shop/rewards", used + judged)
    service.wait()
    assert service.model().predict({}, outcome="good").mean[0, 0] == pytest.approx(0.8, abs=0.1)
    assert (service.status()["learned"], service.status()["unanswered"]) == (400, 300)


@pytest.mark.parametrize(
    ("objective", "best"),
    [
        ({"minimize": True}, "b"),
        ({"margin": 20, "costs": {"a": 1}}, "a"),
        ({"costs": {"a": 1}}, "b"),
    ],
)
def test_a_model_brings_its_objective(service, tmp_path, objective, best):
    rl.Bandit(["a", "b"], **objective).save(path := tmp_path / "model.rgl")
    settings = service.create(model=str(path))["settings"]
    assert {name: settings[name] for name in objective} == objective
    play(service, {"a": {None: 0.5}, "b": {None: 0.2}})
    assert share_of(service, best) > 0.75
    assert service.model().objective == rl.Objective(**objective)


def test_contradicting_a_model_is_refused(service, tmp_path):
    rl.Bandit(["a", "b"], minimize=True, margin=2).save(path := tmp_path / "model.rgl")
    for name, value in (("minimize", False), ("margin", 3)):
        assert name in service.refused("PUT", "shop", {"model": str(path), name: value}, 409)
    assert service.request("GET", "/bandits").json() == []
    service.create(model=str(path), minimize=True)
    assert service.create(margin=3)["settings"]["margin"] == 3
    service.refused("PUT", "shop", {"minimize": False}, 409)
    assert service.create(margin=None, minimize=None)["settings"]["margin"] == 2


@pytest.mark.parametrize("from_files", [False, True])
def test_the_statuss_own_settings_can_be_put_back(service, tmp_path, from_files):
    rl.Bandit(["a", "b"], worth=WORTH).save(path := tmp_path / "model.rgl")
    status = service.create(**{"model": str(path), "baseline": str(path)} if from_files else {})
    path.unlink()
    assert service.ok("PUT", "shop", status["settings"]) == status


def test_retention_must_outlast_stickiness(service):
    service.create(sticky_seconds=7 * 86_400)
    assert "shorter than sticky_seconds" in service.refused("PUT", "shop", {"retention_days": 6})
    service.create(retention_days=7)


def test_a_campaign_moves_to_the_service_and_back_whole(service, tmp_path):
    def held_out(model):
        out = tmp_path / f"{model.stem}.csv"
        assert (
            regretless("decide", model, tmp_path / "people.csv", "--out", out, *options).status == 0
        )
        return pl.read_csv(out)["holdout"].to_list()

    pl.DataFrame({"user": [f"u{n}" for n in range(200)], "x": 1}).write_csv(tmp_path / "people.csv")
    options = ["--unit", "user", "--actions", "a,b", "--baseline", "a", "--holdout", 0.3]
    options += ["--max-share", "b=0.2", "--cost", "b=1"]
    in_campaign = held_out(path := tmp_path / "campaign.rgl")
    assert "holdout = 0.3" in service.refused(
        "PUT", "shop", {"model": str(path), "holdout": 0}, 409
    )
    settings = service.create(model=str(path))["settings"]
    brought = [settings[name] for name in ("baseline", "holdout", "max_share", "costs")]
    assert brought == ["a", 0.3, {"b": 0.2}, {"b": 1}]
    made = service.ok("POST", "shop/decisions", [{"unit": f"u{n}"} for n in range(200)])
    assert [service.stored(each["id"])["held_out"] for each in made] == in_campaign
    assert sum(each["action"] == "b" for each in made) < 55

    service.model().save(tmp_path / "served.rgl")
    options = []
    assert held_out(tmp_path / "served.rgl") == in_campaign
    assert service.create(baseline=None)["settings"]["baseline"] == "a"
    assert service.create(baseline="")["settings"]["baseline"] is None


def test_a_downloaded_model_brings_a_baseline_that_is_a_policy(service, tmp_path):
    rl.Uniform(["b"]).save(path := tmp_path / "control.rgl")
    service.create(baseline=str(path), holdout=0.99)
    content = service.model().to_bytes()
    for name, setting in (("shop", str(path)), ("copy", "(uploaded)")):
        reply = service.request("PUT", f"/bandits/{name}/model", content=content).json()
        assert reply["settings"]["baseline"] == setting
        assert service.stored(service.decide(name)["id"], name)["probabilities"][1] > 0.99


@pytest.mark.parametrize("worth", [{"sale": 40}, {"sale": 40, "click": 1}])
def test_naming_a_plain_reward_keeps_it_and_splitting_it_is_refused(service, worth, tmp_path):
    service.create()
    service.traffic([{}] * 20, lambda *_: 1)
    if len(worth) > 1:
        assert "would be lost" in service.refused("PUT", "shop", {"worth": worth}, 409)
        assert service.status()["settings"]["worth"] is None
        service.ok("POST", "shop/rollback", {"version": 1})
    warnings = service.create(worth=worth)["warnings"]
    assert ["started afresh" in each for each in warnings] == [True] * (len(worth) - 1)
    export(service.database, "shop", path := tmp_path / "log.parquet")
    assert pl.read_parquet(path)["outcome.sale"].sum() == 20 * (len(worth) == 1)
