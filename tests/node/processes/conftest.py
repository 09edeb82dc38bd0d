import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for


@pytest.fixture
def start(tmp_path, held):
    """Start one node with two fronts. `patch` is code that runs first in each of its processes."""

    def started(patch="", flags=(), wait=True, **environment):
        (tmp_path / "sitecustomize.py").write_text(patch)
        environment |= {"PYTHONPATH": str(tmp_path)}
        cluster = held.enter_context(Cluster(tmp_path, 1, ["--fronts", "2", *flags], environment))
        [node] = cluster.nodes
        node.start()
        if wait:
            cluster.start()
            wait_for(lambda: len(node.front_pids()) == 2, "both fronts")
        return node

    return started
