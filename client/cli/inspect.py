"""`quorumq peek`, `redrive` and `remove`."""

import contextlib
import json
import sys
import time
from collections import Counter
from functools import partial
from itertools import islice
from typing import Any

import click

from quorumq.client import BlockingClient
from quorumq.client.blocking import BlockingQueue
from quorumq.client.cli.options import yes_option
from quorumq.client.cli.remote import confirm_at, json_option, polled, with_client
from quorumq.client.cli.selection import (
    SHOWN_CHARACTERS,
    Found,
    Selection,
    as_table,
    search,
    with_selection,
)
from quorumq.client.terminal import escaped

Place = dict[str, str | None]

_PICKED_MAX = 100  # in one call
_SHOWN_MAX = 10
_MOVED, _TO_MOVE = "ApproximateNumberOfMessagesMoved", "ApproximateNumberOfMessagesToMove"
_OBSTACLES = {
    "CouldNotDetermineMessageSource": "a message that has no source queue to go back to",
    "AWS.SimpleQueueService.NonExistentQueue": "a message whose destination has been deleted",
    "AccessDenied": "a message whose source queue this key may not send to",
}


@click.command()
@click.argument("queue")
@with_selection
@click.option("--count", default=10, type=click.IntRange(1), help="How many, from the oldest.")
@with_client
@json_option
def peek(
    client: BlockingClient, queue: str, selection: Selection, count: int, as_json: bool
) -> None:
    """Show or search messages, and change nothing. With --json, each is whole, on a line."""
    source, characters = client.queue(queue), None if as_json else SHOWN_CHARACTERS
    shown: list[Found] = []
    try:
        with contextlib.closing(search(client, source, selection, characters, count)) as messages:
            for message in islice(messages, count):
                click.echo(json.dumps(message)) if as_json else shown.append(message)
    finally:  # Ctrl-C still shows what was found
        if shown:
            click.echo(as_table(shown))
    if not (shown or as_json):
        click.echo("No message matches." if selection else "The queue is empty.", err=True)
    elif selection and len(shown) == count:
        click.echo(f"It stopped at {count:,}. There may be more: raise --count.", err=True)


@click.command()
@click.argument("queue")
@with_selection
@click.option("--to", metavar="QUEUE", help="[default: where each message came from]")
@click.option("--per-second", type=click.IntRange(1, 500), help="[default: no limit]")
@with_client
@json_option
def redrive(
    client: BlockingClient,
    queue: str,
    selection: Selection,
    to: str | None,
    per_second: int | None,
    as_json: bool,
) -> None:
    """Move the messages out of a dead-letter queue, or only some. Ctrl-C stops it."""
    source, target = client.queue(queue), client.queue(to) if to else None
    destination = target.name if target else None
    if destination == source.name:
        raise click.UsageError("--to must name another queue than the one that is redriven.")
    move = partial(_act, client, "QuorumQ.MoveMessages", per_second=per_second)
    if selection:
        places, _ = _pick(client, source, selection)
        _report("Moved", *move(places, QueueUrl=source.url, Destination=destination), as_json)
        return
    task = _run_task(client, source, target, per_second)
    moved = f"Moved {task[_MOVED]:,} of {task[_TO_MOVE]:,} messages"
    if as_json:
        click.echo(json.dumps(task))
    if task["Status"] == "FAILED":
        stopped = f"{moved}, and stopped at {_OBSTACLES[task['FailureReason']]}."
        if as_json or to:
            raise click.ClickException(stopped)
        click.echo(f"{stopped} Going on with the others.", err=True)
        places, _ = _pick(client, source, {"State": "visible"})
        done, left = move(places, QueueUrl=source.url)
        _report("Moved", task[_MOVED] + done, left, as_json)
    elif task["Status"] != "COMPLETED":
        raise click.ClickException(
            f"{moved}, and was stopped. The rest are still in {source.name}."
        )
    elif not as_json:
        click.echo(f"{moved}.")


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
    places, first = _pick(client, source, selection)
    if not yes:
        click.echo(as_table(first), err=True)
        confirm_at(client.endpoints, f"Delete {len(places):,} messages from {queue} for good?")
    _report(
        "Deleted", *_act(client, "QuorumQ.RemoveMessages", places, QueueUrl=source.url), as_json
    )


def _run_task(
    client: BlockingClient,
    source: BlockingQueue,
    target: BlockingQueue | None,
    per_second: int | None,
) -> dict[str, Any]:
    list_tasks = partial(client.call, "ListMessageMoveTasks", SourceArn=source.arn())
    reports = polled(lambda: list_tasks()["Results"][0])
    handle = source.redrive(target, per_second=per_second)
    try:
        task: dict[str, Any] = next(reports)
        with click.progressbar(
            length=task[_TO_MOVE], show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty()
        ) as bar:
            bar.update(task[_MOVED])
            while task["Status"] == "RUNNING":
                task = next(reports)
                bar.update(task[_MOVED] - bar.pos)
    except KeyboardInterrupt:
        client.call("CancelMessageMoveTask", TaskHandle=handle)
        task = list_tasks()["Results"][0]
    return task


def _pick(
    client: BlockingClient, source: BlockingQueue, selection: Selection
) -> tuple[list[Place], list[Found]]:
    """The places of all, and the first few. All are found first, so that none goes round twice."""
    places: list[Place] = []
    first: list[Found] = []
    unseen = {each.lower() for each in selection.get("MessageIds", ())}
    for message in search(client, source, selection, SHOWN_CHARACTERS, sys.maxsize):
        group = message["Attributes"].get("MessageGroupId")
        places.append({"Position": message["Position"], "MessageGroupId": group})
        first += [message] * (len(first) < _SHOWN_MAX)
        unseen.discard(message["MessageId"])
    if unseen or not places:
        what = f"with the id {min(unseen)} " if unseen else ""
        raise click.ClickException(f"No message {what}matches, so nothing was changed.")
    return places, first


def _act(
    client: BlockingClient,
    action: str,
    places: list[Place],
    per_second: int | None = None,
    **parameters: str | None,
) -> tuple[int, Counter[str]]:
    """Return how many were done, and how many were left for each reason."""
    done, left, began = 0, Counter[str](), time.monotonic()
    step = min(per_second or _PICKED_MAX, _PICKED_MAX)
    try:
        for start in range(0, len(places), step):
            time.sleep(max(began + start / per_second - time.monotonic(), 0) if per_second else 0)
            answer = client.call(action, Messages=places[start : start + step], **parameters)
            done += answer["Done"]
            left.update(each["Message"] for each in answer["Failed"])
    except KeyboardInterrupt:
        reason = f"It was stopped, though up to {step} of these may have been under way."
        left[reason] = len(places) - done - left.total()
    return done, left


def _report(verb: str, done: int, left: Counter[str], as_json: bool) -> None:
    total = done + left.total()
    summary = f"{verb} {done:,} of {total:,} messages."
    click.echo(json.dumps({"Done": done, "Left": left}) if as_json else summary)
    if left:
        reasons = " ".join(f"{count:,} not: {reason}" for reason, count in left.items())
        raise click.ClickException(escaped(reasons))
