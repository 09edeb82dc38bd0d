"""Makes the data directory of a new cluster: from a backup, or from the survivor of an old one.

Neither needs room for a second copy of the data.
"""

import shutil
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from quorumq.cluster.disk.directory import (
    IDENTITY_NAME,
    RECOVERING_NAME,
    DataDirectory,
    check_of,
    cluster_id,
    new_node_id,
)
from quorumq.cluster.disk.files import DiskFile, DiskFolder, make_folder
from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import Member, Position
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.cluster.peers.secret import Secrets
from quorumq.cluster.raft.applying import apply_entry, require_known_version
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.keys.table import KeyTable
from quorumq.node.offline import backup_file
from quorumq.node.queues.shares import stored_key
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.sealing.keyring import Keyring
from quorumq.node.sealing.wrapped_keys import WrappedSealingKeys
from quorumq.node.storage.store import Store

_SNAPSHOT = "rescued.snapshot"

# It gets what the node holds, and how many further messages it knows of but has no copy of.
Confirm = Callable[[QueueState, Position, int], None]


def restore(backup: Path, data: Path, secrets: Secrets) -> tuple[QueueState, KeyTable]:
    content = backup_file.verify(backup)
    directory = DataDirectory(data, "", secrets)
    if present := sorted({path.name for path in data.iterdir()} - {"lost+found"}):
        raise CannotRun(f"{data} is not empty (it holds {present[0]!r}). Nothing was changed.")
    with _draft_in(data) as draft:
        _unpack(backup, draft)
        with closing(ReplicatedQueues.in_folder(draft)) as queues:
            position = queues.open()
            require_known_version(position.machine_version, queues)
            state = queues.state
            queues.save_as_restored(_with_keys_suspended(queues, position))
        wrapped = WrappedSealingKeys(secrets, lambda: state.tracker.header.wrapped_sealing_keys)
        opening_secret = secrets[0] if wrapped.under_current_secret else secrets[1]
        access_keys = KeyTable.unseal(state.access.sealed, Keyring(wrapped.unwrap(), ""))
        draft.rename(directory.group)
    # A directory that an older release has filled lacks the flag, and must not pass for the same.
    restored = f"{content} suspended" if state.access.is_suspended else content
    directory.write_identity(restored=restored, secret_check=check_of(opening_secret))
    return state, access_keys


def recover(data: Path, secrets: Secrets, confirm: Confirm) -> None:
    """`confirm` raises to leave all as it was. If it is cut short later, it can be run again."""
    identity_name = RECOVERING_NAME if (data / RECOVERING_NAME).exists() else IDENTITY_NAME
    if not (data / identity_name).exists():
        raise CannotRun(f"{data} is not the data directory of a node.")
    directory = DataDirectory(data, "", secrets)
    directory.read_identity(identity_name)
    old, folder = directory.identity, DiskFolder(directory.group)
    if not old.founders:
        raise CannotRun(f"{data} has never been part of a cluster.")

    with closing(ReplicatedQueues.in_folder(directory.group)) as queues:
        position = queues.open()
        require_known_version(position.machine_version, queues)
        deque(queues.store.dump(), maxlen=0)  # it verifies every payload
        if position.term or position.members == old.founders:  # or an earlier run has done this
            with closing(Log(folder, segment_bytes=0)) as log:
                position = _apply_all(log, queues, position)
        confirm(queues.state, position, _drop_lacking(queues))

        (data / identity_name).replace(data / RECOVERING_NAME)  # so that no node starts on it
        DiskFolder(data).sync()
        members = (*position.members, *old.founders)
        address = next((each for each in members if each.name == old.name), members[0]).address
        founder = Member(new_node_id(), old.name, address)
        position = _with_keys_suspended(queues, position).refounded((founder,))
        queues.save_as_restored(position)
    Log.create(folder, position.index)
    directory.write_identity(
        node_id=founder.id,
        founders=(founder,),
        supersedes=(*old.supersedes, cluster_id(old.founders)),
    )
    (data / RECOVERING_NAME).unlink()
    DiskFolder(data).sync()


def _with_keys_suspended(queues: ReplicatedQueues, position: Position) -> Position:
    """Any of them may have been revoked since. A release that would not know refuses the result."""
    if not queues.state.access.sealed:
        return position
    queues.state.access_to_change().is_suspended = True
    return replace(position, machine_version=queues.version)


@contextmanager
def _draft_in(data: Path) -> Iterator[Path]:
    draft = data / "draft"
    make_folder(draft)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _unpack(backup: Path, draft: Path) -> None:
    with closing(Store(draft, DiskFolder(draft).sync)) as store:
        store.create(b"")
        if backup_file.format_of(backup) > 1:
            store.fill_from_dump(backup_file.frames_in(backup))
            return
        with closing(DiskFile(draft / _SNAPSHOT)) as file:
            for part in backup_file.content_of(backup):
                file.write(file.size(), part)
            file.sync()
        store.replace_by_file(_SNAPSHOT)


def _apply_all(log: Log, queues: ReplicatedQueues, position: Position) -> Position:
    """Also what this node never knew to be committed: it may have been acknowledged."""
    if position.index < log.first:
        raise Damaged("The checkpoint is damaged: it does not reach the start of the log.")
    if log.holds(position.index, position.term, position.mark):
        for index in range(position.index + 1, log.last + 1):
            entry = log.read(index)
            position, _ = apply_entry(queues, position, log.term_at(index), entry)
    return position


def _drop_lacking(queues: ReplicatedQueues) -> int:
    """Remove the messages whose payloads a node that was catching up never got, and count them."""
    if not queues.store.lacking:
        return 0
    state, lacking = queues.state, set(queues.store.lacking_keys(0, queues.store.lacking))
    live = [queue.backlog for queue in state.queues.values()]
    size_before = sum(backlog.size for backlog in live)
    for backlog in *live, *state.discarded.values():
        found = [
            (backlog.group_of(each), each.key, each.payload) for each in backlog.messages.values()
        ]
        for group in backlog.groups():
            found += [(group, each.key, each.payload) for each in backlog.waiting_after(group, 0)]
        for group, key, payload in found:
            if stored_key(payload) in lacking:
                backlog.remove_by_key(group, key)
                state.tracker.remove_payload(payload)
    return size_before - sum(backlog.size for backlog in live)
