"""Carries calls to the replicated log, and sees each through until its answer or its deadline.

A call may enter the log more than once: when bulk work on its queue is unfinished, and when a long
poll was woken for a message that another took.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct, structs

from quorumq.cluster.entries import COMMAND_BYTES_MAX
from quorumq.cluster.raft.forwarding import NoResult, Request
from quorumq.node.core.queries.queue_queries import policy_of
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.core.room import Room
from quorumq.node.queues.commands import UNCHECKED, Call, Receive
from quorumq.node.queues.handlers.topic_administration import is_outdated
from quorumq.node.queues.machine import encode_call
from quorumq.node.queues.replies import Again, bad_parameter
from quorumq.node.seam import (
    Answer,
    Apply,
    Delivered,
    Failed,
    KeysOutdated,
    Policies,
    TopicOutdated,
    time_limit_s,
)

DEADLINE_STEP_S = 0.1  # deadlines are rounded up to this, so that many calls share a timer

NOT_JOINED = Failed("This node is not taking part in a cluster yet")
_NO_LEADER = Failed("This node could not reach a leader with a majority in time")
_STILL_BUSY = Failed("The queue is still expiring or moving a great many messages")
_NO_ROOM = Failed("The leader finds the queue, or the memory of a member, nearly full")
_TOO_LARGE = bad_parameter(
    f"With its attributes and the names of its queues, the call takes over {COMMAND_BYTES_MAX} "
    "bytes. Send fewer messages at once."
)


class Unavailable(Exception):
    """What the core's own coroutines raise in place of answering `Failed`."""

    def __init__(self, failure: Failed) -> None:
        self.failure = failure
        super().__init__(failure.reason)


class ReplicatedLog(Protocol):
    @property
    def taking_part(self) -> asyncio.Event: ...
    def submit(self, command: bytes, on_result: Callable[[object], None]) -> Request: ...
    def abandon(self, request: Request) -> None: ...


class OpenCall(Struct, eq=False):
    calls: "Calls"
    ask: Apply
    on_answer: Callable[[Answer], None] | None  # None once it is answered or cancelled
    due_together: "dict[OpenCall, None]"  # the calls that share its deadline, itself included
    failure: Failed  # what to say if its time runs out now
    request: Request | None = None  # while the log has it

    def cancel(self) -> None:
        self.calls.end(self, None)

    def take_result(self, result: object) -> None:
        self.calls.settle(self, result)


