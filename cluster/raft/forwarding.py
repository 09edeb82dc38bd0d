"""Gets each command from the node that was asked into the log, at most once.

A node learns a command's result by applying it, like every other entry. Commands travel on a
route: a leader, its term and one connection to it. A leader takes only commands for its own
term, and forgets a node's waiting commands when the connection closes. So when the route
changes, the node first sends an empty command, a fence. Whatever it has not seen applied by the
time the fence is applied can never be, and is sent again.
"""

from collections.abc import Callable
from enum import Enum, auto
from random import Random

from msgspec import Struct

from quorumq.cluster.entries import BATCH_BYTES_FULL, COMMAND_BYTES_MAX, Proposal

FENCE = b""


class NoResult(Enum):
    NOT_APPLIED = auto()
    UNKNOWN = auto()


class Route(Struct):
    leader: int
    term: int
    connection: int  # the number of our link to it


class Request(Struct, eq=False):
    command: bytes
    on_result: Callable[[object], None]  # gets the machine's result or a NoResult, at most once
    ticket: int = 0
    abandoned: bool = False


class Forwarder:
    def __init__(self, node_id: int, random: Random) -> None:
        self.node_id = node_id
        self._ticket = random.getrandbits(62)  # the log still holds tickets of earlier runs
        self._route: Route | None = None
        self._held: dict[Request, None] = {}
        self._sent: dict[int, Request] = {}
        self._withdrawn: list[int] = []

    @property
    def has_work(self) -> bool:
        return bool(self._held)

    def is_settled(self, route: Route) -> bool:
        return route == self._route and not self._held and not self._withdrawn

    def submit(self, command: bytes, on_result: Callable[[object], None]) -> Request:
        assert 0 < len(command) <= COMMAND_BYTES_MAX
        request = Request(command, on_result)
        self._held[request] = None
        return request

    def abandon(self, request: Request) -> None:
        """Try to keep the command out of the log. If it is too late, the result still comes."""
        request.abandoned = True
        self._held.pop(request, None)
        if request.ticket in self._sent:
            self._withdrawn.append(request.ticket)

    def take_proposals(self, route: Route) -> list[Proposal]:
        proposals = []
        if route != self._route and self._sent:
            proposals.append(self._send(Request(FENCE, lambda _: None, abandoned=True)))
        self._route = route
        size = 0
        for request in list(self._held):
            if size >= BATCH_BYTES_FULL:
                break
            size += len(request.command)
            del self._held[request]
            proposals.append(self._send(request))
        return proposals

    def take_withdrawn(self) -> list[int]:
        withdrawn, self._withdrawn = self._withdrawn, []
        return withdrawn

    def claim(self, ticket: int) -> Request | None:
        """Find the request behind one of this node's commands, which is about to be applied."""
        request = self._sent.pop(ticket, None)
        if request and request.command == FENCE:
            lost = [self._sent.pop(earlier) for earlier in list(self._sent) if earlier < ticket]
            self._held = dict.fromkeys(each for each in lost if not each.abandoned) | self._held
        return request

    def dropped(self, tickets: list[int]) -> None:
        for ticket in tickets:
            if request := self._sent.pop(ticket, None):
                request.on_result(NoResult.NOT_APPLIED)

    def skipped_entries(self) -> None:
        """A snapshot replaced entries that we never saw, and any sent command may be in them."""
        sent, self._sent = self._sent, {}
        self._withdrawn += sent
        for request in sent.values():
            request.on_result(NoResult.UNKNOWN)

    def close(self) -> None:
        self.skipped_entries()
        while self._held:
            self._held.popitem()[0].on_result(NoResult.UNKNOWN)

    def _send(self, request: Request) -> Proposal:
        self._ticket += 1
        request.ticket = self._ticket
        self._sent[self._ticket] = request
        return Proposal(self.node_id, self._ticket, request.command)
