"""Raft for one node: its elections, its rules as a follower, and its view as a leader.

It is built around pysyncobj (see `library.py`), which as shipped can lose acknowledged writes. So
the follower's rules, pre-vote and membership are here, and the log and snapshots are ours too.
Numbers in brackets name scenarios in tests/cluster/raft/test_engine_faults.py.

The engine does no I/O beyond its log. The leader's `appends` may leave at once. All else that it
has to say must stay in `outbox` until the log is synced [1].
"""

from itertools import pairwise

from msgspec import Struct

from quorumq.cluster import entries
from quorumq.cluster.disk.log import Log, mark_of
from quorumq.cluster.entries import UNKNOWN_MARK, LogEnd, Members, Position, members_in, voters_in
from quorumq.cluster.machine import NEVER, World
from quorumq.cluster.peers.messages import Body
from quorumq.cluster.raft.forks import ForkWatch
from quorumq.cluster.raft.history import History
from quorumq.cluster.raft.library import ELECTION_MIN_S, HEARTBEAT_S, LEADER, ROLES, Library

STAGGER_S = 0.04  # between the nodes that stand when the leader's link closes
PRE_VOTE_RETRY_S = 0.1
NEAR_ENTRIES = 200  # a follower that is no further behind would not hold up a commit for long


class _Ack(Struct):
    term: int
    index: int
    heartbeat: int  # the number of the heartbeat period in which it was sent


class _MemberChange(Struct):
    index: int
    members: Members


