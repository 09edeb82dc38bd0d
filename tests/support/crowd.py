"""As many clients as a node lets in, who all do the same thing in the same moment."""

import asyncio
import hashlib
import json
import re
import ssl
from random import Random

from quorumq.chaos.harness.processes import HOST
from support.protocols import raw_request

CLIENTS_MAX = 2000


async def _call(connection, request):
    reader, writer = connection
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    size = int(re.search(rb"Content-Length: (\d+)", head)[1])
    return int(head.split()[1]), await reader.readexactly(size)


async def _connect_all(port, tls):
    connections = []
    while len(connections) < CLIENTS_MAX:
        connection = await asyncio.open_connection(HOST, port, ssl=tls)
        if (await _call(connection, raw_request(b"ListQueues", {})))[0] != 200:
            connection[1].transport.abort()
            break
        connections.append(connection)
    return connections


async def _send_and_receive(connections, size):
    async def all_at_once(action, **parameters):
        request = raw_request(action, {"QueueUrl": name, **parameters})
        answers = await asyncio.gather(*(_call(each, request) for each in connections))
        assert {status for status, _ in answers} in ({200}, {200, 503}), set(answers)
        return [json.loads(content) for status, content in answers if status == 200]

    name, body = f"crowd-{size}", Random(size).randbytes(size // 2).hex()
    await _call(connections[0], raw_request(b"CreateQueue", {"QueueName": name}))
    for _ in range(2):  # the second meets what the first has left behind
        sent = await all_at_once(b"SendMessage", MessageBody=body)
        assert {each["MD5OfMessageBody"] for each in sent} == {
            hashlib.md5(body.encode()).hexdigest()
        }
    received = await all_at_once(b"ReceiveMessage", VisibilityTimeout=0)
    assert {message["Body"] for each in received for message in each.get("Messages", ())} == {body}


def run_crowd(port, sizes, authority=None):
    """Send and receive messages of each size. Return how many clients were let in."""

    async def run():
        tls = ssl.create_default_context(cafile=authority) if authority else None
        connections = await _connect_all(port, tls)
        try:
            for size in sizes:
                await _send_and_receive(connections, size)
        finally:
            for _, writer in connections:
                writer.transport.abort()
        return len(connections)

    return asyncio.run(run())
