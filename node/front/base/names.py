"""Queue names, and the URLs and ARNs that stand for them."""

import re
from dataclasses import dataclass

from quorumq.node.front.errors import ApiError, Kind, from_refusal, invalid, shown
from quorumq.node.queues.replies import NO_QUEUE

QUEUE_NAME = re.compile(r"[A-Za-z0-9_-]{1,80}|[A-Za-z0-9_-]{1,75}\.fifo")
QUEUE_NAME_RULE = (
    "Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length"
)
SHORT_ID = re.compile(r"[A-Za-z0-9_-]{1,80}")  # of a batch entry, or a permission's label
_ORIGIN = re.compile(r"[a-z]+://[^/]*+")
# Emulators put "queue" in place of the account, or that and a region before it.
_QUEUE_PATH = re.compile(r"(?:/?(?:queue|(?:queue/[a-z0-9-]++/)?([^/]++))/)?([^/]++)/?")
_ARN = re.compile(r"arn:[a-z-]{1,20}:sqs:[a-z0-9-]{1,40}:[0-9]{12}:(?P<name>.*)")


def name_part(text: str | None) -> str:
    """Text to search names for. What no name could contain is made short and encodable."""
    return (text or "")[:81].encode("ascii", "replace").decode()


@dataclass(frozen=True)
class Account:
    id: str
    region: str

    def arn(self, queue_name: str) -> str:
        return f"arn:aws:sqs:{self.region}:{self.id}:{queue_name}"

    def topic_arn(self, topic: str) -> str:
        return f"arn:aws:sns:{self.region}:{self.id}:{topic}"

    def queue_at(self, url: str, path_prefix: str = "") -> str:
        """Scheme and host do not count, so a URL from one node works on all. Nor need it be one."""
        path = url[origin.end() :] if (origin := _ORIGIN.match(url)) else url
        if path_prefix and path.startswith(f"{path_prefix}/"):
            path = path.removeprefix(path_prefix)
        if not (match := _QUEUE_PATH.fullmatch(path)):
            message = f"The address {shown(url)} is not valid for this endpoint."
            raise ApiError(Kind.INVALID_ADDRESS, message)
        return self.queue_named(match[2], owner=match[1])

    def queue_named(self, name: str, owner: str | None) -> str:
        if not QUEUE_NAME.fullmatch(name):
            raise from_refusal(NO_QUEUE)
        if owner and owner != self.id:
            raise ApiError(
                Kind.NO_QUEUE,
                f"That queue is of another account, {shown(owner)}, and this cluster is account "
                f"{self.id}. {NO_QUEUE.message}",
            )
        return name

    def queue_in_arn(self, parameter: str, arn: str) -> str | None:
        """None if the ARN is of another account. Like a signature, it may name any region."""
        if reason := self.why_no_queue_arn(arn):
            raise invalid(parameter, arn, reason)
        *_, owner, name = arn.split(":")
        return name if owner == self.id else None

    def why_no_queue_arn(self, arn: str) -> str | None:
        if not (match := _ARN.fullmatch(arn)):
            return f"Must be a queue's ARN, such as {self.arn('jobs')}"
        if not QUEUE_NAME.fullmatch(match["name"]):
            return f"{shown(match['name'])} is not a queue's name. {QUEUE_NAME_RULE}"
        return None

    def not_ours(self, arn: str) -> str:
        """For an ARN in which `queue_in_arn` found no queue."""
        *_, owner, name = arn.split(":")
        return (
            f"It is of another account, {owner}. This cluster is account {self.id}, where the "
            f"ARN would be {self.arn(name)}"
        )
