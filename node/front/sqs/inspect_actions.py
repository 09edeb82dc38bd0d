"""Our own actions, for the console and the commands: look without touching, and remove one."""

import asyncio
import heapq
import re
from collections.abc import Callable
from itertools import islice

from msgspec import structs

from quorumq.node.front.errors import check_range, invalid, required
from quorumq.node.front.http.large_answers import LargeAnswer
from quorumq.node.front.sqs import content, parameters
from quorumq.node.front.sqs.batches import Result
from quorumq.node.front.sqs.caller import Caller
from quorumq.node.front.sqs.receive_actions import system_attributes
from quorumq.node.queues import limits
from quorumq.node.queues.backlog import Backlog
from quorumq.node.queues.commands import RemoveMessage
from quorumq.node.queues.queue import Queue
from quorumq.node.queues.replies import Done
from quorumq.node.queues.rows import Message, State
from quorumq.node.seam import HOLD_S, Delivery, Unavailable

PEEK_MAX = 25
_GROUPS_PER_TURN, _KEYS_PER_TURN = 2000, 100_000
_STATES = {State.READY: "visible", State.DELAYED: "delayed", State.IN_FLIGHT: "in flight"}


async def describe_queues(caller: Caller, request: parameters.DescribeQueues) -> Result:
    """Without a leader it answers from this node's copy: that is when people look."""
    check_range("MaxResults", request.max_results, 1, limits.LIST_RESULTS_MAX)
    check_range("Offset", request.offset, 0, limits.QUEUES_MAX)
    if (order := _ORDERS.get(request.sort or "name")) is None:
        raise invalid("Sort", request.sort, f"It must be one of {', '.join(_ORDERS)}")
    if current := caller.site.backend.ready:
        await caller.catch_up()
    elif caller.site.backend.is_suspect:
        raise Unavailable("This node's copy is damaged or differs from another's")
    state, search = caller.site.backend.state, (request.search or "").strip().lower()
    names = state.queues.keys() & {request.queue_name} if request.queue_name else state.queues
    found = [
        state.queues[name]
        for name in names
        if search in name.lower() and caller.may(None, name, "GetQueueAttributes")
    ]
    offset = request.offset or 0
    page = heapq.nsmallest(offset + (request.max_results or 100), found, key=order)[offset:]
    summaries = [_summary(queue, state.time.uptime_ms) for queue in page]
    return {"Queues": summaries, "Total": len(found), "Current": current}


async def peek(caller: Caller, request: parameters.PeekMessages) -> Result:
    caller.address(request.queue_url)
    check_range("MaxResults", request.max_results, 1, PEEK_MAX)
    check_range("MaxBodyCharacters", request.max_body_characters, 1, limits.MESSAGE_BYTES_MAX)
    after, count = _position("After", request.after or "0"), request.max_results or 10
    backlog = (await caller.read_queue()).backlog
    groups, keys = await _where_to_look(backlog, after, count + 1)

    queue = await caller.read_queue()  # nothing changes until the page is chosen
    found = [each for key in keys if (each := queue.backlog.messages.get(key))]
    for group in groups:
        found += islice(queue.backlog.waiting_after(group, after), count + 1)
    page = sorted(found, key=lambda message: message.key)[:count]
    deliveries = await _with_payloads(caller, queue.backlog, page)
    described = [_describe(caller, each, request.max_body_characters) for each in deliveries]
    return {"Messages": described} | ({"Next": str(page[-1].key)} if len(found) > count else {})


async def remove(caller: Caller, request: parameters.RemoveMessage) -> None:
    name = caller.address(request.queue_url)
    number = _position("Position", required("Position", request.position))
    content.check_fifo_id("MessageGroupId", request.message_group_id)
    await caller.run(RemoveMessage(name, number, request.message_group_id or ""), Done)


async def _where_to_look(backlog: Backlog, after: int, count: int) -> tuple[list[str], list[int]]:
    """The groups and the delivered or delayed messages that come first. It works in slices, as
    there may be a million of either."""
    heads: list[tuple[int, str]] = []
    groups, keys, first_keys = backlog.groups(), list(backlog.messages), list[int]()
    for start in range(0, len(groups), _GROUPS_PER_TURN):
        for group in groups[start : start + _GROUPS_PER_TURN]:
            heads += [(each.key, group) for each in islice(backlog.waiting_after(group, after), 1)]
        heads = heapq.nsmallest(count, heads)
        await asyncio.sleep(0)
    for start in range(0, len(keys), _KEYS_PER_TURN):
        later = [key for key in keys[start : start + _KEYS_PER_TURN] if key > after]
        first_keys = heapq.nsmallest(count, first_keys + later)
        await asyncio.sleep(0)
    return [group for _, group in heads], first_keys


async def _with_payloads(caller: Caller, backlog: Backlog, page: list[Message]) -> list[Delivery]:
    backend = caller.site.backend
    small = backend.small_payloads([message.payload for message in page])
    deliveries = [
        Delivery(structs.replace(message), backlog.group_of(message), payload)
        for message, payload in zip(page, small or [b""] * len(page), strict=True)
    ]
    if small is not None:
        return deliveries
    caller.large_answer = LargeAnswer(caller.site.answers)
    await caller.large_answer.wait_for_turn(HOLD_S)
    return await backend.with_payloads(caller.queue_name, deliveries)


def _position(parameter: str, text: str) -> int:
    if not re.fullmatch("[0-9]{1,19}", text) or int(text) >= 1 << 63:
        raise invalid(parameter, text, "It must be the Position of a message")
    return int(text)


def _describe(caller: Caller, delivery: Delivery, characters_max: int | None) -> Result:
    message = delivery.message
    plain = content.decode_content(caller.keyring.unseal(delivery.payload))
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


def _summary(queue: Queue, uptime_ms: int) -> Result:
    backlog, totals = queue.backlog, queue.row.totals
    born_ms = backlog.oldest_born_ms()
    return {
        "Name": queue.name,
        "Visible": backlog.available,
        "InFlight": backlog.in_flight,
        "Delayed": backlog.delayed,
        "OldestAgeSeconds": None if born_ms is None else max(uptime_ms - born_ms, 0) // 1000,
        "Sent": totals.sent,
        "Deleted": totals.deleted,
        "DeadLetterQueue": queue.dead_letter_queue or None,
    }


def _by_age(queue: Queue) -> tuple[float, str]:
    born_ms = queue.backlog.oldest_born_ms() if queue.backlog.size else None
    return float("inf") if born_ms is None else born_ms, queue.name


_ORDERS: dict[str, Callable[[Queue], tuple[float, str]]] = {
    "name": lambda queue: (0, queue.name),
    "visible": lambda queue: (-queue.backlog.available, queue.name),
    "age": _by_age,
}
