"""pysyncobj as a Raft engine, guarded. Every private name of the library is in this module.

The library elects, replicates and counts the commit. As shipped it can lose acknowledged writes,
so the rest is ours: the log, the follower's handling of it, pre-vote, membership, snapshots and
the transport. Numbers in brackets name scenarios in tests/cluster/raft/test_engine_faults.py.

The engine does no I/O beyond its log. The leader's `appends` may leave at once. All else that it
has to say must stay in `outbox` until the log is synced [1].
"""

from collections.abc import Callable
from itertools import pairwise
from random import Random
from typing import Any

from pysyncobj import SyncObj, SyncObjConf, syncobj
from pysyncobj.journal import Journal
from pysyncobj.transport import Transport

from quorumq.cluster.disk.log import Log, mark_of
from quorumq.cluster.entries import (
    ENTRY_BYTES_MAX,
    UNKNOWN_MARK,
    Members,
    Position,
    encode_entry,
    members_in,
    opening_entry,
    voters_in,
)
from quorumq.cluster.machine import World
from quorumq.cluster.raft.forks import ForkWatch
from quorumq.cluster.raft.history import History

HEARTBEAT_S = 0.1
ELECTION_MIN_S = 0.7
ELECTION_MAX_S = 1.1
STEP_DOWN_S = 1.5  # a leader that has not heard from a majority for this long gives up [9b]
STAGGER_S = 0.04  # between the nodes that stand when the leader's link closes
PRE_VOTE_RETRY_S = 0.1
APPEND_BYTES_FULL = 1 << 20
NEAR_ENTRIES = 200  # a follower that is no further behind would not hold up a commit for long
NEVER = float("-inf")
_LEADER = syncobj._RAFT_STATE.LEADER

Body = dict[str, Any]
LibraryEntry = tuple[bytes, int, int]  # data, index, term


class Node(int):
    """The library's own hashes and compares in Python, dozens of times for each entry."""

    @property
    def id(self) -> int:
        return int(self)


class _Journal(Journal):  # type: ignore[misc]
    """Our log as the library sees it [1, 2]. It asks here only for the first and last entry."""

    def __init__(self, log: Log, committed: int, random: Random) -> None:
        self._log, self._committed, self._random = log, committed, random

    def __len__(self) -> int:
        return self._log.last - self._log.first + 1

    def __getitem__(self, position: int) -> LibraryEntry:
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
        """Not stored: the leader sends it again."""


class _Transport(Transport):  # type: ignore[misc]
    """Stands in for the library's own, which unpickles whatever it receives [12]."""

    def __init__(self, send: Callable[[Node, Body], None]) -> None:
        super().__init__(None, None, [])
        self.send = send


class _NoSnapshots:
    """With no data to send, the library sends a bare heartbeat. The follower then fetches a
    snapshot by itself and takes it whole, outside the library [6, 10b, 17]."""

    def getTransmissionData(self, node: Node) -> None:
        pass

    def cancelTransmisstion(self, node: Node) -> None:
        pass


class _NoPoller:
    def poll(self, timeout: float) -> None:
        """The sockets are ours."""


