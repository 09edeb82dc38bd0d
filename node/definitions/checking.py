"""Makes definitions, with the checks that the front gives to the actions that would create them."""

from quorumq.client.dead_letters import LINK
from quorumq.node.definitions.model import QueueDefinition, SubscriptionDefinition, TopicDefinition
from quorumq.node.front.base.documents import mean_the_same
from quorumq.node.front.base.names import Account
from quorumq.node.front.errors import from_refusal, invalid
from quorumq.node.front.sns import subscription_attributes, topic_attributes
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.queues.attributes import Attributes, defaults, is_fifo, merge
from quorumq.node.queues.replies import Refused


def define_queue(
    name: str, given: Attributes, tags: dict[str, str], account: Account, must_enforce: bool
) -> QueueDefinition:
    queue_attributes.check_tags(tags)
    attributes = queue_attributes.checked(name, given, account)
    if must_enforce:
        queue_attributes.check_enforceable(attributes, account)
    if isinstance(conflict := merge(defaults(name), attributes), Refused):
        raise from_refusal(conflict)
    definition = QueueDefinition(name, attributes, tags)
    if (target := definition.dead_letter_queue) and is_fifo(target) != is_fifo(name):
        raise invalid(
            LINK, target, "A queue and its dead-letter queue must both be FIFO or neither"
        )
    return definition


def define_topic(
    name: str, given: Attributes, tags: dict[str, str], account: Account, must_enforce: bool = False
) -> TopicDefinition:
    """It holds no attribute that has its default."""
    checked = topic_attributes.checked(name, given, account, must_enforce)
    default_policy = topic_attributes.default_policy(name, account)
    if mean_the_same("Policy", checked.get("Policy", ""), default_policy):
        del checked["Policy"]
    attributes = topic_attributes.merged({}, checked)
    return TopicDefinition(name, attributes, topic_attributes.checked_tags(tags.items(), {}))


def define_subscription(
    topic: str, queue: str, given: Attributes, account: Account
) -> SubscriptionDefinition:
    """It holds no attribute that has its default."""
    subscription_attributes.queue_at("sqs", account.arn(queue), topic, account)
    attributes = subscription_attributes.changed({}, given, topic, queue, account)
    if "FilterPolicy" not in attributes:  # SNS would not show the scope, so it would always differ
        attributes.pop("FilterPolicyScope", None)
    return SubscriptionDefinition(topic, queue, attributes)
