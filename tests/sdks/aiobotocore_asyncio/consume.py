"""Serves a FIFO queue with concurrent long polls on one client. Prints what they saw."""

import asyncio
import json
import sys

from aiobotocore.session import get_session

GROUPS, STEPS = ("één", "two", "three 😀"), 4


async def produce(sqs, url, group):
    entries = [
        {
            "Id": str(step),
            "MessageBody": f"{group} {step}",
            "MessageGroupId": str(GROUPS.index(group)),
            "MessageAttributes": {"raw": {"DataType": "Binary", "BinaryValue": bytes([step, 255])}},
        }
        for step in range(STEPS)
    ]
    for _ in range(2):  # the second batch is all duplicates
        assert "Failed" not in await sqs.send_message_batch(QueueUrl=url, Entries=entries)


async def consume(sqs, url, seen, deleted):
    while True:
        reply = await sqs.receive_message(
            QueueUrl=url,
            WaitTimeSeconds=20,
            MessageAttributeNames=["All"],
            MessageSystemAttributeNames=["All"],
        )
        for message in reply.get("Messages", []):
            body, count = message["Body"], int(message["Attributes"]["ApproximateReceiveCount"])
            raw = message["MessageAttributes"]["raw"]["BinaryValue"]
            seen.setdefault(message["Attributes"]["MessageGroupId"], []).append(
                [body, raw.hex(), count]
            )
            receipt = {"QueueUrl": url, "ReceiptHandle": message["ReceiptHandle"]}
            if (body, count) == ("two 1", 1):
                await sqs.change_message_visibility(**receipt, VisibilityTimeout=0)
            else:
                await sqs.delete_message(**receipt)
                deleted.release()


async def main(endpoint, name):
    report = {"missing": None, "seen": {}}
    async with (
        asyncio.timeout(120),
        get_session().create_client("sqs", endpoint_url=endpoint) as sqs,
        asyncio.TaskGroup() as tasks,
    ):
        try:
            await sqs.get_queue_url(QueueName=name)
        except sqs.exceptions.QueueDoesNotExist as error:
            report["missing"] = error.response["Error"]["Code"]

        attributes = {
            "FifoQueue": "true",
            "ContentBasedDeduplication": "true",
            "VisibilityTimeout": "600",
        }
        url = (await sqs.create_queue(QueueName=name, Attributes=attributes))["QueueUrl"]
        deleted = asyncio.Semaphore(0)
        consumers = [tasks.create_task(consume(sqs, url, report["seen"], deleted)) for _ in GROUPS]
        await asyncio.gather(*(produce(sqs, url, group) for group in GROUPS))
        for _ in range(len(GROUPS) * STEPS):
            await deleted.acquire()
        for consumer in consumers:
            consumer.cancel()
    print(json.dumps(report))


asyncio.run(main(*sys.argv[1:]))
