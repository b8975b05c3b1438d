"""How closely `Bandit` keeps a limit, and how much of what the limit allows it earns.

python benchmarks/limits.py [SEEDS]
"""

import sys
from contextlib import chdir, redirect_stdout
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import expit

import regretless as rl
from regretless.cli.main import app
from regretless.core.prices import find_prices

DAY, DAYS, HOURS = 86_400, 10, np.arange(24)
TRAFFIC = (170 * (1 + 0.8 * np.sin(HOURS * np.pi / 12))).astype(int)  # in each hour
ACTIONS, FACE = ["none", "small", "large"], np.array([0, 4, 8])
COUPONS = {"worth": {"sale": 30}, "costs": {"small": {"sale": 4}, "large": {"sale": 8}}}
BUDGET, GUARDRAIL = {"budget": {"per_decision": 0.25}}, {"guardrails": {"leave": 0.01}}


def live(limit, seed, visit, nightly=False):
    bandit, waiting = rl.Bandit(ACTIONS, **COUPONS, **limit, seed=seed), []
    for hour, rows in enumerate(np.tile(TRAFFIC, DAYS)):
        people, respond = visit(rows)
        decisions = bandit.decide_many(people, time=3600 * (hour + np.arange(rows) / rows))
        outcomes = respond(decisions.action)
        waiting.append((decisions, {name: outcomes[name] for name in bandit.objective.outcomes}))
        while waiting and (not nightly or hour % 24 == 23):
            bandit.learn_many(*waiting.pop(0))


def campaign(limit, seed, visit):
    """A batch a day. A tenth of each is held out, and gets no coupon."""
    with TemporaryDirectory() as folder, chdir(folder), redirect_stdout(None):
        rl.Bandit(ACTIONS, **COUPONS, **limit, seed=seed).save("model.rgl")
        for _ in range(DAYS):
            people, respond = visit(TRAFFIC.sum())
            people.write_csv("people.csv")
            run("decide model.rgl people.csv --out sent.csv --baseline none")
            sent = pl.read_csv("sent.csv")
            sent.with_columns(**respond(sent["action"])).write_csv("results.csv")
            run("learn model.rgl results.csv")


def run(command):
    app(command.split(), standalone_mode=False)


SCENARIOS = {  # the limit, its mean for each decision, and how it is played
    "0.25 for each decision": (BUDGET, 0.25, live),
    "1,000 a day; sales come at night": (
        {"budget": {"per_day": 1000}}, 1000 / TRAFFIC.sum(), partial(live, nightly=True),
    ),
    "At most 1% may leave": (GUARDRAIL, 0.01, live),
    "A campaign; 0.25 for each decision": (BUDGET, 0.25, campaign),
    "A campaign; at most 1% may leave": (GUARDRAIL, 0.01, campaign),
}  # fmt: skip


def play(limit, mean, player, seed):
    """The share of the limit used, and that of the best possible gain over giving nothing."""
    rng, is_guardrail = np.random.default_rng(seed), "guardrails" in limit
    buys = rng.normal(-2.2, 0.5, (5, 1)) + rng.uniform(0.2, 1, (5, 1)) * [0, 1, 1.7]
    leaves = expit(-5.5 + rng.uniform(0, 1.5, (5, 1)) * [0, 1, 1.7])
    records = []

    def visit(rows):
        kind, score = rng.integers(5, size=rows), rng.normal(size=rows)
        rates = {"sale": expit(buys[kind] + 0.4 * score[:, None]), "leave": leaves[kind]}

        def respond(actions):
            given = np.array([ACTIONS.index(action) for action in actions])
            came = {n: rng.random(rows) < p[np.arange(rows), given] for n, p in rates.items()}
            use = rates["leave"] if is_guardrail else rates["sale"] * FACE
            used = came["leave"] if is_guardrail else FACE[given] * came["sale"]
            records.append((rates["sale"] * (30 - FACE), use, given, used))
            return came

        return pl.DataFrame({"kind": np.array(list("abcde"))[kind], "score": score}), respond

    player(limit, seed, visit)
    payoff, use, chosen, used = map(np.concatenate, zip(*records, strict=True))
    gain, rows = payoff - payoff[:, :1], np.arange(len(chosen))
    best = (payoff - find_prices(payoff, use[None], np.array([mean])) * use).argmax(axis=1)
    return used.mean() / mean, gain[rows, chosen].sum() / gain[rows, best].sum()


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 12)
    print("| Limit | Used, on average | At most | Of the possible gain |\n|---|---|---|---|")
    for name, scenario in SCENARIOS.items():
        used, gained = np.array([play(*scenario, seed) for seed in seeds]).T
        print(
            f"| {name} | {used.mean():.1%} | {used.max():.1%} | {gained.mean():.0%} |", flush=True
        )
