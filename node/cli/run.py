"""`quorumq serve` and `quorumq up`."""

import asyncio
import logging
import socket
from pathlib import Path

import click

from quorumq.cluster.address import Address
from quorumq.cluster.errors import CannotRun
from quorumq.node import settings
from quorumq.node.cli.options import Parsed, config_of, config_option, matching, setting
from quorumq.node.sqs.names import Account
from quorumq.node.up import HOST, LocalCluster

_ADDRESS = Parsed("HOST:PORT", Address.parse)
_DIRECTORY = Parsed("DIR", lambda text: Path(text).expanduser())


@click.command()
@config_option
@setting(
    "--name",
    required=True,
    type=matching("NAME", settings.NODE_NAME, "a name of letters, digits and _.-"),
    help="This node's name in --cluster.",
)
@setting("--data", required=True, type=_DIRECTORY, help="Where this node keeps its data.")
@setting(
    "--cluster",
    required=True,
    type=Parsed("NAME=HOST:PORT,...", settings.parse_cluster),
    help="The peer address of every node, this one included.",
)
@setting("--listen", default="127.0.0.1:9324", type=_ADDRESS, help="Where clients connect.")
@setting("--peer-listen", type=_ADDRESS, help="Where peers connect.  [default: as in --cluster]")
@setting("--no-auth", is_flag=True, help="Take any credentials, from this machine only.")
@setting(
    "--public-url",
    type=matching("URL", r"https?://[A-Za-z0-9._:\[\]-]+/?", "like https://queues.example.com"),
    help="The start of queue URLs.  [default: the request's host]",
)
@setting(
    "--account-id",
    default="000000000000",
    type=matching("DIGITS", "[0-9]{12}", "12 digits (in a config file, put them in quotes)"),
    help="The account in queue URLs and ARNs.",
)
@setting(
    "--region",
    default="us-east-1",
    type=matching("REGION", "[a-z0-9-]{1,40}", "a region such as us-east-1"),
    help="The region in ARNs.",
)
@setting(
    "--checkpoint-bytes",
    default=32 << 20,
    type=click.IntRange(64 << 10, 1 << 30),
    help="How much log leads to a checkpoint.",
)
@click.option("--supervisor", type=int, nargs=2, hidden=True)
@click.pass_context
def serve(
    context: click.Context,
    config: Path | None,
    name: str,
    data: Path,
    cluster: dict[str, Address],
    listen: Address,
    peer_listen: Address | None,
    no_auth: bool,
    public_url: str | None,
    account_id: str,
    region: str,
    checkpoint_bytes: int,
    supervisor: tuple[int, int] | None,
) -> None:
    """Run one node of a cluster.

    Secrets come from the config file or from QUORUMQ_CLUSTER_SECRET, QUORUMQ_ACCESS_KEY_ID and
    QUORUMQ_SECRET_ACCESS_KEY.
    """
    import uvloop

    from quorumq.node import serve as node

    if name not in cluster:
        raise CannotRun(f"--name is {name!r}, but --cluster lists only {', '.join(cluster)}.")
    keys = settings.access_keys(config_of(context))
    settings.check_exposure(keys, no_auth, listen, public_url)
    checked = settings.Settings(
        name,
        data,
        listen,
        peer_listen or cluster[name],
        cluster,
        public_url and public_url.rstrip("/"),
        Account(account_id, region),
        checkpoint_bytes,
        settings.cluster_secret(config_of(context)),
        keys,
    )
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s {name} %(levelname)s %(message)s")
    sockets = [socket.socket(fileno=descriptor) for descriptor in supervisor or ()]
    uvloop.run(node.serve(checked, node.Supervisor(*sockets) if sockets else None))


@click.command()
@config_option
@setting("--nodes", default="3", type=click.Choice(["1", "3", "5"]), help="How many nodes to run.")
@setting(
    "--port",
    default=9324,
    type=click.IntRange(1, 65435),
    help="All nodes share it. The next 100 are theirs too.",
)
@setting("--data", default="quorumq-data", type=_DIRECTORY, help="Kept between runs.")
@click.pass_context
def up(context: click.Context, config: Path | None, nodes: str, port: int, data: Path) -> None:
    """Run a whole cluster on this machine, until Ctrl-C."""
    keys = settings.access_keys(config_of(context))
    secret = settings.secret("cluster_secret", config_of(context))
    flags = ["--config", str(config)] if config else []
    cluster = LocalCluster(int(nodes), port, data, secret, flags if keys else [*flags, "--no-auth"])
    endpoint = f"http://{HOST}:{port}"

    def announce() -> None:
        signing = ' --aws-sigv4 aws:amz:us-east-1:sqs --user "$KEY_ID:$SECRET"' if keys else ""
        click.echo(
            f"quorumq is ready at {endpoint}, with {nodes} node{'s' * (nodes != '1')} and its "
            f"data in {data}. Try:\n\n"
            f"  curl{signing} {endpoint} -d Action=CreateQueue -d QueueName=jobs\n\n"
            "Ctrl-C stops it."
        )

    asyncio.run(cluster.run(announce))
