"""Queue names, and the URLs and ARNs that stand for them."""

import re
from dataclasses import dataclass

from quorumq.node.front.errors import ApiError, Kind, from_refusal, invalid, shown
from quorumq.node.queues.replies import NO_QUEUE

QUEUE_NAME = re.compile(r"[A-Za-z0-9_-]{1,80}|[A-Za-z0-9_-]{1,75}\.fifo")
SHORT_ID = re.compile(r"[A-Za-z0-9_-]{1,80}")  # of a batch entry, or a permission's label
_QUEUE_URL = re.compile(r"(?:(?:[a-z]+://[^/]*+)?/?([^/]++)/)?([^/]++)/?")
_ARN = re.compile(r"arn:[a-z-]{1,20}:sqs:([a-z0-9-]{1,40}):([0-9]{12}):(.{1,80})")


def name_part(text: str | None) -> str:
    """Text to search names for. What no name could contain is made short and encodable."""
    return (text or "")[:81].encode("ascii", "replace").decode()


@dataclass(frozen=True)
class Account:
    id: str
    region: str

    def arn(self, queue_name: str) -> str:
        return f"arn:aws:sqs:{self.region}:{self.id}:{queue_name}"

    def queue_at(self, url: str) -> str:
        """Scheme and host do not count, so a URL from one node works on all. Nor need it be one."""
        if not (match := _QUEUE_URL.fullmatch(url)):
            message = f"The address {shown(url)} is not valid for this endpoint."
            raise ApiError(Kind.INVALID_ADDRESS, message)
        return self.queue_named(match[2], owner=match[1])

    def queue_named(self, name: str, owner: str | None) -> str:
        if (owner and owner != self.id) or not QUEUE_NAME.fullmatch(name):
            raise from_refusal(NO_QUEUE)
        return name

    def queue_in_arn(self, parameter: str, arn: str) -> str | None:
        """None if the ARN is of another account. Like a signature, it may name any region."""
        match = _ARN.fullmatch(arn)
        if not match or not QUEUE_NAME.fullmatch(match[3]):
            raise invalid(parameter, arn, "Must be a queue's ARN, such as " + self.arn("jobs"))
        return match[3] if match[2] == self.id else None
