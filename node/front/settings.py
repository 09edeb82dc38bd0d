"""What a front knows of its node's settings."""

import sys

from msgspec import Struct

from quorumq.node.front.access.addressing import Addressing
from quorumq.node.front.base.names import Account


class FrontSettings(Struct, frozen=True):
    account: Account
    public_url: str | None
    addressing: Addressing
    # Of the node's memory, request bodies, large answers and caches may each take this.
    buffer_bytes: int = sys.maxsize
    connection_bytes: int = sys.maxsize
