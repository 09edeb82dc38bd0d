"""The token bucket of MaximumReceivesPerSecond.

It is replicated, and fills by the entries' clock, so a failover neither refills nor empties it. It
holds a second's worth of messages, and at least one. All arithmetic is in whole numbers.
"""

from decimal import Decimal

from quorumq.node.queues.rows import RateBucket

_MESSAGE = 10**12  # in the bucket's units; a million of them fit in the 64 bits that are stored


class Rate:
    def __init__(self, per_second: Decimal, bucket: RateBucket) -> None:
        self._bucket = bucket
        self._per_ms = int(per_second * _MESSAGE / 1000)
        self._burst = max(self._per_ms * 1000, _MESSAGE)

    def allowance(self, now_ms: int) -> int:
        return (self._burst - self._used(now_ms)) // _MESSAGE

    def spend(self, count: int, now_ms: int) -> None:
        self._bucket.used = self._used(now_ms) + count * _MESSAGE
        self._bucket.at_ms = now_ms

    def messages_in(self, ms: int) -> int:
        return self._per_ms * ms // _MESSAGE

    def allows_at_ms(self, count: int) -> int:
        """When the allowance reaches `count`, which must be within the burst."""
        lacking = self._used(self._bucket.at_ms) + count * _MESSAGE - self._burst
        return self._bucket.at_ms - (-lacking // self._per_ms)

    def _used(self, now_ms: int) -> int:
        used = min(self._bucket.used, self._burst)  # the rate may have been lowered since
        return max(used - (now_ms - self._bucket.at_ms) * self._per_ms, 0)
