"""More silent connections than a node may open files."""

import asyncio
import resource
import socket
from contextlib import ExitStack

from quorumq.chaos.harness.processes import HOST, Node
from quorumq.chaos.real.cluster import LogTail, Stuck, until
from quorumq.chaos.real.rigged_node import Orders
from quorumq.chaos.real.stage import Stage, log_indexes, names
from quorumq.node.serve import raise_open_files_limit

NODE_LIMIT = 1024
CONNECTIONS_PER_PORT = 1100
_OWN_FILES = 500  # for the load and the proxy


def files_needed(node_count: int) -> int:
    """By the process that makes the connections."""
    return 2 * CONNECTIONS_PER_PORT * node_count + _OWN_FILES


def raise_own_limit(node_count: int) -> bool:
    """Say whether it is high enough now."""
    raise_open_files_limit()
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return limit >= files_needed(node_count)


async def exhaust(stage: Stage) -> str:
    nodes = stage.random.choice([stage.nodes, [await stage.leader_or_any()]])
    logs = {node: LogTail(node) for node in nodes}
    for node in nodes:
        Orders(open_files_max=NODE_LIMIT).give(node.data)
        node.start()
    await stage.cluster.wait_until_whole()

    with ExitStack() as held:
        for node in nodes:
            for port in node.port, node.peer_port:
                await asyncio.to_thread(_connect, node, port, held)
        for node, log in logs.items():
            await _expect_ports_to_fill(node, log)
        # A new segment and a checkpoint each need a descriptor that the strangers must have left.
        last = max(await until(lambda: log_indexes(nodes, "last"), "the crowded nodes to answer"))
        await stage.fill_segments(3)
        await until(
            lambda: min(log_indexes(nodes, "checkpoint"), default=0) > last,
            "the crowded nodes to take a checkpoint",
        )
        await stage.cluster.wait_until_whole()

    for node, log in logs.items():
        if log.shows_damage():
            raise Stuck(f"{node.name} took a lack of descriptors for damage; see its log.")
        node.kill()  # a hard limit cannot be raised again
    return f"{names(nodes)} shed strangers on both ports, took a checkpoint and stayed ready"


def _connect(node: Node, port: int, held: ExitStack) -> None:
    try:
        for _ in range(CONNECTIONS_PER_PORT):
            held.enter_context(socket.create_connection((HOST, port), timeout=10))
    except OSError as error:
        raise Stuck(f"{node.name} stopped taking connections on port {port}: {error}.") from error


async def _expect_ports_to_fill(node: Node, log: LogTail) -> None:
    await until(
        lambda: all(
            log.lines_with(f"Port {port} has no room") for port in (node.port, node.peer_port)
        ),
        f"{node.name} to shed connections on both ports",
    )
