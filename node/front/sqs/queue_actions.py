"""Actions on queues as a whole: their life, settings, tags and permissions, and listing them."""

import re

from quorumq.client.dead_letters import dead_letter_queue
from quorumq.node.front.base import documents, paging, tags
from quorumq.node.front.base.content import allowed_bytes
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.names import QUEUE_NAME, QUEUE_NAME_RULE, SHORT_ID, name_part
from quorumq.node.front.base.resources import QUEUE, TOPIC
from quorumq.node.front.base.results import Result, without_empty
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
from quorumq.node.front.sqs.queue_caller import QueueCaller
from quorumq.node.keys.rights import Right
from quorumq.node.queues import commands, limits
from quorumq.node.queues.attributes import conflict, is_fifo
from quorumq.node.queues.replies import Done
from quorumq.node.seam import ListQueues, Names, ReadFeedingTopics, TopicPolicies

_PERMISSION_ACCOUNTS_MAX = 50
_POSITION = re.compile(f"after ({QUEUE_NAME.pattern})")

_Listing = parameters.ListQueues | parameters.ListDeadLetterSourceQueues


def create_queue(caller: QueueCaller, request: parameters.CreateQueue) -> Steps[Result]:
    name, given = required("QueueName", request.queue_name), request.attributes or {}
    check_new_name(name, given)
    caller.choose(name)
    queue_attributes.check_tags(request.tags or {})
    attributes = yield from checked_attributes(caller, given)
    if denial := (yield from denial_of_new_queue(caller)):
        yield from _find_without_creating(caller, attributes, denial)
    else:
        yield from caller.run(commands.CreateQueue(name, attributes, request.tags or {}), Done)
    return {"QueueUrl": caller.url_of(name)}


def get_queue_url(caller: QueueCaller, request: parameters.GetQueueUrl) -> Steps[Result]:
    name = required("QueueName", request.queue_name)
    caller.choose(caller.account.queue_named(name, request.owner))
    yield from caller.read_queue()
    return {"QueueUrl": caller.url_of(name)}


def list_queues(caller: QueueCaller, request: parameters.ListQueues) -> Steps[Result]:
    query = _list_query(caller, request)
    query.prefix = name_part(request.queue_name_prefix)
    yield from caller.refresh()
    return without_empty((yield from _page(caller, "QueueUrls", query, request)))


def list_dead_letter_sources(
    caller: QueueCaller, request: parameters.ListDeadLetterSourceQueues
) -> Steps[Result]:
    name, query = caller.address(request.queue_url), _list_query(caller, request)
    query.dead_letter_queue = name
    yield from caller.read_queue()
    return (yield from _page(caller, "queueUrls", query, request))


def delete_queue(caller: QueueCaller, request: parameters.OnQueue) -> Steps[None]:
    yield from caller.run(commands.DeleteQueue(caller.address(request.queue_url)), Done)


def purge_queue(caller: QueueCaller, request: parameters.OnQueue) -> Steps[None]:
    yield from caller.run(commands.PurgeQueue(caller.address(request.queue_url)), Done)


def get_attributes(caller: QueueCaller, request: parameters.GetQueueAttributes) -> Steps[Result]:
    names = request.attribute_names or []
    queue_attributes.check_readable(caller.address(request.queue_url), names)
    queue = yield from caller.read_queue()
    attributes = queue_attributes.read(queue, names, caller.account)
    return without_empty({"Attributes": attributes})


def set_attributes(caller: QueueCaller, request: parameters.SetQueueAttributes) -> Steps[None]:
    name = caller.address(request.queue_url)
    if not request.attributes:
        raise missing("Attribute.Name")
    attributes = yield from checked_attributes(caller, request.attributes)
    yield from caller.run(commands.SetAttributes(name, attributes), Done)


def tag_queue(caller: QueueCaller, request: parameters.TagQueue) -> Steps[None]:
    name = caller.address(request.queue_url)
    if not request.tags:
        raise missing("Tags")
    queue_attributes.check_tags(request.tags)
    yield from caller.run(commands.SetTags(name, dict(request.tags)), Done)


def untag_queue(caller: QueueCaller, request: parameters.UntagQueue) -> Steps[None]:
    name, given = caller.address(request.queue_url), request.tag_keys
    if not given:
        raise missing("TagKeys")
    if len(given) > limits.TAGS_MAX:
        raise invalid("TagKeys", f"of {len(given)} keys", f"A queue can have {limits.TAGS_MAX}")
    possible = [tag for tag in given if len(tag) <= tags.NAME_LENGTH_MAX and allowed_bytes(tag)]
    yield from caller.run(commands.SetTags(name, dict.fromkeys(possible)), Done)


