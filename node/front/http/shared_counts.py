"""What a node's fronts count together, so that its limits hold for all of them."""

import mmap

from quorumq.cluster.shared_count import INT_BYTES, SharedCount

_COUNT = 4


class SharedCounts:
    def __init__(self, shared: mmap.mmap | None = None, own: int = 0) -> None:
        """The default is for a node's only front."""
        memory = memoryview(bytearray(self.size_for(1)) if shared is None else shared)
        size = len(memory) // _COUNT
        self.fronts = size // INT_BYTES
        self._all = [SharedCount(memory[at : at + size], own) for at in range(0, len(memory), size)]
        self.connections, self.trusted, self.answer_bytes, self.place_in_line = self._all

    @staticmethod
    def size_for(fronts: int) -> int:
        return _COUNT * INT_BYTES * fronts

    def clear_own(self) -> None:
        for count in self._all:
            count.own = 0
