"""The options that pick messages out of a queue, and the search for those messages."""

import functools
import re
import sys
import time
from collections.abc import Generator
from datetime import datetime
from typing import Any

import click

from quorumq.client import BlockingClient
from quorumq.client.blocking import BlockingQueue
from quorumq.client.cli.durations import seconds_in
from quorumq.client.cli.options import Parsed, matching
from quorumq.client.cli.remote import Command
from quorumq.client.terminal import escaped, table

Selection = dict[str, Any]  # as parameters of QuorumQ.PeekMessages
Found = dict[str, Any]

SHOWN_CHARACTERS = 100
_PAGE_SIZE = 500
_ESCAPE = re.compile(r"\\{1,4}u([0-9a-fA-F]{4})")


def _epoch_ms(text: str) -> int:
    text = text.strip()
    if (age_s := seconds_in(text)) is not None:
        return int((time.time() - age_s) * 1000)
    try:
        return int(datetime.fromisoformat(text).timestamp() * 1000)
    except (ValueError, OverflowError):
        reason = "is neither a time such as 2027-03-01T09:00, nor an age such as 90m, 2h or 1d"
        raise ValueError(f"{text!r} {reason}") from None


def _text(text: str) -> str:
    if not text.strip():  # an unset variable in a script must not pick every message
        raise ValueError("it is empty")
    return text


_TIME = Parsed("TIME", _epoch_ms)
_ID = matching("ID", "(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "a whole message id")
_SOURCE = Parsed("QUEUE", lambda name_or_arn: re.split("[:/]", _text(name_or_arn).strip())[-1])
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "Match": ("--match", {"type": Parsed("TEXT", _text), "help": "In a body, attribute or id."}),
    "MessageIds": ("--id", {"type": _ID, "multiple": True, "help": "Can be repeated."}),
    "State": ("--state", {"type": click.Choice(["visible", "in-flight", "delayed"])}),
    "Source": ("--source", {"type": _SOURCE, "help": "Where it was dead-lettered from."}),
    "SentAfter": ("--sent-after", {"type": _TIME, "help": "A time, or an age such as 2h."}),
    "SentBefore": ("--sent-before", {"type": _TIME}),
}


def with_selection(command: Command) -> Command:
    """Add the options, and pass the command a `selection`, which is empty if none was given."""

    @functools.wraps(command)
    def run(*arguments: Any, **given: Any) -> None:
        values = {parameter: given.pop(parameter.lower()) for parameter in _OPTIONS}
        values["State"] = values["State"] and values["State"].replace("-", " ")
        selection = {name: value for name, value in values.items() if value not in (None, ())}
        command(*arguments, selection=selection, **given)

    decorated: Command = run
    for parameter, (flag, settings) in reversed(_OPTIONS.items()):
        decorated = click.option(flag, parameter.lower(), **settings)(decorated)
    return decorated


def search(
    client: BlockingClient,
    source: BlockingQueue,
    selection: Selection,
    characters: int | None,
    count: int,
) -> Generator[Found, None, None]:
    """From the oldest. `count` only says how many to fetch at a time."""
    request = selection | {"MaxResults": min(count, _PAGE_SIZE), "MaxBodyCharacters": characters}
    if (name := selection.get("Source")) and not _is_known(client, name):
        click.echo(escaped(f"Warning: This key sees no queue named {name}."), err=True)
    is_shown = bool(selection) and sys.stderr.isatty()
    size, after = sum(source.counts()) if is_shown else 0, "0"
    with click.progressbar(
        length=size, label="Searching", show_pos=True, file=sys.stderr, hidden=not is_shown
    ) as bar:
        while after:
            page = client.call("QuorumQ.PeekMessages", QueueUrl=source.url, After=after, **request)
            bar.update(page["Scanned"])
            yield from page["Messages"]
            after = page.get("Next", "")


def _is_known(client: BlockingClient, queue: str) -> bool:
    return bool(client.call("QuorumQ.DescribeQueues", QueueName=queue)["Total"])


def as_table(messages: list[Found]) -> str:
    return table(("ID", "SENT", "STATE", "RECEIVES", "SOURCE", "BODY"), map(_row, messages))


def _row(message: Found) -> tuple[str, ...]:
    attributes = message["Attributes"]
    sent = datetime.fromtimestamp(int(attributes["SentTimestamp"]) / 1000)
    body = f"{message['Body']}..." if message["BodyIsCut"] else message["Body"]
    body = message.get("Excerpt", "")[:SHOWN_CHARACTERS] or body
    receives = attributes["ApproximateReceiveCount"]
    source = attributes.get("DeadLetterQueueSourceArn", "-").rpartition(":")[2]
    body = _ESCAPE.sub(_letter_for, body)
    return message["MessageId"], f"{sent:%F %T}", message["State"], receives, source, body


def _letter_for(escape: re.Match[str]) -> str:
    """JSON's writers often escape the letters that a person is looking for."""
    character = chr(int(escape[1], 16))
    return character if character.isalpha() else escape[0]
