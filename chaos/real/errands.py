"""The features that the main workload leaves out, each as a short story that checks its own end.

An errand makes its own queues and topics, and raises `Wrong` if the cluster does not do as it
should. To add a feature, write its errand and list it in `ERRANDS`.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random
from urllib.parse import urlencode

from quorumq.chaos.harness.processes import NodeProcess
from quorumq.chaos.judge.stories import LEASE_TOLERANCE_S
from quorumq.chaos.real.clients import Clients
from quorumq.chaos.real.periods import RETENTION_S_MIN, Periods
from quorumq.chaos.real.probes import NoBackup, Stuck, take_backup
from quorumq.chaos.real.scratch import Scratch, arn_of, dead_letters_to
from quorumq.client.errors import Refused, Unreachable
from quorumq.client.transport import Credentials

DELAY_S = 2
BODIES = [f"order {number}" for number in range(6)]


class Wrong(Exception):
    pass


@dataclass(frozen=True)
class Surroundings:
    clients: Clients
    nodes: list[NodeProcess]
    periods: Periods
    random: Random
    standing_groups: str  # the name of a queue whose message "fifo-N" is in a group of that name


def _expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise Wrong(f"{what}: {found!r:.200}, and not {expected!r:.200}")


async def _refusal_of(call: Awaitable[object]) -> str:
    """The error's code, or nothing."""
    try:
        await call
    except Refused as refusal:
        return refusal.code
    return ""


async def filters(scratch: Scratch, _: Surroundings) -> None:
    topic = await scratch.new_topic()
    even, third, dead = [await scratch.new_queue() for _ in range(3)]
    on_body = json.dumps({"lines": [{"wildcard": "*der 3*"}]})
    await scratch.subscribe(topic, even, FilterPolicy='{"rest": [0]}', RawMessageDelivery="true")
    await scratch.subscribe(topic, third, FilterPolicy=on_body, FilterPolicyScope="MessageBody")
    absent, fallback = scratch.new_name(), dead_letters_to(dead)
    await scratch.subscribe(topic, absent, RedrivePolicy=fallback, RawMessageDelivery="true")
    filler = [f"line {number}" for number in range(600)]
    messages = [json.dumps({"lines": [body, *filler]}) for body in BODIES]
    for number, message in enumerate(messages):
        attributes = {"rest": {"DataType": "Number", "StringValue": str(number % 2)}}
        await scratch.on_topic("Publish", topic, Message=message, MessageAttributes=attributes)
    _expect("By an attribute", sorted(await scratch.drain(even)), messages[::2])
    opened = {json.loads(envelope)["Message"] for envelope in await scratch.drain(third)}
    _expect("By the body", opened, {messages[3]})
    _expect("Undeliverable", sorted(await scratch.drain(dead)), messages)


async def fifo_topic(scratch: Scratch, around: Surroundings) -> None:
    topic = await scratch.new_topic(FifoTopic="true", ContentBasedDeduplication="true")
    queue = await scratch.new_queue(FifoQueue="true")
    await scratch.subscribe(topic, queue, RawMessageDelivery="true")
    began = time.monotonic()
    for body in *BODIES, BODIES[0]:
        await scratch.on_topic("Publish", topic, Message=body, MessageGroupId="g")
    if time.monotonic() - began < around.periods.deduplication_window_s:
        _expect("Messages after a duplicate", await scratch.size(queue), len(BODIES))
    _expect("The order", await scratch.drain(queue), BODIES)


async def delay(scratch: Scratch, _: Surroundings) -> None:
    queue, began = await scratch.new_queue(), time.monotonic()
    await scratch.send(queue, "later", DelaySeconds=DELAY_S)
    _expect("The delayed message", await scratch.drain(queue), ["later"])
    if (waited_s := time.monotonic() - began) < DELAY_S - LEASE_TOLERANCE_S:
        raise Wrong(f"A delay of {DELAY_S} s ended after {waited_s:.2f} s")


