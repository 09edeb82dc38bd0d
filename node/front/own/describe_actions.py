"""Our own actions that describe the cluster, its queues and a topic, each in one call."""

from typing import get_args

import msgspec

from quorumq.node import seam
from quorumq.node.front.base.caller import Caller
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.names import name_part
from quorumq.node.front.base.parameters import Parameters
from quorumq.node.front.base.resources import QUEUE
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import check_range, invalid
from quorumq.node.front.own import parameters
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.queues import limits
from quorumq.node.queues.replies import NO_QUEUE

SUBSCRIPTIONS_PER_PAGE = 50
_READS_OF_A_TOPIC = ("ListTagsForResource", "ListSubscriptionsByTopic", "GetSubscriptionAttributes")
_ORDERS = {order: order for order in get_args(seam.SummaryOrder)}


def describe_cluster(caller: Caller, _: Parameters) -> Steps[Result]:
    yield from caller.refresh()
    account, development = caller.account, caller.context.addressing.development
    return {
        "AccountId": account.id,
        "Region": account.region,
        "ClusterId": caller.keyring.cluster_id,
        "HasKeys": caller.key is not None,
        "FollowsRegion": bool(development and development.follows_region),
        "IsSecureTransport": caller.came_over_tls(),
    }


def describe_queues(caller: Caller, request: parameters.DescribeQueues) -> Steps[Result]:
    """Without a leader it answers from this node's copy, because that is when people look."""
    check_range("MaxResults", request.max_results, 1, limits.LIST_RESULTS_MAX)
    check_range("Offset", request.offset, 0, limits.QUEUES_MAX)
    if (order := _ORDERS.get(request.sort or "name")) is None:
        raise invalid("Sort", request.sort, f"It must be one of {', '.join(_ORDERS)}")
    is_current = (yield from ask(seam.RefreshIfReady(), seam.Freshness)).is_current
    caller.confirm_key()
    with_policies = (yield from caller.read_policies(None)) if caller.key else []
    hidden = {
        name for name in with_policies if not caller.may_on_queue(None, name, "GetQueueAttributes")
    }
    query = seam.SummarizeQueues(
        queue=name_part(request.queue_name),
        search=name_part((request.search or "").strip()).lower(),
        patterns=caller.visible_queues,
        hidden=hidden,
        order=order,
        offset=request.offset or 0,
        count=request.max_results or 100,
    )
    found = yield from ask(query, seam.QueueSummaries)
    page = msgspec.to_builtins(found.page)
    return {"Queues": page, "Total": found.total, "Current": is_current}


def describe_topic(caller: TopicCaller, request: parameters.DescribeTopic) -> Steps[Result]:
    caller.address(request.topic_arn)
    check_range("Offset", request.offset, 0, limits.SUBSCRIPTIONS_PER_TOPIC_MAX)
    row, found = yield from caller.read(only_queue=None)
    for action in _READS_OF_A_TOPIC:
        caller.check_policy(row, action)
    page = []
    for each in found.subscriptions[request.offset or 0 :][:SUBSCRIPTIONS_PER_PAGE]:
        may_see = caller.has_right(QUEUE, each.queue, None)
        queue = (yield seam.ReadQueue(each.queue)) if may_see else None
        page.append(
            {
                "SubscriptionArn": caller.subscription_arn(row.name, each.number),
                "Queue": each.queue,
                "IsQueueMissing": queue == NO_QUEUE,
                "IsQueuePaused": isinstance(queue, seam.QueueDetails) and bool(queue.row.pause),
                "DeadLetterQueue": each.dead_letter_queue,
                "Attributes": each.attributes,
            }
        )
    totals = msgspec.structs.asdict(row.totals)
    return {
        "Attributes": row.attributes,
        "Tags": row.tags,
        "Totals": {name.title().replace("_", ""): count for name, count in totals.items()},
        "SubscriptionCount": found.subscription_count,
        "Subscriptions": page,
    }
