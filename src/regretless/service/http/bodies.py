"""Reading a request's body and query, within limits."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from regretless.core.errors import InputError
from regretless.core.limits import MAX_NESTING
from regretless.service.http.access import RefusedError
from regretless.service.http.operation import Operation
from regretless.service.models import MAX_MODEL_BYTES
from regretless.service.requests import MAX_ITEMS

MAX_BODY = 1_000_000

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]

_decoder = cache(msgspec.json.Decoder)


async def read(operation: Operation, receive: Receive) -> bytes:
    parts, size, more = [], 0, bool(operation.body or operation.items)
    most = MAX_MODEL_BYTES if operation.body is bytes else MAX_BODY
    # A body somewhat over the limit is read to its end, or the client would see no reply.
    while more and size <= most + 15 * MAX_BODY:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RefusedError(400, "The connection closed before the body ended.")
        size, more = size + len(message["body"]), message.get("more_body", False)
        if size <= most:
            parts.append(message["body"])
    if size > most:
        raise RefusedError(413, f"The body is over {most // 10**6} MB.")
    return b"".join(parts)


def decoded(operation: Operation, content: bytes) -> Any:
    """In an array, an item that is refused becomes its error, and the others stand."""
    if operation.body is bytes:
        return content
    if not operation.items or (operation.body and not content.lstrip().startswith(b"[")):
        return _decode(operation.body, content or b"{}")
    items = _decode(list[msgspec.Raw], content)
    if len(items) > MAX_ITEMS:
        raise InputError(f"An array has at most {MAX_ITEMS:,} items, not {len(items):,}.")
    with suppress(InputError, RefusedError):  # all at once is quicker
        return _decode(list[operation.items], content)  # type: ignore[name-defined]
    for at, item in enumerate(items):
        try:
            items[at] = _decode(operation.items, item)
        except (InputError, RefusedError) as error:
            items[at] = error
    return items


def query(kind: Any, text: bytes) -> Any:
    try:
        return msgspec.convert(dict(parse_qsl(text.decode(errors="replace"))), kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"In the query: {str(error)[:500]}") from None


def _decode(kind: Any, content: bytes) -> Any:
    try:
        return _decoder(kind).decode(content)
    except msgspec.ValidationError as error:
        raise InputError(str(error)[:500]) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RefusedError(400, f"The body is not JSON (send null, not NaN): {error}") from None
    except RecursionError:
        raise InputError(f"The body is nested more than {MAX_NESTING} levels deep.") from None
