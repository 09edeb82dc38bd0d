"""Runs a replica on an asyncio loop, with real files, links, clocks and threads."""

import asyncio
import logging
import random
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from quorumq.cluster.address import Address
from quorumq.cluster.directory import DataDirectory, cluster_id
from quorumq.cluster.entries import Member, Position
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.files import DiskFolder
from quorumq.cluster.forwarding import Request
from quorumq.cluster.founding import find_founders
from quorumq.cluster.links import Links
from quorumq.cluster.log import Log
from quorumq.cluster.machine import Gate, Machine, World
from quorumq.cluster.messages import WIRE_VERSION, Hello, Message
from quorumq.cluster.replica import Replica
from quorumq.cluster.secret import ClusterSecret

TICK_S = 0.02

T = TypeVar("T")
logger = logging.getLogger(__name__)


class StoredMachine(Machine, Protocol):
    def create(self, position: Position) -> None:
        """Write the checkpoint of an empty state."""

    def open(self) -> Position:
        """Verify and load the checkpoint, changing nothing."""


class Host:
    def __init__(
        self,
        directory: DataDirectory,
        listed: Mapping[str, Address],
        secret: ClusterSecret,
        machine: StoredMachine,
        gate: Gate,
        checkpoint_bytes: int,
    ) -> None:
        self.name = directory.identity.name
        self.replica: Replica | None = None  # until this node belongs to a cluster
        self.joined = asyncio.Event()
        self._directory, self._listed = directory, listed
        self._machine, self._gate, self._checkpoint_bytes = machine, gate, checkpoint_bytes
        self._loop = asyncio.get_running_loop()
        self._links = Links(self.name, listed, secret, self)
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        self._turn_is_due = False
        self._foreign_peers: set[str] = set()
        self._last_leader: tuple[int | None, int] = (None, 0)
        if directory.identity.founders:
            self._start_replica()
        else:
            self._try_to_join()

    @property
    def ready(self) -> bool:
        return self.replica is not None and self.replica.ready

    async def run(self, listening: socket.socket) -> None:
        """Take part until cancelled, or raise what made that unsafe."""
        tasks = [
            asyncio.create_task(self._links.run(listening)),
            asyncio.create_task(self._tick()),
        ]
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
        assert self.replica, "wait for `joined` first"
        self._request_turn()
        return self.replica.submit(command, on_result)

    def abandon(self, request: Request) -> None:
        assert self.replica
        self._request_turn()
        self.replica.abandon(request)

    def stop(self, error: Exception) -> None:
        """After a failed write or a broken invariant, not one more ack or reply may leave."""
        if not self._stopped.done():
            self._stopped.set_exception(error)

    def hello(self) -> Hello:
        identity = self._directory.identity
        names = sorted(self._listed)
        return Hello(WIRE_VERSION, self.name, identity.node_id, names, identity.founders)

    def objection(self, hello: Hello) -> str | None:
        ours = self.hello()
        if hello.wire_version != WIRE_VERSION:
            return (
                f"Node {hello.name!r} speaks peer protocol {hello.wire_version}, and this node "
                f"{WIRE_VERSION}. Upgrade the older one."
            )
        if hello.name == self.name or hello.listed != ours.listed:
            return (
                f"Node {hello.name!r} lists the nodes {hello.listed}, and this node, "
                f"{self.name!r}, lists {ours.listed}. Give each node its own --name and the "
                "same --cluster."
            )
        if hello.founders and ours.founders and hello.founders != ours.founders:
            objection = (
                f"{self._directory.path} belongs to cluster {cluster_id(ours.founders)}, but node "
                f"{hello.name!r} to cluster {cluster_id(hello.founders)}. Check --data and "
                "--cluster on both."
            )
            self._foreign_peers.add(hello.name)
            if 2 * len(self._foreign_peers) > len(self._listed):
                self.stop(CannotRun(objection))
            return objection
        self._foreign_peers.discard(hello.name)
        return None

    def opened(self, hello: Hello) -> None:
        if self.replica is None:
            self._guarded(self._try_to_join)
        elif hello.founders:
            peer = Member(hello.node_id, hello.name, str(self._listed[hello.name]))
            self._guarded(self.replica.link_opened, peer)

    def closed(self, hello: Hello) -> None:
        if self.replica and hello.node_id in self.replica.peers:
            self._guarded(self.replica.link_closed, hello.node_id)

    def received(self, hello: Hello, message: Message) -> None:
        if self.replica and hello.node_id in self.replica.peers:
            self._guarded(self.replica.receive, hello.node_id, message)

    def _try_to_join(self) -> None:
        hellos = self._links.hellos | {self.name: self.hello()}
        if founders := find_founders(self._listed, hellos, self.name):

            def create_files() -> None:
                Log.create(DiskFolder(self._directory.group))
                self._machine.create(Position.initial(founders))

            self._directory.join(founders, create_files)
            self._links.close_all()  # the next hello will name the cluster
            self._start_replica()
            logger.info("Joined cluster %s.", cluster_id(founders))

    def _start_replica(self) -> None:
        folder = DiskFolder(self._directory.group)
        names = [member.name for member in self._directory.identity.founders]
        if names != sorted(self._listed):
            raise CannotRun(
                f"{self._directory.path} belongs to a cluster of {', '.join(names)}, but this "
                f"node is configured for {', '.join(sorted(self._listed))}. Check the list of "
                "nodes, or choose another --data. Nothing was changed."
            )
        log = Log(folder, segment_bytes=self._checkpoint_bytes // 2)
        self.replica = Replica(
            self._directory.identity.node_id,
            log,
            self._machine,
            self._machine.open(),
            self._gate,
            folder,
            self._checkpoint_bytes,
            World(time.monotonic, time.time, random.Random(), self._links, self._in_background),
        )
        self.joined.set()

    def _in_background(self, job: Callable[[], T], done: Callable[[T], Any]) -> None:
        future = self._loop.run_in_executor(None, job)
        future.add_done_callback(lambda _: self._guarded(lambda: done(future.result())))

    def _guarded(self, step: Callable[..., object], *arguments: object) -> None:
        if not self._stopped.done():
            try:
                step(*arguments)
            except Exception as error:
                self.stop(error)
            self._request_turn()

    def _request_turn(self) -> None:
        if not self._turn_is_due:  # whatever else this pass of the loop reads shares the turn
            self._turn_is_due = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._turn_is_due = False
        if self.replica and not self._stopped.done():
            try:
                if self.replica.turn():
                    self._request_turn()
            except Exception as error:
                self.stop(error)

    async def _tick(self) -> None:
        while True:
            self._request_turn()
            await asyncio.sleep(TICK_S)
            if self.replica:
                self._log_leader(self.replica)

    def _log_leader(self, replica: Replica) -> None:
        engine = replica.engine
        if engine.leads and (engine.id, engine.term) != self._last_leader:
            logger.info("Leading in term %d.", engine.term)
        elif not engine.leads and self._last_leader[0] == engine.id:
            logger.warning("No longer leading.")
        self._last_leader = (engine.leader, engine.term)
