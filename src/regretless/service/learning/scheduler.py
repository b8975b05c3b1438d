"""One turn of the background work, for every bandit that has any."""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from logging import WARNING

from regretless.service import events
from regretless.service.errors import NotFoundError, UnavailableError
from regretless.service.learning.describing import describe_policy
from regretless.service.learning.monitoring import monitor_batches
from regretless.service.learning.training import TrainingRun
from regretless.service.store import deleting, reserve, usage, waits
from regretless.service.store.closed import ClosedBatches
from regretless.service.store.closing import BATCHES_AT_ONCE, close_batches, next_due, overview
from regretless.service.store.database import Database
from regretless.service.store.schema import Row
from regretless.service.store.stretches import is_long

_CHART_SECONDS, _EXPIRY_SECONDS, _RETRY_SECONDS, _OUTAGE_SECONDS = 1.0, 60.0, 30.0, 1.0
_BACKLOG_SECONDS, _STRETCH_SECONDS = 1.0, 30.0
_DELAY_SECONDS, _FRESH_REWARDS = 5.0, 200  # between two looks at the rewards' delays
_RULE_SECONDS, _RULE_LIFE_SECONDS = 3.0, 3600.0  # the least and most between two fits


@dataclass
class _Timers:
    """When each of a bandit's chores is next due, and what it had when that was last done."""

    retry: float = 0.0
    expiry: float = 0.0
    stretches: float = 0.0
    chart: float = 0.0
    charted: int = 0  # decisions and rewards
    delays: float = 0.0
    rewards: int = 0
    late: int = 0
    rule: float = 0.0
    described: object = None


class Scheduler:
    """Two at once would waste work but do no harm: every write checks the bandit's locked row."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._runs: dict[int, TrainingRun] = {}
        self._timers: dict[int, _Timers] = defaultdict(_Timers)
        self._closed_ahead: dict[int, bool] = {}  # and whether still more were due
        self._last_turn = self._quiet_until = 0.0

    def turn(self, now: float) -> bool:
        """Whether more work is waiting."""
        if now < self._last_turn:  # the clock was fast
            self._timers, self._quiet_until = defaultdict(_Timers), 0.0
        self._last_turn = now
        with self._database.reading() as connection:
            rows = overview(connection)
        busy, existing = False, {row.key for row in rows if not row.deleted}
        self._runs = {key: run for key, run in self._runs.items() if key in existing}
        for row in rows:
            timers = self._timers[row.key]
            try:
                busy |= now >= timers.retry and self._serve(row, timers, now)
            except NotFoundError:  # deleted meanwhile
                continue
            except UnavailableError as error:  # perhaps for this one alone, as with a huge model
                if now >= self._quiet_until:
                    events.event("learning held up", WARNING, bandit=row.name, cause=str(error))
                    self._quiet_until = now + _RETRY_SECONDS
                reserve.release_for_retention(self._database, error, now)
                timers.retry = now + _OUTAGE_SECONDS
            except Exception:  # one bandit's fault must not stop the others
                events.failure("learning failed", bandit=row.name)
                self._runs.pop(row.key, None)
                timers.retry = now + _RETRY_SECONDS
        return busy

    def _serve(self, row: Row, timers: _Timers, now: float) -> bool:
        database, name, key = self._database, row.name, row.key
        if row.deleted:  # by a server that stopped before it had finished
            return deleting.purge(database, key)
        self._grow_wait(row, timers, now)
        if key in self._closed_ahead:
            batches, full = row.batches, self._closed_ahead.pop(key)
        else:
            batches, full = self._close(row, row.batches, now)
        read, stored = None, row.made + row.rewards + row.late
        if row.monitored < batches or (stored != timers.charted and now >= timers.chart):
            read = monitor_batches(database, name, now)
            timers.charted, timers.chart = stored, now + _CHART_SECONDS
        if not (batches or (row.rewards and is_long(row))):
            return False
        busy = self._train(row, timers, now, (batches, full), read)

        if now >= timers.expiry:
            if deleting.expire(database, name, now):
                return True
            timers.expiry = now + _EXPIRY_SECONDS
        if busy or row.monitored + BATCHES_AT_ONCE < batches or key in self._closed_ahead:
            return True
        if batches == row.batches:
            return False
        with database.reading() as connection:
            left = next_due(connection, key)
        return left is not None and left + row.lag <= now

    def _train(
        self, row: Row, timers: _Timers, now: float, closed: tuple[int, bool],
        read: ClosedBatches | None,
    ) -> bool:  # fmt: skip
        """Whether there is more to learn."""
        (batches, full), run = closed, self._runs.get(row.key)
        if is_new := run is None or run.version != row.latest:
            self._runs[row.key] = TrainingRun(self._database, row.name)
        run = self._runs[row.key]
        run.follow_settings(row.revision)
        if read and read.decisions and (limits := run.policy.objective.limits):
            usage.settle(self._database, limits, read)
        if moved := run.batch < batches:
            with self._closing_ahead(row, batches, now) if full else nullcontext():
                run.learn_batches(batches, None if is_new else read)  # a unit may have been erased
        more = run.batch < batches
        if not (more or full) and is_long(row) and now >= timers.stretches:
            moved, more = True, run.learn_stretches(now)
            timers.stretches = now if more else now + _STRETCH_SECONDS
        if moved or run.version_is_due(now):
            run.report(now, hurried=full or more)
        state = run.version, row.revision, batches, now // _RULE_LIFE_SECONDS
        if state != timers.described and now >= timers.rule + _EXPIRY_SECONDS * (full or more):
            timers.described, timers.rule = state, now + self._describe(row)
        return more

    def _grow_wait(self, row: Row, timers: _Timers, now: float) -> None:
        fresh = int(row.rewards + row.late - timers.rewards - timers.late)
        if (
            row.late != timers.late or fresh > min(timers.rewards, _FRESH_REWARDS)
        ) and now >= timers.delays:
            waits.grow(self._database, row.name, fresh)
            timers.rewards, timers.late, timers.delays = row.rewards, row.late, now + _DELAY_SECONDS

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

    def _describe(self, row: Row) -> float:
        """Returns a pause, by which all rules take at most a twentieth of the learner's time."""
        started = time.process_time()
        try:
            describe_policy(self._database, row.name)
        except (NotFoundError, UnavailableError):
            raise
        except Exception:  # learning and the monitor matter more
            events.failure("describing the policy failed", bandit=row.name)
        pause = min(20 * (time.process_time() - started), _EXPIRY_SECONDS) * len(self._runs)
        return max(pause, _RULE_SECONDS)
