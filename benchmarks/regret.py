"""Bandit's regret over that of the best peer, picked in hindsight for each table and regime.

python benchmarks/regret.py FOLDER [--label label] [--table NAME]... [--regime NAME]...
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean

import joblib
import numpy as np
from peers import PEERS, play
from regimes import REGIMES, Problem, build

import regretless as rl
from regretless.tables import read_table

Player = Callable[[Problem, int], np.ndarray]


def bandit(problem: Problem, seed: int) -> np.ndarray:
    learner, chosen = rl.Bandit(range(problem.means.shape[1]), seed=seed), []
    for rows in problem.batches():
        decisions = learner.decide_many(problem.contexts.slice(int(rows[0]), len(rows)))
        learner.learn_many(decisions, problem.rewards[rows, decisions.action])
        chosen += decisions.action
    return np.array(chosen)


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="labelled tables, in any format that is read")
    parser.add_argument("--label", default="label")
    parser.add_argument("--table", action="append", help="a file's name without its ending")
    parser.add_argument("--regime", action="append", choices=REGIMES)
    parser.add_argument("--seeds", type=int, default=3)
    return parser


def problems(args: argparse.Namespace, regime: str) -> dict[str, list[Problem]]:
    """For each table, one problem a seed."""
    paths = [p for p in sorted(args.folder.iterdir()) if not args.table or p.stem in args.table]
    if not paths:
        raise SystemExit(f"No such table is in {args.folder}.")
    tables = {path.stem: read_table(path, text=[args.label]) for path in paths}
    return {
        name: [build(table, args.label, regime, seed) for seed in range(args.seeds)]
        for name, table in tables.items()
    }


def regret(player: Player, seeded: list[Problem]) -> float:
    return fmean(problem.regret(player(problem, seed)) for seed, problem in enumerate(seeded))


def peer_regret(name: str, seeded: list[Problem], key: tuple[object, ...]) -> float:
    """`key` stands for `seeded` in the cache."""
    return regret(partial(play, name), seeded)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--peer", action="append", choices=PEERS)
    parser.add_argument("--cache", help="a folder that keeps the peers' results, which are slow")
    args, scores = parser.parse_args(), []
    cached = joblib.Memory(args.cache, verbose=0).cache(peer_regret, ignore=["seeded"])
    for regime in args.regime or REGIMES:
        ratios = []
        for table, seeded in problems(args, regime).items():
            key = (table, joblib.hash([problem.rewards for problem in seeded]))
            best, peer = min((cached(name, seeded, key), name) for name in args.peer or PEERS)
            own = regret(bandit, seeded)
            ratios.append(own / best)
            print(f"{regime:11}{table:14}{own:.3f}  {peer:26}{best:.3f}  ratio {own / best:.2f}")
        scores.append(geometric_mean(ratios))
        print(f"{regime:11}{'all':54}ratio {scores[-1]:.2f}", flush=True)
    print(f"score {geometric_mean(scores):.2f}")


if __name__ == "__main__":
    main()
