"""`quorumq up`."""

import asyncio

import click

from quorumq.node.cli.options import NodeCommand, with_settings
from quorumq.node.config.access_keys import access_keys
from quorumq.node.config.declarations import MEMORY_LIMIT, MEMORY_LIMIT_BYTES_MIN, OF_UP, TLS_CERT
from quorumq.node.config.memory_limit import usable_memory_bytes
from quorumq.node.config.sources import Sources
from quorumq.node.up import HOST, LocalCluster


@click.command(cls=NodeCommand)
@with_settings(*OF_UP)
def up(sources: Sources) -> None:
    """Run a whole cluster on this machine, until Ctrl-C."""
    nodes, port, data = (sources[setting] for setting in OF_UP)
    keys, secret = access_keys(sources), sources.secret("cluster_secret")
    flags = ["--config", str(sources.path)] if sources.path else []
    if not sources[MEMORY_LIMIT]:  # the nodes share this machine's memory
        share = max(usable_memory_bytes() // int(nodes), MEMORY_LIMIT_BYTES_MIN)
        flags += [MEMORY_LIMIT.flag, str(share)]
    cluster = LocalCluster(int(nodes), port, data, secret, flags if keys else [*flags, "--no-auth"])
    counted = "1 node" if nodes == "1" else f"{nodes} nodes"
    endpoint = f"{'https' if sources[TLS_CERT] else 'http'}://{HOST}:{port}"

    def announce() -> None:
        signing = ' --aws-sigv4 aws:amz:us-east-1:sqs --user "$KEY_ID:$SECRET"' if keys else ""
        click.echo(
            f"quorumq is ready at {endpoint}, with {counted} and its "
            f"data in {data}. Try:\n\n"
            f"  curl{signing} {endpoint} -d Action=CreateQueue -d QueueName=jobs\n\n"
            f"The console is at {endpoint}/console. Ctrl-C stops the cluster."
        )

    asyncio.run(cluster.run(announce))
