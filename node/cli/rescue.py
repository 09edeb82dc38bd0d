"""`quorumq backup`, `restore` and `recover`."""

import asyncio
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import click

from quorumq.client.cli.options import GivenPath
from quorumq.client.cli.remote import endpoint_option
from quorumq.client.endpoints import listed
from quorumq.client.errors import Refused, Unreachable
from quorumq.client.settings import ClientSettings
from quorumq.client.transport import Transport
from quorumq.cluster.disk.files import DiskFile, DiskFolder
from quorumq.cluster.entries import Position
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.cluster.peers.secret import ClusterSecret
from quorumq.node.cli.options import NodeCommand, file_errors, with_settings
from quorumq.node.config.declarations import DATA
from quorumq.node.config.sources import Sources
from quorumq.node.offline import backup_file, rescue
from quorumq.node.queues.state.queue_state import QueueState

SILENCE_S_MAX = 300  # a node sends as it reads, so only a disk that hangs is silent for long
_SUSPENDED = (
    "The access keys that the cluster stores are suspended, as some may have been revoked since.\n"
    "Once it runs, check them with `quorumq key resume`, as the administrator of its config file.\n"
    "If that one was revoked, give access_key_id a new name and secret."
)
_OF_KEYS_IN_FILES = (
    "Keys in the config file work, so remove from it any that you have revoked since."
)


@click.command(cls=NodeCommand)
@endpoint_option
@click.argument("file", type=GivenPath(dir_okay=False))
def backup(settings: ClientSettings, file: Path) -> None:
    """Copy a running cluster's queues, messages and keys to FILE. Needs an administrator.

    Messages stay sealed: restoring them takes the cluster secret as it is now.
    """
    draft = file.with_name(f"{file.name}.part")  # a failure must leave an earlier backup whole
    try:
        with file_errors("Cannot write"):
            with closing(DiskFile(draft)) as target:
                asyncio.run(_download(settings, target))
                target.sync()
            backup_file.verify(draft)
            draft.replace(file)
            DiskFolder(file.parent).sync()
    finally:
        draft.unlink(missing_ok=True)
    click.echo(f"Wrote and verified {file} ({file.stat().st_size / 2**20:.1f} MiB).")


@click.command(cls=NodeCommand)
@with_settings(replace(DATA, help="An empty directory."))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(sources: Sources, file: Path) -> None:
    """Fill one node of a new cluster from a backup. Run it on each, with the same FILE."""
    data = sources[DATA]
    with file_errors("Cannot write"):
        state, keys = rescue.restore(file, data, _secrets(sources))
    click.echo(f"Restored {_contents(state)} to {data}. Do so on every node, then start them all.")
    if keys.keys:
        click.echo(_SUSPENDED)
    click.echo(_OF_KEYS_IN_FILES)
    in_config = [sources.secret("access_key_id"), *sources.file.get("keys", ())]
    for key_id in filter(keys.overrides, in_config):
        click.echo(
            f"Warning: The key {key_id} of this config will have no effect, as the backup has "
            "revoked that name or has a key of it. Give it another name on every node."
        )


@click.command(cls=NodeCommand)
@with_settings(replace(DATA, help="The stopped survivor's directory."))
@click.option("--yes", is_flag=True, help="Do not ask.")
def recover(sources: Sources, yes: bool) -> None:
    """Make a new cluster of one from a survivor, once a majority is gone for good."""

    def confirm(state: QueueState, position: Position, lacking: int) -> None:
        written = datetime.fromtimestamp(position.stamp.wall_ms / 1000, UTC)
        click.echo(
            f"This node has {_contents(state)}. Its last write is from {written:%F %T} UTC.\n"
            "Whatever the other nodes acknowledged after that is lost: sends vanish, and deleted\n"
            "messages return. Receipt handles become void, and the old members can never rejoin."
        )
        if state.access.sealed:
            click.echo(_SUSPENDED)
        click.echo(_OF_KEYS_IN_FILES)
        if lacking:
            click.echo(
                f"It was catching up, and lacks the bodies of {lacking:,} more messages. They are "
                "lost too,\nunless you recover from another node."
            )
        if not yes:
            click.confirm("Is the majority gone for good?", abort=True)

    try:
        with file_errors("Cannot write"):
            rescue.recover(sources[DATA], _secrets(sources), confirm)
    except Damaged as error:
        raise CannotRun(f"{error} Recover from another node, or restore a backup.") from error
    click.echo(
        "Recovered. Start this node as before. Then start each other node on an empty directory,\n"
        "and run `quorumq member add` for it."
    )


async def _download(settings: ClientSettings, target: DiskFile) -> None:
    failures: list[Exception] = []
    async with Transport(settings) as transport:
        for url in transport.endpoints:
            target.truncate(0)
            try:
                async with (
                    asyncio.timeout(SILENCE_S_MAX) as timeout,
                    transport.request("GET", url / "admin/backup") as response,
                ):
                    if response.status == 200:
                        async for part in response.content.iter_any():
                            target.write(target.size(), part)
                            timeout.reschedule(asyncio.get_running_loop().time() + SILENCE_S_MAX)
                        return
                    text = (await response.text()).strip()
                    if response.status in (401, 403):
                        raise transport.login.explain(Refused(f"HTTP {response.status}", text))
                    failures.append(Unreachable(text))
            except aiohttp.ClientPayloadError:
                failures.append(Unreachable(f"{url} broke off. Its log says why."))
            except (aiohttp.ClientError, TimeoutError) as error:
                failures.append(error)
    problem = str(failures[-1]) or "no answer"
    raise Unreachable(f"No backup from {listed(settings.endpoints)}: {problem}", failures)


def _secrets(sources: Sources) -> list[ClusterSecret]:
    return [ClusterSecret(text) for text in sources.cluster_secrets()]


def _contents(state: QueueState) -> str:
    messages = sum(queue.backlog.size for queue in state.queues.values())
    return f"{len(state.queues):,} queues with {messages:,} messages"
