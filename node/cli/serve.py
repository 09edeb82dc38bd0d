"""`quorumq serve`."""

import signal
import socket

import click
import uvloop

from quorumq.cluster.errors import CannotRun
from quorumq.node.admin import logs
from quorumq.node.cli.options import NodeCommand, with_settings
from quorumq.node.config.declarations import OF_SERVE
from quorumq.node.config.settings import load_settings
from quorumq.node.config.sources import Sources
from quorumq.node.serve import Node, Supervisor


@click.command(cls=NodeCommand)
@with_settings(*OF_SERVE)
@click.option("--supervisor", type=int, multiple=True, hidden=True)
def serve(sources: Sources, supervisor: tuple[int, ...]) -> None:
    """Run one node of a cluster.

    Secrets come from the config file or from QUORUMQ_CLUSTER_SECRET, QUORUMQ_ACCESS_KEY_ID and
    QUORUMQ_SECRET_ACCESS_KEY. On SIGHUP it reads the file again.
    """
    # Loading the data can take long. A SIGHUP meanwhile waits until the node can handle it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    settings = load_settings(sources)
    logs.configure(settings.name, settings.logs_json)
    sockets = [socket.socket(fileno=descriptor) for descriptor in supervisor]

    async def run() -> None:
        await Node(
            settings, sources, Supervisor(sockets[0], sockets[1:]) if sockets else None
        ).run()

    try:
        uvloop.run(run())
    except OSError as error:
        raise CannotRun(f"Stopped, as nothing more can be made safe: {error}.") from error
