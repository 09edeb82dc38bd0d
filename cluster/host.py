"""Runs a replica on an asyncio loop, with real files, links, clocks and threads.

    _Joining --_take_part--> _TakingPart --_stand_down--> _Damaged --_start_over--> _Joining

Damage can also be found while joining. Any other failure ends `run`, whatever the state.
"""

import asyncio
import logging
import random
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from quorumq.cluster import readiness
from quorumq.cluster.disk.directory import DataDirectory, cluster_id
from quorumq.cluster.disk.files import DiskFolder
from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import Members
from quorumq.cluster.errors import CannotRun, Damaged, Diverged
from quorumq.cluster.health import Health
from quorumq.cluster.machine import Gate, StoredMachine, T, World
from quorumq.cluster.peers import founding
from quorumq.cluster.peers.address import Address
from quorumq.cluster.peers.links import Links
from quorumq.cluster.peers.messages import WIRE_VERSION, WIRE_VERSION_MIN, Hello, Message, Ping
from quorumq.cluster.peers.secret import Secrets
from quorumq.cluster.raft.forwarding import Request
from quorumq.cluster.raft.membership import Peer
from quorumq.cluster.raft.replica import Replica
from quorumq.cluster.raft.syncing import AT_ONCE_MAX
from quorumq.cluster.scrub import Scrub
from quorumq.cluster.sync_threads import SyncThreads

TICK_S = 0.05
_TIMER_GRAIN_S = 0.001  # uvloop counts whole milliseconds

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class HostSettings:
    listed: Mapping[str, Address]  # the nodes in --cluster
    checkpoint_bytes: int
    reserve_bytes: int
    # Time for the members of an existing cluster to call, in case `listed` is out of date.
    founding_wait_s: float
    state_bytes_max: int  # of memory


class _Joining:
    """The node waits for a cluster to adopt or to found."""


@dataclass
class _TakingPart:
    replica: Replica


