"""Each action's parameters. Only their types are checked here."""

from msgspec import Struct, field

from quorumq.node.front.sqs.parameters import AttributeValue


class _Parameters(Struct, rename="pascal", kw_only=True):
    pass


class Tag(_Parameters):
    key: str | None = None
    value: str | None = None


class CreateTopic(_Parameters):
    name: str | None = None
    attributes: dict[str, str] | None = None
    tags: list[Tag] | None = None
    data_protection_policy: str | None = None


class OnTopic(_Parameters):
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


class DescribeTopic(OnTopic):
    offset: int | None = None


class SaveTopic(_Parameters):
    name: str | None = None
    is_new: bool | None = None
    attributes: dict[str, str] | None = None
    tags: dict[str, str | None] | None = None


class SaveSubscription(Subscribe):
    is_new: bool | None = None


class PreviewSubscription(Subscribe):
    queue_attributes: dict[str, str] | None = None  # that are to change along with it


class OnSubscription(_Parameters):
    subscription_arn: str | None = None


class SetSubscriptionAttributes(OnSubscription):
    attribute_name: str | None = None
    attribute_value: str | None = None


class Message(_Parameters):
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


class OnResource(_Parameters):
    resource_arn: str | None = None
    tags: list[Tag] | None = None
    tag_keys: list[str] | None = None


class Permission(OnTopic):
    label: str | None = None
    account_ids: list[str] | None = field(default=None, name="AWSAccountId")
    actions: list[str] | None = field(default=None, name="ActionName")
