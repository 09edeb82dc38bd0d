"""The leader's side of a snapshot: its checkpoint's state, without the payloads, from memory.

The follower pulls one chunk at a time, so heartbeats never queue behind the snapshot, and a
broken link only delays the transfer. It then needs the log that follows the snapshot, which is
kept for it for a limited time. Only a chunk that it has not had before extends that time.
"""

from dataclasses import dataclass, field

from quorumq.cluster.machine import Machine, World
from quorumq.cluster.peers.messages import FetchState, StateChunk
from quorumq.cluster.raft.engine import Engine

CHUNK_BYTES = 1 << 20
KEEP_S = 20
INSTALL_S_PER_CHUNK = 0.5


@dataclass
class _Transfer:
    id: int
    index: int  # the snapshot ends at this entry or a later one
    until: float = float("inf")
    chunks: list[bytes] = field(default_factory=list)  # empty until exported, and once all are sent
    sent: int = 0


class SnapshotSender:
    def __init__(self, engine: Engine, machine: Machine, world: World) -> None:
        self._engine, self._machine, self._world = engine, machine, world
        self._transfers: dict[int, _Transfer] = {}

    def answer(self, peer: int, fetch: FetchState, saved_index: int) -> None:
        transfer = self._transfers.get(peer)
        if transfer and transfer.chunks:
            self._send(peer, transfer, fetch.number if fetch.transfer == transfer.id else 0)
        elif not transfer or transfer.sent:
            self._begin(peer, saved_index)

    def oldest_needed(self, saved_index: int) -> int:
        """The entry from which the log must be kept."""
        oldest, engine = saved_index, self._engine
        for peer, transfer in list(self._transfers.items()):
            reached = engine.reached(peer)
            caught_up = transfer.sent and not transfer.chunks and reached >= saved_index
            if caught_up or not engine.leads or self._world.monotonic() > transfer.until:
                del self._transfers[peer]
            else:
                oldest = min(oldest, max(transfer.index, reached))
        return oldest

    def _begin(self, peer: int, saved_index: int) -> None:
        def exported(chunks: list[bytes]) -> None:
            transfer.chunks = chunks
            self._send(peer, transfer, 0)

        transfer = _Transfer(self._world.random.getrandbits(62), saved_index)
        self._transfers[peer] = transfer
        self._world.background(lambda: self._machine.store.export_state(CHUNK_BYTES), exported)

    def _send(self, peer: int, transfer: _Transfer, number: int) -> None:
        count = len(transfer.chunks)
        if number == count:  # the follower has them all
            transfer.chunks = []
            return
        if number >= transfer.sent:
            transfer.sent = number + 1
            transfer.until = self._world.monotonic() + KEEP_S + count * INSTALL_S_PER_CHUNK
        if self._world.network.has_room(peer):
            chunk = StateChunk(transfer.id, number, count, transfer.chunks[number])
            self._world.network.send(peer, chunk)
