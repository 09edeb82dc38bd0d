"""Turns another server's queues and topics into definitions, and notes what cannot come along."""

import json
import re
from collections.abc import Callable, Container
from typing import Any

from quorumq.node.config.declared_topics import define_subscription, define_topic
from quorumq.node.front.access import policy
from quorumq.node.front.errors import ApiError
from quorumq.node.front.sns import subscription_attributes, topic_attributes
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.front.sqs.names import Account
from quorumq.node.front.sqs.service import POLICY_ACTIONS
from quorumq.node.moving_in.destination import only
from quorumq.node.moving_in.source import SourceQueue, SourceTopic
from quorumq.node.queues.attributes import FIFO_DEFAULTS, compact, is_fifo, name_in, statements_in
from quorumq.node.queues.commands import CreateQueue, PutSubscription, PutTopic

_ONLY_READ_OF_A_TOPIC = {
    *("TopicArn", "Owner", "EffectiveDeliveryPolicy", "BeginningArchiveTime"),
    *("SubscriptionsConfirmed", "SubscriptionsPending", "SubscriptionsDeleted"),
}
_DEFAULT_STATEMENT = "__default_statement_ID"  # SNS gives each new topic this Allow

Attributes = dict[str, str]


def translate_queue(queue: SourceQueue, account: Account, notes: list[str]) -> CreateQueue:
    def check(one: Attributes) -> Attributes:
        return queue_attributes.checked(queue.name, one, account)

    skipped = queue_attributes.READABLE - queue_attributes.WRITABLE
    skipped |= set() if is_fifo(queue.name) else FIFO_DEFAULTS.keys()
    given = only(queue.attributes.keys() - skipped, queue.attributes)
    arn = queue.attributes.get("QueueArn", "")
    attributes = _attributes(given, arn, check, POLICY_ACTIONS, account, notes)
    if "KmsMasterKeyId" in attributes:
        attributes.pop("SqsManagedSseEnabled", None)
    return CreateQueue(queue.name, attributes, _tags(queue.tags, notes))


def translate_topic(topic: SourceTopic, account: Account, notes: list[str]) -> PutTopic:
    def check(one: Attributes) -> Attributes:
        return topic_attributes.checked(topic.name, one, account, has_keys=False)

    given = only(topic.attributes.keys() - _ONLY_READ_OF_A_TOPIC, topic.attributes)
    actions = topic_attributes.POLICY_ACTIONS
    attributes = _attributes(given, topic.arn, check, actions, account, notes)
    if all(map(_is_default, statements_in(json.loads(attributes.get("Policy") or "{}")))):
        attributes.pop("Policy", None)
    if "ArchivePolicy" in attributes:
        notes.append("Its ArchivePolicy is only recorded. quorumq keeps no archive to replay.")
    return define_topic(topic.name, attributes, _tags(topic.tags, notes), account)


def obstacle(topic: SourceTopic, listed: Attributes, queues: Container[str]) -> str | None:
    """Why a subscription cannot come, as far as a listing tells. `queues` are the source's."""
    if listed["Protocol"] != "sqs":
        return "quorumq delivers only to its own queues"
    if reason := _why_not_among(queues, listed["Endpoint"], topic):
        return reason
    return None if listed["SubscriptionArn"].startswith("arn:") else "it is not confirmed"


def translate_subscription(
    topic: SourceTopic,
    queue: str,
    attributes: Attributes,
    queues: Container[str],
    account: Account,
    notes: list[str],
) -> PutSubscription | None:
    """If its filter cannot come, neither does it, since its queue would then get everything."""
    given = {name: value for name, value in attributes.items() if value}
    given = only(subscription_attributes.WRITABLE, given)
    try:
        if link := given.pop("RedrivePolicy", None):
            arn = str(topic_attributes.document("RedrivePolicy", link).get("deadLetterTargetArn"))
            if reason := _why_not_among(queues, arn, topic):
                notes.append(f"The dead-letter queue for {queue} is left out, as {reason}.")
            else:
                given["RedrivePolicy"] = compact({"deadLetterTargetArn": account.arn(name_in(arn))})
        return define_subscription(topic.name, queue, given, account)
    except ApiError as error:
        notes.append(f"The subscription of {queue} is left out. {error.message}")
        return None


