"""What Bandit gains from being told more: actions' prices and parts, and outcomes as they come.

python benchmarks/structure.py [--seeds 4]

No data is needed. Regret is a share of uniform play's.
"""

import argparse
from functools import partial
from itertools import pairwise, product

import numpy as np
import polars as pl
from playing import add_seeds, seeds
from scipy.special import expit

import regretless as rl

DAY, BATCH = 86_400, 400
AGES = DAY * np.array([0, 0.5, 1, 2, 5, 10])


def visitors(rng: np.random.Generator) -> tuple[np.ndarray, pl.DataFrame]:
    segments = rng.integers(3, size=BATCH)
    return segments, pl.DataFrame({"segment": segments.astype(str), "age": rng.random(BATCH)})


def share_lost(values: np.ndarray, played: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """`values` is (segments, actions), and `played` has each batch's segments and actions."""
    gaps = values.max(axis=1, keepdims=True) - values
    return float(np.mean([gaps[cells] for cells in played]) / gaps.mean())


def sell(
    actions: dict[int, dict], rates: np.ndarray, worth: np.ndarray, is_told: bool, seed: int
) -> float:
    rng, played, options = (
        np.random.default_rng(seed),
        [],
        {"sale": dict(enumerate(worth.tolist()))},
    )
    bandit = rl.Bandit(actions if is_told else list(actions), worth=options, seed=seed)
    for _ in range(75):
        segments, contexts = visitors(rng)
        made = bandit.decide_many(contexts)
        played.append(cells := (segments, np.array(made.action)))
        bandit.learn_many(made, {"sale": rng.random(BATCH) < rates[cells]})
    return share_lost(rates * worth, played)


def prices(step: float, is_told: bool, seed: int) -> float:
    asked = np.arange(6, 60.1, step)
    usual = np.random.default_rng(seed).uniform(0.8, 1.2, (3, 1)) * [[15], [25], [45]]
    actions = {at: {"price": price} for at, price in enumerate(asked.tolist())}
    return sell(actions, 0.3 / (1 + (asked / usual) ** 3.5), asked - 5, is_told, seed)


def parts(is_told: bool, seed: int) -> float:
    rng, levels = np.random.default_rng(seed), np.array(list(product(range(5), repeat=3)))
    effects = rng.normal(0, 0.25, (3, 5)) + rng.normal(0, 0.15, (3, 3, 5))
    rates = expit(effects[:, np.arange(3), levels].sum(axis=2) - 2.7)
    names = "subject", "image", "hour"
    actions = {at: dict(zip(names, map(str, row), strict=True)) for at, row in enumerate(levels)}
    return sell(actions, rates, np.ones(len(levels)), is_told, seed)


def slow_sales(is_told: bool, seed: int) -> float:
    """Thirty days. If it is not told of each stretch, it learns when the ten days' wait is over."""
    rng, played, pending = np.random.default_rng(seed), [], []
    rates, delays = rng.uniform(0.03, 0.09, (3, 4)), DAY * rng.permutation([0.2, 0.5, 1, 2])
    bandit = rl.Bandit(range(4), wait_seconds=AGES[-1], seed=seed)
    for step in range(120):
        for start, end in pairwise(AGES) if is_told else [(0, AGES[-1])]:
            if (then := step - int(4 * end / DAY)) >= 0:
                made, ages = pending[then]
                bandit.learn_many(made, (start <= ages) & (ages < end), during=(start, end))
        segments, contexts = visitors(rng)
        made = bandit.decide_many(contexts, time=step * DAY / 4)
        played.append(cells := (segments, np.array(made.action)))
        ages = rng.exponential(delays[cells[1]])
        pending.append((made, np.where(rng.random(BATCH) < rates[cells], ages, np.inf)))
    return share_lost(rates, played)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_seeds(parser, 4)
    args = parser.parse_args()
    worlds = {"10 prices": partial(prices, 6), "109 prices": partial(prices, 0.5)}
    for name, world in (worlds | {"125 combinations": parts, "slow sales": slow_sales}).items():
        told, untold = (np.mean([world(t, seed) for seed in seeds(args)]) for t in (True, False))
        print(f"{name:18}told {told:.3f}  not told {untold:.3f}", flush=True)


if __name__ == "__main__":
    main()
