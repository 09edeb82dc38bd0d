"""Makes the data directory of a new cluster: from a backup, or from the survivor of an old one."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from quorumq.cluster.applying import apply_entry, require_known_version
from quorumq.cluster.directory import (
    IDENTITY_NAME,
    DataDirectory,
    check_of,
    cluster_id,
    new_node_id,
)
from quorumq.cluster.entries import Member, Position
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.cluster.files import DiskFile, DiskFolder, make_folder
from quorumq.cluster.log import Log
from quorumq.cluster.secret import Secrets
from quorumq.node import backup_file
from quorumq.node.keys import WrappedKeys
from quorumq.node.queues.state import QueueState
from quorumq.node.replicated import ReplicatedQueues

_SNAPSHOT = "rescued.snapshot"


def restore(backup: Path, data: Path, secrets: Secrets) -> QueueState:
    content = backup_file.verify(backup)
    directory = DataDirectory(data, "", secrets)
    if present := sorted({path.name for path in data.iterdir()} - {"lost+found"}):
        raise CannotRun(f"{data} is not empty (it holds {present[0]!r}). Nothing was changed.")
    with _draft_in(data) as draft:
        with closing(DiskFile(draft / _SNAPSHOT)) as file:
            for part in backup_file.checkpoint_in(backup):
                file.write(file.size(), part)
        queues, _ = _adopt_snapshot(draft)
        state = queues.state
        keys = WrappedKeys(secrets, lambda: state.ledger.header.wrapped_keys)
        opening_secret = secrets[0] if keys.under_current_secret else secrets[1]
        queues.close()
        draft.rename(directory.group)
    directory.write_identity(restored=content, secret_check=check_of(opening_secret))
    return state


def recover(data: Path, secrets: Secrets, confirm: Callable[[QueueState, Position], None]) -> Path:
    """Return where the old files now are. `confirm` raises to leave all as it was."""
    if not (data / IDENTITY_NAME).exists():
        raise CannotRun(f"{data} is not the data directory of a node.")
    directory = DataDirectory(data, "", secrets)
    directory.read_identity()
    old = directory.identity
    if not old.founders:
        raise CannotRun(f"{data} has never been part of a cluster.")
    with _draft_in(data) as draft:
        shutil.copytree(directory.group, draft / "old")  # so that the original is only read
        survivor = ReplicatedQueues.in_folder(draft / "old")
        survivor.export(f"../{_SNAPSHOT}")
        queues, position = _adopt_snapshot(draft)
        with closing(Log(DiskFolder(draft / "old"), segment_bytes=0)) as log:
            position = _apply_all(log, queues, position)
        shutil.rmtree(draft / "old")
        confirm(queues.state, position)

        seats = (*position.members, *old.founders)
        address = next((each.address for each in seats if each.name == old.name), seats[0].address)
        founder = Member(new_node_id(), old.name, address)
        position = position.refounded((founder,))
        queues.save_as_restored(position)
        Log.create(DiskFolder(draft), position.index)
        aside = directory.set_aside()
        draft.rename(directory.group)
    directory.write_identity(
        node_id=founder.id,
        founders=(founder,),
        supersedes=(*old.supersedes, cluster_id(old.founders)),
        secret_check=old.secret_check,
    )
    return aside


@contextmanager
def _draft_in(data: Path) -> Iterator[Path]:
    draft = data / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    make_folder(draft)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _adopt_snapshot(draft: Path) -> tuple[ReplicatedQueues, Position]:
    with closing(DiskFile(draft / _SNAPSHOT)) as file:
        file.sync()
    queues = ReplicatedQueues.in_folder(draft)
    position, install = queues.prepare(_SNAPSHOT)
    require_known_version(position.machine_version, queues)
    queues.create(position)
    install()
    return queues, position


def _apply_all(log: Log, queues: ReplicatedQueues, position: Position) -> Position:
    """Also what this node never knew to be committed: it may have been acknowledged."""
    if position.index < log.first:
        raise Damaged("The checkpoint is damaged: it does not reach the start of the log.")
    if log.holds(position.index, position.term):
        for index in range(position.index + 1, log.last + 1):
            entry = log.read(index)
            position = apply_entry(queues, position, log.term_at(index), entry, lambda _: None)
    return position
