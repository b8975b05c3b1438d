"""Outcomes that are rare losses, span orders of magnitude, or come slowly."""

import itertools

import numpy as np
import polars as pl
import pytest
from bandit_worlds import coins, frame, last, regret, run, sides

import regretless as rl

DAY = 86_400
AGES = DAY * np.array([0, 0.25, 1, 4, 8])


def test_rare_losses_depend_on_the_context():
    rng, bandit = np.random.default_rng(0), rl.Bandit(["pushy"], seed=0)
    touchy = rng.random(40_000) < 0.5
    rewards = (rng.random(40_000) < 0.14) - 10.0 * (rng.random(40_000) < 0.01 * touchy)
    contexts = pl.DataFrame({"kind": np.where(touchy, "touchy", "calm")})
    bandit.learn_many(bandit.decide_many(contexts), rewards)
    means = bandit.predict([{"kind": "calm"}, {"kind": "touchy"}]).mean[:, 0]
    assert means == pytest.approx([0.14, 0.04], abs=0.025)


def test_times_from_milliseconds_to_minutes_need_no_logarithm():
    contexts, rng = frame(4000), np.random.default_rng(0)
    factors = sides(contexts, 2.0, 1.0)
    seconds = factors * np.exp(5 * contexts["x1"].to_numpy())[:, None]
    seconds *= rng.lognormal(0, 0.5, seconds.shape)
    assert regret(-factors, run(contexts, -seconds)[1], last(2000)) < 0.12


def test_the_best_mean_time_wins_and_not_the_best_median():
    sds, means = np.array([1.8, 0.5]), np.array([2.0, 1.0])  # the first has half the median
    seconds = means * np.random.default_rng(0).lognormal(-(sds**2) / 2, sds, (6000, 2))
    assert np.median(seconds[:, 0]) < np.median(seconds[:, 1]) / 2
    assert run([None] * 6000, -seconds)[1][-2000:].mean() > 0.9


