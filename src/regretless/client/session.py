"""What the blocking client and its async twin share.

Requests run on threads, since only so can a deadline cover one whole and yet let it finish. Under
gevent those become greenlets.
"""

import atexit
import multiprocessing.util
import os
import signal
import threading
import time
from concurrent.futures import Future
from functools import cached_property
from typing import Any

from ..core.errors import InputError, shown
from ..core.options import number, whole_number
from .connection import Connections
from .endpoint import Endpoint, Trust
from .messages import Choice, Question, encoded, reward_message
from .outbox import Deliveries, Outbox

CLOSING_SECONDS = 5.0
_FIRST_PROCESS = os.getpid()


class Session:
    """A client's state in one process."""

    def __init__(self, endpoint: Endpoint, timeout: float, max_queued: int) -> None:
        self._endpoint, self.timeout, self._closed = endpoint, timeout, False
        # Two pools, so that a reward never takes the open connection that a decision needs.
        self._connections = Connections(endpoint, most=80, attempt_seconds=max(timeout, 2))
        self.outbox = Outbox(Connections(endpoint, most=20, attempt_seconds=10), max_queued)
        self.defaults, self._counting = 0, threading.Lock()

    @cached_property
    def patience(self) -> float:
        """How long a caller waits for its message to be sent: 0, unless the process may be ended
        with no chance to empty the queue. It is first read once a worker has begun its work."""
        process = multiprocessing.current_process()
        if multiprocessing.parent_process():  # such a process may end without running atexit
            multiprocessing.util.Finalize(None, self.close, [CLOSING_SECONDS], exitpriority=0)
        if process.daemon:  # as in a Pool, which kills its workers once they have returned
            return CLOSING_SECONDS
        stops_itself = signal.getsignal(signal.SIGTERM) != signal.SIG_DFL  # as gunicorn's do
        return 0.0 if os.getpid() == _FIRST_PROCESS or stops_itself else self.timeout

    def ask(self, question: Question) -> Future[Any]:
        """The service's reply, or None."""
        self._check(question.bandit)
        reply: Future[Any] = Future()
        reply.set_running_or_notify_cancel()

        def post() -> None:
            try:
                request = question.bandit, "decisions", question.body, question.deadline
                reply.set_result(self._connections.post(*request))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=post, daemon=True).start()
        return reply

    def hand_over(self, question: Question, asked: Future[Any]) -> Choice:
        """Only here, as the caller gets it, is a decision activated and so learned from."""
        if asked.done() and (reply := asked.result()) and not self._closed:
            choice = question.answered(reply)
            if "warning" in reply:
                self._endpoint.warn("The service warns: %s", reply["warning"])
            self.outbox.put(question.bandit, "activations", encoded({"id": choice.id}))
            return choice
        self._endpoint.require_set_up()
        with self._counting:
            self.defaults += 1
        cause = self._endpoint.trouble or "The service did not answer in time."
        self._endpoint.warn("Defaults so far: %d. %s", self.defaults, cause)
        return question.unanswered()

    def reward(self, bandit: str, id: str | None, value: object, **options: object) -> None:
        self._check(bandit)
        if message := reward_message(id, value, **options):
            self.outbox.put(bandit, "rewards", message)

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + number("timeout", timeout)
        while not self.outbox.flush(min(deadline - time.monotonic(), 0.1)):
            self._endpoint.require_set_up()
            if time.monotonic() >= deadline:
                return False
        return True

    def close(self, timeout: float) -> None:
        timeout, self._closed = number("timeout", timeout), True
        self.outbox.flush(timeout)
        self.outbox.abandon()
        self._connections.close()

    def _check(self, bandit: object) -> None:
        if self._closed:
            raise InputError("The client is closed.")
        if not (isinstance(bandit, str) and bandit.isascii() and bandit[:1].isalnum()):
            raise InputError(f"The first argument is the bandit's name, not {shown(bandit)}.")


class BaseClient:
    def __init__(
        self,
        url: str,
        key: str | None = None,
        timeout: float = 0.2,
        *,
        max_queued: int = 10_000,
        ca: Trust = None,
    ) -> None:
        self._address = url, key, ca
        self._limits = (
            number("timeout", timeout, strict=True),
            whole_number("max_queued", max_queued),
        )
        self._sessions = {os.getpid(): Session(Endpoint(*self._address), *self._limits)}
        atexit.register(self._close, CLOSING_SECONDS)

    @property
    def defaults(self) -> int:
        """How many calls of `decide` in this process have returned their default."""
        return self._session.defaults

    @property
    def rewards(self) -> Deliveries:
        return self._session.outbox.counts["rewards"]

    @property
    def activations(self) -> Deliveries:
        return self._session.outbox.counts["activations"]

    @property
    def _session(self) -> Session:
        """A fork has neither its parent's threads nor a right to its connections and queue."""
        if (process := os.getpid()) not in self._sessions:
            self._sessions.setdefault(process, Session(Endpoint(*self._address), *self._limits))
        return self._sessions[process]

    def _close(self, timeout: float) -> None:
        if session := self._sessions.get(os.getpid()):
            session.close(timeout)
        atexit.unregister(self._close)
