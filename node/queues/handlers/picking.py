"""Deletes or moves the messages that someone has picked out, with no receipt."""

from quorumq.node.queues import commands as c
from quorumq.node.queues.handlers import moves
from quorumq.node.queues.replies import Again, Done, Error, Refused, Reply, Results, bad_parameter
from quorumq.node.queues.rows import State
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

_GONE = Refused(Error.NOT_FOUND, "The message is no longer in the queue.")
_IN_FLIGHT = bad_parameter("A consumer has the message in flight.")
_NO_SOURCE = bad_parameter("The message has no source queue to go back to.")


def remove_message(state: QueueState, queue: Queue, command: c.RemoveMessage) -> Reply:
    return _remove(state, queue, command.number, command.group) or Done()


def remove_messages(state: QueueState, queue: Queue, command: c.RemoveMessages) -> Reply:
    return Results([_remove(state, queue, *each) or 0 for each in command.addresses])


def move_messages(state: QueueState, source: Queue, command: c.MoveMessages) -> Reply:
    """The result for each is its new number."""
    if not state.catch_up(source):  # an expired message must not come back to life
        return Again()
    return Results([_move(state, source, command, *each) for each in command.addresses])


def _remove(state: QueueState, queue: Queue, number: int, group: str) -> Refused | None:
    if (message := queue.backlog.look_at(group, number)) is None:
        return _GONE
    queue.backlog.remove_by_key(group, number)
    state.tracker.remove_payload(message.payload)
    state.totals_of(queue).deleted += 1
    return None


def _move(
    state: QueueState, source: Queue, command: c.MoveMessages, number: int, group: str
) -> int | Refused:
    if (message := source.backlog.look_at(group, number)) is None:
        return _GONE
    if message.state is State.IN_FLIGHT:
        return _IN_FLIGHT
    if not (name := command.destination or message.source):
        return _NO_SOURCE
    if command.permitted is not None and name not in command.permitted:
        return bad_parameter(f"This key may not send the message back to {name}.")
    if (destination := state.queues.get(name)) is None:
        return Refused(Error.NO_QUEUE, f"There is no queue named {name}.")
    if destination.fifo != source.fifo:
        return bad_parameter(f"Only one of {source.name} and {name} is a FIFO queue.")
    group = source.backlog.group_of(message)
    source.backlog.remove_by_key(group, number)
    return moves.send_anew(state, source, destination, group, message)
