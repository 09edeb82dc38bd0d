import pytest

from quorumq.cluster import engine, snapshots
from support.bench import Bench


@pytest.fixture(autouse=True)
def _small_messages(monkeypatch):
    """Two of the bench's entries fill an append, and a snapshot takes several chunks."""
    monkeypatch.setattr(engine, "APPEND_BYTES_FULL", 400)
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 200)


@pytest.fixture
def three():
    bench = Bench(3)
    return bench, *bench.nodes


@pytest.fixture
def five():
    bench = Bench(5)
    return bench, *bench.nodes
