"""Two replicas on PostgreSQL under load, killed and frozen at random while the database restarts.

It checks that nothing acknowledged is lost, and that nothing is learned or spent twice, with sticky
units, rewards by id and by unit, a budget, and learning before the wait ends. It needs Linux.

python benchmarks/faults.py [--faults 1000]
"""

import argparse
import itertools
import math
import os
import random
import runpy
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

import httpx
import sqlalchemy as sa

import regretless as rl
from regretless.service.learning.training import LONGEST_SECONDS
from regretless.service.store.closed import COLUMNS, with_events
from regretless.service.store.database import Database
from regretless.service.store.schema import decisions, rewards

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from postgres import Postgres, free_port
from serving import Server, eventually

HOOKS = Path(__file__).parent / "fault_hooks"
SETTINGS = {
    "actions": ["a", "b", "c"],
    "reward_wait_seconds": 8,
    "sticky_seconds": 2,
    "costs": {"a": 1, "b": 2},
    "budget": {"per_day": 1e7},
}
# With their odds. Those that start a process take the longest.
FAULTS = {
    "kill": 1,
    "kill the learner": 1,
    "freeze": 5,
    "cut the connections": 7,
    "restart the database": 1,
}
CALLERS = 2  # for each replica
CUT = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'test%'"


class Run:
    def __init__(self, folder: Path, cluster: Postgres, seed: int) -> None:
        self.cluster, self.url, self.folder = cluster, cluster.new_database(), folder
        self.ports, self.random = [free_port(), free_port()], random.Random(seed)
        self.servers = [self.start(replica) for replica in (0, 1)]
        self.numbers, self.stop = itertools.count(), Event()
        self.decided, self.rewarded, self.statuses = {}, {}, Counter()
        self.answered = [[], []]  # when each replica acknowledged something
        self.stalls, self.abandoned = defaultdict(float), False

    def start(self, replica: int) -> Server:
        path = os.pathsep.join([str(HOOKS), os.getenv("PYTHONPATH", "")])
        log = self.folder / f"{replica}.log"
        return Server(self.url, log, port=self.ports[replica], env={"PYTHONPATH": path})

    def call(self, caller: int) -> None:
        """A click is sent at once, by id. A purchase is sent by unit, some decisions later."""
        rng, replica, latest = random.Random(caller), caller % 2, {}
        with httpx.Client(timeout=1, trust_env=False) as client:
            while not self.stop.is_set():
                number, unit = next(self.numbers), f"{caller}-{rng.randrange(50)}"
                body = {"id": f"d{number}", "context": {"x": number % 7}, "unit": unit}
                latest[unit] = made = self.post(client, replica, "decisions", body)
                self.decided[made["id"]] = made["action"], made["probability"]
                buyer = rng.choice(list(latest))
                by_id = f"decisions/{made['id']}/reward", made, {"event": "click"}
                by_unit = "rewards", latest[buyer], {"event": "purchase", "unit": buyer}
                for path, decision, body in rng.sample([by_id, by_unit], rng.randrange(3)):
                    # A repeat's reward may or may not come within its draw's wait, so it is 0.
                    value = 0 if decision["probability"] == 1 else rng.randint(1, 99)
                    body |= {"value": value, "event_id": f"{body['event']} {number}"}
                    receipt = self.post(client, replica, path, [body] if "unit" in body else body)
                    late = (receipt[0] if "unit" in body else receipt)["status"] == "late"
                    self.rewarded[body["event_id"]] = decision["id"], late, value
                time.sleep(0.05)

    def post(self, client: httpx.Client, replica: int, path: str, body: object) -> dict:
        """It tries each replica in turn with the same id, as a load balancer would."""
        while not self.abandoned:
            with suppress(httpx.TransportError):
                address = f"http://127.0.0.1:{self.ports[replica]}/bandits/shop/{path}"
                response = client.post(address, json=body)
                self.statuses[response.status_code] += 1
                assert response.status_code in (200, 429, 503), response.text
                if response.is_success:
                    self.answered[replica].append(time.monotonic())
                    return response.json()
            replica = 1 - replica
            time.sleep(0.05)
        raise TimeoutError

    def fault(self, kind: str) -> None:
        victim, began = self.random.randrange(2), time.monotonic()
        server = self.servers[victim].process.pid
        children = Path(f"/proc/{server}/task/{server}/children")
        learner = int(eventually(children.read_text))
        if kind == "kill":
            os.kill(learner, signal.SIGKILL)
            self.servers[victim].kill()
            self.servers[victim] = self.start(victim)
        elif kind == "kill the learner":
            os.kill(learner, signal.SIGKILL)
            eventually(lambda: str(learner) not in children.read_text().split())
        elif kind == "cut the connections":
            self.cluster.run(CUT)
        elif kind == "freeze":
            try:
                for process in (server, learner):
                    os.kill(process, signal.SIGSTOP)
                time.sleep(0.02 * 400 ** self.random.random() ** 1.5)  # up to 8 seconds
            finally:
                for process in (server, learner):
                    os.kill(process, signal.SIGCONT)
        else:
            self.cluster.crash()
            self.cluster.start()
            began = time.monotonic()  # no replica can serve without it
        over = time.monotonic()
        eventually(lambda: all(own and own[-1] > over for own in self.answered))
        times = [began, *sorted(at for at in self.answered[1 - victim] if at > began)]
        longest = max(later - earlier for earlier, later in itertools.pairwise(times))
        self.stalls[kind] = max(self.stalls[kind], longest)
        time.sleep(self.random.uniform(0, 0.1))

    def verify(self) -> None:
        server, database = self.servers[0], Database(self.url)
        with database.reading() as connection:
            rows = connection.execute(sa.select(decisions)).all()
            events = connection.execute(sa.select(rewards)).all()
            whole = with_events(connection, rows[0].bandit, connection.execute(COLUMNS))
        database.close()
        assert {r.id: (r.action.strip('"'), r.probability) for r in rows} == self.decided
        stored = {e.event_id: (e.decision, e.status == "late", e.value) for e in events}
        assert stored == self.rewarded
        assert len(events) == len(stored)
        print(f"All {len(rows):,} decisions and {len(events):,} rewards are stored, each once.")

        left_out = {each.id for each in whole if each.left_out}
        draws = sum(row.repeats is None for row in rows) - len(left_out)
        with suppress(AssertionError):  # the status then says what is missing
            eventually(lambda: (now := server.status())["learned"] >= draws and not now["waiting"])
        status = server.status()
        counts = [status[name] for name in ("decisions", "waiting", "learned", "left_out")]
        assert counts == [len(rows), 0, draws, len(left_out)], (status, draws, len(left_out))
        print(f"{len(left_out):,} held-out draws were left out, since some unit was heavy.")
        assert status["rewards"] + status["late_rewards"] == len(events)
        spent = sum(row.cost for row in rows if row.time // 86_400 == time.time() // 86_400)
        assert math.isclose(status["limits"][0]["used"], spent), (status["limits"], spent)
        print(f"The budget counts the {spent:,.0f} that was spent today.")

        def taught() -> list[float]:
            return rl.load(server.client.get("/bandits/shop/model").content).taught

        runpy.run_path(str(HOOKS / "sitecustomize.py"))
        with suppress(AssertionError):  # the totals then say what is missing
            eventually(lambda: taught()[2] > draws - 0.01, LONGEST_SECONDS + 60)  # between versions
        begun, stretches, waits, total = taught()
        earned = sum(
            e.value for e in events if e.status == "accepted" and e.decision not in left_out
        )
        assert (begun, round(waits, 3), total) == (draws, draws, earned), (taught(), draws, earned)
        assert stretches > draws, "nothing was learned before its wait ended"
        print(
            f"All {draws:,} draws were learned, each once and with all its rewards, in "
            f"{stretches:,.0f} stretches and {status['latest_version']} versions of the model."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args, began = parser.parse_args(), time.monotonic()
    with ExitStack() as stack, ThreadPoolExecutor(2 * CALLERS) as pool:
        cluster, folder = Postgres(synced=True), stack.enter_context(tempfile.TemporaryDirectory())
        stack.callback(cluster.remove)
        run = Run(Path(folder), cluster, args.seed)
        try:
            run.servers[0].client.put("/bandits/shop", json=SETTINGS).raise_for_status()
            callers = [pool.submit(run.call, caller) for caller in range(2 * CALLERS)]
            kinds = run.random.choices(list(FAULTS), list(FAULTS.values()), k=args.faults)
            try:
                for done, kind in enumerate(kinds, 1):
                    run.fault(kind)
                    for ended in filter(Future.done, callers):
                        ended.result()
                    if done % 50 == 0:
                        print(f"{done} faults, {len(run.decided):,} decisions", flush=True)
            finally:
                run.stop.set()
            for caller in callers:
                caller.result(60)
            run.verify()
        except AssertionError:
            print(run.statuses, *(server.log.read_text()[-3000:] for server in run.servers))
            raise
        finally:
            run.abandoned = True
            for server in run.servers:
                server.kill()
    print(f"It took {(time.monotonic() - began) / 60:.0f} minutes.")
    for kind, count in Counter(kinds).items():
        print(
            f"{kind:22} {count:3} times; the other replica's longest stall {run.stalls[kind]:.1f} s"
        )


if __name__ == "__main__":
    main()
