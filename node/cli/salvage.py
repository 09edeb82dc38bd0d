"""`quorumq salvage`."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from quorumq.client.cli.options import any_text
from quorumq.client.terminal import escaped, table
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.secret import ClusterSecret
from quorumq.node.cli.options import NodeCommand, file_errors, with_settings
from quorumq.node.config.sources import Sources
from quorumq.node.front.base import content
from quorumq.node.front.base.results import without_empty
from quorumq.node.front.sqs import messages
from quorumq.node.offline.salvage import Salvage, Salvaged


@click.command(cls=NodeCommand)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--queue", type=any_text("NAME"), help="Only this queue.")
@with_settings()
def salvage(sources: Sources, folder: Path, queue: str | None) -> None:
    """Print the messages in a set-aside folder, or in a stopped node's data directory.

    Each is a line of JSON that `quorumq send --json` takes. It needs the cluster secret, and
    changes nothing in FOLDER. If it meets damage, it prints what it can and exits with status 1.
    """
    if sys.stdout is None:
        raise click.ClickException("Standard output is closed.")
    if not sources.secret("cluster_secret"):
        raise CannotRun("Give the cluster secret, with --config or QUORUMQ_CLUSTER_SECRET.")
    secrets = [ClusterSecret(text) for text in sources.cluster_secrets()]
    with file_errors("Salvage is incomplete"):
        found = Salvage(folder, secrets)
        if queue is not None and queue not in found.queue_names and not found.faults:
            raise CannotRun(f"{folder} has no queue named {queue!r}.")
        names = found.queue_names if queue is None else [queue]
        # Messages whose queue is unknown come first, as they are older than any in the log.
        nameless = found.messages_without_queue() if queue is None else ()
        printed = _print(itertools.chain(nameless, *map(found.messages_of, names)))
    _summarize(found, names, printed)
    if found.faults or found.damaged or found.lacking:
        raise SystemExit(1)


def _print(messages: Iterator[Salvaged]) -> Counter[str | None]:
    printed: Counter[str | None] = Counter()
    # With the buffer of sys.stdout, Python would repeat a failed write at exit.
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
            "MessageAttributes": messages.as_wire(plain.attributes),
        }
    )


def _summarize(found: Salvage, names: list[str], printed: Counter[str | None]) -> None:
    nameless = [None] if printed[None] or found.damaged[None] else []
    rows = [
        (name or "(unknown)", printed[name], found.damaged[name], found.lacking[name])
        for name in [*names, *nameless]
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
