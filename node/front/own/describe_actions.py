"""Our own actions that describe the cluster and its queues, for the console and the commands."""

from typing import get_args

import msgspec

from quorumq.node import seam
from quorumq.node.front.base.batches import Result
from quorumq.node.front.base.caller import Caller, ask
from quorumq.node.front.base.names import name_part
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import check_range, invalid
from quorumq.node.front.sqs import parameters
from quorumq.node.queues import limits

_ORDERS = {order: order for order in get_args(seam.SummaryOrder)}


def describe_cluster(caller: Caller, _: parameters.Nothing) -> Steps[Result]:
    yield from caller.refresh()
    account, development = caller.context.account, caller.context.addressing.development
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
    query = seam.SummarizeQueues(
        name_part(request.queue_name),
        name_part((request.search or "").strip()).lower(),
        caller.visible_queues,
        {name for name in with_policies if not caller.may(None, name, "GetQueueAttributes")},
        order,
        request.offset or 0,
        request.max_results or 100,
    )
    found = yield from ask(query, seam.QueueSummaries)
    page = msgspec.to_builtins(found.page)
    return {"Queues": page, "Total": found.total, "Current": is_current}
