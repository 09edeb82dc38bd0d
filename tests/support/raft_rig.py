"""Real replicas and logs around a list of commands, where a test decides every step."""

import itertools
import zlib
from collections import deque
from random import Random

import msgspec

from quorumq.chaos.simulation.disk import PowerCut, SimulatedFolder
from quorumq.cluster.alarms import Alarms
from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import Batch, Member, Position, Proposal, encode_entry
from quorumq.cluster.errors import Diverged
from quorumq.cluster.machine import World
from quorumq.cluster.peers.messages import Message
from quorumq.cluster.raft.forwarding import NoResult
from quorumq.cluster.raft.membership import Peer
from quorumq.cluster.raft.replica import Replica
from quorumq.cluster.space import Space


class ListMachine:
    """Its state is how many commands it has applied, and each command is a payload."""

    def __init__(self, folder):
        self.folder = folder
        self.position, self.commands = self.read()  # None stands for a payload that is lacking
        self.store, self.fetched, self.alarms = self, 0, Alarms()
        self.digest_error = 0  # until a recount

    @staticmethod
    def write(folder, position, commands):
        draft = folder.open("draft")
        draft.truncate(0)
        draft.write(0, msgspec.msgpack.encode((position, commands)))
        draft.sync()
        folder.rename("draft", "checkpoint")
        folder.sync()

    def read(self):
        content = self.folder.open("checkpoint").content
        return msgspec.msgpack.decode(content, type=tuple[Position, list[bytes | None]])

    @property
    def lacking(self):
        return self.commands.count(None)

    @property
    def digest(self):
        return zlib.crc32(msgspec.msgpack.encode(self.read()[1])) + self.digest_error

    def recount(self):
        was_wrong, self.digest_error = bool(self.digest_error), 0
        self.alarms.corrections += was_wrong
        return was_wrong

    def repair(self):
        pass

    def begin(self, stamp, version):
        self.stamp, self.entry_version = stamp, version

    def apply(self, command, awaited):
        if command == b"refuse":
            return "refused"
        self.commands.append(command)
        return command

    def wants_checkpoint(self):
        return False

    def freeze(self, position):
        count = len(self.commands)
        return lambda: self.write(self.folder, position, self.commands[:count])

    def saved(self):
        pass

    def export_state(self, chunk_bytes):
        position, commands = self.read()
        state = msgspec.msgpack.encode((position, len(commands)))
        return [state[start : start + 20] for start in range(0, len(state), 20)]

    def load_state(self, chunks):
        position, count = msgspec.msgpack.decode(b"".join(chunks), type=tuple[Position, int])
        return ListSnapshot(self, position, count)

    def lacking_keys(self, after, count):
        return [key for key, each in enumerate(self.commands, 1) if not each and key > after][
            :count
        ]

    def read_payloads(self, keys, bytes_max):
        keys = keys[:2]
        found = {key: self.commands[key - 1] for key in keys if key <= len(self.commands)}
        return lambda: (len(keys), found)

    def store_payloads(self, payloads):
        position, saved = self.read()
        for key, payload in payloads.items():
            saved[key - 1] = payload
        self.write(self.folder, position, saved)
        self.commands[: len(saved)] = saved
        self.fetched += len(payloads)


class ListSnapshot:
    def __init__(self, machine, position, count):
        self.machine, self.position, self.count = machine, position, count

    def make_room(self, reuse_payloads):
        kept = self.machine.read()[1] if reuse_payloads else []
        self.commands = kept + [None] * (self.count - len(kept))
        return 0

    def store(self):
        ListMachine.write(self.machine.folder, self.position, self.commands)

    def adopt(self):
        self.machine.commands = self.commands


class OpenGate:
    def admit(self, proposals, stamp, is_ahead):
        return proposals

    def give_up(self, now_ms):
        return []

    def next_release_ms(self):
        return None

    def withdraw(self, origin, ticket):
        return False

    def forget(self, origin):
        pass

    def clear(self):
        pass