def _why_not_among(queues: Container[str], arn: str, topic: SourceTopic) -> str | None:
    """A queue of the same name in another account or region is another queue."""
    if arn.split(":")[3:5] != topic.arn.split(":")[3:5]:
        return "that queue is in another account or region"
    return None if name_in(arn) in queues else f"the source has no queue {name_in(arn)}"


def _attributes(
    given: Attributes,
    arn: str,
    check: Callable[[Attributes], Attributes],
    actions: frozenset[str],
    account: Account,
    notes: list[str],
) -> Attributes:
    attributes: Attributes = {}
    for name, value in given.items():
        if name.endswith("Policy"):
            value = _rewritten(value, arn, account)
        try:
            attributes |= check({name: value}) if value else {}
        except ApiError as error:
            warning = "Its policy is WEAKER: " * (name == "Policy")
            notes.append(f"{warning}{name} is left out. {error.message}")
    if "KmsMasterKeyId" in attributes:
        notes.append("Its KMS key is only recorded. The cluster's own keys encrypt its messages.")
    if "Policy" in attributes:
        attributes["Policy"] = _enforceable(attributes["Policy"], actions, account, notes)
    return attributes


def _tags(given: dict[str, str], notes: list[str]) -> dict[str, str]:
    tags = {}
    for key, value in given.items():
        try:
            queue_attributes.check_tags({key: value})
            tags[key] = value
        except ApiError as error:
            notes.append(f"A tag is left out. {error.message}")
    return tags


def _rewritten(document: str, own_arn: str, account: Account) -> str:
    """The source's account becomes ours everywhere, as a principal or in a condition too."""
    parts = own_arn.split(":")
    if len(parts) != 6 or not parts[4]:
        return document
    old_id = re.escape(parts[4])
    arn = rf"arn:[a-z-]+:(sqs|sns):[a-z0-9-]+:{old_id}:"
    document = re.sub(arn, rf"arn:aws:\1:{account.region}:{account.id}:", document)
    return re.sub(rf'(?<=[:"]){old_id}(?=[:"])', account.id, document)


def _enforceable(text: str, actions: frozenset[str], account: Account, notes: list[str]) -> str:
    document, kept = json.loads(text), []
    for number, statement in enumerate(statements := statements_in(document), 1):
        name = statement.get("Sid") or f"number {number}"
        try:
            policy.compile_denials(compact({"Statement": statement}), actions, account.id)
        except policy.CannotEvaluate as what:
            notes.append(
                f"Its policy is WEAKER: the Deny {name} is left out, since quorumq cannot evaluate "
                f"{what}. Limit the keys' rights instead."
            )
            continue
        kept.append(statement)
        if _is_default(statement):
            continue
        if statement["Effect"] == "Allow":
            notes.append(f"The Allow {name} grants nothing. {_remedy(statement)}")
        elif ":user/" in compact(statement):
            notes.append(f"In the Deny {name}, an IAM user now means the key of the same name.")
    return text if kept == statements else compact(document | {"Statement": kept}) if kept else ""


def _is_default(statement: dict[str, Any]) -> bool:
    return (statement.get("Sid"), statement.get("Effect")) == (_DEFAULT_STATEMENT, "Allow")


def _remedy(allow: dict[str, Any]) -> str:
    whom = compact(allow.get("Principal", "its users"))
    if whom == '{"Service":"sns.amazonaws.com"}' or ":sns:" in compact(allow.get("Condition")):
        return "The cluster's own topics need none."
    return f"Give {whom[:200]} a key."
