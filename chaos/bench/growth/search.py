"""How long a search of a whole queue takes, and how much it holds up the node."""

import itertools
import json
from collections.abc import AsyncIterator

from quorumq.chaos.bench.drivers.sqs import Sqs
from quorumq.chaos.bench.growth.measured_cluster import MeasuredCluster, scaled
from quorumq.chaos.bench.run import Figures, now
from quorumq.chaos.harness.processes import Cluster

# About 1 KiB of JSON in a string of JSON, which a search must read three times.
_NESTED = json.dumps({"Message": json.dumps({f"field{n}": "山田 Smith" for n in range(27)})})


async def search(cluster: Cluster, scale: float) -> AsyncIterator[Figures]:
    bench, count, numbers = (
        MeasuredCluster(cluster.start()),
        scaled(100_000, scale),
        itertools.count(),
    )

    async def send_to_new_groups(sqs: Sqs) -> None:
        field = b'"MessageBody":%b,"MessageGroupId":"%d","MessageDeduplicationId":"%d"'
        body = json.dumps(_NESTED).encode()
        fields = [field % (body, n, n) for n in itertools.islice(numbers, 10)]
        await sqs.one_or_batch(b"SendMessage", fields)

    async def timed(kind: str) -> Figures:
        disturbance, began, after, scanned = bench.watch(), now(), "0", 0
        while after:
            page = await bench.ask("QuorumQ.PeekMessages", Match="nowhere", After=after)
            after, scanned = page.get("Next", ""), scanned + page["Scanned"]
        return {
            "kind": kind,
            "scanned": scanned,
            "seconds": round(now() - began, 1),
        } | disturbance()

    await bench.use_queue("plain")
    await bench.fill(count)
    yield await timed("plain text")
    await bench.use_queue("nested.fifo", FifoQueue="true")
    await bench.repeat(send_to_new_groups, count // 10)
    yield await timed("nested JSON, each in a FIFO group of its own")
