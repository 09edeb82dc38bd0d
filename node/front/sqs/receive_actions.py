"""ReceiveMessage, and the actions that present its receipt handles."""

from collections.abc import Sequence

from msgspec import structs

from quorumq.node.front.base import content
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.results import Result, without_empty
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import (
    ApiError,
    Kind,
    check_range,
    from_refusal,
    invalid,
    missing,
    shown,
)
from quorumq.node.front.sqs import messages, parameters
from quorumq.node.front.sqs.batches import batch_result, checked_entries, prepare_each
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import ChangeVisibility, Delete, Receipt, Receive
from quorumq.node.queues.replies import Refused, Results
from quorumq.node.sealing.keyring import Content
from quorumq.node.sealing.publications import as_delivered, sequence_number
from quorumq.node.seam import (
    LONG_POLL_GRACE_S,
    Delivered,
    Delivery,
    Messages,
    ReadPayloads,
    time_limit_s,
)

# How long messages stay leased while their answer waits for its slot.
LEASED_WAIT_S_MIN, LEASED_WAIT_S_MAX = 0.1, 2.0
LEASED_WAIT_SHARE_MAX = 0.1  # of the visibility timeout
FILTERS_MAX = 1000
UNSTARTED = "Unstarted"


def receive_message(caller: QueueCaller, request: parameters.ReceiveMessage) -> Steps[Result]:
    name, wait_s = caller.address(request.queue_url), request.wait_time_seconds
    check_range("MaxNumberOfMessages", request.max_number_of_messages, 1, limits.BATCH_ENTRIES_MAX)
    check_range("VisibilityTimeout", request.visibility_timeout, 0, limits.VISIBILITY_S_MAX)
    check_range("WaitTimeSeconds", wait_s, 0, limits.WAIT_S_MAX)
    attempt_id = request.receive_request_attempt_id if is_fifo(name) else None
    messages.check_fifo_id("ReceiveRequestAttemptId", attempt_id)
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
    began = caller.request.polling_since_s or caller.context.driver.now()
    caller.request.polling_since_s, is_long_poll = began, bool(wait_s)
    try:
        caller.leased = first = yield from caller.run(command, Delivered, began_s=began)
        if first.lacks_payloads:
            is_long_poll = first.wait_ms > 0
            yield from _with_payloads(caller, command, first, began)
    except ApiError as error:
        if not (is_long_poll and error.kind is Kind.UNAVAILABLE):
            raise
        caller.take_back()  # one failed long poll can end a Celery worker, so it comes back empty
    if not (leased := caller.leased) or not leased.deliveries:
        if request.explains and leased and leased.held_back_by:
            return {"QuorumQHeldBackBy": leased.held_back_by}
        return {}
    rendered = [
        _render(caller, leased.queue_id, delivery, system_names, patterns)
        for delivery in leased.deliveries
    ]
    return {"Messages": rendered}


def delete_message(caller: QueueCaller, request: parameters.DeleteMessage) -> Steps[None]:
    name = caller.address(request.queue_url)
    command = Delete(name, [_receipt(caller, request.receipt_handle)])
    # A delete that is applied twice does no harm, so it needs no memory of its answer.
    _raise_refusal((yield from caller.run(command, Results, once=False)), request.receipt_handle)


def delete_message_batch(
    caller: QueueCaller, request: parameters.DeleteMessageBatch
) -> Steps[Result]:
    name = caller.address(request.queue_url)
    passed, receipts, failed = prepare_each(
        checked_entries(caller.action_name, request.entries),
        lambda entry: _receipt(caller, entry.receipt_handle),
    )
    results = yield from caller.run(Delete(name, receipts), Results, once=False)
    return batch_result(passed, _naming_handles(results, passed), failed)


def change_visibility(
    caller: QueueCaller, request: parameters.ChangeMessageVisibility
) -> Steps[None]:
    name = caller.address(request.queue_url)
    command = ChangeVisibility(name, [_change(caller, request)])
    _raise_refusal((yield from caller.run(command, Results)), request.receipt_handle)


def change_visibility_batch(
    caller: QueueCaller, request: parameters.ChangeMessageVisibilityBatch
) -> Steps[Result]:
    name = caller.address(request.queue_url)
    passed, changes, failed = prepare_each(
        checked_entries(caller.action_name, request.entries),
        lambda entry: _batched_change(caller, entry),
    )
    unstarted = [
        receipt
        for entry, (receipt, _) in zip(passed, changes, strict=True)
        if entry.reason == UNSTARTED
    ]
    results = yield from caller.run(ChangeVisibility(name, changes, unstarted), Results)
    return batch_result(passed, _naming_handles(results, passed), failed)