class Calls:
    def __init__(self, log: ReplicatedLog, queues: ReplicatedQueues, room: Room) -> None:
        self._log, self._queues, self._room = log, queues, room
        self._loop = asyncio.get_running_loop()
        self._by_deadline: dict[int, dict[OpenCall, None]] = {}
        self._joining: asyncio.Task[None] | None = None
        self._is_closing = False

    def start(self, ask: Apply, on_answer: Callable[[Answer], None]) -> OpenCall:
        """`on_answer` is called once, perhaps before this returns, unless the call is cancelled."""
        deadline = ask.began_s + time_limit_s(self._wait_ms(ask.call), ask.hold_s)
        step = int(deadline / DEADLINE_STEP_S) + 1
        if (due_together := self._by_deadline.get(step)) is None:
            due_together = self._by_deadline[step] = {}
            self._loop.call_at(step * DEADLINE_STEP_S, self._time_out, step)
        call = OpenCall(self, ask, on_answer, due_together, _NO_LEADER)
        if self._loop.time() - ask.began_s > DEADLINE_STEP_S:  # a long poll has used up some wait
            self._submit_again(call)
        else:
            self._submit(call, ask.call)
        if call.on_answer:
            due_together[call] = None
        return call

    async def run(self, ask: Apply) -> Answer:
        answered: asyncio.Future[Answer] = self._loop.create_future()
        call = self.start(ask, answered.set_result)
        try:
            answer = await asyncio.shield(answered)
        except asyncio.CancelledError:
            call.cancel()
            self.take_back(answered.result() if answered.done() else None)
            raise
        if isinstance(answer, Failed):
            raise Unavailable(answer)
        return answer

    async def apply(self, call: Call) -> Answer:
        return await self.run(Apply(call, self._loop.time()))

    def submit_unawaited(self, call: Call) -> None:
        if self._log.taking_part.is_set():
            self._log.submit(encode_call(call), lambda _: None)

    def take_back(self, result: object) -> None:
        if isinstance(result, Delivered) and result.deliveries:
            self.submit_unawaited(result.undoing())

    def end_long_polls(self) -> None:
        """From now on, each gets an empty answer at once."""
        self._is_closing = True
        for call in self._open_calls():
            if self._wait_ms(call.ask.call):
                self._give_up(call)

    def turn_back_long_polls(self) -> None:
        """The access keys have changed, so the fronts must check who is waiting."""
        for call in self._open_calls():
            if call.ask.call.access_revision != UNCHECKED and self._wait_ms(call.ask.call):
                self.end(call, KeysOutdated())

    def end(self, call: OpenCall, answer: Answer | None) -> None:
        on_answer, call.on_answer = call.on_answer, None
        call.due_together.pop(call, None)
        if request := call.request:
            call.request = None
            self._log.abandon(request)
        if on_answer and answer:
            on_answer(answer)

    def settle(self, call: OpenCall, result: Any) -> None:
        call.request = None
        if call.on_answer is None:
            self.take_back(result)
        elif result is NoResult.NOT_APPLIED and not isinstance(call.ask.call.command, Receive):
            self._explain_refusal(call)
        elif isinstance(result, NoResult):
            self._give_up(call)
        elif isinstance(result, Again):
            call.failure = _STILL_BUSY
            self._submit_again(call)
        elif not isinstance(result, Delivered):
            self.end(call, result)
        elif result.deliveries:
            result.wait_ms = self._wait_ms(call.ask.call)
            self.end(call, result)
        elif self._wait_left_ms(call) > 0:
            self._submit_again(call)
        else:
            self.end(call, result)

    def _submit(self, call: OpenCall, content: Call) -> None:
        command = content.command
        # Apply checks the revisions too, but by then a long poll would have waited in vain.
        if content.access_revision not in (UNCHECKED, self._queues.state.access.revision):
            return self.end(call, KeysOutdated())
        if content.policy_revision != UNCHECKED:
            policy = policy_of(self._queues.state, command.queue)
            if policy.revision != content.policy_revision:
                return self.end(call, Policies({command.queue: policy}))
        elif is_outdated(self._queues.state, command):
            return self.end(call, TopicOutdated())
        if failure := self._room.refusal_at_the_door(content):
            return self.end(call, failure)
        if self._is_closing and self._wait_ms(content):
            return self._give_up(call)
        if len(encoded := encode_call(content)) > COMMAND_BYTES_MAX:
            return self.end(call, _TOO_LARGE)
        if self._log.taking_part.is_set():
            call.request = self._log.submit(encoded, call.take_result)
        else:
            call.failure = NOT_JOINED
            self._joining = self._joining or self._loop.create_task(self._submit_once_joined())
        return None

    def _explain_refusal(self, call: OpenCall) -> None:
        """The gate refuses for lack of room. This node's copy may not show that just now."""
        if refusal := self._room.check_at_the_gate()(call.ask.call):
            self.end(call, refusal)
        else:
            call.failure = _NO_ROOM
            self._loop.call_later(DEADLINE_STEP_S, self._try_again, call)

    def _try_again(self, call: OpenCall) -> None:
        if call.on_answer:
            self._submit_again(call)

    def _submit_again(self, call: OpenCall) -> None:
        content = call.ask.call
        if self._wait_ms(content):  # with no wait at all, it could be refused as a short poll is
            command = structs.replace(content.command, wait_ms=max(self._wait_left_ms(call), 1))
            content = structs.replace(content, command=command)
        self._submit(call, content)

    async def _submit_once_joined(self) -> None:
        await self._log.taking_part.wait()
        self._joining = None
        for call in self._open_calls():
            if call.failure is NOT_JOINED:
                call.failure = _NO_LEADER
                self._submit_again(call)

    def _open_calls(self) -> list[OpenCall]:
        return [call for calls in self._by_deadline.values() for call in calls]

    def _wait_ms(self, call: Call) -> int:
        """More than 0 for a long poll. The queue's setting is only as new as this node's copy."""
        if not isinstance(command := call.command, Receive):
            return 0
        if command.wait_ms is not None:
            return command.wait_ms
        queue = self._queues.state.queues.get(command.queue)
        return queue.wait_ms if queue else 0

    def _wait_left_ms(self, call: OpenCall) -> int:
        wait_ms = self._wait_ms(call.ask.call)
        return wait_ms and wait_ms - int((self._loop.time() - call.ask.began_s) * 1000)

    def _time_out(self, step: int) -> None:
        for call in list(self._by_deadline.pop(step)):
            self._give_up(call)

    def _give_up(self, call: OpenCall) -> None:
        # One failed long poll can end a Celery worker, so it gets an empty answer. A short poll
        # must fail, because scripts take an empty one to mean that the queue is drained.
        content = call.ask.call
        self.end(call, Delivered(content.command.queue) if self._wait_ms(content) else call.failure)
