"""The Python client. It speaks only HTTP, and imports nothing of the server."""

from importlib import import_module
from typing import TYPE_CHECKING

from quorumq.client.errors import Misconfigured, QuorumqError, Refused, Unreachable
from quorumq.client.messages import Counts, Message, Sent, Typed

if TYPE_CHECKING:
    from quorumq.client.async_client import Client
    from quorumq.client.blocking import (
        BlockingClient,
        BlockingConsumer,
        BlockingQueue,
        BlockingTopic,
    )
    from quorumq.client.consumer import Consumer
    from quorumq.client.credentials import Credentials
    from quorumq.client.queues import Queue
    from quorumq.client.topics import Subscription, Topic

__all__ = [
    "BlockingClient",
    "BlockingConsumer",
    "BlockingQueue",
    "BlockingTopic",
    "Client",
    "Consumer",
    "Counts",
    "Credentials",
    "Message",
    "Misconfigured",
    "Queue",
    "QuorumqError",
    "Refused",
    "Sent",
    "Subscription",
    "Topic",
    "Typed",
    "Unreachable",
]

# These load on demand, so that a new worker process does not wait for aiohttp.
_MODULES = {
    "BlockingClient": "blocking",
    "BlockingConsumer": "blocking",
    "BlockingQueue": "blocking",
    "BlockingTopic": "blocking",
    "Client": "async_client",
    "Consumer": "consumer",
    "Credentials": "credentials",
    "Queue": "queues",
    "Subscription": "topics",
    "Topic": "topics",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
