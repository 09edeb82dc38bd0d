"""A connection that moves on to the next URL whenever a step fails or times out."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from quorumq.chaos.bench.drivers.amqp import Amqp
from quorumq.chaos.bench.drivers.driver import BrokerDriver, Load, Refused
from quorumq.chaos.bench.drivers.nats import Nats
from quorumq.chaos.bench.drivers.sns import Sns
from quorumq.chaos.bench.drivers.sqs import Sqs
from quorumq.chaos.bench.drivers.sqs_query import SqsQuery

_DRIVERS: dict[str, type[BrokerDriver]] = {"http": Sqs, "https": Sqs, "nats": Nats, "amqp": Amqp}

T = TypeVar("T")


def _driver_for(load: Load, scheme: str) -> type[BrokerDriver]:
    if (kind := _DRIVERS[scheme]) is not Sqs:
        return kind
    if load.fanout:
        return Sns
    return SqsQuery if load.protocol == "query" else Sqs


class RetryingClient:
    def __init__(
        self,
        load: Load,
        errors: Counter[str],
        number: int,
        per_call: int,
        timeout_s: float | None,
        queue_number: int = 0,
    ) -> None:
        self._load, self._errors, self._url_number = load, errors, number
        self._per_call, self._timeout_s = per_call, timeout_s
        self._queue_number = queue_number
        self._driver: BrokerDriver | None = None

    async def retry(self, step: Callable[[BrokerDriver], Awaitable[T]]) -> T:
        urls = self._load.urls
        for attempt in itertools.count(1):
            try:
                if self._driver is None:
                    url = urls[self._url_number % len(urls)]
                    kind = _driver_for(self._load, url.scheme)
                    self._driver = kind(self._load, self._per_call, self._queue_number)
                    await asyncio.wait_for(self._driver.connect(url), self._timeout_s)
                if self._timeout_s is None:
                    return await step(self._driver)
                return await asyncio.wait_for(step(self._driver), self._timeout_s)
            except (OSError, Refused) as error:
                self._errors[f"{type(error).__name__} {error}"[:240].strip()] += 1
                self.close()
                self._url_number += 1
                if attempt % len(urls) == 0:  # every URL failed, so do not spin
                    await asyncio.sleep(0.01)
        raise AssertionError

    def close(self) -> None:
        if self._driver:
            self._driver.close()
            self._driver = None
