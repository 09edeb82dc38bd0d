"""A test of actions runs in memory, unless it asks for a node or `--fronts` is given."""

import functools

import pytest

from support import protocols, sdk
from support.in_memory import InMemoryNode

LONG_S = 3600  # no timeout may run out by itself, however slow the machine

_every_node = functools.cache(protocols.EveryNode)


@pytest.fixture(scope="session")
def in_memory():
    return InMemoryNode()


@pytest.fixture
def nodes(request):
    is_forced = request.config.getoption("--fronts") and "in_memory" not in request.fixturenames
    if is_forced or "shared_cluster" in request.fixturenames:
        return tuple(request.getfixturevalue("shared_cluster").nodes)
    return (request.getfixturevalue("in_memory"),)


@pytest.fixture(params=protocols.PROTOCOLS)
def sqs(request, nodes):
    return _every_node(request.param, nodes)


@pytest.fixture
def url(sqs):
    return sdk.new_queue(sqs, VisibilityTimeout=LONG_S)


@pytest.fixture
def fifo(sqs):
    return sdk.new_queue(sqs, fifo=True, VisibilityTimeout=LONG_S)


@pytest.fixture
def plain_sqs(nodes):
    """Sets the scene for requests that are written by hand."""
    return _every_node("json", nodes)


@pytest.fixture
def queue(plain_sqs):
    """A queue's name, which also serves as its URL."""
    return protocols.name_of(sdk.new_queue(plain_sqs, VisibilityTimeout=LONG_S))


@pytest.fixture
def node(shared_cluster):
    return shared_cluster.followers()[0]
