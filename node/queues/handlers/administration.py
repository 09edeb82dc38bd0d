"""Commands that create, configure, pause, purge and delete queues."""

from quorumq.client.dead_letters import LINK, dead_letter_queue
from quorumq.node.queues import attributes, limits
from quorumq.node.queues import commands as c
from quorumq.node.queues.attributes import Attributes
from quorumq.node.queues.replies import (
    ALREADY_THERE,
    NO_QUEUE,
    NOT_PAUSED,
    Done,
    Error,
    Refused,
    Reply,
    invalid,
)
from quorumq.node.queues.rows import Pause, QueueRow
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState


def create_queue(state: QueueState, command: c.CreateQueue) -> Reply:
    name = command.queue
    if existing := state.queues.get(name):
        if refusal := attributes.conflict(existing.row.attributes, command.attributes):
            return refusal
        return ALREADY_THERE if state.version >= 2 else Done()
    if len(state.queues) >= limits.QUEUES_MAX:
        return _too_many()
    merged = _merge(state, name, attributes.defaults(name), command.attributes)
    if isinstance(merged, Refused):
        return merged

    backlog, wall_ms = state.new_backlog(name), state.time.wall_ms
    key = state.tracker.new_key()
    row = QueueRow(key, name, backlog.id, merged, command.tags, wall_ms, wall_ms)
    row.policy_revision = row.key if "Policy" in merged else 0
    state.tracker.add(row)
    state.tracker.census.define(row)
    if row.policy_revision:
        state.topics.note_new_policy(name)
    state.queues[name] = Queue(row, backlog)
    state.index.add(state.queues[name])
    return Done()


def delete_queue(state: QueueState, queue: Queue, _: c.DeleteQueue) -> Reply:
    del state.queues[queue.name]
    if queue.row.policy_revision:
        state.topics.note_new_policy(queue.name)
    state.index.remove(queue)
    state.tracker.remove(queue.row)
    state.tracker.census.forget(queue.row)
    state.discard(queue.backlog)
    return Done()


def purge_queue(state: QueueState, queue: Queue, _: c.PurgeQueue) -> Reply:
    state.discard(queue.backlog)
    queue.backlog = state.new_backlog(queue.name)
    queue.row.backlog = queue.backlog.id
    state.tracker.change(queue.row)
    return Done()


def pause_queue(state: QueueState, queue: Queue, command: c.PauseQueue) -> Reply:
    state.catch_up(queue)  # an earlier pause may have run out
    row, time = queue.row, state.time
    row.pause = pause = row.pause or Pause(time.uptime_ms, time.wall_ms, None, None)
    if command.duration_s is None:
        pause.until_ms = pause.until_wall_ms = None
    else:
        pause.until_ms = time.now_ms + command.duration_s * 1000
        pause.until_wall_ms = time.wall_ms + command.duration_s * 1000
    state.tracker.change(row)
    return Done()


def resume_queue(state: QueueState, queue: Queue, _: c.ResumeQueue) -> Reply:
    if queue.row.pause is None:
        return NOT_PAUSED
    state.resume(queue)
    return Done()


def save_queue(state: QueueState, queue: Queue | None, command: c.SaveQueue) -> Reply:
    name, new_target = command.queue, command.dead_letter_attributes
    if command.is_new == bool(queue):
        return _exists(name) if queue else NO_QUEUE
    tags = _merge_tags(queue.row.tags if queue else {}, command.tags)
    if isinstance(tags, Refused):
        return tags
    current = queue.row.attributes if queue else attributes.defaults(name)
    if new_target is None:
        merged = _merge(state, name, current, command.attributes)
    else:
        merged = attributes.merge(current, command.attributes)
    if isinstance(merged, Refused):
        return merged
    added = 1 if command.is_new else 0
    if new_target is not None:
        added += 1
    if len(state.queues) + added > limits.QUEUES_MAX:
        return _too_many()
    if new_target is not None:
        target = dead_letter_queue(command.attributes)
        if target in state.queues:
            return _exists(target)
        create_queue(state, c.CreateQueue(target, new_target, {}))
    if queue is None:
        return create_queue(state, c.CreateQueue(name, command.attributes, tags))
    queue.row.tags = tags
    return set_attributes(state, queue, c.SetAttributes(name, command.attributes))


