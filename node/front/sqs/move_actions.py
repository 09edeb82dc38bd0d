"""Message move tasks, which redrive messages out of a dead-letter queue."""

import base64

import msgspec

from quorumq.node.front.base.results import Result, without_empty
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind, check_range, from_refusal, invalid, required
from quorumq.node.front.sqs import parameters
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.keys.rights import Right
from quorumq.node.queues import limits
from quorumq.node.queues.commands import CancelMove, StartMove
from quorumq.node.queues.replies import Done, not_found
from quorumq.node.queues.rows import MoveTask, TaskStatus
from quorumq.node.seam import QueueDetails


class _TaskHandle(msgspec.Struct, rename="camel"):
    task_id: str
    source_arn: str


def start_move_task(caller: QueueCaller, request: parameters.StartMessageMoveTask) -> Steps[Result]:
    source = caller.choose(_queue_in(caller, "SourceArn", request.source_arn))
    rate = request.max_number_of_messages_per_second
    check_range("MaxNumberOfMessagesPerSecond", rate, 1, limits.MOVE_RATE_MAX)
    destination = ""
    if request.destination_arn:
        destination = _queue_in(caller, "DestinationArn", request.destination_arn)
    permitted = yield from permitted_destinations(caller, destination)
    started = yield from caller.run(StartMove(source, destination, rate, permitted), Done)
    return {"TaskHandle": _handle(caller, started.value)}


def list_move_tasks(caller: QueueCaller, request: parameters.ListMessageMoveTasks) -> Steps[Result]:
    caller.choose(_queue_in(caller, "SourceArn", request.source_arn))
    check_range("MaxResults", request.max_results, 1, limits.MOVE_TASKS_KEPT)
    tasks = (yield from _read_source(caller)).row.tasks[: request.max_results or 1]
    return without_empty({"Results": [_describe(caller, task) for task in tasks]})


def cancel_move_task(
    caller: QueueCaller, request: parameters.CancelMessageMoveTask
) -> Steps[Result]:
    text = required("TaskHandle", request.task_handle)
    try:
        handle = msgspec.json.decode(base64.b64decode(text, validate=True), type=_TaskHandle)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        raise invalid("TaskHandle", text, "It was not issued by StartMessageMoveTask") from None
    source = caller.choose(_queue_in(caller, "SourceArn", handle.source_arn))
    tasks = (yield from _read_source(caller)).row.tasks
    ids = {caller.keyring.uuid(task.id): task.id for task in tasks}
    cancelled = yield from caller.run(CancelMove(source, ids.get(handle.task_id, 0)), Done)
    return {"ApproximateNumberOfMessagesMoved": cancelled.value}


def permitted_destinations(caller: QueueCaller, destination: str) -> Steps[list[str] | None]:
    """Check the rights for a move. Return where messages may go back to, or None for anywhere."""
    if caller.key is None:
        return None
    source = caller.queue_name
    yield from caller.refresh()
    yield from caller.read_policies([source, destination])
    caller.require_on_queue(Right.CONSUME, source, "ReceiveMessage")
    caller.require_on_queue(Right.CONSUME, source, "DeleteMessage")
    if destination:
        caller.require_on_queue(Right.SEND, destination, "SendMessage")
        return None

    def may_send_to(name: str) -> bool:
        return caller.may_on_queue(Right.SEND, name, "SendMessage")

    sources = yield from caller.dead_letter_sources()
    with_policies = yield from caller.read_policies(None)
    if caller.key.is_administrator and all(map(may_send_to, with_policies)):
        return None
    return list(filter(may_send_to, sources))[: limits.LIST_RESULTS_MAX * 10]


def _queue_in(caller: QueueCaller, parameter: str, arn: str | None) -> str:
    account, arn = caller.account, required(parameter, arn)
    if (name := account.queue_in_arn(parameter, arn)) is None:
        raise ApiError(Kind.NOT_FOUND, f"{not_found(parameter).message} {account.not_ours(arn)}.")
    return name


def _read_source(caller: QueueCaller) -> Steps[QueueDetails]:
    try:
        return (yield from caller.read_queue())
    except ApiError as error:
        if error.kind is Kind.NO_QUEUE:
            raise from_refusal(not_found("SourceArn")) from None
        raise


def _handle(caller: QueueCaller, task_id: int) -> str:
    handle = _TaskHandle(caller.keyring.uuid(task_id), caller.account.arn(caller.queue_name))
    return base64.b64encode(msgspec.json.encode(handle)).decode()


def _describe(caller: QueueCaller, task: MoveTask) -> Result:
    arn = caller.account.arn
    optional = {
        "TaskHandle": task.status is TaskStatus.RUNNING and _handle(caller, task.id),
        "DestinationArn": task.destination and arn(task.destination),
        "MaxNumberOfMessagesPerSecond": task.rate,
        "FailureReason": task.failure,
    }
    return without_empty(optional) | {
        "Status": task.status.value,
        "SourceArn": arn(caller.queue_name),
        "ApproximateNumberOfMessagesMoved": task.moved,
        "ApproximateNumberOfMessagesToMove": task.to_move,
        "StartedTimestamp": task.started_wall_ms,
    }
