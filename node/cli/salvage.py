"""`quorumq salvage`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from quorumq.client.cli.remote import table
from quorumq.client.terminal import escaped
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.secret import ClusterSecret
from quorumq.node.cli.options import config_of, config_option
from quorumq.node.config import settings
from quorumq.node.core.salvage import Salvage, Salvaged
from quorumq.node.front.sqs import content
from quorumq.node.front.sqs.batches import without_empty


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--queue", metavar="NAME", help="Only this queue.")
@config_option
@click.pass_context
def salvage(context: click.Context, folder: Path, queue: str | None, config: Path | None) -> None:
    """Print the messages in a set-aside folder, or in a stopped node's data directory.

    Each is a line of JSON that `quorumq send --json` takes. It needs the cluster secret, and
    changes nothing in FOLDER. If it meets damage, it prints what it can and exits with status 1.
    """
    if sys.stdout is None:
        raise click.ClickException("Standard output is closed.")
    if not settings.secret("cluster_secret", config_of(context)):
        raise CannotRun("Give the cluster secret, with --config or QUORUMQ_CLUSTER_SECRET.")
    secrets = [ClusterSecret(text) for text in settings.cluster_secrets(config_of(context))]
    try:
        found = Salvage(folder, secrets)
        if queue is not None and queue not in found.queue_names and not found.faults:
            raise CannotRun(f"{folder} has no queue named {queue!r}.")
        names = found.queue_names if queue is None else [queue]
        printed = _print(_messages(found, names, also_nameless=queue is None))
    except OSError as error:
        place = error.filename or "Salvage is incomplete"
        raise CannotRun(f"{place}: {error.strerror or error}.") from error
    _summarize(found, [*names, *[None] * bool(printed[None] or found.damaged[None])], printed)
    if found.faults or found.damaged or found.lacking:
        raise SystemExit(1)


def _messages(found: Salvage, names: list[str], also_nameless: bool) -> Iterator[Salvaged]:
    if also_nameless:  # they are older than any that the log holds
        yield from found.messages_without_queue()
    for name in names:
        yield from found.messages_of(name)


def _print(messages: Iterator[Salvaged]) -> Counter[str | None]:
    printed: Counter[str | None] = Counter()
    # A buffer of its own, so that Python does not repeat a failed write at exit.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        is_terminal = output.isatty()
        for message in messages:
            line = _as_json(message)
            output.write((escaped(line.decode()).encode() if is_terminal else line) + b"\n")
            printed[message.queue] += 1
    return printed


def _as_json(message: Salvaged) -> bytes:
    """In the shape of `peek --json`, which keeps each attribute's type."""
    plain = message.content
    system = {
        "SentTimestamp": str(message.sent_wall_ms or ""),
        "SenderId": plain.sender,
        "MessageGroupId": message.group,
        "MessageDeduplicationId": plain.deduplication_id,
        content.TRACE_HEADER: plain.trace,
    }
    return msgspec.json.encode(
        {
            "Queue": message.queue,
            "MessageId": message.id,
            "Body": plain.body,
            "Attributes": without_empty(system),
            "MessageAttributes": content.as_wire(plain.attributes),
        }
    )


def _summarize(found: Salvage, names: list[str | None], printed: Counter[str | None]) -> None:
    rows = [
        (name or "(unknown)", printed[name], found.damaged[name], found.lacking[name])
        for name in names
    ]
    click.echo(table(("QUEUE", "SALVAGED", "DAMAGED", "LACKING"), rows), err=True)
    for fault in found.faults:
        click.echo(escaped(fault), err=True)
    if count := found.damaged.total():
        click.echo(f"Messages skipped because they are damaged: {count:,}.", err=True)
    if count := found.lacking.total():
        click.echo(
            f"Messages skipped because the node was catching up, and lacks them: {count:,}.",
            err=True,
        )
