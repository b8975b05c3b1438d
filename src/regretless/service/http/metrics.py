"""Prometheus metrics: this replica's requests, and every bandit's counts from the database."""

import asyncio
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

import prometheus_client as prometheus
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from regretless.service import status
from regretless.service.engine import Engine
from regretless.service.errors import UnavailableError
from regretless.service.http.operation import Response

_ENDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, math.inf)
_LABELS = [*map(str, _ENDS[:-1]), "+Inf"]
_COUNTERS = {
    "decisions": "Decisions stored",
    "rewards": "Rewards joined to a decision",
    "late_rewards": "Rewards that came after the wait",
    "unmatched_rewards": "Rewards for a unit that had no decision",
    "unanswered": "Decisions that ended with no reward and no default",
}
_GAUGES = {
    "learned": "Decisions that the latest model has learned from",
    "waiting": "Decisions whose wait has not ended",
    "model_version": "The version being served",
    "seconds_behind": "How overdue the oldest unfinished or unlearned decision is",
}


class Metrics(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine, self._registry = engine, prometheus.CollectorRegistry()
        # For each operation and status: a count for each bucket, and then the sum.
        self._times: dict[tuple[str, int], list[float]] = defaultdict(
            lambda: [0] * (len(_ENDS) + 1)
        )
        prometheus.ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def observe(self, operation: str, status: int, seconds: float) -> None:
        """Only the event loop calls this, so it needs none of the locks of a Histogram."""
        own = self._times[operation, status]
        own[bisect_left(_ENDS, seconds)] += 1
        own[-1] += seconds

    async def metrics(self, engine: Engine) -> Response:
        text = await asyncio.to_thread(prometheus.generate_latest, self._registry)
        return Response(text, headers=((b"content-type", prometheus.CONTENT_TYPE_LATEST.encode()),))

    def collect(self) -> Iterator[Metric]:
        times = HistogramMetricFamily(
            "regretless_request_seconds", "Time to answer", labels=["operation", "status"]
        )
        for (operation, code), (*counts, total) in list(self._times.items()):
            buckets = zip(_LABELS, accumulate(counts), strict=True)
            times.add_metric([operation, str(code)], list(buckets), total)
        yield times
        engine, found = self._engine, []
        yield GaugeMetricFamily(
            "regretless_healthy", "1 if decisions can be served", engine.healthy
        )
        yield GaugeMetricFamily(
            "regretless_queue", "Requests waiting to commit", len(engine.batcher)
        )
        with suppress(UnavailableError):
            found = [status.status_of(engine.database, n)[0] for n in status.names(engine.database)]

        def family(kind: type, name: str, text: str, values: list[float | None]) -> Metric:
            metric = kind(f"regretless_{name}", text, labels=["bandit"])
            for bandit, value in zip(found, values, strict=True):
                if value is not None:
                    metric.add_metric([bandit.name], value)
            return metric  # type: ignore[no-any-return]

        for kind, fields in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, text in fields.items():
                yield family(kind, name, text, [getattr(bandit, name) for bandit in found])
        for end in ("value", "low", "high"):
            lifts = [getattr(bandit.lift, end, None) for bandit in found]
            yield family(GaugeMetricFamily, f"lift_{end}", "The lift and its 95% limits", lifts)
        fallen: list[float | None] = [bandit.state == "fallen back" for bandit in found]
        yield family(GaugeMetricFamily, "fallen_back", "1 after harm was shown", fallen)
        yield family(GaugeMetricFamily, "warnings", "Warnings", [len(b.warnings) for b in found])
