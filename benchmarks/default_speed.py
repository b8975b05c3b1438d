"""Bandit's speed beside Vowpal Wabbit's in one run, refits included, and its longest pauses.

python benchmarks/default_speed.py pendigits.parquet
"""

import argparse
import time

import numpy as np
import polars as pl
from speed import race
from vowpalwabbit import Workspace

import regretless as rl
from regretless.tables import read_table

BATCH = 100


def one_at_a_time(contexts: list[dict], labels: list[int], actions: int) -> None:
    bandit = rl.Bandit(range(actions), seed=0)
    for context, label in zip(contexts, labels, strict=True):
        decision = bandit.decide(context)
        bandit.learn(decision, decision.action == label)


def in_batches(frame: pl.DataFrame, labels: np.ndarray, actions: int) -> None:
    bandit = rl.Bandit(range(actions), seed=0)
    for start in range(0, len(frame), BATCH):
        decisions = bandit.decide_many(frame.slice(start, BATCH))
        bandit.learn_many(decisions, labels[start : start + BATCH] == decisions.action)


def vowpal_wabbit(contexts: list[dict], labels: list[int], actions: int) -> None:
    workspace = Workspace("--cb_explore_adf -q ca --squarecb --quiet")
    offer = [f"|a a{action}" for action in range(actions)]
    draws = np.random.default_rng(0).random(len(labels)).tolist()
    for context, label, left in zip(contexts, labels, draws, strict=True):
        lines = ["shared |c " + " ".join([f"{k}:{v}" for k, v in context.items()]), *offer]
        for action, chance in enumerate(workspace.predict(lines)):  # noqa: B007
            left -= chance
            if left < 0:
                break
        lines[1 + action] = f"0:{-(action == label)}:{chance} {offer[action]}"
        workspace.learn(lines)
    workspace.finish()


def pauses(contexts: list[dict], labels: list[int], actions: int) -> None:
    bandit, spent = rl.Bandit(range(actions), seed=0), np.empty((len(labels), 2))
    for turn, (context, label) in enumerate(zip(contexts, labels, strict=True)):
        started = time.perf_counter()
        decision = bandit.decide(context)
        decided = time.perf_counter()
        bandit.learn(decision, decision.action == label)
        spent[turn] = decided - started, time.perf_counter() - decided
    for name, own in zip(("decide", "learn"), spent.T, strict=True):
        print(f"  {name:7} median {np.median(own) * 1e6:.0f} µs, longest {own.max() * 1e3:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a labelled table whose other columns are numbers")
    parser.add_argument("--label", default="label")
    parser.add_argument("--rounds", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    table = read_table(args.table, text=[args.label])
    table = table[np.random.default_rng(0).integers(len(table), size=args.rounds)]
    names, labels = np.unique(table[args.label].to_numpy(), return_inverse=True)
    frame = table.drop(args.label)
    rounds = frame.to_dicts(), labels.tolist(), len(names)
    rivals = {
        f"Bandit, in batches of {BATCH}": lambda: in_batches(frame, labels, len(names)),
        "Bandit, from dicts": lambda: one_at_a_time(*rounds),
        "VW --cb_explore_adf -q ca --squarecb, from dicts": lambda: vowpal_wabbit(*rounds),
    }
    race(rivals, args.rounds, args.repeats)
    pauses(*rounds)


if __name__ == "__main__":
    main()
