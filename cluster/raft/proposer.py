"""Group commit: the leader gathers every waiting command into one entry."""

from collections import defaultdict
from itertools import islice

from quorumq.cluster.entries import BATCH_BYTES_FULL, COMMAND_BYTES_MAX, Proposal, Stamp
from quorumq.cluster.machine import Gate

_COMMAND_WEIGHT_BYTES = 500  # caps the count too, so that an entry is always quick to apply
_SMALL_BYTES = 512
_OVERTAKING_MAX = 200


class Proposer:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._term = 0
        self._waiting: dict[tuple[int, int], Proposal] = {}
        self._dropped: defaultdict[int, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._waiting)

    def serve(self, term: int) -> None:
        """Work for this term, or for 0 when not leading. Waiting commands end with their term."""
        if term != self._term:
            self._term = term
            self._waiting.clear()
            self._gate.clear()

    def accept(self, term: int, proposals: list[Proposal]) -> None:
        if term == self._term:
            for proposal in proposals:
                self._waiting[proposal.origin, proposal.ticket] = proposal

    def withdraw(self, origin: int, tickets: list[int]) -> None:
        for ticket in tickets:
            if self._waiting.pop((origin, ticket), None) or self._gate.withdraw(origin, ticket):
                self._dropped[origin].append(ticket)

    def forget(self, origin: int) -> None:
        self._waiting = {key: each for key, each in self._waiting.items() if key[0] != origin}
        self._gate.forget(origin)

    def compose(self, stamp: Stamp, is_ahead: bool = False) -> list[Proposal]:
        """The next entry's commands, if there are any."""
        while True:
            admitted = self._gate.admit(self._take_waiting(), stamp, is_ahead)
            if admitted or not self._waiting:
                break
        for proposal in self._gate.give_up(stamp.now_ms):
            self._dropped[proposal.origin].append(proposal.ticket)
        return admitted

    def next_release_ms(self) -> int | None:
        return self._gate.next_release_ms()

    def take_dropped(self) -> dict[int, list[int]]:
        """Tickets, by origin, that will never enter the log."""
        dropped, self._dropped = self._dropped, defaultdict(list)
        return dropped

    def _take_waiting(self) -> list[Proposal]:
        taken, size, waiting = [], 0, iter(self._waiting.values())
        for proposal in waiting:
            if size + len(proposal.command) > COMMAND_BYTES_MAX:
                break
            taken.append(proposal)
            size += len(proposal.command) + _COMMAND_WEIGHT_BYTES
            if size >= BATCH_BYTES_FULL:
                break
        # Small commands overtake, or a flood of large sends would keep out those that consume it.
        small = (each for each in waiting if len(each.command) <= _SMALL_BYTES)
        taken += islice(small, _OVERTAKING_MAX)
        for proposal in taken:
            del self._waiting[proposal.origin, proposal.ticket]
        return taken
