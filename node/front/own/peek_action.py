"""QuorumQ.PeekMessages, which shows and searches a queue's messages, and changes nothing."""

import re

from quorumq.node import seam
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import check_range, invalid, required
from quorumq.node.front.own import parameters
from quorumq.node.front.own.search import STATES, Search
from quorumq.node.front.sqs import messages
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.front.sqs.receive_actions import system_attributes
from quorumq.node.queues import limits
from quorumq.node.queues.commands import MessageAddress
from quorumq.node.sealing.publications import as_delivered

PEEK_MAX = 500
# One call of a search goes only so far, and opens a few messages at a time.
SCANNED_MAX = 2500
OPENED_BYTES_MAX = 12 << 20
OPENED_AT_ONCE_MAX = 250


def peek(caller: QueueCaller, request: parameters.PeekMessages) -> Steps[Result]:
    name = caller.address(request.queue_url)
    check_range("MaxResults", request.max_results, 1, PEEK_MAX)
    check_range("MaxBodyCharacters", request.max_body_characters, 1, limits.MESSAGE_BYTES_MAX)
    search, count = Search(request, caller.keyring), request.max_results or 10
    after = position("After", request.after or "0")
    query: seam.Peek | seam.LookAt
    if request.at:
        query = seam.LookAt(name, *address_in(request.at))
    else:
        query = seam.Peek(name, after, SCANNED_MAX if search.is_narrow else count)
    yield from caller.read_queue()
    page = yield from ask(query, seam.Messages)

    wanted = [each for each in page.deliveries if search.may_want(each.message)]
    found, stopped_at = yield from _open(caller, request, search, wanted)
    numbers = [each.message.number for each in page.deliveries]
    scanned = numbers[: numbers.index(stopped_at) + 1] if stopped_at else numbers
    result: Result = {"Messages": found, "Scanned": len(scanned)}
    if page.has_more or len(scanned) < len(numbers):
        result["Next"] = str(scanned[-1])
    return result


def position(parameter: str, text: str) -> int:
    if not re.fullmatch("[0-9]{1,19}", text) or int(text) >= 1 << 63:
        raise invalid(parameter, text, "It must be the Position of a message")
    return int(text)


def address_in(fields: parameters.PickedMessage) -> MessageAddress:
    number = position("Position", required("Position", fields.position))
    messages.check_fifo_id("MessageGroupId", fields.message_group_id)
    return number, fields.message_group_id or ""


def _open(
    caller: QueueCaller,
    request: parameters.PeekMessages,
    search: Search,
    wanted: list[seam.Delivery],
) -> Steps[tuple[list[Result], int]]:
    """Return those that match, and the number of the last one opened if it stopped short."""
    found: list[Result] = []
    opened_bytes = 0
    for start in range(0, len(wanted), OPENED_AT_ONCE_MAX):
        some = seam.Messages(wanted[start : start + OPENED_AT_ONCE_MAX])
        if not all(each.payload for each in some.deliveries):
            if caller.slot is None:
                yield from caller.wait_for_slot(seam.HOLD_S)
            read = seam.ReadPayloads(caller.queue_name, some.deliveries)
            some = yield from ask(read, seam.Messages)
        for delivery in some.deliveries:
            if described := _describe(caller, delivery, search, request.max_body_characters):
                found.append(described)
            opened_bytes += len(delivery.payload)
            is_cut_short = some.has_more and delivery is some.deliveries[-1]
            is_full = len(found) == (request.max_results or 10) or opened_bytes >= OPENED_BYTES_MAX
            if is_full or is_cut_short:
                return found, delivery.message.number
    return found, 0


def _describe(
    caller: QueueCaller, delivery: seam.Delivery, search: Search, characters_max: int | None
) -> Result | None:
    message, keyring = delivery.message, caller.keyring
    plain = as_delivered(keyring.unseal(delivery.payload), message.payload, keyring)
    message_id = keyring.uuid(message.identity)
    if (excerpt := search.excerpt(plain, message_id, delivery.group)) is None:
        return None
    attributes = system_attributes(caller, delivery, plain, message_id)
    if not message.receive_count:
        del attributes["ApproximateFirstReceiveTimestamp"]
    body = plain.body[:characters_max]
    described: Result = {
        "Position": str(message.number),
        "MessageId": message_id,
        "State": STATES[message.state],
        "Body": body,
        "BodyIsCut": len(body) < len(plain.body),
        "Attributes": attributes,
        "MessageAttributes": messages.as_wire(plain.attributes),
    }
    if excerpt:
        described["Excerpt"] = excerpt
    return described
