"""`quorumq serve`, `up` and `config check`."""

import asyncio
import os
import signal
import socket
from pathlib import Path
from typing import Any

import click
import uvloop

from quorumq.cluster.errors import CannotRun
from quorumq.cluster.host import HostSettings
from quorumq.node.admin import logs
from quorumq.node.cli.options import (
    ADDRESS,
    NAME,
    PATH,
    Parsed,
    config_of,
    config_option,
    matching,
    setting,
)
from quorumq.node.config import declared_queues, settings
from quorumq.node.config.certificate import Certificate
from quorumq.node.front.sqs.names import Account
from quorumq.node.serve import Node, Supervisor
from quorumq.node.up import HOST, LocalCluster


def _seconds(given: str | float) -> float:
    if not 0 <= float(given) <= 3600:
        raise ValueError(f"{given} is not from 0 to 3600")
    return float(given)


@click.command()
@config_option
@setting("--name", required=True, type=NAME, help="This node's name in --cluster.")
@setting("--data", required=True, type=PATH, help="Where this node keeps its data.")
@setting(
    "--cluster",
    required=True,
    type=Parsed("NAME=HOST:PORT,...", settings.parse_cluster),
    help="The peer address of every node, this one included.",
)
@setting("--listen", default="127.0.0.1:9324", type=ADDRESS, help="Where clients connect.")
@setting("--peer-listen", type=ADDRESS, help="Where peers connect.  [default: as in --cluster]")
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
@setting(
    "--disk-reserve-bytes",
    default=256 << 20,
    type=click.IntRange(0),
    help="With less free space than this, sends are refused.",
)
@setting(
    "--founding-wait",
    default=3.0,
    type=Parsed("SECONDS", _seconds),
    help="Seconds that an empty node listens for an existing cluster before it founds one.",
)
@setting("--tls-cert", type=PATH, help="Serve HTTPS with this PEM chain. Reloaded when it changes.")
@setting("--tls-key", type=PATH, help="The key of --tls-cert.")
@setting("--log-format", default="text", type=click.Choice(["text", "json"]))
@click.option("--supervisor", type=int, nargs=2, hidden=True)
@click.pass_context
def serve(context: click.Context, /, **given: Any) -> None:
    """Run one node of a cluster.

    Secrets come from the config file or from QUORUMQ_CLUSTER_SECRET, QUORUMQ_ACCESS_KEY_ID and
    QUORUMQ_SECRET_ACCESS_KEY.
    """
    # Loading the data can take long. A SIGHUP meanwhile waits until the node can handle it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    checked = _settings_of(context)
    logs.configure(checked.name, as_json=given["log_format"] == "json")
    sockets = [socket.socket(fileno=descriptor) for descriptor in given["supervisor"] or ()]

    async def run() -> None:
        await Node(checked, Supervisor(*sockets) if sockets else None).run()

    try:
        uvloop.run(run())
    except OSError as error:
        raise CannotRun(f"Stopped, as nothing more can be made safe: {error}.") from error


@click.group()
def config() -> None:
    """Work with config files."""


@config.command()
@click.argument("file", envvar="QUORUMQ_CONFIG")
def check(file: str) -> None:
    """Check a node's config FILE, with any QUORUMQ_ variables, as `serve` would."""
    try:
        checked = _settings_of(serve.make_context("serve", ["--config", file]))
    except click.BadParameter as error:
        problem = (
            "is missing" if isinstance(error, click.MissingParameter) else error.message.rstrip(".")
        )
        raise CannotRun(f"In {file}, {error.param and error.param.name}: {problem}.") from error
    click.echo(
        f"{file} is sound: node {checked.name} of {len(checked.host.listed)}, "
        f"{'HTTPS' if checked.certificate else 'HTTP'} on {checked.listen}, "
        f"{len(checked.keys)} access keys, {len(checked.queues)} declared queues."
    )


def _settings_of(context: click.Context) -> settings.Settings:
    given, file = context.params, config_of(context)
    name, cluster, public_url = given["name"], given["cluster"], given["public_url"]
    if name not in cluster:
        raise CannotRun(f"--name is {name!r}, but --cluster lists only {', '.join(cluster)}.")
    if bool(given["tls_cert"]) != bool(given["tls_key"]):
        raise CannotRun("HTTPS needs both --tls-cert and --tls-key.")
    keys = settings.access_keys(file)
    settings.check_exposure(keys, given["no_auth"], given["listen"], public_url)
    account = Account(given["account_id"], given["region"])
    return settings.Settings(
        name,
        given["data"],
        given["listen"],
        given["peer_listen"] or cluster[name],
        HostSettings(
            cluster, given["checkpoint_bytes"], given["disk_reserve_bytes"], given["founding_wait"]
        ),
        public_url and public_url.rstrip("/"),
        Certificate(given["tls_cert"], given["tls_key"]) if given["tls_cert"] else None,
        account,
        settings.cluster_secrets(file),
        keys,
        declared_queues.parse(file.get("queues", {}), account),
    )


@click.command()
@config_option
@setting("--nodes", default="3", type=click.Choice(["1", "3", "5"]), help="How many nodes to run.")
@setting(
    "--port",
    default=9324,
    type=click.IntRange(1, 65435),
    help="All nodes share it. The next 100 are theirs too.",
)
@setting("--data", default="quorumq-data", type=PATH, help="Kept between runs.")
@click.pass_context
def up(context: click.Context, config: Path | None, nodes: str, port: int, data: Path) -> None:
    """Run a whole cluster on this machine, until Ctrl-C."""
    keys = settings.access_keys(config_of(context))
    secret = settings.secret("cluster_secret", config_of(context))
    flags = ["--config", str(config)] if config else []
    cluster = LocalCluster(int(nodes), port, data, secret, flags if keys else [*flags, "--no-auth"])
    secure = "tls_cert" in config_of(context) or os.environ.get("QUORUMQ_TLS_CERT")
    endpoint = f"{'https' if secure else 'http'}://{HOST}:{port}"

    def announce() -> None:
        signing = ' --aws-sigv4 aws:amz:us-east-1:sqs --user "$KEY_ID:$SECRET"' if keys else ""
        click.echo(
            f"quorumq is ready at {endpoint}, with {nodes} node{'s' * (nodes != '1')} and its "
            f"data in {data}. Try:\n\n"
            f"  curl{signing} {endpoint} -d Action=CreateQueue -d QueueName=jobs\n\n"
            f"The console is at {endpoint}/console. Ctrl-C stops the cluster."
        )

    asyncio.run(cluster.run(announce))
