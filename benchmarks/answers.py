"""Whether `analyze` is misled by time, and how well its policies keep their limits.

python benchmarks/answers.py time [LOGS]
python benchmarks/answers.py limits [LOGS]
"""

import sys

import numpy as np
import polars as pl

import regretless as rl

DAYS = np.arange(28)
RIPENESS = np.minimum(1, (28 - DAYS) / 10)
WEEK = 1 + (DAYS % 7 >= 5)
# The control's rate and the other's on each day, and the lead that will last.
COURSES = {
    "No lead": (0.1, 0.1, 0.0),
    "No lead; weekends double both": (0.1 * WEEK, 0.1 * WEEK, 0.0),
    "No lead; the last ten days are unripe": (0.1 * RIPENESS, 0.1 * RIPENESS, 0.0),
    "No lead, but one's outcomes come sooner": (0.2 * RIPENESS, 0.2, 0.0),
    "A steady lead of 2 points": (0.1, 0.12, 0.02),
    "A lead of 10 points that is gone after ten days": (0.1, 0.1 + 0.1 * (DAYS < 10), 0.0),
    "A lead of 10 points that becomes a loss of 3": (0.1, np.where(DAYS < 10, 0.2, 0.07), -0.03),
}


def over_time(logs, rows=10_000):
    print("| Course | New wins | New wins, with no time | Change found | Lasting lead covered |")
    print("|---" * 5 + "|")
    for name, (old, new, lasting) in COURSES.items():
        runs = []
        for seed in range(logs):
            rng = np.random.default_rng([seed, 7])
            day, arm = rng.integers(len(DAYS), size=rows), rng.integers(2, size=rows)
            rates = np.array([old + 0 * DAYS, new + 0 * DAYS])[arm, day]
            dates = np.datetime64("2026-03-02") + day
            table = pl.DataFrame({"date": dates, "a": arm, "r": rng.random(rows) < rates})
            timed, blind = (
                rl.analyze(rl.read_log(each, action="a", reward="r", randomized=True), control=0)
                for each in (table, table.drop("date"))
            )
            wins = [(r.verdict, r.best_action) == ("single_action", "1") for r in (timed, blind)]
            lead = timed.against_control["1"]
            runs.append([*wins, timed.change is not None, lead.low <= lasting <= lead.high])
        cells = map("{:.0%}".format, np.mean(runs, axis=0))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


ACTIONS = ["coupon", "mail", "none"]
OBJECTIVE = {"worth": {"sale": 40, "leave": -10}, "costs": {"mail": 0.05, "coupon": {"sale": 5}}}
LIMITS = {
    "A coupon for at most 30%": {"max_share": {"coupon": 0.3}},
    "Costs of at most 0.5 a row": {"budget": {"per_decision": 0.5}},
    "At most 5% leave": {"at_most": {"leave": 0.05}},
}


def promotion(rng, rows):
    """Customers, and their (rows, actions) rates of buying and of leaving."""
    people = pl.DataFrame(rng.random((rows, 3)), ["interest", "temper", "noise"])
    interest, temper, _ = people.to_numpy().T[:, :, None]
    return people, 0.1 + interest * [0.25, 0.08, 0], 0.02 + temper * [0.16, 0.1, 0]


def limits(logs, rows=20_000):
    print("| Limit | Policy's use | Its largest | Its gain | Rule's use | Rule's gain |")
    print("|---" * 6 + "|")
    others, sales, leaves = promotion(np.random.default_rng(10**6), 20_000)
    costs = sales * [5, 0, 0] + [0, 0.05, 0]
    payoffs = 40 * sales - 10 * leaves - costs
    gains = payoffs - payoffs[:, 2:]
    for (name, asked), uses in zip(LIMITS.items(), [np.eye(3)[0], costs, leaves], strict=True):
        ((most,),), runs = (each.values() for each in asked.values()), []
        prices = np.geomspace(0.01, 1000, 400)  # the dual of the linear program
        best = min((gains - price * uses).max(axis=1).mean() + price * most for price in prices)
        for seed in range(logs):
            people, *rates = promotion(rng := np.random.default_rng([seed, 7]), rows)
            arm = rng.integers(3, size=rows)
            sale, leave = (rng.random(rows) < each[np.arange(rows), arm] for each in rates)
            table = people.with_columns(a=np.array(ACTIONS)[arm], sale=sale, leave=leave)
            options = {"action": "a", "randomized": True, "context": people.columns}
            result = rl.analyze(rl.read_log(table, **options, **OBJECTIVE), **asked)
            odds = [p.probabilities(others, ACTIONS) for p in (result.policy, result.rule_policy)]
            runs.append([np.sum(p * x) / len(p) for p in odds for x in (uses / most, gains / best)])
        use, *rest = np.mean(runs, axis=0)
        cells = map("{:.0%}".format, [use, np.max(runs, axis=0)[0], *rest])
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    study, logs = {"time": (over_time, 200), "limits": (limits, 20)}[sys.argv[1]]
    study(int(sys.argv[2]) if len(sys.argv) > 2 else logs)
