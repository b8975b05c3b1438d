"""The baseline, the lift and falling back."""

import numpy as np
import pytest

import regretless as rl
from regretless.service.learning.monitor import EarlyRewards, Monitor

HOLDOUT = 0.1


def feed(monitor, rng, learner, baseline, looks, rows=500):
    """The learner always plays another action than the baseline's. Yields after each look."""
    for _ in range(looks):
        held = rng.random(rows) < HOLDOUT
        rewards = rng.random(rows) < np.where(held, baseline, learner)
        monitor.add(held / HOLDOUT, rewards * 1.0, np.ones(rows, bool), HOLDOUT)
        yield monitor


def test_the_lift_holds_at_every_look_and_no_harm_is_invented():
    rng, missed = np.random.default_rng(0), 0
    for truth in [0.0, 0.05] * 10:
        looks = [(m.lift, m.harm) for m in feed(Monitor(1, (0, 1)), rng, 0.3 + truth, 0.3, 25)]
        missed += any(harm or not lift.low <= truth <= lift.high for lift, harm in looks)
    assert missed <= 1
    assert looks[-1][0].high - looks[-1][0].low < 0.15


def test_a_long_good_record_does_not_hide_new_harm():
    rng, monitor = np.random.default_rng(0), Monitor(1, (0, 1))
    assert not any(m.harm for m in feed(monitor, rng, 0.5, 0.3, 200, rows=5000))
    assert any(m.harm for m in feed(monitor, rng, 0.15, 0.3, 20))
    assert monitor.lift.low > 0.15  # the whole record still looks fine


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([0] * 500, None),
        ([0] * 500 + [30] * 19, None),
        ([0] * 80 + [1] * 20, (0, 1)),
        ([0] * 80 + [10, 40] * 10, (0, 60)),
        ([-1010, -1000, -990] * 40, (-1020, -980)),
    ],
)
def test_the_range_is_fixed_from_early_rewards(rewards, expected):
    early = EarlyRewards()
    early.add(np.array(rewards[:50], float))
    assert early.add(np.array(rewards[50:], float)) == expected


def pays(best):
    return lambda _, action: action == best


@pytest.mark.parametrize(("warm_up", "state"), [(1000, "live"), (0, "fallen back")])
def test_the_warm_up_keeps_early_exploring_from_tripping_it(service, warm_up, state):
    service.create(actions=list("abcd"), baseline="a", reward_range=[0, 1], warm_up=warm_up)
    service.traffic([{}], pays("a"))
    service.wait(3)
    service.traffic([{}] * 900, pays("a"))  # all decided by a model that knows next to nothing
    for _ in range(4):
        service.traffic([{}] * 300, pays("a"))
    assert service.status()["state"] == state


def test_harm_falls_back_on_every_replica_until_one_request_resumes(start, url):
    one, other = start(url), start(url)
    one.create(baseline="a", warm_up=100)
    for _ in range(4):
        one.traffic([{}] * 100, pays("b"))
    assert one.ok("POST", "shop/pin", {"version": 4})["state"] == "live"
    assert other.decide()["action"] == "b" or other.decide()["action"] == "b"
    for _ in range(3):
        one.traffic([{}] * 200, pays("a"))
    status = other.status()
    assert (status["state"], status["harm"]["high"] < 0) == ("fallen back", True)
    assert "POST /bandits/shop/resume" in status["warnings"][0]
    other.engine.catalog.refresh()
    assert {(d["action"], d["probability"]) for d in (one.decide(), other.decide())} == {("a", 1)}
    status = other.ok("POST", "shop/resume")
    other.wait()
    assert (status["state"], other.status()["state"], status["harm"]) == ("live", "live", None)
    assert other.decide()["probability"] < 1


def test_with_no_baseline_harm_only_warns(service, tmp_path):
    learner = rl.EpsilonGreedy(["a", "b"], epsilon=0.3, seed=0)
    learner.learn_many([rl.Decision({}, action, 0.5) for action in "ab"], [0, 1])
    learner.save(path := tmp_path / "wrong.rgl")
    service.create(model=str(path), warm_up=0, reward_range=[0, 1])
    service.ok("POST", "shop/pin", {"version": 1})
    for _ in range(4):
        chosen = service.traffic([{}] * 200, pays("a"))
    status = service.status()
    assert status["lift"]["low"] < 0.15 - 0.5 < status["lift"]["high"] < 0
    assert "worse than uniform play" in status["warnings"][0]
    assert chosen.count("b") > 150


def test_shadow_mode_serves_a_baseline_policy_and_still_learns(service, tmp_path):
    contexts = [{"x": 0}, {"x": 1}]
    rl.policies.Member(rl.policies.AllTables(["1", "2"], contexts), [1, 0]).save(tmp_path / "p.rgl")
    service.create(actions=[1, 2], baseline=str(tmp_path / "p.rgl"), holdout=1)
    (tmp_path / "p.rgl").unlink()
    assert service.traffic(contexts * 2, pays(1)) == [2, 1, 2, 1]
    status = service.status()
    assert (status["state"], status["learned"], status["lift"]) == ("shadow", 4, None)


def test_it_warns_when_no_reward_has_ever_arrived(service):
    service.create()
    service.decide()
    assert service.status()["warnings"] == []
    service.wait()
    assert "No reward has ever arrived" in service.status()["warnings"][0]


def test_shadow_mode_does_not_use_up_the_warm_up(service):
    service.create(actions=list("abcd"), baseline="a", holdout=1, warm_up=200)
    service.traffic([{}] * 200, pays("a"))
    assert service.create(actions=list("abcd"), holdout=0.1)["state"] == "warming up"
    service.traffic([{}] * 200, pays("a"))
    assert service.status()["state"] == "live"


@pytest.mark.parametrize("setting", ["baseline", "model"])
def test_a_fixed_policy_cannot_be_left_with_none_of_its_actions(service, tmp_path, setting):
    rl.Always("a").save(path := tmp_path / "policy.rgl")
    given = {setting: str(path)}
    service.create(**given)
    for change in ({}, given):
        response = service.request("PUT", "/bandits/shop", {"actions": ["b", "c"], **change})
        assert f"The {setting}'s actions, 'a', would not be on offer" in response.json()["error"]
    assert service.status()["settings"]["actions"] == ["a", "b"]


def test_a_vanishing_holdout_does_not_stop_the_monitor():
    monitor = Monitor(1, (0, 1))
    monitor.add(np.ones(9), np.ones(9), np.ones(9, bool), 1e-320)
    assert str(monitor.lift.value) == "0.0"


def test_the_dashboard_gives_no_figure_for_a_lift_that_is_not_clear(service):
    service.create(reward_range=[0, 1])
    service.traffic([{}] * 10, lambda *_: 1)
    assert "Not yet clear (-" in service.request("GET", "/dashboard/shop").text
