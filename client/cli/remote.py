"""What the commands that talk to a running cluster share."""

import asyncio
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import click

from quorumq.client.blocking import BlockingClient
from quorumq.client.cli.options import Parsed, matching
from quorumq.client.errors import Refused
from quorumq.client.queues import Client
from quorumq.client.transport import (
    DEFAULT_ENDPOINT,
    ENDPOINT_VARIABLES,
    Transport,
    parse_endpoints,
)

PATIENCE_S = 3  # a person is waiting, and a wrong endpoint is the likely cause of a silence

T = TypeVar("T")
Command = Callable[..., None]

_ENDPOINTS = Parsed("URL,...", lambda text: [str(url) for url in parse_endpoints(text)])
_QUEUE = r"(https?://[!-~]+/)?[A-Za-z0-9_-]{1,80}(\.fifo)?"

# Call this with a `help` text, for a command whose --endpoint has no default.
make_endpoint_option = functools.partial(click.option, "--endpoint", type=_ENDPOINTS)
endpoint_option = make_endpoint_option(
    envvar=ENDPOINT_VARIABLES, default=DEFAULT_ENDPOINT, help="Any node, or several."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
queue_argument = click.argument("queue", type=matching("QUEUE", _QUEUE, "a queue's name or URL"))
create_option = click.option("--create", is_flag=True, help="Create the queue if it is missing.")


def with_client(command: Command) -> Command:
    """Add --endpoint, and pass the command a client of that endpoint as its first argument."""

    @functools.wraps(command)
    def run(endpoint: list[str], **given: Any) -> None:
        with BlockingClient(endpoint, patience_s=PATIENCE_S) as client:
            command(client, **given)

    return endpoint_option(run)


async def find_queue(endpoint: list[str], name: str, create: bool) -> str:
    """The queue's URL. The command's later calls are more patient than this first one."""
    name = name.rpartition("/")[2]
    async with Client(endpoint, patience_s=PATIENCE_S) as client:
        try:
            return (await client.queue(name)).url
        except Refused as error:
            if not error.code.endswith("NonExistentQueue"):
                raise
            if not create:
                raise click.ClickException(f"{error.message} Pass --create to make it.") from error
        return (await client.create_queue(name)).url


def ask_node(transport: Transport, method: str, path: str, **query: str) -> dict[str, Any]:
    async def ask() -> dict[str, Any]:
        async with transport:
            return await transport.call_path(method, path, **query)

    return asyncio.run(ask())


def polled(fetch: Callable[[], T], pause_s: float = 0.2) -> Iterator[T]:
    """The result of `fetch` now, and again after each pause."""
    while True:
        yield fetch()
        time.sleep(pause_s)
