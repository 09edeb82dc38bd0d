"""Looks for what the nodes hide from their clients by rebuilding: damage, and differing replicas.

Both are violations, unless they concern a node whose data a fault has harmed.
"""

import shutil

from quorumq.chaos.harness.workload import Workload
from quorumq.chaos.judge.history import Crash, Divergence
from quorumq.chaos.real.cluster import RiggedCluster
from quorumq.chaos.real.probes import LogTail, set_aside_by


class SilentFailureWatch:
    def __init__(self, cluster: RiggedCluster) -> None:
        self._cluster = cluster
        self._logs = {node: LogTail(node) for node in cluster.nodes}
        self._lines_judged: set[str] = set()
        self._earlier_suspect = cluster.suspect  # a wipe may have cleared it since the last look

    async def heal(self, workload: Workload) -> None:
        """Heal the cluster, and record what no fault explains."""
        cluster = self._cluster
        await cluster.heal()
        if rebuilt := [node for node in cluster.nodes if set_aside_by(node)]:
            await cluster.wait_until_whole()  # a rebuild may have only just begun
        self.note_differences(workload)
        for node in rebuilt:
            if node is cluster.suspect:
                cluster.suspect = None
            else:
                detail = f"{node.name} found damage; see its log"
                workload.events.append(Crash(workload.now(), detail))
            for folder in set_aside_by(node):
                shutil.rmtree(folder)
        self._earlier_suspect = cluster.suspect

    def note_differences(self, workload: Workload) -> None:
        harmed = {node.name for node in (self._earlier_suspect, self._cluster.suspect) if node}
        for node, log in self._logs.items():
            for line in log.lines_with("differs from"):
                is_explained = node.name in harmed or any(f"state of {n} " in line for n in harmed)
                if not (is_explained or line in self._lines_judged):
                    workload.events.append(Divergence(node.name, line))
                self._lines_judged.add(line)
