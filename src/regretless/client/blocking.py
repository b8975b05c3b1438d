"""The client for ordinary, blocking code."""

import asyncio
import atexit
import os
import socket
import threading
from typing import Any, Self

from regretless.client.messages import Choice
from regretless.client.outbox import Deliveries
from regretless.client.session import Session
from regretless.core.options import number


class Client:
    """Asks a decision service, and never keeps its caller past `timeout` seconds.

    Requests run on a thread of its own, since only so can a deadline cover them whole. It may be
    shared between threads, and made before a fork.
    """

    def __init__(
        self, url: str, key: str | None = None, timeout: float = 0.2, *, max_queued: int = 10_000
    ) -> None:
        self._settings = url, key, timeout, max_queued
        self._running = {os.getpid(): _Running(Session(*self._settings))}
        atexit.register(self.close)

    def decide(
        self,
        bandit: str,
        context: object = None,
        *,
        default: Any = None,
        actions: Any = None,
        unit: Any = None,
        baseline: Any = None,
        exclude: Any = None,
        count: int | None = None,
    ) -> Choice:
        """The service's choice, or `default` if it has not come by the deadline."""
        session, loop = self._here().session, self._here().loop
        question = session.pose(bandit, context, default, actions, unit, baseline, exclude, count)
        asked = asyncio.run_coroutine_threadsafe(session.ask(question), loop)
        try:
            reply = asked.result(session.timeout)
        except TimeoutError:
            reply = None
        return session.hand_over(question, reply, loop)

    def reward(
        self, bandit: str, id: str, value: float, *, event: str | None = None, action: Any = None
    ) -> None:
        """Queue a reward, and return at once. For a ranking, `action` says which one earned it."""
        running = self._here()
        running.session.reward(bandit, id, value, event, action, running.loop)

    @property
    def rewards(self) -> Deliveries:
        return self._here().session.rewards.counts

    @property
    def activations(self) -> Deliveries:
        return self._here().session.activations.counts

    def flush(self, timeout: float = 5.0) -> bool:
        """Wait for what is queued to be sent, and say whether it was."""
        running, timeout = self._here(), number("timeout", timeout)
        if running.session.closed:
            return True
        return asyncio.run_coroutine_threadsafe(
            running.session.flush(timeout), running.loop
        ).result()

    def close(self, timeout: float = 5.0) -> None:
        """Send what is queued, for at most `timeout` seconds. What is left counts as dropped."""
        timeout = number("timeout", timeout)
        atexit.unregister(self.close)
        if running := self._running.get(os.getpid()):
            running.stop(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _here(self) -> "_Running":
        """A fork has neither its parent's thread nor a right to its connections and queue."""
        if (process := os.getpid()) not in self._running:
            self._running.setdefault(process, _Running(Session(*self._settings)))
        return self._running[process]


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        """Python stops asyncio's helper threads as it exits, before the last rewards are sent."""
        try:
            return await super().getaddrinfo(host, port, **options)
        except RuntimeError:
            return socket.getaddrinfo(host, port, **options)


class _Running:
    def __init__(self, session: Session) -> None:
        self.session, self.loop, self._stopping = session, _Loop(), threading.Lock()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def stop(self, timeout: float) -> None:
        with self._stopping:
            if not self.loop.is_closed():
                asyncio.run_coroutine_threadsafe(self.session.close(timeout), self.loop).result()
                self.loop.call_soon_threadsafe(self.loop.stop)
                self._thread.join()
                self.loop.close()
