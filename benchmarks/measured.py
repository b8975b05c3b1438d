"""Bandit on rewards that were really measured, beside peers that are tuned in hindsight.

python benchmarks/measured.py TABLE... [--rewards REGEX] [--seeds 4]

A table has a column of rewards for each action, and its other columns are the context. Regret is
against each row's best reward, so part of it cannot be avoided. A table with the columns `test`,
`impressions` and `clicks` holds headline tests, and each seed replays one at its own click rates.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from playing import add_seeds, play, seeds
from prepared import Prepared
from problems import Problem

MOST_ROUNDS, NEIGHBOURS = 6000, 8


def from_columns(table: pl.DataFrame, pattern: str, seed: int) -> Problem:
    table = table.sample(min(len(table), MOST_ROUNDS), shuffle=True, seed=seed)
    rewards = table.select(pl.selectors.matches(pattern))
    means = rewards.to_numpy().astype(float)
    return Problem(table.drop(rewards.columns), means, means, 1, seed)


def from_tests(table: pl.DataFrame, seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    tests = table.filter(pl.len().over("test") > 2, pl.sum("clicks").over("test") >= 100)
    test = tests.filter(test=rng.choice(tests["test"].unique().sort().to_list()))
    means = np.tile(test["clicks"] / test["impressions"], (test["impressions"].sum(), 1))
    contexts = pl.DataFrame({"page": ["front"] * len(means)})
    return Problem(contexts, means, 1.0 * (rng.random(means.shape) < means), 100, seed)


def helped(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """What the peers get: numbers as ranks, common words and categories, and scaled rewards."""
    ranked = problem.contexts.with_columns(pl.selectors.numeric().rank())
    features = Prepared(Problem(ranked, problem.means, problem.rewards, 1, 0))
    rewards = (problem.rewards - problem.rewards.mean()) / problem.rewards.std()
    return features.dense(np.arange(len(ranked))), rewards


def ridge_ucb(
    ridge: float, optimism: float, features: np.ndarray, rewards: np.ndarray
) -> list[int]:
    (actions, width), chosen = (rewards.shape[1], features.shape[1]), []
    prior = np.diag([1.0] + [1 / ridge] * (width - 1))
    covariances, weights = np.tile(prior, (actions, 1, 1)), np.zeros((actions, width))
    for x, paid in zip(features, rewards, strict=True):
        gains, means = covariances @ x, weights @ x
        chosen.append(best := int(np.argmax(means + optimism * np.sqrt(gains @ x))))
        step = gains[best] / (1 + gains[best] @ x)
        weights[best] += step * (paid[best] - means[best])
        covariances[best] -= np.outer(step, gains[best])
    return chosen


def nearest(optimism: float, features: np.ndarray, rewards: np.ndarray) -> list[int]:
    """Each action's mean over its nearest plays, which count for less the further off they are."""
    chosen, lengths = np.full(len(features), -1), (features**2).sum(axis=1)
    for row, x in enumerate(features):
        distances = (lengths[:row] + lengths[row] - 2 * features[:row] @ x) / features.shape[1]
        closeness, scores = np.exp(-distances / (2 * distances.min(initial=9) + 0.25)), []
        for action in range(rewards.shape[1]):
            plays = np.flatnonzero(chosen[:row] == action)
            if len(plays) > NEIGHBOURS:
                plays = plays[np.argpartition(distances[plays], NEIGHBOURS)[:NEIGHBOURS]]
            mass = closeness[plays].sum() + 0.2
            scores.append(closeness[plays] @ rewards[plays, action] / mass + optimism / mass**0.5)
        chosen[row] = np.argmax(scores)
    return chosen.tolist()


def thompson(spread: float, problem: Problem) -> np.ndarray:
    """Beta Thompson sampling, with its draws' distance from their means times `spread`."""
    rng, chosen = np.random.default_rng(problem.seed), np.empty(len(problem.means), int)
    clicks, misses = np.ones((2, problem.means.shape[1]))
    for rows in problem.batches():
        draws, means = (
            rng.beta(clicks, misses, (len(rows), len(clicks))),
            clicks / (clicks + misses),
        )
        chosen[rows] = played = (means + spread * (draws - means)).argmax(axis=1)
        np.add.at(clicks, played, problem.rewards[rows, played])
        np.add.at(misses, played, 1 - problem.rewards[rows, played])
    return chosen


PEERS = {
    **{f"ridge UCB {r}, {o}": partial(ridge_ucb, r, o) for r in (30, 300) for o in (0.3, 0.8)},
    **{f"neighbours {o}": partial(nearest, o) for o in (0.2, 0.6)},
}


def regrets(table: pl.DataFrame, pattern: str, seed: int) -> dict[str, float]:
    if "impressions" in table.columns:
        problem = from_tests(table, seed)
        plays = {f"Thompson {spread}": thompson(spread, problem) for spread in (0.5, 0.7, 1)}
    else:
        given = helped(problem := from_columns(table, pattern, seed))
        plays = {name: np.array(peer(*given)) for name, peer in PEERS.items()}
    return {name: problem.regret(chosen) for name, chosen in (plays | {"": play(problem)}).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="Parquet files")
    parser.add_argument("--rewards", default="^r:", help="matches the names of their columns")
    add_seeds(parser, 4)
    args = parser.parse_args()
    for path in args.tables:
        table = pl.read_parquet(path)
        means = pl.DataFrame([regrets(table, args.rewards, s) for s in seeds(args)]).mean()
        peers = means.row(0, named=True)
        ours, best = peers.pop(""), min(peers, key=peers.get)
        line = (
            f"{path.stem:12}{ours:.3f}  {best:20}{peers[best]:.3f}  ratio {ours / peers[best]:.2f}"
        )
        print(line, flush=True)


if __name__ == "__main__":
    main()
