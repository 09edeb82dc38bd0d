"""Our own actions on topics, for the console: one call shows a topic, and one saves a form."""

from msgspec import structs

from quorumq.node import seam
from quorumq.node.front.base.batches import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import check_range
from quorumq.node.front.sns import parameters as p
from quorumq.node.front.sns import subscription_actions, topic_actions, topic_attributes
from quorumq.node.front.sns.names import wrong
from quorumq.node.front.sns.subscription_attributes import queue_at
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.replies import NO_QUEUE

PAGE_SIZE = 50
_READS = ("ListTagsForResource", "ListSubscriptionsByTopic", "GetSubscriptionAttributes")


def describe_topic(caller: TopicCaller, request: p.DescribeTopic) -> Steps[Result]:
    caller.address(request.topic_arn)
    check_range("Offset", request.offset, 0, limits.SUBSCRIPTIONS_PER_TOPIC_MAX)
    row, found = yield from caller.read(only_queue=None)
    for action in _READS:
        caller.check_policy(row, action)
    page, key = [], caller.caller.key
    for each in found.subscriptions[request.offset or 0 :][:PAGE_SIZE]:
        may_see = key is None or key.may(None, each.queue)
        is_missing = may_see and (yield seam.ReadQueue(each.queue)) == NO_QUEUE
        page.append(
            {
                "SubscriptionArn": subscription_actions.arn_of(caller, row.name, each.key),
                "Queue": each.queue,
                "IsQueueMissing": is_missing,
                "DeadLetterQueue": each.dead_letter_queue,
                "Attributes": each.attributes,
            }
        )
    totals = {n.title().replace("_", ""): count for n, count in structs.asdict(row.totals).items()}
    described: Result = {"Attributes": row.attributes, "Tags": row.tags, "Totals": totals}
    return described | {"SubscriptionCount": found.subscription_count, "Subscriptions": page}


def save_topic(caller: TopicCaller, request: p.SaveTopic) -> Steps[None]:
    name, given, changes = request.name or "", request.attributes or {}, request.tags or {}
    added = {key: value for key, value in changes.items() if value is not None}
    if request.is_new:
        given |= {"FifoTopic": str(is_fifo(name))}
        tags = [p.Tag(key=key, value=value) for key, value in added.items()]
        creation = p.CreateTopic(name=name, attributes=given, tags=tags)
        yield from topic_actions.create_topic(caller, creation, must_be_new=True)
        return
    if "FifoTopic" in given:
        raise wrong("AttributeName Reason: A topic cannot change its type")
    caller.choose(name)
    row, _ = yield from caller.read()
    for action in {"UntagResource" if each is None else "TagResource" for each in changes.values()}:
        caller.check_policy(row, action)
    kept = {key: value for key, value in row.tags.items() if key not in changes}
    merged = topic_attributes.checked_tags(added.items(), kept)
    yield from topic_actions.put(caller, row, topic_actions.checked(caller, given), merged)


def save_subscription(caller: TopicCaller, request: p.SaveSubscription) -> Steps[None]:
    name = caller.address(request.topic_arn)
    queue = queue_at("sqs", request.endpoint, name, caller.account)
    row, found = yield from caller.read(only_queue=queue)
    if bool(request.is_new) == bool(found.subscriptions):
        raise wrong(f"{queue} is {'already' if request.is_new else 'no longer'} subscribed.")
    if request.is_new:
        request.protocol = "sqs"
        yield from subscription_actions.subscribe(caller, request)
        return
    caller.check_policy(row, "SetSubscriptionAttributes")
    [subscription] = found.subscriptions
    yield from subscription_actions.change(caller, row, subscription, request.attributes or {})
