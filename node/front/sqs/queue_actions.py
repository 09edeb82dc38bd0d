"""Actions on queues as a whole: their life, settings, tags and permissions, and listing them."""

import base64
import re
from collections.abc import Callable
from typing import Any

from msgspec import structs

from quorumq.node.front.base.batches import Result, without_empty
from quorumq.node.front.base.caller import Caller, ask
from quorumq.node.front.base.content import allowed_bytes
from quorumq.node.front.base.names import QUEUE_NAME, SHORT_ID, name_part
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import (
    ApiError,
    Kind,
    check_range,
    from_refusal,
    invalid,
    missing,
    required,
)
from quorumq.node.front.sqs import parameters, queue_attributes
from quorumq.node.keys.rights import Right
from quorumq.node.queues import commands, limits
from quorumq.node.queues.attributes import conflict, dead_letter_target, is_fifo
from quorumq.node.queues.replies import Done
from quorumq.node.seam import ListQueues, QueueNames, ReadFeedingTopics, TopicPolicies

_PERMISSION_ACCOUNTS_MAX = 50


def create_queue(caller: Caller, request: parameters.CreateQueue) -> Steps[Result]:
    name, given = required("QueueName", request.queue_name), request.attributes or {}
    _check_new_name(name, given)
    caller.choose(name)
    queue_attributes.check_tags(request.tags or {})
    attributes = yield from _checked_attributes(caller, given)
    if denial := (yield from _denial_of_new_queue(caller)):
        yield from _find_without_creating(caller, attributes, denial)
    else:
        yield from caller.run(commands.CreateQueue(name, attributes, request.tags or {}), Done)
    return {"QueueUrl": caller.url_of(name)}


def save_queue(caller: Caller, request: parameters.SaveQueue) -> Steps[None]:
    """For a form: settings, tags and a new dead-letter queue are saved together, or not at all."""
    name, given = required("QueueName", request.queue_name), request.attributes or {}
    if request.is_new:
        _check_new_name(name, given)
    caller.choose(caller.context.account.queue_named(name, None))
    tags = request.tags or {}
    queue_attributes.check_tags({key: value or "" for key, value in tags.items()})
    attributes = yield from _checked_attributes(caller, given)
    target, _ = dead_letter_target(attributes)
    if target == name:
        raise invalid("RedrivePolicy", name, "A queue cannot be its own dead-letter queue")
    target_attributes = None
    if request.creates_dead_letter_queue:
        target_attributes = yield from _for_a_new_dead_letter_queue(caller, target)
    if request.is_new:
        caller.action = "CreateQueue"
        if denial := (yield from _denial_of_new_queue(caller)):
            raise denial
    elif caller.key:
        yield from caller.refresh()
        yield from caller.read_policies([name])
        for action in {"UntagQueue" if value is None else "TagQueue" for value in tags.values()}:
            caller.require(Right.MANAGE, name, action)
    command = commands.SaveQueue(name, bool(request.is_new), attributes, tags, target_attributes)
    yield from caller.run(command, Done)


def creating_the_queue(
    carry_out: Callable[[Caller, Any], Steps[Result | None]], caller: Caller, request: object
) -> Steps[Result | None]:
    """For `quorumq dev --create-queues`."""
    try:
        return (yield from carry_out(caller, request))
    except ApiError as error:
        if error.kind is not Kind.NO_QUEUE or not (name := caller.queue_name):
            raise
    # Nothing says whether its senders give deduplication ids, and this takes both kinds.
    attributes = {"ContentBasedDeduplication": "true"} if is_fifo(name) else {}
    creator = structs.replace(caller, called="CreateQueue")
    yield from creator.run(commands.CreateQueue(name, attributes, {}), Done, once=False)
    return (yield from carry_out(caller, request))


def get_queue_url(caller: Caller, request: parameters.GetQueueUrl) -> Steps[Result]:
    name = required("QueueName", request.queue_name)
    caller.choose(caller.context.account.queue_named(name, request.owner))
    yield from caller.read_queue()
    return {"QueueUrl": caller.url_of(name)}


def list_queues(caller: Caller, request: parameters.ListQueues) -> Steps[Result]:
    query = _list_query(caller, request)
    query.prefix = name_part(request.queue_name_prefix)
    yield from caller.refresh()
    return without_empty((yield from _page(caller, "QueueUrls", query, request.max_results)))