class Node:
    def __init__(self, bench, name, node_id):
        self.bench, self.name, self.id = bench, name, node_id
        self.member = Member(node_id, name, name)
        self.folder = SimulatedFolder()
        self.replica = None
        self.gave_way = ""  # why it found that it must rebuild
        self.wall_offset, self.version = 0, 1
        self.space = Space(reserve_bytes=1000)

    def __repr__(self):
        return self.name

    @property
    def engine(self):
        return self.replica.engine

    @property
    def commands(self):
        return self.machine.commands

    @property
    def member_names(self):
        return "".join(sorted(member.name for member in self.engine.members))

    def boot(self):
        if not self.folder.names():
            Log.create(self.folder)
            ListMachine.write(self.folder, Position.initial(self.bench.founders), [])
        self.jobs, self.syncs = deque(), deque()
        self.written = {}  # by index and term
        self.machine = machine = ListMachine(self.folder)
        machine.version = self.version
        world = World(
            self.bench.monotonic,
            lambda: 1e9 + self.bench.now + self.wall_offset,
            self.bench.random,
            self,
            lambda job, done: self.jobs.append(lambda: done(job())),
            lambda job, done: self.syncs.append(lambda: done(job())),
            lambda _seconds: None,
            self.space,
        )
        log = Log(self.folder, self.bench.segment_bytes)
        self.replica = Replica(
            self.id, log, machine, machine.position, OpenGate(), self.folder, 1 << 30, world
        )

    def send(self, peer, message):
        if (link := self.bench.links.get((self.id, peer))) is not None:
            link.append(msgspec.msgpack.encode(message))

    def has_room(self, peer):
        return True


