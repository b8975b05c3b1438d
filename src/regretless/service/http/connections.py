"""One HTTP/1.1 connection, between the parser and the application.

Uvicorn listens and shuts down. Its own connections took a sixth of the time of a decision, wait for
ever for a request that is never finished, and lose the body of one that offers an upgrade. These
suit only an application that sends each reply whole, with nothing of the request in its headers.
"""

import asyncio
import time
from collections import deque
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

import httptools

from regretless.service import events
from regretless.service.http.bodies import Message

REQUEST_SECONDS = 20.0  # for a request to arrive, and a second more for each BYTES_A_SECOND of it
BYTES_A_SECOND = 50_000
IDLE_SECONDS = 75.0

_UNREAD_BYTES = 65_536  # of a body, past which its sender waits for the application
_STATUS_LINES = {int(code): f"HTTP/1.1 {code} {code.phrase}\r\n".encode() for code in HTTPStatus}
_NOT_HTTP = b'{"error":"The request is not valid HTTP."}'

Headers = list[tuple[bytes, bytes]]


class _Exchange:
    """A request and its reply. `receive` and `send` are ASGI's."""

    whole = answered = awaits_go_ahead = False
    arrival: asyncio.Event | None = None
    task: asyncio.Task[None]

    def __init__(self, connection: "HttpConnection", scope: Message, keep_alive: bool) -> None:
        self.connection, self.scope, self.keep_alive = connection, scope, keep_alive
        self.unread = bytearray()

    async def receive(self) -> Message:
        transport = self.connection.transport
        while not transport.is_closing():
            if self.unread or self.whole:
                body, self.unread = bytes(self.unread), bytearray()
                return {"type": "http.request", "body": body, "more_body": not self.whole}
            if self.awaits_go_ahead:
                self.awaits_go_ahead = False
                transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            transport.resume_reading()
            self.arrival = asyncio.Event()
            await self.arrival.wait()
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message
            return
        self.answered = True
        # There is no telling whether a body that was never asked for will come.
        stays = self.keep_alive and (self.whole or not self.awaits_go_ahead)
        body = b"" if self.scope["method"] == "HEAD" else message["body"]
        self.connection.reply(self._start["status"], self._start["headers"], body, stays)


