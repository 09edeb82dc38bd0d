import functools

import pytest

from support import sdk
from support.sns_calls import InTurn

_in_turn = functools.cache(InTurn)


@pytest.fixture
def sns(nodes):
    return _in_turn("sns", nodes)


@pytest.fixture
def sqs(plain_sqs):
    """One protocol will do, as the queues only show what was published."""
    return plain_sqs


@pytest.fixture
def topic(sns):
    return sdk.new_topic(sns)


@pytest.fixture
def fifo_topic(sns):
    return sdk.new_topic(sns, fifo=True)
