"""The `quorumq-bench` command. Every result is a line of JSON."""

import contextlib
import gc
import itertools
import json
import os
import signal
import subprocess
import uuid
from pathlib import Path
from typing import Any

import click
import uvloop

from quorumq.chaos.bench import client_speed, compare, migration, report, rows, systems
from quorumq.chaos.bench.command_speed import CommandSpeed
from quorumq.chaos.bench.drivers.driver import SEQ_DIGITS, Refused
from quorumq.chaos.bench.drivers.sns import PUBLISH_BYTES_MAX
from quorumq.chaos.bench.growth.scenarios import SCENARIOS
from quorumq.chaos.bench.run import Figures
from quorumq.client import BlockingClient
from quorumq.client.cli.options import COMMAND_SETTINGS
from quorumq.client.cli.remote import PATIENCE_S, make_endpoint_option
from quorumq.client.errors import QuorumqError
from quorumq.client.transport import Credentials
from quorumq.cluster import open_files
from quorumq.node.config.declarations import FRONTS_MAX

_OPTIONAL_PACKAGES = {"boto3": "boto3", "nats": "nats-py"}  # by the module that each gives
_POSITIVE = click.FloatRange(0, min_open=True)
_SYSTEM = click.Choice(["quorumq", *systems.PEERS])
_seconds_option = click.option(
    "--seconds", default=8.0, type=_POSITIVE, help="The measured window."
)
_endpoint_option = make_endpoint_option(
    help="Any SQS endpoints.  [default: three nodes of its own, with data in this directory]"
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        open_files.raise_limit()
        gc.freeze()  # or a collection that walks every module would show as a server's delay
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its nodes end too
        try:
            return super().invoke(ctx)
        except (Refused, QuorumqError, subprocess.CalledProcessError) as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            if (package := _OPTIONAL_PACKAGES.get(error.name or "")) is None:
                raise
            raise click.ClickException(f"This needs {package}: pip install {package}") from error


@click.group(cls=_Commands, context_settings=COMMAND_SETTINGS)
def main() -> None:
    """Measure quorumq, or any SQS endpoint. Exits with 1 if a message is lost or altered."""


@main.command()
@click.argument("workload", type=click.Choice(["batch", "single", "latency", *systems.SIGNALS]))
@_endpoint_option
@_seconds_option
@click.option(
    "--conns", default=64, type=click.IntRange(1), help="Producers, and as many consumers."
)
@click.option(
    "--size", default=1024, type=click.IntRange(SEQ_DIGITS, 1 << 20), help="Bytes a body."
)
@click.option("--rate", default=200.0, type=_POSITIVE, help="Sends a second, except at full speed.")
@click.option(
    "--groups", default=0, type=click.IntRange(0), help="Use a FIFO queue with this many."
)
@click.option("--sign", is_flag=True, help="Implied by --endpoint if an access key is set.")
@click.option("--system", "name", default="quorumq", type=_SYSTEM, help="What to start.")
@click.option(
    "--pollers", type=click.IntRange(1), help="Consumers, if paced.  [default: 4; 1 in a failover]"
)
@click.option(
    "--slow-disk-ms", default=0.0, type=click.FloatRange(0), help="Added to every sync. Needs cc."
)
@click.option(
    "--link-delay-ms", default=0.0, type=click.FloatRange(0), help="Between nodes, each way."
)
@click.option("--https", is_flag=True, help="Serve TLS, and send signed requests as boto3 does.")
@click.option("--protocol", default="json", type=click.Choice(["json", "query"]))
@click.option("--attributes", default=0, type=click.IntRange(0, 10), help="On each message.")
@click.option(
    "--queues", default=1, type=click.IntRange(1), help="Each gets at least one consumer."
)
@click.option(
    "--fanout",
    type=click.Choice(["raw", "envelope"]),
    help="Publish to a topic that all --queues subscribe to. Each copy counts as a message.",
)
@click.option("--fronts", default=0, type=click.IntRange(0, FRONTS_MAX), help="For each node.")
@click.option(
    "--generators",
    default=1,
    type=click.IntRange(1),
    help="Processes that each make this load, for batch and single.",
)
def run(workload: str, endpoint: list[str] | None, name: str, **options: Any) -> None:
    """Send, receive and delete, on queues of its own.

    batch and single go at full speed, ten or one to a call. latency is paced, and so are kill,
    freeze and stop, which signal the leader and report the longest pause.
    """
    if workload == "batch" and options["size"] * 10 > 1 << 20:
        raise click.UsageError("Ten messages of that --size are more than a batch can hold.")
    if endpoint and workload in systems.SIGNALS:
        raise click.UsageError(f"{workload} needs a cluster of its own, so leave out --endpoint.")
    if options["generators"] > 1 and workload not in ("batch", "single"):
        raise click.UsageError(f"{workload} is paced, so leave out --generators.")
    setup = systems.Setup(*map(options.pop, ("sign", "https", "link_delay_ms", "fronts")))
    slow = bool(options["slow_disk_ms"])
    if endpoint and (slow or name != "quorumq" or setup != systems.Setup(setup.signed)):
        raise click.UsageError(
            "--system, --slow-disk-ms, --link-delay-ms, --https and --fronts say how to start "
            "servers, so leave out --endpoint."
        )
    options["fanout"] = options["fanout"] or ""
    if options["fanout"]:
        _check_fanout(workload, name, options)
    is_plain = _has_plain_messages(options) and (options["fanout"] or options["queues"] == 1)
    if name != "quorumq" and (setup != systems.Setup() or not is_plain):
        raise click.UsageError(
            "--sign, --https, --link-delay-ms, --fronts, --protocol, --attributes, --groups, and "
            f"--queues without --fanout, cannot be used with --system {name}."
        )
    if slow and name not in systems.SLOWABLE:
        raise click.UsageError(f"Only the disks of {' and '.join(systems.SLOWABLE)} can be slowed.")
    options["pollers"] = options["pollers"] or (4 if workload == "latency" else 1)
    with contextlib.ExitStack() as stack:
        if endpoint:
            _require_access(endpoint)
            has_key = os.environ.keys() & {"AWS_ACCESS_KEY_ID", "QUORUMQ_ACCESS_KEY_ID"}
            credentials = Credentials.from_environment() if setup.signed or has_key else None
            system = systems.System(endpoint, [], lambda: 0, credentials)
            options["region"] = os.environ.get("AWS_DEFAULT_REGION", "us-east-1")
        else:
            system = stack.enter_context(systems.started(name, setup, slow))
        _report({"test": workload, **system.measure(workload, **options)})


@main.command("compare")
@click.argument("names", metavar="[SYSTEM]...", nargs=-1, type=_SYSTEM)
@click.option(
    "--rows",
    "sets",
    default=["main"],
    multiple=True,
    type=click.Choice(list(rows.SETS)),
    help="Which set to measure. May be repeated.",
)
@click.option("--rounds", default=3, type=click.IntRange(0))
@_seconds_option
@click.option(
    "--results",
    default="results.jsonl",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Each result is added here, and the medians are over all of it.",
)
@click.option("--chart", type=click.File("w"), help="Also draw them, as SVG.")
def compare_systems(
    names: tuple[str, ...],
    sets: tuple[str, ...],
    rounds: int,
    seconds: float,
    results: Path,
    chart: Any,
) -> None:
    """Measure systems in alternating rounds. Run `install-peers` first."""
    tests = list({test.name: test for name in sets for test in rows.SETS[name]}.values())
    measuring = compare.measure(names or ("quorumq", "rabbitmq"), tests, rounds, seconds)
    with results.open("a") as saved, contextlib.closing(measuring):
        for figures in measuring:
            print(json.dumps(figures), file=saved, flush=True)
            _report(figures)
    everything = list(map(json.loads, results.read_text().splitlines()))
    click.echo(report.table(everything))
    if chart:
        chart.write(report.chart(everything))


@main.command("install-peers")
def install_peers() -> None:
    """Fetch RabbitMQ, NATS and fauxqs into $PEERS_DIR. Needs Debian and micromamba."""
    systems.peers("install")


@main.command()
@click.argument(
    "names", metavar="SCENARIO...", nargs=-1, required=True, type=click.Choice(list(SCENARIOS))
)
@click.option(
    "--scale", default=1.0, type=_POSITIVE, help="Shrinks sizes and times, for a quick look."
)
def growth(names: tuple[str, ...], scale: float) -> None:
    """Measure at one size and at ten times that size. `backlog` needs 20 GB of disk,
    and `overload` 50."""

    async def measure(name: str) -> None:
        with systems.own_cluster() as cluster:
            async for figures in SCENARIOS[name](cluster, scale):
                _report({"scenario": name, **figures})

    for name in names:
        uvloop.run(measure(name))


@main.command()
@_endpoint_option
@_seconds_option
@click.option("--in-flight", default=64, type=click.IntRange(1), help="Calls at a time.")
def client(endpoint: list[str] | None, seconds: float, in_flight: int) -> None:
    """Compare one process of quorumq.client with one of boto3, which must be installed."""
    with contextlib.ExitStack() as stack:
        urls = endpoint or stack.enter_context(systems.started("quorumq")).urls
        _report(client_speed.measure(urls[0], seconds, in_flight))


@main.command()
@click.option("--repeats", default=5, type=click.IntRange(0), help="Of each quick command.")
@click.option(
    "--count",
    "counts",
    default=[1000, 50_000],
    multiple=True,
    type=click.IntRange(1),
    help="Messages of 1 KiB to move. May be repeated.",
)
def commands(repeats: int, counts: tuple[int, ...]) -> None:
    """Time `quorumq` commands from start to exit, against a cluster of its own."""
    with systems.own_cluster() as cluster:
        speed = CommandSpeed(cluster.start())
        for figures in itertools.chain(speed.quick(repeats), *map(speed.bulk, counts)):
            _report(figures)


@main.command()
@click.option("--queues", default=200, type=click.IntRange(migration.BUSY_QUEUES + 1))
@click.option("--backlog", default=50_000, type=click.IntRange(0), help="Messages of 1 KiB.")
def migrate(queues: int, backlog: int) -> None:
    """Time `quorumq migrate --follow` from one cluster of its own to another."""
    with systems.own_cluster() as source, systems.own_cluster() as target:
        for figures in migration.measure(source.start(), target.start(), queues, backlog):
            _report(figures)


def _has_plain_messages(options: dict[str, Any]) -> bool:
    return options["protocol"] == "json" and not options["attributes"] and not options["groups"]


def _check_fanout(workload: str, system: str, options: dict[str, Any]) -> None:
    if system != "quorumq" and (system, options["fanout"]) != ("rabbitmq", "raw"):
        raise click.UsageError(f"--system {system} has no --fanout {options['fanout']}.")
    if not _has_plain_messages(options):
        raise click.UsageError(
            "--protocol, --attributes and --groups cannot be used with --fanout."
        )
    if options["size"] * (10 if workload == "batch" else 1) > PUBLISH_BYTES_MAX:
        raise click.UsageError(f"A publish holds {PUBLISH_BYTES_MAX} bytes, so lower --size.")


def _require_access(endpoint: list[str]) -> None:
    """The lean drivers retry whatever goes wrong, and cannot explain it."""
    with BlockingClient(endpoint, patience_s=PATIENCE_S) as client:
        client.create_queue(f"bench-{uuid.uuid4().hex[:12]}").delete_queue()


def _report(figures: Figures) -> None:
    click.echo(json.dumps(figures))
    if figures.get("lost") or figures.get("corrupt") or figures.get("confirmed") == 0:
        raise click.ClickException("Messages were lost or altered, or none got through.")