async def expiry(scratch: Scratch, around: Surroundings) -> None:
    queue = await scratch.new_queue(MessageRetentionPeriod=str(RETENTION_S_MIN))
    began, retention_s = time.monotonic(), around.periods.shortest_retention_s
    for body in BODIES:
        await scratch.send(queue, body)
    while await scratch.size(queue):
        await asyncio.sleep(retention_s / 10)
    if (kept_s := time.monotonic() - began) < retention_s - LEASE_TOLERANCE_S:
        raise Wrong(f"A retention of {retention_s} s ended after {kept_s:.2f} s")


async def byte_limit(scratch: Scratch, _: Surroundings) -> None:
    topic, dead = await scratch.new_topic(), await scratch.new_queue()
    size = len(BODIES[0])
    full, overfull = [await scratch.new_queue(MaximumBytes=str(2 * size)) for _ in range(2)]
    await scratch.subscribe(topic, overfull, RawMessageDelivery="true")
    fallback = dead_letters_to(dead)
    await scratch.subscribe(topic, full, RedrivePolicy=fallback, RawMessageDelivery="true")
    for body in BODIES:
        await scratch.on_topic("Publish", topic, Message=body)
    request = {"QueueUrl": full, "MessageBody": "x"}
    sending = scratch.transport.call("SendMessage", request, retries_throttled=False)
    _expect("A send to a full queue", await _refusal_of(sending), "RequestThrottled")
    for queue, expected in (full, BODIES[:2]), (dead, BODIES[2:]), (overfull, BODIES):
        _expect("Copies at a limit", sorted(await scratch.drain(queue)), expected)


async def administration(scratch: Scratch, _: Surroundings) -> None:
    queue = await scratch.new_queue()
    await scratch.on_queue("TagQueue", queue, Tags={"team": queue})
    _expect("Tags", await scratch.on_queue("ListQueueTags", queue), {"Tags": {"team": queue}})
    await scratch.send(queue, "purged")
    await scratch.on_queue("PurgeQueue", queue)
    deny = {"Statement": [{"Effect": "Deny", "Principal": "*", "Action": "sqs:SendMessage"}]}
    await scratch.on_queue("SetQueueAttributes", queue, Attributes={"Policy": json.dumps(deny)})
    _expect("A send under a Deny", await _refusal_of(scratch.send(queue, "no")), "AccessDenied")
    await scratch.on_queue("SetQueueAttributes", queue, Attributes={"Policy": ""})
    await scratch.send(queue, "kept")
    _expect("After a purge", await scratch.drain(queue), ["kept"])


async def redrive(scratch: Scratch, _: Surroundings) -> None:
    dead, destination = await scratch.new_queue(), await scratch.new_queue()
    source = await scratch.new_queue(RedrivePolicy=dead_letters_to(dead, max_receives=1))
    for body in BODIES:
        await scratch.send(source, body)
    while await scratch.size(source):
        await scratch.receive(source, visibility_s=0)
    task = {"SourceArn": arn_of(dead), "DestinationArn": arn_of(destination)}
    await scratch.transport.call("StartMessageMoveTask", task | {"MaxNumberOfMessagesPerSecond": 9})
    while await scratch.size(dead):
        await asyncio.sleep(0.3)
    _expect("Redriven", sorted(await scratch.drain(destination)), BODIES)


async def search(scratch: Scratch, around: Surroundings) -> None:
    queue = await scratch.new_queue()
    for body in BODIES:
        await scratch.send(queue, body, MessageGroupId=body[-1])
    places = [
        {"Position": found["Position"], "MessageGroupId": found["Attributes"]["MessageGroupId"]}
        async for found in scratch.peek(queue, Match=BODIES[0])
    ]
    await scratch.on_queue("QuorumQ.RemoveMessages", queue, Messages=places)
    _expect("After a removal", sorted(await scratch.drain(queue)), BODIES[1:])

    token = f"fifo-{around.random.randrange(100, 1000)}"
    found = scratch.peek(around.standing_groups, Match=f"{token} ")
    _expect("Found", [each["Attributes"]["MessageGroupId"] async for each in found], [token])


async def large_message(scratch: Scratch, around: Surroundings) -> None:
    queue = await scratch.new_queue()
    body = around.random.randbytes(around.random.randint(40_000, 300_000)).hex()
    await scratch.send(queue, body)
    _expect("The large message", await scratch.drain(queue), [body])


