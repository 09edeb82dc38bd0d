"""Actions on queues as a whole: their life, settings, tags and permissions, and listing them."""

import base64
import heapq
import re
from collections.abc import Iterable

from quorumq.node.front.access import policy
from quorumq.node.front.access.rights import Right
from quorumq.node.front.errors import ApiError, Kind, check_range, invalid, missing, required
from quorumq.node.front.sqs import parameters, queue_attributes
from quorumq.node.front.sqs.batches import Result, without_empty
from quorumq.node.front.sqs.caller import Caller
from quorumq.node.front.sqs.content import allowed_bytes
from quorumq.node.front.sqs.names import QUEUE_NAME, SHORT_ID
from quorumq.node.queues import commands, limits
from quorumq.node.queues.attributes import dead_letter_target, is_fifo
from quorumq.node.queues.replies import Done

_PERMISSION_ACCOUNTS_MAX = 50
_GRANTABLE = {
    "*",
    "SendMessage",
    "ReceiveMessage",
    "DeleteMessage",
    "ChangeMessageVisibility",
    "GetQueueAttributes",
    "GetQueueUrl",
    "ListDeadLetterSourceQueues",
    "PurgeQueue",
    "AddPermission",
    "RemovePermission",
    "CreateQueue",
    "DeleteQueue",
    "ListQueues",
    "ListQueueTags",
    "SetQueueAttributes",
    "TagQueue",
    "UntagQueue",
    "StartMessageMoveTask",
    "ListMessageMoveTasks",
    "CancelMessageMoveTask",
}


async def create_queue(caller: Caller, request: parameters.CreateQueue) -> Result:
    name, given = required("QueueName", request.queue_name), request.attributes or {}
    if not QUEUE_NAME.fullmatch(name) or is_fifo(name) != (
        given.get("FifoQueue", "").lower() == "true"
    ):
        raise invalid(
            "QueueName",
            name,
            "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in "
            "length. It ends with .fifo if, and only if, the attribute FifoQueue is true",
        )
    caller.choose(name)
    queue_attributes.check_tags(request.tags or {})
    attributes = await _checked_attributes(caller, given)
    await caller.require_dead_letter_sources()
    await caller.run(commands.CreateQueue(name, attributes, request.tags or {}), Done)
    return {"QueueUrl": caller.url_of(name)}


async def get_queue_url(caller: Caller, request: parameters.GetQueueUrl) -> Result:
    name = required("QueueName", request.queue_name)
    caller.choose(caller.site.account.queue_named(name, request.owner))
    await caller.read_queue()
    return {"QueueUrl": caller.url_of(name)}


async def list_queues(caller: Caller, request: parameters.ListQueues) -> Result:
    after, prefix = _page_start(request), request.queue_name_prefix or ""
    await caller.catch_up()
    names = (name for name in caller.site.backend.state.queues if name.startswith(prefix))
    return without_empty(_page(caller, "QueueUrls", names, after, request.max_results))


async def list_dead_letter_sources(
    caller: Caller, request: parameters.ListDeadLetterSourceQueues
) -> Result:
    name, after = caller.address(request.queue_url), _page_start(request)
    await caller.read_queue()
    names = caller.site.backend.state.dead_letter_sources(name)
    return _page(caller, "queueUrls", names, after, request.max_results)


async def delete_queue(caller: Caller, request: parameters.OnQueue) -> None:
    await caller.run(commands.DeleteQueue(caller.address(request.queue_url)), Done)


async def purge_queue(caller: Caller, request: parameters.OnQueue) -> None:
    await caller.run(commands.PurgeQueue(caller.address(request.queue_url)), Done)


async def get_attributes(caller: Caller, request: parameters.GetQueueAttributes) -> Result:
    names = request.attribute_names or []
    queue_attributes.check_readable(caller.address(request.queue_url), names)
    attributes = queue_attributes.read(await caller.read_queue(), names, caller.site.account)
    return without_empty({"Attributes": attributes})


async def set_attributes(caller: Caller, request: parameters.SetQueueAttributes) -> None:
    name = caller.address(request.queue_url)
    if not request.attributes:
        raise missing("Attribute.Name")
    attributes = await _checked_attributes(caller, request.attributes)
    await caller.run(commands.SetAttributes(name, attributes), Done)


async def tag_queue(caller: Caller, request: parameters.TagQueue) -> None:
    name = caller.address(request.queue_url)
    if not request.tags:
        raise missing("Tags")
    queue_attributes.check_tags(request.tags)
    await caller.run(commands.SetTags(name, dict(request.tags)), Done)


