"""/metrics, in Prometheus's text format."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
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
from quorumq.node.admin.front_figures import BOUNDS_S, FrontFigures, Histogram
from quorumq.node.config.certificate import Certificate
from quorumq.node.core.core import Core
from quorumq.node.core.memory import estimate_bytes
from quorumq.node.queues.commands import topic_label
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.topics import Topic

_NAMES_PER_TURN = 2000
_EVENTS = {
    "fsync": ("fsync_seconds", "Time to write and sync the log."),
    "checkpoint": ("checkpoint_seconds", "Time to save a checkpoint, off the loop."),
    "stall": ("loop_stall_seconds", "How late the loop ran a timer."),
}
_QUEUE_SERIES = {  # by name: the type, where to read it, and the help text
    "messages_visible": ("gauge", "backlog.available", "Messages waiting to be received."),
    "messages_in_flight": ("gauge", "backlog.in_flight", "Messages received and not yet deleted."),
    "messages_delayed": ("gauge", "backlog.delayed", "Messages in a delay or a back-off."),
    "bytes": ("gauge", "backlog.bytes", "Size of all its messages."),
    "sent_total": ("counter", "row.totals.sent", "Messages stored by a send."),
    "received_total": ("counter", "row.totals.received", "Deliveries."),
    "redelivered_total": ("counter", "row.totals.redelivered", "Deliveries after the first."),
    "deleted_total": ("counter", "row.totals.deleted", "Messages deleted by a consumer."),
    "dead_lettered_total": ("counter", "row.totals.dead_lettered", "Messages moved out as dead."),
    "expired_total": ("counter", "row.totals.expired", "Messages dropped by retention."),
}
_LIMIT_SERIES = {
    "limit_used_ratio": ("gauge", "limit_used", "Share of MaximumMessages or MaximumBytes."),
    "over_limit_total": ("counter", "row.totals.over_limit", "Topics' copies stored beyond it."),
}
_BACK_OFF_SERIES = {
    "messages_backing_off": ("gauge", "backlog.backing_off", "Delayed messages in a back-off."),
}
_KEY_SERIES = {  # by the field of `Traffic`
    "requests": ("requests", "Requests to the API through this node."),
    "errors": ("errors", "Of those, the ones that failed."),
    "bytes_in": ("request_bytes", "Size of their bodies."),
    "bytes_out": ("response_bytes", "Size of their answers' bodies."),
}
_TOPIC_SERIES = {
    "subscriptions": ("gauge", "subscription_count", "Queues that are subscribed."),
    "published_total": ("counter", "row.totals.published", "Messages, without FIFO duplicates."),
    "delivered_total": ("counter", "row.totals.delivered", "Copies given to a subscribed queue."),
    "dead_lettered_total": ("counter", "row.totals.dead_lettered", "Copies that a queue refused."),
    "undeliverable_total": ("counter", "row.totals.undeliverable", "Copies that no queue took."),
}

_Series = tuple[str, str, Callable[[Any], float], str]  # name, type, reader and help text


class Metrics:
    def __init__(self, certificate: Certificate | None, fronts: FrontFigures) -> None:
        self._certificate, self._fronts = certificate, fronts
        self._events = {event: Histogram() for event in _EVENTS}

    def observe_event(self, event: str, seconds: float) -> None:
        self._events[event].observe(seconds)

    async def render(
        self, core: Core, queues: list[Queue], topics: list[Topic], shows_keys: bool
    ) -> bytes:
        if self._fronts.refresh:
            await self._fronts.refresh()
        host, registry = core.host, CollectorRegistry()
        own = [*self._processes(), *self._timings(), *self._expiry(), *_cluster_metrics(host)]
        own += _core_metrics(core)
        if shows_keys:
            own += _key_metrics(core)
        registry.register(_Fixed(own))
        of_queues = [*_as_series(_QUEUE_SERIES), _oldest_age(host)]
        parts = await _by_name("queue", of_queues, queues)
        parts += await _by_name("topic", _as_series(_TOPIC_SERIES), topics)
        parts += await _of_controls(core, queues, topics)
        return generate_latest(registry) + "".join(parts).encode()

    def _processes(self) -> Iterator[Metric]:
        """The usual metrics of a process are the sums over the core and its fronts."""
        serving, times = self._fronts.serving, os.times()
        more = Counter({"process_cpu_seconds_total": times.children_user + times.children_system})
        for pid in serving:
            for family in ProcessCollector(pid=partial(int, pid), registry=None).collect():
                more.update({each.name: each.value for each in family.samples})
        del more["process_start_time_seconds"]
        for family in ProcessCollector(registry=None).collect():
            family.samples = [s._replace(value=s.value + more[s.name]) for s in family.samples]
            yield family
        text = "CPU time of the core's process, which can use little more than one core."
        yield CounterMetricFamily("quorumq_core_cpu_seconds", text, times.user + times.system)
        yield GaugeMetricFamily("quorumq_fronts", "Front processes that serve.", len(serving))
        text = "Fronts that died, hung or failed to start."
        yield CounterMetricFamily("quorumq_front_restarts", text, self._fronts.restarts)

    def _timings(self) -> Iterator[Metric]:
        for event, (name, text) in _EVENTS.items():
            yield _histograms(name, text, [], {(): self._events[event]})
        requests = self._fronts.requests
        by_action = {(action,): histogram for action, histogram in requests.times.items()}
        text = "Time to answer a request, with a long poll's wait."
        yield _histograms("request_seconds", text, ["action"], by_action)
        errors = CounterMetricFamily(
            "quorumq_request_errors", "Requests that failed.", labels=["action", "code"]
        )
        for labels, count in requests.errors.items():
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
    name: str, text: str, labels: list[str], histograms: Mapping[Any, Histogram]
) -> Metric:
    family = HistogramMetricFamily(f"quorumq_{name}", text, labels=labels)
    for values, histogram in histograms.items():
        bounds = [*map(str, map(float, BOUNDS_S)), "+Inf"]
        buckets = list(zip(bounds, accumulate(histogram.counts), strict=True))
        family.add_metric(values, buckets, histogram.sum)
    return family


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"quorumq_{name}", text, value)


def _core_metrics(core: Core) -> Iterator[Metric]:
    health = core.host.health
    text = "Peers whose file keys, account, region or public URL are not this node's."
    yield _gauge("settings_differing", text, len(core.access.peer_settings.differences))
    text = "Memory that the queues and messages may come to need."
    yield _gauge("state_memory_bytes", text, estimate_bytes(core.queues.state))
    text = "What this node has for them. Beyond it, sends are refused."
    yield _gauge("state_memory_max_bytes", text, health.own.state_bytes_max)
    is_refusing = bool(health.short_of_space or core.room.memory.short_members())
    yield _gauge("sends_refused", "1 while a member's disk or memory is nearly full.", is_refusing)


def _key_metrics(core: Core) -> Iterator[Metric]:
    by_key = core.traffic.since_start()
    for field, (name, text) in _KEY_SERIES.items():
        family = CounterMetricFamily(f"quorumq_key_{name}", text, labels=["key"])
        for key_id, traffic in by_key.items():
            family.add_metric([key_id], getattr(traffic, field))
        yield family


async def _of_controls(core: Core, queues: list[Queue], topics: list[Topic]) -> list[str]:
    """Only the queues that a series is about have it, which keeps a scrape of many small."""
    crowded_out = core.room.crowded_out()
    paused = "paused", "gauge", _one, "1 while it is paused."
    refused = "sends_refused", "gauge", _one, "1 while it is too large for the room that is left."
    parts = []
    for series, chosen in (
        (_as_series(_LIMIT_SERIES), [each for each in queues if each.has_limits]),
        (_as_series(_BACK_OFF_SERIES), [each for each in queues if each.backs_off]),
        ([paused], [each for each in queues if each.row.pause]),
        ([refused], [each for each in queues if each.name in crowded_out]),
    ):
        parts += await _by_name("queue", series, chosen)
    busy = [each for each in topics if topic_label(each.name) in crowded_out]
    return parts + await _by_name("topic", [refused], busy)


def _one(_: object) -> float:
    return 1


def _cluster_metrics(host: Host) -> Iterator[Metric]:
    yield _gauge("ready", "1 while /readyz answers 200.", host.ready)
    yield _gauge("damaged", "1 while the node waits to rebuild.", host.damage is not None)
    yield _gauge(
        "disk_free_bytes", "Free space for the data directory.", host.health.own.free_bytes
    )
    folders = host.directory.set_aside_folders()
    yield _gauge("set_aside_folders", "Folders of damaged or diverged files.", len(folders))
    text = "Times that all stored data has been read and verified."
    yield CounterMetricFamily("quorumq_scrub_passes", text, host.scrub.passes)
    text = "Sums that did not add up, though the data was sound."
    yield CounterMetricFamily("quorumq_false_alarms", text, host.alarms.false_count)
    replica = host.replica
    roles = GaugeMetricFamily("quorumq_role", "1 for this node's role.", labels=["role"])
    for role in "leader", "follower", "candidate":
        roles.add_metric([role], role == (replica.engine.role if replica else "follower"))
    yield roles
    if replica is None:
        return
    engine = replica.engine
    yield _gauge("members", "Members with a vote.", len(engine.voters))
    linked = engine.voters & {replica.id, *replica.peers}
    yield _gauge("members_connected", "Of those, this node and the ones it reaches.", len(linked))
    yield CounterMetricFamily("quorumq_elections", "Elections so far: the Raft term.", engine.term)
    text = "Peers whose state differed from this node's when last compared."
    yield _gauge("replicas_differing", text, len(replica.audit.differs_from))
    lag = GaugeMetricFamily(
        "quorumq_follower_lag_entries", "On the leader: log entries behind.", labels=["follower"]
    )
    known = replica.follower_lags()
    if engine.leads:
        for member in engine.members:
            if member.id != replica.id:
                lag.add_metric([member.name], known.get(member.name, engine.committed))
    yield lag


def _as_series(table: Mapping[str, tuple[str, str, str]]) -> list[_Series]:
    return [(name, kind, attrgetter(path), text) for name, (kind, path, text) in table.items()]


def _oldest_age(host: Host) -> _Series:
    text = "Age of the oldest message, not counting outages."
    return "oldest_message_age_seconds", "gauge", partial(oldest_age_s, host), text


async def _by_name(
    label: str, series: Sequence[_Series], named: Sequence[Queue | Topic]
) -> list[str]:
    """Written directly and in slices: the library would stall the loop on 10,000 queues."""
    lines = []
    for short_name, kind, read, text in series:
        name = f"quorumq_{label}_{short_name}"
        lines.append(f"# HELP {name} {text}\n# TYPE {name} {kind}\n")
        for start in range(0, len(named), _NAMES_PER_TURN):
            part = named[start : start + _NAMES_PER_TURN]
            # Such a name has no character that a label would need escaped.
            lines.append("".join([f'{name}{{{label}="{it.name}"}} {read(it)}\n' for it in part]))
            await asyncio.sleep(0)
    return lines
