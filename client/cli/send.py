"""`quorumq send`."""

import asyncio
import os
import signal
import uuid
from collections.abc import Awaitable, Callable

import click

from quorumq.client.cli.attributes import attribute_option
from quorumq.client.cli.json_lines import JSON_LINE_BYTES_MAX, Content, parse_json_line
from quorumq.client.cli.lines import Line, LineSplitter
from quorumq.client.cli.options import matching
from quorumq.client.cli.remote import create_option, endpoint_option, find_queue, queue_argument
from quorumq.client.errors import Refused, Unreachable
from quorumq.client.messages import BATCH_ENTRIES_MAX, Sent, Typed
from quorumq.client.queues import Client, Queue
from quorumq.client.terminal import escaped

_CHUNK_BYTES = 65_536
_FIFO_ID = matching("ID", "[!-~]{1,128}", "1 to 128 ASCII letters, digits or punctuation marks")
_ABOUT_THE_LINE = ("InvalidParameterValue", "InvalidMessageContents")

_Send = Callable[[str], Awaitable[Sent]]


@click.command()
@queue_argument
@click.argument("body", required=False)
@endpoint_option
@create_option
@click.option("--group", type=_FIFO_ID, help="The message group.  [default on FIFO: default]")
@click.option("--deduplication-id", type=_FIFO_ID, help="For BODY.  [default on FIFO: random]")
@click.option("--delay-seconds", type=click.IntRange(0, 900), help="Hide it for this long first.")
@attribute_option
@click.option(
    "--json", "as_json", is_flag=True, help="Take the JSON of `receive`, `peek` and `salvage`."
)
def send(
    queue: str,
    body: str | None,
    endpoint: list[str],
    create: bool,
    group: str | None,
    deduplication_id: str | None,
    delay_seconds: int | None,
    attributes: dict[str, Typed],
    as_json: bool,
) -> None:
    """Send BODY and print its id, or send each line of standard input as it arrives.

    Blank lines are skipped. A line that SQS cannot take is reported by number, the rest are sent,
    and the exit status is 1.
    """
    if deduplication_id and body is None:
        raise click.UsageError("--deduplication-id needs BODY: it would drop all lines but one.")
    if delay_seconds and queue.endswith(".fifo"):
        raise click.UsageError("A FIFO queue takes no --delay-seconds. Set its DelaySeconds.")
    with asyncio.Runner() as runner:
        client = Client(endpoint)
        target = runner.run(client.queue(runner.run(find_queue(endpoint, queue, create))))

        async def send_one(text: str) -> Sent:
            line = parse_json_line(text, target.name) if as_json else Content(text, {})
            # Without a random id, content-based deduplication would drop a log's repeated lines.
            # A replayed message's own id would drop it too, for five minutes after its first send.
            return await target.send(
                line.body,
                attributes={**attributes, **line.attributes},
                delay_s=delay_seconds,
                group_id=line.group_id or group or ("default" if target.fifo else None),
                deduplication_id=deduplication_id or (uuid.uuid4().hex if target.fifo else None),
                trace_header=line.trace_header,
            )

        try:
            if body is not None:
                click.echo(runner.run(send_one(body)).id)
                return
            runner.run(_check_that_it_takes_sends(client, target))
            splitter = LineSplitter(JSON_LINE_BYTES_MAX) if as_json else LineSplitter()
            if _send_input(runner, splitter, send_one):
                raise SystemExit(1)
        finally:
            runner.run(client.close())


async def _check_that_it_takes_sends(client: Client, queue: Queue) -> None:
    """A line that has been read is gone from its source, so a refusal must come before the first.

    An entry without a body meets the checks of rights, policy and disk space, and stores nothing.
    """
    entry = {"Id": "check", "MessageGroupId": "check"}
    await client.call("SendMessageBatch", QueueUrl=queue.url, Entries=[entry])


def _send_input(runner: asyncio.Runner, splitter: LineSplitter, send_one: _Send) -> int:
    """Send standard input to its end, and return how many lines were refused."""
    refused, reading, interrupted = 0, False, False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if reading or interrupted:
            raise KeyboardInterrupt
        interrupted = True  # what was read is gone from its source, so it is sent first

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, interrupt)
    while not interrupted:
        try:
            reading = True
            chunk = os.read(0, _CHUNK_BYTES)
            reading = False
            lines = splitter.feed(chunk)
        except (OSError, UnicodeError) as error:
            raise click.ClickException(f"Cannot read standard input: {error}") from error
        refused += runner.run(_send_lines(lines, send_one))
        if not chunk:
            return refused
    raise click.Abort


async def _send_lines(lines: list[Line], send_one: _Send) -> int:
    async def problem_with(line: Line) -> str | None:
        try:
            if not line.problem:
                await send_one(line.text)
        except Refused as error:
            if error.code not in _ABOUT_THE_LINE:
                raise
            return error.message
        return line.problem

    refused = 0
    for start in range(0, len(lines), BATCH_ENTRIES_MAX):  # one batch at a time keeps the order
        batch = lines[start : start + BATCH_ENTRIES_MAX]
        problems = await asyncio.gather(*map(problem_with, batch), return_exceptions=True)
        for line, problem in zip(batch, problems, strict=True):
            if isinstance(problem, Refused | Unreachable):
                raise click.ClickException(
                    escaped(f"Line {line.number} and those after it may not be sent. {problem}")
                )
            if isinstance(problem, BaseException):
                raise problem
            if problem:
                refused += 1
                click.echo(escaped(f"Line {line.number} was not sent. {problem}"), err=True)
    return refused
