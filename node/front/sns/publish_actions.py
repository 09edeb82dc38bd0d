"""Publish and PublishBatch. Filters are applied here, while the message is not yet sealed."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from quorumq.node import seam
from quorumq.node.front.base import batches, content
from quorumq.node.front.base.context import Context, ask
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.sns import messages, parameters
from quorumq.node.front.sns.errors import InvalidParameter
from quorumq.node.front.sns.filter_work import Work
from quorumq.node.front.sns.filters import Subject
from quorumq.node.front.sns.routing import Routing, SubscriptionRoute, route_of
from quorumq.node.front.sns.topic_attributes import MESSAGE_BYTES_DEFAULT
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import NewPublication, Publish
from quorumq.node.queues.replies import Published
from quorumq.node.sealing import takers
from quorumq.node.sealing.keyring import Content, Publication, as_uuid
from quorumq.node.sealing.publications import Signer, sequence_number


def publish(caller: TopicCaller, request: parameters.Publish) -> Steps[Result]:
    if request.phone_number:
        raise InvalidParameter.because(
            "PhoneNumber", "quorumq publishes only to topics, and sends no SMS"
        )
    if request.topic_arn is None and request.target_arn is None:
        raise InvalidParameter.because("TopicArn or TargetArn", "no value for required parameter")
    if request.topic_arn is None:
        caller.address(request.target_arn, "TargetArn")
    else:
        caller.address(request.topic_arn)
    routing = yield from _routing(caller)
    message = messages.checked(request, routing.row)
    if message.size > _bytes_max(routing):
        raise InvalidParameter("Message too long")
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
    batches.check_count("PublishBatch", given)
    if batches.repeated_id(given) is not None:  # unlike SQS, SNS says this before a malformed id
        message = "Two or more batch entries in the request have the same Id."
        raise ApiError(Kind.SNS_IDS_NOT_DISTINCT, message)
    batches.check_form_of_ids(given)
    return given


def _bytes_max(routing: Routing) -> int:
    return int(routing.row.attributes.get("MaximumMessageSize", MESSAGE_BYTES_DEFAULT))


def _routing(caller: TopicCaller) -> Steps[Routing]:
    if caller.may_use_cache and (routing := caller.routes.by_topic.get(caller.topic)):
        caller.check_policy(routing.row)
        return routing
    caller.may_use_cache = False
    row, found = yield from caller.read(only_queue=None)
    routing = caller.routes.by_topic.get(caller.topic)
    if routing is None or routing.row.revision != row.revision:
        routes = yield from caller.in_turns(_routes_in(found, caller.context))
        caller.routes.remember(routing := Routing(row, routes, found.machine_version))
    return routing


def _routes_in(found: seam.TopicDetails, context: Context) -> Work[list[SubscriptionRoute]]:
    routes = []
    for subscription in found.subscriptions:
        routes.append(route_of(subscription, found, context))
        yield
    return routes


def _publish(
    caller: TopicCaller, routing: Routing, checked: Sequence[messages.Checked]
) -> Steps[list[Result]]:
    publications = []
    for message in checked:
        routes = yield from caller.in_turns(_matching(routing.routes, message))
        publications.append((yield from _sealed(caller, routing, routes, message)))
    command = Publish(
        topic=caller.topic,
        revision=routing.row.revision,
        messages=publications,
        padding=_padding(publications),
    )
    results = []
    for message_id, serial in (yield from caller.run_unless_outdated(command, Published)).items:
        results.append(result := {"MessageId": as_uuid(message_id.hex())})
        if is_fifo(caller.topic):
            result["SequenceNumber"] = sequence_number(serial)
    return results


def _matching(
    routes: list[SubscriptionRoute], message: messages.Checked
) -> Work[list[SubscriptionRoute]]:
    yield  # the message before this one has been signed and sealed
    subject, matching = Subject(message.body, message.attributes), []
    for route in routes:
        if route.filter is None or (yield from route.filter.matches(subject)):
            matching.append(route)
    return matching


def _padding(publications: list[NewPublication]) -> bytes:
    """It brings the command up to `limits.LOG_BYTES_PER_COPY`, if it is any shorter."""
    targets = [target for each in publications for target in each.targets]
    size = sum(len(each.payload) for each in publications)
    size += sum(len(target.queue) + len(target.dead_letter_queue) for target in targets)
    return bytes(max(len(targets) * limits.LOG_BYTES_PER_COPY - size, 0))


def _sealed(
    caller: TopicCaller,
    routing: Routing,
    routes: list[SubscriptionRoute],
    message: messages.Checked,
) -> Steps[NewPublication]:
    keyring, request = caller.keyring, caller.request
    deduplication = message.deduplication_id.encode()
    new = NewPublication(
        secrets.token_bytes(16),
        message.size,
        message.group,
        deduplication and keyring.fingerprint(deduplication),
    )
    if not routes:
        return new
    attributes = {} if message.is_structured else message.attributes
    fits_a_queue = len(attributes) <= limits.MESSAGE_ATTRIBUTES_MAX
    new.targets = [
        route.barred_target if route.is_raw and not fits_a_queue else route.target
        for route in routes
    ]
    publication = _for_takers(caller, routing, routes)
    if not all(route.is_raw for route in routes):
        publication.topic_arn, publication.message_id = caller.arn, as_uuid(new.id.hex())
        publication.subject = message.subject
        publication.timestamp = f"{datetime.now(UTC):%FT%T.%f}"[:-3] + "Z"
        if not is_fifo(caller.topic):
            version = routing.row.attributes.get("SignatureVersion", "1")
            (yield from _signer(caller)).sign(publication, message.body, version)
    plain = Content(
        message.body,
        message.body_md5,
        caller.id,
        attributes,
        message.trace_header or content.trace_in(request.headers),
        message.deduplication_id,
        publication,
    )
    new.payload = keyring.seal(plain)
    return new


def _for_takers(
    caller: TopicCaller, routing: Routing, routes: list[SubscriptionRoute]
) -> Publication:
    public_url = caller.context.public_url
    listed = [
        None
        if route.is_raw
        else (route.subscription.number, public_url or route.subscription.origin)
        for route in routes
    ]
    if routing.machine_version < takers.PACKED_SINCE:  # some member could not read them packed
        return Publication(listed)
    return Publication([], packed_takers=takers.pack(listed, caller.origin))


def _signer(caller: TopicCaller) -> Steps[Signer]:
    """It is made before the first topic, and never changes."""
    if caller.routes.signer is None:
        key = yield from ask(seam.ReadSigningKey(), seam.SigningKey)
        if not key.sealed:
            raise ApiError(Kind.UNAVAILABLE, "This node is catching up. Try again.")
        caller.routes.signer = Signer.unseal(key.sealed, caller.keyring)
    return caller.routes.signer
