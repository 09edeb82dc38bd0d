"""Decides when the machine's state is saved, which is what bounds the log and the memory."""

from quorumq.cluster.entries import Position
from quorumq.cluster.machine import Machine, World

INTERVAL_MAX_S = 30  # so that a quiet node also returns the space of what was deleted
_ENTRY_WEIGHT_BYTES = 500  # many tiny entries also take time to replay


class Checkpoints:
    def __init__(self, machine: Machine, saved: Position, every_bytes: int, world: World) -> None:
        self.saved_index = saved.index
        self.saving = False
        self.count = 0
        self.requested = False
        self._machine, self._every_bytes, self._world = machine, every_bytes, world
        self._unsaved_bytes = 0
        self._began_at = world.monotonic()

    @property
    def overdue(self) -> bool:
        """The disk is not keeping up. Applying must wait, which slows the senders."""
        return self.saving and self._unsaved_bytes >= 2 * self._every_bytes

    def applied(self, entry: bytes) -> None:
        self._unsaved_bytes += len(entry) + _ENTRY_WEIGHT_BYTES

    def installed(self, snapshot: Position) -> None:
        self.saved_index, self._unsaved_bytes = snapshot.index, 0

    def is_due(self) -> bool:
        if self.saving:
            return False
        waited = self.requested or self._world.monotonic() - self._began_at >= INTERVAL_MAX_S
        return (
            self._unsaved_bytes >= self._every_bytes
            or (waited and self._unsaved_bytes > 0)
            or self._machine.wants_checkpoint()
        )

    def begin(self, position: Position) -> None:
        def done(_: None) -> None:
            self._machine.saved()
            self.saved_index, self.saving = position.index, False
            self.count += 1
            self._world.observe("checkpoint", self._world.monotonic() - self._began_at)

        self.requested = False
        self.saving, self._unsaved_bytes, self._began_at = True, 0, self._world.monotonic()
        self._world.background(self._machine.freeze(position), done)
