import pytest

from quorumq.cluster.raft import library
from support.raft_rig import Bench


@pytest.fixture(autouse=True)
def _small_messages(monkeypatch):
    """Two of the bench's entries fill an append."""
    monkeypatch.setattr(library, "APPEND_BYTES_FULL", 400)


@pytest.fixture
def three():
    bench = Bench(3)
    return bench, *bench.nodes


@pytest.fixture
def five():
    bench = Bench(5)
    return bench, *bench.nodes
