"""What `quorumq send` and `quorumq topic publish` share: a body, or lines of standard input."""

import asyncio
import os
import signal
import stat
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple

import click

from quorumq.client.async_client import Client
from quorumq.client.batching import CAUSED_BY_AN_ENTRY
from quorumq.client.cli.attributes import attribute_option
from quorumq.client.cli.json_lines import JSON_LINE_BYTES_MAX, Outgoing, parse_json_line
from quorumq.client.cli.lines import Line, LineSplitter
from quorumq.client.cli.options import any_text
from quorumq.client.cli.remote import Command
from quorumq.client.errors import Refused, Unreachable
from quorumq.client.messages import BATCH_ENTRIES_MAX, Sent, Typed
from quorumq.client.settings import ClientSettings
from quorumq.client.terminal import escaped

_CHUNK_BYTES = 65_536
_FIFO_ID = any_text("ID")

_Send = Callable[[str], Awaitable[Sent]]


class Recipient(NamedTuple):
    queue_name: str | None  # a topic has none
    fifo: bool
    send: Callable[[Outgoing, str | None], Awaitable[Sent]]  # with its deduplication id
    # It has the server check the caller's rights and this content, and stores nothing.
    check: Callable[[Outgoing], Coroutine[Any, Any, None]]


def message_options(command: Command) -> Command:
    """The command passes these on to `send_all`."""
    options: list[Any] = [
        click.argument("body", required=False),
        click.option(
            "--group", type=_FIFO_ID, help="The message group.  [default on FIFO: default]"
        ),
        click.option(
            "--deduplication-id", type=_FIFO_ID, help="For BODY.  [default on FIFO: random]"
        ),
        attribute_option,
        click.option(
            "--json",
            "as_json",
            is_flag=True,
            help="Take the JSON of `receive`, `peek` and `salvage`.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def send_all(
    settings: ClientSettings,
    find_target: Callable[[Client], Coroutine[Any, Any, Recipient]],
    body: str | None,
    group: str | None,
    deduplication_id: str | None,
    attributes: dict[str, Typed],
    as_json: bool,
) -> None:
    if deduplication_id and body is None:
        raise click.UsageError("--deduplication-id needs BODY: it would drop all lines but one.")

    def with_flags(line: Outgoing) -> Outgoing:
        return line._replace(
            attributes={**attributes, **line.attributes},
            group_id=line.group_id or group or ("default" if target.fifo else None),
        )

    async def send_one(text: str) -> Sent:
        line = parse_json_line(text, target.queue_name) if as_json else Outgoing(text, {})
        # Without a random id, content-based deduplication would drop a log's repeated lines.
        # A replayed message's own id would drop it too, for five minutes after its first send.
        random_id = uuid.uuid4().hex if target.fifo else None
        return await target.send(with_flags(line), deduplication_id or random_id)

    with asyncio.Runner() as runner:
        client = Client(settings)
        try:
            target = runner.run(find_target(client))
            if body is not None:
                click.echo(runner.run(send_one(body)).id)
                return
            # A line that has been read is gone from its source, so a refusal must come first.
            runner.run(target.check(with_flags(Outgoing("", {}))))
            splitter = LineSplitter(JSON_LINE_BYTES_MAX) if as_json else LineSplitter()
            if _send_input(runner, splitter, send_one, as_json):
                raise SystemExit(1)
        finally:
            runner.run(client.close())


def _send_input(
    runner: asyncio.Runner, splitter: LineSplitter, send_one: _Send, as_json: bool
) -> int:
    """Send standard input to its end, and return how many lines were refused."""
    refused, reading, interrupted = 0, False, False
    # What comes through a pipe may be nowhere else any more, as `quorumq receive` deletes it.
    is_only_copy = not (os.isatty(0) or stat.S_ISREG(os.fstat(0).st_mode))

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
        unsent = {line.number: line for line in lines}
        try:
            runner.run(_send_lines(unsent, send_one, stops=is_only_copy and as_json))
        finally:
            if is_only_copy:
                for line in unsent.values():
                    click.echo(escaped(line.text) if os.isatty(1) else line.text.encode())
        refused += len(unsent)
        if not chunk:
            return refused
    raise click.Abort


async def _send_lines(unsent: dict[int, Line], send_one: _Send, stops: bool) -> None:
    """Each line that is sent leaves `unsent`. With `stops`, a refusal ends the command."""

    async def problem_with(line: Line) -> str | None:
        try:
            if not line.problem:
                await send_one(line.text)
                del unsent[line.number]
        except Refused as error:
            if not error.code.endswith(CAUSED_BY_AN_ENTRY):
                raise
            return error.message
        return line.problem

    lines = list(unsent.values())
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
                click.echo(escaped(f"Line {line.number} was not sent. {problem}"), err=True)
        if stops and any(problems):
            raise click.ClickException("Stopped. What was read but not sent is on standard output.")
