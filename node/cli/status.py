"""`quorumq status`."""

import json
from typing import Any

import click

from quorumq.node.cli.options import endpoint_option
from quorumq.node.cli.remote import page, table


@click.command()
@endpoint_option
@click.option("--json", "as_json", is_flag=True, help="Print the node's answer as it is.")
def status(endpoint: list[str], as_json: bool) -> None:
    """Show who leads. Exits with 1 if the node is not ready."""
    report = page(endpoint, "GET", "/status", patience_s=0)
    click.echo(json.dumps(report, indent=2) if as_json else _summary(report))
    if not report["ready"]:
        raise SystemExit(1)


def members_table(report: dict[str, Any]) -> str:
    def state(member: dict[str, Any]) -> str:
        if not member["voter"]:
            return "catching up" if member["connected"] else "awaited"
        if not member["connected"]:
            return "down"
        return "leader" if member["name"] == report["leader"] else "follower"

    rows = [(each["name"], each["address"], state(each)) for each in report["members"]]
    return table(("NODE", "PEER ADDRESS", "STATE"), rows)


def _summary(report: dict[str, Any]) -> str:
    leader = f"{report['leader']} leads" if report["leader"] else "No node leads"
    state = "ready." if report["ready"] else f"not ready. {report['why_not_ready']}"
    headline = f"{leader} in term {report['term']}, says {report['name']}, which is {state}"
    return f"{headline}\n\n{members_table(report)}"
