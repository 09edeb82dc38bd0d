"""`quorumq receive`."""

import asyncio
import contextlib
import itertools
import signal
import sys
from collections.abc import Callable

import click

from quorumq.client.async_client import Client
from quorumq.client.cli.json_lines import as_json_line
from quorumq.client.cli.output import GaveUp, Output
from quorumq.client.cli.remote import create_option, endpoint_option, find_queue, queue_argument
from quorumq.client.consumer import Consumer
from quorumq.client.messages import Message
from quorumq.client.settings import ClientSettings
from quorumq.client.terminal import escaped, log_to_stderr

_MESSAGES_PER_SYNC_MAX = 50


@click.command()
@queue_argument
@endpoint_option
@create_option
@click.option("--follow", is_flag=True, help="Wait for more when the queue is empty.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each message.")
@click.option("--count", type=click.IntRange(1), help="Stop after this many messages.")
def receive(
    queue: str,
    settings: ClientSettings,
    create: bool,
    follow: bool,
    as_json: bool,
    count: int | None,
) -> None:
    """Print messages until the queue is empty, deleting each once it has arrived.

    In a pipe, that is when the other end has read it. In a file, it is when it is on disk.
    """
    if sys.stdout is None:  # a socket would get descriptor 1, and the messages would go there
        raise click.ClickException("Standard output is closed.")
    output = Output(sys.stdout.fileno())

    def as_line(message: Message) -> bytes:
        text = as_json_line(message) if as_json else message.body
        return f"{escaped(text) if output.is_terminal else text}\n".encode()

    async def run() -> None:
        async with Client(settings) as client:
            source = await client.queue(await find_queue(settings, queue, create))
            async with source.consumer(until_empty=not follow, prefetch=count and 0) as consumer:
                _stop_when_signalled(consumer, output)
                await _print(consumer, output, as_line, count, source.fifo)

    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(run())


def _stop_when_signalled(consumer: Consumer, output: Output) -> None:
    loop = asyncio.get_running_loop()

    def stop() -> None:
        consumer.stop()
        output.give_last_chance()
        loop.remove_signal_handler(signal.SIGINT)  # the next Ctrl-C does not wait

    for number in signal.SIGINT, signal.SIGTERM:
        loop.add_signal_handler(number, stop)


async def _print(
    consumer: Consumer,
    output: Output,
    as_line: Callable[[Message], bytes],
    count: int | None,
    fifo: bool,
) -> None:
    pending: list[Message] = []  # taken, and not yet known to have arrived

    async def delete_pending() -> None:
        if output.is_file and pending:
            await asyncio.to_thread(output.sync)
        while pending:
            consumer.succeed(pending.pop())

    # Messages share a file's fsync, unless FIFO makes each wait for the delete of the one before.
    pending_max = _MESSAGES_PER_SYNC_MAX if output.is_file and not fifo else 1
    try:
        for _ in itertools.islice(itertools.count(), count):
            if (message := await consumer.take()) is None:
                break
            pending.append(message)
            await asyncio.to_thread(output.write, as_line(message))
            if len(pending) >= pending_max or not consumer.waiting:
                await delete_pending()
        await delete_pending()
    except GaveUp:
        pass
    except OSError as error:
        reason = f"Cannot write to standard output: {error.strerror}."
        raise click.ClickException(f"{reason} What did not arrive stays in the queue.") from error
    finally:
        consumer.stop()
        for message in pending:
            consumer.give_back(message)
