"""The time that a new process takes, with no kernel compiled and after `regretless warm`.

python benchmarks/starting.py [--cold-only]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

VISITOR = """
import random
import regretless as rl
rng = random.Random(0)
def visitor():
    return {"country": rng.choice("ABCD"), "age": rng.uniform(18, 80), "phone": rng.random() < 0.5}
"""
PROGRAMS = {
    "The first 500 rounds": """
bandit = rl.Bandit(["a", "b", "c"], seed=0)
for context in (visitor() for _ in range(500)):
    decision = bandit.decide(context)
    bandit.learn(decision, rng.random() < 0.2 + 0.3 * (decision.action == "a") * context["phone"])
bandit.save("model.rgl")""",
    "Loading a model and deciding": 'rl.load("model.rgl").decide(visitor())',
}
REGRETLESS = [sys.executable, "-m", "regretless"]


@contextmanager
def timed(title: str) -> Iterator[None]:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    processor, clock = spent(), time.monotonic()
    yield
    processor, clock = spent() - processor, time.monotonic() - clock
    print(f"{title:36} {processor:5.1f} processor seconds, {clock:5.1f} by the clock", flush=True)


def measure(state: str, folder: str) -> None:
    for title, program in PROGRAMS.items():
        os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=folder) if state == "cold" else folder
        with timed(f"{title}, {state}"):
            subprocess.run([sys.executable, "-c", VISITOR + program], cwd=folder, check=True)
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=folder) if state == "cold" else folder
    command = [*REGRETLESS, "serve", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with timed(f"Serving, {state}"), subprocess.Popen(command, cwd=folder, **pipes) as server:
        assert server.stdout.readline()  # it prints its address once it listens
        server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cold-only", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure("cold", folder)
        if not args.cold_only:
            os.environ["NUMBA_CACHE_DIR"] = folder
            with timed("regretless warm"):
                subprocess.run([*REGRETLESS, "warm"], check=True, stdout=subprocess.DEVNULL)
            measure("warm", folder)


if __name__ == "__main__":
    main()
