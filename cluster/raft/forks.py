"""Keeps a node from following, or voting for, a history that lacks what it knows is committed.

That takes a disk that went back in time (see `history.py`). The node ignores such a leader. If the
leader carries on all the same, it has a majority without this node, which must then rebuild.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from quorumq.cluster.disk.log import Log, mark_of
from quorumq.cluster.entries import UNKNOWN_MARK
from quorumq.cluster.errors import Diverged
from quorumq.cluster.peers.messages import Body
from quorumq.cluster.raft.history import History, Lineage, lineage

# A leader without a majority steps down after half this time and half this many appends.
OUTVOTED_AFTER_S = 3.0
OUTVOTED_AFTER_APPENDS = 30

logger = logging.getLogger(__name__)


@dataclass
class _Refusal:
    term: int
    since: float
    appends: int = 0


class ForkWatch:
    def __init__(self, log: Log, history: History, monotonic: Callable[[], float]) -> None:
        self.disputed_term: int | None = None  # the last term in which a peer showed a fork
        self._log, self._history, self._monotonic = log, history, monotonic
        self._refusals: dict[int, _Refusal] = {}  # by leader

    def leaves_out(self, committed: int, message: Body) -> bool:
        """Do the eras in a candidate's or leader's message show another history than ours?"""
        eras = message.get("eras")
        return eras is not None and lineage(self._history.point(committed), eras) is Lineage.FORK

    def refuses(self, leader: int, append: Body, committed: int) -> bool:
        refusal = self._refusals.get(leader)
        if refusal is None or refusal.term != append["term"]:
            if not self._contradicts(append, committed):
                return False
            refusal = self._refusals[leader] = _Refusal(append["term"], self._monotonic())
            logger.error(
                "The leader of term %d lacks entries that this node knows were committed. Some "
                "node's data has gone back in time. This node will not follow it.",
                refusal.term,
            )
        refusal.appends, self.disputed_term = refusal.appends + 1, refusal.term
        lasted_s = self._monotonic() - refusal.since
        if refusal.appends > OUTVOTED_AFTER_APPENDS and lasted_s > OUTVOTED_AFTER_S:
            raise Diverged(
                f"The other nodes have a different history than this node's, which is committed "
                f"up to entry {committed}. Was one of them restored from a copy or a snapshot? "
                "ACKNOWLEDGED MESSAGES MAY EXIST ONLY HERE."
            )
        return True

    def _contradicts(self, append: Body, committed: int) -> bool:
        holds, previous = self._log.holds, append["prevLogIdx"]
        if append.get("end", committed) < committed or self.leaves_out(committed, append):
            return True
        if previous > committed:
            return False
        overlap = append.get("entries", ())[: committed - previous]
        return not (
            holds(previous, append["prevLogTerm"], append.get("mark", UNKNOWN_MARK))
            and all(holds(index, term, mark_of(index, term, data)) for data, index, term in overlap)
        )
