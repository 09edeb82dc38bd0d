"""`quorumq topic publish`."""

import re
from typing import Any

import click

from quorumq.client.cli.json_lines import Content
from quorumq.client.cli.options import Parsed
from quorumq.client.cli.remote import PATIENCE_S, endpoint_option
from quorumq.client.cli.sending import Target, message_options, send_all
from quorumq.client.errors import Refused
from quorumq.client.messages import Sent
from quorumq.client.queues import Client
from quorumq.client.topics import TOPICS, Topic


def _subject(text: str) -> str:
    """Left to the server, a bad one would have each line of the input refused."""
    if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]{1,100}", text):
        raise ValueError("a subject has 1 to 100 characters, and no control characters")
    return text


@click.command()
@click.argument("name")
@endpoint_option
@click.option("--subject", type=Parsed("TEXT", _subject), help="It goes in the envelope.")
@message_options
def publish(name: str, endpoint: list[str], subject: str | None, **message: Any) -> None:
    """Publish BODY and print its id, or publish each line of standard input as it arrives.

    Blank lines are skipped. A line that the topic cannot take is reported by number, the rest are
    published, and the exit status is 1.
    """

    async def find_target(client: Client) -> Target:
        async with Client(endpoint, patience_s=PATIENCE_S) as impatient:
            arn = (await impatient.topic(name)).arn
        found = await client.topic(arn)

        async def publish_one(content: Content, deduplication_id: str | None) -> Sent:
            return await found.publish(
                content.body,
                attributes=content.attributes,
                subject=subject,
                group_id=content.group_id,
                deduplication_id=deduplication_id,
                trace_header=content.trace_header,
            )

        return Target(None, found.fifo, publish_one, lambda: _check(client, found))

    send_all(endpoint, find_target, **message)


async def _check(client: Client, topic: Topic) -> None:
    """An empty batch is refused as such only after the checks of rights and policy."""
    try:
        await client.call(f"{TOPICS}PublishBatch", TopicArn=topic.arn)
    except Refused as error:
        if error.code != "EmptyBatchRequest":
            raise
