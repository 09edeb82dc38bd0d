"""Runs a replica on an asyncio loop, with real files, links, clocks and threads.

joining --> taking part --> damaged
   ^                           |  once the others have a healthy majority
   +------ files set aside <---+
"""

import asyncio
import logging
import random
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from quorumq.cluster.disk.directory import DataDirectory, cluster_id
from quorumq.cluster.disk.files import DiskFolder
from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import Members, Position
from quorumq.cluster.errors import CannotRun, Damaged, Diverged
from quorumq.cluster.health import Health
from quorumq.cluster.machine import Gate, Machine, World
from quorumq.cluster.peers import founding
from quorumq.cluster.peers.address import Address
from quorumq.cluster.peers.links import Links
from quorumq.cluster.peers.messages import WIRE_VERSION, WIRE_VERSION_MIN, Hello, Message, Ping
from quorumq.cluster.peers.secret import Secrets
from quorumq.cluster.raft.forwarding import Request
from quorumq.cluster.raft.membership import Peer
from quorumq.cluster.raft.replica import Replica
from quorumq.cluster.readiness import why_not_ready
from quorumq.cluster.scrub import Scrub

TICK_S = 0.05

T = TypeVar("T")
logger = logging.getLogger(__name__)


class StoredMachine(Machine, Protocol):
    def create(self, position: Position) -> None:
        """Write the checkpoint of an empty state."""

    def refound(self, founders: Members) -> Position:
        """Make the restored checkpoint the first of a new cluster. Safe to repeat."""

    def open(self) -> Position:
        """Verify and load the checkpoint, changing nothing."""

    def conserve_space(self, is_tight: bool) -> None:
        """While space is tight, checkpoints give back to the disk all that they do not use."""

    def scrub(self, bytes_max: int) -> bool:
        """Off the loop: verify the next part of the checkpoint. Say whether it was the last."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class HostSettings:
    listed: Mapping[str, Address]
    checkpoint_bytes: int
    reserve_bytes: int
    # Time for the members of an existing cluster to call, in case `listed` is out of date.
    founding_wait_s: float


class Host:
    def __init__(
        self,
        directory: DataDirectory,
        secrets: Secrets,
        settings: HostSettings,
        machine: StoredMachine,
        gate: Gate,
        observe: Callable[[str, float], None],
    ) -> None:
        self.name = directory.identity.name
        self.directory = directory
        self.replica: Replica | None = None
        self.taking_part = asyncio.Event()
        self.damage: Damaged | None = None
        self.retiring = False
        self.health = Health(self.name, directory.path, settings.reserve_bytes)
        self.links = Links(self.name, secrets, self)
        self._settings, self._machine, self._gate = settings, machine, gate
        self._loop = asyncio.get_running_loop()
        self._world = World(
            time.monotonic,
            time.time,
            random.Random(),
            self.links,
            self.in_background,
            self.health.space,
            observe,
        )
        self._started_at = time.monotonic()
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        self._turn_is_due = False
        self._jobs: set[asyncio.Future[Any]] = set()
        self._abandoned: Replica | None = None  # found damaged, and waiting for its jobs to end
        self._foreigners: dict[str, Hello] = {}
        self.scrub = Scrub(machine.scrub)
        self._guarded(self._open)
        if self._stopped.done():
            self._stopped.result()

    @property
    def ready(self) -> bool:
        return self.replica is not None and self.replica.ready and not self.retiring

    async def run(self, listening: socket.socket) -> None:
        """Take part until cancelled, or raise what made that unsafe."""
        tasks = [asyncio.create_task(job) for job in (self.links.run(listening), self._tick())]
        try:
            ended, _ = await asyncio.wait(
                [self._stopped, *tasks], return_when=asyncio.FIRST_COMPLETED
            )
            ended.pop().result()
        finally:
            self._stopped.cancel()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def submit(self, command: bytes, on_result: Callable[[object], None]) -> Request:
        assert self.replica, "wait for `taking_part` first"
        self.request_turn()
        return self.replica.submit(command, on_result)

    def abandon(self, request: Request) -> None:
        if self.replica:
            self.request_turn()
            self.replica.abandon(request)

    def request_turn(self) -> None:
        if not self._turn_is_due:  # whatever else this pass of the loop reads shares the turn
            self._turn_is_due = True
            self._loop.call_soon(self._turn)

    def in_background(self, job: Callable[[], T], done: Callable[[T], Any]) -> None:
        replica = self.replica

        def finish(future: asyncio.Future[T]) -> None:
            self._jobs.discard(future)
            if replica is self.replica:
                self._guarded(self._measure_space)  # the job may have used or freed a lot
                self._guarded(lambda: done(future.result()))
            else:
                future.exception()  # nobody needs it now

        future = self._loop.run_in_executor(None, job)
        self._jobs.add(future)
        future.add_done_callback(finish)

    def fail(self, error: Exception) -> None:
        """After a failed write, damage or a broken invariant, not one more ack or reply leaves."""
        if isinstance(error, Damaged) and len(self.addresses()) > 1:
            logger.error("%s", error)
            self.damage, self._abandoned = error, self._abandoned or self.replica
            self.replica = None
            self.taking_part.clear()
            self.links.close_all()
        elif not self._stopped.done():
            self._stopped.set_exception(error)

    # What the links ask and tell.

    def addresses(self) -> Mapping[str, Address]:
        """What this node was told wins, since a peer may look different from here."""
        members = self.replica.engine.members if self.replica else ()
        return {each.name: Address.parse(each.address) for each in members} | dict(
            self._settings.listed
        )

    def hello(self) -> Hello:
        identity = self.directory.identity
        return Hello(
            self.name,
            WIRE_VERSION,
            WIRE_VERSION_MIN,
            self._machine.version,
            identity.node_id,
            tuple(sorted(self._settings.listed)),
            identity.founders,
            tuple(each.name for each in self.replica.engine.members) if self.replica else (),
            self.directory.has_history or self.damage is not None,
            identity.restored,
            identity.supersedes,
            str(self._settings.listed[self.name]),
        )

    def ping(self) -> Ping:
        return self.health.own

    def objection(self, hello: Hello) -> str | None:
        ours = self.hello()
        self._foreigners.pop(hello.name, None)
        if founding.is_foreign(ours, hello):
            self._foreigners[hello.name] = hello
            if reason := founding.reason_to_stop(ours, self._foreigners.values()):
                self.fail(CannotRun(reason))
        return founding.objection(ours, hello)

    def opened(self, hello: Hello) -> None:
        if self.replica is None:
            self._guarded(self._try_to_take_part)
        elif hello.seats:
            peer = Peer(
                hello.node_id,
                hello.name,
                hello.machine_version,
                wire_version=hello.wire_version,
                address=hello.address,
                lists_only_itself=len(hello.listed) == 1,
            )
            self._guarded(self.replica.link_opened, peer)

    def closed(self, hello: Hello) -> None:
        self.health.peers.pop(hello.name, None)
        if self.replica and hello.node_id in self.replica.peers:
            self._guarded(self.replica.link_closed, hello.node_id)

    def received(self, hello: Hello, message: Message) -> None:
        if isinstance(message, Ping):
            self.health.peers[hello.name] = message
        if self.replica and hello.node_id in self.replica.peers:
            self._guarded(self.replica.receive, hello.node_id, message)

    def _open(self) -> None:
        self.directory.open()
        if self.directory.identity.founders:
            self._start_replica()

    def _try_to_take_part(self) -> None:
        if self.damage:
            self._try_to_set_aside()
            return
        ours, peers = self.hello(), self.links.hellos
        if sponsor := founding.sponsor_among(peers.values()):
            self._join(sponsor.founders, sponsor.supersedes)
        elif time.monotonic() - self._started_at >= self._settings.founding_wait_s and (
            founders := founding.found(ours, peers, self._settings.listed)
        ):
            self._join(founders, ())

    def _join(self, founders: Members, supersedes: tuple[str, ...]) -> None:
        identity = self.directory.identity
        if identity.restored and all(each.id != identity.node_id for each in founders):
            raise CannotRun(
                f"{self.directory.path} holds a restored backup, but the other nodes already "
                "form a cluster. To join it, start this node on an empty --data."
            )

        def create_files() -> None:
            if identity.restored:
                position = self._machine.refound(founders)
            else:
                self._machine.create(position := Position.initial(founders))
            Log.create(DiskFolder(self.directory.group), position.index)

        self.directory.join(founders, supersedes, create_files)
        self.links.close_all()  # the next hello will name the cluster
        self._start_replica()
        logger.info("Joined cluster %s.", cluster_id(founders))

    def _start_replica(self) -> None:
        folder, checkpoint_bytes = DiskFolder(self.directory.group), self._settings.checkpoint_bytes
        log = Log(folder, segment_bytes=checkpoint_bytes // 2)
        try:
            self.replica = Replica(
                self.directory.identity.node_id,
                log,
                self._machine,
                self._machine.open(),
                self._gate,
                folder,
                checkpoint_bytes,
                self._world,
            )
        except Damaged:
            log.close()
            raise
        listed = self._settings.listed
        self.replica.membership.listed = {name: str(address) for name, address in listed.items()}
        self._require_full_list(self.replica)
        self.taking_part.set()

    def _require_full_list(self, replica: Replica) -> None:
        if len(self._settings.listed) == 1 and len(members := replica.engine.members) > 1:
            raise CannotRun(
                f"--cluster lists only this node, but its cluster has {len(members)} members. If "
                "it lost its disk, it would found a second cluster. List them all: "
                + ",".join(f"{each.name}={each.address}" for each in members)
            )

    def _try_to_set_aside(self) -> None:
        if self._abandoned and not self._jobs:
            self._abandoned.close()
            self._abandoned = None
        hellos = self.links.hellos
        healthy = [hellos[name] for name, ping in self.health.peers.items() if ping.ready]
        if not self._abandoned and any(2 * len(healthy) > len(peer.seats) for peer in healthy):
            self._machine.close()
            aside = self.directory.set_aside(str(self.damage))
            logger.warning(
                "Moved the %s files to %s. Rebuilding from the other nodes. To get the "
                "messages out of that folder, use `quorumq salvage`.",
                "diverged" if isinstance(self.damage, Diverged) else "damaged",
                aside,
            )
            self.damage = None
            self.links.close_all()

    def _guarded(self, step: Callable[..., object], *arguments: object) -> None:
        if not self._stopped.done():
            try:
                step(*arguments)
            except Exception as error:
                self.fail(error)
            self.request_turn()

    def _turn(self) -> None:
        self._turn_is_due = False
        if self.replica and not self._stopped.done():
            try:
                if self.replica.turn():
                    self.request_turn()
            except Exception as error:
                self.fail(error)

    async def _tick(self) -> None:
        while True:
            self._guarded(self.look_around)
            # Without a leader, timers are what there is to wait for.
            pause_s = TICK_S if self.replica and self.replica.engine.leader else TICK_S / 5
            due = time.monotonic() + pause_s
            await asyncio.sleep(pause_s)
            self._world.observe("stall", max(time.monotonic() - due, 0))

    def _measure_space(self) -> None:
        self.health.measure_space()
        self._machine.conserve_space(self.health.space.is_tight)

    def look_around(self) -> None:
        self._measure_space()
        if self.replica is None:
            self._try_to_take_part()
        else:
            self._require_full_list(self.replica)
            self.scrub.step(self.replica)
        if self.health.update(self.replica, self.ready, self.why_not_ready):
            self.links.ping_all()

    def why_not_ready(self) -> str:
        if self.retiring:
            return "It is shutting down."
        if self.damage:
            return (
                f"{self.damage} Nothing was changed. Start the other nodes: once a majority is "
                "healthy, this node rebuilds from them. If they are lost, run `quorumq recover` "
                "on a node whose data is sound, or restore a backup."
            )
        if self.replica is None:
            obstacle = founding.obstacle_to_founding(self.hello(), self.links.hellos)
            return obstacle or "Waiting for the cluster to be founded."
        address = self._settings.listed[self.name]
        return why_not_ready(self.replica, self._machine, self.directory, address)
