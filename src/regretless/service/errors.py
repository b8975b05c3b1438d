"""Refusals that are not a malformed request."""

from regretless.core.errors import InputError


class NotFoundError(InputError):
    """No such bandit, decision or version."""


class ConflictError(InputError):
    """The request contradicts what is stored."""


class UnavailableError(OSError):
    """The database cannot be used just now. The caller should retry."""


class OverloadedError(UnavailableError):
    """Too many requests are waiting."""
