import pytest

from support import sdk
from support.browser import chromium, visits
from support.protocols import redrive_to


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    with visits(browser) as open_page:
        yield open_page


@pytest.fixture
def dead_letters(sqs):
    """Makes a source queue, and a dead-letter queue that holds these bodies of it."""

    def make(bodies):
        dead = sdk.new_queue(sqs)
        source = sdk.new_queue(sqs, RedrivePolicy=redrive_to(dead))
        sdk.send_all(sqs, source, bodies)
        while sdk.receive(sqs, source, VisibilityTimeout=0):
            pass
        assert sdk.counts(sqs, dead) == (len(bodies), 0, 0)
        return source, dead

    return make


@pytest.fixture
def node(shared_cluster):
    return shared_cluster.nodes[1]


@pytest.fixture
def sqs(node):
    return sdk.client(node.url)
