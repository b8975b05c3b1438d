"""What the default learner's benchmarks share: their options, their problems and Bandit's play."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from problems import Problem, text_columns
from regimes import ADS, REGIMES

import regretless as rl
from regretless.tables import read_table


def play(problem: Problem, kind: type[rl.Bandit] = rl.Bandit) -> np.ndarray:
    """The action that it chose in each round."""
    learner, chosen = kind(range(problem.means.shape[1]), seed=problem.seed), []
    for rows in problem.batches():
        decisions = learner.decide_many(problem.contexts.slice(int(rows[0]), len(rows)))
        actions = decisions.action
        learner.learn_many(decisions, problem.rewards[rows, actions])
        chosen += actions
    return np.array(chosen)


def add_seeds(parser: argparse.ArgumentParser, count: int) -> None:
    parser.add_argument("--seeds", type=int, default=count)
    parser.add_argument("--first-seed", type=int, default=100)


def seeds(args: argparse.Namespace) -> range:
    return range(args.first_seed, args.first_seed + args.seeds)


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="labelled tables, in any format that is read")
    parser.add_argument("--label", default="label")
    parser.add_argument("--table", action="append", help="a file's name without its ending")
    parser.add_argument("--regime", action="append", choices=REGIMES)
    add_seeds(parser, 1)
    return parser


def worlds(args: argparse.Namespace, name: str) -> Iterator[tuple[str, list[Problem]]]:
    """Each table that suits the regime, with one problem a seed."""
    regime, paths = REGIMES[name], {path.stem: path for path in sorted(args.folder.iterdir())}
    if missing := set(args.table or []) - set(paths):
        raise SystemExit(f"{args.folder} has no table named {min(missing)}.")
    if regime.tables == "generated":
        yield "generated", [regime.build(ADS, "label", seed, name) for seed in seeds(args)]
        return
    for stem in args.table or paths:
        table = read_table(paths[stem], text=[args.label])
        if bool(text_columns(table.drop(args.label))) == (regime.tables == "text"):
            yield stem, [regime.build(table, args.label, seed, name) for seed in seeds(args)]
