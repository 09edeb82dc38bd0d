"""ReceiveMessage, and the actions that present its receipt handles."""

import asyncio
import time
from functools import partial

from msgspec import structs

from quorumq.node.front.errors import (
    ApiError,
    Kind,
    check_range,
    from_refusal,
    invalid,
    missing,
    shown,
)
from quorumq.node.front.http.large_answers import LargeAnswer
from quorumq.node.front.sqs import content, parameters
from quorumq.node.front.sqs.batches import (
    Result,
    batch_result,
    checked_entries,
    prepare_each,
    without_empty,
)
from quorumq.node.front.sqs.caller import Caller
from quorumq.node.front.sqs.send_actions import sequence_number
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import ChangeVisibility, Delete, Receipt, Receive
from quorumq.node.queues.replies import Refused, Results
from quorumq.node.seam import HOLD_S, Delivered, Delivery, Unavailable

LONG_POLL_GRACE_S = 5.0  # with the longest wait, still inside Celery's limit of 30 s
# How long messages stay leased while their answer waits for its turn.
LEASED_WAIT_S_MAX = 2.0
LEASED_WAIT_SHARE_MAX = 0.1  # of the visibility timeout
FILTERS_MAX = 1000
UNSTARTED = "Unstarted"


async def receive_message(caller: Caller, request: parameters.ReceiveMessage) -> Result:
    name, wait_s = caller.address(request.queue_url), request.wait_time_seconds
    check_range("MaxNumberOfMessages", request.max_number_of_messages, 1, limits.BATCH_ENTRIES_MAX)
    check_range("VisibilityTimeout", request.visibility_timeout, 0, limits.VISIBILITY_S_MAX)
    check_range("WaitTimeSeconds", wait_s, 0, limits.WAIT_S_MAX)
    attempt_id = request.receive_request_attempt_id if is_fifo(name) else None
    content.check_fifo_id("ReceiveRequestAttemptId", attempt_id)
    patterns = request.message_attribute_names or []
    if len(patterns) > FILTERS_MAX:
        raise invalid("MessageAttributeNames", patterns[0], f"At most {FILTERS_MAX} can be given")
    system_names = {
        *(request.attribute_names or ()),
        *(request.message_system_attribute_names or ()),
    }

    command = Receive(
        name,
        request.max_number_of_messages or 1,
        request.visibility_timeout,
        None if wait_s is None else wait_s * 1000,
        attempt_id or "",
    )
    if not (delivered := await _poll(caller, command)):
        return {}
    messages = [
        _render(caller, delivered.queue_id, delivery, system_names, patterns)
        for delivery in delivered.deliveries
    ]
    return {"Messages": messages}


async def delete_message(caller: Caller, request: parameters.DeleteMessage) -> None:
    name = caller.address(request.queue_url)
    command = Delete(name, [_receipt(caller, request.receipt_handle)])
    _raise_refusal(await caller.run(command, Results, once=False))  # twice is as good as once


async def delete_message_batch(caller: Caller, request: parameters.DeleteMessageBatch) -> Result:
    name = caller.address(request.queue_url)
    passed, receipts, failed = prepare_each(
        checked_entries(caller.action, request.entries),
        lambda entry: _receipt(caller, entry.receipt_handle),
    )
    results = await caller.run(Delete(name, receipts), Results, once=False)
    return batch_result(passed, results.items, failed)


async def change_visibility(caller: Caller, request: parameters.ChangeMessageVisibility) -> None:
    name = caller.address(request.queue_url)
    _raise_refusal(await caller.run(ChangeVisibility(name, [_change(caller, request)]), Results))


async def change_visibility_batch(
    caller: Caller, request: parameters.ChangeMessageVisibilityBatch
) -> Result:
    name = caller.address(request.queue_url)
    passed, changes, failed = prepare_each(
        checked_entries(caller.action, request.entries),
        lambda entry: _batched_change(caller, entry),
    )
    unstarted = [
        receipt
        for entry, (receipt, _) in zip(passed, changes, strict=True)
        if entry.reason == UNSTARTED
    ]
    results = await caller.run(ChangeVisibility(name, changes, unstarted), Results)
    return batch_result(passed, results.items, failed)


async def _poll(caller: Caller, command: Receive) -> Delivered | None:
    began = time.monotonic()
    wait_ms = command.wait_ms
    if wait_ms is None:  # a guess, which only sets our deadline: the leader knows the setting
        queue = caller.site.backend.state.queues.get(command.queue)
        wait_ms = queue.wait_ms if queue else 0
    deadline = began + (wait_ms / 1000 + LONG_POLL_GRACE_S if wait_ms else HOLD_S)
    while True:
        try:
            answer = await caller.ask(command, True, deadline - time.monotonic())
            if isinstance(answer, Delivered) and answer.lacks_payloads:
                answer = await _in_turn(caller, command, answer, deadline)
        except Unavailable:
            queue = caller.site.backend.state.queues.get(command.queue)
            if wait_ms or (command.wait_ms is None and queue and queue.wait_ms):
                return None  # one failed long poll can end a Celery worker
            raise  # scripts take an empty short poll to mean that the queue is drained
        if not isinstance(answer, Delivered):
            return None
        if answer.deliveries:
            return answer
        if command.wait_ms is None:
            wait_ms = answer.wait_ms
        command.wait_ms = wait_ms - int((time.monotonic() - began) * 1000)
        if command.wait_ms <= 0:
            return None


