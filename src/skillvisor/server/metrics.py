"""Prometheus metrics. Labels hold route patterns and channels, never a skill's or a person's name."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from skillvisor.server import inventory

if TYPE_CHECKING:
    from skillvisor.server.app import Server

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Metrics:
    def __init__(self, server: "Server") -> None:
        self._server, self._home = server, server.home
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
        alerts, gauges = self._server.observe()
        for gauge in gauges:
            yield GaugeMetricFamily(f"skillvisor_{gauge.name}", f"{gauge.title}.", gauge.value)
        raised = GaugeMetricFamily("skillvisor_alert", "1 for each kind of alert that is raised.", labels=["kind"])
        for kind in sorted({alert.kind for alert in alerts}):
            raised.add_metric([kind], 1)
        yield raised
        records = self._home.db.value("SELECT MAX(seq) FROM events") or 0
        yield CounterMetricFamily("skillvisor_log_records", "Records appended to the log.", records)
