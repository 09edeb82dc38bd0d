"""`quorumq queue`."""

import json
from typing import Any

import click

from quorumq.client import BlockingClient
from quorumq.client.blocking import BlockingQueue
from quorumq.client.cli.dangers import confirm_dangers
from quorumq.client.cli.options import attributes_argument, tag_option, untag_option, yes_option
from quorumq.client.cli.remote import Command, confirm_at, json_option, with_client
from quorumq.client.queues import redrive_policy
from quorumq.client.terminal import settings_rows, table

_PAGE_SIZE = 1000
_MAX_RECEIVES = 5
_COLUMNS = ("QUEUE", "VISIBLE", "IN FLIGHT", "DELAYED", "OLDEST", "DEAD LETTERS")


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
            type=click.IntRange(1, 1000),
            help=f"Before a message goes there.  [default: as it is, or {_MAX_RECEIVES}]",
        ),
        with_client,
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group()
def queue() -> None:
    """List, create, show, change, purge and delete queues."""


@queue.command("list")
@click.argument("search", default="")
@with_client
@json_option
def list_queues(client: BlockingClient, search: str, as_json: bool) -> None:
    """List the queues that have SEARCH in their name, with their counts."""
    found: list[dict[str, Any]] = []
    request, is_current = {"Search": search, "MaxResults": _PAGE_SIZE}, True
    while True:
        page = client.call("QuorumQ.DescribeQueues", Offset=len(found), **request)
        found += page["Queues"]
        is_current &= page["Current"]
        if not page["Queues"]:
            break
    if not is_current:
        click.echo("Warning: The node is not ready, so this may be out of date.", err=True)
    if as_json:
        click.echo(json.dumps(found, indent=2))
    elif found:
        click.echo(table(_COLUMNS, map(_row, found)))
    else:
        click.echo("No queues. Make one with `quorumq queue create NAME`.", err=True)


@queue.command()
@_attribute_options
def create(client: BlockingClient, name: str, as_json: bool, **given: Any) -> None:
    """Create a queue; a FIFO one if NAME ends in .fifo. For example:

    quorumq queue create jobs VisibilityTimeout=120 --dead-letter-queue jobs-dead
    """
    fifo = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
    attributes, tags = fifo | _attributes(client, name, given), dict(given["tags"])
    created = client.call("CreateQueue", QueueName=name, Attributes=attributes, tags=tags)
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
    url, attributes = found.url, _attributes(client, found.name, given, found)
    tags, untagged = dict(given["tags"]), given["untag"]
    if attributes and not yes:
        confirm_dangers(client, "QuorumQ.PreviewQueue", QueueName=found.name, Attributes=attributes)
    changes = {
        ("SetQueueAttributes", "Attributes"): attributes,
        ("TagQueue", "Tags"): tags,
        ("UntagQueue", "TagKeys"): untagged,
    }
    match [(call, value) for call, value in changes.items() if value]:
        case []:
            raise click.ClickException("Say what to change, such as VisibilityTimeout=120.")
        case [((action, parameter), value)]:
            client.call(action, QueueUrl=url, **{parameter: value})
        case _:  # all are saved, or none
            request = {"Attributes": attributes, "Tags": tags | dict.fromkeys(untagged)}
            client.call("QuorumQ.SaveQueue", QueueName=found.name, **request)
    _show(client, url, as_json)


def _destructive(verb: str, done: str, action: str, text: str) -> None:
    @queue.command(verb, help=text)
    @click.argument("name")
    @yes_option
    @with_client
    @json_option
    def command(client: BlockingClient, name: str, yes: bool, as_json: bool) -> None:
        target = client.queue(name)
        size = sum(target.counts())
        if not yes:
            question = f"{verb.title()} {target.name}, and lose its {size:,} messages for good?"
            uses = _uses_of(client, target.name) if action == "DeleteQueue" else ""
            confirm_at(client.endpoints, uses + question)
        client.call(action, QueueUrl=target.url)
        click.echo(json.dumps({"QueueUrl": target.url}) if as_json else f"{done} {target.name}.")


_destructive("purge", "Purged", "PurgeQueue", "Delete every message in a queue.")
_destructive("delete", "Deleted", "DeleteQueue", "Delete a queue, with its messages.")


def _uses_of(client: BlockingClient, name: str) -> str:
    warning = ""
    for found in client.call("QuorumQ.DescribeQueues", QueueName=name)["Queues"]:
        if count := found.get("DeadLetterSources"):
            warning += f"It takes the dead letters of {count:,} queues. "
        if count := found.get("Topics"):
            warning += f"Subscriptions to {count:,} topics deliver to it. "
    return warning


def _row(found: dict[str, Any]) -> tuple[str, ...]:
    counts = [f"{found[count]:,}" for count in ("Visible", "InFlight", "Delayed")]
    age = "-" if found["OldestAgeSeconds"] is None else f"{found['OldestAgeSeconds']:,} s"
    missing = " (does not exist)" * found.get("IsDeadLetterQueueMissing", False)
    return found["Name"], *counts, age, (found["DeadLetterQueue"] or "-") + missing


def _attributes(
    client: BlockingClient, name: str, given: dict[str, Any], existing: BlockingQueue | None = None
) -> dict[str, str]:
    attributes = dict(given["attributes"])
    target, max_receives = given["dead_letter_queue"], given["max_receives"]
    if target is None and max_receives is None:
        return attributes
    if "RedrivePolicy" in attributes:
        raise click.UsageError("Give RedrivePolicy or the flags for a dead-letter queue, not both.")
    if target == name:
        raise click.UsageError("A queue cannot be its own dead-letter queue.")
    present = existing.attributes("RedrivePolicy") if existing else {}
    present_link = json.loads(present.get("RedrivePolicy", "{}"))
    if target is None:
        arn = present_link.get("deadLetterTargetArn")
    else:
        arn = client.queue(target).arn() if target else None
    if max_receives and not arn:
        raise click.UsageError(
            "--max-receives needs a --dead-letter-queue. Without one, a failing message comes back "
            "until it expires."
        )
    count = max_receives or present_link.get("maxReceiveCount", _MAX_RECEIVES)
    return attributes | {"RedrivePolicy": redrive_policy(arn, count) if arn else ""}


def _show(client: BlockingClient, url: str, as_json: bool) -> None:
    found: dict[str, Any] = {"QueueUrl": url, "Tags": {}}
    found |= client.call("ListQueueTags", QueueUrl=url)
    found |= client.call("GetQueueAttributes", QueueUrl=url, AttributeNames=["All"])
    rows = settings_rows(found["Attributes"], found["Tags"])
    click.echo(json.dumps(found, indent=2) if as_json else table(("QueueUrl", url), rows))
