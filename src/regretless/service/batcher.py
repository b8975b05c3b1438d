"""Group commit: requests that arrive during one write share the next. Bandits take turns."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from regretless.service.errors import OverloadedError, UnavailableError

MAX_WAITING, MAX_WAITING_BYTES = 10_000, 64 * 2**20  # for one bandit; twice that for all
MAX_BATCH, MAX_BATCH_BYTES = 500, 2**20
PATIENCE_SECONDS = 10.0

_TOO_MANY = "Too many requests are waiting. Nothing was stored; retry soon."
_QUIET_TURNS = 4  # of the event loop: enough to send a reply and read the next request


@dataclass(slots=True)
class _Waiting:
    jobs: list[Any]
    size: int
    answer: asyncio.Future[list[Any]]
    since: float


@dataclass(slots=True)
class _Lane:
    queue: deque[_Waiting] = field(default_factory=deque)
    jobs: int = 0
    size: int = 0


class Batcher:
    """`work` runs in one thread, and gives each job an answer."""

    def __init__(self, work: Callable[[list[Any]], list[Any]]) -> None:
        self._work, self._thread = work, ThreadPoolExecutor(1, "writer")
        self._lanes: dict[int, _Lane] = {}  # the first is served next
        self._jobs = self._size = 0
        self._pump: asyncio.Task[None] | None = None
        self._writing_since: float | None = None

    def __len__(self) -> int:
        return self._jobs

    @property
    def stalled_seconds(self) -> float:
        """How long the present write has taken."""
        return 0.0 if self._writing_since is None else time.monotonic() - self._writing_since

    def submit(self, bandit: int, jobs: list[Any], size: int = 0) -> asyncio.Future[list[Any]]:
        lane = self._lanes.get(bandit) or _Lane()
        too_many = lane.jobs >= MAX_WAITING or self._jobs >= 2 * MAX_WAITING
        if too_many or lane.size >= MAX_WAITING_BYTES or self._size >= 2 * MAX_WAITING_BYTES:
            raise OverloadedError(_TOO_MANY)
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[list[Any]] = loop.create_future()
        self._lanes[bandit] = lane
        lane.queue.append(_Waiting(jobs, size, answer, loop.time()))
        self._count(lane, len(jobs), size)
        if self._pump is None or self._pump.done():
            self._pump = loop.create_task(self._drain())
        return answer

    async def close(self) -> None:
        if self._pump:
            await self._pump
        self._thread.shutdown()

    def _count(self, lane: _Lane, jobs: int, size: int) -> None:
        lane.jobs, lane.size = lane.jobs + jobs, lane.size + size
        self._jobs, self._size = self._jobs + jobs, self._size + size

    def _next(self) -> _Waiting:
        lane = self._lanes.pop(bandit := next(iter(self._lanes)))
        waiting = lane.queue.popleft()
        self._count(lane, -len(waiting.jobs), -waiting.size)
        if lane.queue:
            self._lanes[bandit] = lane
        return waiting

    async def _gather(self) -> list[_Waiting]:
        """Let in the requests that are already on their way. It never sleeps, so a lone one is
        not delayed, and a busy server makes half as many commits."""
        quiet = jobs = size = 0
        while quiet < _QUIET_TURNS and self._jobs < MAX_BATCH:
            before = self._jobs
            await asyncio.sleep(0)
            quiet = quiet + 1 if self._jobs == before else 0
        batch, oldest = [], asyncio.get_running_loop().time() - PATIENCE_SECONDS
        while self._lanes and jobs < MAX_BATCH and size < MAX_BATCH_BYTES:
            if (waiting := self._next()).since < oldest:  # behind many slow commits
                _fail([waiting], OverloadedError(_TOO_MANY))
            else:
                batch.append(waiting)
                jobs, size = jobs + len(waiting.jobs), size + waiting.size
        return batch

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while batch := await self._gather():
            jobs = [job for waiting in batch for job in waiting.jobs]
            running = loop.run_in_executor(self._thread, self._work, jobs)
            self._writing_since = time.monotonic()
            while not (await asyncio.wait([running], timeout=PATIENCE_SECONDS))[0]:
                stalled = UnavailableError("The database is not answering. Retry with the same id.")
                _fail(batch, stalled)
                while self._lanes:
                    _fail([self._next()], stalled)
            self._writing_since = None
            if error := running.exception():
                _fail(batch, error)
                continue
            answers, start = running.result(), 0
            for waiting in batch:
                if not waiting.answer.done():
                    waiting.answer.set_result(answers[start : start + len(waiting.jobs)])
                start += len(waiting.jobs)


def _fail(batch: Iterable[_Waiting], error: BaseException) -> None:
    for waiting in batch:
        if not waiting.answer.done():
            waiting.answer.set_exception(error)
