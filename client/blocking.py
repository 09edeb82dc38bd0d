"""The blocking client. It runs the async one on its own thread, so any threads can share it."""

import asyncio
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from quorumq.client.async_client import Client
from quorumq.client.consumer import Consumer, ConsumerOptions
from quorumq.client.dead_letters import MAX_RECEIVES_DEFAULT
from quorumq.client.messages import Handler, Message
from quorumq.client.queues import Queue
from quorumq.client.topics import Filter, Scope, Topic
from quorumq.client.transport import Transport, arguments_of

P = ParamSpec("P")
T = TypeVar("T")
A = TypeVar("A")


class _LoopThread:
    def __init__(self) -> None:
        self.loop, self._pid = asyncio.new_event_loop(), os.getpid()
        self._thread = threading.Thread(target=self.loop.run_forever, name="quorumq", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if problem := self._problem():
            work.close()
            raise RuntimeError(problem)
        future = asyncio.run_coroutine_threadsafe(work, self.loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C, the work must not go on

    def close(self) -> None:
        async def cancel_the_rest() -> None:  # other threads would otherwise wait for ever
            rest = asyncio.all_tasks() - {asyncio.current_task()}
            for task in rest:
                task.cancel()
            await asyncio.gather(*rest, return_exceptions=True)

        self.run(cancel_the_rest())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def _problem(self) -> str | None:
        if self.loop.is_closed():
            return "This client is closed."
        if os.getpid() != self._pid:
            return "This client was made before a fork. Make one in each process."
        if threading.current_thread() is self._thread:
            return "An async handler cannot use a BlockingClient. Use Client, or a plain function."
        return None


class _Wrapper(Generic[A]):
    def __init__(self, inner: A, thread: _LoopThread) -> None:
        self._inner, self._thread = inner, thread


def _blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[_Wrapper[A], P], T]:
    @functools.wraps(method)
    def call(wrapper: _Wrapper[A], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return wrapper._thread.run(method(wrapper._inner, *arguments, **keywords))

    return call


class BlockingConsumer(_Wrapper[Consumer]):
    _last_seen: Message | None = None

    def __enter__(self) -> Self:
        self._thread.run(self._inner.__aenter__())
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        async def leave() -> None:
            self._inner.give_back_unless_seen(self._last_seen)
            await self._inner.__aexit__(kind)

        self._thread.run(leave())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        try:
            self._last_seen = self._thread.run(self._inner.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None
        return self._last_seen

    def run(self, handler: Handler, concurrency: int = 1) -> None:
        """Call `handler` with each message until stopped. Ctrl-C lets running calls finish."""
        ended = threading.Event()
        ended.set()  # Ctrl-C may come before `run` begins

        async def run() -> SystemExit | None:
            ended.clear()
            try:
                await self._inner.run(handler, concurrency)
            except SystemExit as request:  # it is meant for the caller's thread, not the loop's
                return request
            finally:
                ended.set()
            return None

        try:
            if request := self._thread.run(run()):
                raise request
        except KeyboardInterrupt:
            ended.wait()
            raise

    def fail(self, message: Message) -> None:
        self._thread.loop.call_soon_threadsafe(self._inner.fail, message)

    def stop(self) -> None:
        """Safe from any thread, and from a signal handler."""
        with contextlib.suppress(RuntimeError):  # the loop is closed, so it has stopped already
            self._thread.loop.call_soon_threadsafe(self._inner.stop)


class BlockingQueue(_Wrapper[Queue]):
    def __init__(self, inner: Queue, thread: _LoopThread) -> None:
        super().__init__(inner, thread)
        self.url, self.name, self.fifo = inner.url, inner.name, inner.fifo

    send = _blocking(Queue.send)
    receive = _blocking(Queue.receive)
    receive_at_once = _blocking(Queue.receive_at_once)
    delete = _blocking(Queue.delete)
    change_visibility = _blocking(Queue.change_visibility)
    give_back = _blocking(Queue.give_back)
    attributes = _blocking(Queue.attributes)
    set_attributes = _blocking(Queue.set_attributes)
    counts = _blocking(Queue.counts)
    arn = _blocking(Queue.arn)
    pause = _blocking(Queue.pause)
    resume = _blocking(Queue.resume)
    purge = _blocking(Queue.purge)
    delete_queue = _blocking(Queue.delete_queue)

    def set_dead_letter_queue(
        self, target: "BlockingQueue", max_receives: int = MAX_RECEIVES_DEFAULT
    ) -> None:
        self._thread.run(self._inner.set_dead_letter_queue(target._inner, max_receives))

    def redrive(self, to: "BlockingQueue | None" = None, *, per_second: int | None = None) -> str:
        target = to._inner if to else None
        return self._thread.run(self._inner.redrive(target, per_second=per_second))

    def consumer(self, **options: Unpack[ConsumerOptions]) -> BlockingConsumer:
        return BlockingConsumer(self._inner.consumer(**options), self._thread)

    def consume(
        self, handler: Handler, concurrency: int = 1, **options: Unpack[ConsumerOptions]
    ) -> None:
        with self.consumer(**options) as consumer:
            consumer.run(handler, concurrency)


class BlockingTopic(_Wrapper[Topic]):
    def __init__(self, inner: Topic, thread: _LoopThread) -> None:
        super().__init__(inner, thread)
        self.arn, self.name, self.fifo = inner.arn, inner.name, inner.fifo

    publish = _blocking(Topic.publish)
    subscriptions = _blocking(Topic.subscriptions)
    attributes = _blocking(Topic.attributes)
    tags = _blocking(Topic.tags)
    delete = _blocking(Topic.delete)

    def subscribe(
        self,
        queue: BlockingQueue,
        *,
        raw: bool = False,
        filter: Filter | None = None,
        scope: Scope = "MessageAttributes",
        dead_letter_queue: BlockingQueue | None = None,
    ) -> str:
        if not all(isinstance(each, BlockingQueue) for each in (queue, dead_letter_queue or queue)):
            raise TypeError("Give a queue, such as client.queue(name), and not its name.")
        target = dead_letter_queue._inner if dead_letter_queue else None
        return self._thread.run(
            self._inner.subscribe(
                queue._inner, raw=raw, filter=filter, scope=scope, dead_letter_queue=target
            )
        )

    def unsubscribe(self, queue: BlockingQueue | str) -> None:
        self._thread.run(self._inner.unsubscribe(queue if isinstance(queue, str) else queue.name))


class BlockingClient(_Wrapper[Client]):
    @arguments_of(Transport.__init__)
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(Client(*arguments, **keywords), _LoopThread())
        self.endpoints = self._inner.endpoints

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    call = _blocking(Client.call)
    list_queues = _blocking(Client.list_queues)
    list_topics = _blocking(Client.list_topics)

    def create_queue(self, name: str, **attributes: object) -> BlockingQueue:
        queue = self._thread.run(self._inner.create_queue(name, **attributes))
        return BlockingQueue(queue, self._thread)

    def queue(self, name: str) -> BlockingQueue:
        return BlockingQueue(self._thread.run(self._inner.queue(name)), self._thread)

    def create_topic(self, name: str, **attributes: object) -> BlockingTopic:
        topic = self._thread.run(self._inner.create_topic(name, **attributes))
        return BlockingTopic(topic, self._thread)

    def topic(self, name: str) -> BlockingTopic:
        return BlockingTopic(self._thread.run(self._inner.topic(name)), self._thread)

    def close(self) -> None:
        if not self._thread.loop.is_closed():
            try:
                self._thread.run(self._inner.close())
            finally:
                self._thread.close()
