"""One turn of the background work, for every bandit that has any."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from logging import WARNING

from regretless.service import events
from regretless.service.errors import NotFoundError, UnavailableError
from regretless.service.learning.describing import describe_policy
from regretless.service.learning.monitoring import monitor_batches
from regretless.service.learning.settling import settle
from regretless.service.learning.training import TrainingRun
from regretless.service.store import deleting, reserve, waits
from regretless.service.store.closing import BATCHES_AT_ONCE, close_batches, next_due, overview
from regretless.service.store.database import Database
from regretless.service.store.schema import Row

_CHART_SECONDS, _EXPIRY_SECONDS, _RETRY_SECONDS, _OUTAGE_SECONDS = 1.0, 60.0, 30.0, 1.0
_BACKLOG_SECONDS = 1.0
_DELAYS_SECONDS, _FRESH_REWARDS = 5.0, 200  # between two looks at the rewards' delays
_RULE_SECONDS, _RULE_LIFE_SECONDS = 3.0, 3600.0  # the least and most between two fits


class Scheduler:
    """Two at once would waste work but do no harm: every write checks the bandit's locked row."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._runs: dict[int, TrainingRun] = {}
        self._closed_ahead: dict[int, bool] = {}  # and whether still more were due
        self._last_turn = 0.0
        self._reset_timers()

    def _reset_timers(self) -> None:
        self._charted: dict[int, tuple[int, float]] = {}  # how many decisions, and when
        self._delays_seen: dict[int, tuple[int, int, float]] = {}  # rewards, late ones, and when
        self._expire_at: dict[int, float] = {}
        self._retry_at: dict[int, float] = {}
        self._described: dict[int, tuple[object, float]] = {}  # as of what, and when it is next due
        self._quiet_until = 0.0

    def turn(self, now: float) -> bool:
        """Whether more work is waiting."""
        if now < self._last_turn:  # the clock was fast
            self._reset_timers()
        self._last_turn = now
        with self._database.reading() as connection:
            rows = overview(connection)
        busy, existing = False, {row.key for row in rows if not row.deleted}
        self._runs = {key: run for key, run in self._runs.items() if key in existing}
        for row in rows:
            if now < self._retry_at.get(row.key, 0):
                continue
            try:
                busy |= self._serve(row, now)
            except NotFoundError:  # deleted meanwhile
                continue
            except UnavailableError as error:  # perhaps for this one alone, as with a huge model
                if now >= self._quiet_until:
                    events.event("learning held up", WARNING, bandit=row.name, cause=str(error))
                    self._quiet_until = now + _RETRY_SECONDS
                reserve.release_for_retention(self._database, error, now)
                self._retry_at[row.key] = now + _OUTAGE_SECONDS
            except Exception:  # one bandit's fault must not stop the others
                events.failure("learning failed", bandit=row.name)
                self._runs.pop(row.key, None)
                self._retry_at[row.key] = now + _RETRY_SECONDS
        return busy

    def _serve(self, row: Row, now: float) -> bool:
        database, name, key = self._database, row.name, row.key
        if row.deleted:  # by a server that stopped before it had finished
            return deleting.purge(database, key)
        self._grow_wait(row, now)
        if key in self._closed_ahead:
            batches, full = row.batches, self._closed_ahead.pop(key)
        else:
            batches, full = self._close(row, row.batches, now)
        read, (charted, when) = None, self._charted.get(key, (0, 0.0))
        if row.monitored < batches or (row.made != charted and now >= when + _CHART_SECONDS):
            read = monitor_batches(database, name, now)
            self._charted[key] = row.made, now
        if not batches:
            return False

        run, fresh = self._runs.get(key), True
        if run is None or run.version != row.latest:
            run = self._runs[key] = TrainingRun(database, name)
            fresh = False  # a unit may have been erased since
        if read and read.decisions and (limits := run.limits(row.revision)):
            settle(database, limits, read)
        if behind := run.batch < batches:
            with self._closing_ahead(row, batches, now) if full else nullcontext():
                run.learn_batches(batches, read if fresh else None)
        if behind or run.version_is_due(now):
            run.report(now, hurried=full)
        state = run.version, row.revision, batches, now // _RULE_LIFE_SECONDS
        self._describe(row, state, now, hurried=full)

        if now >= self._expire_at.get(key, 0):
            if deleting.expire(database, name, now):
                return True
            self._expire_at[key] = now + _EXPIRY_SECONDS
        if min(run.batch, row.monitored + BATCHES_AT_ONCE) < batches or key in self._closed_ahead:
            return True
        if batches == row.batches:
            return False
        with database.reading() as connection:
            left = next_due(connection, key)
        return left is not None and left + row.lag <= now

    def _grow_wait(self, row: Row, now: float) -> None:
        rewards, late, when = self._delays_seen.get(row.key, (0, 0, 0.0))
        fresh = int(row.rewards + row.late - rewards - late)
        if (row.late != late or fresh >= _FRESH_REWARDS) and now - when >= _DELAYS_SECONDS:
            waits.grow(self._database, row.name, fresh)
            self._delays_seen[row.key] = row.rewards, row.late, now

    def _close(self, row: Row, before: int, now: float) -> tuple[int, bool]:
        """How many batches the bandit then has, and whether more decisions are due."""
        batches, full = before, row.next_due is not None and row.next_due <= now
        while full and batches < before + BATCHES_AT_ONCE:
            # Short transactions spare requests. But each may wait for a commit that adds several
            # batches' worth, so they could never clear a backlog.
            most = BATCHES_AT_ONCE if now - row.next_due > _BACKLOG_SECONDS else 1
            made, full = close_batches(self._database, row.name, now, most)
            batches += made
        return batches, full

    @contextmanager
    def _closing_ahead(self, row: Row, batches: int, now: float) -> Iterator[None]:
        """Have PostgreSQL close the next turn's batches meanwhile, which takes about as long as
        learning them. On SQLite, requests would wait for that thread's turns in the interpreter."""
        if self._database.is_sqlite:
            yield
            return
        with ThreadPoolExecutor(1, "closer") as thread:
            closing = thread.submit(self._close, row, batches, now)
            yield
        self._closed_ahead[row.key] = closing.result()[1]

    def _describe(self, row: Row, state: object, now: float, *, hurried: bool) -> None:
        """All bandits' rules together take at most about a twentieth of the learner's time."""
        described, due = self._described.get(row.key, (None, 0.0))
        if state == described or now < due + (_EXPIRY_SECONDS if hurried else 0):
            return
        started = time.process_time()
        try:
            describe_policy(self._database, row.name)
        except (NotFoundError, UnavailableError):
            raise
        except Exception:  # learning and the monitor matter more
            events.failure("describing the policy failed", bandit=row.name)
        pause = min(20 * (time.process_time() - started), _EXPIRY_SECONDS) * len(self._runs)
        self._described[row.key] = state, now + max(pause, _RULE_SECONDS)
