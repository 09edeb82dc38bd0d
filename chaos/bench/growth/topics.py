"""The growth scenario for one topic with as many subscriptions as a topic may have.

They get envelopes, which cost more than raw delivery. To receive every large copy would move tens
of gigabytes, so all queues' messages are counted, and only the first queue's are compared.
"""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import cast
from urllib.parse import quote

from quorumq.chaos.bench.drivers.sns import PUBLISH_BYTES_MAX, Sns
from quorumq.chaos.bench.drivers.sqs import Sqs
from quorumq.chaos.bench.growth.measured_cluster import MeasuredCluster, scaled
from quorumq.chaos.bench.run import Figures, now
from quorumq.chaos.harness.processes import Cluster
from quorumq.node.queues.limits import FILTERS_PER_TOPIC_MAX, SUBSCRIPTIONS_PER_TOPIC_MAX

_PUBLISHERS = 16
_SAMPLE_S = 0.05


async def topics(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    bench = MeasuredCluster(cluster.start())
    queues = min(scaled(SUBSCRIPTIONS_PER_TOPIC_MAX, scale), SUBSCRIPTIONS_PER_TOPIC_MAX)
    bench.load = replace(bench.load, fanout="envelope", queues=queues)
    await bench.repeat(lambda sns: sns.create(), 1, conns=1)
    yield {"job": "subscribing", "subscriptions": queues} | bench.footprint()

    yield await _to_all(bench, "large, singly", scaled(300, scale), PUBLISH_BYTES_MAX, per_call=1)
    yield await _to_all(bench, "small, in batches", scaled(2000, scale), 100, per_call=10)
    yield await _through_filters(bench, max(round(20 * scale), 1))


async def _to_all(
    bench: MeasuredCluster, job: str, count: int, size: int, per_call: int
) -> Figures:
    bench.load.size = size
    figures = await _published(
        bench, lambda sns: bench.send(sns, per_call), count, per_call, takers=bench.load.queues
    )
    if not figures["lost"]:  # the drain would wait for ever for a lost message
        await bench.drain(count)
    return {"job": job, "bytes": size} | figures


async def _through_filters(bench: MeasuredCluster, count: int) -> Figures:
    """Each filter must search all of a message's many values, and matches none."""
    filters = min(bench.load.queues // 5, FILTERS_PER_TOPIC_MAX)
    values = [f"a{n:05}" for n in range(PUBLISH_BYTES_MAX // len('"a00000",') - 2)]
    message = json.dumps({"items": values}, separators=(",", ":"))
    escaped = quote(message, safe="").encode()

    for number, arn in enumerate(bench.load.subscription_arns[-filters:]):
        # No index helps with a pattern that is open at both ends, and four are the most allowed.
        policy = {"items": [{"wildcard": f"*a{number}{letter}*"} for letter in "wxyz"]}
        await _set(bench, arn, "FilterPolicyScope", "MessageBody")
        await _set(bench, arn, "FilterPolicy", json.dumps(policy))
    figures = await _published(
        bench, lambda sns: sns.publish([escaped]), count, 1, takers=bench.load.queues - filters
    )
    return {"job": "hostile filters", "bytes": len(message), "filters": filters} | figures


async def _set(bench: MeasuredCluster, subscription: str, name: str, value: str) -> None:
    change = {"SubscriptionArn": subscription, "AttributeName": name, "AttributeValue": value}
    await bench.repeat(
        lambda sns: cast(Sns, sns).ask_sns("SetSubscriptionAttributes", **change), 1, conns=1
    )


async def _published(
    bench: MeasuredCluster,
    publish: Callable[[Sns], Awaitable[None]],
    count: int,
    per_call: int,
    takers: int,
) -> Figures:
    """Publish `count` messages, of which the first `takers` queues should each get a copy."""
    before, peak_bytes = await _sizes(bench), 0
    bench.errors.clear()
    disturbance, began = bench.watch(), now()
    publishing = asyncio.create_task(
        bench.repeat(lambda sns: publish(cast(Sns, sns)), count // per_call, _PUBLISHERS)
    )
    while not publishing.done():
        await asyncio.wait([publishing], timeout=_SAMPLE_S)
        peak_bytes = max(peak_bytes, *bench.memory())
    await publishing
    rate = count / (now() - began)
    figures: Figures = {
        "messages": count,
        "published_per_s": round(rate, 1),
        "copies_per_s": round(rate * takers),
        "peak_memory_mib": peak_bytes >> 20,
    }
    figures |= bench.footprint() | disturbance()
    due = itertools.chain([count] * takers, itertools.repeat(0))
    excess = [b - a - n for a, b, n in zip(before, await _sizes(bench), due, strict=False)]
    return figures | {
        "lost": -sum(each for each in excess if each < 0),
        "unexpected": sum(each for each in excess if each > 0),
        "errors": dict(bench.errors.most_common(5)),
    }


async def _sizes(bench: MeasuredCluster) -> list[int]:
    name = "ApproximateNumberOfMessages"
    sizes: list[int] = []

    async def count_the_rest(sqs: Sqs) -> None:
        for url in bench.load.queue_urls[len(sizes) :]:
            answer = await sqs.ask("GetQueueAttributes", QueueUrl=url, AttributeNames=[name])
            sizes.append(int(answer["Attributes"][name]))

    await bench.repeat(count_the_rest, 1, conns=1)
    return sizes
