"""Saving a queue, a topic or a subscription: all of the changes, or none.

The console's forms, `queue set`, `topic set` and `apply` use these.
"""

from msgspec import structs

from quorumq.client.dead_letters import LINK, dead_letter_queue
from quorumq.node.front.base.resources import QUEUE
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import invalid, required
from quorumq.node.front.own import parameters
from quorumq.node.front.sns import subscription_actions, topic_actions, topic_attributes
from quorumq.node.front.sns.errors import InvalidParameter
from quorumq.node.front.sns.parameters import CreateTopic, Tag
from quorumq.node.front.sns.subscription_attributes import queue_at
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.front.sqs.queue_actions import (
    check_new_name,
    checked_attributes,
    denial_of_new_queue,
)
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.keys.rights import Right
from quorumq.node.queues import commands, limits
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.replies import Done


def save_queue(caller: QueueCaller, request: parameters.SaveQueue) -> Steps[None]:
    name, given = required("QueueName", request.queue_name), request.attributes or {}
    if request.is_new:
        check_new_name(name, given)
    caller.choose(caller.account.queue_named(name, None))
    tags = request.tags or {}
    queue_attributes.check_tags({tag: value or "" for tag, value in tags.items()})
    attributes = yield from checked_attributes(caller, given)
    target = dead_letter_queue(attributes)
    if target == name:
        raise invalid(LINK, name, "A queue cannot be its own dead-letter queue")
    target_attributes = None
    if request.creates_dead_letter_queue:
        target_attributes = yield from _for_a_new_dead_letter_queue(caller, target)

    command: commands.Command
    command = commands.SaveQueue(name, bool(request.is_new), attributes, tags, target_attributes)
    if request.is_new:
        caller.policy_action = "CreateQueue"
        if denial := (yield from denial_of_new_queue(caller)):
            raise denial
    elif tags:
        tag_actions = sorted({"UntagQueue" if to is None else "TagQueue" for to in tags.values()})
        yield from _require_actions(caller, tag_actions)
        if not attributes:  # then a Deny of SetQueueAttributes must not stop it
            caller.policy_action = tag_actions[0]  # each of them has just been allowed
            command = commands.SetTags(name, tags)
    yield from caller.run(command, Done)


def save_topic(caller: TopicCaller, request: parameters.SaveTopic) -> Steps[None]:
    name, given, changes = request.name or "", request.attributes or {}, request.tags or {}
    added = {tag: value for tag, value in changes.items() if value is not None}
    if request.is_new:
        given |= {"FifoTopic": str(is_fifo(name))}
        tags = [Tag(key=tag, value=value) for tag, value in added.items()]
        creation = CreateTopic(name=name, attributes=given, tags=tags)
        yield from topic_actions.create_topic(caller, creation, must_be_new=True)
        return
    if "FifoTopic" in given:
        raise topic_actions.cannot_change_type()
    caller.choose(name)
    row, _ = yield from caller.read()
    for action in {"UntagResource" if to is None else "TagResource" for to in changes.values()}:
        caller.check_policy(row, action)
    kept = {tag: value for tag, value in row.tags.items() if tag not in changes}
    merged = topic_attributes.checked_tags(added.items(), kept)
    yield from topic_actions.put(caller, row, topic_actions.checked(caller, given), merged)


def save_subscription(caller: TopicCaller, request: parameters.SaveSubscription) -> Steps[None]:
    name = caller.address(request.topic_arn)
    queue = queue_at("sqs", request.endpoint, name, caller.account)
    row, found = yield from caller.read(only_queue=queue)
    if request.is_new:
        if found.subscriptions:
            raise InvalidParameter.saying(f"{queue} is already subscribed.")
        request.protocol = "sqs"
        yield from subscription_actions.subscribe(caller, request)
        return
    if not found.subscriptions:
        raise InvalidParameter.saying(f"{queue} is no longer subscribed.")
    caller.check_policy(row, "SetSubscriptionAttributes")
    [subscription] = found.subscriptions
    yield from subscription_actions.change(caller, row, subscription, request.attributes or {})


def _require_actions(caller: QueueCaller, actions: list[str]) -> Steps[None]:
    if caller.key:
        yield from caller.refresh()
        yield from caller.read_policies([caller.queue_name])
        for action in actions:
            caller.require_on_queue(Right.MANAGE, caller.queue_name, action)


def _for_a_new_dead_letter_queue(caller: QueueCaller, name: str) -> Steps[dict[str, str]]:
    """Its messages keep their age, so it gets the longest retention."""
    if is_fifo(required(LINK, name)) != is_fifo(caller.queue_name):
        raise invalid(LINK, name, "Either both names end in .fifo, or neither")
    attributes = {"MessageRetentionPeriod": str(limits.RETENTION_S_MAX)}
    if is_fifo(name):
        attributes["FifoQueue"] = "true"
    caller.require_right(QUEUE, name, Right.MANAGE)
    if denial := (yield from denial_of_new_queue(structs.replace(caller, queue_name=name))):
        raise denial
    return attributes