@dataclass
class _Damaged:
    """The node leaves its files as they are until the others have a healthy majority."""

    damage: Damaged
    old_replica: Replica | None  # it stays open until its background jobs have ended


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
        self.taking_part = asyncio.Event()  # set in that state, for those who wait for it
        self.retiring = False  # the node is shutting down, which it may do in any state
        self.health = Health(
            self.name, directory.path, settings.reserve_bytes, settings.state_bytes_max
        )
        self.links = Links(self.name, secrets, self)
        self._settings, self._machine, self._gate = settings, machine, gate
        self._loop, self._sync_threads = asyncio.get_running_loop(), SyncThreads(AT_ONCE_MAX)
        self._world = World(
            time.monotonic,
            time.time,
            random.Random(),
            self.links,
            self._in_background,
            self._sync_off_loop,
            self._turn_after,
            self.health.space,
            observe,
        )
        self._started_at = time.monotonic()
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        self._turn_is_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._jobs: set[asyncio.Future[Any]] = set()
        self._state: _Joining | _TakingPart | _Damaged = _Joining()
        self._foreigners: dict[str, Hello] = {}  # by name, the peers of another cluster
        self.scrub, self.alarms = Scrub(machine.store.scrub), machine.store.alarms
        self._guarded(self._open)
        if self._stopped.done():
            self._stopped.result()

    @property
    def replica(self) -> Replica | None:
        return self._state.replica if isinstance(self._state, _TakingPart) else None

    @property
    def damage(self) -> Damaged | None:
        return self._state.damage if isinstance(self._state, _Damaged) else None

    @property
    def ready(self) -> bool:
        return (replica := self.replica) is not None and replica.ready and not self.retiring

    def why_not_ready(self) -> str:
        if self.retiring:
            return "It is shutting down."
        match self._state:
            case _Damaged(damage):
                return readiness.while_damaged(damage)
            case _TakingPart(replica):
                address = self._settings.listed[self.name]
                return readiness.while_taking_part(replica, self._machine, self.directory, address)
        obstacle = founding.obstacle_to_founding(self.hello(), self.links.hellos)
        return readiness.while_joining(obstacle, self.directory)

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
        assert isinstance(self._state, _TakingPart), "wait for `taking_part` first"
        self.request_turn()
        return self._state.replica.submit(command, on_result)

    def abandon(self, request: Request) -> None:
        if self.replica:
            self.request_turn()
            self.replica.abandon(request)

    def request_turn(self) -> None:
        if not self._turn_is_due:  # whatever else this pass of the loop reads shares the turn
            self._turn_is_due = True
            self._loop.call_soon(self._turn)

    def _turn_after(self, seconds: float) -> None:
        """The earliest timer is enough, since its turn asks again if it has come too soon."""

        def ring() -> None:
            self._timer = None
            self.request_turn()

        delay_s = max(seconds, _TIMER_GRAIN_S)
        if self._timer:
            if self._timer.when() <= self._loop.time() + delay_s + _TIMER_GRAIN_S:
                return
            self._timer.cancel()
        self._timer = self._loop.call_later(delay_s, ring)

    def _in_background(self, job: Callable[[], T], done: Callable[[T], Any]) -> None:
        replica = self.replica

        def finish(future: asyncio.Future[T]) -> None:
            self._jobs.discard(future)
            if replica is self.replica:
                self._guarded(self._measure_space)  # the job may have used or freed a lot
                self._guarded(lambda: done(future.result()))
            else:
                future.exception()  # the replica that wanted it is gone, so drop any failure

        future = self._loop.run_in_executor(None, job)
        self._jobs.add(future)
        future.add_done_callback(finish)

    def _sync_off_loop(self, job: Callable[[], T], done: Callable[[T], Any]) -> None:
        replica = self.replica

        def finish(outcome: T | Exception) -> None:
            if replica is not self.replica:
                return
            if isinstance(outcome, Exception):
                self.fail(outcome)
            else:
                self._guarded(done, outcome)

        self._sync_threads.run(job, finish)

    def fail(self, error: Exception) -> None:
        """After a failed write, damage or a broken invariant, not one more ack or reply leaves."""
        if isinstance(error, Damaged) and len(self.addresses()) > 1:
            self._stand_down(error)
        elif not self._stopped.done():
            self._stopped.set_exception(error)

    def retire(self) -> None:
        """Turn unready, tell the peers so at once, and stand in no more elections."""
        self.retiring = True
        self._do_chores()
        if self.replica:
            self.replica.engine.retiring = True

    def tell_peers(self, note: bytes) -> None:
        """Each peer finds the latest note in its `health.peers`."""
        self.health.own = structs.replace(self.health.own, note=note)
        self.links.ping_all()

    def check_list(self, listed: Mapping[str, Address]) -> None:
        founding.require_full_list(listed, self._members())

    def relist(self, listed: Mapping[str, Address]) -> None:
        """Take on a new --cluster, which has passed `check_list`."""
        before, self._settings = self._settings.listed, replace(self._settings, listed=listed)
        if self.replica:
            self.replica.membership.listed = {name: str(at) for name, at in listed.items()}
        # Only a hello tells the peers, but closing links can cost an election.
        if listed != before and (not self.replica or listed[self.name] != before[self.name]):
            self.links.close_all()

    # What the links ask and tell.

    def addresses(self) -> Mapping[str, Address]:
        """This node's own list wins, since a peer may have another address as seen from here."""
        recorded = {each.name: Address.parse(each.address) for each in self._members()}
        return {**recorded, **self._settings.listed}

    def hello(self) -> Hello:
        identity = self.directory.identity
        return Hello(
            name=self.name,
            wire_version=WIRE_VERSION,
            wire_version_min=WIRE_VERSION_MIN,
            machine_version=self._machine.version,
            node_id=identity.node_id,
            listed=tuple(sorted(self._settings.listed)),
            founders=identity.founders,
            members=tuple(each.name for each in self._members()),
            has_history=self.directory.has_history or self.damage is not None,
            restored=identity.restored,
            supersedes=identity.supersedes,
            address=str(self._settings.listed[self.name]),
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
        elif hello.members:  # the peer takes part too
            self._guarded(self.replica.link_opened, Peer.from_hello(hello))

    def closed(self, hello: Hello) -> None:
        self.health.peers.pop(hello.name, None)
        if (replica := self.replica) and hello.node_id in replica.peers:
            self._guarded(replica.link_closed, hello.node_id)

    def received(self, hello: Hello, message: Message) -> None:
        if isinstance(message, Ping):
            self.health.note_ping(hello.name, message)
        if (replica := self.replica) and hello.node_id in replica.peers:
            self._guarded(replica.receive, hello.node_id, message)

    # The transitions, and what leads to each.

    def _take_part(self) -> None:
        folder, checkpoint_bytes = DiskFolder(self.directory.group), self._settings.checkpoint_bytes
        node_id, machine, world = self.directory.identity.node_id, self._machine, self._world
        log = Log(folder, segment_bytes=checkpoint_bytes // 2)
        try:
            checkpoint = machine.open()
            replica = Replica(
                node_id, log, machine, checkpoint, self._gate, folder, checkpoint_bytes, world
            )
        except Damaged:
            log.close()
            raise
        replica.membership.listed = {name: str(at) for name, at in self._settings.listed.items()}
        self._state = _TakingPart(replica)
        self.check_list(self._settings.listed)
        self.taking_part.set()

    def _stand_down(self, damage: Damaged) -> None:
        logger.error("%s", damage)
        if isinstance(self._state, _Damaged):
            self._state.damage = damage
        else:
            self._state = _Damaged(damage, self.replica)
        self.taking_part.clear()
        self.links.close_all()
        self.health.update(None, False, self.why_not_ready)  # or a new link would hear "ready"

    def _start_over(self, damage: Damaged) -> None:
        self._machine.close()
        aside = self.directory.set_aside(str(damage))
        logger.warning(
            "Moved the %s files to %s. Rebuilding from the other nodes. To get the "
            "messages out of that folder, use `quorumq salvage`.",
            "diverged" if isinstance(damage, Diverged) else "damaged",
            aside,
        )
        self._state = _Joining()
        self.links.close_all()

    def _open(self) -> None:
        self.directory.open()
        if self.directory.identity.founders:
            self._take_part()

    def _try_to_take_part(self) -> None:
        if isinstance(self._state, _Damaged):
            self._try_to_start_over(self._state)
            return
        ours, peers = self.hello(), self.links.hellos
        if sponsor := founding.sponsor_among(peers.values()):
            self._join(sponsor.founders, sponsor.supersedes)
        elif time.monotonic() - self._started_at >= self._settings.founding_wait_s and (
            founders := founding.found(ours, peers, self._settings.listed)
        ):
            self._join(founders, ())

    def _join(self, founders: Members, supersedes: tuple[str, ...]) -> None:
        self.directory.join(founders, supersedes, self._machine)
        self.links.close_all()  # the next hello will name the cluster
        self._take_part()
        logger.info("Joined cluster %s.", cluster_id(founders))

    def _try_to_start_over(self, state: _Damaged) -> None:
        if state.old_replica and not self._jobs:
            state.old_replica.close()
            state.old_replica = None
        hellos = self.links.hellos
        ready = [hellos[name] for name, ping in self.health.peers.items() if ping.ready]
        if not state.old_replica and founding.has_healthy_majority(ready):
            self._start_over(state.damage)

    def _members(self) -> Members:
        return self.replica.engine.members if self.replica else ()

    # The loop.

    def _guarded(self, step: Callable[..., object], *arguments: object) -> None:
        if not self._stopped.done():
            try:
                step(*arguments)
            except Exception as error:
                self.fail(error)
            self.request_turn()

    def _turn(self) -> None:
        self._turn_is_due = False
        if isinstance(self._state, _TakingPart) and not self._stopped.done():
            try:
                if self._state.replica.turn():
                    self.request_turn()
            except Exception as error:
                self.fail(error)

    async def _tick(self) -> None:
        while True:
            self._guarded(self._do_chores)
            # Without a leader no messages come, so only a tick can notice the election timer.
            pause_s = TICK_S if self.replica and self.replica.engine.leader else TICK_S / 5
            due = time.monotonic() + pause_s
            await asyncio.sleep(pause_s)
            self._world.observe("stall", max(time.monotonic() - due, 0))

    def _measure_space(self) -> None:
        self.health.measure_space(self._machine.store.stored_bytes)
        self._machine.store.is_tight = self.health.space.is_tight

    def _do_chores(self) -> None:
        self._measure_space()
        if self.replica is None:
            self._try_to_take_part()
        else:
            self.check_list(self._settings.listed)
            self.scrub.step(self.replica)
        if self.health.update(self.replica, self.ready, self.why_not_ready):
            self.links.ping_all()
