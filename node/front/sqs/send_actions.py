"""SendMessage and SendMessageBatch."""

import hashlib
from collections.abc import Sequence

from quorumq.node.front.base import content
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind, from_refusal, invalid, missing, shown
from quorumq.node.front.sqs import messages, parameters
from quorumq.node.front.sqs.batches import batch_result, checked_entries, prepare_each
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import LONG_DELAYS, NewMessage, Send
from quorumq.node.queues.replies import Refused, Results, out_of_range, too_long
from quorumq.node.sealing.keyring import Content
from quorumq.node.sealing.publications import sequence_number
from quorumq.node.seam import QueueDetails, ReadQueue

_ARN_LENGTH_MAX = 2048

_Fields = parameters.SendMessage | parameters.SendEntry


def send_message(
    caller: QueueCaller, request: parameters.SendMessage, command: type[Send] = Send
) -> Steps[Result]:
    name = caller.address(request.queue_url)
    if not request.message_body:
        raise missing("MessageBody")
    delay_s_max = 0
    if request.delay_seconds:
        delay_s_max = yield from _delay_s_max(caller, [request])
    message, digests = _prepare(caller, request, delay_s_max)
    if message.size > limits.MESSAGE_BYTES_MAX:
        attributes = (yield from caller.read_queue()).row.attributes
        raise from_refusal(too_long(int(attributes["MaximumMessageSize"])))
    [number] = (yield from caller.run(command(name, [message]), Results)).items
    if isinstance(number, Refused):
        raise from_refusal(number)
    return _sent(caller, number, digests)


def send_message_batch(caller: QueueCaller, request: parameters.SendMessageBatch) -> Steps[Result]:
    name = caller.address(request.queue_url)
    if request.source_arn:
        _count_as_from(caller, request.source_arn)
    entries = checked_entries(caller.action_name, request.entries)
    if is_fifo(name) and any(entry.message_group_id is None for entry in entries):
        raise ApiError(Kind.PARAMETER_VALUE, missing("MessageGroupId").message)
    delay_s_max = yield from _delay_s_max(caller, entries)
    passed, prepared, failed = prepare_each(entries, lambda one: _prepare(caller, one, delay_s_max))
    if failed:
        size = sum(map(_size_as_given, entries))
    else:
        size = sum(message.size for message, _ in prepared)
    if size > limits.MESSAGE_BYTES_MAX:
        raise ApiError(
            Kind.BATCH_TOO_LONG,
            f"Batch requests cannot be longer than {limits.MESSAGE_BYTES_MAX} bytes. You have "
            f"sent {size} bytes.",
        )
    results = yield from caller.run(Send(name, [message for message, _ in prepared]), Results)
    outcomes = [
        number if isinstance(number, Refused) else _sent(caller, number, digests)
        for number, (_, digests) in zip(results.items, prepared, strict=True)
    ]
    return batch_result(passed, outcomes, failed)


def _count_as_from(caller: QueueCaller, source_arn: str) -> None:
    """`migrate` brings what a topic or a bucket has sent to a queue whose policy takes no other.

    An administrator could as well lift that policy, but would then open the queue to all.
    """
    if caller.key and not caller.key.is_administrator:
        raise caller.denial(f"QuorumQSourceArn needs an administrator's key, not {caller.id}.")
    if len(source_arn) > _ARN_LENGTH_MAX:
        raise invalid(
            "QuorumQSourceArn", source_arn, f"It has at most {_ARN_LENGTH_MAX} characters"
        )
    caller.source_arn = source_arn


def _delay_s_max(caller: QueueCaller, entries: Sequence[_Fields]) -> Steps[int]:
    """Only a long delay costs a look at the queue. The machine checks it again."""
    longest_s = max(entry.delay_seconds or 0 for entry in entries)
    if longest_s <= limits.DELAY_S_MAX:
        return limits.DELAY_S_MAX
    queue = yield ReadQueue(caller.queue_name)
    if not isinstance(queue, QueueDetails) or longest_s > _allowed_by(queue):
        queue = yield from caller.read_queue()
    return _allowed_by(queue)


