"""Decides when the machine's state is saved, which is what bounds the log and the memory.

Every node also saves at the first entry of each audit period, so that `audit.py` can compare them.
"""

from quorumq.cluster.entries import Position
from quorumq.cluster.machine import Machine, World
from quorumq.cluster.raft.history import History

INTERVAL_MAX_S = 30  # so that a quiet node also returns the space of what was deleted
AUDIT_PERIOD_MS = 10_000
_ENTRY_WEIGHT_BYTES = 500  # many tiny entries also take time to replay


class Checkpoints:
    def __init__(
        self, machine: Machine, history: History, saved: Position, every_bytes: int, world: World
    ) -> None:
        self.saved = saved
        self.saving = False
        self.count = 0
        self.requested = False
        self._machine, self._every_bytes, self._world = machine, every_bytes, world
        self._history = history
        self._unsaved_bytes = 0
        self._began_at = world.monotonic()

    @property
    def saved_index(self) -> int:
        return self.saved.index

    @property
    def overdue(self) -> bool:
        """The disk is not keeping up. Applying must wait, which slows the senders."""
        return self.saving and self._unsaved_bytes >= 2 * self._every_bytes

    def applied(self, entry: bytes, before: Position, after: Position) -> None:
        self._unsaved_bytes += len(entry) + _ENTRY_WEIGHT_BYTES
        period = after.stamp.now_ms // AUDIT_PERIOD_MS
        if period != before.stamp.now_ms // AUDIT_PERIOD_MS and not self.saving:
            self.begin(after)

    def installed(self, snapshot: Position) -> None:
        self.saved, self._unsaved_bytes = snapshot, 0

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
            self._machine.store.saved()
            self.saved, self.saving = position, False
            self.count += 1
            self._world.observe("checkpoint", self._world.monotonic() - self._began_at)

        self.requested = False
        self.saving, self._unsaved_bytes, self._began_at = True, 0, self._world.monotonic()
        self._world.background(self._machine.freeze(self._history.sum_up(position)), done)
