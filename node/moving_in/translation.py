"""Turns another server's queues and topics into definitions, and notes what cannot come along."""

import copy
import json
import re
from collections.abc import Callable, Container, Iterator
from typing import Any

from quorumq.client.dead_letters import LINK, DeadLetterLink
from quorumq.node.definitions.applying.destination import only
from quorumq.node.definitions.checking import define_subscription, define_topic
from quorumq.node.definitions.model import QueueDefinition, SubscriptionDefinition, TopicDefinition
from quorumq.node.definitions.tables import Table
from quorumq.node.front.access import policy
from quorumq.node.front.base.names import Account
from quorumq.node.front.base.resources import QUEUE, TOPIC
from quorumq.node.front.errors import ApiError
from quorumq.node.front.sns import subscription_attributes, topic_attributes
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.moving_in.source import SourceQueue, SourceTopic
from quorumq.node.queues.attributes import FIFO_DEFAULTS, compact, is_fifo, name_in, statements_in

_ONLY_READ_OF_A_TOPIC = {
    "TopicArn",
    "Owner",
    "EffectiveDeliveryPolicy",
    "BeginningArchiveTime",
    "SubscriptionsConfirmed",
    "SubscriptionsPending",
    "SubscriptionsDeleted",
}
_DEFAULT_STATEMENT = "__default_statement_ID"  # SNS gives each new topic this Allow
_ARN = re.compile(r'arn:[^"]+')
_OF_IAM = re.compile("arn:[^:]*:(?:iam|sts):")
_SERVICE = re.compile(r"[a-z0-9.-]+\.amazonaws\.com")

Attributes = dict[str, str]


def translate_queue(queue: SourceQueue, account: Account, notes: list[str]) -> QueueDefinition:
    def check(one: Attributes) -> Attributes:
        return queue_attributes.checked(queue.name, one, account)

    skipped = queue_attributes.READABLE - queue_attributes.WRITABLE
    if not is_fifo(queue.name):
        skipped |= FIFO_DEFAULTS.keys()
    given = only(queue.attributes.keys() - skipped, queue.attributes)
    arn = queue.attributes.get("QueueArn", "")
    attributes = _attributes(given, arn, check, QUEUE.policy_actions, account, notes)
    if "KmsMasterKeyId" in attributes:
        attributes.pop("SqsManagedSseEnabled", None)
    return QueueDefinition(queue.name, attributes, _tags(queue.tags, notes))


def link_of(queue: SourceQueue) -> DeadLetterLink | None:
    """As it is at the source."""
    try:
        link = DeadLetterLink.of(queue.attributes)
    except (ValueError, TypeError, AttributeError):  # an emulator may hold anything
        return None
    return link if link and link.queue and link.max_receives else None


def translate_topic(topic: SourceTopic, account: Account, notes: list[str]) -> TopicDefinition:
    def check(one: Attributes) -> Attributes:
        return topic_attributes.checked(topic.name, one, account, has_keys=False)

    given = only(topic.attributes.keys() - _ONLY_READ_OF_A_TOPIC, topic.attributes)
    actions = TOPIC.policy_actions
    attributes = _attributes(given, topic.arn, check, actions, account, notes)
    if all(map(_is_default, statements_in(json.loads(attributes.get("Policy") or "{}")))):
        attributes.pop("Policy", None)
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
) -> SubscriptionDefinition | None:
    """If its filter cannot come, neither does it, since its queue would then get everything."""
    if not topic_attributes.is_empty(attributes.get("ReplayPolicy", "")):
        notes.append(f"The ReplayPolicy for {queue} is left out, as quorumq keeps no archive.")
    given = {name: value for name, value in attributes.items() if value}
    given = only(subscription_attributes.WRITABLE, given)
    try:
        if text := given.pop(LINK, None):
            link = DeadLetterLink.from_document(topic_attributes.document(LINK, text))
            if reason := _why_not_among(queues, link.arn, topic):
                notes.append(f"The dead-letter queue for {queue} is left out, as {reason}.")
            else:
                given[LINK] = DeadLetterLink(account.arn(link.queue)).as_text()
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
            value = for_account(value, _account_in(arn), account)
        try:
            if value:
                attributes |= check({name: value})
        except ApiError as error:
            warning = "Its policy is WEAKER: " if name == "Policy" else ""
            notes.append(f"{warning}{name} is left out. {error.message}")
    if "KmsMasterKeyId" in attributes:
        notes.append("Its KMS key is only recorded. The cluster's own keys encrypt its messages.")
    if "Policy" in attributes:
        attributes["Policy"] = _enforceable(attributes["Policy"], actions, account, notes)
        notes += _on_allows(given["Policy"], arn)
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


