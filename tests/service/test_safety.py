"""The baseline, the lift and falling back."""

from itertools import compress

import numpy as np
import pytest

import regretless as rl
from regretless.evaluation.evidence import Evidence
from regretless.service.engine import only
from regretless.service.requests import AddressedReward, DecisionRequest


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
    other.engine.served.refresh()
    assert {(d["action"], d["probability"]) for d in (one.decide(), other.decide())} == {("a", 1)}
    status = other.ok("POST", "shop/resume")
    other.wait()
    assert (status["state"], other.status()["state"], status["harm"]) == ("live", "live", None)
    assert other.decide()["probability"] < 1


def test_with_no_baseline_harm_only_warns(service, tmp_path):
    learner = rl.EpsilonGreedy(["a", "b"], epsilon=0.3, seed=0)
    learner.learn_many([rl.Decision({}, action, 0.5) for action in "ab"], [0, 1])
    learner.save(path := tmp_path / "wrong.rgl")
    service.create(model=str(path), holdout=0, warm_up=0, reward_range=[0, 1])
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


def test_the_dashboard_gives_no_figure_for_a_lift_that_is_not_clear(service):
    service.create(reward_range=[0, 1])
    service.traffic([{}] * 10, lambda *_: 1)
    assert "Not yet clear (-" in service.request("GET", "/dashboard/shop").text


def rates(rng, **by_action):
    return lambda _, action: rng.random() < by_action[action]


@pytest.mark.parametrize("first", [1, 10_000])
def test_an_early_outlier_does_not_delay_the_fall_back(service, tmp_path, first):
    rl.Always("b").save(path := tmp_path / "poor.rgl")
    service.create(model=str(path), baseline="a")
    service.reward(service.decide()["id"], first)
    reward_of = rates(np.random.default_rng(0), a=0.6, b=0.2)
    for _ in range(8):
        service.traffic([{}] * 250, reward_of)
    status = service.status()
    assert (status["state"], status["reward_range"]) == ("fallen back", [0, 1])

    after = service.ok("POST", "shop/rollback", {"version": 1})
    service.traffic([{}] * 10, reward_of)
    for later in (after, service.status()):
        assert [later[key] for key in ("harm", "lift", "fell_back")] == [
            status[key] for key in ("harm", "lift", "fell_back")
        ]
    service.ok("POST", "shop/resume")
    history = service.ok("GET", "shop/changes")
    assert [each["kind"] for each in history] == ["resumed", "rolled back", "fell back", "created"]
    assert history[2]["detail"]["harm"] == status["harm"]


def test_shadow_mode_refuses_what_the_baseline_cannot_decide(service):
    service.create(actions=None, baseline="standrad", holdout=1)
    body = {"actions": ["standard", "new"]}
    assert "'standrad'" in service.refused("POST", "shop/decisions", body)
    service.create(actions=["a", "b", "c"], baseline="a")
    for body in ({"exclude": ["a"]}, {"actions": ["b", "c"]}, {"count": 2}):
        assert "holdout 1" in service.refused("POST", "shop/decisions", body)
    service.create("beside", holdout=1)
    assert "Send `baseline`" in service.refused("POST", "beside/decisions", {})
    assert "not on offer" in service.refused("POST", "beside/decisions", {"baseline": "z"})
    assert service.decide("beside", baseline="b")["action"] == "b"
    assert service.status()["decisions"] == 0


def test_a_live_baseline_that_is_not_on_offer_is_left_out_and_reported(service, tmp_path):
    rl.Always("b").save(path := tmp_path / "b.rgl")
    service.create(actions=list("abc"), model=str(path), baseline="a", holdout=0.5)
    service.create(actions=list("abc"), reward_range=[0, 1])
    assert service.traffic([{}] * 50, pays("b"), exclude=["a"]) == ["b"] * 50
    status = service.status()
    assert (status["lift"], "not on offer in 50" in status["warnings"][0]) == (None, True)


def test_each_requests_own_baseline_is_compared_with_and_fallen_back_to(service, tmp_path):
    rl.Always("c").save(path := tmp_path / "poor.rgl")
    service.create(actions=list("abc"), model=str(path), holdout=0.2, warm_up=0)
    for own in "ababab":
        chosen = service.traffic([{}] * 100, pays(own), baseline=own)
    status = service.status()
    assert (status["state"], status["lift_against"]) == ("fallen back", "baseline")
    assert chosen == ["b"] * 100


def test_personalizers_apprentice_mode_plays_the_first_action(service):
    service.create(actions=None, holdout=1)
    for version, first in [("v1.1-preview.1", "x"), ("v1.1-preview.3", "y"), ("v1.0", "z")]:
        body = {"actions": [{"id": id} for id in dict.fromkeys(first + "xyz")]}
        ranked = service.ok("POST", f"shop/personalizer/{version}/rank", body)
        assert ranked["ranking"][0] == {"id": first, "probability": 1}
        path = f"/bandits/shop/personalizer/{version}/events/{ranked['eventId']}/reward"
        assert service.request("POST", path, {"value": 1}).status_code == 204


def test_the_holdout_has_a_default_for_each_kind_of_bandit(service, tmp_path):
    rl.Always("a").save(path := tmp_path / "a.rgl")
    assert service.create("fixed", model=str(path))["holdout"] == 0
    changes = [{}, {"baseline": "a"}, {"holdout": 1}, {"baseline": None}, {"holdout": 0}, {}]
    found = [service.create(**change)["settings"]["holdout"] for change in changes]
    assert found == [0.05, 0.1, 1, 0.05, 0, 0]


