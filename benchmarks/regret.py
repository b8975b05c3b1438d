"""Bandit's regret over that of the best peer, picked in hindsight for each table and regime.

python benchmarks/regret.py FOLDER [--label label] [--table NAME]... [--regime NAME]...
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import polars as pl
from regimes import REGIMES, Problem, build

import regretless as rl
from regretless.tables import read_table

Player = Callable[[Problem, int], np.ndarray]


def ours(make: Callable[..., rl.Learner], problem: Problem, seed: int, blind: bool = False):
    learner, chosen = make(range(problem.means.shape[1]), seed=seed), []
    for rows in problem.batches():
        contexts = [None] * len(rows) if blind else problem.contexts.slice(int(rows[0]), len(rows))
        decisions = learner.decide_many(contexts)
        learner.learn_many(decisions, problem.rewards[rows, decisions.action])
        chosen += decisions.action
    return np.array(chosen)


def vowpal_wabbit(options: str, problem: Problem, seed: int) -> np.ndarray:
    """It gets standard scores and rewards of about 0 to 1, worked out from the whole problem."""
    from vowpalwabbit import Workspace

    numbers = pl.selectors.numeric()
    scaled = problem.contexts.with_columns(((numbers - numbers.mean()) / numbers.std()).fill_nan(0))
    lines = [
        "shared |c "
        + " ".join(
            f"{index}:{cell:.4f}"
            if isinstance(cell, float)
            else f"{index}={cell!s}".translate(_SAFE)
            for index, cell in enumerate(row)
        )
        for row in scaled.iter_rows()
    ]
    above = problem.rewards - problem.rewards.min()
    costs = -above / above[above > 0].mean()
    actions = [f"|a a{action}" for action in range(costs.shape[1])]
    workspace = Workspace(f"--cb_explore_adf -q ca -b 20 --quiet --random_seed {seed} {options}")
    draws, chosen = np.random.default_rng(seed).random(len(lines)), []
    for rows in problem.batches():
        lessons = []
        for row in rows:
            chances = np.array(workspace.predict([lines[row], *actions]))
            at = int(np.searchsorted(chances.cumsum(), draws[row] * chances.sum() * 0.999999))
            taught = f"0:{costs[row, at]}:{chances[at]} {actions[at]}"
            lessons.append([lines[row], *actions[:at], taught, *actions[at + 1 :]])
            chosen.append(at)
        for lesson in lessons:
            workspace.learn(lesson)
    workspace.finish()
    return np.array(chosen)


_SAFE = str.maketrans(" :|", "___")
BANDIT = partial(ours, rl.Bandit)
PEERS: dict[str, Player] = {
    "LinUCB": partial(ours, rl.LinUCB),
    "LinUCB, alpha 0.5": partial(ours, partial(rl.LinUCB, alpha=0.5)),
    "LinTS": partial(ours, rl.LinTS),
    "LinTS, no context": partial(ours, rl.LinTS, blind=True),
    "VW": partial(vowpal_wabbit, ""),
    "VW SquareCB": partial(vowpal_wabbit, "--squarecb --gamma_scale 1000"),
    "VW RegCB": partial(
        vowpal_wabbit, "--regcbopt --mellowness 0.001 --cb_min_cost -1 --cb_max_cost 0"
    ),
}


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


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--peer", action="append", choices=PEERS)
    args, scores = parser.parse_args(), []
    for regime in args.regime or REGIMES:
        ratios = []
        for table, seeded in problems(args, regime).items():
            own = regret(BANDIT, seeded)
            best, peer = min((regret(PEERS[name], seeded), name) for name in args.peer or PEERS)
            ratios.append(own / best)
            print(f"{regime:11}{table:14}{own:.3f}  {peer:18}{best:.3f}  ratio {own / best:.2f}")
        scores.append(geometric_mean(ratios))
        print(f"{regime:11}{'all':46}ratio {scores[-1]:.2f}", flush=True)
    print(f"score {geometric_mean(scores):.2f}")


if __name__ == "__main__":
    main()
