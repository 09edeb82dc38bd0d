"""Our own actions that delete or move the messages that a peek has shown."""

from quorumq.node.front.base.names import QUEUE_NAME
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import invalid, missing
from quorumq.node.front.own import parameters
from quorumq.node.front.own.peek_action import address_in
from quorumq.node.front.sqs.move_actions import permitted_destinations
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.queues import commands
from quorumq.node.queues.replies import Refused, Results

PICKED_MAX = 100


def remove(caller: QueueCaller, request: parameters.RemoveMessages) -> Steps[Result]:
    name, addresses = caller.address(request.queue_url), _addresses(request)
    command = commands.RemoveMessages(name, addresses)
    return _outcome(addresses, (yield from caller.run(command, Results)))


def move(caller: QueueCaller, request: parameters.MoveMessages) -> Steps[Result]:
    name, addresses = caller.address(request.queue_url), _addresses(request)
    if (destination := request.destination or "") and not QUEUE_NAME.fullmatch(destination):
        raise invalid("Destination", destination, "It must be the name of a queue")
    if destination == name:
        raise invalid("Destination", destination, "It must be another queue than this one")
    permitted = yield from permitted_destinations(caller, destination)
    command = commands.MoveMessages(name, addresses, destination, permitted)
    return _outcome(addresses, (yield from caller.run(command, Results)))


def _addresses(request: parameters.RemoveMessages) -> list[commands.MessageAddress]:
    """They are put in the queue's order, which a FIFO group must keep."""
    if not request.messages:
        raise missing("Messages")
    if (count := len(request.messages)) > PICKED_MAX:
        raise invalid("Messages", f"of {count} messages", f"At most {PICKED_MAX} can be given")
    return sorted(set(map(address_in, request.messages)))


def _outcome(addresses: list[commands.MessageAddress], results: Results) -> Result:
    failed = [
        {"Position": str(number), "Message": item.message}
        for (number, _), item in zip(addresses, results.items, strict=True)
        if isinstance(item, Refused)
    ]
    return {"Done": len(addresses) - len(failed), "Failed": failed}
