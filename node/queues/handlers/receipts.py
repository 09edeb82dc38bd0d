"""Commands that present a receipt: delete, and change visibility."""

from quorumq.node.queues import limits
from quorumq.node.queues.commands import ChangeVisibility, Delete, Receipt
from quorumq.node.queues.handlers import receiving
from quorumq.node.queues.replies import Error, Refused, Reply, Results, bad_parameter, invalid
from quorumq.node.queues.rows import Lease, Message, State
from quorumq.node.queues.state.queue import Queue
from quorumq.node.queues.state.queue_state import QueueState

_LEASE_MS_MAX = limits.VISIBILITY_S_MAX * 1000
_READY = State.READY  # it is slow to look up the member of an enum
_FOREIGN = Refused(Error.BAD_RECEIPT, "The receipt handle is not valid for this queue.")
_EXPIRED = Refused(
    Error.EXPIRED_RECEIPT,
    "The value for parameter ReceiptHandle is invalid. Reason: The receipt handle has expired.",
)
_GONE = bad_parameter(
    "The value for parameter ReceiptHandle is invalid. Reason: Message does not exist or is not "
    "available for visibility timeout change.",
)


def delete(state: QueueState, queue: Queue, command: Delete) -> Reply:
    state.catch_up(queue)
    backlog, now_ms = queue.backlog, state.time.now_ms
    size_before = backlog.size
    results: list[int | Refused] = []
    for receipt in command.receipts:
        found = _find(queue, receipt, now_ms)
        if isinstance(found, Message):
            backlog.remove(found)
            state.tracker.remove_payload(found.payload)
            results.append(0)
        else:
            results.append(found or 0)
    state.totals_of(queue).deleted += size_before - backlog.size
    return Results(results)


def change_visibility(state: QueueState, queue: Queue, command: ChangeVisibility) -> Reply:
    state.catch_up(queue)
    now_ms = state.time.now_ms
    results = [_change(queue, *change, now_ms) for change in command.changes]
    if state.version >= 2:
        for receipt in command.unstarted:
            if message := receiving.last_received_with(queue, receipt):
                receiving.uncount_receive(state, queue, message)
    return Results(results)


def _change(queue: Queue, receipt: Receipt, timeout_s: int, now_ms: int) -> int | Refused:
    found = _find(queue, receipt, now_ms)
    if not isinstance(found, Message):
        return found or _GONE
    until_ms = now_ms + timeout_s * 1000
    if until_ms > receipt.received_ms + _LEASE_MS_MAX:
        reason = "Total VisibilityTimeout for the message is beyond the limit [{} seconds]"
        return invalid("VisibilityTimeout", timeout_s, reason.format(limits.VISIBILITY_S_MAX))
    found.lease = Lease.CHANGED
    receiving.hide_anew(queue, found, until_ms, now_ms)
    return 0


def _find(queue: Queue, receipt: Receipt, now_ms: int) -> Message | Refused | None:
    """On a standard queue any receipt for a message works; on FIFO, only a current one."""
    if receipt.queue_id != queue.id:
        return _FOREIGN
    # This check comes before expiry, so that the retry of a successful delete also succeeds.
    if (message := queue.backlog.messages.get(receipt.number)) is None:
        return None
    if now_ms > receipt.received_ms + _LEASE_MS_MAX:
        return _EXPIRED
    if queue.fifo:
        is_due = max(message.visible_ms, message.returns_ms if queue.backs_off else 0) <= now_ms
        hidden = message.state is not _READY and not is_due
        # The count alone could match again after a receive was taken back.
        latest = message.receive_count, message.received_ms
        if not hidden or latest != (receipt.receive_count, receipt.received_ms):
            return _EXPIRED
    return message
