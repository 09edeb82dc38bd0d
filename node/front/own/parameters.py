"""The parameters of our own actions. Only their types are checked here."""

from quorumq.node.front.base.parameters import Parameters
from quorumq.node.front.sns.parameters import OnTopic, Subscribe
from quorumq.node.front.sqs.parameters import OnQueue
from quorumq.node.keys.rights import Right


class DescribeQueues(Parameters):
    search: str | None = None
    queue_name: str | None = None
    sort: str | None = None
    offset: int | None = None
    max_results: int | None = None


class PickedMessage(Parameters):
    position: str | None = None
    message_group_id: str | None = None


class PeekMessages(OnQueue):
    at: PickedMessage | None = None
    after: str | None = None
    max_results: int | None = None
    max_body_characters: int | None = None
    match: str | None = None
    message_ids: list[str] | None = None
    state: str | None = None
    source: str | None = None
    sent_after: int | None = None
    sent_before: int | None = None


class RemoveMessages(OnQueue):
    messages: list[PickedMessage] | None = None


class MoveMessages(RemoveMessages):
    destination: str | None = None


class PauseQueue(OnQueue):
    seconds: int | None = None


class PreviewQueue(Parameters):
    queue_name: str | None = None
    attributes: dict[str, str] | None = None


class SaveQueue(PreviewQueue):
    is_new: bool | None = None
    tags: dict[str, str | None] | None = None
    creates_dead_letter_queue: bool | None = None


class ChangeKey(Parameters):
    key_id: str | None = None
    secret: str | None = None
    administrator: bool | None = None
    rights: dict[Right, list[str]] | None = None
    overlap_seconds: int | None = None
    only_old_secrets: bool | None = None


class ResumeKeys(Parameters):
    key_ids: list[str] | None = None


class DescribeTopic(OnTopic):
    offset: int | None = None


class SaveTopic(Parameters):
    name: str | None = None
    is_new: bool | None = None
    attributes: dict[str, str] | None = None
    tags: dict[str, str | None] | None = None


class SaveSubscription(Subscribe):
    is_new: bool | None = None


class PreviewSubscription(Subscribe):
    queue_attributes: dict[str, str] | None = None  # that are to change along with it
