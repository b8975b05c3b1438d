"""The processor time of a decision in the service, on SQLite and a simulated clock.

python benchmarks/service_costs.py [--beside CHECKOUT]   # plain, and with a budget and a long wait
python benchmarks/service_costs.py --waiting 1000000     # learning, with so many decisions waiting

Requests go straight to the application, 32 at a time, so no time is spent on sockets.
"""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import regretless
from regretless.service.learning.training import LONGEST_SECONDS
from regretless.service.learning.worker import collect_seldom
from regretless.service.visitors import ACTIONS, sale_probability, visitor

sys.path.insert(0, str(Path(regretless.__file__).parents[2] / "tests"))
from serving import Clock, InProcess

DAY, CALLERS, STEP = 86_400, 32, 3_200
BUDGET = {"margin": 20, "costs": {"10% off": 1, "gift wrap": 0.5}, "budget": {"per_decision": 0.25}}
KINDS = {
    "plain": {"reward_wait_seconds": 2},
    "budget": BUDGET | {"reward_wait_seconds": 14 * DAY},
}


async def post(service: InProcess, route: str, body: object) -> Any:
    path, content, sent = f"/bandits/shop/{route}", json.dumps(body).encode(), []
    headers = [(b"host", b"127.0.0.1"), (b"content-length", b"%d" % len(content))]
    scope = {"type": "http", "method": "POST", "path": path, "headers": headers}

    async def receive() -> dict[str, object]:
        return {"type": "http.request", "body": content}

    async def send(message: dict[str, Any]) -> None:
        sent.append(message)

    await service.app(scope | {"raw_path": path.encode(), "query_string": b""}, receive, send)
    assert sent[0]["status"] == 200, sent
    return json.loads(sent[1]["body"])


async def visit(service: InProcess, contexts: list[dict[str, Any]], array: int) -> None:
    for start in range(0, len(contexts), array):
        asked = [{"context": context} for context in contexts[start : start + array]]
        made = await post(service, "decisions", asked if array > 1 else asked[0])
        rewards = [
            {"id": each["id"], "value": 1}
            for request, each in zip(asked, made if array > 1 else [made], strict=True)
            if random.random() < sale_probability(request["context"], each["action"]) / 3
        ]
        if rewards:
            await post(service, "rewards", rewards)


def step(service: InProcess, array: int, seconds: float) -> tuple[float, float]:
    """Microseconds a decision, for requests and then for the learning process."""
    people = [[visitor() for _ in range(STEP // CALLERS)] for _ in range(CALLERS)]

    async def visits() -> None:
        await asyncio.gather(*(visit(service, each, array) for each in people))

    started = time.process_time()
    service.run(visits())
    answered = time.process_time()
    service.wait(seconds)
    return (answered - started) / STEP * 1e6, (time.process_time() - answered) / STEP * 1e6


def measure(kind: str, array: int, waiting: int) -> None:
    random.seed(0)
    with tempfile.TemporaryDirectory() as name, mock.patch.object(time, "time", Clock()) as clock:
        service = InProcess(f"{name}/service.db", clock)
        service.create(actions=ACTIONS, **KINDS[kind])
        service.create(actions=ACTIONS, reward_wait_seconds=2)  # so that it starts trained
        for _ in range(2):
            step(service, 100, 3)
        service.create(actions=ACTIONS, **KINDS[kind])
        collect_seldom()
        if not waiting:
            print(*np.median([step(service, array, 3) for _ in range(3)], axis=0))
            return
        steps = waiting // STEP + 1
        times = [step(service, 100, 14 * DAY / steps)[1] for _ in range(steps + steps // 14)]
        service.wait(LONGEST_SECONDS)  # a stopped clock holds back the next version
        status, each = service.status(), np.mean(times[steps:])
        print(
            f"{status['waiting']:,} waiting, {status['seconds_behind']:.0f} seconds behind. All of "
            f"a decision's learning takes {each:.0f} µs, and a day's {each * waiting / 14e6:.0f} s."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, help="another checkout, for its plain bandit")
    parser.add_argument("--waiting", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one or args.waiting:
        kind, array = args.one or ("budget", 100)
        return measure(kind, int(array), args.waiting)
    cases = {"Plain": ("plain", {}), "A budget and a 14-day wait": ("budget", {})}
    if args.beside:
        cases["Plain, in the other checkout"] = "plain", {"PYTHONPATH": str(args.beside / "src")}
    for array in ("1", "100"):
        times: dict[str, list[list[float]]] = {name: [] for name in cases}
        for _ in range(args.rounds):  # in turn, since the machine's speed drifts
            for name, (kind, env) in cases.items():
                command = [sys.executable, __file__, "--one", kind, array]
                output = subprocess.check_output(command, env=os.environ | env)
                times[name].append(list(map(float, output.split())))
        for name, runs in times.items():
            answering, learning = np.median(runs, axis=0)
            print(
                f"{name}, {array} a request: {answering:.0f} µs to answer, {learning:.0f} to learn"
            )
    return None


if __name__ == "__main__":
    main()
