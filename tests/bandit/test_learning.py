"""What the default learner finds, in worlds whose truth is known."""

import numpy as np
import polars as pl
import pytest
from bandit_worlds import coins, frame, last, regret, run, sides

import regretless as rl


def test_a_boundary_that_no_line_follows_is_learned():
    contexts = frame(2000)
    contexts = contexts.with_columns(inside=0.6 - pl.col("x0") ** 2 - pl.col("x1") ** 2)
    means = sides(contexts, 0.0, 1.0, "inside")
    contexts = contexts.drop("inside")
    assert regret(means, run(contexts, means)[1], last(500)) < 0.08
    assert regret(means, run(contexts, means, rl.LinUCB([0, 1], seed=0))[1], last(500)) > 0.5


def test_narrow_bands_of_one_column_among_many_are_learned():
    contexts = frame(3000, columns=12)
    bands = contexts.with_columns((pl.col("x0") * 4 * np.pi).sin())
    means = sides(bands, 0.0, 1.0)
    assert regret(means, run(contexts, means)[1], last(500)) < 0.25


@pytest.mark.slow
def test_a_useless_context_costs_little_more_than_none():
    means, losses = np.tile([0.2, 0.25, 0.3, 0.4], (3000, 1)), np.zeros(2)
    for seed in range(12):
        for index, contexts in enumerate([frame(3000, seed, 10), [None] * 3000]):
            losses[index] += regret(means, run(contexts, coins(means, seed))[1]) / 12
    assert losses[0] < losses[1] + 0.05 < 0.25


@pytest.mark.parametrize(("scale", "offset"), [(480, 0), (1, -1000), (1e-200, 0), (1e90, -1e90)])
def test_the_unit_of_two_valued_rewards_changes_no_decision(scale, offset):
    contexts = frame(600)
    rewards = coins(sides(contexts, 0.2, 0.6))
    assert (run(contexts, rewards)[1] == run(contexts, rewards * scale + offset)[1]).all()


def test_continuous_costs_far_from_zero_are_learned():
    contexts = frame(2000)
    means = sides(contexts, -1001.0, -1000.0) + 5 * contexts["x1"].to_numpy()[:, None]
    costs = np.random.default_rng(1).normal(means, 1)
    assert regret(means, run(contexts, costs)[1], last(1000)) < 0.1


@pytest.mark.parametrize("sign", [1, -1])
def test_the_mean_is_maximized_and_not_the_chance_of_a_sale(sign):
    probabilities, sizes = np.tile([0.5, 0.2], (4000, 1)), sign * np.array([10.0, 60.0])
    rewards = (
        coins(probabilities)
        * sizes
        * np.random.default_rng(2).lognormal(-0.5, 1, probabilities.shape)
    )
    assert regret(probabilities * sizes, run(frame(4000), rewards)[1], last(2000)) < 0.1


def test_a_size_that_depends_on_the_context_is_learned():
    contexts = frame(4000)
    sizes, probabilities = sides(contexts, 10.0, 30.0), np.full((4000, 2), 0.3)
    rewards = (
        coins(probabilities)
        * sizes
        * np.random.default_rng(2).lognormal(0, 0.5, probabilities.shape)
    )
    assert regret(sizes, run(contexts, rewards)[1], last(1000)) < 0.2


def test_a_third_value_of_reward_is_taken_at_its_size():
    rewards = coins(np.tile([0.6, 0.3], (3000, 1)))
    rewards[1000:, 1] *= 10
    _, chosen = run([None] * 3000, rewards, rl.Bandit([0, 1], min_exploration=0.2, seed=0))
    assert chosen[500:1000].mean() < 0.2 < 0.8 < chosen[-500:].mean()


def test_a_sudden_change_is_followed_quickly():
    contexts = frame(5000)
    means = sides(contexts, 0.2, 0.7)
    means[4000:] = means[4000:, ::-1]
    assert regret(means, run(contexts, coins(means))[1], slice(4400, None)) < 0.2


def test_a_fall_in_one_action_s_sales_is_followed():
    sizes = np.tile([30.0, 20.0], (6000, 1))
    sizes[4000:, 0] = 5
    rewards = coins(np.full((6000, 2), 0.3)) * np.random.default_rng(2).normal(sizes, 3)
    assert regret(sizes, run(frame(6000), rewards)[1], last(1000)) < 0.1


def test_slow_drift_is_followed():
    contexts = frame(10_000)
    before, share = sides(contexts, 0.2, 0.7), np.linspace(0, 1, 10_000)[:, None]
    means = (1 - share) * before + share * before[:, ::-1]
    assert regret(means, run(contexts, coins(means))[1], last(2500)) < 0.3


def test_old_rounds_are_taken_back_when_all_rewards_fell_alike():
    contexts = frame(6000)
    means = sides(contexts, 0.3, 0.8)
    means[4000:] /= 2
    bandit, _ = run(contexts, coins(means))
    actions = bandit.explain().actions.values()
    assert sum(estimate.plays for estimate in actions) > 5000
    assert [estimate.value for estimate in actions] == pytest.approx([0.275] * 2, abs=0.06)


def test_a_steady_world_is_not_forgotten():
    contexts = frame(6000)
    bandit, _ = run(contexts, coins(sides(contexts, 0.2, 0.4)))
    assert sum(estimate.plays for estimate in bandit.explain().actions.values()) == 6000


def test_another_policy_s_decisions_warm_start_it():
    contexts = frame(2000)
    means = sides(contexts, 0.2, 0.6)
    logged = rl.Uniform([0, 1], seed=0).decide_many(contexts)
    bandit = rl.Bandit([0, 1], seed=0)
    bandit.learn_many(logged, coins(means)[np.arange(2000), logged.action])
    assert regret(means, bandit.probabilities(contexts).argmax(axis=1)) < 0.1


@pytest.mark.parametrize("share", [0.001, 0.3, 1])
def test_min_exploration_is_the_floor_and_is_saved(share):
    contexts = frame(500)
    bandit = rl.Bandit([0, 1], min_exploration=share, seed=0)
    run(contexts, sides(contexts, 0.0, 1.0), bandit)
    assert rl.load(bandit.to_bytes()).probabilities(contexts).min() == pytest.approx(share / 2)


@pytest.mark.parametrize("share", [0, -0.1, 1.5, "0.1", None, float("nan")])
def test_a_bad_min_exploration_is_refused(share):
    with pytest.raises(rl.InputError, match="min_exploration"):
        rl.Bandit([0, 1], min_exploration=share)
