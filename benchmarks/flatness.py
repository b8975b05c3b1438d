"""Time a round, memory and model size at 100,000 and 1,000,000 rounds over the same contexts.

python benchmarks/flatness.py pendigits.parquet
"""

import argparse
import multiprocessing
import resource
import time

import regretless as rl
from regretless.learners.registry import learner_class
from regretless.tables import read_table

STRETCH, STRETCHES = 100_000, 10


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes


def one_at_a_time(table: str, label: str, name: str) -> str:
    frame = read_table(table, text=[label])
    contexts, labels = frame.drop(label).to_dicts(), frame[label].to_list()
    warm, learner = (learner_class(name)(sorted(set(labels)), seed=0) for _ in range(2))
    readings = []
    for stretch, playing in enumerate([warm] + [learner] * STRETCHES):
        started = time.perf_counter()
        for turn in range(stretch * STRETCH, (stretch + 1) * STRETCH):
            row = turn % len(labels)
            decision = playing.decide(contexts[row])
            playing.learn(decision, decision.action == labels[row])
        each = (time.perf_counter() - started) / STRETCH * 1e6
        size = len(playing.to_bytes()) / 1024
        readings.append(f"{each:6.1f} µs {peak_megabytes():5.0f} MB {size:6.0f} KB")
    return f"{name:16} {readings[1]}  |  {readings[-1]}"


def simulated(table: str, label: str, name: str) -> str:
    world, readings = rl.LabelledTable(table, label), []
    for rounds in (STRETCH, STRETCH, STRETCH * STRETCHES):
        started = time.perf_counter()
        rl.simulate(world, name, rounds=rounds, seeds=1)
        each = (time.perf_counter() - started) / rounds * 1e6
        readings.append(f"{each:6.1f} µs {peak_megabytes():5.0f} MB {'':9}")
    return f"{'simulate ' + name:16} {readings[1]}  |  {readings[-1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--label", default="label")
    parser.add_argument("--learner", action="append")
    args = parser.parse_args()
    print(f"{'':16} {'at 100,000 rounds':>28}  |  {'at 1,000,000 rounds':>28}")
    jobs = [(one_at_a_time, name) for name in args.learner or ["linucb"]]
    for job, name in [*jobs, (simulated, "linucb")]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:  # a peak of its own for each
            print(pool.apply(job, (args.table, args.label, name)))


if __name__ == "__main__":
    main()
