"""`quorumq send`."""

from datetime import datetime
from functools import partial
from typing import Any

import click

from quorumq.client.async_client import Client
from quorumq.client.cli.json_lines import Outgoing
from quorumq.client.cli.options import Parsed
from quorumq.client.cli.remote import create_option, endpoint_option, find_queue, queue_argument
from quorumq.client.cli.sending import Recipient, message_options, send_all
from quorumq.client.errors import Refused
from quorumq.client.messages import Sent, attributes_to_wire
from quorumq.client.parameters import given
from quorumq.client.queues import Queue, seconds_until
from quorumq.client.settings import ClientSettings


def _time(text: str) -> datetime:
    try:
        seconds_until(at := datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time such as 2027-03-01T09:00Z") from None
    return at


@click.command()
@queue_argument
@endpoint_option
@create_option
@click.option(
    "--delay-seconds",
    type=click.IntRange(0),
    help="Hide it for this long first. Over 900, the queue needs MaximumDelaySeconds.",
)
@click.option(
    "--at",
    type=Parsed("TIME", _time),
    help="Hide it until then, such as 2027-03-01T09:00Z. A time without a zone is local.",
)
@message_options
def send(
    queue: str,
    settings: ClientSettings,
    create: bool,
    delay_seconds: int | None,
    at: datetime | None,
    **message: Any,
) -> None:
    """Send BODY and print its id, or send each line of standard input as it arrives.

    Blank lines are skipped. A line that SQS cannot take is reported by number, the rest are sent,
    and the exit status is 1. If it came through a pipe, it is also printed, and --json stops there.
    """
    if at and delay_seconds is not None:
        raise click.UsageError("Give either --delay-seconds or --at, and not both.")
    if (at or delay_seconds) and queue.endswith(".fifo"):
        flag = "--at" if at else "--delay-seconds"
        raise click.UsageError(f"A FIFO queue takes no {flag}. Set its DelaySeconds.")

    async def find_target(client: Client) -> Recipient:
        found = await client.queue(await find_queue(settings, queue, create))

        async def send_one(content: Outgoing, deduplication_id: str | None) -> Sent:
            return await found.send(
                content.body,
                attributes=content.attributes,
                delay_s=delay_seconds,
                at=at,
                group_id=content.group_id,
                deduplication_id=deduplication_id,
                trace_header=content.trace_header,
            )

        delay_s = seconds_until(at) if at else delay_seconds
        return Recipient(
            found.name, found.fifo, send_one, partial(_check, client, found, delay_s=delay_s)
        )

    send_all(settings, find_target, **message)


async def _check(client: Client, queue: Queue, content: Outgoing, delay_s: int | None) -> None:
    """An entry with no body meets all other checks, and stores nothing."""
    entry = given(
        Id="check",
        MessageAttributes=attributes_to_wire(content.attributes),
        MessageGroupId=content.group_id,
        DelaySeconds=delay_s,
    )
    answer = await client.call("SendMessageBatch", QueueUrl=queue.url, Entries=[entry])
    for failure in answer.get("Failed", ()):
        if failure["Code"] != "MissingParameter":
            raise Refused(failure["Code"], failure["Message"])
