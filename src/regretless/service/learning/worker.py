"""The process that learns, so that no refit holds up a request.

It reads the database's URL from standard input, and ends when that closes: so it never outlives
its server, however the server ends. Stopping at any moment is safe.
"""

import gc
import os
import sys
import threading
import time
from contextlib import suppress

from regretless.service import events
from regretless.service.errors import UnavailableError
from regretless.service.learning.scheduler import Scheduler
from regretless.service.store import lease, reserve
from regretless.service.store.database import Database

IDLE_SECONDS = 0.2


def collect_seldom() -> None:
    """The libraries' objects, and each batch's rows, would otherwise be scanned again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


def main() -> None:
    collect_seldom()
    sys.setswitchinterval(0.0002)  # the other threads hold database locks while they wait to run
    events.log_as_json()
    database = Database(sys.stdin.readline().removesuffix("\n"))
    own, stopping = lease.Lease(database), threading.Event()
    threading.Thread(target=_stop_with_server, args=(own, stopping), daemon=True).start()
    threading.Thread(target=_renew, args=(database, own, stopping), daemon=True).start()
    scheduler = None
    while True:
        busy = False
        if time.time() >= own.until:
            scheduler = None
        else:
            if scheduler is None:
                events.event("learning here")
                scheduler = Scheduler(database)
            with suppress(UnavailableError):  # the server reports outages
                busy = scheduler.turn(time.time())
        if not busy:
            time.sleep(IDLE_SECONDS)


def _renew(database: Database, own: lease.Lease, stopping: threading.Event) -> None:
    """On SQLite the newest server takes over at once: the last holder has most likely crashed."""
    force = database.is_sqlite
    while not stopping.is_set():
        try:
            own.renew(time.time(), force=force)
            force = False
            reserve.set_aside(database)
        except UnavailableError as error:
            reserve.release_for_retention(database, error, time.time())
        stopping.wait(lease.SECONDS / 4)


def _stop_with_server(own: lease.Lease, stopping: threading.Event) -> None:
    sys.stdin.read()
    stopping.set()
    try:
        own.release()
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
