"""Puts one node together, and runs it until it is told to stop or must."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
from dataclasses import dataclass

from quorumq.cluster import open_files, operations
from quorumq.cluster.disk.directory import DataDirectory
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.host import Host
from quorumq.cluster.peers.secret import ClusterSecret
from quorumq.node.admin.console import ConsolePages
from quorumq.node.admin.metrics import Metrics
from quorumq.node.admin.pages import AdminPages
from quorumq.node.config.settings import Settings
from quorumq.node.core.core import Core, Session
from quorumq.node.core.expiry_log import ExpiryLog
from quorumq.node.core.gate import QueueGate
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.front.access.pages import PageAccess
from quorumq.node.front.driver import Driver
from quorumq.node.front.endpoint import Endpoint
from quorumq.node.front.http.large_answers import LargeAnswers
from quorumq.node.front.http.server import HttpServer
from quorumq.node.front.sqs.service import Sqs

FINISH_S = 3.0  # for the requests that are under way at SIGTERM

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Supervisor:
    """What `quorumq up` hands to each of its nodes."""

    shared: socket.socket  # listening, for all nodes
    line: socket.socket  # takes a byte when the node is ready, and closes when `up` ends


class Node:
    def __init__(self, settings: Settings, supervisor: Supervisor | None) -> None:
        self._settings, self._supervisor = settings, supervisor
        self._tls = settings.certificate.context if settings.certificate else None
        raise_open_files_limit()
        open_files.require_enough()
        # Ports first: if one is taken, the data directory is not even created.
        self._listening = settings.listen.listen("--listen")
        self._peer_listening = settings.peer_listen.listen("--peer-listen")
        secrets = [ClusterSecret(text) for text in settings.cluster_secrets]
        directory = DataDirectory(settings.data, settings.name, secrets)
        self.queues = queues = ReplicatedQueues.in_folder(directory.group)
        metrics, gate = Metrics(settings.certificate), QueueGate(lambda: queues.state)
        self.host = Host(directory, secrets, settings.host, queues, gate, metrics.observe_event)
        self._core = Core(self.host, queues, secrets)

        driver = Driver(lambda take_answers: Session(self._core, take_answers).take)
        large_answers, access = LargeAnswers(driver.take_back), PageAccess(settings.keys)
        sqs = Sqs(settings.account, settings.public_url, driver, large_answers)
        endpoint = Endpoint(sqs, settings.keys, metrics.observe_request)
        self._server = HttpServer(driver, endpoint, large_answers, access)

        self._prepared = asyncio.Event()
        admin = AdminPages(self._core, metrics, access, self._prepared, settings.certificate)
        self._server.pages = admin.by_path | ConsolePages(self._server.serving, access).by_path

    async def run(self) -> None:
        # Requests make many short-lived objects and few cycles.
        gc.freeze()
        gc.set_threshold(20_000, 20, 100)
        loop, told_to_stop = asyncio.get_running_loop(), asyncio.Event()
        for signal_number in signal.SIGINT, signal.SIGTERM:
            loop.add_signal_handler(signal_number, told_to_stop.set)
        loop.add_signal_handler(signal.SIGHUP, self._reload)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # `serve` has held it back
        if self._supervisor:
            loop.add_reader(self._supervisor.line, os._exit, 0)

        self._server.listen(self._listening, self._tls)
        jobs = [self.host.run(self._peer_listening), self._core.keys.watch()]
        jobs += [ExpiryLog().watch(self.host, self.queues)]
        jobs += [self._settings.certificate.keep_current()] if self._settings.certificate else []
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(job) for job in (*jobs, self._announce_when_ready())]
                await told_to_stop.wait()
                await self._shut_down()
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as failures:
            await self._server.close(0.01)
            raise failures.exceptions[0] from None

    def _reload(self) -> None:
        level, outcome = logging.INFO, "There is no certificate to reload."
        if self._settings.certificate:
            try:
                self._settings.certificate.reload()
                outcome = "Reloaded the certificate."
            except CannotRun as error:
                level, outcome = logging.WARNING, f"{error} Keeping the old certificate."
        logger.log(level, "Got SIGHUP. %s Other settings need a restart.", outcome)

    async def _announce_when_ready(self) -> None:
        # In a rotation, whoever sees a node ready may restart it without the previous secret.
        while not (self.host.ready and self.host.directory.under_current_secret):
            await asyncio.sleep(0.01)
        await self._core.create_if_missing(self._settings.queues)
        self._prepared.set()
        if self._supervisor:  # until now, the other nodes served the shared port alone
            self._server.listen(self._supervisor.shared, self._tls)
            self._supervisor.line.send(b"\n")
        else:
            logger.info(
                "Ready at %s://%s.", "https" if self._tls else "http", self._settings.listen
            )

    async def _shut_down(self) -> None:
        await operations.retire(self.host)
        closing = asyncio.create_task(self._server.close(FINISH_S))
        await asyncio.sleep(0)  # so that the empty answers also tell their clients to leave
        self._core.calls.end_long_polls()
        await closing


def raise_open_files_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = open_files.LIMIT_WANTED
    soft = max(soft, wanted if hard == resource.RLIM_INFINITY else min(wanted, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
