"""For `quorumq dev --create-queues`: a queue comes into being when it is first used."""

from functools import partial

from msgspec import structs

from quorumq.node.front.base.results import Result
from quorumq.node.front.base.service import Action, Actions
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import CreateQueue
from quorumq.node.queues.replies import Done

# Tools ask for a queue's attributes to see whether it is gone, so that does not create it.
_FIRST_USES = ("GetQueueUrl", "SendMessage", "SendMessageBatch", "ReceiveMessage")


def creating_queues(actions: Actions) -> dict[str, Action]:
    changed = dict(actions)
    for name in _FIRST_USES:
        changed[name] = actions[name]._replace(carry_out=partial(_with_its_queue, actions[name]))
    return changed


def _with_its_queue(action: Action, caller: QueueCaller, request: object) -> Steps[Result | None]:
    try:
        return (yield from action.carry_out(caller, request))
    except ApiError as error:
        if error.kind is not Kind.NO_QUEUE or not caller.queue_name:
            raise
    name = caller.queue_name
    # Nothing says whether its senders give deduplication ids, and this takes both kinds.
    attributes = {"ContentBasedDeduplication": "true"} if is_fifo(name) else {}
    creator = structs.replace(caller, action_name="CreateQueue")
    yield from creator.run(CreateQueue(name, attributes, {}), Done, once=False)
    return (yield from action.carry_out(caller, request))
