"""The Python client. It speaks only HTTP, and imports nothing of the server."""

from importlib import import_module
from typing import TYPE_CHECKING

from quorumq.client.errors import QuorumqError, Refused, Unreachable
from quorumq.client.messages import Counts, Message, Sent

if TYPE_CHECKING:
    from quorumq.client.blocking import BlockingClient, BlockingConsumer, BlockingQueue
    from quorumq.client.consumer import Consumer
    from quorumq.client.queues import Client, Queue
    from quorumq.client.transport import Credentials

__all__ = [
    "BlockingClient",
    "BlockingConsumer",
    "BlockingQueue",
    "Client",
    "Consumer",
    "Counts",
    "Credentials",
    "Message",
    "Queue",
    "QuorumqError",
    "Refused",
    "Sent",
    "Unreachable",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # These names load on demand, so that a new worker process does not wait for aiohttp.
        for module in ("transport", "queues", "consumer", "blocking") if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
