"""Actions on subscriptions.

A subscription reads a topic and writes to queues. So whoever makes or changes one must be able to
do both: it takes `consume` on the topic, and `send` on the queue and on its dead-letter queue.
"""

from quorumq.client.dead_letters import dead_letter_queue
from quorumq.node import seam
from quorumq.node.front.base import paging
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.documents import mean_the_same
from quorumq.node.front.base.resources import TOPIC
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.sns import names, parameters, positions, subscription_attributes
from quorumq.node.front.sns.errors import InvalidParameter
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.keys.rights import Right
from quorumq.node.queues.commands import PutSubscription, Unsubscribe
from quorumq.node.queues.replies import Done
from quorumq.node.queues.rows import SubscriptionRow, TopicRow

_COUNT = paging.count_to_ask_for(positions.SIZE)


def subscribe(caller: TopicCaller, request: parameters.Subscribe) -> Steps[Result]:
    name, account = caller.address(request.topic_arn), caller.account
    queue = subscription_attributes.queue_at(request.protocol, request.endpoint, name, account)
    row, found = yield from caller.read(only_queue=queue)
    existing, given = next(iter(found.subscriptions), None), request.attributes or {}
    current = existing.attributes if existing else {}
    try:
        attributes = subscription_attributes.changed(current, given, name, queue, account)
    except InvalidParameter as error:
        raise error.within("Attributes") from None
    yield from _require_sends(caller, queue, attributes)
    if existing is None:
        command = PutSubscription(
            topic=name,
            revision=row.settings_revision,
            target=queue,
            replaces=0,
            dead_letter_queue=dead_letter_queue(attributes),
            endpoint=request.endpoint or "",
            attributes=attributes,
            principal=caller.principal_arn,
            origin=caller.origin,
        )
        created = yield from caller.run_unless_outdated(command, Done)
        return {"SubscriptionArn": caller.subscription_arn(name, created.value)}
    if not all(mean_the_same(n, current.get(n, ""), attributes.get(n, "")) for n in given):
        raise InvalidParameter.because(
            "Attributes", "Subscription already exists with different attributes"
        )
    return {"SubscriptionArn": caller.subscription_arn(name, existing.number)}


def unsubscribe(caller: TopicCaller, request: parameters.OnSubscription) -> Steps[None]:
    """It is for whoever could have made it, and for the topic's manager."""
    if found := (yield from _find(caller, request)):
        topic, row = found
        if not caller.has_right(TOPIC, topic.name, Right.MANAGE):
            caller.require_right(TOPIC, topic.name, Right.CONSUME)
            yield from _require_sends(caller, row.queue, {})
        command = Unsubscribe(
            topic=topic.name,
            revision=topic.settings_revision,
            target=row.queue,
            replaces=row.revision,
        )
        yield from caller.run_unless_outdated(command, Done)


def confirm_subscription(caller: TopicCaller, request: parameters.OnTopic) -> Steps[None]:
    caller.address(request.topic_arn)
    raise InvalidParameter.because(
        "Token", "None has been issued, as a queue's subscription needs no confirming"
    )


def list_subscriptions(caller: TopicCaller, request: parameters.Page) -> Steps[Result]:
    topic, number = positions.position_in(request.next_token)
    if topic:
        caller.choose(topic)  # a token can be made up
    yield from caller.refresh()
    query = seam.ListSubscriptions(_COUNT, topic, number, caller.visible_topics)
    return (yield from _page(caller, query))


def list_by_topic(caller: TopicCaller, request: parameters.Page) -> Steps[Result]:
    name = caller.address(request.topic_arn)
    _, number = positions.position_in(request.next_token)
    yield from caller.read()
    query = seam.ListSubscriptions(_COUNT, name, number, is_one_topic=True)
    return (yield from _page(caller, query))


def get_attributes(caller: TopicCaller, request: parameters.OnSubscription) -> Steps[Result]:
    _, row = yield from _read(caller, request)
    fixed = {"PendingConfirmation": "false", "ConfirmationWasAuthenticated": "true"}
    fixed |= {"SubscriptionPrincipal": row.principal} | _described(caller, row)
    return {"Attributes": fixed | subscription_attributes.read(row.attributes)}


def set_attributes(
    caller: TopicCaller, request: parameters.SetSubscriptionAttributes
) -> Steps[None]:
    topic, row = yield from _read(caller, request)
    given = {request.attribute_name or "": request.attribute_value or ""}
    yield from change(caller, topic, row, given)


def change(
    caller: TopicCaller, topic: TopicRow, row: SubscriptionRow, given: dict[str, str]
) -> Steps[None]:
    # A wider filter, or another dead-letter queue, reads as much as a new subscription does.
    caller.check_policy(topic, "Subscribe")
    attributes = subscription_attributes.changed(
        row.attributes, given, topic.name, row.queue, caller.account
    )
    yield from _require_sends(caller, row.queue, attributes)
    if attributes != row.attributes:
        command = PutSubscription(
            topic=topic.name,
            revision=topic.settings_revision,
            target=row.queue,
            replaces=row.revision,
            dead_letter_queue=dead_letter_queue(attributes),
            endpoint=row.endpoint,
            attributes=attributes,
            principal=row.principal,
            origin=row.origin,
        )
        yield from caller.run_unless_outdated(command, Done)


def _require_sends(caller: TopicCaller, queue: str, attributes: dict[str, str]) -> Steps[None]:
    if caller.key:
        queues = list(filter(None, [queue, dead_letter_queue(attributes)]))
        for name in (yield from caller.read_policies(queues)):
            # A queue often takes messages from its topic alone, which must not bar subscribing it.
            caller.require_on_queue(Right.SEND, name, "SendMessage", source_arn=caller.arn)


def _find(
    caller: TopicCaller, request: parameters.OnSubscription
) -> Steps[tuple[TopicRow, SubscriptionRow] | None]:
    topic, wanted = names.subscription_in(caller.account, request.subscription_arn)
    caller.choose(topic)
    found, uuid = (yield from caller.find(only_queue=None)), caller.keyring.uuid
    row = next((each for each in found.subscriptions if uuid(each.number) == wanted), None)
    return (found.row, row) if found.row and row else None


def _read(
    caller: TopicCaller, request: parameters.OnSubscription
) -> Steps[tuple[TopicRow, SubscriptionRow]]:
    if (found := (yield from _find(caller, request))) is None:
        raise ApiError(Kind.SNS_NOT_FOUND, "Subscription does not exist")
    return found


def _page(caller: TopicCaller, query: seam.ListSubscriptions) -> Steps[Result]:
    rows = (yield from ask(query, seam.Subscriptions)).rows
    page, to_next = paging.page_of(
        rows, positions.SIZE, lambda row: positions.position(row.topic, row.number)
    )
    return {"Subscriptions": [_described(caller, row) for row in page], **to_next}


def _described(caller: TopicCaller, row: SubscriptionRow) -> dict[str, str]:
    return {
        "SubscriptionArn": caller.subscription_arn(row.topic, row.number),
        "Owner": caller.account.id,
        "Protocol": "sqs",
        "Endpoint": row.endpoint,
        "TopicArn": caller.account.topic_arn(row.topic),
    }
