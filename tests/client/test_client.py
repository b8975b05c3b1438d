"""The client against a real server, which is frozen, killed and restarted under it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from serving import Server, eventually

import regretless as rl

PATIENT = 30  # seconds, where the deadline is not what is tested


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    servers = [Server(str(folder / "service.db"), folder / "server.log")]
    yield servers, folder
    servers[-1].kill()


@pytest.fixture
def server(running):
    return running[0][-1]


def create(server, name, **settings):
    body = {"actions": ["a", "b", "c"], "reward_wait_seconds": 600} | settings
    server.client.put(f"/bandits/{name}", json=body).raise_for_status()


def stored(server, name, id):
    return server.client.get(f"/bandits/{name}/decisions/{id}").json()


@contextmanager
def stand_in(answer):
    """A server that gives each request's body to `answer`, which writes the reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            answer(json.loads(self.rfile.read(int(self.headers["content-length"]))), self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as fake:
        threading.Thread(target=fake.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{fake.server_port}"
        finally:
            fake.shutdown()


def test_it_imports_no_heavy_library():
    code = "import regretless as rl, sys; rl.Client, rl.AsyncClient; print(*sys.modules)"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "httpx" in ran.stdout.split()
    assert not {"numba", "polars", "numpy"} & set(ran.stdout.split())


def test_decisions_rankings_and_events_reach_the_service(server):
    create(server, "plain")
    context = {"day": date(2026, 3, 1), "tags": {"x"}, "age": np.int64(3), "gone": float("nan")}
    with rl.Client(server.address, timeout=PATIENT) as client:
        choice = client.decide("plain", context, default="nothing", unit="u1")
        client.reward("plain", choice.id, True, event="click")
        client.reward("plain", choice.id, np.float32(50), event="purchase")
        ranked = client.decide(
            "plain", count=2, default=[1, 2], actions={1: {}, 2: {}, 3: {}}, exclude=[2]
        )
        client.reward("plain", ranked.id, 1, action=ranked.actions[1])
        client.reward("plain", "no such decision", 1)
        with ThreadPoolExecutor(4) as pool:
            others = list(pool.map(lambda _: client.decide("plain"), range(20)))
    assert (choice.is_default, choice.probability) == (False, pytest.approx(1 / 3))
    found = stored(server, "plain", choice.id)
    assert (found["action"], found["reward"]) == (choice.action, 51)
    assert found["context"] == {"day": "2026-03-01", "tags": ["x"], "age": 3, "gone": None}
    assert (sorted(ranked.actions), stored(server, "plain", ranked.id)["reward"]) == ([1, 3], 1)
    assert (client.rewards.delivered, client.rewards.refused) == (3, 1)
    assert client.activations.delivered == 2 + len({other.id for other in others}) == 22


def test_mistakes_are_errors_and_not_defaults(server):
    create(server, "strict")
    with rl.Client(server.address, timeout=PATIENT) as client:
        for mistake, cause in [
            (lambda: client.decide("misspelt", default="a"), "misspelt"),
            (lambda: client.decide("strict", count=9), "only 3 actions"),
            (lambda: client.decide("strict", count=2, default="a"), "a list of actions"),
            (lambda: client.decide("strict", {"x": float("inf")}), "finite"),
            (lambda: client.decide({"x": 1}), "the bandit's name"),
            (lambda: client.reward("strict", "id", float("nan")), "finite"),
            (lambda: rl.Client("localhost:8000"), "address"),
            (lambda: rl.Client(server.address, timeout=0), "timeout"),
        ]:
            with pytest.raises(rl.InputError, match=cause):
                mistake()
    with pytest.raises(rl.InputError, match="closed"):
        client.decide("strict")


def test_a_decision_that_came_too_late_is_never_learned_from(server):
    create(server, "frozen", reward_wait_seconds=2)
    with rl.Client(server.address, timeout=0.1) as hasty:
        server.process.send_signal(signal.SIGSTOP)
        try:
            missed = [hasty.decide("frozen", default="nothing") for _ in range(3)]
        finally:
            server.process.send_signal(signal.SIGCONT)
        for choice in missed:
            hasty.reward("frozen", choice.id, 1)
    assert {(choice.action, choice.is_default) for choice in missed} == {("nothing", True)}
    assert hasty.rewards.delivered == hasty.rewards.dropped == hasty.activations.delivered == 0
    # Whether or not a server acts on a request whose caller has gone, these it has made.
    for choice in missed:
        body = {"id": choice.id.removeprefix("default-"), "defer": True, "context": None}
        server.client.post("/bandits/frozen/decisions", json=body).raise_for_status()
    with rl.Client(server.address, timeout=PATIENT) as client:
        client.reward("frozen", client.decide("frozen").id, 1)
    status = eventually(
        lambda: (s := server.status("frozen"))["learned"] and not s["waiting"] and s
    )
    assert (status["decisions"], status["never_activated"], status["learned"]) == (4, 3, 1)


@pytest.mark.slow
def test_rewards_wait_out_an_outage_up_to_the_bound(running, caplog):
    (servers, folder), before = running, running[0][-1]
    create(before, "outage")
    with rl.Client(before.address, timeout=PATIENT) as patient:
        choices = [patient.decide("outage") for _ in range(12)]
    client, leaving = (rl.Client(before.address, timeout=0.05, max_queued=10) for _ in range(2))
    before.kill()
    for choice in choices:
        client.reward("outage", choice.id, 2)
    assert client.decide("outage", count=2, default=["x", "y"]).actions == ["x", "y"]
    assert (client.flush(0.1), client.rewards.queued, client.rewards.dropped) == (False, 10, 2)
    leaving.reward("outage", choices[0].id, 2)
    leaving.close(0.05)
    assert (leaving.rewards.queued, leaving.rewards.dropped) == (0, 1)
    assert "The queue is full" in caplog.text
    assert (client.defaults, "Defaults so far: 1." in caplog.text) == (1, True)

    port = before.address.rpartition(":")[2]
    servers.append(after := Server(str(folder / "service.db"), folder / "server.log", port=port))
    client.close(PATIENT)
    assert [stored(after, "outage", each.id)["reward"] for each in choices] == [2] * 10 + [None] * 2
    assert client.rewards.delivered == 10


def test_it_recovers_from_a_freeze_with_many_calls_in_flight(server):
    create(server, "crowded")

    async def outage():
        async with rl.AsyncClient(server.address, timeout=0.2) as client:

            async def caller(number):
                await asyncio.sleep(number / 2000)
                return [await client.decide("crowded") for _ in range(3)]

            server.process.send_signal(signal.SIGSTOP)
            try:
                missed = await asyncio.gather(*map(caller, range(300)))
            finally:
                server.process.send_signal(signal.SIGCONT)
            assert all(choice.is_default for own in missed for choice in own)
            async with asyncio.timeout(PATIENT):
                while (await client.decide("crowded")).is_default:
                    pass

    asyncio.run(outage())


def test_a_program_that_just_ends_sends_its_rewards(server):
    create(server, "ending")
    with rl.Client(server.address, timeout=PATIENT) as client:
        choice = client.decide("ending", actions=range(3), exclude={0: 0}.keys())
    named = server.address.replace("127.0.0.1", "localhost")  # so that it must be looked up
    code = f"import regretless as rl; rl.Client({named!r}).reward('ending', {choice.id!r}, 4)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert stored(server, "ending", choice.id)["reward"] == 4


def test_a_retry_has_the_same_id_and_only_the_decision_used_is_activated():
    bodies = []

    def answer(body, handler):
        bodies.append(body)
        if len(bodies) == 1:
            return  # the reply is lost
        status, reply = {2: (503, {"error": "down"}), 3: (404, "a proxy's page")}.get(
            len(bodies), (200, {"action": "a", "probability": 1} if len(bodies) == 4 else [])
        )
        handler.send_response(status)
        handler.end_headers()
        handler.wfile.write(json.dumps(reply).encode())

    with stand_in(answer) as address, rl.Client(address, timeout=PATIENT) as client:
        choice = client.decide("shop", default="nothing")
    assert (choice.action, choice.is_default) == ("a", False)
    assert bodies == [{"id": choice.id, "defer": True, "context": None}] * 4 + [[{"id": choice.id}]]


def test_one_bandit_s_outage_holds_up_no_other_and_takes_none_of_its_room():
    down = {"ill"}

    def answer(body, handler):
        is_down = handler.path.split("/")[2] in down
        handler.send_response(503 if is_down else 200)
        handler.end_headers()
        reply = {"error": "down"} if is_down else [{"status": "accepted"}] * len(body)
        handler.wfile.write(json.dumps(reply).encode())

    with stand_in(answer) as address, rl.Client(address, max_queued=5) as client:
        for bandit in ["ill"] * 6 + ["well"] * 5:
            client.reward(bandit, "id", 1)
        eventually(lambda: client.rewards.delivered == 5)
        assert (client.rewards.queued, client.rewards.dropped) == (5, 1)
        down.clear()
        assert (client.flush(PATIENT), client.rewards.delivered) == (True, 10)


def test_costs_and_rewards_by_unit_reach_the_service(server):
    create(server, "units")
    with rl.Client(server.address, timeout=PATIENT) as client:
        first = client.decide("units", unit="u1", costs=dict.fromkeys("abc", 0.5))
        between = datetime.now(UTC)
        second = client.decide("units", unit="u1")
        for order in ("order 1", "order 1", "order 2"):
            client.reward("units", unit="u1", value=3, time=between, event_id=order)
        client.reward("units", unit="u1", value=1)
        client.reward("units", unit="stranger", value=1)
        client.flush(PATIENT)
        with pytest.raises(rl.InputError, match="either a unit or the id"):
            client.reward("units", first.id, 1, unit="u1")
    found = [stored(server, "units", choice.id) for choice in (first, second)]
    assert [(each["reward"], each["cost"]) for each in found] == [(6, 0.5), (1, 0)]
    assert (client.rewards.delivered, client.rewards.unmatched) == (4, 1)


def test_the_deadline_covers_a_reply_that_trickles():
    done = threading.Event()

    def answer(_, handler):
        handler.send_response(200)
        handler.end_headers()
        while not done.is_set():  # it ends only once both clients have given up
            try:
                handler.wfile.write(b" ")
            except OSError:
                return
            time.sleep(0.01)

    async def twin(address):
        async with rl.AsyncClient(address, timeout=0.1) as client:
            return await client.decide("shop", default="nothing")

    with stand_in(answer) as address, rl.Client(address, timeout=0.1) as client:
        choices = [client.decide("shop", default="nothing"), asyncio.run(twin(address))]
        done.set()
    assert [choice.action for choice in choices] == ["nothing"] * 2


def test_the_async_twin_activates_nothing_for_a_caller_that_gave_up(server):
    create(server, "twin")

    async def visit():
        async with rl.AsyncClient(server.address, timeout=PATIENT) as client:
            choices = await asyncio.gather(*(client.decide("twin", {"n": n}) for n in range(8)))
            for choice in choices:
                await client.reward("twin", choice.id, 3)
            abandoned = asyncio.create_task(client.decide("twin"))
            await asyncio.sleep(0)
            abandoned.cancel()
        return choices, client

    choices, client = asyncio.run(visit())
    assert [stored(server, "twin", choice.id)["reward"] for choice in choices] == [3] * 8
    assert client.activations.delivered == 8


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_client_made_before_a_fork_works_in_both(server):
    create(server, "forked")
    with rl.Client(server.address, timeout=PATIENT) as client:
        client.decide("forked")
        client.flush(PATIENT)
        if (child := os.fork()) == 0:
            try:
                client.reward("forked", client.decide("forked").id, 1)
                client.close()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        client.reward("forked", client.decide("forked").id, 1)
    status = server.status("forked")
    assert (status["decisions"], status["rewards"]) == (3, 2)
