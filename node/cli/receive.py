"""`quorumq receive`."""

import asyncio
import contextlib
import itertools
import os
import signal
import sys

import click
import msgspec

from quorumq.client.blocking import BlockingClient
from quorumq.client.messages import Message
from quorumq.node.cli.named_queue import create_option, find_queue, queue_argument
from quorumq.node.cli.options import endpoint_option
from quorumq.node.cli.terminal import escaped, log_to_stderr

_JSON_FIELDS = (
    *("id", "body", "attributes", "sent_at", "first_received_at", "receive_count"),
    *("group_id", "deduplication_id", "sequence_number"),
)


@click.command()
@queue_argument
@endpoint_option
@create_option
@click.option("--follow", is_flag=True, help="Wait for more when the queue is empty.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each message.")
@click.option("--count", type=click.IntRange(1), help="Stop after this many messages.")
def receive(
    queue: str, endpoint: list[str], create: bool, follow: bool, as_json: bool, count: int | None
) -> None:
    """Print messages until the queue is empty, deleting each once it is written out."""
    if sys.stdout is None:  # its number would go to a socket, and the messages with it
        raise click.ClickException("Standard output is closed.")
    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    url = asyncio.run(find_queue(endpoint, queue, create))
    on_terminal = sys.stdout.isatty()
    with contextlib.suppress(KeyboardInterrupt), BlockingClient(endpoint) as client:
        consumer = client.queue(url).consumer(until_empty=not follow, prefetch=count and 0)
        with consumer as messages:
            for message in itertools.islice(messages, count):
                text = _as_json(message) if as_json else message.body
                _write_out(escaped(text) if on_terminal else text)


def _as_json(message: Message) -> str:
    return msgspec.json.encode({name: getattr(message, name) for name in _JSON_FIELDS}).decode()


def _write_out(text: str) -> None:
    """Past Python's buffer, so that a failure shows before the message is deleted."""
    rest = memoryview(f"{text}\n".encode())
    try:
        while rest:
            rest = rest[os.write(sys.stdout.fileno(), rest) :]
    except OSError as error:
        reason = f"Cannot write to standard output: {error.strerror}."
        raise click.ClickException(f"{reason} The message stays in the queue.") from error