def list_tags(caller: QueueCaller, request: parameters.OnQueue) -> Steps[Result]:
    caller.address(request.queue_url)
    return without_empty({"Tags": (yield from caller.read_queue()).row.tags})


def add_permission(caller: QueueCaller, request: parameters.AddPermission) -> Steps[None]:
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
        is_known = f"sqs:{action}" in QUEUE.policy_actions and not action.endswith("Batch")
        if not is_known and action != "*":
            raise invalid("ActionName", action, "It must be the name of an action, or *")

    arn = caller.account.arn(name)
    actions = [f"SQS:{each}" for each in request.actions]
    statement = documents.allow_statement(label, request.account_ids, actions, arn)
    yield from caller.run(commands.AddPermission(name, f"{arn}/SQSDefaultPolicy", statement), Done)


def remove_permission(caller: QueueCaller, request: parameters.RemovePermission) -> Steps[None]:
    name = caller.address(request.queue_url)
    yield from caller.run(commands.RemovePermission(name, _label(request.label)), Done)


def check_new_name(name: str, attributes: dict[str, str]) -> None:
    if not QUEUE_NAME.fullmatch(name):
        raise invalid("QueueName", name, QUEUE_NAME_RULE)
    says_fifo = attributes.get("FifoQueue", "").lower() == "true"
    if is_fifo(name) != says_fifo:
        rule = "It ends with .fifo if, and only if, the attribute FifoQueue is true"
        raise invalid("QueueName", name, f"{QUEUE_NAME_RULE}. {rule}")


def checked_attributes(caller: QueueCaller, given: dict[str, str]) -> Steps[dict[str, str]]:
    account = caller.account
    attributes = queue_attributes.checked(caller.queue_name, given, account)
    if caller.key is None:
        return attributes
    queue_attributes.check_enforceable(attributes, account)
    if target := dead_letter_queue(attributes):  # the link moves bodies from here to there
        yield from caller.refresh()
        yield from caller.read_policies([caller.queue_name, target])
        caller.require_on_queue(Right.CONSUME, caller.queue_name, "ReceiveMessage")
        caller.require_on_queue(Right.SEND, target, "SendMessage")
    return attributes


def denial_of_new_queue(caller: QueueCaller) -> Steps[ApiError | None]:
    """Links and subscriptions outlive their queue, so a new one of its name gets their messages."""
    if caller.key is None or caller.key.is_administrator:
        return None
    yield from caller.refresh()
    topics = (yield from ask(ReadFeedingTopics(caller.queue_name), TopicPolicies)).by_topic
    sources = yield from caller.read_policies((yield from caller.dead_letter_sources()))
    if not all(caller.may_on_queue(Right.CONSUME, source, "ReceiveMessage") for source in sources):
        what = "the dead letters of a queue"
    elif not all(_may_subscribe(caller, topic, policy) for topic, policy in topics.items()):
        what = "the messages of a topic"
    else:
        return None
    return ApiError(
        Kind.ACCESS_DENIED,
        f"{caller.queue_name} would receive {what} that the access key {caller.id} may not "
        "consume. Ask the administrator to create it.",
    )


def _may_subscribe(caller: QueueCaller, topic: str, policy: str) -> bool:
    has_right = caller.has_right(TOPIC, topic, Right.CONSUME)
    return has_right and not caller.is_denied(TOPIC, topic, policy, "Subscribe")


def _find_without_creating(
    caller: QueueCaller, attributes: dict[str, str], denial: ApiError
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


def _page_size(request: _Listing) -> int:
    check_range("MaxResults", request.max_results, 1, limits.LIST_RESULTS_MAX)
    return request.max_results or limits.LIST_RESULTS_MAX


def _list_query(caller: QueueCaller, request: _Listing) -> ListQueues:
    query = ListQueues(paging.count_to_ask_for(_page_size(request)), patterns=caller.visible_queues)
    if token := request.next_token:
        if (position := paging.position_in(token, _POSITION)) is None:
            raise invalid("NextToken", token, "It was not issued by this action")
        query.after = position[1]
    return query


def _page(caller: QueueCaller, member: str, query: ListQueues, request: _Listing) -> Steps[Result]:
    found = (yield from ask(query, Names)).names
    page, to_next = paging.page_of(found, _page_size(request), lambda name: f"after {name}")
    result: Result = {member: [caller.url_of(name) for name in page]}
    # Without MaxResults, SQS cuts the list short and does not say so.
    return result | to_next if request.max_results else result
