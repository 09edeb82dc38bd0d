import pytest

from support.queue_machine import ClockedQueues


@pytest.fixture
def machine():
    return ClockedQueues()
