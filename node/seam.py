"""What the front needs from the rest of the node."""

from typing import Protocol

from msgspec import Struct

from quorumq.node.queues.commands import Call, Receipt
from quorumq.node.queues.replies import Again, Done, Refused, Results
from quorumq.node.queues.rows import Message
from quorumq.node.queues.state import QueueState
from quorumq.node.sealing.keyring import Keyring

HOLD_S = 10.0  # SDKs spend their retries in a fraction of a second, so wait out an election here


class Unavailable(Exception):
    """There was no answer in time. The call may or may not have been applied."""


class UpgradeUnfinished(Exception):
    """The call was held back, because a member's release could not apply it."""


class Delivery(Struct, gc=False):
    message: Message
    group: str
    payload: bytes  # empty if it is yet to be read

    def receipt(self, queue_id: int) -> Receipt:
        message = self.message
        return Receipt(queue_id, message.key, message.receive_count, message.received_ms)


class Delivered(Struct):
    queue_id: int
    deliveries: list[Delivery]
    wait_ms: int

    @property
    def lacks_payloads(self) -> bool:
        """Only a small answer comes with them."""
        return bool(self.deliveries) and not self.deliveries[0].payload


Answer = Refused | Done | Results | Delivered | Again


class Backend(Protocol):
    @property
    def state(self) -> QueueState:
        """This node's copy. It includes every call that this node has answered."""

    @property
    def ready(self) -> bool: ...

    @property
    def is_suspect(self) -> bool:
        """May `state` be wrong, rather than only old?"""

    def small_payloads(self, keys: list[int]) -> list[bytes] | None:
        """Of messages that are in `state` now, unless they are large. May raise `Unavailable`."""

    async def with_payloads(self, queue_name: str, deliveries: list[Delivery]) -> list[Delivery]:
        """Leaves out the messages that are gone by now. May raise `Unavailable`."""

    def take_back(self, queue_name: str, delivered: Delivered) -> None:
        """Undo a receive whose messages have not reached the client."""

    async def keyring(self) -> Keyring: ...

    async def call(self, call: Call, timeout_s: float = HOLD_S) -> Answer | None:
        """None means that a long poll's time ran out. May raise either exception above."""
