"""`backtest` beside live play for as many rounds, in worlds whose rates are known.

python benchmarks/backtest.py [LOGS] [LEARNER]
"""

import sys
from typing import NamedTuple

import numpy as np
import polars as pl

import regretless as rl
from regretless.learners.registry import learner_class

ACTIONS, KINDS, ROUNDS, LIVE_RUNS = np.array(list("abcd")), np.array(list("wxyz")), 1_500, 60
FAVOURED = np.eye(4)[[0, 1, 2, 0]]


class Scenario(NamedTuple):
    rates: np.ndarray  # (kinds, actions)
    logger: np.ndarray = np.full((4, 4), 0.25)  # likewise
    spread: float = 0.0  # of the logarithm of a sale


SCENARIOS = {
    "Each kind has its action; an A/B test": Scenario(0.15 + 0.2 * FAVOURED),
    "The same; the logger favours wrong actions": Scenario(
        0.15 + 0.2 * FAVOURED, 0.1 + 0.6 * FAVOURED[::-1, ::-1]
    ),
    "All actions tie at 5%": Scenario(np.full((4, 4), 0.05)),
    "One action is best; log-normal sales": Scenario(
        np.tile([0.1, 0.1, 0.1, 0.2], (4, 1)), spread=1
    ),
}


def rewards_of(scenario, rng, kinds, actions):
    sales = rng.lognormal(-(scenario.spread**2) / 2, scenario.spread, len(kinds))
    return sales * (rng.random(len(kinds)) < scenario.rates[kinds, actions])


def logged(scenario, seed):
    rng = np.random.default_rng([seed, 0])
    kinds = rng.integers(4, size=round(ROUNDS / scenario.logger.min()))
    actions = (rng.random((len(kinds), 1)) > scenario.logger[kinds].cumsum(axis=1)[:, :3]).sum(1)
    table = {"kind": KINDS[kinds], "action": ACTIONS[actions], "p": scenario.logger[kinds, actions]}
    table = pl.DataFrame(table | {"reward": rewards_of(scenario, rng, kinds, actions)})
    roles = {"action": "action", "reward": "reward", "propensity": "p", "context": ["kind"]}
    return rl.read_log(table, **roles, seed=seed)


def live(scenario, learner, seed):
    """The mean true rate of its choices, with each reward told before the next round."""
    rng, player = np.random.default_rng([seed, 1]), learner_class(learner)([*"abcd"], seed=seed)
    kinds = rng.integers(4, size=ROUNDS)
    rewards = np.array([rewards_of(scenario, rng, kinds, action) for action in range(4)]).T
    total = 0.0
    for kind, each in zip(kinds, rewards, strict=True):
        decision = player.decide({"kind": str(KINDS[kind])})
        action = "abcd".index(decision.action)
        player.learn(decision, each[action])
        total += scenario.rates[kind, action]
    return total / ROUNDS


if __name__ == "__main__":
    logs, learner = int(sys.argv[1]) if sys.argv[1:] else 100, (*sys.argv[2:], "bandit")[0]
    print("| World | Live | Bias | Covers the mean | Covers one run | Width over the errors' |")
    print("|---|---|---|---|---|---|")
    for name, scenario in SCENARIOS.items():
        runs = np.array([live(scenario, learner, seed) for seed in range(LIVE_RUNS)])
        results = (rl.backtest(logged(scenario, seed), learner) for seed in range(logs))
        value, low, high = np.array([(each.value, each.low, each.high) for each in results]).T
        error = np.hypot(value.std(ddof=1) / logs**0.5, runs.std(ddof=1) / LIVE_RUNS**0.5)
        covers = [np.mean((low <= x) & (x <= high)) for x in (runs.mean(), runs[:, None])]
        print(
            f"| {name} | {runs.mean():.4f} | {value.mean() - runs.mean():+.4f} ± {2 * error:.4f} | "
            f"{covers[0]:.0%} | {covers[1]:.0%} | {np.mean(high - low) / 3.92 / value.std():.2f} |",
            flush=True,
        )
