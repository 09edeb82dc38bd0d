import pytest

from support.namespaces import Network


@pytest.fixture
def network(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Network(tmp_path) as network:
        yield network
