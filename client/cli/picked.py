"""Acting on the messages that a search has picked, and `quorumq remove`, which only does that."""

import json
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import click

from quorumq.client import BlockingClient, Refused, Unreachable
from quorumq.client.blocking import BlockingQueue
from quorumq.client.cli.options import yes_option
from quorumq.client.cli.remote import confirm_at, json_option, with_client
from quorumq.client.cli.selection import (
    SHOWN_CHARACTERS,
    Found,
    Selection,
    as_table,
    search,
    with_selection,
)
from quorumq.client.terminal import escaped

MessageAddress = dict[str, str | None]

_PICKED_MAX = 100  # in one call
_SHOWN_MAX = 20


class Picked(NamedTuple):
    addresses: list[MessageAddress]
    first: list[Found]


@dataclass
class Outcome:
    done: int = 0
    left: Counter[str] = field(default_factory=Counter)  # by reason


@click.command()
@click.argument("queue")
@with_selection
@yes_option
@with_client
@json_option
def remove(
    client: BlockingClient, queue: str, selection: Selection, yes: bool, as_json: bool
) -> None:
    """Delete some of a queue's messages, such as by --id or --match."""
    if not selection:
        raise click.UsageError("Say which, as with --id or --match. `queue purge` deletes all.")
    source = client.queue(queue)
    picked = pick(client, source, selection)
    if not yes:
        confirm(client, picked, f"Delete {len(picked.addresses):,} messages from {queue} for good?")
    outcome = act(client, "QuorumQ.RemoveMessages", picked.addresses, QueueUrl=source.url)
    report("Deleted", outcome, as_json)


def pick(client: BlockingClient, source: BlockingQueue, selection: Selection) -> Picked:
    """All are found before any is moved, so that none goes round twice."""
    picked = Picked([], [])
    unseen = {each.lower() for each in selection.get("MessageIds", ())}
    for message in search(client, source, selection, SHOWN_CHARACTERS, sys.maxsize):
        group = message["Attributes"].get("MessageGroupId")
        picked.addresses.append({"Position": message["Position"], "MessageGroupId": group})
        if len(picked.first) < _SHOWN_MAX:
            picked.first.append(message)
        unseen.discard(message["MessageId"])
    if unseen or not picked.addresses:
        what = f"with the id {min(unseen)} " if unseen else ""
        raise click.ClickException(f"No message {what}matches, so nothing was changed.")
    return picked


def confirm(client: BlockingClient, picked: Picked, question: str) -> None:
    click.echo(as_table(picked.first), err=True)
    if more := len(picked.addresses) - len(picked.first):
        click.echo(f"And {more:,} more, which `quorumq peek` shows with --count.", err=True)
    confirm_at(client.endpoints, question)


def stop_as_on_ctrl_c() -> None:
    """A command that is told to end must still say what it has done."""
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is signal.SIG_DFL:  # nohup has its reason to ignore one
            signal.signal(number, signal.default_int_handler)


def act(
    client: BlockingClient,
    action: str,
    addresses: list[MessageAddress],
    per_second: int | None = None,
    **parameters: str | None,
) -> Outcome:
    outcome, began = Outcome(), time.monotonic()
    step = min(per_second or _PICKED_MAX, _PICKED_MAX)
    stop_as_on_ctrl_c()
    try:
        for start in range(0, len(addresses), step):
            if per_second:
                time.sleep(max(began + start / per_second - time.monotonic(), 0))
            answer = client.call(action, Messages=addresses[start : start + step], **parameters)
            outcome.done += answer["Done"]
            outcome.left.update(each["Message"] for each in answer["Failed"])
    except (KeyboardInterrupt, Refused, Unreachable) as error:
        reason = f"{str(error).rstrip('.') or 'It was stopped'}."
        if not isinstance(error, Refused) or error.after_retry:
            reason += f" Up to {step} of these may have been under way."
        outcome.left[reason] = len(addresses) - outcome.done - outcome.left.total()
    return outcome


def report(verb: str, outcome: Outcome, as_json: bool, **more: Any) -> None:
    done, left = outcome.done, +outcome.left
    summary = f"{verb} {done:,} of {done + left.total():,} messages."
    click.echo(json.dumps(more | {"Done": done, "Left": left}) if as_json else summary)
    if left:
        reasons = " ".join(f"{count:,} stayed: {reason}" for reason, count in left.items())
        raise click.ClickException(escaped(reasons))
