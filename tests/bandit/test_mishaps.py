"""Outages, outliers and rewards out of order, none of which may do lasting harm."""

import numpy as np
import pytest
from bandit_worlds import coins, frame, last, regret, run, sides

import regretless as rl


def test_an_outage_is_not_held_against_the_actions_played_in_it():
    means = np.tile([0.2, 0.3, 0.4, 0.5], (7000, 1))
    for seed in range(3):
        rewards = coins(means, seed)
        rewards[2000:4000] = 0
        assert regret(means, run(frame(7000), rewards)[1], last(2000)) < 0.25


def test_a_start_with_no_rewards_does_not_favour_the_first_action_tried_after_it():
    contexts = frame(8000)
    means = sides(contexts, 0.2, 0.4)
    rewards = coins(means)
    rewards[:5000] = 0
    bandit, chosen = run(contexts, rewards)
    assert regret(means, chosen, last(1500)) < 0.1
    values = [estimate.value for estimate in bandit.explain().actions.values()]
    assert values == pytest.approx([0.3, 0.3], abs=0.07)


@pytest.mark.parametrize("level", [0, -1000])
def test_a_rise_of_all_rewards_is_not_credited_to_the_action_being_played(level):
    contexts = frame(8000)
    means = sides(contexts, 0.0, 0.5) + np.linspace(level, level + 8, 8000)[:, None]
    rewards = np.random.default_rng(1).normal(means, 1)
    assert regret(means, run(contexts, rewards)[1], last(3000)) < 0.2


@pytest.mark.parametrize("outlier", [1e6, -1e6])
@pytest.mark.parametrize("continuous", [False, True])
def test_one_outlier_does_no_lasting_harm(outlier, continuous):
    contexts = frame(4000)
    means = sides(contexts, 0.2, 0.6)
    rewards = np.random.default_rng(1).normal(means, 0.5) if continuous else coins(means)
    rewards[1000] = outlier
    assert regret(means, run(contexts, rewards)[1], last(1500)) < 0.1


@pytest.mark.slow
def test_an_action_with_frequent_small_costs_is_not_dropped_before_they_are_measured():
    probabilities, sizes = np.tile([0.5, 0.2], (2000, 1)), np.array([-10.0, -60.0])
    for seed in range(10):
        luck = np.random.default_rng(2 + seed).lognormal(-0.5, 1, probabilities.shape)
        chosen = run(frame(2000), coins(probabilities, seed) * sizes * luck)[1]
        assert regret(probabilities * sizes, chosen, last(500)) < 0.25


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("singly", [False, True])
def test_a_batch_s_sales_may_be_reported_before_or_after_its_silences(first, singly):
    contexts, bandit, chosen = frame(4000), rl.Bandit([0, 1], seed=0), []
    means = sides(contexts, 0.2, 0.5)
    rewards = coins(means)
    for start in range(0, 4000, 1000):
        rows = contexts[start : start + 1000]
        decisions = (
            list(map(bandit.decide, rows.to_dicts())) if singly else bandit.decide_many(rows)
        )
        actions = [decision.action for decision in decisions]
        found = rewards[start + np.arange(1000), actions]
        for value in (first, 1 - first):
            alike = np.flatnonzero(found == value)
            some = [decisions[row] for row in alike] if singly else decisions[alike]
            bandit.learn_many(some, found[alike])
        chosen += actions
    assert regret(means, np.array(chosen), last(2000)) < 0.15


def test_a_change_is_still_followed_when_rewards_are_shuffled():
    contexts, bandit, rng = frame(5000), rl.Bandit([0, 1], seed=0), np.random.default_rng(0)
    means = sides(contexts, 0.2, 0.7)
    means[4000:] = means[4000:, ::-1]
    rewards = coins(means)
    for start in range(0, 5000, 100):
        order = rng.permutation(100)
        decisions = bandit.decide_many(contexts[start : start + 100])[order]
        bandit.learn_many(decisions, rewards[start + order, decisions.action])
    assert regret(means[-500:], bandit.probabilities(contexts[-500:]).argmax(axis=1)) < 0.2


@pytest.mark.parametrize("seed", range(4))
def test_sales_may_stop_for_a_while(seed):
    rng = np.random.default_rng(seed)
    sales = (rng.random((1250, 3)) < 0.3) * rng.lognormal(3, 1, (1250, 3))
    sales[250:750] = 0
    bandit = run(frame(1250, seed), sales)[0]
    assert bandit.predict(frame(50)).mean.mean() == pytest.approx(0.3 * np.exp(3.5), rel=0.5)


def test_it_still_decides_when_compacted_before_its_first_fit():
    bandit = rl.Bandit([0, 1], seed=0)
    for reward in (1, 0, 0):
        bandit.learn(rl.Decision({"x": 1}, 0, 0.5), reward)
    bandit.compact()
    assert len(run(frame(100), np.zeros((100, 2)), bandit, batch=10)[1]) == 100


@pytest.mark.parametrize("seed", range(4))
def test_sizes_that_rise_with_sorted_rows_do_not_cost_what_is_known_of_who_buys(seed):
    rows, bandit = [{"salary": n} for n in range(10, 130)], rl.Bandit(["a", "b"], seed=seed)
    for _ in range(2):
        decisions = bandit.decide_many(rows)
        bandit.learn_many(decisions, [d.context["salary"] * (d.action == "a") for d in decisions])
    assert bandit.predict(rows[60]).mean[0] == pytest.approx([70, 0], abs=10)
