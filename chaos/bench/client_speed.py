"""Our client against boto3: messages sent, received and deleted each second by one process.

Both run the same program. Each of `in_flight` callers makes one call at a time: ten sends, one
receive of up to ten, and a delete for each message. For scale, boto3 is also run with the sends
and deletes batched by hand.
"""

import asyncio
import importlib
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from quorumq.client import BlockingClient, Client, Credentials

BODY = "x" * 1024
ROUND = 10


def measure(endpoint: str, seconds: float, in_flight: int) -> dict[str, float]:
    """Three runs of `seconds` each, on queues of their own. Rates are in messages a second."""
    importlib.import_module("boto3")  # so that its lack shows before the first run
    with BlockingClient(endpoint) as client:
        queues = [client.create_queue(f"client-speed-{uuid.uuid4().hex}") for _ in range(3)]
        try:
            ours = asyncio.run(_ours(endpoint, queues[0].url, seconds, in_flight))
            theirs = _boto3(endpoint, queues[1].url, seconds, in_flight, batched=False)
            batched = _boto3(endpoint, queues[2].url, seconds, in_flight, batched=True)
        finally:
            for queue in queues:
                queue.delete_queue()
    return {
        "quorumq_per_s": round(ours),
        "boto3_per_s": round(theirs),
        "boto3_batched_per_s": round(batched),
        "ratio": round(round(ours) / max(round(theirs), 1), 2),
    }


async def _ours(endpoint: str, url: str, seconds: float, in_flight: int) -> float:
    async def caller() -> int:
        moved = 0
        while not moved or time.monotonic() < began + seconds:
            for _ in range(ROUND):
                await queue.send(BODY)
            for message in await queue.receive(ROUND, wait_s=0):
                await queue.delete(message)
                moved += 1
        return moved

    async with Client(endpoint) as client:
        queue = await client.queue(url)
        await queue.counts()
        began = time.monotonic()
        moved = await asyncio.gather(*(caller() for _ in range(in_flight)))
        return sum(moved) / (time.monotonic() - began)


def _boto3(endpoint: str, url: str, seconds: float, in_flight: int, batched: bool) -> float:
    import boto3  # type: ignore[import-untyped,unused-ignore]
    from botocore.config import Config  # type: ignore[import-untyped,unused-ignore]

    def send() -> None:
        if batched:
            entries = [{"Id": str(number), "MessageBody": BODY} for number in range(ROUND)]
            sqs.send_message_batch(QueueUrl=url, Entries=entries)
        else:
            for _ in range(ROUND):
                sqs.send_message(QueueUrl=url, MessageBody=BODY)

    def delete(handles: list[str]) -> None:
        if batched and handles:
            entries = [{"Id": str(n), "ReceiptHandle": handle} for n, handle in enumerate(handles)]
            sqs.delete_message_batch(QueueUrl=url, Entries=entries)
        else:
            for handle in handles:
                sqs.delete_message(QueueUrl=url, ReceiptHandle=handle)

    def caller(_: int) -> int:
        moved = 0
        while not moved or time.monotonic() < began + seconds:
            send()
            answer = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=ROUND)
            handles = [message["ReceiptHandle"] for message in answer.get("Messages", ())]
            delete(handles)
            moved += len(handles)
        return moved

    credentials = Credentials.from_environment()
    sqs = boto3.session.Session().client(
        "sqs",
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id=credentials.key_id,
        aws_secret_access_key=credentials.secret,
        config=Config(max_pool_connections=in_flight),
    )
    with closing(sqs), ThreadPoolExecutor(in_flight) as threads:
        sqs.get_queue_attributes(QueueUrl=url)
        began = time.monotonic()
        return sum(threads.map(caller, range(in_flight))) / (time.monotonic() - began)