def test_it_warns_when_rewards_or_activations_stop(service):
    service.create()
    service.traffic([{}] * 300, pays("a"))
    assert service.status()["warnings"] == []
    service.traffic([{}] * 150, lambda *_: 0)
    assert "No reward has arrived for the 15" in service.status()["warnings"][0]
    service.traffic([{}] * 10, lambda *_: 1)
    service.traffic([{}] * 100, lambda *_: 0, defer=True)
    (warning,) = service.status()["warnings"]
    assert "100 decisions were deferred and never activated (since" in warning


def waiting_traffic(service, count, reward_of):
    """Returns whether each was held out, and its reward. The wait does not end."""
    requests = [DecisionRequest({}, unit=f"{service.clock.now} {at}") for at in range(count)]
    made = [only([each]) for each in service.run(service.engine.decide("shop", requests))]
    rewards = [AddressedReward(reward_of(each.held_out), id=each.id) for each in made]
    service.run(service.engine.reward("shop", rewards))
    return [(each.held_out, reward.value) for each, reward in zip(made, rewards, strict=True)]


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("change", ["fall back", "pin"])
def test_decisions_that_wait_through_a_change_count_once(service, tmp_path, change, minimize):
    rl.Always("b").save(path := tmp_path / "b.rgl")
    settings = {"model": str(path), "baseline": "a", "holdout": 0.3, "minimize": minimize}
    service.create(**settings, warm_up=0 if change == "fall back" else 10**6)
    service.wait(3)
    rng, seen, sign = np.random.default_rng(0), [], -1 if minimize else 1
    for learner in (0.9, 0.9, 0.0, 0.0):
        seen += waiting_traffic(
            service,
            100 if learner else 600,
            lambda held, rate=learner: 1 + sign * (rng.random() < (0.7 if held else rate)),
        )
        service.wait(6)
    if change == "pin":
        service.ok("POST", "shop/pin", {"version": 1})
    assert (service.status()["waiting"], service.status()["pinned"]) == (600, change == "pin")
    assert (service.status()["state"] == "fallen back") == (change == "fall back")
    service.wait()
    held, rewards = np.transpose(seen)
    lift = Evidence.of_holdout(held, rewards).lift().value
    gained, played = service.status()["gained"], int(np.sum(held == 0))
    assert (gained["value"], gained["decisions"]) == (pytest.approx(lift * played), played)
    assert max(sign * gained["low"], sign * gained["high"]) < 0
    assert 'class="bad"' in service.request("GET", "/dashboard/shop").text


def test_the_monitor_runs_on_while_costs_and_worths_change(service, tmp_path):
    rl.Always("b").save(path := tmp_path / "b.rgl")
    service.create(model=str(path), baseline="a", holdout=0.3, worth={"sale": 10})
    rng, held, payoffs = np.random.default_rng(0), [], []
    for step in range(1, 5):
        service.create(costs={"b": step / 10}, worth={"sale": 10 + step})
        for out, sales in waiting_traffic(service, 100, lambda _: 1.0 * (rng.random() < 0.3)):
            held.append(out)
            payoffs.append((10 + step) * sales - step / 10 * (not out))
        service.wait(4)
    service.wait()
    status, expected = service.status(), Evidence.of_holdout(held, payoffs).lift().value
    assert (status["lift"]["value"], status["lift"]["decisions"]) == (pytest.approx(expected), 400)
    sold = np.array(payoffs) > 0
    means = {
        "mean": sold.mean(),
        "learner": sold[~np.array(held)].mean(),
        "control": sold[held].mean(),
    }
    assert status["outcomes"] == {"sale": pytest.approx(means)}


@pytest.mark.parametrize("slow", ["b", "ab"])
def test_the_status_says_when_one_action_s_rewards_come_late(either, slow):
    either.create(holdout=0.5, report_lag_seconds=0)
    made = [either.decide() for _ in range(60)]
    late = [each["action"] in slow and at % 3 > 0 for at, each in enumerate(made)]
    for is_late in (False, True):
        for each in compress(made, np.equal(late, is_late)):
            either.reward(each["id"], 1)
        either.wait()
    (warning,) = either.status()["warnings"]
    assert "arrived after the wait" in warning
    assert ("for 'b' and 0% for 'a'" in warning) == (slow == "b")


@pytest.mark.parametrize(("failure", "minimize"), [(30_000, True), (0, False)])
def test_it_says_when_every_action_fails_or_a_feed_sends_zeros(service, failure, minimize):
    service.create(minimize=minimize)
    rng = np.random.default_rng(0)
    for fails in (False, True, False):
        waiting_traffic(service, 200, lambda _, f=fails: failure if f else rng.uniform(200, 600))
        service.wait()
        assert any("did worse than is usual" in w for w in service.status()["warnings"]) == fails
    assert "Rewards recovered, after 20" in service.request("GET", "/dashboard/shop").text


@pytest.mark.parametrize("verdicts", [[1], [1, 0]])
def test_a_judged_sample_is_no_fault_unless_only_successes_are_sent(service, verdicts):
    service.create(default_reward=None)
    for at, made in enumerate(service.ok("POST", "shop/decisions", [{}] * 40)[:10]):
        service.reward(made["id"], verdicts[at % len(verdicts)])
    service.wait()
    assert len(service.status()["warnings"]) == (verdicts == [1])
