"""Learning from decisions before their wait ends."""

from collections import defaultdict

import numpy as np
import pytest

import regretless as rl
from regretless.service.learning import training
from regretless.service.learning.scheduler import Scheduler
from regretless.service.store import closed, journal, stretches

HOUR, DAY = 3_600, 86_400


@pytest.fixture
def taught(monkeypatch):
    """Gives the stretches that a bandit's latest version has learned, by the decision's unit."""
    teach = training.teach

    def record(learner, offer, lessons):
        teach(learner, offer, lessons)
        for decision, amounts, start, end in lessons:
            learner.notes.learned.append(f"{decision.unit} {start} {end} {np.sum(amounts)}")

    def read(service):
        by_unit = defaultdict(list)
        for unit, *figures in map(str.split, service.model().notes.learned):
            by_unit[unit].append(tuple(map(float, figures)))
        return by_unit

    monkeypatch.setattr(training, "teach", record)
    return read


def assert_whole(parts, total):
    starts, ends, amounts = np.transpose(parts).tolist()
    assert (starts, ends[-1]) == ([0, *ends[:-1]], np.inf)
    assert sum(amounts) == pytest.approx(total)


def test_each_stretch_is_learned_once_through_crashes_and_rivals(either, taught, monkeypatch):
    monkeypatch.setattr(training, "SHORTEST_SECONDS", 8 * HOUR)  # so that much is replayed
    monkeypatch.setattr(stretches, "BATCH", 2)  # and a turn leaves some for the next
    either.create(reward_wait_seconds=DAY, report_lag_seconds=0, holdout=0)
    rng, rival = np.random.default_rng(0), Scheduler(either.database)
    earned, deferred = defaultdict(float), []
    for turn in range(16):
        for id in deferred:
            either.ok("POST", f"shop/decisions/{id}/activate")
        ids = [f"{turn}-{at}" for at in range(4)]
        requests = [{"id": id, "unit": id, "defer": id == ids[0]} for id in ids]
        either.ok("POST", "shop/decisions", requests)
        deferred, earned = ids[:1], earned | dict.fromkeys(ids, 0.0)
        rewards = [{"id": id, "value": 1, "event_id": turn} for id in earned if rng.random() < 0.3]
        for receipt in either.ok("POST", "shop/rewards", rewards):
            earned[receipt["id"]] += receipt["status"] == "accepted"
        either.clock.now += rng.uniform(0, 5 * HOUR)
        if turn % 3 == 0:
            either.scheduler = Scheduler(either.database)
        rival.turn(either.clock.now)
        either.wait(0)
    del earned[deferred[0]]  # it was never shown
    either.wait(2 * DAY)
    learned = taught(either)
    assert learned.keys() == earned.keys()
    for id, parts in learned.items():
        assert_whole(parts, earned[id])
    assert np.mean(list(map(len, learned.values()))) > 2.5
    assert either.status()["learned"] == len(earned)


def test_a_learner_that_stalled_in_its_turn_does_not_take_back_what_its_rival_learned(service):
    service.create(reward_wait_seconds=DAY, report_lag_seconds=0, holdout=0)
    service.reward(service.decide()["id"], 1)
    service.wait(60)
    stalled_at = service.clock.now
    service.ok("POST", "shop/decisions", [{}] * 10)
    service.wait(2 * HOUR)
    assert service.status()["learned"] == 11
    Scheduler(service.database).turn(stalled_at)
    service.scheduler = Scheduler(service.database)
    service.wait(2 * DAY)
    assert service.status()["learned"] == 11


def test_a_draw_is_learned_whole_or_else_counted_as_left_out(service, taught, monkeypatch):
    monkeypatch.setattr(closed, "_LATEST", 100)
    service.create(reward_wait_seconds=DAY, holdout=0.5)
    service.reward(service.decide(unit="first")["id"], 0)
    for turn in range(12):  # a heavy unit comes and goes
        units = [f"{turn}-{at}" for at in range(20)] + ["heavy"] * 20 * (turn == 4)
        service.ok("POST", "shop/decisions", [{"unit": unit} for unit in units])
        service.wait(2 * HOUR)
    service.wait(2 * DAY)
    status, learned = service.status(), taught(service)
    assert 0 < status["left_out"] == status["decisions"] - status["learned"]
    for unit in learned.keys() - {"heavy"}:
        assert_whole(learned[unit], 0)


