"""How often `analyze` names a winner in each shape of log, with no option about its design.

    python benchmarks/designs.py [LOGS] [SHAPE...]

For each shape: the share of A/A logs with a winner, and with a true lift the share in which B wins,
beside Welch's t-test on the units that were assigned. Last, how often a clean log is refused, or
is read as anything but rows drawn at fixed odds; the shape `idle` asks for that alone.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import ttest_ind

import regretless as rl

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from made_designs import SHAPES, clean

LIFT = 0.3


def winners(shape, lift, logs):
    """The share of logs with a winner, by `analyze` and by the t-test, and the share refused."""
    counts = np.zeros(3)
    for seed in range(logs):
        table, options, (treated, values) = shape(
            np.random.default_rng([seed, bool(lift), 9]), lift
        )
        test = ttest_ind(values[treated == 1], values[treated == 0], equal_var=False)
        counts[1] += test.pvalue < 0.05 and (not lift or test.statistic > 0)
        try:
            result = rl.analyze(rl.read_log(table, **options))
        except rl.InputError:
            counts[2] += 1
            continue
        counts[0] += result.verdict == "single_action" and (not lift or result.best_action == "B")
    return counts / logs


def misread(logs):
    refused = changed = 0
    for seed in range(logs):
        table, options, _ = clean(np.random.default_rng([seed, 2]), LIFT, (200, 2000)[seed % 2])
        if seed % 4 > 1:
            table = table.sort(("variant", "seen", "postcode")[seed % 3])
        try:
            changed += bool(rl.read_log(table, **options).notes)
        except rl.InputError:
            refused += 1
    return refused, changed


if __name__ == "__main__":
    logs, names = int(sys.argv[1]) if sys.argv[1:] else 400, sys.argv[2:]
    print("| Shape | A/A winners | t-test | Power | t-test | Refused |\n|---|---|---|---|---|---|")
    for name in [name for name in names or SHAPES if name != "idle"]:
        null, real = (winners(SHAPES[name], lift, logs) for lift in (0, LIFT))
        shares = (*null[:2], *real[:2], (null[2] + real[2]) / 2)
        print(f"| {name} |", *(f"{share:.1%} |" for share in shares), flush=True)
    if not names or "idle" in names:
        print(
            "Of {:,} clean logs, {} were refused and {} read otherwise.".format(
                5 * logs, *misread(5 * logs)
            )
        )
