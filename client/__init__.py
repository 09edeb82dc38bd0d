"""The Python client. It speaks only HTTP, and imports nothing of the server."""

from importlib import import_module
from typing import TYPE_CHECKING

from quorumq.client.errors import Misconfigured, QuorumqError, Refused, Unreachable
from quorumq.client.messages import Counts, Message, Sent, Typed

if TYPE_CHECKING:
    from quorumq.client.blocking import (
        BlockingClient,
        BlockingConsumer,
        BlockingQueue,
        BlockingTopic,
    )
    from quorumq.client.consumer import Consumer
    from quorumq.client.credentials import Credentials
    from quorumq.client.queues import Client, Queue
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

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # These names load on demand, so that a new worker process does not wait for aiohttp.
        modules = "credentials", "topics", "queues", "consumer", "blocking"
        for module in modules if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
