"""Vowpal Wabbit's formats at two sizes, and a cluster of one worker against two.

python benchmarks/their_logs.py cb|adf|dsjson [EVENTS]...   # time and memory of evaluate
python benchmarks/their_logs.py thinning [LOGS]             # coverage with an uneven pdrop
python benchmarks/their_logs.py cluster [ROWS]
"""

import pickle
import random
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from large_logs import ACTIONS, command, seconds

import regretless as rl
from regretless.logs.cluster import OnCluster

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import made_events as made

FORMS = {"cb": made.as_cb, "adf": made.as_adf, "dsjson": made.as_dsjson}
FILES = 16


def varied(form, count):
    """No two events share a context, and few their probabilities, so no line can be remembered."""
    rng = random.Random(0)
    for event in made.events(count):
        yield form(event._replace(age=round(rng.uniform(18, 80), 5)))
        share = round(rng.uniform(0.4, 0.6), 6)
        made.ODDS.update(cocoa=share, lemonade=round(0.8 - share, 6))


def formats(folder, name, sizes):
    options = ["--format", "dsjson" if name == "dsjson" else "vw", "--uniform"]
    for count in (1000, *(sizes or [1_000_000])):  # the first compiles the kernels
        with (path := folder / "log").open("w") as file:
            file.writelines(varied(FORMS[name], count))
        found, _, used, peak = command("evaluate", path, *options)
        if count > 1000:
            size, each = path.stat().st_size / 1e6, used / found["rows"] * 1e6
            print(f"{name}: {count:,} events, {size:.0f} MB: {each:.1f} µs each, {peak:.2f} GB")


def thinning(folder, logs=200):
    """Four in five events with no reward are dropped, and none with one."""
    rng, results = random.Random(0), []
    for seed in range(logs):
        marked = ((event, 0.8 * (event.reward == 0)) for event in made.events(2000, seed))
        kept = [made.as_dsjson(e, pdrop=pdrop) for e, pdrop in marked if rng.random() >= pdrop]
        (folder / "log").write_text("".join(kept))
        log = rl.read_log(folder / "log", format="dsjson", context=[])
        results.append(rl.evaluate(log, "cocoa"))
    truths = {"value": made.ALWAYS_COCOA, "lift": made.ALWAYS_COCOA - made.LOGGER}
    for name, truth in truths.items():
        found = [result if name == "value" else result.lift for result in results]
        mean, held = np.mean([e.value for e in found]), sum(e.low < truth < e.high for e in found)
        print(f"{name}: true {truth:.4f}, mean {mean:.4f}, covered in {held} of {logs}")


def cluster(folder, rows=48_000_000):
    import distributed

    rng, size = np.random.default_rng(0), rows // FILES
    for part in range(FILES):
        chosen = rng.integers(4, size=size)
        bought = rng.random(size) < np.where(chosen == 1, 0.25, 0.2)
        table = pl.DataFrame({"a": ACTIONS.gather(chosen), "r": 1 * bought})
        table.with_columns(p=0.25).write_parquet(folder / f"{part:02}.parquet")

    def answer(**where):
        log = rl.read_log(folder, action="a", reward="r", propensity="p", **where)
        return rl.evaluate(log, "10% off").to_dict()

    expected = answer()
    print(f"no cluster: {statistics.median(seconds(answer) for _ in range(3)):.2f} s")
    for workers in (1, 2):
        with distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            env={"POLARS_MAX_THREADS": "1"},
        ) as local:
            address = local.scheduler_address
            assert answer(cluster=address) == expected
            times = [seconds(lambda at=address: answer(cluster=at)) for _ in range(3)]
            print(f"{workers} workers: {statistics.median(times):.2f} s")
            if workers == 2:
                answer(run=_counting(OnCluster(address)))


def _counting(run):
    def counted(work, parts):
        results = list(run(work, parts))
        out = len(pickle.dumps(work)) + max(len(pickle.dumps(part)) for part in parts)
        back = max(len(pickle.dumps(result)) for result in results)
        print(f"{work.func.__name__}: {out:,} bytes to each part, and {back:,} back")
        return results

    return counted


if __name__ == "__main__":
    name, numbers = sys.argv[1], [int(word) for word in sys.argv[2:]]
    with tempfile.TemporaryDirectory() as scratch:
        if name in FORMS:
            formats(Path(scratch), name, numbers)
        else:
            {"thinning": thinning, "cluster": cluster}[name](Path(scratch), *numbers)
