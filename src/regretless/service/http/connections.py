"""Uvicorn's own connection, with four faults mended. pyproject.toml bounds its version.

As it comes, it takes headers of any size, waits for ever for a request that is never finished,
loses the body of one that offers an upgrade, and sends a reply's head and body apart.
"""

import asyncio
import math
import time
from http import HTTPStatus
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_SECONDS = 20.0  # for a request to arrive, and a second more for each BYTES_A_SECOND of it
BYTES_A_SECOND = 50_000
MAX_HEAD = 65_536

_REFUSALS = {
    400: b'{"error":"The request is not valid HTTP."}',
    431: b'{"error":"The headers are over 64 KB."}',
}


class _JoinedWrites:
    """A transport that sends at once all that one turn of the loop has written."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._soon = transport, asyncio.get_running_loop().call_soon
        self._parts: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._parts:
            self._soon(self._flush)
        self._parts.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def write_eof(self) -> None:
        self._flush()
        self._transport.write_eof()

    def _flush(self) -> None:
        if self._parts and not self._transport.is_closing():
            self._transport.write(b"".join(self._parts))
        self._parts.clear()


class HttpConnection(HttpToolsProtocol):
    due = math.inf  # when what is arriving must be whole
    _head_bytes = 0  # received since the last byte of a body, or the end of a request
    _refused = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _JoinedWrites(transport)))
        self._start_clock()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._start_clock()
        while data and not self._refused:
            room = MAX_HEAD - self._head_bytes
            part, data = data[:room], data[room:]
            self._head_bytes += len(part)
            self.due += len(part) / BYTES_A_SECOND
            try:
                self.parser.feed_data(part)
            except httptools.HttpParserUpgrade as upgrade:
                data = self._start_again_without_upgrade() + part[upgrade.args[0] :] + data
            except httptools.HttpParserError:
                self._refuse(400)
            if self._head_bytes == MAX_HEAD and not self._refused:
                self._refuse(431)

    def on_message_begin(self) -> None:  # perhaps in the same packet as the end of the last
        self._start_clock()
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes, self.due = 0, math.inf
        super().on_message_complete()

    def _start_clock(self) -> None:
        if self.due == math.inf:
            self.due = time.monotonic() + REQUEST_SECONDS

    def _should_upgrade(self) -> bool:
        """So that Uvicorn leaves alone a request whose body the parser is going to skip."""
        return True

    def _start_again_without_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 unasked."""
        if (method := self.parser.get_method()) == b"CONNECT":  # an upgrade with no header
            self._refuse(400)
        start = b"%b %b HTTP/%b\r\n" % (method, self.url, self.parser.get_http_version().encode())
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        fields = [b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade"]
        return b"".join([start, *fields, b"\r\n"])

    def _refuse(self, status: int) -> None:
        """It reads on until it is due, since closing would lose the caller the reply."""
        self._refused = True
        if self.cycle and not (self.cycle.response_complete or self.cycle.more_body):
            self.cycle.keep_alive = False  # a whole request may be stored, so it gets its own reply
            return
        if self.cycle:
            self.cycle.disconnected = True
        body, phrase = _REFUSALS[status], HTTPStatus(status).phrase.encode()
        fields = b"content-type: application/json\r\nconnection: close\r\ncontent-length"
        self.transport.write(
            b"HTTP/1.1 %d %b\r\n%b: %d\r\n\r\n%b" % (status, phrase, fields, len(body), body)
        )
        self.transport.write_eof()


async def close_overdue(connections: set[Any]) -> None:
    while True:
        await asyncio.sleep(REQUEST_SECONDS / 20)
        now = time.monotonic()
        for connection in [each for each in connections if each.due < now]:
            connection.transport.abort()
