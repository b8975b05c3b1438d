"""Small worlds with known means, for the default learner's tests."""

import numpy as np
import polars as pl

import regretless as rl


def frame(rounds, seed=0, columns=2):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({f"x{index}": rng.uniform(-1, 1, rounds) for index in range(columns)})


def sides(contexts, low, high, column="x0"):
    """Means for two actions: action 1 is the better where the column is positive."""
    right = (contexts[column].to_numpy() > 0)[:, None] == [False, True]
    return np.where(right, high, low)


def coins(means, seed=0):
    return (np.random.default_rng([seed, 1]).random(means.shape) < means).astype(float)


def run(contexts, rewards, bandit=None, batch=50):
    """The learner after these rounds, and its actions."""
    bandit, chosen = bandit or rl.Bandit(range(rewards.shape[1]), seed=0), []
    for start in range(0, len(rewards), batch):
        decisions = bandit.decide_many(contexts[start : start + batch])
        rows = start + np.arange(len(decisions))
        bandit.learn_many(decisions, rewards[rows, decisions.action])
        chosen += decisions.action
    return bandit, np.array(chosen)


def regret(means, chosen, rounds=slice(None)):
    """As a share of uniform play's."""
    gaps = (means.max(axis=1, keepdims=True) - means)[rounds]
    return gaps[np.arange(len(gaps)), chosen[rounds]].mean() / gaps.mean()


def last(count):
    return slice(-count, None)
