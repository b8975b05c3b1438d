"""Activations and rewards on their way to the service."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

from ..core.errors import InputError
from .connection import Connections

_KINDS = ("activations", "rewards")  # in the order of sending
_LINGER_SECONDS = 0.05  # so that a busy caller's messages share a request
_MOST_ITEMS, _MOST_BYTES = 500, 500_000  # half of what the service takes in one request


@dataclass
class Deliveries:
    """What has become of the messages of one kind."""

    queued: int = 0  # waiting now
    delivered: int = 0
    late: int = 0  # reached the service after the decision's wait had ended
    unmatched: int = 0  # named a unit that had no decision
    refused: int = 0  # by the service, as for an unknown id
    dropped: int = 0  # because the queue was full, or could not be emptied on closing


class _Backlog:
    """One bandit's messages. It lasts, with its thread, until they have all been sent."""

    def __init__(self) -> None:
        self.waiting: dict[str, deque[bytes]] = {kind: deque() for kind in _KINDS}
        self.opened = time.monotonic()
        self.hurried, self.ended = threading.Event(), threading.Event()


class Outbox:
    """Each bandit has its own bound and its own retries, so that one's outage spares the rest."""

    def __init__(self, connections: Connections, bound: int) -> None:
        self._connections, self._bound, self._warn = connections, bound, connections.endpoint.warn
        self.counts, self._lock = {kind: Deliveries() for kind in _KINDS}, threading.RLock()
        self._backlogs: dict[str, _Backlog] = {}

    def put(self, bandit: str, kind: str, message: bytes) -> None:
        with self._lock:
            if (backlog := self._backlogs.get(bandit)) is None:
                backlog = _Backlog()
                threading.Thread(target=self._send, args=(bandit, backlog), daemon=True).start()
                self._backlogs[bandit] = backlog
            counts, waiting = self.counts[kind], backlog.waiting[kind]
            if len(waiting) < self._bound:
                waiting.append(message)
                counts.queued += 1
            else:
                counts.dropped += 1
                self._warn(f"The queue is full: %d {kind} dropped so far", counts.dropped)

    def deliver(self, bandit: str, patience: float, deadline: float = math.inf) -> None:
        """Wait for a bandit's messages. In an outage only the first caller is kept waiting."""
        if backlog := self._backlogs.get(bandit):
            backlog.hurried.set()
            backlog.ended.wait(max(min(backlog.opened + patience, deadline) - time.monotonic(), 0))

    def flush(self, timeout: float) -> bool:
        deadline, backlogs = time.monotonic() + timeout, list(self._backlogs.values())
        for backlog in backlogs:
            backlog.hurried.set()
        return all(backlog.ended.wait(max(deadline - time.monotonic(), 0)) for backlog in backlogs)

    def abandon(self) -> None:
        with self._lock:
            self._backlogs.clear()
            for kind, counts in self.counts.items():
                if counts.queued:
                    self._warn(f"Closed with %d {kind} unsent", counts.queued)
                counts.dropped, counts.queued = counts.dropped + counts.queued, 0
        self._connections.close()

    def _send(self, bandit: str, backlog: _Backlog) -> None:
        while True:
            if max(map(len, backlog.waiting.values())) < _MOST_ITEMS:
                backlog.hurried.wait(_LINGER_SECONDS)
            with self._lock:
                batches = {kind: _oldest(each) for kind, each in backlog.waiting.items() if each}
            for kind, batch in batches.items():
                try:
                    receipts = self._connections.post(bandit, kind, b"[%b]" % b",".join(batch))
                except InputError as error:
                    receipts = [{"error": str(error)}]
                with self._lock:
                    if self._backlogs.get(bandit) is backlog:  # and so it has not been abandoned
                        self._count(
                            kind, [backlog.waiting[kind].popleft() for _ in batch], receipts
                        )
            with self._lock:
                if self._backlogs.get(bandit) is not backlog or not any(backlog.waiting.values()):
                    self._backlogs.pop(bandit, None)
                    return backlog.ended.set()

    def _count(self, kind: str, sent: list[bytes], receipts: list[Any]) -> None:
        fields = [each for each in receipts if isinstance(each, dict)]
        statuses = [each["status"] for each in fields if "status" in each]
        counts, late, unmatched = self.counts[kind], *map(statuses.count, ("late", "unmatched"))
        counts.queued -= len(sent)
        counts.delivered += len(statuses) - late - unmatched
        counts.unmatched += unmatched
        counts.late += late
        if refused := len(sent) - len(statuses):
            counts.refused += refused
            cause = next((each["error"] for each in fields if "error" in each), None)
            self._warn(f"%d {kind} refused so far: %s", counts.refused, cause)


def _oldest(waiting: deque[bytes]) -> list[bytes]:
    """As many as suit one request."""
    batch = list(islice(waiting, _MOST_ITEMS))
    return batch[: sum(size <= _MOST_BYTES for size in accumulate(map(len, batch))) or 1]
