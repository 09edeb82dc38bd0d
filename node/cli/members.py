"""`quorumq member` and `quorumq leader`."""

import json
import time
from typing import Any

import click

from quorumq.client.cli.options import Parsed
from quorumq.client.cli.remote import ask_node, endpoint_option, json_option, polled
from quorumq.client.cli.status import fetch_status, members_table
from quorumq.client.settings import ClientSettings
from quorumq.client.transport import Transport
from quorumq.node.config.declarations import NAME, ListedMember

PATIENCE_S = 10
CHANGE_ATTEMPT_S = 25  # a node may hold a request through an election, and then work on it
_UPDATE_LISTS = "Now put the same nodes in every node's `cluster`, and reload each (SIGHUP)."


@click.group()
def member() -> None:
    """Add, remove and list the nodes of a running cluster."""


@member.command("list")
@endpoint_option
@json_option
def list_members(settings: ClientSettings, as_json: bool) -> None:
    """Show each member, and whether it is up."""
    report = fetch_status(settings)
    click.echo(json.dumps(report["members"], indent=2) if as_json else members_table(report))


@member.command()
@click.argument("new", metavar="NAME=HOST:PORT", type=Parsed("NAME=HOST:PORT", ListedMember.parse))
@endpoint_option
@click.option("--wait", default=600, type=click.IntRange(0), help="Seconds for it to catch up.")
def add(new: ListedMember, settings: ClientSettings, wait: int) -> None:
    """Add a node by its peer address. It gets a vote once it has caught up."""
    report = _change(settings, "add-member", name=new.name, address=str(new.address))
    if wait and not _votes(report, new.name):
        report = _wait_for_vote(settings, new.name, wait)
    click.echo(f"{members_table(report)}\n\n{_UPDATE_LISTS}")


@member.command()
@click.argument("name", type=NAME.type)
@endpoint_option
def remove(name: str, settings: ClientSettings) -> None:
    """Remove a node, live or dead. If it leads, it hands over first."""
    names = [each["name"] for each in fetch_status(settings, PATIENCE_S)["members"]]
    if names and name not in names:
        raise click.ClickException(f"{name} is not a member. The members are {', '.join(names)}.")
    report = _change(settings, "remove-member", name=name)
    click.echo(f"{members_table(report)}\n\nStop {name}. {_UPDATE_LISTS}")


@click.group()
def leader() -> None:
    """Choose which node leads."""


@leader.command()
@click.argument("name", type=NAME.type, required=False)
@endpoint_option
def transfer(name: str | None, settings: ClientSettings) -> None:
    """Hand the lead to NAME, or to any ready follower."""
    report = _change(settings, "transfer-leader", name=name or "")
    click.echo(f"{report['leader']} leads in term {report['term']}.")


def _change(settings: ClientSettings, operation: str, **query: str) -> dict[str, Any]:
    transport = Transport(settings, attempt_s=CHANGE_ATTEMPT_S, patience_s=PATIENCE_S)
    return ask_node(transport, "POST", f"/admin/{operation}", **query)


def _votes(report: dict[str, Any], name: str) -> bool:
    return any(each["name"] == name and each["voter"] for each in report["members"])


def _wait_for_vote(settings: ClientSettings, name: str, wait_s: int) -> dict[str, Any]:
    click.echo(f"Waiting for {name} to run and catch up. After Ctrl-C it still may.", err=True)
    deadline = time.monotonic() + wait_s
    reports = polled(lambda: fetch_status(settings, PATIENCE_S))
    while not _votes(report := next(reports), name):
        if time.monotonic() >= deadline:
            raise click.ClickException(
                f"{name} has not caught up in {wait_s} seconds. It gets its vote when it does; to "
                f"give up, run `quorumq member remove {name}`."
            )
    return report
