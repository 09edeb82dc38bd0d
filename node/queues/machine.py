"""Applies one call to the state."""

import sys
from collections.abc import Callable
from typing import Any

import msgspec

from quorumq.node.queues import commands as c
from quorumq.node.queues.handlers import (
    access_keys,
    administration,
    moves,
    picking,
    publishing,
    receipts,
    receiving,
    retries,
    sending,
)
from quorumq.node.queues.handlers import topic_administration as topics
from quorumq.node.queues.replies import NO_QUEUE, Again, Done, Reply, not_found
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

# The cluster moves to a version once every member has it. Until then `state.version` is lower, and
# commands whose `since` is higher are held back.
VERSION = 3

encode_call = msgspec.msgpack.Encoder().encode
decode_call = msgspec.msgpack.Decoder(c.Call).decode


def apply(state: QueueState, call: c.Call) -> Reply:
    # This comes first, or a retry would get the messages that its caller may no longer see.
    if state.version >= 2 and _is_outdated(state, call):
        state.touch(call.command.queue)  # another poll must take a woken one's place
        return Again()
    if not call.id:
        return _carry_out(state, call)
    if answer := retries.earlier_answer(state, call):
        retries.note_repeat(state, call, answer)
        return answer
    reply = _carry_out(state, call)
    retries.remember(state, call, reply)
    return reply


def _is_outdated(state: QueueState, call: c.Call) -> bool:
    """Have the access keys, the queue's policy or the topic changed since they allowed it?"""
    if call.access_revision not in (c.UNCHECKED, state.access.revision):
        return True
    if call.policy_revision == c.UNCHECKED:
        return topics.is_outdated(state, call.command)
    queue = state.queues.get(call.command.queue)
    return queue is not None and call.policy_revision != queue.row.policy_revision


def _carry_out(state: QueueState, call: c.Call) -> Reply:
    command = call.command
    queue = state.queues.get(command.queue)
    if queue:
        state.touch(queue.name)  # even if it is refused: another poll must take a woken one's place
        if state.version < 2 and _is_outdated(state, call):
            return Again()
        return _HANDLERS[type(command)](state, queue, command)
    if handler := _OF_NO_QUEUE.get(type(command)):
        return handler(state, command)
    match command:
        case c.CreateQueue():
            return administration.create_queue(state, command)
        case c.InstallSealingKeys():
            header = state.tracker.header
            if header.wrapped_sealing_keys == command.replaces:
                header.wrapped_sealing_keys = command.wrapped
            return Done()
        case c.Refresh(queue=""):
            return _sweep_discarded(state)
        case c.StartMove() | c.CancelMove():
            return not_found("SourceArn")
    return NO_QUEUE


def _refresh(state: QueueState, queue: Queue, _: c.Refresh) -> Reply:
    if not state.catch_up(queue):
        return Again()
    if task := queue.running_task:
        moves.advance(state, queue, task)
    return Done()


def _sweep_discarded(state: QueueState) -> Reply:
    steps = state.take_steps()
    for backlog_id in sorted(state.discarded):
        steps = state.discarded[backlog_id].expire(sys.maxsize, steps)
        if state.discarded[backlog_id].size:
            break
        del state.discarded[backlog_id]
    state.return_steps(steps)
    return Done()


_OF_NO_QUEUE: dict[type, Callable[[QueueState, Any], Reply]] = {
    c.SetAccessKeys: access_keys.set_table,
    c.NoteAccessKeysUsed: access_keys.note_used,
    c.InstallSigningKey: topics.install_signing_key,
    c.PutTopic: topics.put_topic,
    c.DeleteTopic: topics.delete_topic,
    c.PutSubscription: topics.put_subscription,
    c.Unsubscribe: topics.unsubscribe,
    c.Publish: publishing.publish,
    c.SaveQueue: lambda state, command: administration.save_queue(state, None, command),
}
_HANDLERS: dict[type, Callable[[QueueState, Queue, Any], Reply]] = {
    c.Refresh: _refresh,
    c.CreateQueue: lambda state, _, command: administration.create_queue(state, command),
    c.DeleteQueue: administration.delete_queue,
    c.PurgeQueue: administration.purge_queue,
    c.SetAttributes: administration.set_attributes,
    c.PauseQueue: administration.pause_queue,
    c.ResumeQueue: administration.resume_queue,
    c.SetTags: administration.set_tags,
    c.AddPermission: administration.add_permission,
    c.RemovePermission: administration.remove_permission,
    c.Send: sending.send,
    c.Receive: receiving.receive,
    c.Unreceive: receiving.unreceive,
    c.Delete: receipts.delete,
    c.ChangeVisibility: receipts.change_visibility,
    c.SendUnlessDuplicate: sending.send_unless_duplicate,
    c.SaveQueue: administration.save_queue,
    c.RemoveMessage: picking.remove_message,
    c.RemoveMessages: picking.remove_messages,
    c.MoveMessages: picking.move_messages,
    c.StartMove: moves.start_move,
    c.CancelMove: moves.cancel_move,
}