def set_attributes(state: QueueState, queue: Queue, command: c.SetAttributes) -> Reply:
    row, now_ms = queue.row, state.time.now_ms
    merged = _merge(state, queue.name, row.attributes, command.attributes)
    if isinstance(merged, Refused):
        return merged
    state.catch_up(queue)  # a longer retention or delay must not undo what is already due
    if queue.rate:
        queue.rate.spend(0, now_ms)  # up to now, the bucket has filled at the old rate
    else:
        row.bucket.used = 0
    state.index.remove(queue)
    if merged.get("DeduplicationScope") != row.attributes.get("DeduplicationScope"):
        changed_back = now_ms < row.old_scope_until_ms
        row.old_scope_until_ms = 0 if changed_back else now_ms + limits.SCOPE_CHANGE_DELAY_MS
    if merged.get("Policy") != row.attributes.get("Policy"):
        row.policy_revision = state.tracker.new_key()
        state.topics.note_new_policy(queue.name)
    row.attributes, row.modified_wall_ms = merged, state.time.wall_ms
    queue.read_settings()
    state.index.add(queue)
    state.tracker.change(row)
    state.tracker.census.define(row)
    return Done()


def set_tags(state: QueueState, queue: Queue, command: c.SetTags) -> Reply:
    if isinstance(tags := _merge_tags(queue.row.tags, command.tags), Refused):
        return tags
    queue.row.tags = tags
    state.tracker.change(queue.row)
    state.tracker.census.define(queue.row)
    return Done()


def add_permission(state: QueueState, queue: Queue, command: c.AddPermission) -> Reply:
    policy = attributes.with_permission(queue.row.attributes.get("Policy", ""), command)
    return _set_policy(state, queue, policy)


def remove_permission(state: QueueState, queue: Queue, command: c.RemovePermission) -> Reply:
    policy = attributes.without_permission(queue.row.attributes.get("Policy", ""), command.label)
    return _set_policy(state, queue, policy)


def _set_policy(state: QueueState, queue: Queue, policy: str | Refused) -> Reply:
    if isinstance(policy, Refused):
        return policy
    return set_attributes(state, queue, c.SetAttributes(queue.name, {"Policy": policy}))


def _exists(name: str) -> Refused:
    return Refused(Error.NAME_EXISTS, f"There is already a queue named {name}.")


def _too_many() -> Refused:
    return Refused(Error.OVER_LIMIT, f"A cluster can hold {limits.QUEUES_MAX} queues.")


def _merge_tags(
    current: dict[str, str], changes: dict[str, str | None]
) -> dict[str, str] | Refused:
    tags = {name: value for name, value in (current | changes).items() if value is not None}
    if len(tags) > limits.TAGS_MAX:
        return invalid("Tags", f"of {len(tags)} tags", f"A queue can have {limits.TAGS_MAX}")
    return tags


def _merge(
    state: QueueState, name: str, current: Attributes, changes: Attributes
) -> Attributes | Refused:
    target_name = dead_letter_queue(changes)
    if target_name and target_name != name:
        target = state.queues.get(target_name)
        reason = ""
        if target is None:
            reason = "Dead letter target does not exist"
        elif target.fifo != attributes.is_fifo(name):
            reason = "Dead-letter queue must be same type of queue as the source"
        elif not attributes.accepts_dead_letters(target.row.attributes, name):
            reason = f"The RedriveAllowPolicy of {target_name} does not allow this queue"
        if reason:
            return invalid(LINK, changes[LINK], reason)
    return attributes.merge(current, changes)
