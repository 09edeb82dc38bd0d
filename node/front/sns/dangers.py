"""Says what a change to a topic or a subscription would open, as `sqs/dangers.py` does."""

from quorumq.node.front.access import policy
from quorumq.node.front.driver import Steps
from quorumq.node.front.sns import parameters, subscription_attributes, topic_actions
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.front.sqs.batches import Result


def preview_topic(caller: TopicCaller, request: parameters.SaveTopic) -> Steps[Result]:
    name = caller.choose(request.name or "")
    row, _ = yield from caller.read()
    after = row.attributes | topic_actions.checked(caller, request.attributes or {})
    dangers = []
    if policy.loses_a_deny(row.attributes.get("Policy", ""), after.get("Policy", "")):
        dangers.append(f"The policy of topic {name} loses or changes a Deny.")
    return {"Dangers": dangers}


def preview_subscription(caller: TopicCaller, request: parameters.Subscribe) -> Steps[Result]:
    name, account = caller.address(request.topic_arn), caller.account
    queue = subscription_attributes.queue_at("sqs", request.endpoint, name, account)
    _, found = yield from caller.read(only_queue=queue)
    before = found.subscriptions[0].attributes if found.subscriptions else {}
    after = subscription_attributes.changed(before, request.attributes or {}, name, queue, account)
    dangers = []
    if "FilterPolicy" in before and "FilterPolicy" not in after:
        dangers.append(f"Without its filter, {queue} will get every message of topic {name}.")
    return {"Dangers": dangers}
