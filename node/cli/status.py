"""`quorumq status`."""

import asyncio
import json
from typing import Any

import click

from quorumq.client.transport import Transport
from quorumq.node.cli.options import endpoint_option


@click.command()
@endpoint_option
@click.option("--json", "as_json", is_flag=True, help="Print the node's answer as it is.")
def status(endpoint: list[str], as_json: bool) -> None:
    """Show who leads. Exits with 1 if the node is not ready."""

    async def fetch() -> dict[str, Any]:
        async with Transport(endpoint, patience_s=0) as transport:
            return await transport.page("GET", "/status")

    report = asyncio.run(fetch())
    click.echo(json.dumps(report, indent=2) if as_json else _table(report))
    if not report["ready"]:
        raise SystemExit(1)


def _table(report: dict[str, Any]) -> str:
    leader = f"{report['leader']} leads" if report["leader"] else "No node leads"
    state = "ready" if report["ready"] else "not ready"
    rows = [("NODE", "PEER ADDRESS", "STATE")]
    for member in report["members"]:
        role = "leader" if member["name"] == report["leader"] else "follower"
        rows.append((member["name"], member["address"], role if member["connected"] else "down"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    headline = f"{leader} in term {report['term']}, says {report['name']}, which is {state}."
    return "\n".join([headline, "", *lines])
