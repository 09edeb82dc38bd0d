"""Commands on the access keys. The machine never opens their table: it only orders its changes."""

from itertools import islice

from quorumq.node.queues import limits
from quorumq.node.queues.commands import NoteKeysUsed, SetAccessKeys
from quorumq.node.queues.replies import Done, Reply
from quorumq.node.queues.rows import AccessRow
from quorumq.node.queues.state import QueueState


def set_keys(state: QueueState, command: SetAccessKeys) -> Reply:
    row = _row_to_change(state)
    row.sealed, row.revision = command.sealed, state.tracker.new_key()
    return Done(row.revision)


def note_used(state: QueueState, command: NoteKeysUsed) -> Reply:
    last_used = _row_to_change(state).last_used_wall_ms
    for fingerprint in command.fingerprints:
        last_used.pop(fingerprint, None)  # so that the longest unused come first
        last_used[fingerprint] = state.time.wall_ms
    for fingerprint in list(islice(last_used, max(len(last_used) - limits.KEY_USES_KEPT, 0))):
        del last_used[fingerprint]
    return Done()


def _row_to_change(state: QueueState) -> AccessRow:
    if state.access.key:
        state.tracker.change(state.access)
    else:
        state.access = AccessRow(state.tracker.new_key())
        state.tracker.add(state.access)
    return state.access
