"""Each action's parameters, as both protocols decode them. Only their types are checked here."""

from msgspec import Struct, field

from quorumq.node.keys.rights import Right


class _Parameters(Struct, rename="pascal", kw_only=True):
    pass


class OnQueue(_Parameters):
    queue_url: str | None = None


class CreateQueue(_Parameters):
    queue_name: str | None = None
    attributes: dict[str, str] | None = None
    tags: dict[str, str] | None = field(default=None, name="tags")


class GetQueueUrl(_Parameters):
    queue_name: str | None = None
    owner: str | None = field(default=None, name="QueueOwnerAWSAccountId")


class ListQueues(_Parameters):
    queue_name_prefix: str | None = None
    max_results: int | None = None
    next_token: str | None = None


class ListDeadLetterSourceQueues(OnQueue):
    max_results: int | None = None
    next_token: str | None = None


class GetQueueAttributes(OnQueue):
    attribute_names: list[str] | None = None


class SetQueueAttributes(OnQueue):
    attributes: dict[str, str] | None = None


class TagQueue(OnQueue):
    tags: dict[str, str] | None = None


class UntagQueue(OnQueue):
    tag_keys: list[str] | None = None


class AddPermission(OnQueue):
    label: str | None = None
    account_ids: list[str] | None = field(default=None, name="AWSAccountIds")
    actions: list[str] | None = None


class RemovePermission(OnQueue):
    label: str | None = None


class AttributeValue(_Parameters):
    data_type: str | None = None
    string_value: str | None = None
    binary_value: bytes | None = None
    string_list_values: list[str] | None = None
    binary_list_values: list[bytes] | None = None


class _MessageFields(_Parameters):
    message_body: str | None = None
    delay_seconds: int | None = None
    message_attributes: dict[str, AttributeValue] | None = None
    message_system_attributes: dict[str, AttributeValue] | None = None
    message_group_id: str | None = None
    message_deduplication_id: str | None = None


class SendMessage(_MessageFields):
    queue_url: str | None = None


class SendEntry(_MessageFields):
    id: str | None = None


class SendMessageBatch(OnQueue):
    entries: list[SendEntry] | None = None
    source_arn: str | None = field(default=None, name="QuorumQSourceArn")  # our own


class ReceiveMessage(OnQueue):
    max_number_of_messages: int | None = None
    visibility_timeout: int | None = None
    wait_time_seconds: int | None = None
    attribute_names: list[str] | None = None
    message_system_attribute_names: list[str] | None = None
    message_attribute_names: list[str] | None = None
    receive_request_attempt_id: str | None = None


class DeleteMessage(OnQueue):
    receipt_handle: str | None = None


class DeleteEntry(_Parameters):
    id: str | None = None
    receipt_handle: str | None = None


class DeleteMessageBatch(OnQueue):
    entries: list[DeleteEntry] | None = None


class ChangeMessageVisibility(DeleteMessage):
    visibility_timeout: int | None = None


class VisibilityEntry(DeleteEntry):
    visibility_timeout: int | None = None
    reason: str | None = field(default=None, name="QuorumQReason")  # our own


class ChangeMessageVisibilityBatch(OnQueue):
    entries: list[VisibilityEntry] | None = None


class StartMessageMoveTask(_Parameters):
    source_arn: str | None = None
    destination_arn: str | None = None
    max_number_of_messages_per_second: int | None = None


class ListMessageMoveTasks(_Parameters):
    source_arn: str | None = None
    max_results: int | None = None


class CancelMessageMoveTask(_Parameters):
    task_handle: str | None = None


class DescribeQueues(_Parameters):
    search: str | None = None
    queue_name: str | None = None
    sort: str | None = None
    offset: int | None = None
    max_results: int | None = None


class Place(_Parameters):
    position: str | None = None
    message_group_id: str | None = None


class PeekMessages(OnQueue):
    at: Place | None = None
    after: str | None = None
    max_results: int | None = None
    max_body_characters: int | None = None
    match: str | None = None
    message_ids: list[str] | None = None
    state: str | None = None
    source: str | None = None
    sent_after: int | None = None
    sent_before: int | None = None


class RemoveMessage(OnQueue):
    position: str | None = None
    message_group_id: str | None = None


class RemoveMessages(OnQueue):
    messages: list[Place] | None = None


class MoveMessages(RemoveMessages):
    destination: str | None = None


class PreviewQueue(_Parameters):
    queue_name: str | None = None
    attributes: dict[str, str] | None = None


class SaveQueue(PreviewQueue):
    is_new: bool | None = None
    tags: dict[str, str | None] | None = None
    creates_dead_letter_queue: bool | None = None


class Nothing(_Parameters):
    pass


class ChangeKey(_Parameters):
    key_id: str | None = None
    secret: str | None = None
    administrator: bool | None = None
    rights: dict[Right, list[str]] | None = None
    overlap_seconds: int | None = None
    only_old_secrets: bool | None = None


class ResumeKeys(_Parameters):
    key_ids: list[str] | None = None
