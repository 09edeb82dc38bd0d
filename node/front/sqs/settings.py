"""What a front knows of its node's settings."""

from msgspec import Struct

from quorumq.node.front.access.reach import Reach
from quorumq.node.front.sqs.names import Account


class FrontSettings(Struct, frozen=True):
    account: Account
    public_url: str | None
    reach: Reach
