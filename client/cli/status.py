"""`quorumq status`."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import Any

import click

from quorumq.client.cli.remote import ask_node, endpoint_option, json_option, polled
from quorumq.client.errors import Unreachable
from quorumq.client.settings import ClientSettings
from quorumq.client.terminal import escaped, table
from quorumq.client.transport import Transport

WATCH_S = 0.5


@click.command()
@endpoint_option
@json_option
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
def status(settings: ClientSettings, as_json: bool, watch: bool) -> None:
    """Show who leads. Exits with 1 if the node is not ready."""
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(settings, as_json)
        return
    report = fetch_status(settings)
    click.echo(json.dumps(report, indent=2) if as_json else _summary(report))
    if not report["ready"]:
        raise SystemExit(1)


def fetch_status(settings: ClientSettings, patience_s: float = 0) -> dict[str, Any]:
    return ask_node(Transport(settings, patience_s=patience_s), "GET", "/status")


def _watch(settings: ClientSettings, as_json: bool) -> None:
    def describe() -> str:
        try:
            report = fetch_status(settings)
        except Unreachable as error:
            return json.dumps({"error": str(error)}) if as_json else escaped(str(error))
        return json.dumps(report) if as_json else _summary(report)

    for text, _repeats in itertools.groupby(polled(describe, WATCH_S)):
        if not as_json:
            click.clear()  # this does nothing unless the output is a terminal
        click.echo(text)


def members_table(report: dict[str, Any]) -> str:
    def state(member: dict[str, Any]) -> str:
        if not member["voter"]:
            return "catching up" if member["connected"] else "awaited"
        if member["why_not_ready"] and member["name"] != report["leader"]:
            return "not ready"
        if not member["connected"]:
            return "down"
        return "leader" if member["name"] == report["leader"] else "follower"

    def row(member: dict[str, Any]) -> tuple[str, ...]:
        lag = "-" if (entries := member["lag_entries"]) is None else f"{entries:,}"
        free = "-" if (size := member["free_disk_bytes"]) is None else f"{size / 2**30:,.1f} GiB"
        return member["name"], member["address"], state(member), lag, free

    return table(("NODE", "PEER ADDRESS", "STATE", "LAG", "FREE DISK"), map(row, report["members"]))


def _summary(report: dict[str, Any]) -> str:
    leader = f"{report['leader']} leads" if report["leader"] else "No node leads"
    state = "ready." if report["ready"] else f"not ready. {report['why_not_ready']}"
    headline = f"{leader} in term {report['term']}, says {report['name']}, which is {state}"
    remarks = "\n".join(map(escaped, _remarks(report)))
    return "\n\n".join(filter(None, [escaped(headline), members_table(report), remarks]))


def _remarks(report: dict[str, Any]) -> Iterator[str]:
    """`differs_from` is absent until a node has joined, and some members from 0.2.0."""
    for member in report["members"]:
        if member["name"] != report["name"] and (reason := member["why_not_ready"]):
            yield f"{member['name']} is not ready. {reason}"
    for name in report.get("differs_from", ()):
        yield f"Warning: The state of {name} differs from that of {report['name']}."
    for name, differences in report["settings_differ"].items():
        found = "; ".join(differences)
        yield f"Warning: The settings of {name} are not those of {report['name']}: {found}."
    for folder, reason in report["set_aside"].items():
        yield f"Warning: {report['name']} has set files aside in {folder}. {reason}"
    if short := report["short_of_space"]:
        yield f"Warning: Sends are refused, as the disk of {' and '.join(short)} is nearly full."
    if short := report.get("short_of_memory"):
        yield f"Warning: Sends are refused, as the memory of {' and '.join(short)} is nearly full."
    for resource, crowded in report.get("crowded_out", {}).items():
        named = ", ".join(crowded["largest"])
        if others := crowded["count"] - len(crowded["largest"]):
            named += f" and {others:,} more" if named else f"{others:,} that this key cannot see"
        yield (
            f"Warning: The {resource} of {crowded['member']} is filling up, so sends to the "
            f"largest queues are refused: {named}."
        )
    if warning := (report["certificate"] or {}).get("warning"):
        yield f"Warning: {warning}"
