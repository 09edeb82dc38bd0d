"""Actions on topics as a whole: their life, settings, tags and permissions, and listing them."""

import json
import re
from collections.abc import Iterator

from quorumq.node import seam
from quorumq.node.front.base import documents, paging
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.names import SHORT_ID
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Cause, Kind, shown
from quorumq.node.front.sns import parameters, positions, topic_attributes
from quorumq.node.front.sns.errors import InvalidParameter
from quorumq.node.front.sns.names import TOPIC_NAME, TOPIC_NAME_RULE
from quorumq.node.front.sns.topic_caller import TopicCaller
from quorumq.node.queues import attributes, commands
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.replies import Done, Refused
from quorumq.node.queues.rows import TopicRow

_PERMISSION_ACCOUNTS_MAX = 200


def create_topic(
    caller: TopicCaller, request: parameters.CreateTopic, must_be_new: bool = False
) -> Steps[Result]:
    name, given = request.name or "", request.attributes or {}
    if not TOPIC_NAME.fullmatch(name):
        raise InvalidParameter("Topic Name", Cause("Topic Name", TOPIC_NAME_RULE, shown(name)))
    if is_fifo(name) != (given.get("FifoTopic", "").lower() == "true"):
        raise InvalidParameter.because(
            "Topic Name", "It ends with .fifo if, and only if, FifoTopic is true"
        )
    caller.choose(name)
    topic_attributes.refused_unless_empty(
        "DataProtectionPolicy", request.data_protection_policy or ""
    )
    wanted, tags = checked(caller, given), topic_attributes.checked_tags(_pairs(request.tags), {})
    if (row := (yield from caller.find()).row) is None:
        command = commands.PutTopic(
            topic=name, revision=0, attributes=topic_attributes.merged({}, wanted), tags=tags
        )
        yield from caller.run_unless_outdated(command, Done)
        return {"TopicArn": caller.arn}
    if must_be_new:
        raise InvalidParameter.saying(f"There is already a topic named {name}.")
    present = {"Policy": topic_attributes.default_policy(name, caller.account)} | row.attributes
    if attributes.first_difference(present, wanted):
        raise InvalidParameter.because(
            "Attributes", "Topic already exists with different attributes"
        )
    if not tags.items() <= row.tags.items():
        raise InvalidParameter.because("Tags", "Topic already exists with different tags")
    return {"TopicArn": caller.arn}


def delete_topic(caller: TopicCaller, request: parameters.OnTopic) -> Steps[None]:
    name = caller.address(request.topic_arn)
    if row := (yield from caller.find()).row:
        yield from caller.run_unless_outdated(
            commands.DeleteTopic(topic=name, revision=row.settings_revision), Done
        )


def list_topics(caller: TopicCaller, request: parameters.Page) -> Steps[Result]:
    after, _ = positions.position_in(request.next_token)
    yield from caller.refresh()
    query = seam.ListTopics(paging.count_to_ask_for(positions.SIZE), after, caller.visible_topics)
    found = (yield from ask(query, seam.Names)).names
    page, to_next = paging.page_of(found, positions.SIZE, positions.position)
    return {"Topics": [{"TopicArn": caller.account.topic_arn(name)} for name in page], **to_next}


def get_attributes(caller: TopicCaller, request: parameters.OnTopic) -> Steps[Result]:
    name = caller.address(request.topic_arn)
    row, found = yield from caller.read()
    count = found.subscription_count
    return {"Attributes": topic_attributes.read(name, row.attributes, count, caller.account)}


def set_attributes(caller: TopicCaller, request: parameters.SetTopicAttributes) -> Steps[None]:
    caller.address(request.topic_arn)
    row, _ = yield from caller.read()
    if request.attribute_name == "FifoTopic":
        raise cannot_change_type()
    changes = checked(caller, {request.attribute_name or "": request.attribute_value or ""})
    yield from put(caller, row, changes)


def tag_resource(caller: TopicCaller, request: parameters.OnResource) -> Steps[Result]:
    row = yield from _resource(caller, request)
    tags = topic_attributes.checked_tags(_pairs(request.tags), row.tags)
    yield from put(caller, row, tags=tags)
    return {}