def _account_in(arn: str) -> str:
    parts = arn.split(":")
    return parts[4] if len(parts) == 6 else ""


def for_account(document: str, old_account: str, account: Account) -> str:
    """The old account becomes ours everywhere, as a principal or in a condition too."""
    if not (old_id := re.escape(old_account)):
        return document
    arn = rf"arn:[a-z-]+:(sqs|sns):[a-z0-9-]+:{old_id}:"
    document = re.sub(arn, rf"arn:aws:\1:{account.region}:{account.id}:", document)
    return re.sub(rf'(?<=[:"]){old_id}(?=[:"])', account.id, document)


def tables_for_account(document: Table, old_account: str, account: Account) -> Table:
    """A filter is left as it is, since it is about the contents of messages."""
    rewritten = copy.deepcopy(document)
    topics = _tables_in(rewritten, "topics")
    subscriptions = [each for topic in topics for each in _tables_in(topic, "subscriptions")]
    for table in *_tables_in(rewritten, "queues"), *topics, *subscriptions:
        for name in table.keys() & {"Policy", LINK, "RedriveAllowPolicy"}:
            value = table[name]
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            table[name] = for_account(text, old_account, account)
    return rewritten


def _tables_in(parent: Table, name: str) -> list[Table]:
    """With those of [queues.jobs.fifo]. What is no table is for the file's parser to refuse."""
    if not isinstance(inner := parent.get(name), dict):
        return []
    tables = [each for each in inner.values() if isinstance(each, dict)]
    return tables + [each["fifo"] for each in tables if isinstance(each.get("fifo"), dict)]


def _enforceable(text: str, actions: frozenset[str], account: Account, notes: list[str]) -> str:
    document, kept = json.loads(text), []
    for name, statement in policy.named_statements(text):
        try:
            policy.compile_denials(compact({"Statement": statement}), actions, account.id)
        except policy.CannotEvaluate as what:
            notes.append(
                f"Its policy is WEAKER: the Deny {name} is left out, since quorumq cannot evaluate "
                f"{what}. Limit the keys' rights instead."
            )
            continue
        kept.append(statement)
        if statement["Effect"] == "Deny" and ":user/" in compact(statement):
            notes.append(f"In the Deny {name}, an IAM user now means the key of the same name.")
    if kept == statements_in(document):
        return text
    return compact(document | {"Statement": kept}) if kept else ""


def _is_default(statement: dict[str, Any]) -> bool:
    return (statement.get("Sid"), statement.get("Effect")) == (_DEFAULT_STATEMENT, "Allow")


def _on_allows(text: str, own_arn: str) -> Iterator[str]:
    """The policy is as the source has it, so that its topics can be told from others'."""
    for name, statement in policy.named_statements(text):
        if statement.get("Effect") == "Allow" and not _is_default(statement):
            yield f"The Allow {name} grants nothing. {_remedy(statement, own_arn)}"


def _remedy(allow: dict[str, Any], own_arn: str) -> str:
    whom, condition = compact(allow.get("Principal", "its users")), compact(allow.get("Condition"))
    sources = [arn for arn in _ARN.findall(condition) if not _OF_IAM.match(arn)]
    services = _SERVICE.findall(whom)
    outsiders = [arn for arn in sources if not _is_topic_beside(arn, own_arn)]
    outsiders += [service for service in services if service != "sns.amazonaws.com"]
    if outsiders:
        if ":sns:" in own_arn:
            remedy = "Keep this topic at AWS, with its queues,"
        else:
            remedy = "Keep this queue at AWS too,"
        return (
            f"{', '.join(outsiders)[:200]} cannot send to the cluster. {remedy} and keep `migrate "
            "--only-messages --follow` running for as long as that sends."
        )
    if sources or services:
        return "The cluster's own topics need none."
    return f"Give {whom[:200]} a key."


def _is_topic_beside(pattern: str, own_arn: str) -> bool:
    """Is it of SNS, in the same region and account? Only such topics are copied."""
    ours = ["sns", *own_arn.split(":")[3:5]]
    return all(
        theirs in (own, "*") for theirs, own in zip(pattern.split(":")[2:], ours, strict=False)
    )
