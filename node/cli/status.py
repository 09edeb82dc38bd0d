"""`quorumq status`."""

import base64
import http.client
import json
import os
import urllib.error
import urllib.request
from typing import Any

import click

from quorumq.node.cli.options import matching

TIMEOUT_S = 5


@click.command()
@click.option(
    "--endpoint",
    envvar=["QUORUMQ_ENDPOINT", "AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL"],
    default="http://127.0.0.1:9324",
    type=matching("URL", r"https?://[^\s/@]+/?", "a URL such as http://127.0.0.1:9324"),
    help="Any node.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the node's answer as it is.")
def status(endpoint: str, as_json: bool) -> None:
    """Show who leads. Exits with 1 if the node is not ready."""
    report = _fetch(endpoint.rstrip("/"))
    click.echo(json.dumps(report, indent=2) if as_json else _table(report))
    if not report["ready"]:
        raise SystemExit(1)


def _fetch(endpoint: str) -> dict[str, Any]:
    request = urllib.request.Request(f"{endpoint}/status")
    for prefix in "QUORUMQ", "AWS":
        if key_id := os.environ.get(f"{prefix}_ACCESS_KEY_ID"):
            pair = f"{key_id}:{os.environ.get(f'{prefix}_SECRET_ACCESS_KEY', '')}"
            request.add_header("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")
            break
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=TIMEOUT_S) as response:
            report: dict[str, Any] = json.load(response)
    except urllib.error.HTTPError as error:
        hint = " Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to a key with the monitor right."
        raise click.ClickException(
            f"{endpoint} answered {error.code}.{hint if error.code in (401, 403) else ''}"
        ) from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise click.ClickException(
            f"No quorumq node answered at {endpoint} ({getattr(error, 'reason', error)}). Start "
            "one with `quorumq up`, or pass --endpoint."
        ) from error
    return report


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
