"""`quorumq status`."""

import contextlib
import json
import time
from typing import Any

import click

from quorumq.client.errors import Unreachable
from quorumq.node.cli.options import endpoint_option, json_option
from quorumq.node.cli.remote import page, table
from quorumq.node.cli.terminal import escaped

WATCH_S = 0.5


@click.command()
@endpoint_option
@json_option
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
def status(endpoint: list[str], as_json: bool, watch: bool) -> None:
    """Show who leads. Exits with 1 if the node is not ready."""
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(endpoint, as_json)
        return
    report = page(endpoint, "GET", "/status", patience_s=0)
    click.echo(json.dumps(report, indent=2) if as_json else _summary(report))
    if not report["ready"]:
        raise SystemExit(1)


def _watch(endpoint: list[str], as_json: bool) -> None:
    shown = None
    while True:
        try:
            report = page(endpoint, "GET", "/status", patience_s=0)
            text = json.dumps(report) if as_json else _summary(report)
        except Unreachable as error:
            text = json.dumps({"error": str(error)}) if as_json else escaped(str(error))
        if text != shown:
            if not as_json:
                click.clear()  # does nothing unless it is a terminal
            click.echo(shown := text)
        time.sleep(WATCH_S)


def members_table(report: dict[str, Any]) -> str:
    def state(member: dict[str, Any]) -> str:
        if not member["voter"]:
            return "catching up" if member["connected"] else "awaited"
        if not member["connected"]:
            return "down"
        return "leader" if member["name"] == report["leader"] else "follower"

    def health(member: dict[str, Any]) -> tuple[str, str]:
        if member["free_disk_bytes"] is None:
            return "-", "-"
        return f"{member['lag_entries']:,}", f"{member['free_disk_bytes'] / 2**30:,.1f} GiB"

    rows = [(m["name"], m["address"], state(m), *health(m)) for m in report["members"]]
    return table(("NODE", "PEER ADDRESS", "STATE", "LAG", "FREE DISK"), rows)


def _summary(report: dict[str, Any]) -> str:
    leader = f"{report['leader']} leads" if report["leader"] else "No node leads"
    state = "ready." if report["ready"] else f"not ready. {report['why_not_ready']}"
    headline = f"{leader} in term {report['term']}, says {report['name']}, which is {state}"
    parts = [escaped(headline), members_table(report)]
    if warning := (report.get("certificate") or {}).get("warning"):  # an older node has no such key
        parts.append(f"Warning: {escaped(warning)}")
    return "\n\n".join(parts)
