"""The ASGI application: access, limits, decoding and errors, the same for every operation.

It uses no framework, because one's layers took a sixth of the time of a decision.
"""

import re
import time
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

import msgspec

from regretless.core.errors import InputError
from regretless.core.limits import MAX_NESTING
from regretless.service import events
from regretless.service.engine import Engine
from regretless.service.errors import (
    ConflictError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
)
from regretless.service.http import dashboard, openapi, personalizer, routes
from regretless.service.http.access import Access, RefusedError, Role
from regretless.service.http.metrics import Metrics
from regretless.service.http.operation import Operation, Response

MAX_BODY = 1_000_000

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]

_STATUSES = {NotFoundError: 404, ConflictError: 409, OverloadedError: 429, UnavailableError: 503}
_HEADERS = {
    401: (b"www-authenticate", b'Basic realm="Any name, with the admin key as password"'),
    413: (b"connection", b"close"),
    429: (b"retry-after", b"1"),
    503: (b"retry-after", b"1"),
}


class App:
    def __init__(self, engine: Engine, access: Access) -> None:
        self._engine, self._access = engine, access
        metrics, description = Metrics(engine), openapi.describe(routes.OPERATIONS)
        self._timer = cache(metrics.requests.labels)

        async def describe(engine: Engine) -> object:
            return description

        operations = [
            *routes.OPERATIONS,
            *personalizer.OPERATIONS,
            *dashboard.OPERATIONS,
            Operation("GET", "/metrics", Role.ADMIN, metrics.metrics),
            Operation("GET", "/openapi.json", Role.ANYONE, describe),
        ]
        self._routes = [(_pattern(each.path), each) for each in operations]

    async def __call__(self, scope: Message, receive: Receive, send: Callable[..., Any]) -> None:
        started = time.perf_counter()
        operation, arguments = self._route(scope["method"], scope["path"])
        try:
            headers = dict(scope["headers"])
            self._access.check(headers, operation.role)
            if operation.body:
                arguments["body"] = _decode(_decoder(operation.body), await _body(receive))
            reply = await operation.handle(self._engine, **arguments)
            if not isinstance(reply, Response):
                reply = Response(msgspec.json.encode(reply), operation.statuses[0])
        except Exception as error:
            status, message = _explain(error, operation)
            reply = Response(msgspec.json.encode(operation.error_shape(status, message)), status)
        body, status, own = reply
        sent = [*own] if status == 204 else [*own, (b"content-length", b"%d" % len(body))]
        if status in _HEADERS:
            sent.append(_HEADERS[status])
        await send({"type": "http.response.start", "status": status, "headers": sent})
        await send({"type": "http.response.body", "body": body})
        self._timer(operation.handle.__name__, status).observe(time.perf_counter() - started)

    def _route(self, method: str, path: str) -> tuple[Operation, dict[str, Any]]:
        others = []
        for pattern, operation in self._routes:
            if found := pattern.fullmatch(path):
                if operation.method in ("GET" if method == "HEAD" else method, "*"):
                    return operation, found.groupdict()
                others.append(operation.method)
        return Operation(method, path, Role.ANYONE, no_route), {"methods": others}


async def no_route(engine: Engine, methods: list[str]) -> None:
    if methods:
        raise RefusedError(405, f"This path takes {' or '.join(methods)}.")
    raise RefusedError(404, "There is no such route. They are described at /openapi.json.")


def _pattern(path: str) -> re.Pattern[str]:
    """A name is one segment of the path. Any other parameter may hold slashes."""
    named = re.escape(path).replace(r"\{name\}", "(?P<name>[^/]+)")
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+)", named) + "/?", re.DOTALL)


_decoder = cache(msgspec.json.Decoder)


async def _body(receive: Receive) -> bytes:
    parts, size, more = [], 0, True
    # A body somewhat over the limit is read to its end, or the client would see no reply.
    while more and size <= 16 * MAX_BODY:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RefusedError(400, "The connection closed before the body ended.")
        size, more = size + len(message["body"]), message.get("more_body", False)
        if size <= MAX_BODY:
            parts.append(message["body"])
    if size > MAX_BODY:
        raise RefusedError(413, "The body is over 1 MB.")
    return b"".join(parts)


def _decode(decoder: msgspec.json.Decoder[Any], body: bytes) -> object:
    try:
        return decoder.decode(body or b"{}")
    except msgspec.ValidationError as error:
        raise InputError(str(error)[:500]) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RefusedError(400, f"The body is not JSON (send null, not NaN): {error}") from None
    except RecursionError:
        raise InputError(f"The body is nested more than {MAX_NESTING} levels deep.") from None


def _explain(error: Exception, operation: Operation) -> tuple[int, str]:
    if isinstance(error, RefusedError):
        return error.status, str(error)
    if isinstance(error, InputError | UnavailableError):
        return _STATUSES.get(type(error), operation.malformed), str(error)
    events.failure("request failed", operation=operation.handle.__name__)
    return 500, "The service failed. Its log says where."
