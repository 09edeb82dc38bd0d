"""Puts one node together, and runs it until it is told to stop or must."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from quorumq.cluster import open_files, operations
from quorumq.cluster.disk.directory import DataDirectory
from quorumq.cluster.host import Host
from quorumq.cluster.peers.secret import ClusterSecret
from quorumq.node import allocator
from quorumq.node.admin.contents import PageContents
from quorumq.node.admin.front_figures import FrontFigures
from quorumq.node.admin.metrics import Metrics
from quorumq.node.config.settings import Settings
from quorumq.node.config.sources import Sources
from quorumq.node.core.core import Core
from quorumq.node.core.gate import QueueGate
from quorumq.node.core.logs import refusal_log
from quorumq.node.core.logs.loss_log import EXPIRY, NO_TAKER, LossLog
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.core.room import Room
from quorumq.node.core.session import Session
from quorumq.node.definitions.declared import DeclaredInConfig
from quorumq.node.front.http.shared_counts import SharedCounts
from quorumq.node.processes.pool import FrontPool
from quorumq.node.reloading import Reloader
from quorumq.node.serve_front import Front, collect_garbage_rarely

FINISH_S = 3.0  # for the requests that are under way at SIGTERM

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Supervisor:
    """What `quorumq up` hands to each of its nodes."""

    line: socket.socket  # takes a byte when the node is ready, and closes when `up` ends
    shared: list[socket.socket]  # listening, for all nodes


class Node:
    def __init__(
        self,
        settings: Settings,
        sources: Sources | None = None,
        supervisor: Supervisor | None = None,
        on_ready: Callable[[], None] | None = None,
    ) -> None:
        """With no `sources` to reload, SIGHUP stops it."""
        self._settings, self._supervisor, self._on_ready = settings, supervisor, on_ready
        allocator.share_one_heap()
        open_files.raise_limit()
        open_files.require_enough()
        # Ports first: if one is taken, the data directory is not even created.
        self._listening = settings.listen.listen_for_clients("--listen")
        self._peer_listening = settings.peer_listen.listen("--peer-listen")
        secrets = [ClusterSecret(text) for text in settings.cluster_secrets]
        directory = DataDirectory(settings.data, settings.name, secrets)
        self.queues = queues = ReplicatedQueues.in_folder(directory.group)
        self._figures = figures = FrontFigures()
        room = Room(lambda: queues.state, lambda: self.host.health)
        metrics = Metrics(settings.certificate, figures)
        gate = QueueGate(lambda: queues.state, room)
        self.host: Host = Host(
            directory, secrets, settings.host, queues, gate, metrics.observe_event
        )
        self._core = Core(self.host, queues, secrets, room, figures.requests.key_usage)
        self._core.access.configure(settings.keys, settings.shared)
        self._declared = DeclaredInConfig(
            self._core, settings.declared, settings.front.account, settings.url
        )
        self._reloader = sources and Reloader(sources, settings, self._core, self._declared)
        self._pages = PageContents(self._core, settings, metrics, figures)

        new_session = partial(Session, self._core, self._pages.make)
        self._fronts: FrontPool | Front
        if settings.fronts:
            self._fronts = FrontPool(settings, self._listening, new_session, figures)
        else:
            tls = settings.certificate.served.context if settings.certificate else None
            self._fronts = Front(
                settings.front,
                lambda take: new_session(take).take,
                figures.requests,
                SharedCounts(),
                tls,
            )

    async def run(self) -> None:
        collect_garbage_rarely()
        loop, told_to_stop = asyncio.get_running_loop(), asyncio.Event()
        for signal_number in signal.SIGINT, signal.SIGTERM:
            loop.add_signal_handler(signal_number, told_to_stop.set)
        loop.add_signal_handler(
            signal.SIGHUP, self._reloader.reload if self._reloader else told_to_stop.set
        )
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # `serve` has held it back
        if self._supervisor:
            loop.add_reader(self._supervisor.line, os._exit, 0)

        jobs = [self.host.run(self._peer_listening), self._core.sealing.watch()]
        access, key_usage = self._core.access, self._figures.requests.key_usage
        jobs += [access.watch(self._figures.refresh), access.note_uses(key_usage)]
        jobs += [LossLog(loss).watch(self.host, self.queues) for loss in (EXPIRY, NO_TAKER)]
        jobs += [refusal_log.watch(key_usage), self._core.room.memory.watch(self._core.pass_time)]
        jobs += [crowding.watch() for crowding in self._core.room.crowdings]
        jobs += [self._core.traffic.watch(), allocator.keep_trimming()]
        if isinstance(self._fronts, FrontPool):
            jobs += [self._fronts.run()]
        else:
            self._fronts.listen(self._listening)
        if self._settings.certificate:
            jobs.append(self._settings.certificate.keep_current())
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(job) for job in (*jobs, self._announce_when_ready())]
                await told_to_stop.wait()
                await self._shut_down()
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as failures:
            await self._fronts.close(0.01)
            raise failures.exceptions[0] from None

    async def _announce_when_ready(self) -> None:
        # In a rotation, whoever sees a node ready may restart it without the previous secret.
        while not (self.host.ready and self.host.directory.under_current_secret):
            await asyncio.sleep(0.01)
        await self._declared.create_missing()
        while self._settings.fronts and not self._figures.serving:
            await asyncio.sleep(0.01)
        self._pages.is_prepared = True
        if self._supervisor:  # until now, the other nodes served the shared port alone
            assert isinstance(self._fronts, Front)
            self._fronts.listen(self._supervisor.shared)
            self._supervisor.line.send(b"\n")
        elif self._on_ready:
            self._on_ready()
        else:
            logger.info(
                "Ready at %s://%s.",
                "https" if self._settings.certificate else "http",
                self._settings.listen,
            )
        await self._declared.watch()

    async def _shut_down(self) -> None:
        await operations.retire(self.host)
        # In this order, the empty answers to long polls also tell their clients to leave.
        closing = self._fronts.close(FINISH_S)
        self._core.calls.end_long_polls()
        await closing