class Engine(SyncObj):  # type: ignore[misc]
    def __init__(
        self, node_id: int, log: Log, checkpoint: Position, committed: int, world: World
    ) -> None:
        self.id = node_id
        self.outbox: list[tuple[int, Body]] = []
        self.appends: list[tuple[int, Body]] = []
        self.follows_log = False  # as a follower, our log joins up with the leader's
        self.in_step = False  # and we are whole, and hold all that the leader says is committed
        self.leader_committed = 0
        self.needs_snapshot = False
        self.is_installing = False  # a snapshot is about to replace the log, so take no entries
        self.is_cramped = False  # too little disk space to catch up through the log
        # While we lack payloads: the term and index up to which we had acknowledged the log.
        self.vouched_for: tuple[int, int] | None = None
        self.history = History(log, checkpoint)
        self.forks = ForkWatch(log, self.history, world.monotonic)
        self.retiring = False  # about to stop, so it must not lead
        self.members = checkpoint.members
        self.voters = voters_in(self.members)
        self._log, self._world = log, world
        self._linked: set[int] = set()
        self._member_changes: list[tuple[int, Members]] = []  # by index; the first is committed
        self._grants: set[int] = set()
        self._heard_leader_at = self._pre_voted_at = self._next_pre_vote_at = NEVER
        self._announced_last = self._announced_commit = 0
        self._awaited_by: dict[int, set[int]] = {}  # by index; only the last entry is kept
        self._follower_lags = False
        self._acked = (0, 0, 0)
        self._leader_can_commit = False
        self._reached: dict[int, int] = {}  # by follower: where its log ends, counted or not
        self._uncounted: set[int] = set()  # followers whose last answer vouched for nothing

        if self.lacks(checkpoint):  # an install was interrupted [3]
            log.restart(checkpoint.index, checkpoint.term, checkpoint.mark)
        conf = SyncObjConf(
            autoTick=False,
            appendEntriesPeriod=HEARTBEAT_S,
            raftMinTimeout=ELECTION_MIN_S,
            raftMaxTimeout=ELECTION_MAX_S,
            leaderFallbackTimeout=STEP_DOWN_S,
            appendEntriesBatchSizeBytes=ENTRY_BYTES_MAX,
        )
        # The library offers no other way in for a clock or a journal.
        syncobj.monotonicTime = world.monotonic
        syncobj.createJournal = lambda _: _Journal(log, committed, world.random)
        super().__init__(node_id, [], conf, None, Node, _Transport(self._library_sends))
        self._SyncObj__serializer, self._poller = _NoSnapshots(), _NoPoller()
        self._start_from(checkpoint)
        if self.voters == {node_id}:
            self._SyncObj__raftElectionDeadline = NEVER

    @property
    def term(self) -> int:
        return int(self._SyncObj__raftCurrentTerm)

    @property
    def committed(self) -> int:
        return int(self._SyncObj__raftCommitIndex)

    @property
    def leads(self) -> bool:
        return bool(self._SyncObj__raftState == _LEADER)

    @property
    def role(self) -> str:
        return ("follower", "candidate", "leader")[int(self._SyncObj__raftState)]

    @property
    def leader(self) -> int | None:
        """This node if it leads, or the leader that it has lately heard from."""
        if self.leads:
            return self.id
        node = self._SyncObj__raftLeader
        heard = self._world.monotonic() - self._heard_leader_at < ELECTION_MIN_S
        return int(node.id) if node is not None and heard else None

    @property
    def can_commit(self) -> bool:
        """Would a majority acknowledge a new entry? A follower has the leader's word for it."""
        if not self.leads:
            return self.leader is not None and self._leader_can_commit
        near = self.committed - NEAR_ENTRIES
        able = self.voters - self._uncounted
        able = {each for each in able if self.is_responsive(each) and self.matched(each) > near}
        return self.is_majority({self.id, *able})

    @property
    def is_disputed(self) -> bool:
        """Has a peer shown another history, with no majority yet on this node's side?"""
        return self.forks.disputed_term == self.term and not (self.leads or self.in_step)

    def is_majority(self, node_ids: set[int]) -> bool:
        return 2 * len(node_ids & self.voters) > len(self.voters)

    def is_responsive(self, peer: int) -> bool:
        """On the leader: has this peer answered lately?"""
        answered_at = self._SyncObj__lastResponseTime.get(Node(peer), NEVER)
        return peer in self._linked and self._world.monotonic() - answered_at < ELECTION_MIN_S

    def matched(self, peer: int) -> int:
        """On the leader: the last entry that this peer is known to have on disk."""
        return int(self._SyncObj__raftMatchIndex.get(Node(peer), 0))

    def reached(self, peer: int) -> int:
        """On the leader: the last entry that this peer is known to have, counted or not."""
        return self._reached.get(peer, 0)

    def last_term_and_index(self) -> tuple[int, int]:
        return self._log.term_at(self._log.last), self._log.last

    def link_opened(self, peer: int) -> None:
        self._linked.add(peer)
        self._load_members()

    def link_closed(self, peer: int) -> None:
        self._linked.discard(peer)
        self._load_members()
        if peer == self.leader:  # it has probably died, so do not wait for the timeout
            self._heard_leader_at = NEVER
            rank = sum(voter < self.id for voter in self.voters - {peer})
            self._SyncObj__raftElectionDeadline = self._world.monotonic() + rank * STAGGER_S

    def tick(self) -> None:
        """Stand for election, count the commit, step down or send heartbeats, as is due."""
        now = self._world.monotonic()
        if self.leads:
            is_due = self.committed < self._log.last or now > self._SyncObj__newAppendEntriesTime
        else:
            is_due = now > self._SyncObj__raftElectionDeadline
        if is_due:
            self.doTick()

    def append(self, entry: bytes, awaited_by: set[int] | None = None) -> None:
        """`awaited_by` are the only nodes that need to hear at once when it is committed."""
        assert self.leads
        assert len(entry) < ENTRY_BYTES_MAX, "the library would garble it in chunks [7]"
        self._append(self._log.last + 1, self.term, entry)
        self._awaited_by = {} if awaited_by is None else {self._log.last: awaited_by}

    def replicate(self) -> None:
        """Send new entries now, rather than with the next heartbeat."""
        if (self._follower_lags or self._announced_last != self._log.last) and self.leads:
            self._SyncObj__sendAppendEntries()

    def announce_commit(self) -> None:
        """Followers that do not await it hear with the next entry or heartbeat."""
        if self.leads and self._announced_commit != self.committed:
            self._send_appends(self._linked & self._awaited_by.get(self.committed, self._linked))

    def change_members(self, members: Members) -> bool:
        """Add or remove at most one other voter, unless a change or term is unsettled [8a]."""
        settled = self._log.holds(self.committed, self.term)
        settled &= self._member_changes[-1][0] <= self.committed
        changed = voters_in(members) ^ self.voters
        if not (self.leads and settled and len(changed) <= 1 and self.id not in changed):
            return False
        self.append(encode_entry(members))
        return True

    def hand_over(self, peer: int) -> None:
        """Tell a follower that has the whole log to stand at once."""
        self._send(peer, "timeout_now")

    def lacks(self, snapshot: Position) -> bool:
        return not self._log.holds(snapshot.index, snapshot.term, snapshot.mark)

    def installed(self, snapshot: Position) -> None:
        self._log.restart(snapshot.index, snapshot.term, snapshot.mark)
        self.history.start_from(snapshot)
        self._SyncObj__raftCommitIndex = snapshot.index
        self.needs_snapshot = self.is_installing = False
        self._start_from(snapshot)

    def receive(self, peer: int, body: Body) -> None:
        node, kind, term = Node(peer), body["type"], body["term"]
        library = self._SyncObj__onMessageReceived
        if term > self.term:  # a vote that it must refuse makes it adopt the term and yield
            ballot = {"type": "request_vote", "last_log_term": -1, "last_log_index": -1}
            library(node, ballot | {"term": term})
            self.follows_log = self.in_step = self.needs_snapshot = False
            self._SyncObj__transferInProgress = False
        if term < self.term:  # drop it [5], and tell the sender the current term
            self._send(peer, "stale")
        elif kind == "append_entries":  # the library sees a bare heartbeat
            if self.forks.refuses(peer, body, self.committed):
                if peer == self.leader:
                    self._heard_leader_at, self.follows_log, self.in_step = NEVER, False, False
                    self.needs_snapshot = False
                return
            library(node, {"type": kind, "term": term, "commit_index": 0})
            self._heard_leader_at, self._next_pre_vote_at = self._world.monotonic(), NEVER
            self._follow(peer, body)
        elif kind == "next_node_idx":
            self._take_ack(node, body)
        elif kind == "pre_vote":
            self._answer_pre_vote(peer, body)
        elif kind == "pre_vote_granted" and self._grants:
            self._grants.add(peer)
        elif kind == "request_vote":
            if self._may_vote_for((body["last_log_term"], body["last_log_index"]), body):
                # The library would compare with our whole log, so show it one that is as long.
                last_term, last_index = self.last_term_and_index()
                library(node, body | {"last_log_term": last_term, "last_log_index": last_index})
        elif kind in ("response_vote", "timeout_now"):
            library(node, body)

    def _may_vote_for(self, last: tuple[int, ...], body: Body) -> bool:
        """A candidate must have every entry for which this node may have been counted."""
        counted = self.vouched_for or self.last_term_and_index()
        # Without this, a node whose removal is in its log alone could block every election [18].
        for (_, before), (index, after) in pairwise(self._member_changes):
            is_removal = self.id in voters_in(before) - voters_in(after)
            if is_removal and self.id not in self.voters and index > self.committed:
                counted = min(counted, (self._log.term_at(index - 1), index - 1))
        if last < counted:
            return False
        is_foreign = self.forks.leaves_out(self.committed, body)
        if is_foreign and self.vouched_for is None:  # or the candidate may simply be behind
            self.forks.disputed_term = self.term
        return not is_foreign

    def _answer_pre_vote(self, peer: int, body: Body) -> None:
        last, ours = tuple(body["last"]), self.last_term_and_index()
        if self.leader is not None or not self._may_vote_for(last, body):
            return
        # Of two equals that ask at once, one gives way. A split vote would cost a timeout.
        just_asked = self._world.monotonic() - self._pre_voted_at < PRE_VOTE_RETRY_S / 2
        if not (just_asked and self._grants and last == ours and self.id < peer):
            self._grants.clear()
            self._send(peer, "pre_vote_granted")

    def _follow(self, leader: int, body: Body) -> None:
        """Raft's rules for a follower: cut only at a conflict, commit only what is verified."""
        self.follows_log = self.in_step = self.needs_snapshot = False
        self.leader_committed, previous = body["commit_index"], body["prevLogIdx"]
        self._leader_can_commit = body.get("can_commit", True)
        entries = body.get("entries", ())
        verified = previous + len(entries)
        # A long way through the log might fill the disk, where a snapshot frees what was deleted.
        self.is_cramped |= bool(entries) and verified < self.leader_committed
        self.is_cramped &= self._world.space.usable_bytes < 0
        if self.is_installing or self.is_cramped:
            self.needs_snapshot = True
            self._ack(leader, 0, success=True, reached=self.committed)  # only to show life
            return
        if not self._log.holds(previous, body["prevLogTerm"], body.get("mark", UNKNOWN_MARK)):
            self.needs_snapshot = "serialized" in body
            # Too short: resume at our end. In conflict: resume after what is committed [14].
            resume = self._log.last if previous > self._log.last else self.committed
            self._ack(leader, resume, success=False)
            return
        for data, index, term in entries:
            is_new = index > self._log.last
            if is_new or not self._log.holds(index, term, mark_of(index, term, data)):  # [4]
                self._append(index, term, data)
        commit = min(body["commit_index"], verified)  # our tail may be stale [6]
        self._SyncObj__raftCommitIndex = max(self.committed, commit)
        self.follows_log = True
        self.in_step = verified >= body["commit_index"] and self.vouched_for is None
        # An append that only brings the commit index needs no answer, unless one is due anyway.
        if entries or not self.in_step or self._acked != (self.term, verified, self._beat()):
            self._acked = (self.term, verified, self._beat())
            reached = max(verified, self.committed)
            if self.vouched_for is None:
                self._ack(leader, verified, success=True, reached=reached)
            else:
                # A new leader may be unable to commit without us, and so to learn what was
                # committed before. Until it has applied that, it cannot supply our payloads.
                committed = min(verified, self.committed)
                self._ack(leader, 0, success=True, reached=reached, committed=committed)

    def _beat(self) -> int:
        return int(self._world.monotonic() / HEARTBEAT_S)

    def _take_ack(self, node: Node, body: Body) -> None:
        next_indexes = self._SyncObj__raftNextIndex
        if self.leads and node in next_indexes:
            before = next_indexes[node]
            self._SyncObj__onMessageReceived(node, body)
            self._SyncObj__raftCommitIndex = max(self.committed, body.get("committed", 0))
            counted = body["next_node_idx"] - 1
            self._reached[node.id] = reached = min(body.get("reached", counted), self._log.last)
            (self._uncounted.discard if body["success"] and counted else self._uncounted.add)(node)
            move = max if body["success"] else min  # acks go forward, refusals back [14]
            next_indexes[node] = next_index = move(before, reached + 1)
            self._follower_lags |= self._log.first < next_index <= self._log.last

    def _append(self, index: int, term: int, entry: bytes) -> None:
        assert index > self.committed, "a committed entry would be overwritten"
        self._log.append(index, term, entry)
        members = members_in(entry)
        if members or self._member_changes[-1][0] >= index:
            self._member_changes = [change for change in self._member_changes if change[0] < index]
            self._member_changes += [(index, members)] if members else []
            self._load_members()

    def _start_from(self, checkpoint: Position) -> None:
        self._member_changes = [(checkpoint.index, checkpoint.members)]
        for index in range(checkpoint.index + 1, self._log.last + 1):
            if members := members_in(self._log.read(index)):
                self._member_changes.append((index, members))
        self._load_members()

    def _load_members(self) -> None:
        """The members are those of the last change in the log, committed or not [8b, 8c].

        Any other linked node gets the log but no vote, as one of the library's read-only nodes.
        """
        self.members = self._member_changes[-1][1]
        self.voters = voters_in(self.members)
        voters = {Node(voter) for voter in self.voters - {self.id}}
        learners = {Node(peer) for peer in self._linked} - voters
        self._SyncObj__otherNodes, self._SyncObj__readonlyNodes = voters, learners
        for progress, initial in (
            (self._SyncObj__raftNextIndex, self._log.last + 1),
            (self._SyncObj__raftMatchIndex, 0),
            (self._SyncObj__lastResponseTime, self._world.monotonic()),
        ):
            current = {node: progress.get(node, initial) for node in voters | learners}
            progress.clear()
            progress.update(current)

    def _ack(self, leader: int, index: int, **fields: object) -> None:
        self._send(leader, "next_node_idx", next_node_idx=index + 1, reset=False, **fields)

    def _send(self, peer: int, kind: str, **fields: object) -> None:
        self.outbox.append((peer, {"type": kind, "term": self.term, **fields}))

    def _library_sends(self, node: Node, body: Body) -> None:
        log, is_append = self._log, body["type"] == "append_entries"
        if "serialized" in body:  # lets the follower see whether it needs a snapshot at all
            body |= {"prevLogIdx": log.first, "prevLogTerm": log.term_at(log.first)}
        if "serialized" in body or body["type"] == "request_vote":
            body["eras"] = self.history.eras(log.last)
        if is_append:
            body["mark"], body["end"] = log.mark_at(body["prevLogIdx"]), log.last
            if not (body.get("entries") or self.can_commit):
                body["can_commit"] = False
        (self.appends if is_append else self.outbox).append((node.id, body))
        # One append a round, or the library would queue a follower's whole backlog at once.
        self._SyncObj__connectedNodes.discard(node)

    def _send_appends(self, peers: set[int]) -> None:
        self._SyncObj__connectedNodes = set(filter(self._world.network.has_room, peers))
        self._announced_commit = self.committed
        if self._SyncObj__connectedNodes:
            super()._SyncObj__sendAppendEntries()

    def _SyncObj__sendAppendEntries(self) -> None:
        self._announced_last, self._follower_lags = self._log.last, False
        self._send_appends(self._linked)

    def _SyncObj__getEntries(
        self, first: int, count: int | None = None, bytes_max: int | None = None
    ) -> list[LibraryEntry]:
        if count == 1:  # it only wants the term
            return [(b"", first, self._log.term_at(first))]
        entries, size = [], 0
        for index in range(first, self._log.last + 1):
            entries.append((self._log.read(index), index, self._log.term_at(index)))
            size += len(entries[-1][0]) + 100  # many tiny entries also take time to handle
            if size >= APPEND_BYTES_FULL:
                break
        return entries

    def _SyncObj__connectedToAnyone(self) -> bool:
        """Asked on each tick once the election timer is up: may we stand? A pre-vote [9a]."""
        if self.id not in self.voters or self.retiring or self.vouched_for:  # [11]
            self._SyncObj__transferInProgress = False
            return False
        if self._SyncObj__transferInProgress:  # the leader itself has asked us to
            return True
        if (now := self._world.monotonic()) >= self._next_pre_vote_at:
            self._next_pre_vote_at = now + PRE_VOTE_RETRY_S * self._world.random.uniform(1, 2)
            self._pre_voted_at, self._grants = now, {self.id}
            last, eras = self.last_term_and_index(), self.history.eras(self._log.last)
            for voter in sorted(self.voters - {self.id}):
                self._send(voter, "pre_vote", last=last, eras=eras)
        if won := self.is_majority(self._grants):
            self._next_pre_vote_at = NEVER
        return won

    def _SyncObj__generateRaftTimeout(self) -> float:
        return self._world.random.uniform(ELECTION_MIN_S, ELECTION_MAX_S)

    def _SyncObj__applyLogEntries(self) -> bool:
        """The replica applies what is committed, in bounded steps and with no pickle [12, 15]."""
        return False

    def _SyncObj__tryLogCompaction(self) -> None:
        """The log is trimmed after our own checkpoints."""
