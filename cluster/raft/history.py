"""Tells whether two logs share a history, even after a disk has gone back in time.

Raft takes an index and a term to name one entry. A node that is restored from a copy forgets its
votes, so a term can have two leaders, who write different entries at one index. So each entry also
has a mark, its checksum. No two leaders write the same bytes, so logs that agree on one mark agree
on all before it. What has been trimmed is summed up as eras, one for each leadership.
"""

from collections.abc import Sequence
from enum import Enum, auto

from msgspec import structs

from quorumq.cluster.disk.log import Log
from quorumq.cluster.entries import UNKNOWN_MARK, Era, Point, Position, marks_agree

ERAS_MAX = 1000


class Lineage(Enum):
    ANCESTOR = auto()
    FORK = auto()
    UNKNOWN = auto()  # the eras do not reach back far enough


def lineage(point: Point, eras: Sequence[Sequence[int]]) -> Lineage:
    """How a point of one history relates to another history, which is at least as long."""
    for start, term, mark in reversed(eras):
        if start <= point.index:
            same = term == point.era.term and marks_agree(mark, point.era.mark)
            return Lineage.ANCESTOR if same else Lineage.FORK
    return Lineage.UNKNOWN


class History:
    def __init__(self, log: Log, checkpoint: Position) -> None:
        self._log = log
        self.start_from(checkpoint)

    def start_from(self, checkpoint: Position) -> None:
        self._index = checkpoint.index
        self._eras = checkpoint.eras or (Era(checkpoint.index, checkpoint.term, UNKNOWN_MARK),)

    def eras(self, through: int) -> tuple[Era, ...]:
        log, eras, index = self._log, list(self._eras), self._index
        while (index := log.end_of_term(index) + 1) <= through:
            eras.append(Era(index, log.term_at(index), log.mark_at(index)))
        return tuple(eras[-ERAS_MAX:])

    def point(self, index: int) -> Point:
        return Point(index, self.eras(index)[-1])

    def sum_up(self, position: Position) -> Position:
        """Add what a checkpoint must remember once the log before it is trimmed."""
        index = position.index
        position = structs.replace(position, mark=self._log.mark_at(index), eras=self.eras(index))
        self.start_from(position)
        return position
