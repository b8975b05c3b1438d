"""Who gets in."""

import base64
import hmac
import ipaddress
import os
from enum import Enum
from functools import lru_cache
from urllib.parse import urlsplit

from regretless.core.errors import InputError

DECIDE_KEY, ADMIN_KEY = "REGRETLESS_API_KEY", "REGRETLESS_ADMIN_KEY"
READ_KEY = "REGRETLESS_READ_KEY"
_SHORTEST_KEY = 16


class Role(Enum):
    ANYONE = 0
    DECIDER = 1
    ADMIN = 2
    READER = 3  # may GET what an admin may


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Access:
    def __init__(self, keys: dict[Role, str]) -> None:
        self._keys = {role: key.encode() for role, key in keys.items()}

    @staticmethod
    def from_environment(host: str) -> "Access":
        """Keys come from the environment, since other users can read a command's arguments."""
        keys = {Role.DECIDER: os.getenv(DECIDE_KEY, ""), Role.ADMIN: os.getenv(ADMIN_KEY, "")}
        if reader := os.getenv(READ_KEY):
            keys[Role.READER] = reader
        if not any(keys.values()) and _is_loopback(host):
            return Access({})
        keys = {role: key.strip() for role, key in keys.items()}
        if min(map(len, keys.values())) < _SHORTEST_KEY or len(set(keys.values())) < len(keys):
            why = (
                ""
                if _is_loopback(host)
                else f"Other machines could reach {host!r}, so it needs keys. "
            )
            raise InputError(
                f"{why}Set {DECIDE_KEY} and {ADMIN_KEY} to two different secrets of at least "
                f"{_SHORTEST_KEY} characters, and {READ_KEY} to a third or not at all."
            )
        return Access(keys)

    def check(self, headers: dict[bytes, bytes], needed: Role, *, reads: bool) -> None:
        host = headers.get(b"host", b"")
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        from_browser = scheme.lower() == b"basic"  # a browser repeats this for any page that asks
        if not self._keys or from_browser:
            origin = headers.get(b"origin")
            if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
                raise RefusedError(403, "A page from another origin may not use this service.")
        if not self._keys:
            if not _names_loopback(host):
                raise RefusedError(
                    403, "Without API keys, the Host must be localhost or 127.0.0.1."
                )
        elif needed is not Role.ANYONE:
            given = _password(secret) if from_browser else secret.strip()
            given = headers.get(b"ocp-apim-subscription-key", given)
            roles = [role for role, key in self._keys.items() if hmac.compare_digest(given, key)]
            if not roles:
                raise RefusedError(401, "Send a valid key, as Authorization: Bearer KEY.")
            if roles[0] not in (needed, Role.ADMIN) and not (reads and roles[0] is Role.READER):
                # Only after a 401 does a browser forget the wrong key, and ask again.
                why = (
                    "This key can only read."
                    if Role.READER in roles
                    else "This needs the admin key."
                )
                raise RefusedError(401 if from_browser else 403, why)


def _password(credentials: bytes) -> bytes:
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


@lru_cache(maxsize=16)
def _names_loopback(host_header: bytes) -> bool:
    try:
        return _is_loopback(urlsplit(b"//" + host_header).hostname.decode())  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
