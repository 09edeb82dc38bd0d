"""More silent connections than a node may open files."""

import asyncio
import resource
import socket
from contextlib import ExitStack

from quorumq.chaos.harness.processes import HOST, NodeProcess
from quorumq.chaos.real.cluster import RiggedCluster, names
from quorumq.chaos.real.probes import LogTail, Stuck, last_index, until, until_past
from quorumq.chaos.real.rigged_node import Orders
from quorumq.cluster import open_files

NODE_LIMIT = 1024
CONNECTIONS_PER_PORT = 1100
_OWN_FILES = 500  # for the load and the proxy


def prepare(node_count: int) -> str:
    """Raise the limit of this process, which makes the connections. Return any obstacle."""
    open_files.raise_limit()
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = 2 * CONNECTIONS_PER_PORT * node_count + _OWN_FILES
    return "" if limit >= needed else f"it needs `ulimit -Hn` to be {needed} or more"


async def exhaust(cluster: RiggedCluster) -> str:
    nodes = cluster.random.choice([cluster.nodes, [await cluster.leader_or_any()]])
    logs = {node: LogTail(node) for node in nodes}
    for node in nodes:
        Orders(open_files_max=NODE_LIMIT).give(node)
        node.start()
    await cluster.wait_until_whole()

    with ExitStack() as held:
        for node in nodes:
            for port in node.port, node.peer_port:
                await asyncio.to_thread(_connect, node, port, held)
        for node, log in logs.items():
            await _expect_ports_to_fill(node, log)
        # A new segment and a checkpoint each need a descriptor, so some must still be free.
        last = await last_index(nodes, "the crowded nodes")
        await cluster.fill_segments(3)
        await until_past(last, nodes, "checkpoint", "the crowded nodes to take a checkpoint")
        await cluster.wait_until_whole()

    for node, log in logs.items():
        if log.shows_damage():
            raise Stuck(f"{node.name} took a lack of descriptors for damage; see its log.")
        node.kill()  # a hard limit cannot be raised again
    return f"{names(nodes)} shed strangers on both ports, took a checkpoint and stayed ready"


def _connect(node: NodeProcess, port: int, held: ExitStack) -> None:
    try:
        for _ in range(CONNECTIONS_PER_PORT):
            held.enter_context(socket.create_connection((HOST, port), timeout=10))
    except OSError as error:
        raise Stuck(f"{node.name} stopped taking connections on port {port}: {error}.") from error


async def _expect_ports_to_fill(node: NodeProcess, log: LogTail) -> None:
    lines = [f"Port {port} has no room" for port in (node.port, node.peer_port)]
    what = f"{node.name} to shed connections on both ports"
    await until(lambda: all(map(log.lines_with, lines)), what)
