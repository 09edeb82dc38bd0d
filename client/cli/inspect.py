"""`quorumq peek` and `quorumq redrive`."""

import json
import sys
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

import click

from quorumq.client import BlockingClient
from quorumq.client.cli.remote import json_option, polled, with_client
from quorumq.client.terminal import table

_PAGE_SIZE = 500
_SHOWN_CHARACTERS = 100
_MOVED, _TO_MOVE = "ApproximateNumberOfMessagesMoved", "ApproximateNumberOfMessagesToMove"


@click.command()
@click.argument("queue")
@click.option("--count", default=10, type=click.IntRange(1), help="How many, from the oldest.")
@with_client
@json_option
def peek(client: BlockingClient, queue: str, count: int, as_json: bool) -> None:
    """Show messages without receiving them. With --json, each is whole, on a line."""
    limit = None if as_json else _SHOWN_CHARACTERS
    messages = islice(_messages(client, client.queue(queue).url, count, limit), count)
    if as_json:
        for message in messages:
            click.echo(json.dumps(message))
    elif rows := list(map(_row, messages)):
        click.echo(table(("SENT", "STATE", "RECEIVES", "BODY"), rows))
    else:
        click.echo("The queue is empty.", err=True)


@click.command()
@click.argument("queue")
@click.option("--to", metavar="QUEUE", help="[default: where each message came from]")
@click.option("--per-second", type=click.IntRange(1, 500), help="[default: no limit]")
@with_client
@json_option
def redrive(
    client: BlockingClient, queue: str, to: str | None, per_second: int | None, as_json: bool
) -> None:
    """Move the messages out of a dead-letter queue. Ctrl-C stops it."""
    source = client.queue(queue)
    list_tasks = partial(client.call, "ListMessageMoveTasks", SourceArn=source.arn())
    reports = polled(lambda: list_tasks()["Results"][0])
    handle = source.redrive(client.queue(to) if to else None, per_second=per_second)
    try:
        task = next(reports)
        with click.progressbar(
            length=task[_TO_MOVE], show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty()
        ) as bar:
            bar.update(task[_MOVED])
            while task["Status"] == "RUNNING":
                task = next(reports)
                bar.update(task[_MOVED] - bar.pos)
    except KeyboardInterrupt:
        client.call("CancelMessageMoveTask", TaskHandle=handle)
        task = list_tasks()["Results"][0]
    moved = f"Moved {task[_MOVED]:,} of {task[_TO_MOVE]:,} messages"
    if as_json:
        click.echo(json.dumps(task))
    if task["Status"] == "FAILED":
        raise click.ClickException(f"{moved}, then met {task['FailureReason']}. Try --to QUEUE.")
    if task["Status"] != "COMPLETED":
        raise click.ClickException(
            f"{moved}, and was stopped. The rest are still in {source.name}."
        )
    if not as_json:
        click.echo(f"{moved}.")


def _messages(
    client: BlockingClient, url: str, count: int, characters: int | None
) -> Iterator[dict[str, Any]]:
    request = {
        "QueueUrl": url,
        "MaxResults": min(count, _PAGE_SIZE),
        "MaxBodyCharacters": characters,
    }
    after = "0"
    while after:
        page = client.call("QuorumQ.PeekMessages", After=after, **request)
        yield from page["Messages"]
        after = page.get("Next", "")


def _row(message: dict[str, Any]) -> tuple[str, ...]:
    attributes = message["Attributes"]
    sent = datetime.fromtimestamp(int(attributes["SentTimestamp"]) / 1000)
    body = message["Body"] + "..." * message["BodyIsCut"]
    return f"{sent:%F %T}", message["State"], attributes["ApproximateReceiveCount"], body
