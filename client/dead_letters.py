"""The link from a queue or a subscription to its dead-letter queue. The nodes use this type too."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

LINK = "RedrivePolicy"  # the attribute that holds it, as JSON
ARN_MEMBER, COUNT_MEMBER = "deadLetterTargetArn", "maxReceiveCount"
MAX_RECEIVES_DEFAULT = 5


class DeadLetterLink(NamedTuple):
    arn: str
    max_receives: int | None = None  # a subscription's link needs none

    @classmethod
    def of(cls, attributes: Mapping[str, str]) -> Self | None:
        """For attributes that a server has already accepted."""
        if text := attributes.get(LINK):
            return cls.from_text(text)
        return None

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls.from_document(json.loads(text))

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(str(document.get(ARN_MEMBER, "")), document.get(COUNT_MEMBER))

    @property
    def queue(self) -> str:
        return self.arn.rpartition(":")[2]

    def as_document(self) -> dict[str, object]:
        if self.max_receives is None:
            return {ARN_MEMBER: self.arn}
        return {ARN_MEMBER: self.arn, COUNT_MEMBER: self.max_receives}

    def as_text(self) -> str:
        """A repeated CreateQueue is compared with this text, so its form must not change."""
        return json.dumps(self.as_document(), separators=(",", ":"))


def dead_letter_queue(attributes: Mapping[str, str]) -> str:
    """The name of the queue that these attributes link to, or an empty one."""
    link = DeadLetterLink.of(attributes)
    return link.queue if link else ""
