"""The client for asyncio."""

import asyncio
from typing import Any, Self

from regretless.client.messages import Choice
from regretless.client.outbox import Deliveries
from regretless.client.session import Session
from regretless.core.options import number


class AsyncClient:
    """`Client`, with methods to await. Use it within one event loop, and close it."""

    def __init__(
        self, url: str, key: str | None = None, timeout: float = 0.2, *, max_queued: int = 10_000
    ) -> None:
        self._session = Session(url, key, timeout, max_queued)

    async def decide(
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
        session = self._session
        question = session.pose(bandit, context, default, actions, unit, baseline, exclude, count)
        return session.hand_over(question, await session.ask(question), asyncio.get_running_loop())

    async def reward(
        self, bandit: str, id: str, value: float, *, event: str | None = None, action: Any = None
    ) -> None:
        """Queue a reward, and return at once. For a ranking, `action` says which one earned it."""
        self._session.reward(bandit, id, value, event, action, asyncio.get_running_loop())

    @property
    def rewards(self) -> Deliveries:
        return self._session.rewards.counts

    @property
    def activations(self) -> Deliveries:
        return self._session.activations.counts

    async def flush(self, timeout: float = 5.0) -> bool:
        """Wait for what is queued to be sent, and say whether it was."""
        return await self._session.flush(number("timeout", timeout))

    async def close(self, timeout: float = 5.0) -> None:
        """Send what is queued, for at most `timeout` seconds. What is left counts as dropped."""
        await self._session.close(number("timeout", timeout))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
