import pytest

from support import sdk
from support.sns_calls import InTurn


@pytest.fixture(scope="session")
def sns(shared_cluster):
    return InTurn("sns", shared_cluster.nodes)


@pytest.fixture(scope="session")
def sqs(plain_sqs):
    """One protocol will do, as the queues only show what was published."""
    return plain_sqs


@pytest.fixture
def topic(sns):
    return sdk.new_topic(sns)


@pytest.fixture
def fifo_topic(sns):
    return sdk.new_topic(sns, fifo=True)
