"""`quorumq export` and `quorumq apply`."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import tomli_w

from quorumq.client import BlockingClient
from quorumq.client.cli.options import GivenPath, yes_option
from quorumq.client.cli.remote import PATIENCE_S, confirm_at, endpoint_option
from quorumq.client.settings import ClientSettings
from quorumq.client.terminal import escaped
from quorumq.cluster.errors import CannotRun
from quorumq.node.cli.options import NodeCommand
from quorumq.node.config.declarations import ACCOUNT_ID, REGION
from quorumq.node.config.sources import read_config
from quorumq.node.definitions import document
from quorumq.node.definitions.applying.destination import Destination
from quorumq.node.definitions.applying.plan import Plan
from quorumq.node.definitions.model import Definitions
from quorumq.node.definitions.tables import Table
from quorumq.node.moving_in.patterns import chosen_by
from quorumq.node.moving_in.translation import tables_for_account

dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
patterns_argument = click.argument("patterns", metavar="[PATTERN]...", nargs=-1)


@click.command(cls=NodeCommand)
@patterns_argument
@endpoint_option
def export(patterns: tuple[str, ...], settings: ClientSettings) -> None:
    """Print the definitions of queues and topics as TOML, for `apply` or `dev --config`.

    A PATTERN is the name of a queue or topic, with * for any characters. Defaults are left out.
    """
    with opened(settings) as cluster:
        client = cluster.client
        queues, topics = chosen_by(patterns, client.list_queues(), client.list_topics())
        found = Definitions(list(cluster.read(queues).values()), *cluster.read_topics(topics))
    tables = {ACCOUNT_ID.name: cluster.account.id}
    if not cluster.follows_region:
        tables[REGION.name] = cluster.account.region
    click.echo(tomli_w.dumps(tables | document.as_document(found)).encode(), nl=False)


@click.command(cls=NodeCommand)
@click.argument("file", type=GivenPath())
@endpoint_option
@dry_run_option
@yes_option
def apply(file: Path, settings: ClientSettings, dry_run: bool, yes: bool) -> None:
    """Make the cluster match the [queues] and [topics] tables of FILE.

    It deletes no queue, topic or subscription. What a table leaves out goes back to its default.
    It asks before a change that would drop messages, or lift a Deny or a filter.
    """
    if not {"queues", "topics"} & (tables := read_config(file)).keys():
        raise CannotRun(
            f"{file} declares no queue or topic. Write each as a table: [queues.NAME] or "
            "[topics.NAME]."
        )
    with opened(settings) as cluster:
        plan = Plan(cluster, _definitions_in(tables, cluster))
        say(plan.in_words())
        say(dangers := [f"Warning: {each}" for each in plan.dangers()])
        if dry_run or not plan:
            return
        if dangers and not yes:
            confirm_at(settings.endpoints, "Go on?")
        say(plan.carry_out())


def _definitions_in(tables: Table, cluster: Destination) -> Definitions:
    """Under another account's ARNs, a Deny would match nothing."""
    try:
        account_id = ACCOUNT_ID.type(str(tables.get(ACCOUNT_ID.name, cluster.account.id)))
    except click.BadParameter as error:
        raise CannotRun(f"In the file, {ACCOUNT_ID.name}: {error.message}.") from error
    if account_id != cluster.account.id:
        click.echo(f"In the file's policies, account {account_id} is read as {cluster.account.id}.")
        tables = tables_for_account(tables, account_id, cluster.account)
    return document.parse(tables, cluster.account, cluster.enforces_policies)


@contextlib.contextmanager
def opened(settings: ClientSettings) -> Iterator[Destination]:
    """A wrong endpoint shows at once, and the calls after that outlast a failover."""
    with BlockingClient(settings, patience_s=PATIENCE_S) as client:
        cluster = Destination(client)
    with BlockingClient(settings) as cluster.client:
        yield cluster


def say(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(escaped(line))
