"""Turns a queue of another SQS into a definition of ours, and says what could not come along."""

import json
import re
from typing import Any

from quorumq.node.front.access import policy
from quorumq.node.front.errors import ApiError
from quorumq.node.front.sqs import queue_attributes
from quorumq.node.front.sqs.names import Account
from quorumq.node.front.sqs.service import POLICY_ACTIONS
from quorumq.node.moving_in.source import SourceQueue
from quorumq.node.queues.attributes import FIFO_DEFAULTS, compact, is_fifo, statements_in
from quorumq.node.queues.commands import CreateQueue


def translate(queue: SourceQueue, account: Account) -> tuple[CreateQueue, list[str]]:
    attributes, tags, notes = dict[str, str](), {}, list[str]()
    for name, value in queue.attributes.items():
        is_only_read = name in queue_attributes.READABLE - queue_attributes.WRITABLE
        if is_only_read or not value or (name in FIFO_DEFAULTS and not is_fifo(queue.name)):
            continue
        if name.endswith("Policy"):
            value = _rewritten(value, queue, account)
        try:
            attributes |= queue_attributes.checked(queue.name, {name: value}, account)
        except ApiError as error:
            notes.append(f"{name} is left out. {error.message}")
    if "KmsMasterKeyId" in attributes:
        attributes.pop("SqsManagedSseEnabled", None)
        notes.append("Its KMS key is only recorded. The cluster's own keys encrypt its messages.")
    if "Policy" in attributes:
        attributes["Policy"] = _enforceable(attributes["Policy"], account, notes)
    for key, value in queue.tags.items():
        try:
            queue_attributes.check_tags({key: value})
            tags[key] = value
        except ApiError as error:
            notes.append(f"A tag is left out. {error.message}")
    return CreateQueue(queue.name, attributes, tags), notes


def _rewritten(document: str, queue: SourceQueue, account: Account) -> str:
    """The source's account becomes ours everywhere, as a principal or in a condition too."""
    parts = queue.attributes.get("QueueArn", "").split(":")
    if len(parts) != 6 or not parts[4]:
        return document
    old_id = re.escape(parts[4])
    arn = rf"arn:[a-z-]+:(sqs|sns):[a-z0-9-]+:{old_id}:"
    document = re.sub(arn, rf"arn:aws:\1:{account.region}:{account.id}:", document)
    return re.sub(rf'(?<=[:"]){old_id}(?=[:"])', account.id, document)


def _enforceable(text: str, account: Account, notes: list[str]) -> str:
    document, kept = json.loads(text), []
    for number, statement in enumerate(statements := statements_in(document), 1):
        name = statement.get("Sid") or f"number {number}"
        try:
            policy.compile_denials(compact({"Statement": statement}), POLICY_ACTIONS, account.id)
        except policy.CannotEvaluate as what:
            notes.append(
                f"Its policy is WEAKER: the Deny {name} is left out, since quorumq cannot evaluate "
                f"{what}. Limit the keys' rights instead."
            )
            continue
        kept.append(statement)
        if statement["Effect"] == "Allow":
            notes.append(f"The Allow {name} grants nothing. Give {_whom(statement)} a key.")
        elif ":user/" in compact(statement):
            notes.append(f"In the Deny {name}, an IAM user now means the key of the same name.")
    return text if kept == statements else compact(document | {"Statement": kept}) if kept else ""


def _whom(statement: dict[str, Any]) -> str:
    return compact(statement.get("Principal", "its users"))[:200]
