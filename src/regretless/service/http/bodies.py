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
_COMPRESSED = "The body is compressed. Send it as it is, with no Content-Encoding."

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]

_decoder = cache(msgspec.json.Decoder)


class Body:
    """A request's body, as it arrives."""

    def __init__(self, headers: dict[bytes, bytes], receive: Receive) -> None:
        self._headers, self._receive = headers, receive
        self.unread = (
            b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"
        )

    async def read(self, operation: Operation) -> bytes:
        if not (operation.body or operation.items):
            return b""
        if self._headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
            raise RefusedError(415, _COMPRESSED)
        parts, size, self.unread = [], 0, True
        most = MAX_MODEL_BYTES if operation.body is bytes else MAX_BODY
        while self.unread:
            message = await self._receive()
            self.unread = message.get("more_body", False)
            if message["type"] == "http.disconnect":
                raise RefusedError(400, "The connection closed before the body ended.")
            parts.append(message["body"])
            if (size := size + len(parts[-1])) > most:
                raise RefusedError(413, f"The body is over {most // 10**6} MB.")
        if (content := b"".join(parts)).startswith(b"\x1f\x8b"):
            raise RefusedError(415, _COMPRESSED)
        return content

    async def skip(self) -> None:
        """Closing on a caller who is still sending would lose it the reply."""
        skipped = 0
        while self.unread and skipped < 2 * MAX_MODEL_BYTES:
            message = await self._receive()
            self.unread = message.get("more_body", False)
            skipped += len(message.get("body", b""))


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
