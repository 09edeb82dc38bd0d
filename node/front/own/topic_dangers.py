"""Says what a change to a topic or a subscription would drop or open."""

from collections.abc import Iterator

from quorumq.client.dead_letters import LINK, dead_letter_queue
from quorumq.node.front.access import policy
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.own import parameters
from quorumq.node.front.own.queue_dangers import attributes_if_visible
from quorumq.node.front.sns import subscription_attributes, topic_actions
from quorumq.node.front.sns.topic_attributes import MESSAGE_BYTES_DEFAULT
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.queues.attributes import Attributes, defaults


def preview_topic(caller: TopicCaller, request: parameters.SaveTopic) -> Steps[Result]:
    name = caller.choose(request.name or "")
    row, _ = yield from caller.read()
    after = row.attributes | topic_actions.checked(caller, request.attributes or {})
    dangers = []
    if policy.loses_a_deny(row.attributes.get("Policy", ""), after.get("Policy", "")):
        dangers.append(f"The policy of topic {name} loses or changes a Deny.")
    return {"Dangers": dangers}


def preview_subscription(
    caller: TopicCaller, request: parameters.PreviewSubscription
) -> Steps[Result]:
    """Neither the subscription, its topic nor its queue has to exist yet."""
    name, account = caller.address(request.topic_arn), caller.account
    queue = subscription_attributes.queue_at("sqs", request.endpoint, name, account)
    found = yield from caller.find(only_queue=queue)
    before = found.subscriptions[0].attributes if found.subscriptions else {}
    after = subscription_attributes.changed(before, request.attributes or {}, name, queue, account)
    dangers = []
    if "FilterPolicy" in before and "FilterPolicy" not in after:
        dangers.append(f"Without its filter, {queue} will get every message of topic {name}.")
    if dead_letter_queue(after) == queue and dead_letter_queue(before) != queue:
        dangers.append(
            f"{queue} would be its own dead-letter queue, so copies that it refuses are dropped."
        )
    is_new = not found.subscriptions
    if LINK not in after and (is_new or LINK in before):
        of_topic = found.row.attributes if found.row else {}
        of_queue = yield from _queue_attributes(caller, queue, request.queue_attributes or {})
        dangers += _for_copies(caller, queue, of_topic, of_queue)
    return {"Dangers": dangers}


def _queue_attributes(caller: TopicCaller, queue: str, changes: Attributes) -> Steps[Attributes]:
    present = (yield from attributes_if_visible(caller, queue)) or defaults(queue)
    return present | queue_attributes.checked(queue, changes, caller.account)


def _for_copies(
    caller: TopicCaller, queue: str, of_topic: Attributes, of_queue: Attributes
) -> Iterator[str]:
    copies = f"copies from topic {caller.topic}"
    size_max = int(of_queue["MaximumMessageSize"])
    if caller.context.bars_copies(of_queue.get("Policy", ""), queue, caller.topic):
        yield f"The policy of {queue} stops all {copies}. They will be dropped."
    elif size_max < int(of_topic.get("MaximumMessageSize", MESSAGE_BYTES_DEFAULT)):
        yield f"{queue} takes up to {size_max:,} bytes. Larger {copies} will be dropped."
