"""Rules about a queue's attributes that depend on the state. Their syntax is checked earlier."""

import json
from typing import Any

from quorumq.client.controls import BACK_OFF_MAX, BACK_OFF_MIN
from quorumq.node.queues import limits
from quorumq.node.queues.commands import AddPermission
from quorumq.node.queues.replies import Error, Refused, invalid

_DEFAULTS = {
    "DelaySeconds": "0",
    "MaximumMessageSize": str(limits.MESSAGE_BYTES_MAX),
    "MessageRetentionPeriod": "345600",
    "ReceiveMessageWaitTimeSeconds": "0",
    "VisibilityTimeout": "30",
    "SqsManagedSseEnabled": "true",
    "KmsDataKeyReusePeriodSeconds": "300",
}
FIFO_DEFAULTS = {
    "FifoQueue": "true",
    "ContentBasedDeduplication": "false",
    "DeduplicationScope": "queue",
    "FifoThroughputLimit": "perQueue",
}
Attributes = dict[str, str]


def is_fifo(queue_name: str) -> bool:
    return queue_name.endswith(".fifo")


def defaults(queue_name: str) -> Attributes:
    if is_fifo(queue_name):
        return _DEFAULTS | FIFO_DEFAULTS
    return dict(_DEFAULTS)


def name_in(arn: str) -> str:
    return arn.rpartition(":")[2]


def merge(current: Attributes, changes: Attributes) -> Attributes | Refused:
    implied = {}
    if changes.get("KmsMasterKeyId"):  # one kind of encryption at a time
        implied = {"SqsManagedSseEnabled": "false"}
    elif changes.get("SqsManagedSseEnabled") == "true":
        implied = {"KmsMasterKeyId": ""}
    merged = {name: value for name, value in (current | changes | implied).items() if value}
    per_group = merged.get("FifoThroughputLimit") == "perMessageGroupId"
    if per_group and merged["DeduplicationScope"] != "messageGroup":
        return Refused(
            Error.ATTRIBUTE_VALUE,
            "Invalid value for the parameter FifoThroughputLimit. Reason: To set "
            "FifoThroughputLimit to perMessageGroupId, the DeduplicationScope must be "
            "messageGroup.",
        )
    return _contradiction_in_back_off(merged) or merged


def _contradiction_in_back_off(attributes: Attributes) -> Refused | None:
    shortest, longest = attributes.get(BACK_OFF_MIN), attributes.get(BACK_OFF_MAX)
    if longest and not shortest:
        reason = f"It needs {BACK_OFF_MIN}. Set that too, or remove both"
    elif longest and shortest and int(longest) < int(shortest):
        reason = f"It must be at least {BACK_OFF_MIN}, which is {shortest}, not {longest}"
    else:
        return None
    message = f"Invalid value for the parameter {BACK_OFF_MAX}. Reason: {reason}."
    return Refused(Error.ATTRIBUTE_VALUE, message)


def first_difference(current: Attributes, requested: Attributes) -> str | None:
    for name, value in requested.items():
        present = current.get(name, "")
        if name == "Policy" and value and present:
            differs = json.loads(value) != json.loads(present)
        else:
            differs = value != present
        if differs:
            return name
    return None


def conflict(current: Attributes, requested: Attributes) -> Refused | None:
    """For a CreateQueue of a queue that exists."""
    if (name := first_difference(current, requested)) is None:
        return None
    return Refused(
        Error.NAME_EXISTS,
        f"A queue already exists with the same name and a different value for attribute {name}",
    )


def accepts_dead_letters(attributes: Attributes, source: str) -> bool:
    policy = json.loads(attributes.get("RedriveAllowPolicy", '{"redrivePermission": "allowAll"}'))
    listed = map(name_in, policy.get("sourceQueueArns", ()))
    return policy["redrivePermission"] == "allowAll" or source in listed


def statements_in(policy: dict[str, Any]) -> list[dict[str, Any]]:
    statements = policy.get("Statement", [])
    return statements if isinstance(statements, list) else [statements]


def with_permission(policy_text: str, command: AddPermission) -> str | Refused:
    policy = json.loads(policy_text or "{}") or {"Version": "2008-10-17", "Id": command.policy_id}
    statements, label = statements_in(policy), command.statement["Sid"]
    if any(statement.get("Sid") == label for statement in statements):
        return invalid("Label", label, "Already exists")
    text = compact(policy | {"Statement": [*statements, command.statement]})
    if len(text) > limits.POLICY_BYTES_MAX:
        return Refused(Error.OVER_LIMIT, f"The policy would pass {limits.POLICY_BYTES_MAX} bytes.")
    return text


def without_permission(policy_text: str, label: str) -> str | Refused:
    policy = json.loads(policy_text or "{}")
    statements = statements_in(policy)
    kept = [statement for statement in statements if statement.get("Sid") != label]
    if len(kept) == len(statements):
        return invalid("Label", label, "can't find label on existing policy")
    return compact(policy | {"Statement": kept}) if kept else ""


def compact(document: object) -> str:
    return json.dumps(document, separators=(",", ":"))
