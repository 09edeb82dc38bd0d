import pytest

from support.queue_machine import Machine


@pytest.fixture
def machine():
    return Machine()