class HttpConnection(asyncio.Protocol):
    """Requests are answered one at a time, in order. The parser calls the methods named on_*."""

    transport: Any

    def __init__(self, config: Any, server_state: Any, **_: object) -> None:
        self._app, self._server = config.loaded_app, server_state
        self._loop, self._parser = asyncio.get_running_loop(), self._new_parser()
        self._arriving: Any = None  # the exchange whose body is being parsed
        self._current: _Exchange | None = None  # the one being answered
        self._queue: deque[_Exchange] = deque()
        self._clogged = False  # by replies that the caller has not read
        self._idle_since = time.monotonic()
        self._deadline: float | None = self._idle_since + REQUEST_SECONDS  # for what is arriving

    def _new_parser(self) -> Any:
        parser = httptools.HttpRequestParser(self)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # so that it is ignored
        return parser

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._server.connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        if self._current and self._current.arrival:
            self._current.arrival.set()
        self._queue.clear()
        self._parser = self._arriving = self._current = None  # each refers back to this

    def data_received(self, data: bytes) -> None:
        earned = len(data) / BYTES_A_SECOND
        while True:
            try:
                self._parser.feed_data(data)
                self._deadline = self._deadline and self._deadline + earned
                return
            except httptools.HttpParserUpgrade as upgrade:
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self._parser = self._new_parser()
            except httptools.HttpParserError:
                self._give_up()
                return

    def _give_up(self) -> None:
        """Whole requests before what is malformed may be stored, so they get their own replies."""
        if whole := [each for each in (self._current, *self._queue) if each and each.whole]:
            whole[-1].keep_alive, self._deadline = False, None
            self.transport.pause_reading()
        else:
            length = b"content-length", b"%d" % len(_NOT_HTTP)
            self.reply(400, [(b"content-type", b"application/json"), length], _NOT_HTTP, False)

    def _head_without_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 unasked. The parser then skips the body, so start again."""
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        fields = [b"%b: %b\r\n" % field for field in self._headers if field[0] != b"upgrade"]
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self._url, version, b"".join(fields))

    def on_message_begin(self) -> None:  # perhaps in the same packet as the end of the last
        self._deadline = self._deadline or time.monotonic() + REQUEST_SECONDS
        self._url, self._expects = b"", False
        self._headers: Headers = []

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._arriving is None:  # else it is a trailer
            self._headers.append((name := name.lower(), value := value.rstrip(b" \t")))
            if name == b"expect":
                self._expects = value.lower() == b"100-continue"

    def on_headers_complete(self) -> None:
        parser, url = self._parser, httptools.parse_url(self._url)
        if (method := parser.get_method().decode()) == "CONNECT":  # an upgrade with no header
            raise httptools.HttpParserError
        if parser.should_upgrade():
            return
        scope = {
            "method": method,
            "path": unquote((url.path or b"/").decode("ascii")),
            "query_string": url.query or b"",
            "headers": self._headers,
        }
        modern = parser.get_http_version() == "1.1"
        self._arriving = exchange = _Exchange(self, scope, modern and parser.should_keep_alive())
        exchange.awaits_go_ahead = modern and self._expects
        if self._current or self._clogged:
            self._queue.append(exchange)
            self.transport.pause_reading()
        else:
            self._begin(exchange)

    def on_body(self, part: bytes) -> None:
        if (exchange := self._arriving).answered:  # as for want of a key
            return
        exchange.unread += part
        if len(exchange.unread) > _UNREAD_BYTES:
            self.transport.pause_reading()
        if exchange.arrival:
            exchange.arrival.set()

    def on_message_complete(self) -> None:
        if exchange := self._arriving:
            exchange.whole, self._arriving, self._deadline = True, None, None
            if exchange.arrival:
                exchange.arrival.set()

    def _begin(self, exchange: _Exchange) -> None:
        self._current = exchange
        exchange.task = self._loop.create_task(self._answer(exchange))
        self._server.tasks.add(exchange.task)

    async def _answer(self, exchange: _Exchange) -> None:
        try:
            await self._app(exchange.scope, exchange.receive, exchange.send)
        except Exception:
            events.failure("request failed")
        finally:
            self._server.tasks.discard(exchange.task)
            if not exchange.answered:  # or cancelled, when stopping takes too long
                self.transport.close()

    def reply(self, status: int, headers: Headers, body: bytes, stays: bool) -> None:
        """In one write, since each wakes the caller."""
        if self.transport.is_closing():
            return
        head = [_STATUS_LINES[status]]
        for field in (*self._server.default_headers, *headers):
            head.append(b"%b: %b\r\n" % field)
        if status == 413 or not stays:  # the rest of a body that is too large may never end
            self.transport.write(b"".join((*head, b"connection: close\r\n\r\n", body)))
            self.transport.close()
            return
        self.transport.write(b"".join((*head, b"\r\n", body)))
        self._current, self._idle_since = None, time.monotonic()
        self._go_on()

    def _go_on(self) -> None:
        if self._queue and not (self._current or self._clogged):
            self._begin(self._queue.popleft())
        if not self._queue:
            self.transport.resume_reading()

    def pause_writing(self) -> None:
        self._clogged = True

    def resume_writing(self) -> None:
        self._clogged = False
        if not self.transport.is_closing():
            self._go_on()

    def shutdown(self) -> None:
        """Uvicorn calls this when it stops."""
        if self._current:
            self._current.keep_alive = False
        else:
            self.transport.close()

    def close_if_overdue(self, now: float) -> None:
        if self._deadline:
            if now > self._deadline:
                self.transport.abort()
        elif not self._current and now > self._idle_since + IDLE_SECONDS:
            self.transport.close()


async def close_overdue(connections: set[Any]) -> None:
    while True:
        await asyncio.sleep(REQUEST_SECONDS / 20)
        now = time.monotonic()
        for connection in list(connections):
            connection.close_if_overdue(now)
