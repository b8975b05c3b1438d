"""The ASGI application: access, limits, decoding and errors, the same for every operation.

It uses no framework, because one's layers took a sixth of the time of a decision.
"""

import re
import time
from collections.abc import Callable
from typing import Any

import msgspec

from regretless.service.engine import Engine
from regretless.service.fairness import LARGE_BODY
from regretless.service.http import administration, bodies, dashboard, openapi, personalizer, routes
from regretless.service.http.access import Access, RefusedError, Role
from regretless.service.http.bodies import Message, Receive
from regretless.service.http.metrics import Metrics
from regretless.service.http.operation import Operation, Response, explained

_HEADERS = {
    401: (b"www-authenticate", b'Basic realm="Any name, with the admin key as password"'),
    429: (b"retry-after", b"1"),
    503: (b"retry-after", b"1"),
}


class App:
    def __init__(self, engine: Engine, access: Access) -> None:
        self._engine, self._access = engine, access
        own = [*routes.OPERATIONS, *administration.OPERATIONS]
        own.append(Operation("GET", "/live", Role.ANYONE, live, None, routes.Health))
        metrics, description = Metrics(engine), openapi.describe(own)
        self._observe = metrics.observe

        async def describe(engine: Engine) -> object:
            return description

        operations = [
            *own,
            *personalizer.OPERATIONS,
            *dashboard.OPERATIONS,
            Operation("GET", "/metrics", Role.ADMIN, metrics.metrics),
            Operation("GET", "/openapi.json", Role.ANYONE, describe),
        ]
        self._routes = [(_pattern(each.path), each) for each in operations]

    async def __call__(self, scope: Message, receive: Receive, send: Callable[..., Any]) -> None:
        started = time.perf_counter()
        operation, arguments = self._route(scope["method"], scope["path"])
        headers = dict(scope["headers"])
        arriving = bodies.Body(headers, receive)
        try:
            self._access.check(headers, operation.role, reads=operation.method == "GET")
            if "unit" in arguments and scope["raw_path"].rstrip(b"/").count(b"/") > 4:
                # A proxy that unescapes slashes merges them too, which would name another unit.
                raise RefusedError(422, "For a unit with a / in it, use …/units?unit=ID.")
            if operation.query:
                arguments["query"] = bodies.query(operation.query, scope["query_string"])
            content = await arriving.read(operation)
            if len(content) > LARGE_BODY and operation.role is Role.DECIDER:
                async with self._engine.large_requests.turn(arguments["name"]):
                    reply = await self._handle(operation, content, arguments)
            else:
                reply = await self._handle(operation, content, arguments)
            if not isinstance(reply, Response):
                reply = Response(msgspec.json.encode(reply), operation.statuses[0])
        except Exception as error:
            status, message = explained(error, operation.handle.__name__, operation.malformed)
            reply = operation.error_shape(status, message)
            if not isinstance(reply, Response):
                reply = Response(msgspec.json.encode(reply), status)
        body, status, own = reply
        sent = [*own] if status == 204 else [*own, (b"content-length", b"%d" % len(body))]
        if status in _HEADERS:
            sent.append(_HEADERS[status])
        if status == 405:
            sent.append((b"allow", ", ".join(arguments["methods"]).encode()))
        # Such a body may never end, or never begin.
        if status == 413 or (arriving.unread and b"expect" in headers):
            sent.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": status, "headers": sent})
        await send({"type": "http.response.body", "body": body, "more_body": arriving.unread})
        self._observe(operation.handle.__name__, status, time.perf_counter() - started)
        if arriving.unread:
            await arriving.skip()
            await send({"type": "http.response.body"})

    def _handle(self, operation: Operation, content: bytes, arguments: dict[str, Any]) -> Any:
        if operation.body or operation.items:
            arguments["body"] = bodies.decoded(operation, content)
        return operation.handle(self._engine, **arguments)

    def _route(self, method: str, path: str) -> tuple[Operation, dict[str, Any]]:
        others = []
        for pattern, operation in self._routes:
            if found := pattern.fullmatch(path):
                if operation.method in ("GET" if method == "HEAD" else method, "*"):
                    return operation, found.groupdict()
                others += ["GET", "HEAD"] if operation.method == "GET" else [operation.method]
        return Operation(method, path, Role.ANYONE, no_route), {
            "methods": list(dict.fromkeys(others))
        }


async def live(engine: Engine) -> routes.Health:
    """Whether the process answers, whatever the database does."""
    return routes.Health()


async def no_route(engine: Engine, methods: list[str]) -> None:
    if methods:
        raise RefusedError(405, f"This path takes {' or '.join(methods)}.")
    raise RefusedError(404, "There is no such route. They are described at /openapi.json.")


def _pattern(path: str) -> re.Pattern[str]:
    """A name is one segment of the path. Any other parameter may hold slashes."""
    named = re.escape(path).replace(r"\{name\}", "(?P<name>[^/]+)")
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+)", named) + "/?", re.DOTALL)
