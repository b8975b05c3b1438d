"""The ASGI application: access, limits, decoding and errors, the same for every operation."""

import time
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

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
from regretless.service.http.operation import Operation, Problem

MAX_BODY = 1_000_000

_STATUSES = {NotFoundError: 404, ConflictError: 409, OverloadedError: 429, UnavailableError: 503}
_HEADERS = {
    401: {"WWW-Authenticate": 'Basic realm="regretless: any name, with the admin key as password"'},
    413: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def build_app(engine: Engine, access: Access, lifespan: Any = None) -> Starlette:
    metrics, description = Metrics(engine), openapi.describe(routes.OPERATIONS)

    async def describe(engine: Engine) -> object:
        return description

    operations = [
        *routes.OPERATIONS,
        *personalizer.OPERATIONS,
        *dashboard.OPERATIONS,
        Operation("GET", "/metrics", Role.ADMIN, metrics.metrics),
        Operation("GET", "/openapi.json", Role.ANYONE, describe),
    ]
    table = [
        Route(each.path, _endpoint(each, engine, access, metrics), methods=each.method.split())
        for each in operations
    ]
    return Starlette(routes=table, lifespan=lifespan, exception_handlers={HTTPException: _no_route})


def _endpoint(
    operation: Operation, engine: Engine, access: Access, metrics: Metrics
) -> Callable[[Request], Awaitable[Response]]:
    decoder = msgspec.json.Decoder(operation.body) if operation.body else None
    timer = cache(lambda status: metrics.requests.labels(operation.handle.__name__, status))

    async def endpoint(request: Request) -> Response:
        started = time.perf_counter()
        try:
            headers = dict(request.scope["headers"])
            access.check(headers, operation.role)
            arguments = request.path_params
            if decoder:
                arguments["body"] = _decode(decoder, await _body(request, headers))
            reply = await operation.handle(engine, **arguments)
            response = reply if isinstance(reply, Response) else _json(reply, operation.statuses[0])
        except Exception as error:
            status, message = _explain(error, operation)
            response = _json(operation.error_shape(status, message), status, _HEADERS.get(status))
        timer(response.status_code).observe(time.perf_counter() - started)
        return response

    return endpoint


async def _body(request: Request, headers: dict[bytes, bytes]) -> bytes:
    parts, size = [], 0
    if int(headers.get(b"content-length", 0)) <= 16 * MAX_BODY:
        # A body a little over the limit is read to its end, or the client would see no reply.
        async for part in request.stream():
            size += len(part)
            if size <= MAX_BODY:
                parts.append(part)
            elif size > 16 * MAX_BODY:
                break
        if size <= MAX_BODY:
            return b"".join(parts)
    raise RefusedError(413, "The body is over 1 MB.")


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
    if isinstance(error, ClientDisconnect):
        return 400, "The connection closed before the body ended."
    events.failure("request failed", operation=operation.handle.__name__)
    return 500, "The service failed. Its log says where."


async def _no_route(request: Request, error: Any) -> Response:
    message = f"{error.detail}. The routes are described at /openapi.json."
    return _json(Problem(message), error.status_code, error.headers)


def _json(reply: object, status: int, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(reply), status, headers, "application/json")
