"""Choosing the one replica that learns."""

import secrets

import sqlalchemy as sa

from regretless.service.store.database import Database
from regretless.service.store.schema import lease

SECONDS = 5.0
_WRONG_CLOCK_SECONDS = 60.0  # a lease that runs for longer was taken when a clock was fast


class Lease:
    def __init__(self, database: Database) -> None:
        self._database, self._holder = database, secrets.token_hex(8)
        self.until = 0.0

    def renew(self, now: float, *, force: bool = False) -> None:
        """Take the lease if it is free, or keep it. `until` says how long it is held."""
        lapsed = ~lease.c.expires.between(now, now + _WRONG_CLOCK_SECONDS)
        free = sa.true() if force else (lease.c.holder == self._holder) | lapsed
        claim = lease.update().where(free).values(holder=self._holder, expires=now + SECONDS)
        with self._database.writing() as connection:
            held = connection.execute(claim).rowcount
        self.until = now + SECONDS if held else 0.0

    def release(self) -> None:
        self.until = 0.0
        with self._database.writing() as connection:
            connection.execute(
                lease.update().where(lease.c.holder == self._holder).values(expires=0)
            )
