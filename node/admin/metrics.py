"""/metrics, in Prometheus's text format."""

import asyncio
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from operator import attrgetter
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from quorumq.cluster.host import Host
from quorumq.node.config.certificate import Certificate
from quorumq.node.queues.queue import Queue

_BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25)
_QUEUES_PER_TURN = 2000
_EVENTS = {
    "fsync": ("fsync_seconds", "Time to write and sync the log."),
    "checkpoint": ("checkpoint_seconds", "Time to save a checkpoint, off the loop."),
    "stall": ("loop_stall_seconds", "How late the loop ran a timer."),
}
_QUEUE_SERIES = {  # by name: the type, where to read it, and the help text
    "messages_visible": ("gauge", "backlog.available", "Messages waiting to be received."),
    "messages_in_flight": ("gauge", "backlog.in_flight", "Messages received and not yet deleted."),
    "messages_delayed": ("gauge", "backlog.delayed", "Messages whose delay has not ended."),
    "sent_total": ("counter", "row.totals.sent", "Messages stored by a send."),
    "received_total": ("counter", "row.totals.received", "Deliveries."),
    "redelivered_total": ("counter", "row.totals.redelivered", "Deliveries after the first."),
    "deleted_total": ("counter", "row.totals.deleted", "Messages deleted by a consumer."),
    "dead_lettered_total": ("counter", "row.totals.dead_lettered", "Messages moved out as dead."),
    "expired_total": ("counter", "row.totals.expired", "Messages dropped by retention."),
}


class _Histogram:
    """The library's own takes a lock and three times as long, on every request."""

    def __init__(self) -> None:
        self.counts, self.sum = [0] * (len(_BOUNDS_S) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(_BOUNDS_S, seconds)] += 1
        self.sum += seconds


class Metrics:
    def __init__(self, certificate: Certificate | None) -> None:
        self._certificate = certificate
        self._events = {event: _Histogram() for event in _EVENTS}
        self._requests: defaultdict[str, _Histogram] = defaultdict(_Histogram)
        self._errors: Counter[tuple[str, str]] = Counter()

    def observe_event(self, event: str, seconds: float) -> None:
        self._events[event].observe(seconds)

    def observe_request(self, action: str, error_code: str, seconds: float) -> None:
        self._requests[action].observe(seconds)
        if error_code:
            self._errors[action, error_code] += 1

    async def render(self, host: Host, queues: list[Queue]) -> bytes:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Fixed([*self._timings(), *self._expiry(), *_cluster_metrics(host)]))
        return generate_latest(registry) + await _queue_metrics(host, queues)

    def _timings(self) -> Iterator[Metric]:
        for event, (name, text) in _EVENTS.items():
            yield _histograms(name, text, [], {(): self._events[event]})
        by_action = {(action,): histogram for action, histogram in self._requests.items()}
        text = "Time to answer a request, with a long poll's wait."
        yield _histograms("request_seconds", text, ["action"], by_action)
        errors = CounterMetricFamily(
            "quorumq_request_errors", "Requests that failed.", labels=["action", "code"]
        )
        for labels, count in self._errors.items():
            errors.add_metric(labels, count)
        yield errors

    def _expiry(self) -> Iterator[Metric]:
        if self._certificate and (expiry := self._certificate.expiry):
            yield GaugeMetricFamily(
                "quorumq_certificate_expiry_timestamp_seconds",
                "When the first certificate of the served chain expires.",
                expiry.at.timestamp(),
            )
            yield GaugeMetricFamily(
                "quorumq_certificate_expiring",
                "1 while a certificate of the served chain is due for renewal.",
                bool(expiry.warning()),
            )


class _Fixed:
    def __init__(self, metrics: list[Metric]) -> None:
        self.collect = lambda: metrics


def oldest_age_s(host: Host, queue: Queue) -> float:
    born_ms = queue.backlog.oldest_born_ms()
    reading = host.replica.clock.read() if host.replica else None
    return 0 if born_ms is None or reading is None else max(reading.uptime_ms - born_ms, 0) / 1000


def _histograms(
    name: str, text: str, labels: list[str], histograms: Mapping[Any, _Histogram]
) -> Metric:
    family = HistogramMetricFamily(f"quorumq_{name}", text, labels=labels)
    for values, histogram in histograms.items():
        bounds = [*map(str, map(float, _BOUNDS_S)), "+Inf"]
        buckets = list(zip(bounds, accumulate(histogram.counts), strict=True))
        family.add_metric(values, buckets, histogram.sum)
    return family


def _cluster_metrics(host: Host) -> Iterator[Metric]:
    def gauge(name: str, text: str, value: float) -> Metric:
        return GaugeMetricFamily(f"quorumq_{name}", text, value)

    yield gauge("ready", "1 while /readyz answers 200.", host.ready)
    yield gauge("damaged", "1 while the node waits to rebuild.", host.damage is not None)
    yield gauge("disk_free_bytes", "Free space for the data directory.", host.health.own.free_bytes)
    yield gauge(
        "sends_refused", "1 while a member's disk is nearly full.", bool(host.health.short_of_space)
    )
    folders = host.directory.set_aside_folders()
    yield gauge("set_aside_folders", "Folders of damaged or diverged files.", len(folders))
    text = "Times that all stored data has been read and verified."
    yield CounterMetricFamily("quorumq_scrub_passes", text, host.scrub.passes)
    replica = host.replica
    roles = GaugeMetricFamily("quorumq_role", "1 for this node's role.", labels=["role"])
    for role in "leader", "follower", "candidate":
        roles.add_metric([role], role == (replica.engine.role if replica else "follower"))
    yield roles
    if replica is None:
        return
    engine = replica.engine
    yield gauge("members", "Members with a vote.", len(engine.voters))
    linked = engine.voters & {replica.id, *replica.peers}
    yield gauge("members_connected", "Of those, this node and the ones it reaches.", len(linked))
    yield CounterMetricFamily("quorumq_elections", "Elections so far: the Raft term.", engine.term)
    text = "Peers whose state differed from this node's when last compared."
    yield gauge("replicas_differing", text, len(replica.audit.differs_from))
    lag = GaugeMetricFamily(
        "quorumq_follower_lag_entries", "On the leader: log entries behind.", labels=["follower"]
    )
    known = replica.follower_lags()
    for member in engine.members if engine.leads else ():
        if member.id != replica.id:
            lag.add_metric([member.name], known.get(member.name, engine.committed))
    yield lag


async def _queue_metrics(host: Host, queues: list[Queue]) -> bytes:
    """Written directly and in slices: the library would stall the loop on 10,000 queues."""
    series: list[tuple[str, str, Callable[[Queue], float], str]] = [
        (name, kind, attrgetter(path), text) for name, (kind, path, text) in _QUEUE_SERIES.items()
    ]
    text = "Age of the oldest message, not counting outages."
    series.append(("oldest_message_age_seconds", "gauge", lambda q: oldest_age_s(host, q), text))
    lines = []
    for short_name, kind, read, text in series:
        name = f"quorumq_queue_{short_name}"
        lines.append(f"# HELP {name} {text}\n# TYPE {name} {kind}\n")
        for start in range(0, len(queues), _QUEUES_PER_TURN):
            part = queues[start : start + _QUEUES_PER_TURN]
            # A queue's name has no character that a label would need escaped.
            lines.append("".join([f'{name}{{queue="{q.name}"}} {read(q)}\n' for q in part]))
            await asyncio.sleep(0)
    return "".join(lines).encode()
