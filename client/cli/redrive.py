"""`quorumq redrive`."""

import contextlib
import sys
from functools import partial
from typing import Any

import click

from quorumq.client import BlockingClient, Refused, Unreachable
from quorumq.client.blocking import BlockingQueue
from quorumq.client.cli import picked
from quorumq.client.cli.options import any_text, yes_option
from quorumq.client.cli.picked import Outcome
from quorumq.client.cli.remote import json_option, polled, with_client
from quorumq.client.cli.selection import Selection, with_selection

Task = dict[str, Any]  # as ListMessageMoveTasks gives it

_MOVE = "QuorumQ.MoveMessages"
_MOVED, _TO_MOVE = "ApproximateNumberOfMessagesMoved", "ApproximateNumberOfMessagesToMove"
_OBSTACLES = {
    "CouldNotDetermineMessageSource": "a message that has no source queue to go back to",
    "AWS.SimpleQueueService.NonExistentQueue": "a message whose destination has been deleted",
    "AccessDenied": "a message whose source queue this key may not send to",
}


@click.command()
@click.argument("queue")
@with_selection
@click.option("--to", type=any_text("QUEUE"), help="[default: where each message came from]")
@click.option("--per-second", type=click.IntRange(1), help="[default: no limit]")
@yes_option
@with_client
@json_option
def redrive(
    client: BlockingClient,
    queue: str,
    selection: Selection,
    to: str | None,
    per_second: int | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Move the messages out of a dead-letter queue, or only some. Ctrl-C stops it.

    It shows what a search has found, and asks, unless each message was named by --id.
    """
    source, target = client.queue(queue), client.queue(to) if to else None
    destination = target.name if target else None
    if destination == source.name:
        raise click.UsageError("--to must name another queue than the one that is redriven.")
    if not selection:
        task, outcome = _move_all(client, source, target, per_second)
        picked.report("Moved", outcome, as_json, **task)
        return
    found = picked.pick(client, source, selection)
    if not (yes or "MessageIds" in selection):
        where = f"to {destination}" if destination else "back to where they came from"
        picked.confirm(client, found, f"Move {len(found.addresses):,} messages {where}?")
    outcome = picked.act(
        client, _MOVE, found.addresses, per_second, QueueUrl=source.url, Destination=destination
    )
    picked.report("Moved", outcome, as_json)


def _move_all(
    client: BlockingClient,
    source: BlockingQueue,
    target: BlockingQueue | None,
    per_second: int | None,
) -> tuple[Task, Outcome]:
    task = _run_task(client, source, target, per_second)
    outcome, rest = Outcome(task[_MOVED]), task[_TO_MOVE] - task[_MOVED]
    if task["Status"] == "RUNNING":
        outcome.left["It could not be followed or stopped, and goes on in the cluster."] = rest
    elif task["Status"] == "CANCELLED":
        outcome.left[f"It was stopped. They are still in {source.name}."] = rest
    elif task["Status"] == "FAILED":
        stopped = f"It stopped at {_OBSTACLES[task['FailureReason']]}."
        outcome.left[stopped] = rest
        if target is None:
            click.echo(f"{stopped} Going on with the others.", err=True)
            # If the search for them is cut short, the task's outcome stands.
            with contextlib.suppress(KeyboardInterrupt, Refused, Unreachable, click.ClickException):
                addresses, _ = picked.pick(client, source, {"State": "visible"})
                outcome = picked.act(client, _MOVE, addresses, per_second, QueueUrl=source.url)
                outcome.done += task[_MOVED]
    return task, outcome


def _run_task(
    client: BlockingClient,
    source: BlockingQueue,
    target: BlockingQueue | None,
    per_second: int | None,
) -> Task:
    """Return it as it was last seen."""

    def latest() -> Task:
        found: Task = client.call("ListMessageMoveTasks", SourceArn=arn)["Results"][0]
        return found

    arn, task = source.arn(), Task()
    picked.stop_as_on_ctrl_c()
    try:
        handle = source.redrive(target, per_second=per_second)
        task = latest()
    except Refused as refusal:
        sources = partial(client.call, "ListDeadLetterSourceQueues", QueueUrl=source.url)
        if refusal.code != "InvalidParameterValue" or sources().get("queueUrls"):
            raise
        raise click.ClickException(
            f"{refusal.message} To empty another queue, such as one that holds a subscription's "
            "dead letters, add --state visible --to QUEUE."
        ) from refusal
    except KeyboardInterrupt:
        raise click.ClickException(
            f"It was stopped as it began, and the cluster may go on by itself. Watch {source.name}."
        ) from None
    with contextlib.suppress(Refused, Unreachable):
        try:
            with click.progressbar(
                length=task[_TO_MOVE],
                show_pos=True,
                file=sys.stderr,
                hidden=not sys.stderr.isatty(),
            ) as bar:
                for task in polled(latest):
                    bar.update(task[_MOVED] - bar.pos)
                    if task["Status"] != "RUNNING":
                        break
        except KeyboardInterrupt:
            with contextlib.suppress(Refused):  # it may have ended meanwhile
                client.call("CancelMessageMoveTask", TaskHandle=handle)
            task = latest()
    return task
