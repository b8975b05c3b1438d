"""Deciding, joining rewards and learning."""

import numpy as np
import pytest
from scipy import stats

import regretless as rl
from regretless.service.errors import UnavailableError
from regretless.service.learning import training
from regretless.service.learning.scheduler import Scheduler

SIDES = [{"side": "left"}, {"side": "right"}]


def by_side(context, action):
    return (action == "a") == (context["side"] == "left")


def test_it_learns_from_successes_alone(either):
    either.create()
    for _ in range(6):
        chosen = either.traffic(SIDES * 25, by_side)
    assert np.mean(list(map(by_side, SIDES * 25, chosen))) > 0.9
    status = either.status()
    assert (status["decisions"], status["learned"], status["waiting"]) == (300, 300, 0)
    assert status["model_version"] == 7
    assert status["warnings"] == []
    assert status["findings"]["rounds"] > 0


def test_a_decision_is_stored_whole(either):
    either.create()
    context, actions = (
        {"time": 1, "note": "'; DROP TABLE x; --\0", "v": [0.5]},
        {"7": {"x": 1}, "b": None},
    )
    made = either.decide(context=context, actions=actions, id="order/1 ü")
    stored = either.stored("order%2F1 ü")
    assert {key: stored[key] for key in made} == made
    assert (stored["context"], stored["actions"], stored["reward"]) == (context, actions, None)
    assert stored["probabilities"][list(actions).index(made["action"])] == made["probability"]
    assert either.decide(actions=[7])["action"] == 7


def test_an_id_repeats_its_decision_on_any_replica_or_conflicts(start, url):
    one, other = start(url), start(url)
    one.create(actions=list(range(50)))
    first = one.decide(id="x", context={"a": 1, "b": 2})
    one.create(actions=["new"])
    assert other.decide(id="x", context={"b": 2, "a": 1.0}) == first
    for body in ({"context": {"a": 2}}, {"context": {"a": 1, "b": 2}, "actions": ["new"]}):
        assert (
            other.request("POST", "/bandits/shop/decisions", {"id": "x", **body}).status_code == 409
        )
    assert one.status()["decisions"] == 1


def test_each_kind_of_reward_follows_its_rule(either):
    either.create(default_reward=-1)
    for id in "xy":
        either.decide(id=id)
    assert [either.reward("x", value) for value in (5, 5, 6)] == [
        "accepted",
        "duplicate",
        "ignored",
    ]
    either.wait(5)
    assert either.status()["learned"] == 0  # a success waits as long as a silence
    either.clock.now += 6
    assert either.reward("y", 3) == "late"  # whether or not the learner has got to it
    either.wait()
    assert [either.reward(*sent) for sent in [("x", 5), ("y", 3), ("y", 4)]] == [
        "duplicate",
        "late",
        "ignored",
    ]
    assert [(s["state"], s["reward"], s["late_reward"]) for s in map(either.stored, "xy")] == [
        ("rewarded", 5, None),
        ("defaulted", -1, 3),
    ]
    status = either.status()
    assert (status["rewards"], status["late_rewards"], status["learned"]) == (1, 1, 2)
    unknown = either.request("POST", "/bandits/shop/decisions/z/reward", {"value": 1})
    assert (unknown.status_code, unknown.json()) == (404, {"error": "There is no decision 'z'."})


def test_with_no_default_it_learns_on_arrival_and_counts_the_unanswered(either):
    either.create(default_reward=None)
    either.reward(either.decide()["id"], 1)
    silent = either.decide()["id"]
    either.wait(0)
    assert (either.status()["learned"], either.status()["waiting"]) == (1, 1)
    either.wait()
    assert (either.status()["learned"], either.status()["unanswered"]) == (1, 1)
    assert either.stored(silent)["state"] == "unanswered"


def test_a_deferred_decision_counts_only_once_activated(either):
    either.create()
    for id in ("shown", "hidden"):
        either.decide(id=id, defer=True)
        either.reward(id, 1)
    either.wait(9)
    assert either.ok("POST", "shop/decisions/shown/activate")["status"] == "accepted"
    either.wait(9)
    assert either.status()["learned"] == 0  # the wait starts again on activation
    assert either.ok("POST", "shop/decisions/hidden/activate")["status"] == "late"
    either.wait()
    assert (either.status()["learned"], either.status()["never_activated"]) == (1, 1)


def test_the_logged_probability_is_the_probability_used(service):
    service.create(actions=["a", "b", "c"], baseline="c", holdout=0.3, reward_wait_seconds=9999)
    stored = service.stored(service.decide()["id"])
    expected = 0.7 * service.model().probabilities({})[0] + [0, 0, 0.3]
    assert stored["probabilities"] == pytest.approx(expected)
    chosen = service.traffic([{}] * 3000, lambda *_: 0)
    assert stats.chisquare([chosen.count(a) for a in "abc"], 3000 * expected).pvalue > 0.001


def test_crashes_and_rival_schedulers_leave_the_model_of_an_unbroken_run(
    start, url, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "SHORTEST_SECONDS", 40)  # so that there is something to replay
    rl.LinTS(["a", "b"], seed=0).save(path := tmp_path / "start.rgl")
    service, unbroken = start(url), rl.load(path)
    service.create(model=str(path))
    rival, rng = Scheduler(service.database), np.random.default_rng(0)
    for turn in range(12):
        for x in rng.normal(size=5).tolist():
            service.clock.now += 0.01
            made = service.decide(context={"x": x})
            service.reward(made["id"], x)
            unbroken.learn(rl.Decision({"x": x}, made["action"], made["probability"]), x)
        if turn % 3 == 0:
            service.scheduler = Scheduler(service.database)
        service.wait()
        rival.turn(service.clock.now)
    service.wait(1000)
    probe = [{"x": x} for x in (-0.1, 0.0, 0.1)]
    np.testing.assert_allclose(service.model().probabilities(probe), unbroken.probabilities(probe))
    assert service.status()["learned"] == 60


