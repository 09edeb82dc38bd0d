"""`quorumq member` and `quorumq leader`."""

import json
import time
from typing import Any

import click

from quorumq.client.cli.remote import page
from quorumq.client.cli.status import members_table
from quorumq.cluster.peers.address import Address
from quorumq.node.cli.options import NAME, Parsed, endpoint_option, json_option
from quorumq.node.config.settings import parse_seat

_UPDATE_LISTS = "Now put the same nodes in every node's --cluster; it is read at the next start."


@click.group()
def member() -> None:
    """Add, remove and list the nodes of a running cluster."""


@member.command("list")
@endpoint_option
@json_option
def list_members(endpoint: list[str], as_json: bool) -> None:
    """Show each member, and whether it is up."""
    report = page(endpoint, "GET", "/status", patience_s=0)
    click.echo(json.dumps(report["members"], indent=2) if as_json else members_table(report))


@member.command()
@click.argument("seat", metavar="NAME=HOST:PORT", type=Parsed("NAME=HOST:PORT", parse_seat))
@endpoint_option
@click.option("--wait", default=600, type=click.IntRange(0), help="Seconds for it to catch up.")
def add(seat: tuple[str, Address], endpoint: list[str], wait: int) -> None:
    """Add a node by its peer address. It gets a vote once it has caught up."""
    name, address = seat

    def votes(report: dict[str, Any]) -> bool:
        return any(each["name"] == name and each["voter"] for each in report["members"])

    report = page(endpoint, "POST", "/admin/add-member", name=name, address=str(address))
    deadline = time.monotonic() + wait
    if wait and not votes(report):
        click.echo(
            f"Waiting for {name} to run and catch up. Ctrl-C leaves its seat open.", err=True
        )
    while not votes(report) and time.monotonic() < deadline:
        time.sleep(0.2)
        report = page(endpoint, "GET", "/status")
    if wait and not votes(report):
        raise click.ClickException(
            f"{name} has not caught up in {wait} seconds. It gets its vote when it does; to give "
            f"up, run `quorumq member remove {name}`."
        )
    click.echo(f"{members_table(report)}\n\n{_UPDATE_LISTS}")


@member.command()
@click.argument("name", type=NAME)
@endpoint_option
def remove(name: str, endpoint: list[str]) -> None:
    """Remove a node, live or dead. If it leads, it hands over first."""
    names = [each["name"] for each in page(endpoint, "GET", "/status")["members"]]
    if names and name not in names:
        raise click.ClickException(f"{name} is not a member. The members are {', '.join(names)}.")
    report = page(endpoint, "POST", "/admin/remove-member", name=name)
    click.echo(f"{members_table(report)}\n\nStop {name}. {_UPDATE_LISTS}")


@click.group()
def leader() -> None:
    """Choose which node leads."""


@leader.command()
@click.argument("name", type=NAME, required=False)
@endpoint_option
def transfer(name: str | None, endpoint: list[str]) -> None:
    """Hand the lead to NAME, or to any ready follower."""
    report = page(endpoint, "POST", "/admin/transfer-leader", name=name or "")
    click.echo(f"{report['leader']} leads in term {report['term']}.")
