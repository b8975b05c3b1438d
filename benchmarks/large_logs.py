"""Speed and memory on large logs, each beside a peer in the same run.

python benchmarks/large_logs.py stream [ROWS]   # evaluate, against a bare DuckDB scan
python benchmarks/large_logs.py join [ROWS]     # a table of events, against DuckDB's as-of join
python benchmarks/large_logs.py tree            # the exact tree, against a greedy one
python benchmarks/large_logs.py boosting        # our boosted trees, against scikit-learn's
python benchmarks/large_logs.py analyze [ROWS]  # the whole command, from CSV
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

ACTIONS = pl.Series(["free shipping", "10% off", "gift", "nothing"])


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments):
    """Its JSON, its elapsed and processor seconds from start to exit, and its peak memory in GB."""
    start = time.perf_counter()
    words = [sys.executable, "-m", "regretless", *map(str, arguments), "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as child:
        out = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    used = usage.ru_utime + usage.ru_stime
    return json.loads(out), time.perf_counter() - start, used, usage.ru_maxrss / 1e6


def stream(folder, rows=100_000_000):
    import duckdb

    duckdb.sql("SET enable_progress_bar = false")
    rng = np.random.default_rng(0)
    for part in range(rows // 5_000_000):
        first = rng.uniform(0.1, 0.7, 5_000_000).round(3)
        chosen = np.where(rng.random(len(first)) < first, 0, rng.integers(1, 4, len(first)))
        bought = rng.random(len(first)) < np.where(chosen == 1, 0.25, 0.2)
        probability = np.where(chosen == 0, first, (1 - first) / 3)
        spend = bought * rng.uniform(10, 70, len(first)).round(2)
        table = pl.DataFrame(
            {"a": ACTIONS.gather(chosen), "bought": 1 * bought, "spend": spend, "p": probability}
        )
        table.write_parquet(folder / f"{part:03}.parquet")
    for reward, truth in [("bought", 0.25), ("spend", 10)]:
        query = f"SELECT max(a), sum({reward}), sum(p) FROM '{folder}/*.parquet'"
        options = ["--action", "a", "--reward", reward, "--propensity", "p", "--always", "10% off"]
        command("evaluate", folder / "000.parquet", *options)  # compiles the kernels
        start = time.process_time()
        bare = [seconds(lambda query=query: duckdb.sql(query).fetchall()) for _ in range(3)]
        scan, scan_used = np.median(bare), (time.process_time() - start) / len(bare)
        result, took, used, memory = command("evaluate", folder, *options)
        print(
            f"{reward}: {result['low']:.4f} to {result['high']:.4f}, truly {truth}; {memory:.2f} GB"
        )
        for clock, ours, theirs in [("elapsed", took, scan), ("processor", used, scan_used)]:
            print(f"  {clock}: {ours:.1f} s, DuckDB {theirs:.1f} s, {ours / theirs:.1f} times")


def join(folder, rows=10_000_000):
    """As many events as decisions, of a third as many users. Both sides are timed as processes."""
    rng, paths = np.random.default_rng(0), [folder / "decisions.parquet", folder / "events.parquet"]
    own = [{"a": ACTIONS.gather(rng.integers(4, size=rows))}, {"sale": rng.integers(1, 9, rows)}]
    for path, columns in zip(paths, own, strict=True):
        at = (1_772_000_000_000 + rng.integers(90 * 86_400_000, size=rows)).astype("datetime64[ms]")
        pl.DataFrame(
            {"user": rng.integers(rows // 3, size=rows), "at": at, **columns}
        ).write_parquet(path)
    query = f"""
        SET enable_progress_bar = false;
        SELECT count(*), sum(sale) FROM (
            SELECT d.user, d.at, sum(e.sale) AS sale FROM '{paths[1]}' e
            ASOF JOIN '{paths[0]}' d ON e.user = d.user AND e.at >= d.at
            WHERE e.at <= d.at + INTERVAL 14 DAY GROUP BY ALL)"""
    options = {"action": "a", "reward": "sale", "randomized": True, "unit": "user", "time": "at"}
    options |= {"events": str(paths[1]), "wait": "14d"}
    programs = {
        "DuckDB": f"import duckdb; duckdb.sql({query!r}).fetchall()",
        "read_log": f"import regretless as r; r.read_log('{paths[0]}', **{options})",
    }
    for name, program in programs.items():
        with subprocess.Popen([sys.executable, "-c", program]) as child:
            usage = os.wait4(child.pid, 0)[2]
        took = usage.ru_utime + usage.ru_stime
        print(f"{name}: {took:.1f} processor seconds, {usage.ru_maxrss / 1e6:.2f} GB")


def wide_log(rows):
    rng = np.random.default_rng(0)
    x, chosen = rng.normal(size=(rows, 20)).round(3), rng.integers(4, size=rows)
    best = 2 * (x[:, 0] > 0) + (x[:, 1] + x[:, 2] > 0.5)
    return x, chosen, rng.random(rows) < 0.15 + 0.04 * np.tanh(x[:, 3]) + 0.07 * (chosen == best)


def tree(folder, rows=1_000_000):
    from sklearn.tree import DecisionTreeRegressor

    from regretless.core.frames import read_contexts
    from regretless.features.column_bins import binned, choose_bins
    from regretless.policies.tree_search import best_tree, splits

    def exact(x, gains):
        contexts = read_contexts(x)
        bins = choose_bins(contexts)
        best_tree(bins, binned(bins, contexts), gains, dict(enumerate(map(splits, bins))))

    x, chosen, rewards = wide_log(rows)
    gains = 4.0 * np.eye(4)[chosen] * rewards[:, None]
    exact(x[:1000], gains[:1000])
    ours = seconds(lambda: exact(x, gains))
    greedy = seconds(lambda: DecisionTreeRegressor(max_depth=2).fit(x, gains))
    print(f"exact, with binning, {ours:.1f} s; greedy {greedy:.1f} s; ratio {ours / greedy:.2f}")


def boosting(folder, rows=200_000):
    """Four cross-fitted models of how the actions differ, by processor time and error."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    from regretless.core.frames import read_contexts
    from regretless.features.column_bins import binned, choose_bins
    from regretless.models.boosting import Growth, boost

    x, chosen, rewards = wide_log(rows)
    truth = 0.07 * np.eye(4)[2 * (x[:, 0] > 0) + (x[:, 1] + x[:, 2] > 0.5)]
    contexts, folds, rewards = read_contexts(x), np.arange(rows) % 4, 1.0 * rewards
    codes = binned(bins := choose_bins(contexts), contexts)

    def ours():
        start = np.full((4, rows), rewards.mean())
        forests = boost(bins, codes, rewards, start, folds, Growth(3, 0.3, 60), (chosen, 4))
        return [forest.predict(codes[folds == fold]) for fold, forest in enumerate(forests)]

    def theirs():
        for fold in range(4):
            model = HistGradientBoostingRegressor(
                max_depth=4, learning_rate=0.2, categorical_features=[20], random_state=0
            ).fit(np.column_stack([codes, chosen])[folds != fold], rewards[folds != fold])
            own = codes[folds == fold]
            yield np.column_stack([model.predict(np.insert(own, 20, a, 1)) for a in range(4)])

    ours()  # compiles the kernels
    for name, fit in [("ours", ours), ("scikit-learn", theirs)]:
        start = time.process_time()
        errors = np.vstack([each - truth[folds == fold] for fold, each in enumerate(fit())])
        took, error = time.process_time() - start, errors.var(axis=1).mean() ** 0.5
        print(f"{name}: {took:.1f} s, error in the actions' differences {error:.4f}")


def analyze(folder, rows=1_000_000):
    x, chosen, rewards = wide_log(rows)
    table = pl.DataFrame(x)
    options = ["--action", "a", "--reward", "r", "--propensity", "p"]
    options += ["--context", ",".join(table.columns), "--out", folder]
    table.with_columns(a=ACTIONS.gather(chosen), r=1 * rewards, p=0.25).write_csv(
        folder / "log.csv"
    )
    result, took, _, memory = command("analyze", folder / "log.csv", *options)
    print(f"{result['verdict']}, {result['policy_kind']}: {took:.0f} s, {memory:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        studies = {each.__name__: each for each in (stream, join, tree, boosting, analyze)}
        studies[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))
