"""Publish and PublishBatch. Filters are applied here, while the message is not yet sealed."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Generator, Sequence
from datetime import UTC, datetime

from quorumq.node import seam
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.sns import messages, parameters
from quorumq.node.front.sns.filters import Subject
from quorumq.node.front.sns.names import wrong
from quorumq.node.front.sns.routing import Route, Routing, route_of
from quorumq.node.front.sns.subscription_attributes import filter_of
from quorumq.node.front.sns.topic_attributes import MESSAGE_BYTES_DEFAULT
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.front.sqs import content
from quorumq.node.front.sqs.batches import Result, checked_entries
from quorumq.node.front.sqs.caller import ask
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import NewPublication, Publish
from quorumq.node.queues.replies import Done, Published
from quorumq.node.sealing.keyring import Content, Publication, as_uuid
from quorumq.node.sealing.publications import Signer, sequence_number

WORK_S_MAX = 0.01  # before other requests get a turn
# A step of a filter takes a millisecond or two. Indexing the largest message takes a few hundred.
FILTER_STEPS_PER_MESSAGE = 1000
_BATCH_ERRORS = {
    Kind.EMPTY_BATCH: Kind.SNS_EMPTY_BATCH,
    Kind.TOO_MANY_ENTRIES: Kind.SNS_TOO_MANY_ENTRIES,
    Kind.BAD_ENTRY_ID: Kind.SNS_BAD_ENTRY_ID,
    Kind.IDS_NOT_DISTINCT: Kind.SNS_IDS_NOT_DISTINCT,
}


class _Pace:
    """A thousand policies, two hundred filters and ten signatures must not hold up the loop."""

    def __init__(self) -> None:
        self._since = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._since > WORK_S_MAX

    def rest(self) -> Steps[None]:
        yield asyncio.sleep(0, Done())
        self._since = time.monotonic()


def publish(caller: TopicCaller, request: parameters.Publish) -> Steps[Result]:
    if request.phone_number:
        raise wrong("PhoneNumber Reason: quorumq publishes only to topics, and sends no SMS")
    if request.topic_arn is None and request.target_arn is None:
        raise wrong("TopicArn or TargetArn Reason: no value for required parameter")
    if request.topic_arn is None:
        caller.address(request.target_arn, "TargetArn")
    else:
        caller.address(request.topic_arn)
    routing = yield from _routing(caller)
    message = messages.checked(request, routing.row)
    if message.size > _bytes_max(routing):
        raise wrong("Message too long")
    [result] = yield from _publish(caller, routing, [message])
    return result


def publish_batch(caller: TopicCaller, request: parameters.PublishBatch) -> Steps[Result]:
    caller.address(request.topic_arn)
    routing = yield from _routing(caller)
    entries = _entries(request.entries or [])
    checked = [messages.checked(entry, routing.row) for entry in entries]
    if sum(message.size for message in checked) > (limit := _bytes_max(routing)):
        message = f"The length of all the messages put together is more than {limit} bytes."
        raise ApiError(Kind.SNS_BATCH_TOO_LONG, message)
    results = yield from _publish(caller, routing, checked)
    successful = [{"Id": entry.id} | result for entry, result in zip(entries, results, strict=True)]
    return {"Successful": successful, "Failed": []}


def _entries(given: list[parameters.Entry]) -> list[parameters.Entry]:
    try:
        return checked_entries("PublishBatch", given)
    except ApiError as error:
        # Unlike SQS, SNS reports a repeated id before a malformed one.
        if error.kind is Kind.BAD_ENTRY_ID and len({entry.id for entry in given}) < len(given):
            message = "Two or more batch entries in the request have the same Id."
            raise ApiError(Kind.SNS_IDS_NOT_DISTINCT, message) from None
        raise ApiError(_BATCH_ERRORS[error.kind], error.message) from None


def _bytes_max(routing: Routing) -> int:
    return int(routing.row.attributes.get("MaximumMessageSize", MESSAGE_BYTES_DEFAULT))


def _routing(caller: TopicCaller) -> Steps[Routing]:
    if caller.may_use_cache and (routing := caller.routes.by_topic.get(caller.topic)):
        caller.check_policy(routing.row)
        return routing
    caller.may_use_cache = False
    row, found = yield from caller.read(only_queue=None)
    routing, pace = Routing(row, []), _Pace()
    for subscription in found.subscriptions:
        routing.routes.append(route_of(subscription, found, caller.caller.context))
        if pace.is_due:
            yield from pace.rest()
    caller.routes.remember(routing)
    return routing


def _publish(
    caller: TopicCaller, routing: Routing, checked: Sequence[messages.Checked]
) -> Steps[list[Result]]:
    publications, pace = [], _Pace()
    for message in checked:
        routes = yield from _matching(routing.routes, message, pace)
        publications.append((yield from _sealed(caller, routing, routes, message)))
        if pace.is_due:
            yield from pace.rest()
    copies = sum(len(each.targets) for each in publications)
    size = sum(len(each.payload) for each in publications)
    ballast = bytes(max(copies * limits.LOG_BYTES_PER_COPY - size, 0))
    command = Publish("", caller.topic, routing.row.revision, publications, ballast)
    results = []
    for message_id, serial in (yield from caller.run(command, Published)).items:
        results.append(result := {"MessageId": as_uuid(message_id.hex())})
        if is_fifo(caller.topic):
            result["SequenceNumber"] = sequence_number(serial)
    return results


def _matching(routes: list[Route], message: messages.Checked, pace: _Pace) -> Steps[list[Route]]:
    """Filters take turns, so that a slow one cannot use up the time of the others.

    One that is unfinished in the end has not said no, so its copy counts as one that was refused.
    """
    subject, steps_left = Subject(message.body, message.attributes), FILTER_STEPS_PER_MESSAGE
    matching = [route for route in routes if not route.has_filter]
    unfinished = deque((route, _accepts(route, subject)) for route in routes if route.has_filter)
    while unfinished and steps_left:
        if pace.is_due:
            yield from pace.rest()
        route, steps = unfinished.popleft()
        try:
            next(steps)
        except StopIteration as end:
            matching += [route] * end.value
        else:
            unfinished.append((route, steps))
            steps_left -= 1
    return matching + [route.barred() for route, _ in unfinished]


def _accepts(route: Route, subject: Subject) -> Generator[None, None, bool]:
    """Compiling is part of the first step, so that the loop can rest between two filters."""
    policy = filter_of(route.subscription.attributes)
    return policy is None or (yield from policy.steps(subject))


def _sealed(
    caller: TopicCaller, routing: Routing, routes: list[Route], message: messages.Checked
) -> Steps[NewPublication]:
    keyring, request = caller.caller.keyring, caller.caller.request
    deduplication = message.deduplication_id.encode()
    new = NewPublication(
        os.urandom(16),
        message.size,
        message.group,
        deduplication and keyring.fingerprint(deduplication),
    )
    if not routes:
        return new
    attributes = {} if message.is_structured else message.attributes
    fits_a_queue = len(attributes) <= limits.MESSAGE_ATTRIBUTES_MAX
    new.targets = [(r if fits_a_queue or not r.is_raw else r.barred()).target for r in routes]
    public_url = caller.caller.context.public_url
    takers = [
        None if is_raw else (row.key, public_url or row.origin) for row, _, is_raw, _ in routes
    ]
    publication = Publication(takers)
    if any(takers):
        publication.topic_arn, publication.message_id = caller.arn, as_uuid(new.id.hex())
        publication.subject = message.subject
        publication.timestamp = f"{datetime.now(UTC):%FT%T.%f}"[:-3] + "Z"
        if not is_fifo(caller.topic):
            version = routing.row.attributes.get("SignatureVersion", "1")
            (yield from _signer(caller)).sign(publication, message.body, version)
    plain = Content(
        message.body,
        message.body_md5,
        caller.caller.id,
        attributes,
        content.trace_in(request.headers),
        message.deduplication_id,
        publication,
    )
    new.payload = keyring.seal(plain)
    return new


def _signer(caller: TopicCaller) -> Steps[Signer]:
    """It is made before the first topic, and never changes."""
    if caller.routes.signer is None:
        key = yield from ask(seam.ReadSigningKey(), seam.SigningKey)
        if not key.sealed:
            raise ApiError(Kind.UNAVAILABLE, "This node is catching up. Try again.")
        caller.routes.signer = Signer.unseal(key.sealed, caller.caller.keyring)
    return caller.routes.signer
