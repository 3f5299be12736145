"""The catalogue of metrics. Their names are public, and no label names a dataset, a job or a run."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator
from importlib.metadata import version
from itertools import product
from typing import TypeVar, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lineagewatch.events.facts import RequestKind
from lineagewatch.queries.monitor import Monitor, ServiceStatus
from lineagewatch.rules.base import Severity
from lineagewatch.rules.erasure.model import Assurance
from lineagewatch.rules.erasure.requests import ErasureStatus
from lineagewatch.rules.evidence import CoverageCounts, Scope
from lineagewatch.rules.registry import KINDS

Source = TypeVar("Source")

PREFIX = "lineagewatch_"
_LATENCY_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_MOST_STORES = 50


# By each metric's name and help. A reading of None leaves the metric out: unknown is not zero.
_OF_PROCESS: dict[tuple[str, str], Callable[[ServiceStatus], float | None]] = {
    ("healthy", "1 while /healthz passes."): lambda status: status.problem is None,
    ("ready", "1 while this process is caught up, and not being corrected."): lambda status: status.waiting_for is None,
    ("leader", "1 on the replica that publishes alerts."): lambda status: status.leader,
    ("ingest_lag_events", "Lineage events that ingest has yet to commit."): lambda status: status.ingest_lag,
    ("monitor_lag_records", "Facts records that this replica has yet to apply."): lambda status: status.monitor_lag,
    ("facts_offset", "How far this replica has applied the facts topic."): lambda status: status.facts_offset,
    ("store_size_bytes", "This replica's RocksDB, on disk."): lambda status: status.store_bytes,
    ("policy_reload_failed", "1 while the policy file does not load."): lambda status: bool(status.policy_error),
    ("archive_failing", "1 while the leader cannot write to the archive."): lambda status: bool(status.archive_error),
}
_OF_SCOPE: dict[tuple[str, str], Callable[[Scope], float | None]] = {
    ("events_accepted_total", "Events taken in, repeats included."): lambda scope: scope.accepted,
    ("events_rejected", "Events that could not be used, less those sent again."): lambda scope: scope.rejected,
    ("evidence_gaps", "Stretches of events that were never read."): lambda scope: len(scope.gaps),
    ("last_event_timestamp_seconds", "The latest eventTime."): lambda scope: (
        scope.last_event.timestamp() if scope.last_event else None
    ),
}
_OF_COVERAGE: dict[tuple[str, str], Callable[[CoverageCounts], float | None]] = {
    ("datasets", "Datasets that are not temporary, ignored or dropped."): lambda counts: counts.datasets,
    ("datasets_classified", "Those of the datasets that have a classification."): lambda counts: (
        counts.classified_datasets
    ),
    ("personal_jobs", "Jobs that touch personal data."): lambda counts: counts.personal_jobs,
    ("personal_jobs_with_purpose", "Jobs that touch personal data with a purpose and a basis."): lambda counts: (
        counts.personal_jobs_with_purpose
    ),
    ("erasures_open", "Erasures that are only received, or have an open copy."): lambda counts: counts.open_erasures,
    ("erasure_nearest_deadline_timestamp_seconds", "The first deadline of an open request."): lambda counts: (
        counts.nearest_deadline.timestamp() if counts.nearest_deadline else None
    ),
}


def _read(
    catalogue: dict[tuple[str, str], Callable[[Source], float | None]], source: Source | None
) -> Iterator[Metric]:
    for (name, help), reading in catalogue.items():
        if source is not None and (value := reading(source)) is not None:
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            yield family(PREFIX + name, help, value=float(value))


def _of_searches(counts: CoverageCounts) -> Iterator[Metric]:
    complete = GaugeMetricFamily(PREFIX + "erasures_complete", "Complete erasures.", labels=["assurance"])
    for assurance in get_args(Assurance):
        complete.add_metric([assurance], counts.complete_erasures.get(assurance, 0))
    yield complete
    requests = GaugeMetricFamily(PREFIX + "requests", "Requests for erasure or access.", labels=["kind", "status"])
    for kind, status in product(get_args(RequestKind), get_args(ErasureStatus)):
        requests.add_metric([kind, status], counts.requests.get(kind, {}).get(status, 0))
    yield requests
    times = {store: time.timestamp() if time else 0 for store, time in sorted(counts.last_searches.items())}
    if others := [times.pop(store) for store in list(times)[_MOST_STORES:]]:
        times["other"] = min(others)
    about = "The end of a store's last whole search, or 0 if none was."
    searched = GaugeMetricFamily(PREFIX + "store_last_search_timestamp_seconds", about, labels=["store"])
    for store, seconds in times.items():
        searched.add_metric([store], seconds)
    yield searched


class _Gauges(Collector):
    """Asks the monitor at each scrape."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._has_caught_up = False

    def collect(self) -> Iterator[Metric]:
        status = self._monitor.status()
        yield from _read(_OF_PROCESS, status)
        # A replica that is still reading the log would report too few alerts, and its replay as a burst of events.
        self._has_caught_up |= status.waiting_for is None
        if self._has_caught_up and status.coverage is not None:
            yield from _read(_OF_SCOPE, status.scope)
            yield from _read(_OF_COVERAGE, status.coverage)
            yield from _of_searches(status.coverage)
            yield from self._alerts()

    def _alerts(self) -> Iterator[Metric]:
        alerts = self._monitor.alerts()
        handled = [alert for alert in alerts if alert.handling]
        for name, help, counted in (
            ("alerts", "Alerts that fire, acknowledged or not.", alerts),
            ("alerts_handled", "Alerts that fire under an ack or a silence.", handled),
        ):
            tally = Tally((alert.kind, alert.severity) for alert in counted)
            family = GaugeMetricFamily(PREFIX + name, help, labels=("kind", "severity"))
            for labels in product(KINDS, get_args(Severity)):
                family.add_metric(labels, tally[labels])
            yield family
        back = sum(alert.reason == "reappeared" for alert in alerts)
        yield GaugeMetricFamily(PREFIX + "erasures_reappeared", "Erasures whose person has come back.", value=back)


class Metrics:
    """Collects and renders the metrics, for any thread. The monitor is not asked before the first `render`."""

    def __init__(self, monitor: Monitor) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry(auto_describe=False)
        registry.register(_Gauges(monitor))
        ProcessCollector(registry=registry)
        build = Gauge(PREFIX + "build_info", "Always 1.", ["version"], registry=registry)
        build.labels(version("lineagewatch")).set(1)
        self._latency = Histogram(
            PREFIX + "event_to_alert_latency_seconds",
            "From an event's arrival in Kafka to the publication of the alert change that it caused.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        by = ["receiver"]
        self._sent = Counter(PREFIX + "deliveries_total", "Deliveries that a receiver took.", by, registry=registry)
        self._failed = Counter(PREFIX + "delivery_failures_total", "Attempts that failed.", by, registry=registry)
        self._failing = Gauge(PREFIX + "delivery_failing", "1 while a delivery awaits a retry.", by, registry=registry)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def observe_latency(self, seconds: float) -> None:
        self._latency.observe(max(seconds, 0))

    def observe_delivery(self, receiver: str, succeeded: bool | None) -> None:
        """Count an attempt to deliver. None says that this process has nothing to deliver to the receiver."""
        self._sent.labels(receiver).inc(succeeded is True)
        self._failed.labels(receiver).inc(succeeded is False)
        self._failing.labels(receiver).set(succeeded is False)
