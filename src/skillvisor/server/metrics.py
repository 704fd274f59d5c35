"""Prometheus metrics. Labels hold route patterns and channels, never a skill's or a person's name."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from skillvisor.server import inventory
from skillvisor.state.home import Home

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Metrics:
    def __init__(self, home: Home) -> None:
        self._home = home
        self.registry = CollectorRegistry()
        self.requests = Histogram(
            "skillvisor_request_seconds",
            "Requests that this replica answered, and how long they took.",
            ("method", "route", "status"),
            buckets=_BUCKETS,
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        """What is in the database, and so is the same on every replica."""
        versions = GaugeMetricFamily("skillvisor_versions", "Versions of skills, by channel.", labels=["channel"])
        for channel, count in inventory.count_by_channel(self._home).items():
            versions.add_metric([channel], count)
        yield versions
        records = self._home.db.value("SELECT MAX(seq) FROM events") or 0
        yield CounterMetricFamily("skillvisor_log_records", "Records appended to the log.", records)