async def _in_turn(
    caller: Caller, command: Receive, leased: Delivered, deadline: float
) -> Delivered:
    """Wait for a large answer's turn, and then read the payloads.

    If that takes long, the messages go back uncounted, and the receive is made anew in its turn.
    """
    backend, large = caller.site.backend, LargeAnswer(caller.site.answers)
    large.undo = partial(backend.take_back, command.queue, leased)
    lease_s = (leased.deliveries[0].message.visible_ms - backend.state.time.now_ms) / 1000
    patience_s = min(lease_s * LEASED_WAIT_SHARE_MAX, LEASED_WAIT_S_MAX)
    impatience = asyncio.get_running_loop().call_later(patience_s, large.take_back)
    try:
        await large.wait_for_turn(deadline - time.monotonic())
        impatience.cancel()
        queue_id = leased.queue_id
        found = await backend.with_payloads(command.queue, leased.deliveries) if large.undo else []
        while not found and (again := await _receive_at_once(caller, command)):
            large.undo = partial(backend.take_back, command.queue, again)
            found = await backend.with_payloads(command.queue, again.deliveries)
            queue_id = again.queue_id
        if found:
            caller.large_answer = large
        return Delivered(queue_id, found, leased.wait_ms)
    finally:
        impatience.cancel()
        if caller.large_answer is None:
            large.take_back()
            large.end_turn()


async def _receive_at_once(caller: Caller, command: Receive) -> Delivered | None:
    """A poll must not be parked while it has the turn."""
    try:
        answer = await caller.ask(structs.replace(command, wait_ms=0), True, LONG_POLL_GRACE_S)
    except ApiError as error:
        if error.kind is Kind.OVER_LIMIT:  # a long poll must not be told this
            return None
        raise
    return answer if isinstance(answer, Delivered) and answer.deliveries else None


def _render(
    caller: Caller, queue_id: int, delivery: Delivery, system_names: set[str], patterns: list[str]
) -> Result:
    keyring = caller.keyring
    plain = content.decode_content(keyring.unseal(delivery.payload))
    result: Result = {
        "MessageId": keyring.uuid(delivery.message.identity),
        "ReceiptHandle": keyring.handle(delivery.receipt(queue_id)),
        "MD5OfBody": plain.body_md5,
        "Body": plain.body,
    }
    if system_names:
        system = system_attributes(caller, delivery, plain, result["MessageId"])
        if "All" not in system_names:
            system = {name: value for name, value in system.items() if name in system_names}
        if system:
            result["Attributes"] = system
    if patterns and (selected := content.select_attributes(plain.attributes, patterns)):
        result["MD5OfMessageAttributes"] = content.attributes_md5(selected)
        result["MessageAttributes"] = content.as_wire(selected)
    return result


def system_attributes(
    caller: Caller, delivery: Delivery, plain: content.Content, message_id: str
) -> Result:
    message = delivery.message
    attributes = {
        "SenderId": plain.sender,
        "SentTimestamp": str(message.sent_wall_ms),
        "ApproximateReceiveCount": str(message.receive_count),
        "ApproximateFirstReceiveTimestamp": str(message.first_received_wall_ms),
        "MessageGroupId": delivery.group,
        content.TRACE_HEADER: plain.trace,
        "DeadLetterQueueSourceArn": message.source and caller.site.account.arn(message.source),
    }
    if is_fifo(caller.queue_name):
        moved = message.key != message.payload
        attributes["MessageDeduplicationId"] = message_id if moved else plain.deduplication_id
        attributes["SequenceNumber"] = sequence_number(message.key)
    return without_empty(attributes)


def _receipt(caller: Caller, handle: str | None) -> Receipt:
    if not handle:
        raise missing("ReceiptHandle")
    if (receipt := caller.keyring.receipt(handle)) is None:
        message = f'The input receipt handle "{shown(handle)}" is not a valid receipt handle.'
        raise ApiError(Kind.BAD_RECEIPT, message)
    return receipt


def _change(
    caller: Caller, fields: parameters.ChangeMessageVisibility | parameters.VisibilityEntry
) -> tuple[Receipt, int]:
    if fields.visibility_timeout is None:
        raise missing("VisibilityTimeout")
    check_range("VisibilityTimeout", fields.visibility_timeout, 0, limits.VISIBILITY_S_MAX)
    return _receipt(caller, fields.receipt_handle), fields.visibility_timeout


def _batched_change(caller: Caller, entry: parameters.VisibilityEntry) -> tuple[Receipt, int]:
    if entry.reason not in (None, UNSTARTED):
        raise invalid("QuorumQReason", entry.reason, f"The only reason is {UNSTARTED}")
    return _change(caller, entry)


def _raise_refusal(results: Results) -> None:
    if isinstance(results.items[0], Refused):
        raise from_refusal(results.items[0])