class Engine:
    def __init__(
        self, node_id: int, log: Log, checkpoint: Position, committed: int, world: World
    ) -> None:
        self.id, self._log, self._world = node_id, log, world
        self.outbox: list[tuple[int, Body]] = []
        self.appends: list[tuple[int, Body]] = []
        self.history = History(log, checkpoint)
        self.forks = ForkWatch(log, self.history, world.monotonic)
        self.members = checkpoint.members
        self.voters = voters_in(self.members)
        self._member_changes: list[_MemberChange] = []  # oldest first; the first is committed
        self._linked: set[int] = set()
        # Elections.
        self.retiring = False  # this node is about to stop, so it must not lead
        self._pre_votes: set[int] = set()  # who would vote for this node; empty unless it asked
        self._heard_leader_at = self._asked_at = self._ask_again_at = NEVER
        # As a follower.
        self.follows_log = False  # our log joins up with the leader's
        self.in_step = False  # we also lack no payload, and hold all that the leader has committed
        self.leader_committed = 0
        self.needs_snapshot = False
        self.is_installing = False  # a snapshot is about to replace the log, so take no entries
        self.lacks_room = False  # the disk is too full to catch up through the log
        self.vouched_for: LogEnd | None = None  # while we lack payloads: what we had acknowledged
        self._leader_can_commit = False
        self._last_ack: _Ack | None = None
        # As the leader.
        self._announced_last = self._announced_commit = 0
        self._awaited_by: dict[int, set[int] | None] = {}  # by index, for the last two entries
        self._follower_lags = False  # some follower is due more entries than it has been sent
        self._reached: dict[int, int] = {}  # by follower: where its log ends, counted or not
        self._uncounted: set[int] = set()  # followers whose last answer vouched for nothing

        if self.lacks(checkpoint):  # the install of a snapshot was interrupted [3]
            log.restart(checkpoint.index, checkpoint.term, checkpoint.mark)
        self._library = Library(
            node_id, log, committed, world, self._library_sends, self._may_stand, self._append_all
        )
        self._start_from(checkpoint)
        if self.voters == {node_id}:
            self._library.election_at = NEVER

    @property
    def term(self) -> int:
        return self._library.term

    @property
    def committed(self) -> int:
        return self._library.committed

    @property
    def committed_here(self) -> int:
        """The last committed entry that is also on this node's disk."""
        return min(self._library.committed, self._log.durable)

    @property
    def leads(self) -> bool:
        return self._library.role == LEADER

    @property
    def role(self) -> str:
        return ROLES[self._library.role]

    @property
    def leader(self) -> int | None:
        """This node if it leads, or the leader that it has lately heard from."""
        if self.leads:
            return self.id
        heard = self._world.monotonic() - self._heard_leader_at < ELECTION_MIN_S
        return self._library.leader if heard else None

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
        has_majority = self.leads or (self.in_step and self.leader is not None)
        return self.forks.disputed_term == self.term and not has_majority

    def is_majority(self, node_ids: set[int]) -> bool:
        return 2 * len(node_ids & self.voters) > len(self.voters)

    def last_term_and_index(self) -> LogEnd:
        return LogEnd(self._log.term_at(self._log.last), self._log.last)

    def link_opened(self, peer: int) -> None:
        self._linked.add(peer)
        self._load_members()

    def link_closed(self, peer: int) -> None:
        self._linked.discard(peer)
        self._load_members()
        if peer == self.leader:  # it has probably died, so do not wait for the timeout
            self._heard_leader_at = NEVER
            rank = sum(voter < self.id for voter in self.voters - {peer})
            self._library.election_at = self._world.monotonic() + rank * STAGGER_S

    def tick(self) -> None:
        """Stand, count the commit, step down or send heartbeats."""
        self._library.tick_if_due()

    def receive(self, peer: int, body: Body) -> None:
        kind, term = body["type"], body["term"]
        if term > self.term:
            self._library.adopt_term(peer, term)
            self._stop_following()
        if term < self.term:  # drop it [5], and tell the sender the current term
            self._send(peer, "stale")
        elif kind == "append_entries":
            self._take_append(peer, body)
        elif kind == "next_node_idx":
            self._take_ack(peer, body)
        elif kind == "pre_vote":
            self._answer_pre_vote(peer, body)
        elif kind == "pre_vote_granted" and self._pre_votes:
            self._pre_votes.add(peer)
        elif kind == "request_vote":
            if self._may_vote_for(LogEnd(body["last_log_term"], body["last_log_index"]), body):
                self._library.vote_unless_voted(peer, body)
        elif kind in ("response_vote", "timeout_now"):
            self._library.deliver(peer, body)

    def _send(self, peer: int, kind: str, **fields: object) -> None:
        self.outbox.append((peer, {"type": kind, "term": self.term, **fields}))

    def _library_sends(self, peer: int, body: Body) -> None:
        """Add what `ForkWatch` and `_follow` need to know, and queue the message."""
        log, is_append = self._log, body["type"] == "append_entries"
        if "serialized" in body:  # the follower can then see whether it needs a snapshot at all
            body |= {"prevLogIdx": log.first, "prevLogTerm": log.term_at(log.first)}
        if "serialized" in body or body["type"] == "request_vote":
            body["eras"] = self.history.eras(log.last)
        if is_append:
            body["mark"], body["end"] = log.mark_at(body["prevLogIdx"]), log.last
            if not (body.get("entries") or self.can_commit):
                body["can_commit"] = False
        (self.appends if is_append else self.outbox).append((peer, body))

    # Elections. A node first asks whether a majority would vote for it, which changes no term.
    # Without this pre-vote, a node that was cut off would depose a sound leader on its return.

    def _may_stand(self) -> bool:
        """The library asks this on each tick, once its election timer is up."""
        if self.id not in self.voters or self.retiring or self.vouched_for:  # [11]
            self._library.is_asked_to_stand = False
            return False
        if self._library.is_asked_to_stand:
            return True
        if (now := self._world.monotonic()) >= self._ask_again_at:
            self._ask_again_at = now + PRE_VOTE_RETRY_S * self._world.random.uniform(1, 2)
            self._asked_at, self._pre_votes = now, {self.id}
            last, eras = self.last_term_and_index(), self.history.eras(self._log.last)
            for voter in sorted(self.voters - {self.id}):
                self._send(voter, "pre_vote", last=last, eras=eras)
        if won := self.is_majority(self._pre_votes):
            self._ask_again_at = NEVER
        return won

    def _answer_pre_vote(self, peer: int, body: Body) -> None:
        theirs, ours = LogEnd(*body["last"]), self.last_term_and_index()
        if self.leader is not None or not self._may_vote_for(theirs, body):
            return
        # Of two equals that ask at once, the higher id gives way. A split vote costs a timeout.
        just_asked = self._world.monotonic() - self._asked_at < PRE_VOTE_RETRY_S / 2
        if not (just_asked and self._pre_votes and theirs == ours and self.id < peer):
            self._pre_votes.clear()
            self._send(peer, "pre_vote_granted")

    def _may_vote_for(self, theirs: LogEnd, body: Body) -> bool:
        """A candidate must have every entry for which this node may have been counted."""
        counted = self.vouched_for or self.last_term_and_index()
        # A node is not counted for its own removal, or after it. If it asked a candidate for that
        # entry, a removal that reached no other log could block every election [18].
        for before, change in pairwise(self._member_changes):
            is_removal = self.id in voters_in(before.members) - voters_in(change.members)
            if is_removal and self.id not in self.voters and change.index > self.committed:
                last = change.index - 1
                counted = min(counted, LogEnd(self._log.term_at(last), last))
        if theirs < counted:
            return False
        is_fork = self.forks.leaves_out(self.committed, body)
        if is_fork and self.vouched_for is None:  # otherwise the candidate may only be behind
            self.forks.disputed_term = self.term
        return not is_fork

    # As a follower.

    def _take_append(self, leader: int, body: Body) -> None:
        if not self.forks.refuses(leader, body, self.committed):
            self._library.hear_leader(leader, body["term"])
            self._heard_leader_at, self._ask_again_at = self._world.monotonic(), NEVER
            self._follow(leader, body)
        elif leader == self.leader:
            self._heard_leader_at = NEVER
            self._stop_following()

    def _stop_following(self) -> None:
        self.follows_log = self.in_step = self.needs_snapshot = False

    def _follow(self, leader: int, body: Body) -> None:
        """Raft's rules for a follower: cut only at a conflict, commit only what is verified."""
        self._stop_following()  # until this append is found to fit
        self.leader_committed, previous = body["commit_index"], body["prevLogIdx"]
        self._leader_can_commit = body.get("can_commit", True)
        sent = body.get("entries", ())
        verified = previous + len(sent)
        # A long stretch of the log might fill the disk, whereas a snapshot frees what was deleted.
        self.lacks_room |= bool(sent) and verified < self.leader_committed
        self.lacks_room &= self._world.space.usable_bytes < 0
        if self.is_installing or self.lacks_room:
            self.needs_snapshot = True
            self._ack(leader, 0, success=True, reached=self.committed)  # only a sign of life
            return
        if not self._log.holds(previous, body["prevLogTerm"], body.get("mark", UNKNOWN_MARK)):
            self.needs_snapshot = "serialized" in body
            # A short log resumes at its end, and one in conflict after what is committed [14].
            resume = self._log.last if previous > self._log.last else self.committed
            self._ack(leader, resume, success=False)
            return
        for data, index, term in sent:
            is_new = index > self._log.last
            if is_new or not self._log.holds(index, term, mark_of(index, term, data)):  # [4]
                self._write(index, term, data)
        commit = min(self.leader_committed, verified)  # past that, our log may be stale [6]
        if commit > self.committed:
            self._library.committed = commit
        self.follows_log = True
        self.in_step = verified >= self.leader_committed and self.vouched_for is None
        # An append that only brings the commit index is answered once in each heartbeat period.
        ack = _Ack(body["term"], verified, int(self._world.monotonic() / HEARTBEAT_S))
        if sent or not self.in_step or ack != self._last_ack:
            self._last_ack, reached = ack, max(verified, self.committed)
            if self.vouched_for is None:
                self._ack(leader, verified, success=True, reached=reached)
            else:
                # We vouch for nothing, but tell what is committed. A new leader may be unable to
                # learn that without us, and cannot supply our payloads until it has applied it.
                committed = min(verified, self.committed)
                self._ack(leader, 0, success=True, reached=reached, committed=committed)

    def _ack(self, leader: int, index: int, **fields: object) -> None:
        self._send(leader, "next_node_idx", next_node_idx=index + 1, reset=False, **fields)

    def lacks(self, snapshot: Position) -> bool:
        return not self._log.holds(snapshot.index, snapshot.term, snapshot.mark)

    def installed(self, snapshot: Position) -> None:
        self._log.restart(snapshot.index, snapshot.term, snapshot.mark)
        self.history.start_from(snapshot)
        self._library.committed = snapshot.index
        self.needs_snapshot = self.is_installing = False
        self._start_from(snapshot)

    # As the leader.

    def is_responsive(self, peer: int) -> bool:
        answered_at = self._library.answered_at.get(peer, NEVER)
        return peer in self._linked and self._world.monotonic() - answered_at < ELECTION_MIN_S

    def matched(self, peer: int) -> int:
        """The last entry that this peer has on disk and that counts toward the commit."""
        return self._library.match_index.get(peer, 0)

    def reached(self, peer: int) -> int:
        """The last entry that this peer is known to have, counted or not."""
        return self._reached.get(peer, 0)

    def append(self, entry: bytes, awaited_by: set[int] | None = None) -> None:
        """`awaited_by` are the only nodes that need to hear at once when it is committed."""
        assert self.leads
        assert len(entry) < entries.ENTRY_BYTES_MAX, "the library would garble it in chunks [7]"
        self._write(self._log.last + 1, self.term, entry)
        last = self._log.last
        self._awaited_by = {last - 1: self._awaited_by.get(last - 1), last: awaited_by}

    def replicate(self) -> None:
        """Send new entries now, rather than with the next heartbeat."""
        if (self._follower_lags or self._announced_last != self._log.last) and self.leads:
            self._append_all()

    def announce_commit(self) -> None:
        """Followers that do not await the commit hear of it with the next entry or heartbeat."""
        if self.leads and self._announced_commit != self.committed:
            peers: set[int] = set()
            for index in range(max(self._announced_commit, self.committed - 3), self.committed):
                peers |= self._awaited_by.get(index + 1) or self._linked
            self._append_to(self._linked & peers)

    def hand_over(self, peer: int) -> None:
        """Tell a follower that has the whole log to stand at once."""
        self._send(peer, "timeout_now")

    def _append_all(self) -> None:
        self._announced_last, self._follower_lags = self._log.last, False
        self._append_to(self._linked)

    def _append_to(self, peers: set[int]) -> None:
        self._announced_commit = self.committed
        self._library.append_to(set(filter(self._world.network.has_room, peers)))

    def _take_ack(self, peer: int, body: Body) -> None:
        library = self._library
        if not (self.leads and peer in library.next_index):
            return
        before = library.next_index[peer]
        library.deliver(peer, body)
        if body.get("committed", 0) > library.committed:
            library.committed = body["committed"]
        counted = body["next_node_idx"] - 1
        self._reached[peer] = reached = min(body.get("reached", counted), self._log.last)
        if body["success"] and counted:
            self._uncounted.discard(peer)
        else:
            self._uncounted.add(peer)
        move = max if body["success"] else min  # acks only move it forward, refusals back [14]
        library.next_index[peer] = next_index = move(before, reached + 1)
        self._follower_lags |= self._log.first < next_index <= self._log.last

    # The members are those of the last change in the log, committed or not [8b, 8c].

    def change_members(self, members: Members) -> bool:
        """Add or remove at most one other voter, once this term and the last change have
        committed [8a]. Return whether the change was written."""
        settled = self._log.holds(self.committed, self.term)
        settled &= self._member_changes[-1].index <= self.committed
        changed = voters_in(members) ^ self.voters
        if not (self.leads and settled and len(changed) <= 1 and self.id not in changed):
            return False
        self.append(entries.encode_entry(members))
        return True

    def _write(self, index: int, term: int, entry: bytes) -> None:
        assert index > self.committed, "a committed entry would be overwritten"
        self._log.append(index, term, entry)
        members = members_in(entry)
        if members or self._member_changes[-1].index >= index:
            self._member_changes = [each for each in self._member_changes if each.index < index]
            if members:
                self._member_changes.append(_MemberChange(index, members))
            self._load_members()

    def _start_from(self, checkpoint: Position) -> None:
        self._member_changes = [_MemberChange(checkpoint.index, checkpoint.members)]
        for index in range(checkpoint.index + 1, self._log.last + 1):
            if members := members_in(self._log.read(index)):
                self._member_changes.append(_MemberChange(index, members))
        self._load_members()

    def _load_members(self) -> None:
        self.members = self._member_changes[-1].members
        self.voters = voters_in(self.members)
        others = self.voters - {self.id}
        self._library.set_peers(others, learners=self._linked - others)
