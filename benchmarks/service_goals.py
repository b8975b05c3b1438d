"""Budgets, guardrails and slow sales through two replicas on PostgreSQL, on a simulated clock.

python benchmarks/service_goals.py [--seeds 8] [--worlds coupons router] [--holdout 0.05]

The service is told only what a user could declare. The specialist is told which column matters and
how soon each action's outcomes come, and uses Thompson sampling with a price on what is limited.
Each ratio has its standard error.
"""

import argparse
import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy.special import expit

from regretless.core.prices import find_prices
from regretless.experiment import assigning
from regretless.service.learning import scheduler

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from postgres import Postgres
from serving import Clock, InProcess

SEGMENTS, DAY = ["new", "casual", "loyal", "business", "lapsed"], 86_400


class Replicas:
    """Two take the requests in turn, and the second learns."""

    def __init__(self, first: InProcess, second: InProcess) -> None:
        self.both = first, second

    def post(self, route: str, items: list[Any]) -> list[Any]:
        size, replies = min(len(items) // 2 + 1, 1_000), []
        for turn, start in enumerate(range(0, len(items), size)):
            replies += self.both[turn % 2].ok("POST", f"shop/{route}", items[start : start + size])
        assert not any("error" in each for each in replies)
        return replies

    def wait(self, seconds: float) -> None:
        self.both[1].wait(seconds)
        self.both[0].engine.served.refresh()


@contextmanager
def replicas(cluster: Postgres, settings: dict[str, Any], seed: int) -> Iterator[Replicas]:
    url, clock, seeds = cluster.new_database(), Clock(), random.Random(seed)
    with (
        mock.patch.object(time, "time", clock),
        mock.patch.object(scheduler, "describe_policy"),  # it is only for the dashboard
        mock.patch.object(assigning, "settle_seed", side_effect=lambda _: seeds.getrandbits(63)),
        closing(InProcess(url, clock)) as first,
        closing(InProcess(url, clock)) as second,
    ):
        first.ok("PUT", "shop", settings)
        yield Replicas(first, second)
    cluster.drop_databases()


@dataclass
class World:
    settings: dict[str, Any]
    rates: dict[str, np.ndarray]  # each outcome's, by segment and action
    worth: dict[str, Any]  # of one of each, after its costs
    use: dict[str, Any]  # of the limit, by one of each
    limit: float = np.inf  # on the mean use
    prices: Any = 0  # of each action, for a request of the usual length
    delays: Any = None  # each action's mean, in days
    steps: int = 120
    rows: int = 250

    def terms(self, amounts: dict[str, np.ndarray], costs: np.ndarray) -> np.ndarray:
        """The payoff and the use, by row and action."""
        payoff = sum(amounts[name] * worth for name, worth in self.worth.items()) - costs
        return np.array(
            [payoff, sum(amounts[name] * use for name, use in self.use.items()) + costs]
        )


def coupons(rng: np.random.Generator) -> World:
    face, costs = np.array([0, 4, 8]), {"small": {"sale": 4}, "large": {"sale": 8}}
    sales = expit(rng.normal(-2, 0.7, (5, 1)) + rng.uniform(0, 1, (5, 1)) * [0, 1, 1.7])
    settings = {"worth": {"sale": 35}, "costs": costs, "budget": {"per_decision": 0.25}}
    settings["actions"] = ["none", "small", "large"]
    return World(settings, {"sale": sales}, {"sale": 35 - face}, {"sale": face}, 0.25)


def router(rng: np.random.Generator) -> World:
    good = expit(2.2 - rng.uniform(0, 3, (5, 1)) * [1, 0.5, 0.15] + rng.normal(0, 0.15, (5, 3)))
    settings = {"worth": {"good": 50}, "budget": {"per_decision": 0.5}}
    settings["actions"] = ["small", "medium", "large"]
    prices = np.array([0.05, 0.4, 2])
    return World(settings, {"good": good}, {"good": 50}, {}, 0.5, prices, steps=200, rows=50)


def unsubscribes(rng: np.random.Generator) -> World:
    clicks = expit(rng.normal(-2.2, 0.1, (5, 3)) + np.array([0, 0.3, 0.55]))
    leaves = expit(-6 + rng.permutation([0.1, 0.4, 1, 1.6, 2.2])[:, None] * [0, 0.6, 1.2])
    settings = {"worth": {"click": 1, "leave": 0}, "guardrails": {"leave": 0.004}}
    settings["actions"] = ["monthly", "weekly", "daily"]
    rates = {"click": clicks, "leave": leaves}
    return World(settings, rates, {"click": 1}, {"leave": 1}, 0.004, rows=1_000)


def slow_sales(rng: np.random.Generator) -> World:
    settings = {"actions": list("abcde"), "worth": {"sale": 1}, "reward_wait_seconds": 14 * DAY}
    sales, delays = rng.uniform(0.01, 0.07, (5, 5)), rng.permutation([0.2, 0.5, 1, 2, 3])
    return World(settings, {"sale": sales}, {"sale": 1}, {}, delays=delays, steps=140, rows=600)


def priced(payoff: np.ndarray, use: np.ndarray, allowed: float) -> tuple[np.ndarray, float]:
    """The best actions within a limit, and its price."""
    price = find_prices(payoff, use[None], np.array([allowed]))[0] if allowed < np.inf else 0.0
    return (payoff - price * use).argmax(axis=1), price


def play(world: World, seed: int, service: Replicas | None, spread: float = 1.0) -> list[float]:
    """The regret of a decision, and the share of the limit used. Passing it earns nothing."""
    (rng, own), actions = np.random.default_rng(seed).spawn(2), world.settings["actions"]
    step_seconds, rows = 60 if world.delays is None else DAY / 4, np.arange(world.rows)
    delays = np.zeros(len(actions)) if world.delays is None else 4 * world.delays  # in steps
    seen = {name: np.zeros((5, len(actions))) for name in world.rates}
    plays, coming = np.zeros((world.steps, 5, len(actions))), defaultdict(list)
    terms, choices, used = [], [], 0.0
    for step in range(world.steps):
        segments, lengths = rng.integers(5, size=world.rows), rng.lognormal(-0.3, 0.8, world.rows)
        costs = lengths[:, None] * world.prices * np.ones(len(actions))
        if service:
            requests = [
                {"context": {"segment": SEGMENTS[segment], "length": round(1000 * length)}}
                | ({"costs": dict(zip(actions, row, strict=True))} if any(row) else {})
                for segment, length, row in zip(segments, lengths, costs.tolist(), strict=True)
            ]
            made = service.post("decisions", requests)
            chosen = np.array([actions.index(each["action"]) for each in made])
        else:
            ripe = -np.expm1(-np.arange(step, 0, -1)[:, None] / np.maximum(delays, 1e-9))
            exposure, drawn = np.einsum("ta,tsa->sa", ripe, plays[:step]), {}
            for name, events in seen.items():
                usual = (events.sum() + 1) / (exposure.sum() + 2)
                mean = (events + 2 * usual**0.5) / (exposure + 2 / usual**0.5)
                sd = np.sqrt(mean * (1 - mean) / (exposure + 2 / usual**0.5))
                drawn[name] = own.normal(mean[segments], spread * sd[segments]).clip(0, 1)
            saved = np.clip(
                (step * world.rows - used / world.limit) / (step / 5 + 1) / world.rows, -0.5, 0.5
            )
            chosen = priced(*world.terms(drawn, costs), world.limit * (1 + saved))[0]
        rates = {name: rate[segments] for name, rate in world.rates.items()}
        happened = {name: rng.random((world.rows, 1)) < rate for name, rate in rates.items()}
        after = (rng.exponential(size=world.rows) * delays[chosen]).astype(int)
        for name, events in happened.items():
            for row in np.flatnonzero(events[rows, chosen]):
                id = made[row]["id"] if service else None
                coming[step + after[row]].append((id, name, (segments[row], chosen[row])))
        arrived = coming.pop(step, [])
        for _, name, cell in arrived:
            seen[name][cell] += 1
        if service:
            service.wait(step_seconds / 2)
            service.post("rewards", [{"id": id, "event": e, "value": 1} for id, e, _ in arrived])
            service.wait(step_seconds / 2)
        np.add.at(plays[step], (segments, chosen), 1)
        used += world.terms(happened, costs)[1, rows, chosen].sum()
        terms.append(world.terms(rates, costs))
        choices.append(chosen)
    (payoff, use), chosen = np.hstack(terms), np.concatenate(choices)
    price, rows = priced(payoff, use, world.limit)[1], np.arange(len(chosen))
    net, mean_use = payoff - price * use, use[rows, chosen].mean()
    unspent = price and price * max(world.limit - mean_use, 0)
    return [(net.max(axis=1) - net[rows, chosen]).mean() + unspent, mean_use / world.limit]


def specialist(world: World, seed: int, spread: float) -> float:
    """Its mean regret over a few runs, since one run's luck would swamp the ratio."""
    return float(np.mean([play(world, seed + 1000 * run, None, spread)[0] for run in range(4)]))


def main() -> None:
    worlds = {make.__name__: make for make in (coupons, router, unsubscribes, slow_sales)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--worlds", nargs="+", choices=worlds, default=list(worlds))
    parser.add_argument("--holdout", type=float, default=0.0)
    args, cluster = parser.parse_args(), Postgres()
    usual = {"reward_wait_seconds": 45, "holdout": args.holdout}
    print("| World | Regret | The specialist's | Ratio | Of the limit |\n|---|---|---|---|---|")
    try:
        for name in args.worlds:
            results = []
            for seed in range(args.seeds):
                world = worlds[name](np.random.default_rng([seed, 1]))
                with replicas(cluster, usual | world.settings, seed) as service:
                    results.append(play(world, seed, service))
                results[-1] += [specialist(world, seed, spread) for spread in (1.0, 0.6)]
            regret, used, *theirs = np.mean(results, axis=0)
            ratio, runs = regret / min(theirs), np.array(results)
            gaps = (runs[:, 0] - ratio * runs[:, 2 + np.argmin(theirs)]) / min(theirs)
            error = gaps.std(ddof=1) / len(gaps) ** 0.5 if len(gaps) > 1 else np.nan
            figures = f"{regret:.3g} | {min(theirs):.3g} | {ratio:.2f} ± {error:.2f}"
            print(f"| {name} | {figures} | {f'{used:.1%}' if used else ''} |", flush=True)
    finally:
        cluster.remove()


if __name__ == "__main__":
    main()