def _with_payloads(
    caller: QueueCaller, command: Receive, leased: Delivered, began: float
) -> Steps[None]:
    """Wait for a large answer's slot, and then read the payloads of `caller.leased`.

    If the slot is long in coming, the messages go back uncounted, and are then received anew.
    """
    left_s = began + time_limit_s(leased.wait_ms) - caller.context.driver.now()
    patience_s = min(leased.lease_ms / 1000 * LEASED_WAIT_SHARE_MAX, LEASED_WAIT_S_MAX)
    yield from caller.wait_for_slot(left_s, max(patience_s, LEASED_WAIT_S_MIN))
    at_once = structs.replace(command, wait_ms=0)  # a poll must not be parked while it has the slot
    while True:
        if caller.leased is None:
            try:
                caller.leased = yield from caller.run(at_once, Delivered, hold_s=LONG_POLL_GRACE_S)
            except ApiError as error:
                if error.kind is Kind.OVER_LIMIT:  # a long poll must not be told this
                    return
                raise
        if not (wanted := caller.leased.deliveries):
            return
        if found := (yield from ask(ReadPayloads(command.queue, wanted), Messages)).deliveries:
            caller.leased.deliveries = found
            return
        caller.leased = None  # all have been deleted meanwhile


def _render(
    caller: QueueCaller,
    queue_id: int,
    delivery: Delivery,
    system_names: set[str],
    patterns: list[str],
) -> Result:
    keyring = caller.keyring
    plain = as_delivered(keyring.unseal(delivery.payload), delivery.message.payload, keyring)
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
    if patterns and (selected := messages.select_attributes(plain.attributes, patterns)):
        result["MD5OfMessageAttributes"] = messages.attributes_md5(selected)
        result["MessageAttributes"] = messages.as_wire(selected)
    return result


def system_attributes(
    caller: QueueCaller, delivery: Delivery, plain: Content, message_id: str
) -> Result:
    message = delivery.message
    attributes = {
        "SenderId": plain.sender,
        "SentTimestamp": str(message.sent_wall_ms),
        "ApproximateReceiveCount": str(message.receive_count),
        "ApproximateFirstReceiveTimestamp": str(message.first_received_wall_ms),
        "MessageGroupId": delivery.group,
        content.TRACE_HEADER: plain.trace,
        "DeadLetterQueueSourceArn": message.source and caller.account.arn(message.source),
    }
    if is_fifo(caller.queue_name):
        moved = message.source if plain.publication else message.number != message.payload
        attributes["MessageDeduplicationId"] = message_id if moved else plain.deduplication_id
        attributes["SequenceNumber"] = sequence_number(message.number)
    return without_empty(attributes)


def _receipt(caller: QueueCaller, handle: str | None) -> Receipt:
    if not handle:
        raise missing("ReceiptHandle")
    if (receipt := caller.keyring.receipt(handle)) is None:
        message = f'The input receipt handle "{shown(handle)}" is not a valid receipt handle.'
        raise ApiError(Kind.BAD_RECEIPT, message)
    return receipt


def _change(
    caller: QueueCaller, fields: parameters.ChangeMessageVisibility | parameters.VisibilityEntry
) -> tuple[Receipt, int]:
    if fields.visibility_timeout is None:
        raise missing("VisibilityTimeout")
    check_range("VisibilityTimeout", fields.visibility_timeout, 0, limits.VISIBILITY_S_MAX)
    return _receipt(caller, fields.receipt_handle), fields.visibility_timeout


def _batched_change(caller: QueueCaller, entry: parameters.VisibilityEntry) -> tuple[Receipt, int]:
    if entry.reason not in (None, UNSTARTED):
        raise invalid("QuorumQReason", entry.reason, f"The only reason is {UNSTARTED}")
    return _change(caller, entry)


def _raise_refusal(results: Results, handle: str | None) -> None:
    if isinstance(results.items[0], Refused):
        raise from_refusal(_naming(results.items[0], handle))


def _naming_handles(
    results: Results, entries: Sequence[parameters.DeleteEntry | parameters.VisibilityEntry]
) -> list[int | Refused]:
    return [
        _naming(item, entry.receipt_handle) if isinstance(item, Refused) else item
        for item, entry in zip(results.items, entries, strict=True)
    ]


def _naming(refusal: Refused, handle: str | None) -> Refused:
    """The machine knows no handle, but AWS's message quotes it, and some clients look for that."""
    return Refused(
        refusal.error, refusal.message.replace("The value for", f"Value {handle} for", 1)
    )
