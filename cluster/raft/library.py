"""Steers pysyncobj. Only the engine uses this module, and only it has the library's private names.

The library holds elections, sends a leader's entries and counts the commit. It has no switches for
its other parts, so they are overridden, or it is shown messages that never reach them.
Numbers in brackets name scenarios in tests/cluster/raft/test_engine_faults.py.
"""

# ruff: noqa: N802, N803

from collections.abc import Callable
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from pysyncobj import SyncObj, SyncObjConf, syncobj
from pysyncobj.journal import Journal
from pysyncobj.transport import Transport

from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import ENTRY_BYTES_MAX, opening_entry
from quorumq.cluster.machine import World
from quorumq.cluster.peers.messages import Body

HEARTBEAT_S = 0.1
ELECTION_MIN_S = 0.7
ELECTION_MAX_S = 1.1
STEP_DOWN_S = 1.5  # a leader that has not heard from a majority for this long gives up [9b]
APPEND_BYTES_FULL = 1 << 20
ROLES = ("follower", "candidate", "leader")  # by the library's number for each
LEADER = ROLES.index("leader")

_Entry = tuple[bytes, int, int]  # data, index and term, as the library takes and sends them


class _NodeId(int):
    """The library reads `id` from the node that it votes for. Elsewhere a plain int will do."""

    id = property(int)


class _Journal(Journal):  # type: ignore[misc]
    """Our log as the library sees it [1, 2]. It asks here only for the first and last entry."""

    def __init__(self, log: Log, committed: int, world: World) -> None:
        self._log, self._committed, self._random = log, committed, world.random

    def __len__(self) -> int:
        return self._log.last - self._log.first + 1

    def __getitem__(self, position: int) -> _Entry:
        index = self._log.last if position == -1 else self._log.first + position
        return b"", index, self._log.term_at(index)

    def add(self, command: bytes, idx: int, term: int) -> None:
        """The library adds nothing but the no-op that opens its term."""
        self._log.append(idx, term, opening_entry(self._random.randbytes(8)))

    def getCurrentTerm(self) -> int:
        return self._log.term

    def getVotedForNodeId(self) -> int | None:
        return self._log.voted_for

    def setCurrentTerm(self, term: int, votedForNodeId: int | None) -> None:
        self._log.vote(term, votedForNodeId)

    def getRaftCommitIndex(self) -> int:
        return self._committed

    def setRaftCommitIndex(self, raftCommitIndex: int) -> None:
        """The log does not store the commit index, since the leader sends it again."""


def _private(name: str) -> Any:
    """One of the library's private fields, which can be read without a call in Python."""
    name = f"_SyncObj__{name}"
    return property(attrgetter(name), lambda library, value: setattr(library, name, value))


def _ignore(_: object) -> None:
    pass


