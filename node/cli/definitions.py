"""`quorumq export` and `quorumq apply`."""

import contextlib
import fnmatch
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import tomli_w

from quorumq.client import BlockingClient
from quorumq.client.cli.remote import PATIENCE_S, confirm_at, endpoint_option
from quorumq.client.terminal import escaped
from quorumq.cluster.errors import CannotRun
from quorumq.node.cli.options import NodeCommand
from quorumq.node.config import declared_queues
from quorumq.node.config.sources import read_config
from quorumq.node.moving_in.destination import Destination
from quorumq.node.moving_in.plan import Plan

dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask.")
patterns_argument = click.argument("patterns", metavar="[PATTERN]...", nargs=-1)


@click.command(cls=NodeCommand)
@patterns_argument
@endpoint_option
def export(patterns: tuple[str, ...], endpoint: list[str]) -> None:
    """Print the queues' definitions as TOML, for `apply` or a config file.

    A PATTERN is a queue's name, with * for any characters. Defaults are left out.
    """
    with opened(endpoint) as cluster:
        definitions = cluster.read(matching(cluster.client.list_queues(), patterns))
    tables = {name: declared_queues.as_table(each) for name, each in definitions.items()}
    click.echo(tomli_w.dumps({"queues": tables}).encode(), nl=False)


@click.command(cls=NodeCommand)
@click.argument("file", type=click.Path(path_type=Path))
@endpoint_option
@dry_run_option
@yes_option
def apply(file: Path, endpoint: list[str], dry_run: bool, yes: bool) -> None:
    """Make the queues match the [queues] tables of FILE. It deletes no queue.

    What a table leaves out goes back to its default. It asks before a change that would drop
    messages or lift a Deny.
    """
    if "queues" not in (document := read_config(file)):
        raise CannotRun(f"{file} declares no queue. Write each as a table: [queues.NAME].")
    with opened(endpoint) as cluster:
        wanted = declared_queues.parse(
            document["queues"], cluster.account, cluster.enforces_policies
        )
        plan = Plan(cluster, wanted)
        say(plan.in_words())
        say(dangers := [f"Warning: {each}" for each in plan.dangers()])
        if dry_run or not plan:
            return
        if dangers and not yes:
            confirm_at(endpoint, "Go on?")
        plan.carry_out()
    click.echo(f"Queues created or changed: {len(plan):,}")


@contextlib.contextmanager
def opened(endpoint: list[str]) -> Iterator[Destination]:
    """A wrong endpoint shows at once, and the calls after that outlast a failover."""
    with BlockingClient(endpoint, patience_s=PATIENCE_S) as client:
        cluster = Destination(client)
    with BlockingClient(endpoint) as cluster.client:
        yield cluster


def matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    names, found = sorted(names), set()
    for pattern in patterns:
        if not (matches := [name for name in names if fnmatch.fnmatchcase(name, pattern)]):
            raise CannotRun(f"No queue matches {pattern}. In a shell, put a pattern in quotes.")
        found.update(matches)
    return sorted(found) or names


def say(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(escaped(line))
