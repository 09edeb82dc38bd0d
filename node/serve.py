"""Puts one node together, and runs it until it is told to stop or must."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
from dataclasses import dataclass

from quorumq.cluster.directory import DataDirectory
from quorumq.cluster.host import TICK_S, Host
from quorumq.cluster.secret import ClusterSecret
from quorumq.node.admin import AdminPages
from quorumq.node.broker import Broker
from quorumq.node.gate import QueueGate
from quorumq.node.http_server import CONNECTIONS_MAX, HttpServer
from quorumq.node.replicated import ReplicatedQueues
from quorumq.node.settings import Settings
from quorumq.node.sqs.caller import Site
from quorumq.node.sqs.endpoint import Endpoint

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Supervisor:
    """What `quorumq up` hands to each of its nodes."""

    shared: socket.socket  # listening, for all nodes
    line: socket.socket  # takes a byte when the node is ready, and closes when `up` ends


async def serve(settings: Settings, supervisor: Supervisor | None) -> None:
    # Ports first: if one is taken, the data directory is not even created.
    listening = settings.listen.listen("--listen")
    peer_listening = settings.peer_listen.listen("--peer-listen")
    secret = ClusterSecret(settings.cluster_secret)
    directory = DataDirectory(settings.data, settings.name, secret)
    queues = ReplicatedQueues(directory.group)
    gate = QueueGate(lambda: queues.state)
    host = Host(directory, settings.cluster, secret, queues, gate, settings.checkpoint_bytes)
    broker = Broker(host, queues, secret.derive("key wrapping"))
    server = HttpServer(
        Endpoint(Site(broker, settings.account, settings.public_url, settings.keys)),
        AdminPages(host, settings.cluster, settings.keys),
        _raise_open_files_limit(),
    )
    # Requests make many short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)

    loop = asyncio.get_running_loop()
    running = asyncio.create_task(host.run(peer_listening))
    for signal_number in signal.SIGINT, signal.SIGTERM:
        loop.add_signal_handler(signal_number, running.cancel)
    if supervisor:
        loop.add_reader(supervisor.line, os._exit, 0)
    try:
        await server.listen(listening)
        while not (host.ready or running.done()):
            await asyncio.sleep(TICK_S)
        if supervisor and host.ready:  # until now, the other nodes served the shared port alone
            await server.listen(supervisor.shared)
            supervisor.line.send(b"\n")
        elif host.ready:
            logger.info("Ready at http://%s.", settings.listen)
        await asyncio.wait([running])
    finally:
        await server.close()
    if not running.cancelled():
        running.result()


def _raise_open_files_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * CONNECTIONS_MAX
    soft = max(soft, wanted if hard == resource.RLIM_INFINITY else min(wanted, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return soft
