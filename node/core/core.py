"""The core as its fronts see it: it takes their asks, and answers each."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from quorumq.cluster.host import Host
from quorumq.cluster.peers.secret import Secrets
from quorumq.node import seam
from quorumq.node.core import peeking, queries
from quorumq.node.core.calls import NOT_JOINED, Calls, OpenCall, Unavailable
from quorumq.node.core.key_keeper import KeyKeeper
from quorumq.node.core.payloads import PayloadReader
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues.commands import Call, CreateQueue, Refresh
from quorumq.node.queues.replies import Refused
from quorumq.node.seam import Answer, Ask, Failed

_READS: dict[type, Callable[..., Answer]] = {
    seam.ReadPolicies: queries.read_policies,
    seam.ReadQueue: queries.read_queue,
    seam.ListQueues: queries.list_queues,
    seam.SummarizeQueues: queries.summarize_queues,
}

logger = logging.getLogger(__name__)


class Core:
    def __init__(self, host: Host, queues: ReplicatedQueues, secrets: Secrets) -> None:
        self.host, self.queues = host, queues
        self.calls = Calls(host, queues, lambda: host.health.short_of_space)
        self.keys = KeyKeeper(host, queues, self.calls, secrets)
        self._payloads = PayloadReader(host, queues)

    async def refresh(self) -> None:
        """Afterwards this node's copy is at least as new as any copy was before."""
        await self.calls.apply(Call(Refresh("")))

    async def create_if_missing(self, commands: Sequence[CreateQueue]) -> None:
        for command in commands:
            while command.queue not in self.queues.state.queues:
                try:
                    answer = await self.calls.apply(Call(command))
                except Unavailable:
                    await asyncio.sleep(1)
                    continue
                if isinstance(answer, Refused) and command.queue not in self.queues.state.queues:
                    logger.error("Cannot create the queue %s: %s", command.queue, answer.message)
                    break

    async def answer_slow_ask(self, ask: Ask) -> Answer:
        """For the asks that have to wait for something."""
        match ask:
            case seam.Apply():
                await self._require_version(ask.call.command.since)
                return await self.calls.run(ask)
            case seam.RefreshIfReady():
                return await self._refresh_if_ready()
            case seam.ReadKeys():
                return await self.keys.read()
            case seam.Peek():
                return await peeking.peek(self.queues, self._payloads, ask)
            case seam.ReadPayloads():
                return await self._payloads.fill_in(ask.queue, ask.deliveries)
        raise NotImplementedError(type(ask))

    def has_version(self, version: int) -> bool:
        """The version never falls, so a command that passes here lands in an entry that has it."""
        replica = self.host.replica
        return replica is not None and replica.applied.machine_version >= version

    async def _require_version(self, version: int) -> None:
        await self.refresh()
        if (replica := self.host.replica) is None:
            raise Unavailable(NOT_JOINED)
        if not self.has_version(version):
            awaited = ", ".join(replica.members_without(version)) or "the leader"
            reason = (
                f"This works once every member has been upgraded. Upgrade or start {awaited}. "
                "Nothing was changed."
            )
            raise Unavailable(Failed(reason, "upgrade"))

    async def _refresh_if_ready(self) -> seam.Freshness | Failed:
        if self.host.ready:
            await self.refresh()
            return seam.Freshness(is_current=True)
        replica = self.host.replica
        if replica.engine.is_disputed if replica else self.host.damage:
            return Failed("This node's copy is damaged or differs from another's")
        return seam.Freshness(is_current=False)


class Session:
    """One front's asks that are under way, and the answers that it is yet to be handed."""

    def __init__(self, core: Core, hand_over: seam.TakeAnswers) -> None:
        self._core, self._hand_over = core, hand_over
        self._loop = asyncio.get_running_loop()
        self._open: dict[int, OpenCall | asyncio.Task[Answer]] = {}
        self._answers: list[tuple[int, Answer]] = []
        self._keys: seam.ClusterKeys | None = None  # the last that this front was sent
        core.keys.on_change.append(self._flush)

    def take(self, asks: list[tuple[int, Ask]]) -> None:
        for ticket, ask in asks:
            try:
                self._take(ticket, ask)
            except Exception as fault:  # the other asks must not suffer for it
                self._answer(ticket, Failed.from_fault(fault))

    def _take(self, ticket: int, ask: Ask) -> None:
        core = self._core
        if ticket == seam.UNAWAITED and isinstance(ask, seam.Apply):
            core.calls.submit_unawaited(ask.call)
        elif isinstance(ask, seam.Apply) and (
            (since := ask.call.command.since) == 1 or core.has_version(since)
        ):
            call = core.calls.start(ask, partial(self._answer, ticket))
            if call.on_answer:
                self._open[ticket] = call
        elif isinstance(ask, seam.Cancel):
            if under_way := self._open.pop(ticket, None):
                under_way.cancel()
        elif read := _READS.get(type(ask)):
            self._answer(ticket, read(core.queues.state, ask))
        else:
            self._answer_later(ticket, core.answer_slow_ask(ask))

    def _answer_later(self, ticket: int, work: Coroutine[Any, Any, Answer]) -> None:
        def finish(task: asyncio.Task[Answer]) -> None:
            if task.cancelled():
                return
            error = task.exception()
            if isinstance(error, Unavailable):
                self._answer(ticket, error.failure)
            else:
                self._answer(ticket, Failed.from_fault(error) if error else task.result())

        self._open[ticket] = task = self._loop.create_task(work)
        task.add_done_callback(finish)

    def _answer(self, ticket: int, answer: Answer) -> None:
        self._open.pop(ticket, None)
        if not self._answers:
            self._loop.call_soon(self._flush)
        self._answers.append((ticket, answer))

    def _flush(self) -> None:
        answers, self._answers = self._answers, []
        if (keys := self._core.keys.current()) is not self._keys and keys:
            self._keys = keys
            answers.insert(0, (seam.UNAWAITED, keys))
        self._hand_over(answers)
