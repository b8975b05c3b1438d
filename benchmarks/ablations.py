"""Bandit's regret with one part taken out, over its regret when whole. Above 1, the part pays.

python benchmarks/ablations.py FOLDER [--table NAME]... [--part NAME]... [--regime NAME]...
"""

from dataclasses import replace
from statistics import fmean, geometric_mean

from playing import arguments, play, worlds
from problems import Problem

import regretless as rl

# For each part: the settings that take it out, and the regimes that it is for.
PARTS = {
    "kernel": ({"kernel_terms": 0}, ["clean", "noisy"]),
    "splines": ({"most_splines": 0}, ["clean", "bands"]),
    "field-variances": ({"field_spread": 0.01}, ["noisy", "junk", "ids"]),
    "tastes": ({"taste_rank": 0}, ["ids"]),
    "bold-share": ({"boldness": 0.0}, ["clean", "noisy", "clicks", "comeback"]),
    "staleness": ({"stale_shift": 0.0}, ["noisy", "comeback"]),
    "change-detection": ({"hazard": 0.0, "fall_odds": 0.0}, ["noisy", "drift"]),
    "levels": ({"level_hazard": 1e-300}, ["noisy", "slump"]),
    "context-odds": ({"context_odds": 30.0}, ["noisy", "useless"]),
}


def regret(seeded: list[Problem], **changes: float) -> float:
    class Varied(rl.Bandit):
        settings = replace(rl.Bandit.settings, **changes)

    return fmean(problem.regret(play(problem, Varied)) for problem in seeded)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS)
    args, wholes = parser.parse_args(), {}
    for part in args.part or PARTS:
        changes, regimes = PARTS[part]
        for regime in args.regime or regimes:
            ratios = {}
            for table, seeded in worlds(args, regime):
                if (regime, table) not in wholes:
                    wholes[regime, table] = regret(seeded)
                ratios[table] = regret(seeded, **changes) / wholes[regime, table]
            if ratios:
                each = ", ".join(f"{table} {ratio:.2f}" for table, ratio in ratios.items())
                mean = geometric_mean(ratios.values())
                print(f"{part:18}{regime:12}{mean:.2f}  ({each})", flush=True)


if __name__ == "__main__":
    main()
