"""The follower's side of a snapshot, for when it has fallen behind the leader's log.

    idle -> downloading -> loading -> loaded -> installing -> idle

Installing first frees the payloads that the new state does not name, and then swaps the state.
Each step leaves a sound checkpoint that knows which payloads it lacks; `backfill.py` gets those.
"""

from collections.abc import Callable
from enum import Enum, auto

from quorumq.cluster.entries import Position
from quorumq.cluster.machine import NEVER, Machine, Snapshot, World
from quorumq.cluster.peers.messages import StateChunk
from quorumq.cluster.raft.downloads import StateDownload
from quorumq.cluster.raft.membership import Peer

ASK_AGAIN_S = 0.5
REST_S = 5.0  # after a snapshot that was of no use, since the next may be no better


class _Step(Enum):
    IDLE = auto()
    DOWNLOADING = auto()
    LOADING = auto()
    LOADED = auto()
    INSTALLING = auto()


class SnapshotReceiver:
    def __init__(self, machine: Machine, world: World) -> None:
        self.loaded: Snapshot | None = None  # waits for `install` or `reject`
        self.short_bytes = 0  # how much more disk space the last attempt needed
        self._machine, self._world = machine, world
        self._step = _Step.IDLE
        self._download: StateDownload | None = None
        self._source = 0
        self._ask_at = NEVER

    @property
    def is_installing(self) -> bool:
        return self._step is _Step.INSTALLING

    def want(self, source: Peer) -> None:
        if source.id != self._source:
            self.stop()
        if self._world.monotonic() < self._ask_at:
            return
        if self._step is _Step.IDLE:
            self._step, self._source = _Step.DOWNLOADING, source.id
            self._download = StateDownload(self._machine)
        if self._step is _Step.DOWNLOADING:
            self._ask()

    def stop(self) -> None:
        self.short_bytes = 0
        if self._step is _Step.DOWNLOADING:
            self.reset()

    def take(self, peer: int, chunk: StateChunk) -> None:
        download = self._download
        if peer != self._source or self._step is not _Step.DOWNLOADING:
            return
        if not (download and download.take(chunk)):
            return
        self._ask()  # after the last chunk, this tells the leader that it can let go of its copy
        if download.is_complete:
            self._step = _Step.LOADING
            self._world.background(download.load, self._loaded)

    def reject(self) -> None:
        self.reset()
        self._ask_at = self._world.monotonic() + REST_S

    def install(self, reuse_payloads: bool, installed: Callable[[Position], None]) -> None:
        """Nothing else may touch the machine or its checkpoint until this has ended."""
        snapshot, self.loaded, self._step = self.loaded, None, _Step.INSTALLING
        assert snapshot

        def store(needed_bytes: int) -> None:
            if self._has_room(needed_bytes):
                self._world.background(snapshot.store, adopt)

        def adopt(_: None) -> None:
            snapshot.adopt()
            self.reset()
            installed(snapshot.position)

        self._world.background(lambda: snapshot.make_room(reuse_payloads), store)

    def _has_room(self, needed_bytes: int) -> bool:
        self.short_bytes = max(needed_bytes - self._world.space.usable_bytes, 0)
        if self.short_bytes:
            self.reject()
        return not self.short_bytes

    def _ask(self) -> None:
        assert self._download
        self._ask_at = self._world.monotonic() + ASK_AGAIN_S
        self._world.network.send(self._source, self._download.request())

    def _loaded(self, snapshot: Snapshot) -> None:
        self._step, self.loaded = _Step.LOADED, snapshot

    def reset(self) -> None:
        self._step, self._download, self.loaded = _Step.IDLE, None, None
