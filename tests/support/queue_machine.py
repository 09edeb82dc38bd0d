"""The queue state machine alone, on a clock that the test moves."""

import hashlib

from quorumq.cluster.entries import Stamp
from quorumq.node.queues import commands as c
from quorumq.node.queues.machine import VERSION, apply
from quorumq.node.queues.replies import Again, Done, Received
from quorumq.node.queues.state.queue_state import QueueState
from support.protocols import redrive_to

WALL_MS = 1_800_000_000_000


def new_message(body=b"b", group="", delay_s=None, deduplication=None):
    key = hashlib.blake2s(deduplication or body, digest_size=16).digest()
    return c.NewMessage(body, len(body), delay_s, group, key)


def receipts_in(reply):
    return [
        c.Receipt(reply.queue_id, each.key, each.receive_count, each.received_ms)
        for each in reply.messages
    ]


class ClockedQueues:
    """Each command is an entry of its own."""

    def __init__(self):
        self.state, self.version = QueueState(), VERSION
        self.now_ms = self.uptime_ms = 1_000_000

    @property
    def stamp(self):
        return Stamp(self.now_ms, self.uptime_ms, WALL_MS + self.now_ms)

    def advance(self, seconds=0, ms=0, outage=False):
        self.now_ms += seconds * 1000 + ms
        self.uptime_ms += 0 if outage else seconds * 1000 + ms

    def apply(self, command, *identity):
        self.state.begin(self.stamp, self.version)
        return apply(self.state, c.Call(command, *identity))

    def run(self, command, *identity):
        """Ask again while bulk work is unfinished, as the front does."""
        while isinstance(reply := self.apply(command, *identity), Again):
            pass
        return reply

    def create(self, name, **attributes):
        given = {key: str(value) for key, value in attributes.items()}
        assert self.run(c.CreateQueue(name, given, {})) == Done()
        return name

    def set(self, name, **attributes):
        given = {key: str(value) for key, value in attributes.items()}
        assert self.run(c.SetAttributes(name, given)) == Done()

    def send(self, name, *fields, **named):
        """Return the message's number."""
        return self.run(c.Send(name, [new_message(*fields, **named)])).items[0]

    def receive(self, name, count=10, visibility_s=None, attempt_id=""):
        """Return receipts."""
        reply = self.run(c.Receive(name, count, visibility_s, 0, attempt_id))
        assert isinstance(reply, Received)
        return receipts_in(reply)

    def delete(self, name, receipt):
        """Return 0 or the refusal."""
        return self.run(c.Delete(name, [receipt])).items[0]

    def hide(self, name, receipt, seconds):
        """Return 0 or the refusal."""
        return self.run(c.ChangeVisibility(name, [(receipt, seconds)])).items[0]

    def counts(self, name):
        """Visible, in flight and delayed."""
        assert self.run(c.Refresh(name)) == Done()
        backlog = self.state.queues[name].backlog
        return backlog.available, backlog.in_flight, backlog.delayed

    def start_move(self, messages, rate):
        """From a new queue "d" to a new queue "q"."""
        self.create("q", RedrivePolicy=redrive_to(self.create("d")))
        self.run(c.Send("d", [new_message()] * messages))
        self.run(c.StartMove("d", "q", rate, None))
