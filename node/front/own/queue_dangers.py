"""Says what a change to a queue would drop or open. The commands and the console ask before it.

`topic_dangers.py` does the same for topics. SQS's own actions ask nobody, as on AWS.
"""

from collections.abc import Iterator, Mapping

from quorumq.client.dead_letters import dead_letter_queue
from quorumq.node import seam
from quorumq.node.front.access import policy
from quorumq.node.front.base.caller import Caller
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import required
from quorumq.node.front.own import parameters
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.queues.attributes import is_fifo

RETENTION_MARGIN_S = 3600  # a message that would expire this soon counts as dropped by the change


def preview_queue(caller: QueueCaller, request: parameters.PreviewQueue) -> Steps[Result]:
    account = caller.account
    name = caller.choose(account.queue_named(required("QueueName", request.queue_name), None))
    changes = queue_attributes.checked(name, request.attributes or {}, account)
    if caller.key:
        queue_attributes.check_enforceable(changes, account)
    queue = yield from caller.read_queue()
    topics = (yield from ask(seam.ReadFeedingTopics(name), seam.TopicPolicies)).by_topic
    before = queue.row.attributes
    after = before | changes
    dangers = list(_of_retention(queue, int(after["MessageRetentionPeriod"])))
    dangers += yield from _of_link(caller, queue, dead_letter_queue(changes))
    if policy.loses_a_deny(before.get("Policy", ""), after.get("Policy", "")):
        dangers.append(f"The policy of {name} loses or changes a Deny.")
    if topics:
        dangers += _for_copies(caller, list(topics), before, after)
    return {"Dangers": dangers}


def attributes_if_visible(caller: Caller, name: str) -> Steps[dict[str, str] | None]:
    """A warning must not tell of a queue that the key may not see."""
    found = yield seam.ReadQueue(name)
    may_see = caller.may_on_queue(None, name, "GetQueueAttributes")
    if may_see and isinstance(found, seam.QueueDetails):
        return found.row.attributes
    return None


def _of_retention(queue: seam.QueueDetails, retention_s: int) -> Iterator[str]:
    summary, oldest_s = queue.summary, queue.summary.oldest_age_seconds
    if _would_expire(queue, retention_s):
        size = summary.visible + summary.in_flight + summary.delayed
        yield (
            f"{summary.name} has {size:,} messages, the oldest for {oldest_s:,} s. Those older "
            f"than {retention_s:,} s will be dropped for good."
        )


def _of_link(caller: QueueCaller, queue: seam.QueueDetails, target: str) -> Steps[list[str]]:
    """A dead letter of a standard queue keeps its age."""
    name = queue.row.name
    if target in ("", queue.summary.dead_letter_queue) or is_fifo(name):
        return []
    if (of_target := (yield from attributes_if_visible(caller, target))) is None:
        return []
    if not _would_expire(queue, retention_s := int(of_target["MessageRetentionPeriod"])):
        return []
    return [
        f"{target} keeps messages for only {retention_s:,} s from their first send. Older dead "
        f"letters of {name} will be dropped for good as they arrive."
    ]


def _would_expire(queue: seam.QueueDetails, retention_s: int) -> bool:
    oldest_s = queue.summary.oldest_age_seconds
    is_shorter = retention_s < int(queue.row.attributes["MessageRetentionPeriod"])
    return is_shorter and oldest_s is not None and oldest_s + RETENTION_MARGIN_S >= retention_s


def _for_copies(
    caller: QueueCaller, topics: list[str], before: Mapping[str, str], after: Mapping[str, str]
) -> Iterator[str]:
    """A publisher is not told of these. The topics go unnamed, as the key may not see them."""
    name, size_max = caller.queue_name, int(after["MaximumMessageSize"])
    fate = "will be dropped, unless their subscription has a dead-letter queue"
    if size_max < int(before["MaximumMessageSize"]):
        yield f"Topics deliver to {name}. Their copies of over {size_max:,} bytes {fate}."

    def barred_by(attributes: Mapping[str, str]) -> set[str]:
        text = attributes.get("Policy", "")
        return {topic for topic in topics if caller.context.bars_copies(text, name, topic)}

    if newly_barred := barred_by(after) - barred_by(before):
        count = len(newly_barred)
        yield f"The new policy of {name} stops {count:,} of its topics. Their copies {fate}."
