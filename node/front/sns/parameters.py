"""Each action's parameters. Only their types are checked here."""

from msgspec import field

from quorumq.node.front.base.parameters import AttributeValue, Parameters


class Tag(Parameters):
    key: str | None = None
    value: str | None = None


class CreateTopic(Parameters):
    name: str | None = None
    attributes: dict[str, str] | None = None
    tags: list[Tag] | None = None
    data_protection_policy: str | None = None


class OnTopic(Parameters):
    topic_arn: str | None = None


class Page(OnTopic):
    next_token: str | None = None


class SetTopicAttributes(OnTopic):
    attribute_name: str | None = None
    attribute_value: str | None = None


class Subscribe(OnTopic):
    protocol: str | None = None
    endpoint: str | None = None
    attributes: dict[str, str] | None = None


class OnSubscription(Parameters):
    subscription_arn: str | None = None


class SetSubscriptionAttributes(OnSubscription):
    attribute_name: str | None = None
    attribute_value: str | None = None


class Message(Parameters):
    message: str | None = None
    subject: str | None = None
    message_structure: str | None = None
    message_attributes: dict[str, AttributeValue] | None = None
    message_group_id: str | None = None
    message_deduplication_id: str | None = None
    trace_header: str | None = field(default=None, name="QuorumQTraceHeader")  # our own


class Publish(Message):
    topic_arn: str | None = None
    target_arn: str | None = None
    phone_number: str | None = None


class Entry(Message):
    id: str | None = None


class PublishBatch(OnTopic):
    entries: list[Entry] | None = field(default=None, name="PublishBatchRequestEntries")


class OnResource(Parameters):
    resource_arn: str | None = None
    tags: list[Tag] | None = None
    tag_keys: list[str] | None = None


class Permission(OnTopic):
    label: str | None = None
    account_ids: list[str] | None = field(default=None, name="AWSAccountId")
    actions: list[str] | None = field(default=None, name="ActionName")
