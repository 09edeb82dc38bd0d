import pytest

from support import protocols, sdk

LONG_S = 3600  # no timeout may run out by itself, however slow the machine


@pytest.fixture(scope="session", params=protocols.PROTOCOLS)
def sqs(request, shared_cluster):
    return protocols.EveryNode(request.param, shared_cluster.nodes)


@pytest.fixture
def url(sqs):
    return sdk.new_queue(sqs, VisibilityTimeout=LONG_S)


@pytest.fixture
def fifo(sqs):
    return sdk.new_queue(sqs, fifo=True, VisibilityTimeout=LONG_S)


@pytest.fixture(scope="session")
def plain_sqs(shared_cluster):
    """Sets the scene for requests that are written by hand."""
    return protocols.EveryNode("json", shared_cluster.nodes)


@pytest.fixture
def queue(plain_sqs):
    """A queue's name, which also serves as its URL."""
    return protocols.name_of(sdk.new_queue(plain_sqs, VisibilityTimeout=LONG_S))


@pytest.fixture
def node(shared_cluster):
    return shared_cluster.followers()[0]
