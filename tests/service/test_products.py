"""Funnels, returning users, rankings and arrays."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from command import regretless
from scipy import stats

import regretless as rl
from regretless.service.store import crediting


def exported(service, tmp_path, *options):
    out = tmp_path / "log.parquet"
    ran = regretless("export", "shop", "--db", service.url, "--out", out, *options)
    assert ran.status == 0, ran.err
    return pl.read_parquet(out)


@pytest.mark.parametrize("default", [0, None])
def test_named_events_add_up_and_every_one_is_kept(either, tmp_path, default):
    either.create(default_reward=default)
    either.decide(id="x")
    sent = [("click", 1), ("click", 1), ("click", 2), ("click", 2), ("purchase", 50)]
    replies = []
    for event, value in sent:
        replies.append(
            either.ok("POST", "shop/decisions/x/reward", {"value": value, "event": event})
        )
        either.wait(1)
    assert [(each["status"], each["reward"]) for each in replies] == [
        *[("accepted", 1), ("duplicate", 1), ("ignored", 1), ("ignored", 1), ("accepted", 51)]
    ]
    either.wait()
    assert either.reward("x", -50, event="refund") == "late"
    stored = either.stored("x")
    assert [(e["event"], e["value"], e["status"]) for e in stored["events"]] == [
        *[("click", 1, "accepted"), ("click", 2, "ignored"), ("purchase", 50, "accepted")],
        ("refund", -50, "late"),
    ]
    assert (stored["reward"], stored["late_reward"], either.status()["learned"]) == (51, -50, 1)
    assert exported(either, tmp_path)["reward"].to_list() == [51]


def test_a_decision_takes_only_so_many_events(service, monkeypatch):
    monkeypatch.setattr(crediting, "MAX_EVENTS", 2)
    service.create()
    service.decide(id="x")
    events = [{"id": "x", "value": 1, "event": name} for name in "abcb"]
    replies = service.ok("POST", "shop/rewards", events)
    assert [each.get("status") for each in replies] == ["accepted", "accepted", None, "duplicate"]


def test_each_item_of_an_array_has_its_own_result(either):
    either.create()
    items = [{"id": "x", "defer": True}, {"contxt": {}}, {"id": "x", "context": {"a": 1}}, 7]
    made = either.ok("POST", "shop/decisions", [*items, {"id": "y", "defer": True}, items[0]])
    assert [each.get("code") for each in made] == [None, 422, 409, 422, None, None]
    assert made[0] == made[-1]
    rewards = [{"id": "x", "value": 1}, {"id": "z", "value": 1}, {"value": 1}]
    replies = either.ok("POST", "shop/rewards", rewards)
    assert replies[0] == {"id": "x", "status": "accepted", "reward": 1}
    assert [each["code"] for each in replies[1:]] == [404, 422]
    assert either.ok("POST", "shop/activations", [{"id": "x"}])[0]["status"] == "accepted"
    either.wait()
    assert (either.status()["learned"], either.status()["never_activated"]) == (1, 1)
    assert either.ok("POST", "shop/decisions", []) == []
    assert "at most 1,000" in either.refused("POST", "shop/decisions", [{}] * 1001)


def test_a_unit_is_always_or_never_held_out_on_any_replica(start, sqlite_url, tmp_path):
    one, other = start(sqlite_url), start(sqlite_url)
    rl.Always("b").save(path := tmp_path / "b.rgl")
    one.create(model=str(path), baseline="a", holdout=0.25)
    units = [f"u{n}" for n in range(800)]
    first, second = (each.traffic([{}] * 800, lambda *_: 0, units=units) for each in (one, other))
    assert first == second
    assert 160 < first.count("a") < 240
    log = exported(one, tmp_path)
    assert set(log.select("action", "probability", "holdout").rows()) == {
        ("a", 0.25, True),
        ("b", 0.75, False),
    }
    assert log["unit"].n_unique() == 800


def test_a_sticky_unit_keeps_its_action_while_it_is_on_offer(start, url, tmp_path):
    one, other = start(url), start(url)
    one.create(actions=list(range(100)), sticky_seconds=100)
    first, *repeats = one.ok("POST", "shop/decisions", [{"unit": 7}] * 3)
    one.wait(5)
    repeats.append(other.decide(unit="7", context={"page": 2}, id="again"))
    assert {(each["action"], each["probability"]) for each in repeats} == {(first["action"], 1)}
    assert one.stored("again")["repeats"] == first["id"]
    assert other.reward("again", 30) == "accepted"
    one.wait(6)
    later = start(url).decide(unit=7)
    assert (later["action"], one.reward(later["id"], 5)) == (first["action"], "accepted")
    one.wait()
    assert exported(one, tmp_path).select("id", "reward").rows() == [(first["id"], 30)]
    assert [one.status()[key] for key in ("learned", "repeats", "waiting")] == [1, 4, 0]

    moved = one.decide(unit=7, exclude=[first["action"]])
    assert (moved["probability"] < 1, one.decide(unit=7)["action"]) == (True, moved["action"])
    one.wait(101)
    assert one.decide(unit=7)["probability"] < 1


def test_replicas_that_meet_a_unit_at_once_draw_for_it_once(start, postgres):
    url = postgres.new_database()
    replicas = [start(url), start(url)]
    replicas[0].create(actions=list(range(100)), sticky_seconds=100)
    with ThreadPoolExecutor(2) as pool:
        found = pool.map(lambda own: [own.decide(unit=n)["action"] for n in range(40)], replicas)
    assert next(found) == next(found)


def test_a_rankings_logged_probabilities_are_those_used(service):
    service.create(actions=list("abcd"), holdout=0.3)
    for _ in range(2):
        service.traffic([{}] * 20, lambda _, action: action in "ab")
    body = [{"count": 2, "exclude": ["d", "gone"], "baseline": ["c", "a"]}] * 1000
    made = [each for _ in range(4) for each in service.ok("POST", "shop/decisions", body)]
    counts, logged = Counter(), {}
    for each in made:
        (top, p), (second, q) = (placed.values() for placed in each["ranking"])
        assert (each["action"], each["probability"]) == (top, p)
        counts[top + second] += 1
        assert logged.setdefault(top + second, p * q) == pytest.approx(p * q)
    assert set(counts) <= {"ab", "ac", "ba", "bc", "ca", "cb"}
    assert (logged["ca"] >= 0.3, sum(logged.values())) == (True, pytest.approx(1, abs=0.003))
    expected = np.array([logged[order] for order in counts])
    assert stats.chisquare(list(counts.values()), 4000 * expected / expected.sum()).pvalue > 0.001


def test_rankings_are_learned_exported_and_measured_whole(either, tmp_path):
    appeal, seen = dict(zip("abcdefgh", [0.8, 0.6] + [0.05] * 6, strict=True)), [1, 0.6]
    rng, shown = np.random.default_rng(0), []
    either.create(actions=list(appeal), holdout=0.2)
    for _ in range(8):
        shown += (made := either.ok("POST", "shop/decisions", [{"count": 2}] * 200))
        clicks = [
            {"id": each["id"], "action": placed["action"], "value": 1}
            for each in made
            for placed, share in zip(each["ranking"], seen, strict=True)
            if rng.random() < appeal[placed["action"]] * share
        ]
        either.ok("POST", "shop/rewards", clicks)
        either.wait()
    orders = ["".join(placed["action"] for placed in each["ranking"]) for each in shown]
    assert sum(order in ("ab", "ba") for order in orders[-200:]) > 140
    uniform = np.mean(list(appeal.values())) * sum(seen)
    earned = np.mean([appeal[top] + seen[1] * appeal[second] for top, second in orders])
    status = either.status()
    assert 0 < status["lift"]["low"] < (earned - uniform) / 0.8 < status["lift"]["high"]
    assert status["learned"] == status["lift"]["decisions"] == 1600

    log = exported(either, tmp_path)
    assert log["position"].to_list() == [1, 2] * 1600
    assert ("".join(log["action"]), log["reward"].sum()) == ("".join(orders), status["rewards"])
    top, second = log.head(2).to_dicts()
    assert json.loads(second["offered_probabilities"])["abcdefgh".index(top["action"])] == 0


def test_each_position_without_a_reward_has_the_default_in_a_mixed_batch(either, monkeypatch):
    taught = []
    monkeypatch.setattr(rl.Bandit, "learn_many", lambda _, *given: taught.append(given))
    either.create(actions=list("abc"), default_reward=-1)
    made = [either.decide(count=count) for count in (3, None, 2, 1)]
    either.reward(made[0]["id"], 5, action=made[0]["ranking"][1]["action"])
    either.reward(made[1]["id"], 7)
    either.wait()
    ((decisions, rewards),) = taught
    placed = [one for each in made for one in each.get("ranking") or [each]]
    assert list(decisions.action) == [each["action"] for each in placed]
    assert list(decisions.probability) == [each["probability"] for each in placed]
    assert rewards.tolist() == [-1, 5, -1, 7, -1, -1, -1]
    assert [either.stored(each["id"])["reward"] for each in made] == [3, 7, -2, -1]


def test_a_rankings_reward_names_an_action_that_was_shown(service, tmp_path):
    service.create(actions=[1, 2, 3], default_reward=None)
    made = service.decide(id="x", count=2, exclude=["3"])
    for body in ({"value": 1}, {"value": 1, "action": 3}):
        assert "`action` must be one" in service.refused("POST", "shop/decisions/x/reward", body)
    assert service.reward("x", 4, action=str(made["ranking"][1]["action"])) == "accepted"
    service.refused("POST", "shop/decisions", {"id": "x", "count": 1, "exclude": [3]}, 409)
    assert "only 3 actions" in service.refused("POST", "shop/decisions", {"count": 4})
    assert "Every action" in service.refused("POST", "shop/decisions", {"exclude": [1, 2, 3]})
    service.wait()
    assert exported(service, tmp_path)["reward"].to_list() == [None, 4]
    assert service.status()["learned"] == 1


def test_costs_and_exploration_change_decisions_and_keep_what_was_learned(service, tmp_path):
    def sale(_, action):
        return {"1": 10, "2": 8}[str(action)]

    def probability_of_first():
        return service.stored(service.decide(defer=True)["id"])["probabilities"][0]

    service.create(actions=[1, 2], holdout=0.2)
    for _ in range(3):
        service.traffic([{}] * 100, sale)
    assert probability_of_first() > 0.85
    assert service.create(actions=[1, 2], costs={"1": 5})["learned"] == 300
    assert probability_of_first() < 0.15
    assert service.model().probabilities({})[0, 1] > 0.95
    service.traffic([{}] * 1000, sale)
    lift = service.status()["lift"]
    assert lift["decisions"] == 1300  # it gains up to 1 a decision at first, and then up to 1.5
    assert 0 < lift["low"] < (300 * 0.8 + 1000 * 1.5) / 1300 < lift["high"]
    assert set(exported(service, tmp_path)["reward"]) == {8, 10}
    service.create(actions=[1, 2], costs=None, min_exploration=0.5)
    assert probability_of_first() == pytest.approx(0.1 + 0.8 * 0.75, abs=0.02)
    assert "'3'" in service.create(actions=[1, 2], costs={"3": 1})["warnings"][0]

    rl.LinUCB(["a", "b"]).save(path := tmp_path / "linear.rgl")
    other = {"model": str(path), "costs": {"a": 1}}
    assert "needs the default learner" in service.refused("PUT", "other", other)


def test_a_draw_that_was_never_activated_stops_sticking(either):
    either.create(actions=list(range(100)), sticky_seconds=1000)
    either.decide(unit=7, defer=True)
    either.decide(unit=7, defer=True)
    either.wait()
    fresh = either.decide(unit=7)
    assert fresh["probability"] < 1
    either.wait()
    assert either.stored(either.decide(unit=7)["id"])["repeats"] == fresh["id"]
    assert (either.status()["learned"], either.status()["never_activated"]) == (1, 2)


@pytest.mark.parametrize("how", ["deferred", "at once", "in one array"])
def test_showing_a_repeat_activates_its_draw(either, tmp_path, how):
    either.create(actions=list(range(100)), sticky_seconds=1000)
    lost, shown = {"unit": 7, "id": "lost", "defer": True}, {"unit": 7, "id": "shown"}
    if how == "in one array":
        draw, repeat = either.ok("POST", "shop/decisions", [lost, shown])
    else:
        draw, repeat = either.decide(**lost), either.decide(**shown, defer=how == "deferred")
    if how == "deferred":
        either.ok("POST", "shop/decisions/shown/activate")
    either.reward("shown", 30)
    either.wait()
    assert draw["action"] == repeat["action"] == either.decide(unit=7)["action"]
    log = exported(either, tmp_path).select("id", "probability", "reward")
    assert (log.rows(), either.status()["learned"]) == ([("lost", draw["probability"], 30)], 1)


@pytest.mark.parametrize("held_out", [True, False])
def test_a_heavy_unit_lends_its_rewards_to_neither_side(service, held_out):
    """Everyone pays 3 more for the best action. The heavy unit pays 20 more for any."""
    best, rng = "b" if held_out else "a", np.random.default_rng(0)
    service.create(baseline="a", holdout=0.3, warm_up=10**6)
    probes = service.ok("POST", "shop/decisions", [{"unit": n, "defer": True} for n in range(30)])
    stored = (service.stored(each["id"]) for each in probes)
    heavy = next(each["unit"] for each in stored if each["held_out"] == held_out)
    for _ in range(10):
        units = [heavy if rng.random() < 0.2 else f"u{rng.integers(10**9)}" for _ in range(200)]
        extras = iter(20 * (unit == heavy) for unit in units)
        service.traffic(
            [{}] * 200, lambda _, action, x=extras: 3 * (action == best) + next(x), units=units
        )
    assert service.model().probabilities({})[0, "ab".index(best)] > 0.9
