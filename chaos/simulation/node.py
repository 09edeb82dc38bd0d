"""A simulated server, and the life of one process on it."""

import asyncio
import traceback
from collections.abc import Callable
from random import Random
from typing import Any, TypeVar

import msgspec

from quorumq.chaos.simulation.disk import PowerCut, SimulatedFolder
from quorumq.chaos.simulation.loop import running_loop
from quorumq.chaos.simulation.network import Direction, Pipe
from quorumq.chaos.simulation.store import SimulatedStore
from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import Members, Position
from quorumq.cluster.errors import Diverged
from quorumq.cluster.machine import World
from quorumq.cluster.peers.messages import Message, Ping
from quorumq.cluster.raft.forwarding import Request
from quorumq.cluster.raft.membership import Peer
from quorumq.cluster.raft.replica import Replica
from quorumq.cluster.space import Space
from quorumq.node.core.calls import Calls
from quorumq.node.core.gate import QueueGate
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.core.room import Room

EPOCH_S = 1.8e9
RESERVE_BYTES = 1 << 20
QUICK_SYNC_S = 0.0001
USUAL_SYNCS_S = (QUICK_SYNC_S, 0.002, 0.02)  # the slower two are synced off the loop

T = TypeVar("T")
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Message).decode


class Server:
    def __init__(self, name: str, random: Random, on_failure: Callable[[str], None]) -> None:
        self.name, self.random, self.on_failure = name, random, on_failure
        self.process: Process | None = None
        self.directions: dict[str, Direction] = {}  # to each other server
        self.wall_offset_s = self.frozen_until = 0.0
        self.sync_s = self.usual_sync_s = random.choice(USUAL_SYNCS_S)
        self.space = Space(RESERVE_BYTES)
        self.is_rolled_back = False  # only then may it find that its history is not the others'
        self.wipe()

    def wipe(self) -> None:
        self.id, self.folder = self.random.getrandbits(40) + 1, SimulatedFolder()

    def start(self, founders: Members, checkpoint_bytes: int) -> None:
        self.folder.syncs_until_power_cut, self.folder.wait_for_sync = None, lambda: None
        if not self.folder.names():
            Log.create(self.folder)
            ReplicatedQueues(SimulatedStore(self.folder)).create(Position.initial(founders))
        try:
            self.process = Process(self, checkpoint_bytes)
        except Exception as error:
            self.on_failure(f"{self.name} could not start: {error!r}")

    def kill(self) -> None:
        process, self.process, self.frozen_until = self.process, None, 0.0
        if process:
            process.end()

    def lose_power(self) -> None:
        self.kill()
        self.folder.lose_power(self.random, survival=self.random.choice([0, 0, 0.5, 0.9]))


