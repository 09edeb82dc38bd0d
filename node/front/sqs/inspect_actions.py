"""Our own actions, for the console and the commands: look without touching, and remove one."""

import re
from typing import get_args

import msgspec

from quorumq.node import seam
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import check_range, invalid, required
from quorumq.node.front.sqs import content, parameters
from quorumq.node.front.sqs.batches import Result
from quorumq.node.front.sqs.caller import Caller, ask
from quorumq.node.front.sqs.names import name_part
from quorumq.node.front.sqs.receive_actions import system_attributes
from quorumq.node.queues import limits
from quorumq.node.queues.commands import RemoveMessage
from quorumq.node.queues.replies import Done
from quorumq.node.queues.rows import State
from quorumq.node.sealing.publications import as_delivered

PEEK_MAX = 500
_STATES = {State.READY: "visible", State.DELAYED: "delayed", State.IN_FLIGHT: "in flight"}
_ORDERS = {order: order for order in get_args(seam.SummaryOrder)}


def describe_cluster(caller: Caller, _: parameters.Nothing) -> Steps[Result]:
    yield from caller.refresh()
    account = caller.context.account
    return {
        "AccountId": account.id,
        "Region": account.region,
        "ClusterId": caller.keyring.cluster_id,
        "HasKeys": caller.key is not None,
    }


def describe_queues(caller: Caller, request: parameters.DescribeQueues) -> Steps[Result]:
    """Without a leader it answers from this node's copy, because that is when people look."""
    check_range("MaxResults", request.max_results, 1, limits.LIST_RESULTS_MAX)
    check_range("Offset", request.offset, 0, limits.QUEUES_MAX)
    if (order := _ORDERS.get(request.sort or "name")) is None:
        raise invalid("Sort", request.sort, f"It must be one of {', '.join(_ORDERS)}")
    is_current = (yield from ask(seam.RefreshIfReady(), seam.Freshness)).is_current
    caller.confirm_key()
    with_policies = (yield from caller.read_policies(None)) if caller.key else []
    query = seam.SummarizeQueues(
        name_part(request.queue_name),
        name_part((request.search or "").strip()).lower(),
        caller.visible_queues,
        {name for name in with_policies if not caller.may(None, name, "GetQueueAttributes")},
        order,
        request.offset or 0,
        request.max_results or 100,
    )
    found = yield from ask(query, seam.QueueSummaries)
    page = msgspec.to_builtins(found.page)
    return {"Queues": page, "Total": found.total, "Current": is_current}


def peek(caller: Caller, request: parameters.PeekMessages) -> Steps[Result]:
    name = caller.address(request.queue_url)
    check_range("MaxResults", request.max_results, 1, PEEK_MAX)
    check_range("MaxBodyCharacters", request.max_body_characters, 1, limits.MESSAGE_BYTES_MAX)
    query = seam.Peek(name, _position("After", request.after or "0"), request.max_results or 10)
    yield from caller.read_queue()
    page = found = yield from ask(query, seam.Messages)
    if not all(each.payload for each in page.deliveries):
        yield from caller.wait_for_turn(seam.HOLD_S)
        found = yield from ask(seam.ReadPayloads(name, page.deliveries), seam.Messages)
    described = [_describe(caller, each, request.max_body_characters) for each in found.deliveries]
    last = found if found.has_more else page
    more = {"Next": str(last.deliveries[-1].message.key)} if last.has_more else {}
    return {"Messages": described} | more


def remove(caller: Caller, request: parameters.RemoveMessage) -> Steps[None]:
    name = caller.address(request.queue_url)
    number = _position("Position", required("Position", request.position))
    content.check_fifo_id("MessageGroupId", request.message_group_id)
    yield from caller.run(RemoveMessage(name, number, request.message_group_id or ""), Done)


def _position(parameter: str, text: str) -> int:
    if not re.fullmatch("[0-9]{1,19}", text) or int(text) >= 1 << 63:
        raise invalid(parameter, text, "It must be the Position of a message")
    return int(text)


def _describe(caller: Caller, delivery: seam.Delivery, characters_max: int | None) -> Result:
    message = delivery.message
    plain = as_delivered(caller.keyring.unseal(delivery.payload), message.payload, caller.keyring)
    message_id = caller.keyring.uuid(message.identity)
    attributes = system_attributes(caller, delivery, plain, message_id)
    if not message.receive_count:
        del attributes["ApproximateFirstReceiveTimestamp"]
    body = plain.body[:characters_max]
    return {
        "Position": str(message.key),
        "MessageId": message_id,
        "State": _STATES[message.state],
        "Body": body,
        "BodyIsCut": len(body) < len(plain.body),
        "Attributes": attributes,
        "MessageAttributes": content.as_wire(plain.attributes),
    }