def test_a_row_that_the_learner_refuses_costs_only_that_row(service, tmp_path):
    rl.PerContext([1, 2]).save(path := tmp_path / "start.rgl")
    assert service.ok("PUT", "shop", {"model": str(path), "reward_wait_seconds": 1})["settings"][
        "actions"
    ] == [1, 2]
    service.traffic(
        [{"n": n} for n in range(9)], lambda context, _: 480 if context["n"] == 4 else 1
    )
    status = service.status()
    assert (status["learned"], status["refused"]) == (8, 1)
    assert "refused 1" in status["warnings"][0]
    assert service.model().probabilities({"n": 0}).tolist()[0] in ([0, 1], [1, 0])


def test_actions_change_and_settings_left_out_are_kept(service):
    assert (
        service.request("PUT", "/bandits/shop", {"actions": ["a"], "default_reward": 2}).status_code
        == 201
    )
    early = service.decide()
    assert service.request("PUT", "/bandits/shop", {"actions": ["b"]}).status_code == 200
    assert service.decide()["action"] == "b"
    assert service.reward(early["id"], 1) == "accepted"
    service.wait(601)
    assert (service.status()["learned"], service.status()["settings"]["default_reward"]) == (2, 2)


def test_pinning_and_rolling_back(either):
    either.create()
    for _ in range(3):
        either.traffic(SIDES * 20, by_side)
    assert either.ok("POST", "shop/pin", {"version": 1})["pinned"]
    either.traffic(SIDES * 20, by_side)
    made = either.decide(context=SIDES[0])
    assert (made["model_version"], made["probability"]) == (1, pytest.approx(0.5))
    assert either.ok("POST", "shop/pin", {})["model_version"] == 5
    status = either.ok("POST", "shop/rollback", {"version": 2})
    assert (status["model_version"], status["learned"]) == (6, 40)
    either.traffic(SIDES * 20, by_side)
    assert either.status()["learned"] == 40 + 41  # what lay between is left behind
    assert either.ok("POST", "shop/rollback")["learned"] == 40
    assert either.request("POST", "/bandits/shop/pin", {"version": 99}).status_code == 404


def test_repeating_a_put_with_a_model_file_keeps_what_was_learned(service, tmp_path):
    rl.LinUCB(["a", "b"], seed=0).save(path := tmp_path / "start.rgl")
    service.create(model=str(path))
    service.traffic(SIDES, by_side)
    assert service.create(model=str(path))["learned"] == 2


def test_a_policy_file_is_served_as_it_is(service, tmp_path):
    tables = rl.policies.AllTables(["a", "b"], SIDES)
    rl.policies.Member(tables, [0, 1]).save(path := tmp_path / "policy.rgl")
    service.create(model=str(path))
    assert service.traffic(SIDES * 2, by_side) == ["a", "b", "a", "b"]
    assert service.decide(context=SIDES[0], actions=["b", "c"])["probability"] == 0.5


def test_nothing_is_deleted_unless_a_retention_is_set(either):
    either.create()
    old = either.decide()["id"]
    either.wait()
    either.wait(400 * 86_400)
    assert either.stored(old)["state"] == "defaulted"
    either.create(retention_days=30)
    new = either.decide()["id"]
    either.wait(100)
    assert either.request("GET", f"/bandits/shop/decisions/{old}").status_code == 404
    assert either.stored(new)["state"] == "defaulted"
    assert min(version["version"] for version in either.ok("GET", "shop/versions")) == 3
    assert either.status()["decisions"] == 2


@pytest.mark.parametrize("fault", [MemoryError, UnavailableError])
def test_a_bandit_that_cannot_learn_says_so_and_holds_up_no_other(
    either, monkeypatch, caplog, fault
):
    report = training.TrainingRun.report

    def failing(self, now, **options):
        if self.name == "broken":
            raise fault
        report(self, now, **options)

    for name in ("broken", "shop"):
        either.create(name)
        either.reward(either.decide(name)["id"], 1, name)
    with monkeypatch.context() as patch:
        patch.setattr(training.TrainingRun, "report", failing)
        either.wait(700)
    assert "seconds behind" in either.status("broken")["warnings"][0]
    assert [record.fields["bandit"] for record in caplog.records[-1:]] == ["broken"]
    assert (either.status()["learned"], either.status()["warnings"]) == (1, [])
    either.wait(31)
    assert (either.status("broken")["learned"], either.status("broken")["warnings"]) == (1, [])


def test_a_numeric_id_is_its_text(service):
    service.create()
    assert service.decide(id=0) == service.decide(id="0")
    assert service.reward(0, 1) == "accepted"


def test_a_deferred_id_cannot_be_repeated_as_if_shown(service):
    service.create()
    assert service.decide(id="x", defer=True) == service.decide(id="x", defer=True)
    assert service.request("POST", "/bandits/shop/decisions", {"id": "x"}).status_code == 409


def test_a_large_model_gets_versions_less_often_but_within_ten_minutes(service, monkeypatch):
    monkeypatch.setattr(training, "BYTES_A_SECOND", 0.001)
    service.create()
    service.traffic(SIDES, by_side)
    assert (service.status()["learned"], service.status()["latest_version"]) == (2, 1)
    service.wait(600)
    assert service.status()["latest_version"] == 2