def _check_delay(queue_name: str, delay_s: int, delay_s_max: int) -> None:
    if 0 <= delay_s <= delay_s_max:
        return
    error = from_refusal(out_of_range("DelaySeconds", shown(delay_s), 0, delay_s_max))
    if delay_s < 0 or is_fifo(queue_name):
        raise error
    remedy = (
        f"A delay of {shown(delay_s)} s needs a standard queue whose attribute {LONG_DELAYS} is at "
        f"least that. It can be up to a year: `quorumq queue set {queue_name} "
        f"{LONG_DELAYS}=SECONDS`."
    )
    raise ApiError(error.kind, f"{error.message} {remedy}", error.cause)


def _allowed_by(queue: QueueDetails) -> int:
    return int(queue.row.attributes.get(LONG_DELAYS, limits.DELAY_S_MAX))


def _sent(caller: QueueCaller, number: int, digests: Result) -> Result:
    digests["MessageId"] = caller.keyring.uuid(number)
    if is_fifo(caller.queue_name):
        digests["SequenceNumber"] = sequence_number(number)
    return digests


def _size_as_given(entry: parameters.SendEntry) -> int:
    """An entry counts toward the size of its batch even if it is refused."""
    texts, size = [entry.message_body], 0
    for name, value in (entry.message_attributes or {}).items():
        texts += [name, value.data_type, value.string_value]
        size += len(value.binary_value or b"")
    return size + sum(len(text.encode(errors="replace")) for text in texts if text)


def _prepare(caller: QueueCaller, fields: _Fields, delay_s_max: int) -> tuple[NewMessage, Result]:
    """Check and seal one message. Return it with its digests."""
    body = messages.body_bytes(fields.message_body or "")
    if fields.delay_seconds:
        _check_delay(caller.queue_name, fields.delay_seconds, delay_s_max)
    messages.check_fifo_id("MessageGroupId", fields.message_group_id)
    message = NewMessage(b"", len(body), fields.delay_seconds, fields.message_group_id or "")
    digests = {"MD5OfMessageBody": content.md5(body)}

    attributes = {}
    if fields.message_attributes:
        attributes = messages.checked_attributes(fields.message_attributes)
        digests["MD5OfMessageAttributes"] = messages.attributes_md5(attributes)
        message.size += content.attributes_size(attributes)
    if fields.message_system_attributes:
        system = messages.checked_system_attributes(fields.message_system_attributes)
        digests["MD5OfMessageSystemAttributes"] = messages.attributes_md5(system)
        trace = system[content.TRACE_HEADER][1].decode()
    else:
        trace = content.trace_in(caller.request.headers)

    deduplication_id = _deduplication_id(caller, fields, body)
    # This comes last, so that `quorumq send` can have its flags checked by an entry with no body.
    if not fields.message_body:
        raise missing("MessageBody")
    if deduplication_id:
        message.delay_s = None  # even an explicit 0 leaves a FIFO queue's delay in force
        message.deduplication = caller.keyring.fingerprint(deduplication_id.encode())
        message.by_content = fields.message_deduplication_id is None
    plain = Content(
        fields.message_body,
        digests["MD5OfMessageBody"],
        caller.id,
        attributes,
        trace,
        deduplication_id,
    )
    message.payload = caller.keyring.seal(plain)
    return message, digests


def _deduplication_id(caller: QueueCaller, fields: _Fields, body: bytes) -> str:
    given = fields.message_deduplication_id
    wrong_type = "The request include parameter that is not valid for this queue type"
    if not is_fifo(caller.queue_name):
        if given is not None:
            raise invalid("MessageDeduplicationId", given, wrong_type)
        return ""
    if fields.message_group_id is None:
        raise missing("MessageGroupId")
    if fields.delay_seconds:
        raise invalid("DelaySeconds", fields.delay_seconds, wrong_type)
    messages.check_fifo_id("MessageDeduplicationId", given)
    return given or hashlib.sha256(body).hexdigest()
