"""The workload's calls, as commands to simulated nodes. They retry as an SDK does."""

import asyncio
import hashlib
from collections.abc import Callable
from random import Random
from typing import Any

from quorumq.chaos.harness.workload import RECEIVE_COUNT_MAX, VISIBILITY_S, Received
from quorumq.chaos.judge import controls
from quorumq.chaos.judge.history import SUBSCRIBERS, QueueRole
from quorumq.chaos.simulation.node import Process, Server
from quorumq.client.dead_letters import DeadLetterLink
from quorumq.client.errors import Refused, Unreachable
from quorumq.node.core.calls import Unavailable
from quorumq.node.queues import commands, replies
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.seam import Answer, KeysOutdated, TopicOutdated

ATTEMPTS = 8
ATTEMPT_S = 1.5
WAIT_MS = 1000
TOPIC = "topic"
LOST_REPLY_CHANCE = 0.03

MakeCommand = Callable[[list[str]], commands.Command]  # given the keys


def _name(queue: QueueRole) -> str:
    return "q.fifo" if queue == "fifo" else queue


class SimulatedQueues:
    def __init__(self, servers: Callable[[], list[Server]], random: Random) -> None:
        self._servers, self._random = servers, random

    async def create(self) -> None:
        redrive = DeadLetterLink("arn:dead", RECEIVE_COUNT_MAX)
        for name in "parked", "standard", "q.fifo", "dead", "source", "paced", *SUBSCRIBERS:
            attributes = {"VisibilityTimeout": str(VISIBILITY_S)}
            if name == "source":
                attributes["RedrivePolicy"] = redrive.as_text()
            elif name == "paced":
                attributes |= controls.ATTRIBUTES
            await self._call(commands.CreateQueue(name, attributes, {}))
        # A front finds the targets from the subscriptions. Here they are given outright.
        _, state = await self._call(
            commands.PutTopic(topic=TOPIC, revision=0, attributes={}, tags={})
        )
        self._topic_revision = state.topics.by_name[TOPIC].row.revision

    async def publish(self, bodies: list[str]) -> None:
        targets = [commands.Target(queue) for queue in SUBSCRIBERS]
        messages = [
            commands.NewPublication(bytes(16), len(body), payload=body.encode(), targets=targets)
            for body in bodies
        ]
        await self._call(
            commands.Publish(topic=TOPIC, revision=self._topic_revision, messages=messages)
        )

    async def move_some(self, source: QueueRole, destination: QueueRole) -> None:
        if (process := self._random.choice(self._servers()).process) is None:
            return
        queue = process.queues.state.queues.get(source)  # this copy may be old
        seen = queue.backlog.waiting_after("", 0) if queue else ()
        if places := [(each.key, "") for each in seen if self._random.random() < 0.8]:
            await self._call(commands.MoveMessages(source, places, destination, None))

    async def send(self, queue: QueueRole, bodies: list[str], group: str) -> list[str]:
        messages = [commands.NewMessage(body.encode(), len(body), group=group) for body in bodies]
        if group:
            for message in messages:
                message.deduplication = hashlib.sha256(message.payload).digest()
        results, _ = await self._call(commands.Send(_name(queue), messages))
        return list(map(str, results.items))

    async def pause(self, queue: QueueRole, seconds: int) -> None:
        await self._call(commands.PauseQueue(_name(queue), seconds))

    async def resume(self, queue: QueueRole) -> None:
        await self._call(commands.ResumeQueue(_name(queue)))

    async def receive(self, queue: QueueRole, count: int) -> list[Received]:
        answer, _ = await self._call(commands.Receive(_name(queue), count, wait_ms=WAIT_MS))
        assert not answer.lacks_payloads, "a node that lacks payloads must not serve"
        return [
            Received(
                each.payload.decode(),
                str(each.message.identity),
                each.group,
                each.message.receive_count,
                each.receipt(answer.queue_id),
            )
            for each in answer.deliveries
        ]

    async def delete(self, queue: QueueRole, handles: list[Any]) -> list[bool]:
        results, _ = await self._call(commands.Delete(_name(queue), handles), once=False)
        return [not isinstance(item, replies.Refused) for item in results.items]

    async def change(self, queue: QueueRole, handles: list[Any], seconds: int) -> list[bool]:
        changes = [(handle, seconds) for handle in handles]
        results, _ = await self._call(commands.ChangeVisibility(_name(queue), changes))
        return [not isinstance(item, replies.Refused) for item in results.items]

    async def size(self, queue: QueueRole) -> int:
        _, state = await self._call(commands.Refresh(_name(queue)), once=False)
        return state.queues[_name(queue)].backlog.size

    # A key is its name, in a table that is not sealed.

    async def create_key(self, name: str) -> bool:
        await self._call_by_keys(lambda keys: _set_keys([*keys, name]))
        return True

    async def use_key(self, name: str) -> None:
        *_, keys = await self._call_by_keys(lambda _: commands.Refresh(""), once=False)
        if name not in keys:
            raise Refused("InvalidClientTokenId", "There is no such key.")

    async def revoke_key(self, name: str) -> None:
        await self._call_by_keys(lambda keys: _set_keys([key for key in keys if key != name]))

    async def _call(self, command: commands.Command, once: bool = True) -> tuple[Any, QueueState]:
        return (await self._call_by_keys(lambda _: command, once))[:2]

    async def _call_by_keys(
        self, make: MakeCommand, once: bool = True
    ) -> tuple[Any, QueueState, list[str]]:
        """The result ends with the keys under which the call was applied."""
        call_id = self._random.randbytes(16) if once else b""
        long_poll = isinstance(make([]), commands.Receive)
        for attempt in range(1, ATTEMPTS + 1):
            await asyncio.sleep(0.001 if attempt == 1 else self._random.uniform(0, 0.3))
            if (process := self._random.choice(self._servers()).process) is None:
                continue
            request = asyncio.create_task(_as_a_front(process, make, call_id, attempt))
            process.requests[request] = None
            try:
                await asyncio.wait([request], timeout=ATTEMPT_S + long_poll * WAIT_MS / 1000)
            finally:
                del process.requests[request]
                request.cancel()  # the connection closes
            if not request.done() or request.cancelled() or not process.alive:
                continue
            if isinstance(request.exception(), Unavailable):
                continue
            answer, keys = request.result()
            if isinstance(answer, replies.Refused):
                raise Refused(answer.error, answer.message, after_retry=attempt > 1)
            if self._random.random() > LOST_REPLY_CHANCE:
                return answer, process.queues.state, keys
        raise Unreachable("No node answered.")


async def _as_a_front(
    process: Process, make: MakeCommand, call_id: bytes, attempt: int
) -> tuple[Answer, list[str]]:
    """It goes by this node's copy of the keys, however old, and begins again if they change."""
    while True:
        access = process.queues.state.access
        keys = access.sealed.decode().split()
        call = commands.Call(make(keys), call_id, attempt, access_revision=access.revision)
        answer = await process.calls.apply(call)
        if isinstance(answer, TopicOutdated) and isinstance(call.command, commands.Publish):
            await process.calls.apply(commands.Call(commands.Refresh("")))
        elif not isinstance(answer, KeysOutdated):
            return answer, keys


def _set_keys(names: list[str]) -> commands.SetAccessKeys:
    return commands.SetAccessKeys("", " ".join(names).encode())