def untag_resource(caller: TopicCaller, request: parameters.OnResource) -> Steps[Result]:
    row, removed = (yield from _resource(caller, request)), set(request.tag_keys or ())
    yield from put(caller, row, tags={k: v for k, v in row.tags.items() if k not in removed})
    return {}


def list_tags(caller: TopicCaller, request: parameters.OnResource) -> Steps[Result]:
    row = yield from _resource(caller, request)
    return {"Tags": [{"Key": key, "Value": value} for key, value in row.tags.items()]}


def add_permission(caller: TopicCaller, request: parameters.Permission) -> Steps[None]:
    row, policy = yield from _policy(caller, request)
    accounts, actions = request.account_ids or [], request.actions or []
    if not 0 < len(accounts) <= _PERMISSION_ACCOUNTS_MAX or not all(
        re.fullmatch("[0-9]{12}", each) for each in accounts
    ):
        raise InvalidParameter.because(
            "AWSAccountId", f"Give 1 to {_PERMISSION_ACCOUNTS_MAX} ids of 12 digits"
        )
    if not actions or not set(actions) <= {*topic_attributes.ON_A_TOPIC, "Receive"}:
        raise InvalidParameter("Policy statement action out of service scope!")
    label = request.label or ""
    qualified = [f"SNS:{each}" for each in actions]
    statement = documents.allow_statement(label, accounts, qualified, caller.arn)
    present = attributes.statements_in(json.loads(policy))
    call_id, attempt = caller.identity()
    if call_id and attempt != 1 and statement in present:
        return  # An SDK's retry has met its own first attempt.
    if any(each.get("Sid") == label for each in present):
        raise InvalidParameter("Statement already exists")
    changed = attributes.with_permission(policy, commands.AddPermission("", caller.arn, statement))
    if isinstance(changed, Refused):
        raise InvalidParameter.because("Policy", changed.message)
    yield from put(caller, row, {"Policy": changed})


def remove_permission(caller: TopicCaller, request: parameters.Permission) -> Steps[None]:
    row, policy = yield from _policy(caller, request)
    changed = attributes.without_permission(policy, request.label or "")
    if not isinstance(changed, Refused):
        emptied = attributes.compact(json.loads(policy) | {"Statement": []})
        yield from put(caller, row, {"Policy": changed or emptied})


def cannot_change_type() -> InvalidParameter:
    return InvalidParameter.because("AttributeName", "A topic cannot change its type")


def checked(caller: TopicCaller, given: dict[str, str]) -> dict[str, str]:
    has_keys = caller.key is not None
    return topic_attributes.checked(caller.topic, given, caller.account, has_keys)


def put(
    caller: TopicCaller,
    row: TopicRow,
    changes: dict[str, str] | None = None,
    tags: dict[str, str] | None = None,
) -> Steps[None]:
    settings = topic_attributes.merged(row.attributes, changes or {})
    tags = row.tags if tags is None else tags
    if (settings, tags) != (row.attributes, row.tags):
        command = commands.PutTopic(
            topic=row.name, revision=row.settings_revision, attributes=settings, tags=tags
        )
        yield from caller.run_unless_outdated(command, Done)


def _pairs(tags: list[parameters.Tag] | None) -> Iterator[tuple[str, str]]:
    return ((tag.key or "", tag.value or "") for tag in tags or ())


def _resource(caller: TopicCaller, request: parameters.OnResource) -> Steps[TopicRow]:
    caller.address(request.resource_arn, "ResourceArn")
    if (row := (yield from caller.find()).row) is None:
        raise ApiError(Kind.SNS_NO_RESOURCE, "Resource does not exist")
    return row


def _policy(caller: TopicCaller, request: parameters.Permission) -> Steps[tuple[TopicRow, str]]:
    name = caller.address(request.topic_arn)
    row, _ = yield from caller.read()
    if not SHORT_ID.fullmatch(label := request.label or ""):
        raise InvalidParameter.because(
            "Label", f"{shown(label)} is not 1 to 80 letters, digits, - and _"
        )
    default = topic_attributes.default_policy(name, caller.account)
    return row, row.attributes.get("Policy") or default