def list_dead_letter_sources(
    caller: Caller, request: parameters.ListDeadLetterSourceQueues
) -> Steps[Result]:
    name, query = caller.address(request.queue_url), _list_query(caller, request)
    query.dead_letter_queue = name
    yield from caller.read_queue()
    return (yield from _page(caller, "queueUrls", query, request.max_results))


def delete_queue(caller: Caller, request: parameters.OnQueue) -> Steps[None]:
    yield from caller.run(commands.DeleteQueue(caller.address(request.queue_url)), Done)


def purge_queue(caller: Caller, request: parameters.OnQueue) -> Steps[None]:
    yield from caller.run(commands.PurgeQueue(caller.address(request.queue_url)), Done)


def get_attributes(caller: Caller, request: parameters.GetQueueAttributes) -> Steps[Result]:
    names = request.attribute_names or []
    queue_attributes.check_readable(caller.address(request.queue_url), names)
    queue = yield from caller.read_queue()
    attributes = queue_attributes.read(queue, names, caller.context.account)
    return without_empty({"Attributes": attributes})


def set_attributes(caller: Caller, request: parameters.SetQueueAttributes) -> Steps[None]:
    name = caller.address(request.queue_url)
    if not request.attributes:
        raise missing("Attribute.Name")
    attributes = yield from _checked_attributes(caller, request.attributes)
    yield from caller.run(commands.SetAttributes(name, attributes), Done)


def tag_queue(caller: Caller, request: parameters.TagQueue) -> Steps[None]:
    name = caller.address(request.queue_url)
    if not request.tags:
        raise missing("Tags")
    queue_attributes.check_tags(request.tags)
    yield from caller.run(commands.SetTags(name, dict(request.tags)), Done)


def untag_queue(caller: Caller, request: parameters.UntagQueue) -> Steps[None]:
    name, keys = caller.address(request.queue_url), request.tag_keys
    if not keys:
        raise missing("TagKeys")
    if len(keys) > limits.TAGS_MAX:
        raise invalid("TagKeys", f"of {len(keys)} keys", f"A queue can have {limits.TAGS_MAX}")
    possible = [key for key in keys if len(key) <= 128 and allowed_bytes(key)]
    yield from caller.run(commands.SetTags(name, dict.fromkeys(possible)), Done)


def list_tags(caller: Caller, request: parameters.OnQueue) -> Steps[Result]:
    caller.address(request.queue_url)
    return without_empty({"Tags": (yield from caller.read_queue()).row.tags})


def add_permission(caller: Caller, request: parameters.AddPermission) -> Steps[None]:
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
        is_known = f"sqs:{action}" in caller.context.policy_actions and not action.endswith("Batch")
        if not is_known and action != "*":
            raise invalid("ActionName", action, "It must be the name of an action, or *")

    arn = caller.context.account.arn(name)
    statement = allowing(label, request.account_ids, [f"SQS:{a}" for a in request.actions], arn)
    yield from caller.run(commands.AddPermission(name, f"{arn}/SQSDefaultPolicy", statement), Done)


def allowing(label: str, account_ids: list[str], actions: list[str], arn: str) -> dict[str, Any]:
    def one_or_list(values: list[str]) -> str | list[str]:
        return values[0] if len(values) == 1 else values

    return {
        "Sid": label,
        "Effect": "Allow",
        "Principal": {"AWS": one_or_list([f"arn:aws:iam::{each}:root" for each in account_ids])},
        "Action": one_or_list(actions),
        "Resource": arn,
    }


def remove_permission(caller: Caller, request: parameters.RemovePermission) -> Steps[None]:
    name = caller.address(request.queue_url)
    yield from caller.run(commands.RemovePermission(name, _label(request.label)), Done)


def _check_new_name(name: str, attributes: dict[str, str]) -> None:
    says_fifo = attributes.get("FifoQueue", "").lower() == "true"
    if not QUEUE_NAME.fullmatch(name) or is_fifo(name) != says_fifo:
        raise invalid(
            "QueueName",
            name,
            "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in "
            "length. It ends with .fifo if, and only if, the attribute FifoQueue is true",
        )