def wheel(rounds, seed):
    """Riquelme et al. (2018), with δ = 0.9."""
    rng = np.random.default_rng(seed)
    radii, angles = np.sqrt(rng.random(rounds)), rng.uniform(0, 2 * np.pi, rounds)
    means = np.tile([1.2, 1, 1, 1, 1], (rounds, 1))
    rim = np.flatnonzero(radii > 0.9)
    means[rim, 1 + (angles[rim] // (np.pi / 2)).astype(int)] = 50
    contexts = pl.DataFrame({"x": radii * np.cos(angles), "y": radii * np.sin(angles)})
    return contexts, means, rng.normal(means, 0.01)


@pytest.mark.parametrize("seed", range(3))
def test_quiet_early_rewards_do_not_end_exploring(seed):
    contexts, means, rewards = wheel(20_000, seed)
    bandit = run(contexts[:300], rewards[:300], rl.Bandit(range(5), seed=seed), batch=1)[0]
    chosen = run(contexts[300:], rewards[300:], bandit, batch=100)[1]
    assert regret(means[300:], chosen, last(8000)) < 0.15


def slow_sales(rates, arrived, days, seed=0):
    """`arrived` is each action's share of its sales by each of `AGES`. Returns the daily shares."""
    rng, made, shares = np.random.default_rng(seed), [], []
    bandit = rl.Bandit([0, 1], wait_seconds=AGES[-1], min_exploration=0.1, seed=seed)
    for step in range(4 * days):
        for stretch, end in enumerate(AGES[1:]):
            if (then := step - int(4 * end / DAY)) >= 0:
                decisions, when = made[then]
                bandit.learn_many(decisions, when == stretch, during=(AGES[stretch], end))
        decisions = bandit.decide_many([None] * 100, time=step * DAY / 4)
        chosen = np.array(decisions.action)
        when = (rng.random(100)[:, None] > np.array(arrived)[chosen, 1:]).sum(axis=1)
        made.append((decisions, np.where(rng.random(100) < np.array(rates)[chosen], when, -1)))
        shares.append(chosen.mean())
    return bandit, np.reshape(shares, (days, 4)).mean(axis=1)


def test_it_learns_before_the_first_wait_is_over():
    assert slow_sales([0.1, 0.3], [[0, 0.5, 0.8, 0.95, 1]] * 2, days=5)[1][-2:].mean() > 0.9


@pytest.mark.parametrize("rates", [(0.1, 0.2), (0.5, 0.9)])
def test_a_slow_action_is_not_taken_for_a_bad_one(rates):
    bandit, shares = slow_sales(rates, [[0, 0.9, 1, 1, 1], [0, 0.05, 0.2, 0.7, 1]], days=24)
    assert shares[-8:].mean() > 0.85  # of at most 0.95
    assert bandit.predict({}).mean[0] == pytest.approx(rates, rel=0.2)


def test_a_later_refund_lowers_its_sale():
    bandit = rl.Bandit([0, 1], wait_seconds=2 * DAY, min_exploration=1, seed=0)
    for day in range(30):
        made = bandit.decide_many([None] * 200, time=day * DAY)
        sold, returned = coins(np.tile([0.3, 0.6], (200, 1)), day).T
        bandit.learn_many(made, 40 * sold, during=(0, DAY))
        bandit.learn_many(made, -40 * sold * returned * made.action, during=(DAY, 2 * DAY))
    assert bandit.predict({}).mean[0] == pytest.approx([12, 4.8], abs=1.5)


def test_a_stretch_past_the_wait_is_refused_and_teaches_nothing():
    bandit = rl.Bandit([0, 1], wait_seconds=60, seed=0)
    decision = bandit.decide({})
    saved = bandit.to_bytes()
    with pytest.raises(rl.InputError, match="wait_seconds=60"):
        bandit.learn(decision, 1.0, during=(30, 90))
    assert bandit.to_bytes() == saved


def test_an_outcome_that_has_never_come_is_predicted_to_be_rare():
    bandit = rl.Bandit([0, 1], worth={"sale": 40, "leave": -10}, seed=0)
    bandit.learn_many(bandit.decide_many([None] * 1000), {"sale": np.arange(1000) % 2})
    mean, sd = bandit.predict({}, outcome="leave")
    assert (mean == 0).all()
    assert 0 < sd.min() <= sd.max() < 0.01


@pytest.mark.parametrize("wait", [DAY, 60 * DAY])
def test_a_new_wait_that_covers_the_same_sales_changes_no_prediction(wait):
    bandit = slow_sales([0.2, 0.4], [[0, 1, 1, 1, 1]] * 2, days=12)[0]
    before, bandit.wait_seconds = bandit.predict({}).mean, wait
    assert bandit.predict({}).mean == pytest.approx(before, rel=0.1)
    bandit.compact()
    assert bandit.predict({}).mean == pytest.approx(before, rel=0.2)


@pytest.mark.parametrize("first_wait", [2 * DAY, 28 * DAY])
def test_sales_that_have_ended_are_not_expected_again_however_long_the_wait(first_wait):
    bandit = rl.Bandit([0, 1], wait_seconds=first_wait, min_exploration=1, seed=0)
    rng, ages = np.random.default_rng(0), DAY * np.array([0, 1 / 16, 1 / 4, 1, 2])
    for turn in range(6):
        made = bandit.decide_many([None] * 500, time=turn * DAY)
        sold = rng.random(500) < np.where(made.action, 0.4, 0.2)
        delays = rng.exponential(DAY / 12, 500)
        for start, end in itertools.pairwise(ages):
            bandit.learn_many(made, sold & (start <= delays) & (delays < end), during=(start, end))
    bandit.wait_seconds = 28 * DAY
    assert bandit.predict({}).mean[0] == pytest.approx([0.2, 0.4], rel=0.15)


def test_a_budget_is_not_spent_on_a_costly_outcome_that_may_only_be_slow():
    aim = {"worth": {"sale": 40}, "costs": {1: {"sale": 5}}, "budget": {"per_day": 100}}
    bandit = rl.Bandit([0, 1], wait_seconds=7 * DAY, seed=0, **aim)
    made = bandit.decide_many([None] * 500, time=0)
    bandit.learn_many(made, {"sale": np.zeros(500)}, during=(0, 1_000))
    assert sum(bandit.decide_many([None] * 500, time=DAY).action) <= 21


def test_successes_less_each_actions_cost_are_events_from_the_first_few_rounds():
    bandit = rl.Bandit(["small", "medium", "large"], seed=0)
    paid = [("small", -0.01), ("medium", 0.92), ("large", -0.25)] + [("large", 0.75)] * 9
    for action, reward in paid:
        bandit.learn(rl.Decision(None, action, 1 / 3), reward)
    for _ in range(30):
        bandit.learn(rl.Decision(None, "small", 1 / 3), 0.99)
    (side,) = bandit._model.active[0].sides
    assert (side.sign, side.centre, side.size) == (1, pytest.approx(1), None)
    assert bandit._model.active[0].hurdle.usual[1:] == pytest.approx([-0.01, -0.08, -0.25])


def test_a_rare_jackpot_does_not_hide_the_clicks():
    rewards = coins(np.tile([0.2, 0.8], (4000, 1))).astype(float)
    rewards[[300, 700, 900, 1100, 1500]] = 1200
    assert np.mean(run([None] * 4000, rewards, batch=250)[1][last(1000)] == 0) < 0.15