async def query_protocol(scratch: Scratch, around: Surroundings) -> None:
    queue, body = await scratch.new_queue(), "a&b=<c> é"
    form = urlencode({"Action": "SendMessage", "QueueUrl": queue, "MessageBody": body}).encode()
    endpoint = around.random.choice(scratch.transport.endpoints)
    async with scratch.transport.request("POST", endpoint, body=form) as response:
        if response.status >= 500:
            raise Unreachable(await response.text())
    _expect("Sent as a form", await scratch.drain(queue), [body])


async def key_rotation(scratch: Scratch, around: Surroundings) -> None:
    async def refusal_with(secret: str) -> str:
        connect = around.clients.with_void_key if secret == old else around.clients.new
        async with connect(4, Credentials(name, secret)) as transport:
            return await _refusal_of(transport.call("ListQueues", {}))

    name, call = scratch.new_name(), scratch.transport.call
    old, new = f"old secret of {name}", f"new secret of {name}"
    await call("QuorumQ.CreateKey", {"KeyId": name, "Secret": old, "Rights": {"send": ["none"]}})
    rotated = await call("QuorumQ.RotateKey", {"KeyId": name, "Secret": new, "OverlapSeconds": 0})
    _expect("The old secret is refused", bool(await refusal_with(old)), True)
    if not rotated["Unconfirmed"]:
        _expect("The refusal of the new secret", await refusal_with(new), "")
    await call("QuorumQ.RevokeKey", {"KeyId": name})


async def key_patterns(scratch: Scratch, around: Surroundings) -> None:
    async def refusal_under(action: str, pattern: str, **more: str) -> str | None:
        changed = await call(action, {"KeyId": name, "Rights": {"send": [pattern]}, **more})
        if changed["Unconfirmed"]:
            return None
        async with around.clients.new(4, Credentials(name, secret)) as transport:
            return await _refusal_of(Scratch(transport, "").on_topic("Publish", topic, Message="m"))

    name, call = scratch.new_name(), scratch.transport.call
    topic, secret = await scratch.new_topic(), f"secret of {name}"
    if (refusal := await refusal_under("QuorumQ.CreateKey", topic, Secret=secret)) is not None:
        _expect("A publish under a pattern for queues", refusal, "AuthorizationError")
    if (refusal := await refusal_under("QuorumQ.SetKey", f"topic:{topic}")) is not None:
        _expect("A publish under a pattern for topics", refusal, "")
    await call("QuorumQ.RevokeKey", {"KeyId": name})


async def monitoring(scratch: Scratch, around: Surroundings) -> None:
    await scratch.send(queue := await scratch.new_queue(), "counted")
    listed = await scratch.transport.call("QuorumQ.DescribeQueues", {"Search": queue})
    if listed["Current"]:
        _expect("The console's list", [each["Name"] for each in listed["Queues"]], [queue])
    endpoint = around.random.choice(scratch.transport.endpoints)
    async with scratch.transport.request("GET", endpoint / "metrics") as response:
        if response.status >= 500:
            raise Unreachable(await response.text())
        _expect("/metrics has its series", "quorumq_ready" in await response.text(), True)


async def backup(_: Scratch, around: Surroundings) -> None:
    node, began = around.random.choice(around.nodes), time.monotonic()
    try:
        await asyncio.to_thread(take_backup, node)
    except NoBackup as refusal:
        around.clients.note_refusal(503, str(refusal))
        raise Unreachable(str(refusal)) from refusal
    except Stuck as fault:
        raise Wrong(str(fault)) from fault
    await asyncio.sleep(min(20 * (time.monotonic() - began), 60))  # a large backlog is slow to copy


Errand = Callable[[Scratch, Surroundings], Awaitable[None]]
ERRANDS: list[Errand] = [
    filters,
    fifo_topic,
    delay,
    expiry,
    byte_limit,
    administration,
    redrive,
    search,
    large_message,
    query_protocol,
    key_rotation,
    key_patterns,
    monitoring,
    backup,
]
