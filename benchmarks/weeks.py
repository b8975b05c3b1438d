"""Bandit through a product's ordinary weeks, beside regressions that compare only within a batch.

python benchmarks/weeks.py [--world NAME]... [--seeds 16]

No data is needed. A ratio is Bandit's regret over that of the best peer, picked in hindsight.
"""

import argparse
from collections import defaultdict
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import polars as pl
from playing import add_seeds, seeds

import regretless as rl

DAYS, BATCHES, BATCH, ACTIONS = 21, 8, 300, 4  # batches a day
WORLDS = "calm", "weekends", "outage", "nights", "late-silences", "losses", "fall", "rise"


class Weeks(NamedTuple):
    segments: np.ndarray  # (batches, rows)
    means: np.ndarray  # (batches, rows, actions), and NaN where an action is not on offer
    rewards: np.ndarray
    lag: int  # batches that a reward of 0 takes to come

    def regret(self, chosen: np.ndarray) -> float:
        """As a share of uniform play's."""
        gaps = np.nanmax(self.means, axis=2, keepdims=True) - self.means
        return float(np.take_along_axis(gaps, chosen[..., None], 2).mean() / np.nanmean(gaps))


def build(name: str, seed: int) -> Weeks:
    rng, count = np.random.default_rng([seed, *name.encode()]), DAYS * BATCHES
    day, segments = np.arange(count) / BATCHES, rng.integers(2, size=(count, BATCH))
    order = rng.permutation(ACTIONS)
    best, worst, rates = order.argmax(), order.argmin(), 0.05 * rng.uniform(1.1, 1.2) ** order
    means, losses = np.tile(rates, (count, BATCH, 1)), np.zeros((count, BATCH, ACTIONS))
    match name:
        case "weekends":
            means[day % 7 >= 5] *= 2
        case "nights":
            means[day % 1 < 0.6] *= 3
            means[day % 1 < 0.6, :, best] = np.nan
        case "late-silences":
            means[day < 7, :, worst] = np.nan
        case "losses":
            means, losses[segments == 1, best] = 2 * means, 0.01
        case "fall":
            means[day >= 9, :, best] /= 2
        case "rise":
            means[day >= 9, :, worst] = 1.4 * rates[best]
    rewards = (rng.random(means.shape) < means) - 10.0 * (rng.random(means.shape) < losses)
    if name == "outage":  # minus milliseconds, and for half a day every call times out
        means = -15 / means
        rewards = means * rng.gamma(3, 1 / 3, means.shape)
        means[day // 0.5 == 14] = rewards[day // 0.5 == 14] = -20_000
    return Weeks(segments, means - 10 * losses, rewards, BATCHES * (name == "late-silences"))


def bandit(world: Weeks, seed: int) -> np.ndarray:
    learner, chosen, due = rl.Bandit(range(ACTIONS), seed=seed), [], defaultdict(list)
    for step, segments in enumerate(world.segments):
        offer = np.flatnonzero(np.isfinite(world.means[step, 0])).tolist()
        made = learner.decide_many(pl.DataFrame({"segment": segments.astype(str)}), offer)
        chosen.append(made.action)
        rewards = world.rewards[step, np.arange(BATCH), chosen[-1]]
        for lag in {0, world.lag}:
            rows = np.flatnonzero(world.lag * (rewards == 0) == lag)
            due[step + lag].append((made[rows], rewards[rows]))
        for feedback in due.pop(step, []):
            learner.learn_many(*feedback)
    return np.array(chosen)


def regression(world: Weeks, seed: int, memory: float, by_segment: bool) -> np.ndarray:
    """Thompson sampling on rewards standardized within their batch, which it waits for whole."""
    rng, groups = np.random.default_rng(seed), world.segments * by_segment
    grams, sums = np.zeros((2, ACTIONS, ACTIONS)), np.zeros((2, ACTIONS))
    chosen = np.empty(groups.shape, int)
    for step in range(len(groups)):
        for group in range(1 + by_segment):
            rows = np.flatnonzero(groups[step] == group)
            covariance = np.linalg.inv(grams[group] + 100 * np.eye(ACTIONS))
            draws = rng.multivariate_normal(covariance @ sums[group], covariance / 2, len(rows))
            chosen[step, rows] = np.nanargmax(draws + 0 * world.means[step, rows], axis=1)
            if (ripe := step - world.lag) >= 0:
                rows = np.flatnonzero(groups[ripe] == group)
                played, rewards = chosen[ripe, rows], world.rewards[ripe, rows, chosen[ripe, rows]]
                flags = (flags := np.eye(ACTIONS)[played]) - flags.mean(axis=0)
                if spread := rewards.std():
                    grams[group] = grams[group] * memory + flags.T @ flags
                    sums[group] = sums[group] * memory + rewards @ flags / spread
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--world", action="append", choices=WORLDS)
    add_seeds(parser, 16)
    args, ratios = parser.parse_args(), []
    for name in args.world or WORLDS:
        regrets = []
        for seed in seeds(args):
            world, peers = build(name, seed), ((1.0, False), (0.98, False), (1.0, True))
            plays = [bandit(world, seed), *(regression(world, seed, *peer) for peer in peers)]
            regrets.append([world.regret(chosen) for chosen in plays])
        ours, *theirs = np.mean(regrets, axis=0)
        ratios.append(ours / min(theirs))
        print(
            f"{name:14}{ours:.3f}  best peer {min(theirs):.3f}  ratio {ratios[-1]:.2f}", flush=True
        )
    print(f"score {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
