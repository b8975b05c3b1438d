"""How often the service's monitor falls back when it should not, and how soon when it should.

A `Bandit` learns in batches beside a baseline, with the service's default holdout and warm-up.

python benchmarks/monitor.py [--runs 20]
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import regretless as rl
from regretless.core.decision import Decisions, Draw
from regretless.experiment.design import BASELINE_HOLDOUT as HOLDOUT
from regretless.service.learning.monitor import GROUPS, TOLERANCE, Monitor, Observations, Rules
from regretless.service.settings import Settings

BATCH, ROUNDS, HARM_FROM, LONGEST, USERS = 1_000, 20_000, 10_000, 150_000, 5_000
ACTIONS = [0, 1, 2, 3]  # the baseline is 0
Sizes = Callable[[np.random.Generator], np.ndarray]

# The usual rate of success, and the size of one.
REWARDS: dict[str, tuple[float, Sizes]] = {
    "clicks at 30%": (0.3, lambda rng: np.ones(BATCH)),
    "clicks at 5%": (0.05, lambda rng: np.ones(BATCH)),
    "money at 10%": (0.1, lambda rng: rng.lognormal(3, 1, BATCH)),
    "outliers": (0.3, lambda rng: np.where(rng.random(BATCH) < 0.001, 10_000, 1)),
    "heavy users": (0.3, lambda rng: np.ones(BATCH)),
}
# Each action's rate, as a multiple of the usual.
WORLDS = {"all equal": [1, 1, 1, 1], "baseline best": [1, 0.8, 0.8, 0.8], "harm": [1, 1.5, 1, 1]}


class Result(NamedTuple):
    fell_back: int | None  # after so many decisions
    wrongly: bool  # the true lift was within the tolerance, over the window that tripped it
    covered: bool  # the lift's interval held the true one at every look


def run(kind: str, world: str, seed: int) -> Result:
    """In the harmful world the learner sticks, part way, on an action with half the usual rate."""
    rng, (usual, sizes), monitor = np.random.default_rng(seed), REWARDS[kind], Monitor()
    bandit, rates = rl.Bandit(ACTIONS, seed=seed), usual * np.array(WORLDS[world])
    by_unit, lifts, covered = kind == "heavy users", [], True
    size = np.exp(3.5) if kind.startswith("money") else 1  # with outliers, the lift in clicks
    often = np.append([0.25, 0.15, 0.1], np.full(USERS - 3, 0.5 / (USERS - 3)))
    keenness = rng.uniform(0.2, 1.8, USERS) if by_unit else np.ones(USERS)
    held_users, groups = rng.random(USERS) < HOLDOUT, rng.integers(GROUPS, size=USERS)
    for start in range(0, LONGEST if world == "harm" else ROUNDS, BATCH):
        if stuck := world == "harm" and start >= HARM_FROM:
            rates[1], chosen = usual / 2, np.ones(BATCH, np.int64)
            probabilities = np.eye(len(ACTIONS))[chosen]
        else:
            own = bandit.decide_many(rng.random((BATCH, 3)))._draw
            probabilities, chosen = own.probabilities, own.chosen
        who = rng.choice(USERS, BATCH, p=often)
        held = held_users[who] if by_unit else rng.random(BATCH) < HOLDOUT
        mixture = (1 - HOLDOUT) * probabilities + [HOLDOUT, 0, 0, 0]
        draw = Draw(own.contexts, own.offer, mixture, np.where(held, 0, chosen))
        rewards = (rng.random(BATCH) < rates[draw.chosen] * keenness[who]) * sizes(rng) * 1.0
        if not stuck:
            bandit.learn_many(Decisions(draw), rewards)
        weights = held / HOLDOUT if by_unit else (draw.chosen == 0) / draw.propensities
        ones, units = np.ones(BATCH), groups[who] if by_unit else None
        seen = Observations(start * ones, weights, HOLDOUT * ones, rewards, ones, 0 * ones, units)
        monitor.add(seen, ones > 0, Rules(HOLDOUT, watch_from=Settings().warm_up))
        lifts.append(size * np.mean((probabilities @ rates - rates[0]) * keenness[who]))
        if monitor.lift:
            covered &= monitor.lift.low <= np.mean(lifts) <= monitor.lift.high
        if monitor.harm:
            truth = np.mean(lifts[int(monitor.harm_since) // BATCH :])
            return Result(start + BATCH, truth >= -TOLERANCE * size * usual, covered)
    return Result(None, False, covered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args()
    seeds = range(args.seed, args.seed + args.runs)
    print(f"| Rewards | {' | '.join(WORLDS)} | False | Median delay | Longest | Covered |")
    for kind in REWARDS:
        found = {world: [run(kind, world, seed) for seed in seeds] for world in WORLDS}
        every = [each for runs in found.values() for each in runs]
        delays = [(each.fell_back or np.inf) - HARM_FROM for each in found["harm"]]
        cells = [sum(each.fell_back is not None for each in runs) for runs in found.values()]
        cells += [sum(each.wrongly for each in every), np.median(delays), max(delays)]
        cells += [sum(each.covered for each in every)]
        print(f"| {kind} | {' | '.join(f'{cell:,.0f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
