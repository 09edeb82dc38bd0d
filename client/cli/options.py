"""The QUEUE argument that `send`, `receive` and `work` share."""

import click

from quorumq.client.errors import Refused
from quorumq.client.queues import Client
from quorumq.node.cli.options import matching

queue_argument = click.argument(
    "queue",
    type=matching(
        "QUEUE", r"(https?://[!-~]+/)?[A-Za-z0-9_-]{1,80}(\.fifo)?", "a queue's name or URL"
    ),
)
create_option = click.option("--create", is_flag=True, help="Create the queue if it is missing.")


async def find_queue(endpoints: list[str], name: str, create: bool) -> str:
    """Its URL. Gives up sooner than later calls do, as a wrong endpoint is the likely cause."""
    name = name.rpartition("/")[2]
    async with Client(endpoints, patience_s=3) as client:
        try:
            return (await client.queue(name)).url
        except Refused as error:
            if not error.code.endswith("NonExistentQueue"):
                raise
            if not create:
                raise click.ClickException(f"{error.message} Pass --create to make it.") from error
        return (await client.create_queue(name)).url
