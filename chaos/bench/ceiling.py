"""The most an aiohttp front can do: SQS send, receive and delete on one in-memory deque.

One process; no disk, replication, validation, checksums or visibility timeout.
Its one argument is the port.
"""

import asyncio
import itertools
import sys
from collections import deque
from typing import Any

import msgspec
import uvloop
from aiohttp import web

messages: deque[dict[str, str]] = deque()
pollers: deque[asyncio.Future[None]] = deque()
ids = map(str, itertools.count())


def wake(poller: asyncio.Future[None]) -> None:
    if not poller.done():
        poller.set_result(None)


def put(body: str) -> str:
    name = next(ids)
    messages.append({"MessageId": name, "ReceiptHandle": name, "Body": body})
    return name


async def take(limit: int, wait: float) -> list[dict[str, str]]:
    if wait and not messages:
        loop = asyncio.get_running_loop()
        pollers.append(poller := loop.create_future())
        timer = loop.call_later(wait, wake, poller)
        await poller
        timer.cancel()
    return [messages.popleft() for _ in range(min(limit, len(messages)))]


async def handle(request: web.BaseRequest) -> web.Response:
    call = msgspec.json.decode(await request.read())
    answer: dict[str, Any] = {}
    match request.headers["X-Amz-Target"].removeprefix("AmazonSQS."):
        case "SendMessage":
            answer["MessageId"] = put(call["MessageBody"])
        case "SendMessageBatch":
            sent = [{"Id": e["Id"], "MessageId": put(e["MessageBody"])} for e in call["Entries"]]
            answer["Successful"] = sent
        case "ReceiveMessage":
            answer["Messages"] = await take(call["MaxNumberOfMessages"], call["WaitTimeSeconds"])
        case "DeleteMessageBatch":
            answer["Successful"] = [{"Id": e["Id"]} for e in call["Entries"]]
        case "CreateQueue":
            messages.clear()
            while pollers:  # polls left over from the last run must not take this run's messages
                wake(pollers.popleft())
            answer["QueueUrl"] = f"http://{request.host}/000000000000/{call['QueueName']}"
    while messages and pollers:  # wake the first poller that is still waiting
        if not (poller := pollers.popleft()).done():
            poller.set_result(None)
            break
    return web.Response(body=msgspec.json.encode(answer), content_type="application/x-amz-json-1.0")


async def serve(port: int) -> None:
    handler = web.Server(handle, access_log=None)
    server = await asyncio.get_running_loop().create_server(handler, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
