"""Rewards by unit and time, waits that grow, and exports of events and of what is new."""

import numpy as np
import polars as pl
from command import regretless

import regretless as rl
from regretless.service.times import iso

HOUR, DAY = 3_600, 86_400


def send(service, *rewards):
    replies = service.ok("POST", "shop/rewards", [{"value": 1} | each for each in rewards])
    return [(each.get("id"), each.get("status") or each["code"]) for each in replies]


def exported(service, tmp_path, *options):
    ran = regretless(
        "export", "shop", "--db", service.url, "--out", tmp_path / "x.parquet", *options
    )
    assert ran.status == 0, ran.err
    return pl.read_parquet(tmp_path / "x.parquet")


def test_a_reward_goes_to_its_units_latest_decision_before_it(either):
    either.create(reward_wait_seconds=100)
    start = either.clock.now
    for id, defer in (("first", False), ("second", False), ("unseen", True)):
        either.decide(id=id, unit="ann", defer=defer)
        either.clock.now += 20
    either.clock.now += 65
    times = [start - 1, start + 19, iso(start + 20), start + 119, start + 121]
    table = [{"unit": "ann", "time": time, "event_id": n} for n, time in enumerate(times)]
    table += [{"unit": "bob", "time": start, "event_id": 1}]
    outcome = [(None, "unmatched"), ("first", "accepted"), *[("second", "accepted")] * 2]
    outcome += [("second", "late"), (None, "unmatched")]
    assert send(either, *table) == outcome
    assert (before := either.counts()) == (3, 3, 1, 2)
    again = [(id, status.replace("accepted", "duplicate")) for id, status in outcome]
    assert (send(either, *table), either.counts()) == (again, before)
    assert (either.stored("second")["reward"], either.stored("second")["late_reward"]) == (2, 1)


def test_an_event_id_is_known_again_after_a_newer_decision(service):
    service.create()
    service.decide(id="first", unit=7)
    order = {"unit": 7, "event": "sale", "event_id": "order-1"}
    assert send(service, order, order) == [("first", "accepted"), ("first", "duplicate")]
    service.clock.now += 1
    service.decide(id="second", unit=7)
    assert send(service, order) == [("first", "duplicate")]
    assert send(service, order | {"value": 2})[0][1] == "ignored"
    assert send(service, order | {"event": "refund", "value": -1}) == [("second", "accepted")]


def test_a_reward_for_a_sticky_unit_goes_to_its_latest_visit(either):
    either.create(sticky_seconds=100)
    either.decide(id="draw", unit=1)
    either.clock.now += 5
    either.decide(id="repeat", unit=1)
    earlier = {"unit": 1, "time": either.clock.now - 1}
    assert send(either, {"unit": 1}, earlier) == [("repeat", "accepted"), ("draw", "accepted")]


def test_a_reward_that_cannot_be_placed_is_refused(service):
    service.create()
    service.decide(id="x", unit="u")
    now = service.clock.now
    wrong = [{}, {"id": "x", "unit": "u"}, {"unit": "u", "time": "noon"}]
    wrong += [{"id": "x", "time": time} for time in (now * 1000, now + HOUR, now - HOUR)]
    assert send(service, *wrong) == [(None, 422)] * 6
    assert service.stored("x")["events"] == []


def test_rewards_that_matched_nothing_are_erased_and_expire(service, tmp_path):
    service.create(retention_days=1)
    send(service, {"unit": "ann"}, {"unit": "bob"})
    service.ok("DELETE", "shop/units/ann")
    assert exported(service, tmp_path, "--events")["unit"].to_list() == ["bob"]
    service.traffic([{}], lambda *_: 0)
    service.wait(2 * DAY)
    assert exported(service, tmp_path, "--events").is_empty()


def test_the_default_wait_grows_and_the_export_keeps_slow_sales(service, tmp_path):
    """The better action's sales all take three hours."""
    service.create(reward_wait_seconds=None, holdout=1, baseline="a")
    assert service.row().wait == 600
    rng, statuses = np.random.default_rng(0), []
    for _ in range(2):
        made = service.ok("POST", "shop/decisions", [{"baseline": a} for a in "ab" * 200])
        sold = [m for m in made if rng.random() < {"a": 0.2, "b": 0.5}[m["action"]]]
        send(service, *({"id": each["id"]} for each in sold if each["action"] == "a"))
        service.wait(3 * HOUR)
        slow = send(service, *({"id": each["id"]} for each in sold if each["action"] == "b"))
        statuses.append({status for _, status in slow})
        service.wait(DAY)
    assert statuses == [{"late"}, {"accepted"}]
    assert 3 * HOUR < service.row().wait < 8 * HOUR
    log = exported(service, tmp_path)
    assert 0.42 < log.filter(action="b")["reward"].mean() < 0.58
    assert log["late_reward"].null_count() == 800


