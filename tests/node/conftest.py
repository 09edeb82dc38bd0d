import resource
from contextlib import ExitStack

import pytest

from support.queue_machine import ClockedQueues


@pytest.fixture
def machine():
    return ClockedQueues()


@pytest.fixture
def held():
    """Closes the test's connections, of which there may be more than a shell's usual limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(10_000, hard)), hard))
    with ExitStack() as stack:
        yield stack
