"""What a history says about one message, and how far its times can be trusted."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from quorumq.chaos.judge.history import Call, Fault, Item

LEASE_TOLERANCE_S = 0.25  # a new leader's clock is behind the old one's by a message's travel time


class Sighting(NamedTuple):
    call: Call
    item: Item


@dataclass
class Story:
    """Every call that did, or may have done, something to the messages with one token."""

    sends: list[Sighting] = field(default_factory=list)
    deliveries: list[Sighting] = field(default_factory=list)
    deletes: list[Sighting] = field(default_factory=list)
    changes: list[Sighting] = field(default_factory=list)

    @property
    def message_ids(self) -> set[str]:
        return {item.message_id for _, item in (*self.sends, *self.deliveries)} - {""}

    def of_message(self, message_id: str) -> "Story":
        lists = self.sends, self.deliveries, self.deletes, self.changes
        return Story(*([s for s in each if s.item.message_id == message_id] for each in lists))


class ClockJumps:
    """After an outage of all nodes, only the wall clock can tell how long it lasted. A wrong one
    then ends leases and deduplication early, which is a documented limit and not a violation."""

    def __init__(self, faults: list[Fault]) -> None:
        self._restarts = [fault for fault in faults if fault.restarts]
        self._wrong_clocks = [fault for fault in faults if fault.wrong_clock]

    def possible_between(self, began: float, ended: float) -> bool:
        return all(
            any(fault.began <= ended and began <= fault.ended for fault in faults)
            for faults in (self._restarts, self._wrong_clocks)
        )


def hidden_until(story: Story, receive: Call, delivery: Item, jumps: ClockJumps) -> float:
    """The earliest time at which this delivery's lease can have ended."""
    until = receive.began + receive.visibility_s
    for change, item in story.changes:
        in_time = change.outcome == "ok" and change.ended < until - LEASE_TOLERANCE_S
        if in_time and item.receive_count == delivery.receive_count:
            until = max(until, change.began + change.visibility_s)
    for change, _ in story.changes:  # on a standard queue, an old handle works too
        if change.outcome == "unknown" or change.ended > receive.began:
            until = min(until, change.began + change.visibility_s)
    return -math.inf if jumps.possible_between(receive.began, until) else until - LEASE_TOLERANCE_S
