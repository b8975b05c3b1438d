"""One route's description, from which both the server and the OpenAPI document are built."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct

from regretless.service.http.access import Role


class Response(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: tuple[tuple[bytes, bytes], ...] = ((b"content-type", b"application/json"),)


class Problem(Struct):
    error: str


def problem(status: int, message: str) -> object:
    return Problem(message)


@dataclass(frozen=True)
class Operation:
    """`handle` takes the engine, then the path's parameters and any `body` by name. It returns
    the reply, or a Response."""

    method: str
    path: str
    role: Role
    handle: Callable[..., Awaitable[Any]]
    body: Any = None
    reply: Any = None
    statuses: tuple[int, ...] = (200,)
    error_shape: Callable[[int, str], object] = problem
    malformed: int = 422  # the status for bad input
