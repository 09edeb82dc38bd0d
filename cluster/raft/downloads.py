"""A snapshot on its way to this node, which asks for one chunk at a time."""

from quorumq.cluster.disk.interfaces import Folder
from quorumq.cluster.machine import Machine, Snapshot
from quorumq.cluster.peers.messages import FetchState, StateChunk


def remove_leftovers(folder: Folder) -> None:
    """A directory of format 1 may hold a whole checkpoint that was on its way."""
    for name in folder.names():
        if ".snapshot" in name:
            folder.remove(name)


class StateDownload:
    """The state without its payloads, which is small enough to gather in memory."""

    def __init__(self, machine: Machine) -> None:
        self.is_complete = False
        self._machine = machine
        self._transfer = 0
        self._chunks: list[bytes] = []

    def request(self) -> FetchState:
        return FetchState(self._transfer, len(self._chunks))

    def take(self, chunk: StateChunk) -> bool:
        """Return False for the answer to a request that was repeated."""
        if chunk.number == 0 and chunk.transfer != self._transfer:
            self._transfer, self._chunks = chunk.transfer, []
        if (chunk.transfer, chunk.number) != (self._transfer, len(self._chunks)):
            return False
        self._chunks.append(chunk.data)
        self.is_complete = len(self._chunks) == chunk.count
        return True

    def load(self) -> Snapshot:
        return self._machine.load_state(self._chunks)