class Process:
    """Does for a replica what `Host` and `Links` do in a real node."""

    def __init__(self, server: Server, checkpoint_bytes: int) -> None:
        self.server = server
        self.pipes: dict[int, Pipe] = {}  # outgoing, by the peer's id
        self.requests: dict[asyncio.Task[Any], None] = {}
        self.taking_part = asyncio.Event()
        self.taking_part.set()
        self._loop = loop = running_loop()
        self._turn_is_due = False
        self._told: dict[int, Ping] = {}  # what each linked peer last heard from us
        self.queues = queues = ReplicatedQueues(SimulatedStore(server.folder))
        room = Room(lambda: queues.state)
        self.replica = Replica(
            server.id,
            Log(server.folder, segment_bytes=checkpoint_bytes // 8),
            queues,
            queues.open(),
            QueueGate(lambda: queues.state, room),
            server.folder,
            checkpoint_bytes,
            World(
                loop.time_in_step,
                self._wall,
                server.random,
                self,
                self._in_background,
                self._sync_off_loop,
                lambda seconds: self._when_thawed(self.request_turn, seconds),
                server.space,
            ),
        )
        server.folder.wait_for_sync = self._wait_for_sync
        self.calls = Calls(self, queues, room)
        self._tick()

    @property
    def alive(self) -> bool:
        return self.server.process is self

    @property
    def ready(self) -> bool:
        return self.replica.ready and not self.replica.engine.retiring

    def end(self) -> None:
        self.taking_part.clear()
        for pipe in self.pipes.values():
            pipe.lose_tail()
            pipe.send(None)
        for request in self.requests:
            request.cancel()

    def submit(self, command: bytes, on_result: Callable[[object], None]) -> Request:
        self.request_turn()
        return self.replica.submit(command, on_result)

    def abandon(self, request: Request) -> None:
        self.step(self.replica.abandon, request)

    def send(self, peer: int, message: Message) -> None:
        if pipe := self.pipes.get(peer):
            pipe.send(_encode(message))

    def has_room(self, peer: int) -> bool:
        return peer in self.pipes and self.pipes[peer].has_room

    def connect(self, other: "Process") -> None:
        for one, peer in (self, other), (other, self):
            for known in list(one.replica.peers.values()):
                if known.name == peer.server.name:
                    one.disconnect(known.id)
        for one, peer in (self, other), (other, self):
            one.pipes[peer.replica.id] = one._pipe_to(peer)
        for one, peer in (self, other), (other, self):
            peer._told[one.replica.id] = Ping(peer.ready, low_on_space=False)
            known = Peer(peer.replica.id, peer.server.name, peer.queues.version, peer.ready)
            one.step(one.replica.link_opened, known)

    def disconnect(self, peer: int) -> None:
        if pipe := self.pipes.pop(peer, None):
            pipe.lose_tail()
            pipe.send(None)
            self.step(self.replica.link_closed, peer)

    def step(self, action: Callable[..., object], *arguments: object) -> None:
        self._guarded(action, *arguments)
        self.request_turn()

    def request_turn(self) -> None:
        if not self._turn_is_due:
            self._turn_is_due = True
            self._when_thawed(self._turn, self.server.random.uniform(0, 0.001))

    def _pipe_to(self, peer: "Process") -> Pipe:
        own_id = self.replica.id
        connection = peer.replica.connections[own_id] + 1

        def deliver(data: bytes | None) -> None:
            if own_id in peer.pipes and peer.replica.connections[own_id] == connection:
                if data is None:
                    peer.disconnect(own_id)
                else:
                    peer.step(peer.replica.receive, own_id, _decode(data))

        direction = self.server.directions[peer.server.name]
        return Pipe(direction, self.server.random, deliver, lambda: peer.server.frozen_until)

    def _wall(self) -> float:
        return EPOCH_S + self._loop.time() + self.server.wall_offset_s

    def _in_background(self, job: Callable[[], T], done: Callable[[T], Any]) -> None:
        def run() -> None:
            result = job()
            took_s, self._loop.blocked_s = self._loop.blocked_s, 0  # the loop did not wait
            self._when_thawed(lambda: self.step(done, result), 0.01 + took_s)

        self._when_thawed(lambda: self.step(run), self.server.random.choice([0.001, 0.02, 0.3]))

    def _sync_off_loop(self, job: Callable[[], T], done: Callable[[T], Any]) -> None:
        """It saves only what was written before it began, and only at its very end."""
        folder = self.server.folder
        covers = {file: file.changes for file in folder.files.values()}

        def finish() -> None:
            folder.sync_covers = covers
            result = job()
            folder.sync_covers, self._loop.blocked_s = {}, 0
            done(result)

        takes_s = self.server.sync_s * self.server.random.choice([1] * 20 + [2, 5, 20])
        self._when_thawed(lambda: self.step(finish), takes_s)

    def _wait_for_sync(self) -> None:
        self._loop.blocked_s += self.server.sync_s

    def _when_thawed(self, action: Callable[[], None], delay_s: float) -> None:
        def run() -> None:
            if self.server.frozen_until > self._loop.time() + 1e-9:
                self._loop.run_at(self.server.frozen_until, run)
            elif self.alive:
                action()

        self._loop.run_at(self._loop.time() + delay_s, run)

    def _guarded(self, action: Callable[..., T], *arguments: object) -> T | None:
        try:
            return action(*arguments) if self.alive else None
        except PowerCut:
            self.server.lose_power()
        except Exception as error:
            self._fail(error)
        finally:
            blocked_until, self._loop.blocked_s = self._loop.time_in_step(), 0
            if self.server.sync_s > QUICK_SYNC_S:
                self.server.frozen_until = max(self.server.frozen_until, blocked_until)
        return None

    def _fail(self, error: Exception) -> None:
        server, place = self.server, traceback.extract_tb(error.__traceback__)[-1]
        server.kill()
        if isinstance(error, Diverged) and server.is_rolled_back:
            server.wipe()
        else:
            server.on_failure(f"{server.name}: {error!r} in {place.name}:{place.lineno}")

    def _turn(self) -> None:
        self._turn_is_due = False
        if self._guarded(self.replica.turn):
            self.request_turn()

    def _tick(self) -> None:
        self.request_turn()
        sync_s = max(round(self.replica.pace.sync_s, 2), QUICK_SYNC_S)
        ping = Ping(self.ready, low_on_space=False, sync_s=sync_s)
        for peer in self.pipes:
            if self._told[peer] != ping:
                self._told[peer] = ping
                self.send(peer, ping)
        self._when_thawed(self._tick, 0.03 if self.replica.engine.leader is None else 0.101)
