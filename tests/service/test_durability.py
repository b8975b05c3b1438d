"""Real servers, killed under load: nothing acknowledged is lost, and nothing is learned twice."""

import itertools
import os
import resource
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa
from serving import eventually, need

from regretless.service.store.database import Database
from regretless.service.store.schema import decisions, rewards

SETTINGS = {"actions": ["a", "b", "c"], "reward_wait_seconds": 0.5}


class Load:
    """Callers that retry with the same id until they get an answer, and note each answer."""

    def __init__(self, *servers):
        self.servers, self._ids = list(servers), itertools.count()
        self.decided, self.rewarded, self.statuses = {}, {}, set()

    @contextmanager
    def running(self):
        self._stop = threading.Event()
        with ThreadPoolExecutor(4) as pool:
            callers = [pool.submit(self._call) for _ in range(4)]
            try:
                yield self
            finally:
                self._stop.set()
        for caller in callers:
            caller.result()

    def more(self, count=60):
        target = len(self.decided) + count
        eventually(lambda: len(self.decided) >= target)

    def _call(self):
        while not self._stop.is_set():
            number = next(self._ids)
            body = {"id": f"d{number}", "context": {"secret": "private words", "x": number % 7}}
            if made := self._post("decisions", body, number):
                self.decided[made["id"]] = made["action"], made["probability"]
                if receipt := self._post(
                    f"decisions/{made['id']}/reward", {"value": number}, number + 1
                ):
                    self.rewarded[made["id"]] = receipt["status"], number

    def _post(self, path, body, turn):
        while not self._stop.is_set():
            turn += 1
            with suppress(httpx.TransportError):
                response = self.servers[turn % len(self.servers)].client.post(
                    f"/bandits/shop/{path}", json=body
                )
                self.statuses.add(response.status_code)
                if response.is_success:
                    return response.json()
            time.sleep(0.02)
        return None

    def verify(self, url):
        database, server = Database(url), self.servers[0]
        with database.reading() as connection:
            rows = {row.id: row for row in connection.execute(sa.select(decisions))}
            events = connection.execute(sa.select(rewards)).all()
        database.close()
        assert {
            id: (rows[id].action.strip('"'), rows[id].probability) for id in self.decided
        } == self.decided
        stored = {event.decision: (event.status == "late", event.value) for event in events}
        assert len(stored) == len(events)
        for id, (status, value) in self.rewarded.items():
            assert stored[id] == (status == "late", value)
        eventually(
            lambda: server.status()["learned"] >= len(rows) and not server.status()["waiting"]
        )
        status = server.status()
        assert status["decisions"] == status["learned"] == len(rows)
        assert status["rewards"] == sum(event.status == "accepted" for event in events)
        assert self.statuses <= {200, 503}


def learner_of(server):
    need(sys.platform == "linux", "Linux's /proc")
    children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children")
    return int(eventually(children.read_text))


@pytest.mark.slow
def test_repeated_kills_under_load(launch, sqlite_url):
    server = launch(sqlite_url)
    server.client.put("/bandits/shop", json=SETTINGS)
    with Load(server).running() as load:
        for kill in range(3):
            learned = server.status()["learned"]
            eventually(lambda s=server, n=learned: s.status()["learned"] > n)
            os.kill(learner_of(server), signal.SIGKILL)
            if kill:  # the first time, the server starts a new learner itself
                server.kill()
                server = load.servers[0] = launch(sqlite_url)
            load.more()
    load.verify(sqlite_url)

    learner = learner_of(server)
    server.process.terminate()
    assert server.process.wait(30) == 0
    assert not Path(f"/proc/{learner}").exists()
    assert server.events()[-1]["event"] == "stopped"
    assert "private words" not in server.log.read_text()


def test_a_full_disk_gives_503_until_there_is_room(launch, sqlite_url):
    server = launch(sqlite_url)
    server.client.put("/bandits/shop", json=SETTINGS)
    processes, unlimited = (server.process.pid, learner_of(server)), resource.RLIM_INFINITY
    with Load(server).running() as load:
        load.more()
        for process in processes:  # their writes now fail, as on a full disk
            resource.prlimit(process, resource.RLIMIT_FSIZE, (40_000, unlimited))
        eventually(lambda: 503 in load.statuses)
        refused = server.client.post("/bandits/shop/decisions", json={})
        assert (refused.status_code, server.client.get("/health").status_code) == (503, 503)
        assert "database is unavailable" in refused.json()["error"]
        for process in processes:
            resource.prlimit(process, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        load.more()
    load.verify(sqlite_url)


@pytest.mark.slow
def test_replicas_outlive_postgres_and_the_one_that_learns(launch, postgres):
    url = postgres.new_database()
    with ThreadPoolExecutor(2) as pool:  # both create the tables at once
        servers = list(pool.map(launch, [url, url]))
    servers[0].client.put("/bandits/shop", json=SETTINGS | {"actions": list(map(str, range(30)))})

    def learning():
        return [s for s in servers if any(e["event"] == "learning here" for e in s.events())]

    draws = [
        [s.client.post("/bandits/shop/decisions", json={}).json()["action"] for _ in range(8)]
        for s in servers
    ]
    assert draws[0] != draws[1]
    with Load(*servers).running() as load:
        eventually(lambda: servers[1].status()["learned"])
        (leader,) = learning()
        leader.kill()
        load.servers.remove(leader)
        load.more()
        postgres.crash()
        try:
            eventually(lambda: 503 in load.statuses)
            assert load.servers[0].client.get("/health").status_code == 503
        finally:
            postgres.start()
        load.more()
    load.verify(url)
    assert len(learning()) == 2


@pytest.mark.parametrize("pragma", [("synchronous", 2), ("journal_mode", "wal")])
def test_sqlite_syncs_each_commit_to_a_private_file(service, pragma):
    with service.database.reading() as connection:
        assert connection.exec_driver_sql(f"PRAGMA {pragma[0]}").scalar() == pragma[1]
    assert Path(service.database.url).stat().st_mode & 0o077 == 0
