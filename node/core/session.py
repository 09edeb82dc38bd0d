"""The core as one front sees it: it takes that front's asks, and answers each."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from quorumq.node import seam
from quorumq.node.core.calls import OpenCall, Unavailable
from quorumq.node.core.core import Core
from quorumq.node.core.open_pages import MakePage, OpenPages
from quorumq.node.core.queries import queue_queries, topic_queries
from quorumq.node.seam import Answer, Ask, Failed

ANSWERS_AT_ONCE_MAX = 128  # a front that stops reading is noticed between two handovers

QUICK_QUERIES: dict[type, Callable[..., Answer]] = {
    seam.ReadPolicies: queue_queries.read_policies,
    seam.ReadQueue: queue_queries.read_queue,
    seam.ListQueues: queue_queries.list_queues,
    seam.SummarizeQueues: queue_queries.summarize_queues,
    seam.ReadTopic: topic_queries.read_topic,
    seam.ReadFeedingTopics: topic_queries.read_feeding_topics,
    seam.ListTopics: topic_queries.list_topics,
    seam.ListSubscriptions: topic_queries.list_subscriptions,
    seam.ReadSigningKey: topic_queries.read_signing_key,
}


class Session:
    def __init__(self, core: Core, make_page: MakePage, hand_over: seam.TakeAnswers) -> None:
        self._core, self._pages, self._hand_over = core, OpenPages(make_page), hand_over
        self._loop = asyncio.get_running_loop()
        self._open: dict[int, OpenCall | asyncio.Task[Answer]] = {}
        self._answers: list[tuple[int, Answer]] = []  # yet to be handed over
        self._payload_bytes = 0  # that they came with
        self._is_paused = self._is_closed = False
        # These are the last that this front was sent.
        self._sealing_keys: seam.CurrentSealingKeys | None = None
        self._access_keys: seam.AccessKeys | None = None
        core.sealing.on_change.append(self._flush)
        core.access.on_change.append(self._flush)
        self._flush()

    def take(self, asks: list[tuple[int, Ask]]) -> None:
        for ticket, ask in asks:
            try:
                self._take(ticket, ask)
            except Exception as fault:  # the other asks must not suffer for it
                self._answer(ticket, Failed.from_fault(fault))

    def pause(self) -> None:
        """Keep the answers, until the front reads again."""
        self._is_paused = True

    def resume(self) -> None:
        self._is_paused = False
        self._loop.call_soon(self._flush)

    def close(self) -> None:
        """The front is gone. What it was handed may have reached a client, and must time out."""
        self._core.sealing.on_change.remove(self._flush)
        self._core.access.on_change.remove(self._flush)
        self._pages.close_all()
        while self._open:
            self._open.popitem()[1].cancel()
        for _, answer in self._answers:
            self._core.calls.take_back(answer)
        self._answers, self._is_paused, self._is_closed = [], True, True

    def _take(self, ticket: int, ask: Ask) -> None:
        core = self._core
        if ticket == seam.UNAWAITED and isinstance(ask, seam.Apply):
            core.calls.submit_unawaited(ask.call)
        elif (
            isinstance(ask, seam.Apply)
            and ask.actor is None
            and ((since := ask.call.command.since) == 1 or core.has_version(since))
        ):
            call = core.calls.start(ask, partial(self._answer, ticket))
            if call.on_answer:
                self._open[ticket] = call
        elif isinstance(ask, seam.Cancel):
            if under_way := self._open.pop(ticket, None):
                under_way.cancel()
        elif isinstance(ask, seam.ReadPage):
            self._answer_later(ticket, self._pages.next_part(ask))
        elif isinstance(ask, seam.ClosePage):
            self._pages.close(ask.number)
        elif read := QUICK_QUERIES.get(type(ask)):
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
        if isinstance(answer, Failed):
            answer = self._core.explained(answer)
        if self._is_closed:  # its task had ended before it could be cancelled
            self._core.calls.take_back(answer)
            return
        if isinstance(answer, seam.Delivered):
            self._payload_bytes += answer.payload_bytes
            if self._is_paused or self._payload_bytes > seam.WAITING_PAYLOAD_BYTES_MAX:
                answer.drop_payloads()
        if not (self._is_paused or self._answers):
            self._loop.call_soon(self._flush)
        self._answers.append((ticket, answer))

    def _flush(self) -> None:
        if self._is_paused:
            return
        sealing_keys = self._core.sealing.current()
        if sealing_keys and sealing_keys is not self._sealing_keys:
            self._sealing_keys = sealing_keys
            self._answers.insert(0, (seam.UNAWAITED, sealing_keys))
        if (access_keys := self._core.access.current()) is not self._access_keys:
            self._access_keys = access_keys
            self._answers.insert(0, (seam.UNAWAITED, access_keys))
        answers, self._answers, self._payload_bytes = self._answers, [], 0
        for start in range(0, len(answers), ANSWERS_AT_ONCE_MAX):
            if self._is_paused:
                self._answers[:0] = answers[start:]
                for _, answer in self._answers:
                    if isinstance(answer, seam.Delivered):
                        answer.drop_payloads()
                return
            self._hand_over(answers[start : start + ANSWERS_AT_ONCE_MAX])
