"""All that refuses a call for lack of room before it reaches the log, and the reason it gives.

The node that was asked checks the disks. Memory and a queue's own limits change with every entry,
so the leader's gate checks those: all calls pass it in order, and a crowd cannot slip past. The
gate gives no reason, so the node that was asked then finds it in its own copy.
"""

from collections.abc import Callable, Mapping
from typing import Protocol

from quorumq.cluster.space import Margin
from quorumq.node.core import crowding, memory
from quorumq.node.queues.commands import Call, Publish, Send
from quorumq.node.queues.handlers import retries, sending
from quorumq.node.queues.replies import Refused
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.seam import Failed

_STORING = (Send, Publish)

GateCheck = Callable[[Call], Failed | Refused | None]


class MembersRoom(Protocol):
    """As `cluster/health.py` knows it."""

    short_of_space: list[str]
    disk_margin: Margin | None
    state_bytes_max: dict[str, int]


class _Unlimited:
    def __init__(self) -> None:
        self.short_of_space: list[str] = []
        self.disk_margin: Margin | None = None
        self.state_bytes_max: dict[str, int] = {}


class Room:
    def __init__(
        self,
        current_state: Callable[[], QueueState],
        members: Callable[[], MembersRoom] = _Unlimited,
    ) -> None:
        self._current_state, self._members = current_state, members
        self.memory = memory.MemoryReserve(current_state, self._allowances)
        self._of_disk = crowding.Crowding(
            crowding.DISK, lambda: members().disk_margin, current_state
        )
        self._of_memory = crowding.Crowding(crowding.MEMORY, self.memory.margin, current_state)
        self.crowdings = self._of_disk, self._of_memory

    def refusal_at_the_door(self, call: Call) -> Failed | None:
        members = self._members()
        is_tight = members.short_of_space or members.disk_margin
        if not (is_tight and isinstance(call.command, _STORING)):
            return None
        if short := members.short_of_space:
            return Failed(
                f"The disk of {' and '.join(short)} is nearly full. Sends resume once messages "
                "are consumed or space is freed"
            )
        if members.disk_margin:
            return self._if_crowded(self._of_disk, members.disk_margin, call)
        return None

    def check_at_the_gate(self) -> GateCheck:
        """It holds until the next entry is applied."""
        state, margin = self._current_state(), self.memory.margin()
        short = self.memory.short_members() if margin else []

        def refusal_of(call: Call) -> Failed | Refused | None:
            command = call.command
            if short and memory.adds_to(state, command):
                return Failed(memory.refusal(short))
            if margin and (failure := self._if_crowded(self._of_memory, margin, call)):
                return failure
            queue = state.queues.get(command.queue)
            if queue and queue.has_limits and isinstance(command, Send):
                refusal = sending.refusal_if_full(state, queue, command.messages)
                return refusal if refusal and not retries.earlier_answer(state, call) else None
            return None

        return refusal_of

    def crowded_out(self) -> set[str]:
        return {subject for each in self.crowdings for subject in each.refused_subjects()}

    def _allowances(self) -> Mapping[str, int]:
        return self._members().state_bytes_max

    def _if_crowded(self, by: crowding.Crowding, margin: Margin, call: Call) -> Failed | None:
        """The retry of a send that was stored must be told so."""
        reason = by.refusal(margin, call.command)
        if reason and not retries.earlier_answer(self._current_state(), call):
            return Failed(reason)
        return None
