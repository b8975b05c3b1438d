"""Group commit: requests that arrive during one write share the next."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from regretless.service.errors import OverloadedError, UnavailableError

MAX_WAITING, MAX_WAITING_BYTES = 10_000, 64 * 2**20
MAX_BATCH = 256
PATIENCE_SECONDS = 10.0

_TOO_MANY = "Too many requests are waiting. Nothing was stored; retry soon."
_QUIET_TURNS = 4  # of the event loop: enough to send a reply and read the next request


class _Waiting(NamedTuple):
    job: object
    size: int
    answer: asyncio.Future[Any]
    since: float


class Batcher:
    """`work` runs in one thread, and gives each job an answer or an exception."""

    def __init__(self, work: Callable[[list[Any]], list[Any]]) -> None:
        self._work, self._thread = work, ThreadPoolExecutor(1, "writer")
        self._queue: deque[_Waiting] = deque()
        self._bytes = 0
        self._pump: asyncio.Task[None] | None = None

    def __len__(self) -> int:
        return len(self._queue)

    def submit(self, job: object, size: int = 0) -> asyncio.Future[Any]:
        if len(self._queue) >= MAX_WAITING or self._bytes + size > MAX_WAITING_BYTES:
            raise OverloadedError(_TOO_MANY)
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._queue.append(_Waiting(job, size, answer, loop.time()))
        self._bytes += size
        if self._pump is None or self._pump.done():
            self._pump = loop.create_task(self._drain())
        return answer

    async def close(self) -> None:
        if self._pump:
            await self._pump
        self._thread.shutdown()

    def _take(self, most: int) -> list[_Waiting]:
        taken = [self._queue.popleft() for _ in range(min(most, len(self._queue)))]
        self._bytes -= sum(waiting.size for waiting in taken)
        return taken

    async def _gather(self) -> list[_Waiting]:
        """Let in the requests that are already on their way. It never sleeps, so a lone one is
        not delayed, and a busy server makes half as many commits."""
        quiet, oldest = 0, asyncio.get_running_loop().time() - PATIENCE_SECONDS
        while self._queue and self._queue[0].since < oldest:  # behind many slow commits
            _fail(self._take(1), OverloadedError(_TOO_MANY))
        while quiet < _QUIET_TURNS and len(self._queue) < MAX_BATCH:
            before = len(self._queue)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._queue) == before else 0
        return self._take(MAX_BATCH)

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while batch := await self._gather():
            running = loop.run_in_executor(self._thread, self._work, [each.job for each in batch])
            while not (await asyncio.wait([running], timeout=PATIENCE_SECONDS))[0]:
                stalled = "The database is not answering. Retry with the same id."
                _fail(batch + self._take(MAX_WAITING), UnavailableError(stalled))
            if error := running.exception():
                _fail(batch, error)
                continue
            for waiting, result in zip(batch, running.result(), strict=True):
                if isinstance(result, Exception):
                    _fail([waiting], result)
                elif not waiting.answer.done():
                    waiting.answer.set_result(result)


def _fail(batch: Iterable[_Waiting], error: BaseException) -> None:
    for waiting in batch:
        if not waiting.answer.done():
            waiting.answer.set_exception(error)
