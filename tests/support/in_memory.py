"""The front's actions on the real machine, with no process, socket, disk or log in between.

A boto3 client that is attached hands each request straight to the endpoint. A call is applied at
once, and a long poll makes time pass rather than wait for it.
"""

import io
import os
import threading
import time
from urllib.parse import urlsplit

from botocore.awsrequest import AWSResponse
from urllib3 import HTTPResponse

from quorumq.cluster.entries import Stamp
from quorumq.node import seam
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.core.session import QUICK_QUERIES
from quorumq.node.front import actions
from quorumq.node.front.access.addressing import Addressing
from quorumq.node.front.access.keys import KnownKeys
from quorumq.node.front.access.policy import Evaluator
from quorumq.node.front.base.context import Context
from quorumq.node.front.base.names import Account
from quorumq.node.front.cache import BYTES_MAX, Cache
from quorumq.node.front.driver import PAUSE
from quorumq.node.front.endpoint import Endpoint
from quorumq.node.front.http.messages import Client, Request
from quorumq.node.keys.usage import KeyUsage
from quorumq.node.queues import commands, machine
from quorumq.node.queues.handlers.topic_administration import is_outdated
from quorumq.node.queues.replies import Again
from quorumq.node.sealing.keyring import Keyring, SealingKeys
from quorumq.node.sealing.publications import Signer

POLL_STEP_MS = 100


class _UnstoredQueues(ReplicatedQueues):
    """No checkpoint is ever taken, so every payload is at hand and no answer counts as large."""

    def small_payloads(self, keys):
        return [self.state.tracker.payloads[key] for key in keys]


class InMemoryNode:
    """It has no access keys. To the actions, it stands in for the front's driver."""

    url = "http://127.0.0.1:1"  # nothing is ever sent there

    def __init__(self):
        self.keyring = Keyring(SealingKeys([os.urandom(32)], os.urandom(32), os.urandom(32)), "id")
        self._queues, self._skipped_ms, self._lock = _UnstoredQueues(None), 0, threading.Lock()
        keys, addressing = KnownKeys(KeyUsage()), Addressing()
        keys.update(seam.AccessKeys(are_required=False, is_current=True))
        context = Context(
            account=Account("000000000000", "us-east-1"),
            public_url=None,
            addressing=addressing,
            driver=self,
            access_keys=keys,
            large_answers=None,
            cache_bytes=BYTES_MAX,
            policies=Cache(BYTES_MAX),
            evaluator=Evaluator(BYTES_MAX),
        )
        self._endpoint = Endpoint(actions.services(context), keys, addressing, lambda *_: None)
        signing_key = Signer.generate().seal(self.keyring)
        self._apply(commands.Call(commands.InstallSigningKey("", signing_key)))

    def attach(self, client):
        client.meta.events.register("before-send", self._respond)

    def advance(self, seconds):
        self._skipped_ms += int(seconds * 1000)

    def now(self):
        return time.monotonic()

    def should_pause(self):
        return False

    def _respond(self, request, **_):
        url, body = urlsplit(request.url), request.body or b""
        headers = {
            name.lower(): value.decode() if isinstance(value, bytes) else value
            for name, value in request.headers.items()
        }
        asked = Request(
            client=Client("127.0.0.1", uses_tls=False),
            method=request.method,
            host=url.netloc,
            path=url.path,
            query=url.query,
            headers=headers | {"host": url.netloc},
            body=body.encode() if isinstance(body, str) else body,
        )
        with self._lock:
            response = self._run(self._endpoint.answer(asked, on_verified=lambda: None))
        raw = HTTPResponse(io.BytesIO(response.content), preload_content=False)
        return AWSResponse(request.url, response.status, response.headers, raw)

    def _run(self, steps):
        answer = None
        while True:
            try:
                ask = steps.send(answer)
            except StopIteration as end:
                return end.value
            if ask is PAUSE:
                answer = None
            elif isinstance(ask, seam.Apply):
                answer = self._call(ask.call)
            else:
                answer = QUICK_QUERIES[type(ask)](self._queues.state, ask)

    def _call(self, call):
        command, state = call.command, self._queues.state
        if is_outdated(state, command):
            return seam.TopicOutdated()
        answer = self._apply(call)
        if isinstance(answer, seam.Delivered):
            queue = state.queues[command.queue]
            wait_ms = queue.wait_ms if command.wait_ms is None else command.wait_ms
            while wait_ms > 0 and not answer.deliveries:
                self._skipped_ms += POLL_STEP_MS
                wait_ms -= POLL_STEP_MS
                answer = self._apply(call)
        return answer

    def _apply(self, call):
        answer = Again()
        while isinstance(answer, Again):
            now_ms = int(time.monotonic() * 1000) + self._skipped_ms
            self._queues.begin(Stamp(now_ms, now_ms, int(time.time() * 1000)), machine.VERSION)
            answer = self._queues.apply(machine.encode_call(call), awaited=True)
        return answer
