"""The service for tests: in this process on a clock that they move, or as a real server."""

import asyncio
import json
import os
import subprocess
import sys
import time

import httpx
import pytest

import regretless as rl
from regretless.service.engine import Engine, only
from regretless.service.http.access import Access
from regretless.service.http.app import App
from regretless.service.learning.scheduler import Scheduler
from regretless.service.requests import AddressedReward, DecisionRequest
from regretless.service.store import bandits
from regretless.service.store.database import open_database


def need(found, program):
    """CI installs every program, so there its absence is a failure."""
    if not found:
        stop = pytest.fail if os.getenv("REGRETLESS_NO_SKIPS") else pytest.skip
        stop(f"{program} is not installed")
    return found


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


class InProcess:
    def __init__(self, url, clock, keys=None):
        self.url, self.clock, self.database = url, clock, open_database(url, create=True)
        self.engine, self.scheduler = Engine(self.database), Scheduler(self.database)
        self.app = App(self.engine, Access(keys or {}))
        transport, self.loop = httpx.ASGITransport(self.app), asyncio.new_event_loop()
        self.client = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8000")

    def request(self, method, path, body=None, **options):
        return self.loop.run_until_complete(self.client.request(method, path, json=body, **options))

    def ok(self, method, path, body=None):
        response = self.request(method, f"/bandits/{path}", body)
        assert response.is_success, response.text
        return response.json()

    def create(self, name="shop", **settings):
        return self.ok("PUT", name, {"actions": ["a", "b"], "reward_wait_seconds": 10} | settings)

    def status(self, name="shop"):
        return self.ok("GET", name)

    def row(self, name="shop"):
        with self.database.reading() as connection:
            return bandits.find(connection, name)

    def counts(self, name="shop"):
        with self.database.reading() as connection:
            return bandits.counts_of(connection, bandits.find(connection, name))

    def decide(self, name="shop", **body):
        return self.ok("POST", f"{name}/decisions", body)

    def reward(self, id, value, name="shop", **body):
        return self.ok("POST", f"{name}/decisions/{id}/reward", {"value": value, **body})["status"]

    def stored(self, id, name="shop"):
        return self.ok("GET", f"{name}/decisions/{id}")

    def wait(self, seconds=11):
        """Move the clock, and let the background work catch up."""
        self.clock.now += seconds
        while self.scheduler.turn(self.clock.now):
            pass
        self.engine.served.refresh()

    def traffic(self, contexts, reward_of, name="shop", actions=None, units=None, **fields):
        """Decide for each context, report the rewards that are not zero, and end the wait."""
        requests = [
            DecisionRequest(context, actions, unit=unit, **fields)
            for context, unit in zip(contexts, units or [None] * len(contexts), strict=True)
        ]
        made = [only([each]) for each in self.run(self.engine.decide(name, requests))]
        chosen = [json.loads(each.action) for each in made]
        rewards = [
            AddressedReward(float(reward), id=each.id)
            for each, reward in zip(made, map(reward_of, contexts, chosen), strict=True)
            if reward
        ]
        assert all(
            each.status == "accepted" for each in self.run(self.engine.reward(name, rewards))
        )
        self.wait()
        return chosen

    def run(self, coroutine):
        return self.loop.run_until_complete(coroutine)

    def refused(self, method, path, body=None, status=422):
        response = self.request(method, f"/bandits/{path}", body)
        assert response.status_code == status, response.text
        return response.json()["error"]

    def model(self, name="shop"):
        return rl.load(self.request("GET", f"/bandits/{name}/model").content)

    def close(self):
        self.loop.run_until_complete(self.engine.batcher.close())
        self.loop.close()
        self.database.close()


class Server:
    """`regretless serve` as a user starts it."""

    def __init__(self, url, log, *arguments, env=None, port=0):
        command = [sys.executable, "-m", "regretless", "serve", "--db", url, "--port", str(port)]
        self.log = log
        with log.open("a") as errors:
            self.process = subprocess.Popen(
                [*command, *arguments],
                stdout=subprocess.PIPE,
                stderr=errors,
                env=os.environ | (env or {}),
            )
        with self.process.stdout as output:
            line = output.readline().decode()
        assert "http://127.0.0.1:" in line, log.read_text()
        self.address = "/".join(line.split()[1].split("/")[:3])
        self.client = httpx.Client(base_url=self.address, timeout=30, trust_env=False)
        eventually(self._listening)

    def _listening(self):
        try:
            return self.client.get("/health").is_success
        except httpx.ConnectError:
            return False

    def status(self, name="shop"):
        return self.client.get(f"/bandits/{name}").json()

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def kill(self):
        self.process.kill()
        self.process.wait()