def test_a_decision_is_not_stored_once_its_first_stretch_may_be_over(service, monkeypatch):
    service.create(reward_wait_seconds=DAY)
    commit = journal.commit

    def frozen(*arguments):
        service.clock.now += HOUR
        return commit(*arguments)

    monkeypatch.setattr(journal, "commit", frozen)
    assert "Retry" in service.refused("POST", "shop/decisions", {}, 503)
    assert service.status()["decisions"] == 0


@pytest.mark.parametrize("lag", [0, DAY])
def test_a_reward_goes_in_the_stretch_of_its_time_unless_that_was_learned(either, taught, lag):
    either.create(reward_wait_seconds=4 * DAY, report_lag_seconds=lag, sticky_seconds=DAY)
    either.decide(unit="ann")
    made = either.clock.now
    either.wait(2 * HOUR)
    either.reward(either.decide(unit="ann")["id"], 3, time=made + 2 * HOUR)  # on a return visit
    either.wait(1)
    either.wait(20 * HOUR)
    either.ok("POST", "shop/rewards", [{"unit": "ann", "time": made + 60, "value": 4}])
    for hours in (4, 12, 24, 72):
        either.wait(hours * HOUR)
    parts = taught(either)["ann"]
    assert_whole(parts, 7)
    starts = {amount: start for start, _, amount in parts if amount}
    assert starts == ({3: 4_096, 4: 0} if lag else {3: 4_096, 4: 65_536})


def test_nothing_is_learned_from_the_silence_before_the_first_nightly_table(service, taught):
    service.create(reward_wait_seconds=7 * DAY, holdout=0)
    for unit in "abc":
        service.decide(unit=unit)
    made = service.clock.now
    service.wait(20 * HOUR)
    service.ok("POST", "shop/rewards", [{"unit": u, "time": made + 60, "value": 1} for u in "abc"])
    for _ in range(3):
        service.wait(DAY / 2)
    assert [parts[0][::2] for parts in taught(service).values()] == [(0, 1)] * 3


@pytest.mark.parametrize("settings", [{"default_reward": -1}, {"reward_wait_seconds": HOUR}, None])
def test_some_decisions_are_learned_only_whole(service, taught, tmp_path, settings):
    rl.LinUCB(["a", "b"]).save(path := tmp_path / "linear.rgl")
    service.create(**{"reward_wait_seconds": DAY} | (settings or {"model": str(path)}))
    service.reward(service.decide(unit="ann")["id"], 1)
    for _ in range(3):
        service.wait(HOUR / 2 + (service.status()["wait_seconds"] - HOUR) / 2)
    assert taught(service) == {"ann": [(0, np.inf, 1)]}


def sell(service, rates, delays, refunded=(), days=6):
    """Returns the share of the last day's decisions that went to `b`."""
    rng, coming, chosen = np.random.default_rng(0), defaultdict(list), []
    for step in range(4 * days):
        for made in service.ok("POST", "shop/decisions", [{}] * 100):
            chosen.append(action := made["action"])
            if rng.random() < rates[action]:
                when = step + int(rng.exponential(4 * delays[action]))
                coming[when].append({"id": made["id"], "value": 10})
                if action in refunded:
                    coming[when + 3].append({"id": made["id"], "value": -9, "event": "refund"})
        service.clock.now += 3 * HOUR
        service.ok("POST", "shop/rewards", coming.pop(step, []))
        service.wait(3 * HOUR)
    return np.mean(np.equal(chosen[-400:], "b"))


@pytest.mark.slow
def test_a_slow_action_that_sells_more_wins_long_before_any_wait_ends(service):
    service.create(reward_wait_seconds=14 * DAY)
    assert sell(service, {"a": 0.15, "b": 0.45}, {"a": 0.1, "b": 2}, days=9) > 0.75
    status = service.status()
    assert (status["waiting"], status["learned"], status["lift"]) == (3_600, 3_600, None)
    assert (status["seconds_behind"], status["warnings"]) == (0, [])


