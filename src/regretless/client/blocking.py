"""The client for ordinary, blocking code."""

from collections.abc import Mapping
from concurrent.futures import wait
from datetime import datetime
from typing import Any, Self

from .messages import Choice, Question
from .session import CLOSING_SECONDS, BaseClient


class Client(BaseClient):
    """Asks a decision service, and never keeps its caller past `timeout` seconds for a decision.

    It may be shared between threads, and made before a fork. `ca` is a file of the certificates
    to trust, or an `ssl.SSLContext`.
    """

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
        costs: Mapping[Any, Any] | None = None,
    ) -> Choice:
        """The service's choice, or `default` if it has not come by the deadline."""
        session = self._session
        offer = {"actions": actions, "exclude": exclude, "count": count, "costs": costs}
        question = Question(
            bandit, context, default, session.timeout, unit=unit, baseline=baseline, **offer
        )
        wait([asked := session.ask(question)], question.seconds_left)
        choice = session.hand_over(question, asked)
        if session.patience:
            session.outbox.deliver(bandit, session.patience, question.deadline)
        return choice

    def reward(
        self,
        bandit: str,
        id: str | None = None,
        value: float | None = None,
        *,
        event: str | None = None,
        action: Any = None,
        unit: Any = None,
        time: datetime | float | None = None,
        event_id: Any = None,
    ) -> None:
        """Queue a reward for the choice `id`, or for a unit's latest decision before `time`."""
        session = self._session
        details = {"event": event, "action": action, "time": time, "event_id": event_id}
        session.reward(bandit, id, value, unit=unit, **details)
        if session.patience:
            session.outbox.deliver(bandit, session.patience)

    def flush(self, timeout: float = CLOSING_SECONDS) -> bool:
        """Wait for what is queued to be sent, and say whether it was."""
        return self._session.flush(timeout)

    def close(self, timeout: float = CLOSING_SECONDS) -> None:
        """Send what is queued, for at most `timeout` seconds. What is left counts as dropped."""
        self._close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
