"""Pausing a queue's receives. A pause is no attribute, so no tool that sets those can lift it."""

from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import check_range
from quorumq.node.front.own import parameters
from quorumq.node.front.sqs.parameters import OnQueue
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.queues import commands, limits
from quorumq.node.queues.replies import NOT_PAUSED, Done


def pause(caller: QueueCaller, request: parameters.PauseQueue) -> Steps[None]:
    name = caller.address(request.queue_url)
    check_range("Seconds", request.seconds, 1, limits.PAUSE_S_MAX)
    yield from caller.run(commands.PauseQueue(name, request.seconds), Done)


def resume(caller: QueueCaller, request: OnQueue) -> Steps[Result]:
    done = yield from caller.run(commands.ResumeQueue(caller.address(request.queue_url)), Done)
    return {"WasPaused": done != NOT_PAUSED}