class Library(SyncObj):  # type: ignore[misc]
    term: int = _private("raftCurrentTerm")
    committed: int = _private("raftCommitIndex")
    role: int = _private("raftState")
    leader: int | None = _private("raftLeader")
    election_at: float = _private("raftElectionDeadline")
    is_asked_to_stand: bool = _private("transferInProgress")  # by a leader that hands over
    # On the leader, by follower: what to send next, what it has on disk, and its last answer.
    next_index: dict[int, int] = _private("raftNextIndex")
    match_index: dict[int, int] = _private("raftMatchIndex")
    answered_at: dict[int, float] = _private("lastResponseTime")
    deliver: Callable[[int, Body], None] = _private("onMessageReceived")

    def __init__(
        self,
        node_id: int,
        log: Log,
        committed: int,
        world: World,
        send: Callable[[int, Body], None],
        may_stand: Callable[[], bool],
        append_to_all: Callable[[], None],
    ) -> None:
        self._log, self._world, self._send = log, world, send
        # Once its election timer is up, the library asks on each tick whether it is connected to
        # anyone, and only then raises its term and stands. Answering with the result of a
        # pre-vote gives it that step, which it lacks [9a].
        self._SyncObj__connectedToAnyone = may_stand
        # Its own calls for a round of appends go to the engine, which picks who is sent one.
        self._SyncObj__sendAppendEntries = append_to_all
        conf = SyncObjConf(
            autoTick=False,
            appendEntriesPeriod=HEARTBEAT_S,
            raftMinTimeout=ELECTION_MIN_S,
            raftMaxTimeout=ELECTION_MAX_S,
            leaderFallbackTimeout=STEP_DOWN_S,
            appendEntriesBatchSizeBytes=ENTRY_BYTES_MAX,
        )
        transport = Transport(None, None, [])  # the default one unpickles what it receives [12]
        transport.send = self._send_and_pretend_to_disconnect
        # The library offers no other way in for a clock or a journal.
        syncobj.monotonicTime = world.monotonic
        syncobj.createJournal = lambda _: _Journal(log, committed, world)
        super().__init__(node_id, [], conf, None, _NodeId, transport)
        self._poller = SimpleNamespace(poll=_ignore)
        # To a follower that is behind the log, it now sends an append with `serialized` empty.
        # The follower then fetches a snapshot by itself, outside the library [6, 10b, 17].
        self._SyncObj__serializer = SimpleNamespace(
            getTransmissionData=_ignore, cancelTransmisstion=_ignore
        )

    def tick_if_due(self) -> None:
        now, self._committed_before = self._world.monotonic(), self.committed
        if self.role == LEADER:
            is_due = self.committed < self._log.durable or now > self._SyncObj__newAppendEntriesTime
        else:
            is_due = now > self.election_at
        if is_due:
            self.doTick()

    def adopt_term(self, peer: int, term: int) -> None:
        """The library takes a newer term only from a request for a vote, or from an append. So we
        forge a request with an impossibly old log: it adopts the term, follows, and refuses."""
        forged = {"type": "request_vote", "term": term, "last_log_term": -1, "last_log_index": -1}
        self.deliver(peer, forged)
        self.is_asked_to_stand = False

    def hear_leader(self, leader: int, term: int) -> None:
        """The library would cut and commit the log wrongly [4, 6], so for each append it is shown
        a bare heartbeat. From that it only notes the leader and restarts its election timer."""
        self.deliver(leader, {"type": "append_entries", "term": term, "commit_index": 0})

    def vote_unless_voted(self, candidate: int, request: Body) -> None:
        """The engine has accepted the candidate's log, which may rightly be shorter than ours. The
        library would refuse such a log, so it is shown one that ends where ours does."""
        term, index = self._log.term_at(self._log.last), self._log.last
        self.deliver(_NodeId(candidate), request | {"last_log_term": term, "last_log_index": index})

    def set_peers(self, voters: set[int], learners: set[int]) -> None:
        """A learner gets the log but has no vote. The library calls that a read-only node."""
        self._SyncObj__otherNodes, self._SyncObj__readonlyNodes = voters, learners
        peers, now = voters | learners, self._world.monotonic()
        self.next_index = {peer: self.next_index.get(peer, self._log.last + 1) for peer in peers}
        self.match_index = {peer: self.match_index.get(peer, 0) for peer in peers}
        self.answered_at = {peer: self.answered_at.get(peer, now) for peer in peers}

    def append_to(self, peers: set[int]) -> None:
        """The library sends appends to whichever peers it believes are connected."""
        self._SyncObj__connectedNodes = peers
        if peers:
            super()._SyncObj__sendAppendEntries()

    def _send_and_pretend_to_disconnect(self, peer: int, body: Body) -> None:
        """The library goes on sending until a follower has its whole backlog, or disconnects.
        Pretending that it has disconnected holds the library to one append in each round."""
        self._send(peer, body)
        self._SyncObj__connectedNodes.discard(peer)

    def _SyncObj__getEntries(
        self, first: int, count: int | None = None, bytes_max: int | None = None
    ) -> list[_Entry]:
        if count == 1:  # it only wants the term
            return [(b"", first, self._log.term_at(first))]
        entries, size = [], 0
        for index in range(first, self._log.last + 1):
            entries.append((data := self._log.read(index), index, self._log.term_at(index)))
            size += len(data) + 100  # many tiny entries also take time to handle
            if size >= APPEND_BYTES_FULL:
                break
        return entries

    def _SyncObj__generateRaftTimeout(self) -> float:
        return self._world.random.uniform(ELECTION_MIN_S, ELECTION_MAX_S)

    def _SyncObj__applyLogEntries(self) -> None:
        """The replica applies what is committed, in bounded steps and with no pickle [12, 15].

        The library calls this when it has counted the commit, and before it tells anyone. It has
        counted the leader's own copy of every entry, so take back what is not on disk here yet.
        An entry of an earlier term is committed only by way of one of this term.
        """
        log, before = self._log, self._committed_before
        if self.committed > max(log.durable, before):
            is_safe = log.durable > before and log.term_at(log.durable) == self.term
            self.committed = log.durable if is_safe else before

    def _SyncObj__tryLogCompaction(self) -> None:
        """The replica trims the log, after its own checkpoints."""