def _for_a_new_dead_letter_queue(caller: Caller, name: str) -> Steps[dict[str, str]]:
    """Its messages keep their age, so it gets the longest retention."""
    attributes = {"MessageRetentionPeriod": str(limits.RETENTION_S_MAX)}
    attributes |= {"FifoQueue": "true"} if is_fifo(caller.queue_name) else {}
    if is_fifo(required("RedrivePolicy", name)) != is_fifo(caller.queue_name):
        raise invalid("RedrivePolicy", name, "Either both names end in .fifo, or neither")
    _check_new_name(name, attributes)
    creator = structs.replace(caller)
    creator.choose(name)
    if denial := (yield from _denial_of_new_queue(creator)):
        raise denial
    return attributes


def _checked_attributes(caller: Caller, given: dict[str, str]) -> Steps[dict[str, str]]:
    account = caller.context.account
    attributes = queue_attributes.checked(caller.queue_name, given, account)
    if caller.key is None:
        return attributes
    queue_attributes.check_enforceable(attributes, caller.context.policy_actions, account)
    target, _ = dead_letter_target(attributes)
    if target:  # it moves bodies from here to there
        yield from caller.refresh()
        yield from caller.read_policies([caller.queue_name, target])
        caller.require(Right.CONSUME, caller.queue_name, "ReceiveMessage")
        caller.require(Right.SEND, target, "SendMessage")
    return attributes


def dead_letter_sources(caller: Caller) -> Steps[list[str]]:
    query = ListQueues(limits.QUEUES_MAX, dead_letter_queue=caller.queue_name)
    return (yield from ask(query, QueueNames)).names


def _denial_of_new_queue(caller: Caller) -> Steps[ApiError | None]:
    """Links and subscriptions outlive their queue, so a new one of its name gets their messages."""
    if caller.key is None or caller.key.is_administrator:
        return None
    yield from caller.refresh()
    topics = (yield from ask(ReadFeedingTopics(caller.queue_name), TopicPolicies)).by_topic
    sources = yield from caller.read_policies((yield from dead_letter_sources(caller)))
    if not all(caller.may(Right.CONSUME, source, "ReceiveMessage") for source in sources):
        what = "the dead letters of a queue"
    elif not all(caller.may_subscribe(topic, policy) for topic, policy in topics.items()):
        what = "the messages of a topic"
    else:
        return None
    return ApiError(
        Kind.ACCESS_DENIED,
        f"{caller.queue_name} would receive {what} that the access key {caller.id} may not "
        "consume. Ask the administrator to create it.",
    )


def _find_without_creating(
    caller: Caller, attributes: dict[str, str], denial: ApiError
) -> Steps[None]:
    """The command CreateQueue would not do, as the queue may be deleted before it applies."""
    try:
        existing = yield from caller.read_queue()
    except ApiError as error:
        raise (denial if error.kind is Kind.NO_QUEUE else error) from None
    if refusal := conflict(existing.row.attributes, attributes):
        raise from_refusal(refusal)


def _label(given: str | None) -> str:
    if not SHORT_ID.fullmatch(label := required("Label", given)):
        raise invalid("Label", label, "It has 1 to 80 letters, digits, hyphens and underscores")
    return label


def _list_query(
    caller: Caller, request: parameters.ListQueues | parameters.ListDeadLetterSourceQueues
) -> ListQueues:
    """It asks for one name more than the page holds, to see whether another page follows."""
    check_range("MaxResults", request.max_results, 1, limits.LIST_RESULTS_MAX)
    count = (request.max_results or limits.LIST_RESULTS_MAX) + 1
    after = _name_in_token(request.next_token) if request.next_token else ""
    return ListQueues(count, after, patterns=caller.visible_queues)


def _name_in_token(token: str) -> str:
    try:
        after = base64.urlsafe_b64decode(token).decode().partition(" ")[2]
    except ValueError:
        after = ""
    if not QUEUE_NAME.fullmatch(after) or token != _token(after):
        raise invalid("NextToken", token, "It was not issued by this action")
    return after


def _token(after: str) -> str:
    return base64.urlsafe_b64encode(f"after {after}".encode()).decode()


def _page(caller: Caller, member: str, query: ListQueues, max_results: int | None) -> Steps[Result]:
    found = (yield from ask(query, QueueNames)).names
    page = found[: query.count - 1]
    result: Result = {member: [caller.url_of(name) for name in page]}
    if max_results and len(found) > len(page):
        result["NextToken"] = _token(page[-1])
    return result
