"""`quorumq peek` and `quorumq redrive`."""

import json
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

import click

from quorumq.client import BlockingClient
from quorumq.client.cli.remote import connect, table
from quorumq.node.cli.options import endpoint_option, json_option

_PAGE_SIZE = 10
_SHOWN_CHARACTERS = 100
_POLL_S = 0.2


@click.command()
@click.argument("queue")
@click.option("--count", default=10, type=click.IntRange(1), help="How many, from the oldest.")
@endpoint_option
@json_option
def peek(queue: str, count: int, endpoint: list[str], as_json: bool) -> None:
    """Show messages without receiving them. With --json, each is whole, on a line."""
    with connect(endpoint) as client:
        limit = None if as_json else _SHOWN_CHARACTERS
        messages = islice(_messages(client, client.queue(queue).url, limit), count)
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
@endpoint_option
@json_option
def redrive(
    queue: str, to: str | None, per_second: int | None, endpoint: list[str], as_json: bool
) -> None:
    """Move the messages out of a dead-letter queue. Ctrl-C stops it."""
    with connect(endpoint) as client:
        source = client.queue(queue)
        arn = source.arn()

        def latest() -> dict[str, Any]:
            task: dict[str, Any] = client.call("ListMessageMoveTasks", SourceArn=arn)["Results"][0]
            return task

        handle = source.redrive(client.queue(to) if to else None, per_second=per_second)
        try:
            total = (task := latest())["ApproximateNumberOfMessagesToMove"]
            with click.progressbar(
                length=total, show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty()
            ) as bar:
                while True:
                    bar.update(task["ApproximateNumberOfMessagesMoved"] - bar.pos)
                    if task["Status"] != "RUNNING":
                        break
                    time.sleep(_POLL_S)
                    task = latest()
        except KeyboardInterrupt:
            client.call("CancelMessageMoveTask", TaskHandle=handle)
            task = latest()
    moved = (
        f"Moved {task['ApproximateNumberOfMessagesMoved']:,} of "
        f"{task['ApproximateNumberOfMessagesToMove']:,} messages"
    )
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


def _messages(client: BlockingClient, url: str, characters: int | None) -> Iterator[dict[str, Any]]:
    request = {"QueueUrl": url, "MaxResults": _PAGE_SIZE, "MaxBodyCharacters": characters}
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