def test_one_stray_reward_does_not_grow_the_wait(service):
    service.create(reward_wait_seconds=None)
    service.decide(id="x")
    service.wait(DAY)
    assert service.reward("x", 1) == "late"
    service.wait()
    assert service.row().wait == 600


def test_past_a_wait_that_was_set_the_export_marks_what_came_late(service, tmp_path):
    service.create()
    made = [service.decide()["id"] for _ in range(5)]
    service.reward(made[0], 30, event="sale")
    service.wait()
    send(service, *({"id": id, "event": "refund", "value": -30} for id in made[:3]))
    service.wait()
    log = exported(service, tmp_path).select("reward", "late_reward")
    assert log.rows() == [(30, -30), (0, -30), (0, -30), (0, None), (0, None)]
    assert service.row().wait == 10


def test_decisions_come_to_stay_open_for_a_nightly_table(either):
    either.create(reward_wait_seconds=HOUR)
    statuses = []
    for day in range(2):
        units = [f"{day}-{n}" for n in range(10)]
        either.ok("POST", "shop/decisions", [{"unit": unit} for unit in units])
        bought = either.clock.now + 60
        either.wait(20 * HOUR)
        statuses.append({s for _, s in send(either, *({"unit": u, "time": bought} for u in units))})
        either.wait(4 * HOUR)
    assert statuses == [{"late"}, {"accepted"}]
    either.wait(2 * DAY)
    status = either.status()
    assert (status["waiting"], either.row().wait, status["seconds_behind"]) == (0, HOUR, 0)


def test_every_event_and_every_decision_can_be_exported(either, tmp_path):
    either.create(sticky_seconds=100, default_reward=None)
    action = either.decide(id="finished", unit=1)["action"]
    either.decide(id="unanswered")
    either.decide(id="inactive", defer=True)
    send(either, {"unit": 1, "event": "sale", "event_id": "o1", "value": 5}, {"unit": 2})
    either.wait()
    either.decide(id="repeat", unit=1)
    either.decide(id="waiting")
    log = exported(either, tmp_path, "--all")
    assert (len(log), log["id"].to_list()) == (5, log["state"].to_list())
    assert exported(either, tmp_path, "--events").drop("time").rows() == [
        ("finished", "1", "sale", "o1", 5, action, "accepted"),
        (None, "2", None, None, 1, None, "unmatched"),
    ]


def test_a_bookmark_gives_each_decision_and_event_once(either, tmp_path):
    def new():
        decisions = exported(either, tmp_path, "--bookmark", tmp_path / "place")["id"]
        events = exported(either, tmp_path, "--bookmark", tmp_path / "place", "--events")
        return decisions.to_list(), events["decision_id"].to_list()

    either.create(reward_wait_seconds=100)
    either.decide(id="slow")
    either.create()
    either.reward(either.decide(id="quick")["id"], 1)
    either.wait()
    assert new() == (["quick"], ["quick"])
    either.clock.now -= 5  # a replica whose clock is behind
    either.reward("slow", 1)
    either.wait(100)
    assert [new(), new()] == [(["slow"], ["slow"]), ([], [])]
    either.create("other")
    options = "--db", either.url, "--out", tmp_path / "x.csv", "--bookmark", tmp_path / "place"
    assert "another bandit" in regretless("export", "other", *options).err


def test_a_date_comes_after_that_day_s_decisions_and_an_only_outcome_needs_no_name(service):
    service.create(reward_wait_seconds=3 * 86_400, worth={"sale": 10})
    made = []
    for _ in range(3):
        made.append(service.decide(unit="ann"))
        service.clock.now += 86_400 * (len(made) < 3)
    dates = [service.stored(each["id"])["time"][:10] for each in made]
    orders = [{"unit": "ann", "time": date, "event_id": date, "value": 1} for date in dates]
    receipts = service.ok("POST", "shop/rewards", orders)
    assert [(r["id"], r["status"]) for r in receipts] == [(m["id"], "accepted") for m in made]
    again = service.ok("POST", "shop/rewards", [order | {"event": "sale"} for order in orders])
    assert {receipt["status"] for receipt in again} == {"duplicate"}


def test_the_exported_events_add_up_to_the_exported_rewards(service, tmp_path):
    service.create(sticky_seconds=100, reward_wait_seconds=50)
    for id, unit in (("draw", 1), ("other", 2), ("repeat", 1)):
        service.decide(id=id, unit=unit)
        service.clock.now += 1
    send(service, {"id": "repeat", "value": 2}, {"id": "other"}, {"id": "other", "value": 3})
    service.wait(60)
    decisions, events = (exported(service, tmp_path, *flags) for flags in ([], ["--events"]))
    (rows,) = rl.read_log(decisions, events=events).chunks()
    assert rows.totals.tolist() == decisions["reward"].to_list() == [2, 1]
