"""Where the service is, and telling its answers from an outage and from a mistake in the set-up."""

import json
import logging
import math
import os
import ssl
import time
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import httpx

from ..core.errors import InputError, shown

Trust: TypeAlias = str | os.PathLike[str] | ssl.SSLContext | None

_TRY_AGAIN = (408, 429)
_HUNG_UP = (ssl.SSLEOFError, ssl.SSLSyscallError, ssl.SSLZeroReturnError)
_WRONG_PAGES = 3  # in a row; one alone may come from a proxy that is being reloaded
_QUIET_SECONDS = 60


class Endpoint:
    def __init__(self, url: str, key: str | None, ca: Trust) -> None:
        if not (isinstance(url, str) and _is_address(url)):
            raise InputError(f"The service's address is like http://host:8000, not {shown(url)}.")
        if not (
            key is None or (isinstance(key, str) and key.strip().isprintable() and key.isascii())
        ):
            raise InputError("key must be text in printable ASCII.")
        self.url, self.headers = url.rstrip("/"), {"content-type": "application/json"}
        if key:
            self.headers["authorization"] = f"Bearer {key.strip()}"
        self.tls = _trusting(ca) if ca or url.lower().startswith("https") else False
        self.trouble: str | None = None  # why the latest request failed
        self._ever_answered, self._wrongness = False, 0
        self._warned: dict[str, float] = {}

    def warn(self, message: str, *details: object) -> None:
        """Each message is logged at most once a minute."""
        if (now := time.monotonic()) > self._warned.get(message, -math.inf) + _QUIET_SECONDS:
            self._warned[message] = now
            logging.getLogger("regretless.client").warning(message, *details)

    @property
    def is_mistaken(self) -> bool:
        """A wrong certificate or page is an outage only at an address that has worked."""
        return not self._ever_answered and self._wrongness >= _WRONG_PAGES

    def require_set_up(self) -> None:
        if self.is_mistaken:
            raise InputError(f"The client cannot reach the service as it is set up. {self.trouble}")

    def failed(self, error: Exception) -> None:
        cause: BaseException = error
        while not isinstance(cause, OSError) and (inner := cause.__cause__ or cause.__context__):
            cause = inner
        self.trouble = f"{type(cause).__name__}: {cause}."
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, _HUNG_UP):
            untrusted = isinstance(cause, ssl.SSLCertVerificationError)
            self.trouble += (
                " Check the host, or give its CA as ca." if untrusted else " Is it https?"
            )
            self._wrongness = _WRONG_PAGES
        else:
            self._wrongness = 0

    def read(self, response: httpx.Response, content: bytes) -> Any:
        """The service's reply, or None. Raises InputError if it is a refusal."""
        reply, status = None, response.status_code
        with suppress(ValueError):
            reply = json.loads(content)
        fields = reply if isinstance(reply, dict) else {}
        good = response.is_success and (isinstance(reply, list) or "action" in fields)
        outage = status >= 500 or status in _TRY_AGAIN
        if good or (status >= 400 and not outage and ("error" in fields or status == 413)):
            self._ever_answered, self.trouble = True, None
            if good:
                return reply
            raise InputError(str(fields.get("error", "A proxy says that the body is too large.")))
        said = response.headers.get("location") or content.decode(errors="replace")
        self.trouble = f"It answered {status} {response.reason_phrase}: {said[:200]!r}."
        wrongness = _WRONG_PAGES if response.has_redirect_location else self._wrongness + 1
        self._wrongness = 0 if outage else wrongness
        return None


def _trusting(ca: Trust) -> ssl.SSLContext:
    if isinstance(ca, ssl.SSLContext):
        return ca
    try:
        return ssl.create_default_context(cafile=ca) if ca else httpx.create_ssl_context()
    except (OSError, TypeError) as error:
        raise InputError(f"Cannot read CA certificates from {shown(ca)}: {error}") from None


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        named = bool(httpx.URL(url).host.encode("idna"))
        return parts.scheme in ("http", "https") and named and parts.port != 0
    except (ValueError, httpx.InvalidURL):
        return False
