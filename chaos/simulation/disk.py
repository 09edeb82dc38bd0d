"""A folder in memory that loses what a real one may lose when the power fails."""

from collections.abc import Callable
from random import Random

SECTOR_BYTES = 512  # the unit that a disk writes whole or not at all


class PowerCut(BaseException):
    """Ends a simulated process in the middle of a step."""


def _write(content: bytearray, offset: int, data: bytes) -> None:
    if offset > len(content):
        content.extend(bytes(offset - len(content)))
    content[offset : offset + len(data)] = data


class SimulatedFile:
    def __init__(self, folder: "SimulatedFolder") -> None:
        self.content = bytearray()
        self.durable = bytearray()
        self.changes = 0
        self._folder = folder
        self._unsynced: list[tuple[int, bytes | None]] = []  # None truncates at the offset

    def size(self) -> int:
        return len(self.content)

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self.content[offset : offset + size])

    def write(self, offset: int, data: bytes) -> None:
        _write(self.content, offset, data)
        self._unsynced.append((offset, data))
        self.changes += 1

    def truncate(self, size: int) -> None:
        del self.content[size:]
        self._unsynced.append((size, None))
        self.changes += 1

    def sync(self) -> None:
        self._folder.before_sync()
        covered = self._folder.sync_covers.get(self, self.changes)
        self._persist(lambda: True, len(self._unsynced) - (self.changes - covered))

    def close(self) -> None:
        pass

    def lose_power(self, survives: Callable[[], bool]) -> None:
        self._persist(survives, len(self._unsynced))
        self.content = self.durable.copy()

    def _persist(self, survives: Callable[[], bool], count: int) -> None:
        changes = self._unsynced[: max(count, 0)]
        del self._unsynced[: len(changes)]
        for offset, data in changes:
            if data is None:
                if survives():
                    del self.durable[offset:]
                continue
            start = 0
            while start < len(data):
                end = start + SECTOR_BYTES - (offset + start) % SECTOR_BYTES
                if survives():
                    _write(self.durable, offset + start, data[start:end])
                start = end


class SimulatedFolder:
    def __init__(self) -> None:
        self.files: dict[str, SimulatedFile] = {}
        # While a sync that began earlier is ending: how many changes each file had by then.
        self.sync_covers: dict[SimulatedFile, int] = {}
        self.syncs_until_power_cut: int | None = None
        self.wait_for_sync: Callable[[], None] = lambda: None
        self._durable: dict[str, SimulatedFile] = {}

    def __str__(self) -> str:
        return "a simulated folder"

    def names(self) -> list[str]:
        return sorted(self.files)

    def open(self, name: str) -> SimulatedFile:
        if name not in self.files:
            self.files[name] = SimulatedFile(self)
        return self.files[name]

    def remove(self, name: str) -> None:
        self.files.pop(name, None)

    def rename(self, name: str, new_name: str) -> None:
        self.files[new_name] = self.files.pop(name)

    def sync(self) -> None:
        self.before_sync()
        self._durable = self.files.copy()

    def copy(self) -> "SimulatedFolder":
        """What a snapshot of the running server's disk would hold."""
        copy = SimulatedFolder()
        for name, file in self._durable.items():
            copy.open(name).write(0, bytes(file.durable))
            copy.open(name).sync()
        copy.sync()
        return copy

    def before_sync(self) -> None:
        self.wait_for_sync()
        if self.syncs_until_power_cut is not None:
            self.syncs_until_power_cut -= 1
            if self.syncs_until_power_cut < 0:
                raise PowerCut

    def lose_power(self, random: Random, survival: float) -> None:
        """Each unsynced sector, and each unsynced change of a name, survives by this chance."""

        def survives() -> bool:
            return random.random() < survival

        files = {}
        for name in sorted(self.files.keys() | self._durable.keys()):
            if file := (self.files if survives() else self._durable).get(name):
                file.lose_power(survives)
                files[name] = file
        self.files, self._durable, self.sync_covers = files, files.copy(), {}
        self.syncs_until_power_cut = None
