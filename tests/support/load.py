"""An application that keeps working while a test changes the cluster under it."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from quorumq.chaos.harness.processes import wait_for
from support import sdk

LOAD_S_MAX = 200


class Load:
    """Sends and consumes. Leaving it asserts that no call failed and each message came once."""

    def __init__(self, sqs):
        self.sqs, self.url = sqs, sdk.new_queue(sqs, VisibilityTimeout=600)
        self.sent, self.received = [], []
        self._stopping, self._until = threading.Event(), time.monotonic() + LOAD_S_MAX
        self._pool = ThreadPoolExecutor(2)

    def __enter__(self):
        self._jobs = [self._pool.submit(job) for job in (self._send, self._consume)]
        self.carries_on()
        return self

    def __exit__(self, error, *_):
        try:
            if not error:
                self.carries_on()
        finally:
            self._stopping.set()
            self._pool.shutdown()
        for job in self._jobs:
            job.result()
        if not error:
            self.check()

    def check(self):
        assert sorted(self.received + sdk.drain(self.sqs, self.url)) == sorted(self.sent)

    def carries_on(self):
        target = len(self.received) + 10

        def progressed():
            for job in filter(lambda job: job.done(), self._jobs):
                job.result()
            return len(self.received) >= target

        wait_for(progressed, "messages to flow", 90)

    def _rounds(self):
        for number in itertools.count():
            if self._stopping.wait(0.01) or time.monotonic() > self._until:
                return
            yield number

    def _send(self):
        for number in self._rounds():
            body = f"{number} " + "x" * 500
            self.sqs.send_message(QueueUrl=self.url, MessageBody=body)
            self.sent.append(body)

    def _consume(self):
        for _ in self._rounds():
            if messages := sdk.receive(self.sqs, self.url, WaitTimeSeconds=1):
                sdk.delete_all(self.sqs, self.url, messages)
                self.received += [message["Body"] for message in messages]
