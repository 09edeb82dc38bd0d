"""`quorumq topic publish`."""

from typing import Any

import click

from quorumq.client.async_client import Client
from quorumq.client.cli.json_lines import Outgoing
from quorumq.client.cli.remote import (
    PATIENCE_S,
    endpoint_option,
    if_unknown_to_the_node,
    topic_argument,
)
from quorumq.client.cli.sending import Recipient, message_options, send_all
from quorumq.client.messages import Sent, attributes_to_wire
from quorumq.client.parameters import given
from quorumq.client.settings import ClientSettings
from quorumq.client.topics import TOPICS


@click.command()
@topic_argument
@endpoint_option
@click.option("--subject", help="It goes in the envelope.")
@message_options
def publish(name: str, settings: ClientSettings, subject: str | None, **message: Any) -> None:
    """Publish BODY and print its id, or publish each line of standard input as it arrives.

    Blank lines are skipped. A line that the topic cannot take is reported by number, the rest are
    published, and the exit status is 1.
    """

    async def find_target(client: Client) -> Recipient:
        async with Client(settings, patience_s=PATIENCE_S) as impatient:
            arn = (await impatient.topic(name)).arn
        found = await client.topic(arn)

        async def publish_one(content: Outgoing, deduplication_id: str | None) -> Sent:
            return await found.publish(
                content.body,
                attributes=content.attributes,
                subject=subject,
                group_id=content.group_id,
                deduplication_id=deduplication_id,
                trace_header=content.trace_header,
            )

        async def check(content: Outgoing) -> None:
            request = given(
                Subject=subject,
                MessageAttributes=attributes_to_wire(content.attributes),
                MessageGroupId=content.group_id,
                MessageDeduplicationId="check" if found.fifo else None,
            )
            advice = "This node cannot check a message before the input is read. Upgrade it."
            with if_unknown_to_the_node(advice):
                await client.call(f"{TOPICS}CheckMessage", TopicArn=arn, Message="check", **request)

        return Recipient(None, found.fifo, publish_one, check)

    send_all(settings, find_target, **message)
