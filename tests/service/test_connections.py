"""HTTP as it crosses a socket: in pieces, pipelined, unfinished and malformed."""

import asyncio
import gzip
import json
import re

import pytest
from uvicorn import Config
from uvicorn.server import ServerState

from regretless.service.http import connections

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
START = b"POST /bandits/shop/decisions HTTP/1.1\r\nHost: localhost\r\n"


def post(id, fields=b"", padding=0):
    body = json.dumps({"id": id, "context": {"a": 1}}).encode() + b" " * padding
    return START + fields + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


class Caller:
    def __init__(self, service, reader, writer):
        self.run = lambda step: service.run(asyncio.wait_for(step, 10))
        self.reader, self.writer = reader, writer

    def send(self, content):
        self.writer.write(content)
        for _ in range(10):  # turns of the loop, in which the other end reads it
            self.run(asyncio.sleep(0))
        return self

    def head(self):
        return self.run(self.reader.readuntil(b"\r\n\r\n")).decode()

    def reply(self):
        head = self.head()
        body = self.run(self.reader.readexactly(int(re.search(r"length: (\d+)", head)[1])))
        return int(head.split()[1]), json.loads(body)

    def is_closed(self):
        return self.run(self.reader.read()) == b""


@pytest.fixture
def state():
    return ServerState()


@pytest.fixture
def call(service, state):
    service.create()
    config, callers = Config(service.app, log_config=None, ws="none", timeout_keep_alive=1), []
    server = service.run(
        service.loop.create_server(
            lambda: connections.HttpConnection(config, state, {}), "127.0.0.1", 0
        )
    )

    def call(content):
        streams = service.run(asyncio.open_connection(*server.sockets[0].getsockname()))
        callers.append(Caller(service, *streams))
        return callers[-1].send(content)

    yield call
    server.close()
    for caller in callers:
        caller.writer.transport.abort()
    service.run(settled(state))


async def settled(state):
    async with asyncio.timeout(10):
        while state.connections or state.tasks:
            await asyncio.sleep(0.001)


def test_pipelined_requests_are_answered_in_order(call):
    caller = call(post("a") + post("b", padding=200_000) + HEALTH + post("c"))
    assert [caller.reply()[1].get("id") for _ in range(4)] == ["a", "b", None, "c"]


def test_a_request_may_come_in_pieces_or_in_chunks(call):
    caller, whole = call(b""), post("a")
    for at in range(0, len(whole), 7):
        caller.send(whole[at : at + 7])
    assert caller.reply()[1]["id"] == "a"
    caller.send(START + b'Transfer-Encoding: chunked\r\n\r\n6\r\n{"id":\r\n')
    caller.send(b'4\r\n"b"}\r\n0\r\nA: trailer\r\n\r\n')
    assert caller.reply()[1]["id"] == "b"


def test_an_offer_of_http_2_does_not_lose_the_body(call, service):
    upgrade = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEA\r\n"
    caller = call(post("a", upgrade) + post("b", upgrade)[:-5]).send(post("b", upgrade)[-5:])
    assert [caller.reply()[1]["id"] for _ in range(2)] == ["a", "b"]
    assert service.stored("a")["context"] == service.stored("b")["context"] == {"a": 1}


def test_a_body_is_asked_for_only_once_its_request_is_let_in(call):
    head, body = post("a", b"Expect: 100-continue\r\n").split(b"\r\n\r\n")
    caller = call(head + b"\r\n\r\n")
    assert caller.head() == "HTTP/1.1 100 Continue\r\n\r\n"
    assert caller.send(body).reply()[1]["id"] == "a"
    refusal = caller.send(head + b"\r\nOrigin: http://other\r\n\r\n").head()
    assert re.match("HTTP/1.1 403.*connection: close", refusal, re.DOTALL)


def test_the_body_of_a_refused_request_is_skipped(call):
    caller = call(post("a", b"Origin: http://other\r\n", 500_000) + post("b"))
    assert [caller.reply()[0] for _ in range(2)] == [403, 200]


def test_a_reply_to_head_has_no_body(call):
    caller = call(HEALTH.replace(b"GET", b"HEAD") + HEALTH)
    assert "content-length: 15" in caller.head()
    assert caller.reply() == (200, {"status": "ok"})


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (post("a", b"Connection: close\r\n") + post("b"), 200),
        (HEALTH.replace(b"1.1", b"1.0"), 200),
        (post("a") + b"hello\r\n\r\n", 200),
        (post("a", padding=1_000_000), 413),
        (post("a", b"Connection: close\r\nOrigin: http://other\r\n", 9_000_000), 403),
        (post("a", b"Cookie: %b\r\n" % (b"x" * 66_000)), 431),
        (post("a", b"X-Many: of these\r\n" * 1_000_000), 431),
        (START + b"Transfer-Encoding: chunked\r\n\r\n0\r\nTrailer: " + b"x" * 66_000, 431),
        (b"hello\r\n\r\n", 400),
        (b"CONNECT /health HTTP/1.1\r\n\r\n", 400),
        (post("a", b"Transfer-Encoding: chunked\r\n"), 400),
    ],
    ids=[
        "close",
        "HTTP 1.0",
        "then not HTTP",
        "too large",
        "refused while sending",
        "a long header",
        "many headers",
        "a long trailer",
        "not HTTP",
        "CONNECT",
        "two lengths",
    ],
)
def test_some_replies_end_the_connection(call, sent, status):
    caller = call(sent)
    assert caller.reply()[0] == status
    assert caller.is_closed()


def test_a_compressed_body_is_named(service):
    service.create()
    for headers in ({"content-encoding": "gzip"}, {}):
        sent = {"content": gzip.compress(b"{}"), "headers": headers}
        reply = service.request("POST", "/bandits/shop/decisions", **sent)
        assert (reply.status_code, "compressed" in reply.text) == (415, True)


def test_a_body_that_is_cut_short_decides_nothing(call, service, state):
    call(post("a", padding=5)[:-5]).writer.close()
    service.run(settled(state))
    assert service.status()["decisions"] == 0


def test_stopping_answers_what_has_begun_to_arrive(call, state):
    idle, busy = call(HEALTH), call(post("a")[:-1])
    idle.reply()
    for connection in list(state.connections):
        connection.shutdown()
    assert busy.send(b"}").reply()[0] == 200
    assert busy.is_closed()
    assert idle.is_closed()


def test_a_connection_that_never_finishes_a_request_is_closed(call, service, state, monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 0.3)
    closing = service.loop.create_task(connections.close_overdue(state.connections))
    idle = call(HEALTH)
    unfinished = [b"", START, START + b"Content-Length: 9\r\n\r\n{", HEALTH + START]
    for caller in list(map(call, unfinished)):
        caller.run(caller.reader.read())
    assert len(state.connections) == 1  # the one that is between requests
    assert idle.reply()[0] == 200
    assert idle.is_closed()
    closing.cancel()
