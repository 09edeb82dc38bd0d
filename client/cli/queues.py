"""`quorumq queue`."""

import json
import math
from typing import Any

import click

from quorumq.client import BlockingClient
from quorumq.client.blocking import BlockingQueue
from quorumq.client.cli.dangers import confirm_dangers
from quorumq.client.cli.durations import seconds_in
from quorumq.client.cli.options import (
    Parsed,
    attributes_argument,
    tag_changes,
    tag_option,
    untag_option,
    yes_option,
)
from quorumq.client.cli.remote import Command, confirm_at, json_option, with_client
from quorumq.client.controls import PAUSED_AT, PAUSED_UNTIL
from quorumq.client.dead_letters import LINK, MAX_RECEIVES_DEFAULT, DeadLetterLink
from quorumq.client.terminal import in_bytes, in_utc, settings_rows, table

_PAGE_SIZE = 1000
_FIGURES = {"visible": "Visible", "bytes": "Bytes", "age": "OldestAgeSeconds"}
_COLUMNS = ("QUEUE", "VISIBLE", "IN FLIGHT", "DELAYED", "BYTES", "OLDEST", "DEAD LETTERS", "STATE")


def _attribute_options(command: Command) -> Command:
    options: list[Any] = [
        click.argument("name"),
        attributes_argument,
        tag_option,
        click.option(
            "--dead-letter-queue", metavar="NAME", help="An existing queue, or '' for none."
        ),
        click.option(
            "--max-receives",
            type=int,
            help=f"Before a message goes there.  [default: as it is, or {MAX_RECEIVES_DEFAULT}]",
        ),
        with_client,
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group()
def queue() -> None:
    """List, create, show, change, pause, purge and delete queues."""


@queue.command("list")
@click.argument("search", default="")
@click.option(
    "--sort",
    type=click.Choice(["name", *_FIGURES]),
    default="name",
    show_default=True,
    help="By a figure, the highest comes first.",
)
@with_client
@json_option
def list_queues(client: BlockingClient, search: str, sort: str, as_json: bool) -> None:
    """List the queues that have SEARCH in their name, with their counts."""
    found: list[dict[str, Any]] = []
    request, is_current = {"Search": search, "MaxResults": _PAGE_SIZE}, True
    while True:
        page = client.call("QuorumQ.DescribeQueues", Offset=len(found), **request)
        found += page["Queues"]
        is_current &= page["Current"]
        if not page["Queues"]:
            break
    if sort != "name":  # here, since figures change while the pages are fetched
        found.sort(key=lambda each: each.get(_FIGURES[sort]) or 0, reverse=True)
    if not is_current:
        click.echo("Warning: The node is not ready, so this may be out of date.", err=True)
    if as_json:
        click.echo(json.dumps(found, indent=2))
    elif found:
        click.echo(table(_COLUMNS, map(_row, found)))
    elif search:
        click.echo("No queue has that in its name.", err=True)
    else:
        click.echo("No queues. Make one with `quorumq queue create NAME`.", err=True)


@queue.command()
@_attribute_options
def create(client: BlockingClient, name: str, as_json: bool, **given: Any) -> None:
    """Create a queue; a FIFO one if NAME ends in .fifo. For example:

    quorumq queue create jobs VisibilityTimeout=120 --dead-letter-queue jobs-dead
    """
    fifo = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
    attributes, tags = fifo | _attributes(client, given), dict(given["tags"])
    created = client.call("CreateQueue", QueueName=name, Attributes=attributes, tags=tags)
    if tags:  # CreateQueue ignores them if the queue exists
        present = client.call("ListQueueTags", QueueUrl=created["QueueUrl"]).get("Tags", {})
        if not tags.items() <= present.items():
            raise click.ClickException(f"{name} exists, with other tags. Use `quorumq queue set`.")
    click.echo(json.dumps(created) if as_json else created["QueueUrl"])


@queue.command()
@click.argument("name")
@with_client
@json_option
def show(client: BlockingClient, name: str, as_json: bool) -> None:
    """Show a queue's attributes, counts and tags."""
    _show(client, client.queue(name).url, as_json)


@queue.command("set")
@_attribute_options
@untag_option
@yes_option
def set_queue(client: BlockingClient, name: str, yes: bool, as_json: bool, **given: Any) -> None:
    """Change a queue's attributes or tags. It asks before messages are dropped or a Deny goes."""
    found = client.queue(name)
    attributes = _attributes(client, given, found)
    tags = tag_changes(given["tags"], given["untag"])
    if not (attributes or tags):
        raise click.ClickException("Say what to change, such as VisibilityTimeout=120.")
    found.arn()  # the change goes by name, so first have the node refuse a URL of another account
    change = {"QueueName": found.name, "Attributes": attributes}
    if attributes and not yes:
        confirm_dangers(client, "QuorumQ.PreviewQueue", **change)
    client.call("QuorumQ.SaveQueue", Tags=tags, **change)
    _show(client, found.url, as_json)


def _pause_s(text: str) -> int:
    if not (seconds := seconds_in(text)):
        raise ValueError(f"{text!r} is not a time such as 90s, 30m, 12h or 7d")
    return seconds


@queue.command()
@click.argument("name")
@click.option(
    "--for",
    "seconds",
    type=Parsed("TIME", _pause_s),
    help="Resume by itself after this long, such as 30m.",
)
@with_client
@json_option
def pause(client: BlockingClient, name: str, seconds: int | None, as_json: bool) -> None:
    """Have every receive from a queue come back empty, until it is resumed.

    Sends, deletes, peeks and redrives go on. Paused time does not count toward retention.
    """
    target = client.queue(name)
    target.pause(seconds)
    found = target.attributes(PAUSED_AT, PAUSED_UNTIL)
    if as_json:
        click.echo(json.dumps({"QueueUrl": target.url} | found))
    elif PAUSED_UNTIL in found:
        click.echo(f"Paused {target.name} until {in_utc(int(found[PAUSED_UNTIL]))}.")
    else:
        click.echo(f"Paused {target.name}. End that with `quorumq queue resume {target.name}`.")


@queue.command()
@click.argument("name")
@with_client
@json_option
def resume(client: BlockingClient, name: str, as_json: bool) -> None:
    """End a queue's pause."""
    target = client.queue(name)
    was_paused = target.resume()
    if as_json:
        click.echo(json.dumps({"QueueUrl": target.url, "WasPaused": was_paused}))
    else:
        click.echo(f"Resumed {target.name}." if was_paused else f"{target.name} was not paused.")


@queue.command()
@click.argument("name")
@yes_option
@with_client
@json_option
def purge(client: BlockingClient, name: str, yes: bool, as_json: bool) -> None:
    """Delete every message in a queue."""
    target = client.queue(name)
    if not yes:
        confirm_at(client.endpoints, _question("Purge", target))
    target.purge()
    click.echo(json.dumps({"QueueUrl": target.url}) if as_json else f"Purged {target.name}.")


@queue.command()
@click.argument("name")
@yes_option
@with_client
@json_option
def delete(client: BlockingClient, name: str, yes: bool, as_json: bool) -> None:
    """Delete a queue, with its messages."""
    target = client.queue(name)
    if not yes:
        confirm_at(client.endpoints, _uses_of(client, target.name) + _question("Delete", target))
    target.delete_queue()
    click.echo(json.dumps({"QueueUrl": target.url}) if as_json else f"Deleted {target.name}.")


def _question(verb: str, target: BlockingQueue) -> str:
    return f"{verb} {target.name}, and lose its {sum(target.counts()):,} messages for good?"


def _uses_of(client: BlockingClient, name: str) -> str:
    warning = ""
    for found in client.call("QuorumQ.DescribeQueues", QueueName=name)["Queues"]:
        if count := found["DeadLetterSources"]:
            warning += f"It takes the dead letters of {count:,} queues. "
        if count := found["Topics"]:
            warning += f"Subscriptions to {count:,} topics deliver to it. "
    return warning


def _row(found: dict[str, Any]) -> tuple[str, ...]:
    counts = [f"{found[count]:,}" for count in ("Visible", "InFlight", "Delayed")]
    age = "-" if found["OldestAgeSeconds"] is None else f"{found['OldestAgeSeconds']:,} s"
    dead_letters = found["DeadLetterQueue"] or "-"
    if found["IsDeadLetterQueueMissing"]:
        dead_letters += " (does not exist)"
    size = in_bytes(found["Bytes"]) if "Bytes" in found else "-"  # a node of 0.2.0 has none
    return found["Name"], *counts, size, age, dead_letters, _state(found)


def _state(found: dict[str, Any]) -> str:
    remarks = []
    if found.get("PausedAt"):
        remarks.append(_paused(found["PausedUntil"]))
    if (used := found.get("LimitUsed")) is not None:
        remarks.append(f"{math.floor(round(used * 100, 6))}% of its limit")
    if count := found.get("BackingOff"):
        remarks.append(f"{count:,} backing off")
    return ", ".join(remarks) or "-"


def _paused(until: int | str | None) -> str:
    return f"paused until {in_utc(int(until))}" if until else "paused"


def _attributes(
    client: BlockingClient, given: dict[str, Any], existing: BlockingQueue | None = None
) -> dict[str, str]:
    """With the link that the two flags make. What they leave out stays as it is."""
    attributes = dict(given["attributes"])
    target, max_receives = given["dead_letter_queue"], given["max_receives"]
    if target is None and max_receives is None:
        return attributes
    if LINK in attributes:
        raise click.UsageError(f"Give {LINK} or the flags for a dead-letter queue, not both.")
    present = DeadLetterLink.of(existing.attributes(LINK)) if existing else None
    link = present or DeadLetterLink("", MAX_RECEIVES_DEFAULT)
    if target is not None:
        link = link._replace(arn=client.queue(target).arn() if target else "")
    if max_receives is not None:
        if not link.arn:
            raise click.UsageError(
                "--max-receives needs a --dead-letter-queue. Without one, a failing message comes "
                "back until it expires."
            )
        link = link._replace(max_receives=max_receives)
    return attributes | {LINK: link.as_text() if link.arn else ""}


def _show(client: BlockingClient, url: str, as_json: bool) -> None:
    found: dict[str, Any] = {"QueueUrl": url, "Tags": {}}
    found |= client.call("ListQueueTags", QueueUrl=url)
    found |= client.call("GetQueueAttributes", QueueUrl=url, AttributeNames=["All"])
    rows = settings_rows(found["Attributes"], found["Tags"])
    if PAUSED_AT in found["Attributes"]:
        rows.insert(0, ("State", _paused(found["Attributes"].get(PAUSED_UNTIL))))
    click.echo(json.dumps(found, indent=2) if as_json else table(("QueueUrl", url), rows))