class Bench:
    """It starts quiet, with the first node leading. Every step checks Raft's invariants."""

    def __init__(self, size, segment_bytes=1):
        self.segment_bytes = segment_bytes
        self.now, self.random, self.serial = 100.0, Random(0), itertools.count()
        self.nodes = [Node(self, name, number) for number, name in enumerate("ABCDE"[:size], 1)]
        self.founders = tuple(node.member for node in self.nodes)
        self.links = {}
        self.leaders = {}  # by term
        self.history = []  # every node's commands must be a prefix of this
        self.acknowledged = []
        self.expects_forks = False  # with a disk that went back in time, Raft promises nothing
        self.start(*self.nodes)
        self.elect(*self.nodes)
        self.run(1, *self.nodes)

    def monotonic(self):
        return self.now

    def running(self):
        return [node for node in self.nodes if node.replica]

    def start(self, *nodes):
        for node in nodes:
            node.boot()
            self.connect(node, *self.running())

    def crash(self, *nodes):
        """The page cache outlives the process."""
        for node in nodes:
            node.replica = None
        for node in nodes:
            self.cut(node, *self.nodes)

    def power_cut(self, *nodes):
        self.crash(*nodes)
        for node in nodes:
            node.folder.lose_power(self.random, survival=0)

    def wipe(self, node):
        node.id += 10
        node.member, node.folder = Member(node.id, node.name, node.name), SimulatedFolder()
        self.start(node)

    def roll_back(self, node, copy):
        self.expects_forks = True
        self.crash(node)
        node.folder = copy

    def connect(self, node, *peers):
        for peer in peers:
            if peer is not node and (node.id, peer.id) not in self.links:
                for one, other in (node, peer), (peer, node):
                    self.links[one.id, other.id] = deque()
                    one.replica.link_opened(Peer(other.id, other.name, other.version, ready=True))

    def cut(self, node, *peers):
        for peer in peers:
            for one, other in (node, peer), (peer, node):
                if self.links.pop((one.id, other.id), None) is not None and one.replica:
                    one.replica.link_closed(other.id)

    def pending(self, sender, receiver):
        return len(self.links[sender.id, receiver.id])

    def take_pending(self, sender, receiver):
        link = self.links[sender.id, receiver.id]
        return [msgspec.msgpack.decode(link.popleft(), type=Message) for _ in range(len(link))]

    def deliver(self, sender, receiver, count=1_000_000):
        """The receiver answers, but does not take a turn."""
        while count and (link := self.links.get((sender.id, receiver.id))):
            message = msgspec.msgpack.decode(link.popleft(), type=Message)
            self._step(receiver, receiver.replica.receive, sender.id, message)
            if receiver.replica:
                self._step(receiver, receiver.replica._persist_then_send)
            count -= 1

    def tick(self, node, after_s=0.0):
        self.now += after_s
        self._step(node, node.replica.turn)

    def beat(self, node):
        self.tick(node, 0.11)

    def finish_sync(self, node):
        while node.replica and node.syncs:
            self._step(node, node.syncs.popleft())

    def finish_jobs(self, node):
        self.finish_sync(node)
        while node.replica and node.jobs:
            self._step(node, node.jobs.popleft())

    def run(self, seconds, *nodes):
        """Let these nodes work together. The others stall, and their messages wait."""
        for _ in range(int(seconds * 20)):
            self.now += 0.05
            for node in nodes:
                self.finish_jobs(node)
                if node.replica:
                    self.tick(node)
            for sender, receiver in 2 * list(itertools.permutations(nodes, 2)):
                self.deliver(sender, receiver)

    def try_to_elect(self, node, *voters):
        """If it wins, its first appends are still on their way."""
        for after_s in [2, 0] * 6:
            self.tick(node, after_s)
            for voter in voters:
                self.deliver(node, voter)
            for voter in voters:
                self.deliver(voter, node)
            if node.engine.leads:
                return True
        return False

    def elect(self, node, *voters):
        assert self.try_to_elect(node, *voters)

    def write(self, leader, count=1):
        """An entry for each command, without waiting for the last to commit."""
        for _ in range(count):
            command = b"%100d" % next(self.serial)
            batch = Batch(1, leader.replica.applied.stamp, [Proposal(0, 0, command)])
            leader.engine.append(encode_entry(batch))
            leader.written[leader.replica.log.last, leader.engine.term] = command
        self.tick(leader)

    def submit(self, node, command):
        """Returns a list that will get the result."""
        results = []

        def on_result(result):
            results.append(result)
            if not isinstance(result, NoResult) and result != "refused":
                self.acknowledged.append(command)

        node.last_request = node.replica.submit(command, on_result)
        self.tick(node)
        return results

    def checkpoint(self, node):
        node.replica.checkpoints.begin(node.replica.applied)
        self.finish_jobs(node)

    def compact(self, node):
        self.checkpoint(node)
        while node.replica and node.replica.log.trim(node.replica.applied.index, spare_segments=0):
            pass

    def change_members(self, leader, *nodes):
        accepted = leader.engine.change_members(tuple(node.member for node in nodes))
        self.tick(leader)
        return accepted

    def heal(self):
        """Repair everything: a new command reaches every node, and nothing was lost or doubled."""
        self.start(*(node for node in self.nodes if not node.replica))
        for node in self.nodes:
            self.connect(node, *self.nodes)
        self.run(5, *self.nodes)
        self.submit(self.nodes[-1], b"probe")
        self.run(2, *self.nodes)
        for node in self.nodes:
            assert node.commands == self.history
            assert node.replica.ready == (node.name in node.member_names)
        assert self.history[-1] == b"probe"
        assert set(self.acknowledged) <= set(self.history)
        assert len(set(self.history)) == len(self.history)

    def _step(self, node, action, *arguments):
        try:
            action(*arguments)
        except PowerCut:
            self.power_cut(node)
            return
        except Diverged as error:
            if not self.expects_forks:
                raise
            node.gave_way = str(error)
            self.crash(node)
            return
        if self.expects_forks:
            return
        engine = node.engine
        if engine.leads:
            assert self.leaders.setdefault(engine.term, node.id) == node.id, "two leaders"
            self.acknowledged += [
                node.written.pop((index, term))
                for index, term in list(node.written)
                if term == engine.term and index <= engine.committed
            ]
        self.history += node.commands[len(self.history) :]
        pairs = zip(node.commands, self.history, strict=False)
        assert all(ours in (None, agreed) for ours, agreed in pairs), "replicas diverged"
