"""How closely `Bandit` keeps a limit, and how much of what the limit allows it earns.

python benchmarks/limits.py [SEEDS]
"""

import sys

import numpy as np
import polars as pl
from scipy.special import expit

import regretless as rl
from regretless.core.prices import find_prices

DAY, DAYS, HOURS = 86_400, 10, np.arange(24)
TRAFFIC = (170 * (1 + 0.8 * np.sin(HOURS * np.pi / 12))).astype(int)  # in each hour
ACTIONS, FACE = ["none", "small", "large"], np.array([0, 4, 8])
COUPONS = {"worth": {"sale": 30}, "costs": {"small": {"sale": 4}, "large": {"sale": 8}}}
SCENARIOS = {  # the limit, its mean for each decision, and whether outcomes come only at night
    "Coupons, 0.25 for each decision": ({"budget": {"per_decision": 0.25}}, 0.25, False),
    "Coupons, 1,000 a day; sales come at night": (
        {"budget": {"per_day": 1000}}, 1000 / TRAFFIC.sum(), True,
    ),
    "At most 1% may leave": ({"guardrails": {"leave": 0.01}}, 0.01, False),
}  # fmt: skip


def play(limit, mean, nightly, seed):
    """The share of the limit used, and that of the best possible gain over giving nothing."""
    rng, is_guardrail = np.random.default_rng(seed), "guardrails" in limit
    buys = rng.normal(-2.2, 0.5, (5, 1)) + rng.uniform(0.2, 1, (5, 1)) * [0, 1, 1.7]
    leaves = expit(-5.5 + rng.uniform(0, 1.5, (5, 1)) * [0, 1, 1.7])
    bandit = rl.Bandit(ACTIONS, **COUPONS, **limit, seed=seed)
    payoffs, uses, chosen, used, waiting = [], [], [], 0.0, []
    for hour, rows in enumerate(np.tile(TRAFFIC, DAYS)):
        kind, score = rng.integers(5, size=rows), rng.normal(size=rows)
        people = pl.DataFrame({"kind": np.array(list("abcde"))[kind], "score": score})
        decisions = bandit.decide_many(people, time=3600 * (hour + np.sort(rng.random(rows))))
        given = np.array([ACTIONS.index(action) for action in decisions.action])
        rates = {"sale": expit(buys[kind] + 0.4 * score[:, None]), "leave": leaves[kind]}
        outcomes = {
            name: rng.random(rows) < rates[name][np.arange(rows), given]
            for name in bandit.objective.outcomes
        }
        waiting.append((decisions, outcomes))
        while waiting and (not nightly or hour % 24 == 23):
            bandit.learn_many(*waiting.pop(0))
        used += outcomes["leave"].sum() if is_guardrail else FACE[given] @ outcomes["sale"]
        payoffs.append(rates["sale"] * (30 - FACE))
        uses.append(rates["leave"] if is_guardrail else rates["sale"] * FACE)
        chosen.append(given)
    payoff, use, chosen = np.vstack(payoffs), np.vstack(uses), np.concatenate(chosen)
    gain, rows = payoff - payoff[:, :1], np.arange(len(chosen))
    best = (payoff - find_prices(payoff, use[None], np.array([mean])) * use).argmax(axis=1)
    return used / len(rows) / mean, gain[rows, chosen].sum() / gain[rows, best].sum()


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 12)
    print("| Limit | Used, on average | At most | Of the possible gain |\n|---|---|---|---|")
    for name, scenario in SCENARIOS.items():
        used, gained = np.array([play(*scenario, seed) for seed in seeds]).T
        print(f"| {name} | {used.mean():.1%} | {used.max():.1%} | {gained.mean():.0%} |")
