"""What all actions share, over time or by offer, says nothing of their differences."""

import numpy as np
import pytest
from bandit_worlds import coins, last, regret, run

import regretless as rl


def blank(rounds):
    return [None] * rounds


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("failed", [-30_000, 0])
def test_after_all_backends_fail_it_is_back_on_the_fastest_at_once(seed, failed):
    means = np.tile([-400.0, -200, -600, -300], (7000, 1))
    rewards = means * np.random.default_rng(seed).lognormal(-0.125, 0.5, means.shape)
    rewards[3000:5000] = failed
    chosen = run(blank(7000), rewards, rl.Bandit(range(4), seed=seed), batch=100)[1]
    assert np.mean(chosen[5400:] == 1) > 0.95


@pytest.mark.parametrize("end", range(25_000, 25_400, 100))
def test_the_end_of_an_outage_is_not_a_change_to_the_action_being_played(end):
    rewards = np.array([-220, -200]) * np.random.default_rng(end).lognormal(0, 0.5, (26_000, 2))
    rewards[24_000:end] = -30_000
    bandit, chosen = run(blank(26_000), rewards, batch=250)
    assert bandit.explain().actions[1].plays == np.count_nonzero(chosen == 1)


@pytest.mark.slow
def test_weekends_that_double_every_rate_cost_no_more_than_a_flat_week():
    flat = np.tile([0.1, 0.15, 0.12], (14_000, 1))
    weekly = flat * np.where(np.arange(14_000) // 500 % 7 >= 5, 2, 1)[:, None]
    calm, restless = (
        np.mean([regret(m, run(blank(14_000), coins(m, s), batch=250)[1]) for s in range(6)])
        for m in (flat, weekly)
    )
    assert restless < calm + 0.06 < 0.25


def test_the_best_action_wins_though_it_is_offered_only_when_all_earn_less():
    rng, bandit, shares = np.random.default_rng(0), rl.Bandit(["a", "b", "night"], seed=0), []
    rates = {"a": 0.1, "b": 0.11, "night": 0.17}
    for _ in range(40):
        for offer, factor in ((["a", "b"], 4), (list(rates), 1)):
            made = bandit.decide_many(blank(150), offer)
            bandit.learn_many(made, rng.random(150) < [factor * rates[a] for a in made.action])
        shares.append(made.action.count("night") / 150)
    assert np.mean(shares[20:]) > 0.8


def test_a_new_action_is_not_favoured_while_only_its_sales_have_come():
    rng, bandit = np.random.default_rng(0), rl.Bandit(["a", "b"], seed=0)
    rates, silences, shares = {"a": 0.3, "b": 0.2, "new": 0.1}, [], []
    for step in range(90):
        made = bandit.decide_many(blank(100), list(rates)[: 2 + (step >= 40)])
        sold = rng.random(100) < [rates[action] for action in made.action]
        bandit.learn_many(made[np.flatnonzero(sold)], np.ones(sold.sum()))
        silences.append(made[np.flatnonzero(~sold)])
        if step >= 10:
            bandit.learn_many(late := silences.pop(0), np.zeros(len(late)))
        shares.append(made.action.count("new") / 100)
    assert np.mean(shares[42:50]) < 0.7
    assert np.mean(shares[56:]) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_fall_of_only_the_action_being_played_is_not_put_down_to_the_times(seed):
    means = np.tile([0.3, 0.2, 0.25], (16_000, 1))
    means[10_000:, 0] = 0.12
    chosen = run(blank(16_000), coins(means, seed), batch=100)[1]
    assert np.mean(chosen[last(4000)] == 0) < 0.05


def test_the_estimate_of_an_action_that_takes_the_lead_late_settles():
    bandit, _ = run(blank(20_000), coins(np.tile([0.05, 0.05], (20_000, 1))), batch=1000)
    bandit.add_actions([2])
    rewards = coins(np.full(6000, 0.05), 1)
    bandit.learn_many(bandit.decide_many(blank(6000), [2]), rewards)
    assert bandit.predict({}).sd[0, 2] < 2 * np.sqrt(0.05 * 0.95 / 6000)