async def untag_queue(caller: Caller, request: parameters.UntagQueue) -> None:
    name, keys = caller.address(request.queue_url), request.tag_keys
    if not keys:
        raise missing("TagKeys")
    if len(keys) > limits.TAGS_MAX:
        raise invalid("TagKeys", f"of {len(keys)} keys", f"A queue can have {limits.TAGS_MAX}")
    possible = [key for key in keys if len(key) <= 128 and allowed_bytes(key)]
    await caller.run(commands.SetTags(name, dict.fromkeys(possible)), Done)


async def list_tags(caller: Caller, request: parameters.OnQueue) -> Result:
    caller.address(request.queue_url)
    return without_empty({"Tags": (await caller.read_queue()).row.tags})


async def add_permission(caller: Caller, request: parameters.AddPermission) -> None:
    name, label = caller.address(request.queue_url), _label(request.label)
    if not request.account_ids:
        raise missing("AWSAccountIds")
    if not request.actions:
        raise missing("Actions")
    for limit, parameter, values in (
        (limits.POLICY_ACTIONS_MAX, "actions", request.actions),
        (_PERMISSION_ACCOUNTS_MAX, "accounts", request.account_ids),
    ):
        if len(values) > limit:
            message = f"{len(values)} {parameter} were found, maximum allowed is {limit}."
            raise ApiError(Kind.OVER_LIMIT, message)
    for account_id in request.account_ids:
        if not re.fullmatch("[0-9]{12}", account_id):
            raise invalid("AWSAccountIds", account_id, "An account id has 12 digits")
    for action in request.actions:
        if action not in _GRANTABLE:
            raise invalid("ActionName", action, "It must be the name of an action, or *")

    def one_or_list(values: list[str]) -> str | list[str]:
        return values[0] if len(values) == 1 else values

    arn = caller.site.account.arn(name)
    principals = [f"arn:aws:iam::{account_id}:root" for account_id in request.account_ids]
    statement = {
        "Sid": label,
        "Effect": "Allow",
        "Principal": {"AWS": one_or_list(principals)},
        "Action": one_or_list([f"SQS:{action}" for action in request.actions]),
        "Resource": arn,
    }
    await caller.run(commands.AddPermission(name, f"{arn}/SQSDefaultPolicy", statement), Done)


async def remove_permission(caller: Caller, request: parameters.RemovePermission) -> None:
    name = caller.address(request.queue_url)
    await caller.run(commands.RemovePermission(name, _label(request.label)), Done)


async def _checked_attributes(caller: Caller, given: dict[str, str]) -> dict[str, str]:
    account = caller.site.account
    attributes = queue_attributes.checked(caller.queue_name, given, account)
    if caller.key is None:
        return attributes
    if attributes.get("Policy"):
        try:
            policy.compile_denials(attributes["Policy"], account.id)
        except policy.CannotEvaluate as what:
            raise ApiError(
                Kind.ATTRIBUTE_VALUE,
                f"Invalid value for the parameter Policy. Reason: quorumq cannot evaluate {what}, "
                "so it could not enforce the statement.",
            ) from None
    target, _ = dead_letter_target(attributes)
    if target:  # it moves bodies from here to there
        await caller.catch_up()
        caller.require(Right.CONSUME, caller.queue_name, "ReceiveMessage")
        caller.require(Right.SEND, target, "SendMessage")
    return attributes


def _label(given: str | None) -> str:
    if not SHORT_ID.fullmatch(label := required("Label", given)):
        raise invalid("Label", label, "It has 1 to 80 letters, digits, hyphens and underscores")
    return label


def _page_start(request: parameters.ListQueues | parameters.ListDeadLetterSourceQueues) -> str:
    check_range("MaxResults", request.max_results, 1, limits.LIST_RESULTS_MAX)
    if not request.next_token:
        return ""
    try:
        after = base64.urlsafe_b64decode(request.next_token).decode().partition(" ")[2]
    except ValueError:
        after = ""
    if not QUEUE_NAME.fullmatch(after) or request.next_token != _token(after):
        raise invalid("NextToken", request.next_token, "It was not issued by this action")
    return after


def _token(after: str) -> str:
    return base64.urlsafe_b64encode(f"after {after}".encode()).decode()


def _page(
    caller: Caller, member: str, names: Iterable[str], after: str, max_results: int | None
) -> Result:
    key, size = caller.key, max_results or limits.LIST_RESULTS_MAX
    visible = (name for name in names if name > after and (not key or key.may(None, name)))
    found = heapq.nsmallest(size + 1, visible)
    result: Result = {member: [caller.url_of(name) for name in found[:size]]}
    if max_results and len(found) > size:
        result["NextToken"] = _token(found[size - 1])
    return result
