"""Message move tasks. They advance with each `Refresh`, so any leader carries them on."""

from quorumq.node.queues import limits
from quorumq.node.queues.commands import CancelMove, StartMove
from quorumq.node.queues.replies import Again, Done, Error, Refused, Reply, bad_parameter, not_found
from quorumq.node.queues.rows import Message, MoveTask, TaskStatus
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

_STEPS_PER_MOVE = 4
_BURST_US_MAX = 100_000  # a task does not hurry to make up for a pause, such as an election
_BLOCKED_PAUSE_US = 250_000


def start_move(state: QueueState, source: Queue, command: StartMove) -> Reply:
    if not state.index.dead_letter_sources(source.name).size:
        return bad_parameter("Source queue must be configured as a Dead Letter Queue.")
    if command.destination:
        if (destination := state.queues.get(command.destination)) is None:
            return not_found("DestinationArn")
        if destination.fifo != source.fifo:
            return bad_parameter("The destination must be the same type of queue as the source.")
    if source.running_task:
        return bad_parameter(
            "There is already a task running. Only one active task is allowed for a source queue "
            "arn at a given time."
        )
    if not state.catch_up(source):  # the number to move would be wrong
        return Again()
    task = MoveTask(
        state.tracker.new_key(),
        command.destination,
        command.rate,
        command.permitted,
        started_wall_ms=state.time.wall_ms,
        to_move=source.backlog.available,
        due_us=state.time.now_ms * 1000,
    )
    source.row.tasks = [task, *source.row.tasks][: limits.MOVE_TASKS_KEPT]
    state.tracker.change(source.row)
    return Done(task.id)


def cancel_move(state: QueueState, source: Queue, command: CancelMove) -> Reply:
    task = next((task for task in source.row.tasks if task.id == command.task), None)
    if task is None:
        return Refused(Error.NOT_FOUND, "Task does not exist.")
    if task.status is not TaskStatus.RUNNING:
        return bad_parameter("Only active tasks can be cancelled.")
    task.status = TaskStatus.CANCELLED
    state.tracker.change(source.row)
    return Done(task.moved)


def advance(state: QueueState, source: Queue, task: MoveTask) -> None:
    now_us, steps = state.time.now_ms * 1000, state.take_steps()
    task.due_us = max(task.due_us, now_us - _BURST_US_MAX)
    while steps > 0 and task.due_us <= now_us and task.status is TaskStatus.RUNNING:
        if task.moved < task.to_move and source.backlog.available:
            if (message := source.backlog.longest_queued()) is None:  # FIFO groups are blocked
                task.due_us = now_us + _BLOCKED_PAUSE_US
            elif failure := _move(state, source, task, message):
                task.status, task.failure = TaskStatus.FAILED, failure
            elif task.rate:
                task.due_us += 1_000_000 // task.rate
        if task.moved == task.to_move or not source.backlog.available:
            task.status = TaskStatus.COMPLETED
        steps -= _STEPS_PER_MOVE
    state.return_steps(steps)
    state.tracker.change(source.row)


def send_anew(
    state: QueueState, source: Queue, destination: Queue, group: str, message: Message
) -> int:
    """For a message that has just been taken out of `source`. Return its new number."""
    number = state.tracker.new_key()
    destination.backlog.add_waiting(group, number, message.payload, message.size, state.time)
    state.touch(destination.name)
    if state.version >= 2:
        state.totals_of(source).moved_out += 1
        state.totals_of(destination).moved_in += 1
    return number


def _move(state: QueueState, source: Queue, task: MoveTask, message: Message) -> str | None:
    """Send the message anew, or say why not."""
    if not (name := task.destination or message.source):
        return "CouldNotDetermineMessageSource"
    if task.permitted is not None and name not in task.permitted:
        return "AccessDenied"
    if (destination := state.queues.get(name)) is None:
        return "AWS.SimpleQueueService.NonExistentQueue"
    group = source.backlog.group_of(message)
    source.backlog.remove(message)
    send_anew(state, source, destination, group, message)
    task.moved += 1
    return None
