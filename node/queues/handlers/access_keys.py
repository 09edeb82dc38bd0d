"""Commands on the access keys. The machine never opens their table: it only orders its changes."""

from itertools import islice

from quorumq.node.queues import limits
from quorumq.node.queues.commands import NoteAccessKeysUsed, SetAccessKeys
from quorumq.node.queues.replies import Done, Reply
from quorumq.node.queues.state.queue_state import QueueState


def set_table(state: QueueState, command: SetAccessKeys) -> Reply:
    row = state.access_to_change()
    row.sealed, row.revision = command.sealed, state.tracker.new_key()
    row.is_suspended = False  # the new table says which of its keys still are
    return Done(row.revision)


def note_used(state: QueueState, command: NoteAccessKeysUsed) -> Reply:
    last_used = state.access_to_change().last_used_wall_ms
    for fingerprint in command.fingerprints:
        last_used.pop(fingerprint, None)  # so that the longest unused come first
        last_used[fingerprint] = state.time.wall_ms
    excess = max(len(last_used) - limits.ACCESS_KEY_USES_KEPT, 0)
    for fingerprint in list(islice(last_used, excess)):
        del last_used[fingerprint]
    return Done()