@pytest.mark.slow
def test_a_refund_lowers_its_sale(service):
    service.create(reward_wait_seconds=14 * DAY)
    assert sell(service, {"a": 0.5, "b": 0.25}, {"a": 0.1, "b": 0.1}, refunded="a") > 0.75


def test_erasing_a_unit_that_still_waits_takes_its_rounds_out_of_the_model(service):
    service.create(reward_wait_seconds=14 * DAY)
    contexts, units = [{"town": "Llanfairpwll"}] * 40, [f"u{at}" for at in range(40)]
    service.traffic(contexts, lambda _, action: action == "a", units=units)
    service.wait(HOUR)
    assert b"Llanfairpwll" in service.request("GET", "/bandits/shop/model").content
    service.ok("DELETE", "shop/units/u0")
    assert b"Llanfairpwll" not in service.request("GET", "/bandits/shop/model").content


def test_a_rollback_leaves_behind_the_stretches_that_have_ended(service, taught):
    service.create(reward_wait_seconds=DAY)
    service.reward(service.decide(unit="ann")["id"], 100)
    service.wait(2 * HOUR)
    service.ok("POST", "shop/rollback", {"version": 1})
    service.wait(DAY)
    assert taught(service) == {"ann": [(4_096, np.inf, 0)]}


def test_the_status_tells_of_a_stopped_learner_or_feed_before_any_wait_ends(service):
    service.create(reward_wait_seconds=14 * DAY)
    service.traffic([{}] * 200, lambda _, action: action == "a")
    service.clock.now += 2 * HOUR
    assert "Learning is" in service.status()["warnings"][0]
    service.wait()
    assert service.status()["warnings"] == []
    service.traffic([{}] * 200, lambda *_: 0)
    (warning,) = service.status()["warnings"]
    assert "No reward has arrived while 200 decisions were made" in warning
    service.traffic([{}], lambda *_: 1)
    assert service.status()["warnings"] == []
    assert service.ok("GET", "shop/changes")[0]["kind"] == "rewards returned"


def test_the_lull_of_a_nightly_table_is_no_dead_feed(service):
    service.create(reward_wait_seconds=14 * DAY)
    for night in range(3):
        ids = [made["id"] for made in service.ok("POST", "shop/decisions", [{}] * 200)]
        service.wait()
        service.wait(DAY - 22)
        assert not night or service.status()["warnings"] == []
        service.ok("POST", "shop/rewards", [{"id": id, "value": 1} for id in ids[::2]])
        service.wait()


def test_a_daily_load_with_no_times_is_learned_only_whole(service, taught):
    service.create(reward_wait_seconds=1.5 * DAY)
    for day in range(2):
        for part in range(3):
            units = [f"{day}-{part}-{at}" for at in range(20)]
            service.ok("POST", "shop/decisions", [{"unit": unit} for unit in units])
            service.wait(8 * HOUR)
        service.ok("POST", "shop/rewards", [{"unit": unit, "value": 1} for unit in units])
        service.wait()
    assert {parts[0][:2] for parts in taught(service).values()} == {(0, np.inf)}
    (warning,) = service.status()["warnings"]
    assert "give each reward its time" in warning


def test_once_the_wait_is_shortened_what_comes_after_it_is_not_learned(service, taught):
    service.create(reward_wait_seconds=2 * DAY)
    id = service.decide(unit="ann")["id"]
    service.reward(id, 1)
    service.wait(HOUR)
    service.create(reward_wait_seconds=2 * HOUR)
    service.reward(id, 2, event="soon")
    service.wait(2 * HOUR)
    service.reward(id, 4, event="later")
    service.wait(2 * DAY)
    assert taught(service) == {"ann": [(0, 1_024, 1), (1_024, 4_096, 2), (4_096, 2 * HOUR, 0)]}


def test_a_decision_from_before_the_wait_was_lengthened_tells_only_of_its_own(service, monkeypatch):
    told, learn = [], rl.Bandit._learn
    monkeypatch.setattr(
        rl.Bandit, "_learn", lambda *given: (told.append(given[1].during), learn(*given))
    )
    service.create(reward_wait_seconds=600)
    service.decide()
    service.create(reward_wait_seconds=DAY)
    service.wait(601)
    assert np.array(told).tolist() == [[[0, 600]]]
