"""What the blocking client and its async twin share."""

import asyncio
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from regretless.client.connection import Connection
from regretless.client.messages import Choice, Question, encoded, reward_message
from regretless.client.outbox import Outbox
from regretless.core.errors import InputError, shown
from regretless.core.options import number, whole_number


class Session:
    def __init__(self, url: str, key: str | None, timeout: float, max_queued: int) -> None:
        if not (isinstance(url, str) and _is_address(url)):
            raise InputError(f"The service's address is like http://host:8000, not {shown(url)}.")
        if not (
            key is None or (isinstance(key, str) and key.strip().isprintable() and key.isascii())
        ):
            raise InputError("key must be text in printable ASCII.")
        self.timeout = number("timeout", timeout, strict=True)
        bound = whole_number("max_queued", max_queued)
        self._connection, self.closed = Connection(url, key), False
        self.rewards = Outbox(self._connection, "rewards", bound)
        self.activations = Outbox(self._connection, "activations", bound)
        self._requests: set[asyncio.Task[Any]] = set()

    def _check(self, bandit: object) -> None:
        if self.closed:
            raise InputError("The client is closed.")
        if not (isinstance(bandit, str) and bandit.isascii() and bandit[:1].isalnum()):
            raise InputError(f"The first argument is the bandit's name, not {shown(bandit)}.")

    def pose(
        self, bandit: str, context: object, default: Any,
        actions: Any, unit: Any, baseline: Any, exclude: Any, count: int | None,
    ) -> Question:  # fmt: skip
        """In the caller's thread, so that bad input is refused whatever the deadline."""
        self._check(bandit)
        offer = {"actions": actions, "exclude": exclude, "count": count}
        return Question(bandit, context, default, unit=unit, baseline=baseline, **offer)

    async def ask(self, question: Question) -> Any:
        """The service's reply, or None once the deadline has passed."""
        deadline = question.asked + self.timeout
        request = asyncio.create_task(
            self._connection.post(question.bandit, "decisions", question.body, deadline)
        )
        self._requests.add(request)
        request.add_done_callback(self._forget)
        try:
            await asyncio.wait([request], timeout=deadline - time.monotonic())
            return request.result() if request.done() and not request.cancelled() else None
        finally:
            request.cancel()  # and its tidying up keeps nobody waiting

    def _forget(self, request: asyncio.Task[Any]) -> None:
        self._requests.remove(request)
        if not request.cancelled():
            request.exception()  # or asyncio would log a refusal that came too late to matter

    def hand_over(self, question: Question, reply: Any, loop: asyncio.AbstractEventLoop) -> Choice:
        """Only here, as the caller gets it, is a decision activated and so learned from."""
        if reply is None or self.closed:
            return question.unanswered()
        choice = question.answered(reply)
        self.activations.put(question.bandit, encoded({"id": choice.id}), loop)
        return choice

    def reward(
        self, bandit: str, id: str, value: float, event: str | None, action: Any,
        loop: asyncio.AbstractEventLoop,
    ) -> None:  # fmt: skip
        self._check(bandit)
        if message := reward_message(id, value, event, action):
            self.rewards.put(bandit, message, loop)

    async def flush(self, timeout: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.activations.emptied()
                await self.rewards.emptied()
                return True
        return False

    async def close(self, timeout: float) -> None:
        self.closed = True
        await self.flush(timeout)
        await self.activations.abandon()
        await self.rewards.abandon()
        for request in self._requests:
            request.cancel()
        if self._requests:
            await asyncio.wait(self._requests)
        await self._connection.close()


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
