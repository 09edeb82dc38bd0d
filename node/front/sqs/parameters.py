"""Each action's parameters, as both protocols decode them. Only their types are checked here."""

from msgspec import field

from quorumq.node.front.base.parameters import AttributeValue, Parameters


class OnQueue(Parameters):
    queue_url: str | None = None


class CreateQueue(Parameters):
    queue_name: str | None = None
    attributes: dict[str, str] | None = None
    tags: dict[str, str] | None = field(default=None, name="tags")


class GetQueueUrl(Parameters):
    queue_name: str | None = None
    owner: str | None = field(default=None, name="QueueOwnerAWSAccountId")


class ListQueues(Parameters):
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


class _MessageFields(Parameters):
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
    explains: bool | None = field(default=None, name="QuorumQExplain")  # our own


class DeleteMessage(OnQueue):
    receipt_handle: str | None = None


class DeleteEntry(Parameters):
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


class StartMessageMoveTask(Parameters):
    source_arn: str | None = None
    destination_arn: str | None = None
    max_number_of_messages_per_second: int | None = None


class ListMessageMoveTasks(Parameters):
    source_arn: str | None = None
    max_results: int | None = None


class CancelMessageMoveTask(Parameters):
    task_handle: str | None = None
