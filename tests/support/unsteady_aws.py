"""A stand-in for AWS that throttles, lags and fails as its documentation says that it may.

It stands in front of a quorumq node of another account. Tests reach that node directly.
"""

import asyncio
import contextlib
import json
import random
import threading
import time
from collections import Counter, defaultdict, deque
from urllib.parse import parse_qs

import aiohttp
from aiohttp import web

from quorumq.chaos.harness.processes import HOST, Cluster
from support import sdk

ACCOUNT = "123456789012"
CALLS_PER_SECOND = {
    "ListQueueTags": 30,
    "ListTagsForResource": 10,
    "ListTopics": 30,
    "ListSubscriptionsByTopic": 30,
}


class UnsteadyAws:
    def __init__(self, node):
        self.sqs, self.sns = sdk.client(node.url), sdk.client(node.url, service="sns")
        self.counter_lag_s = 0
        self.failure_rate = 0  # of calls that get a 500, and of receives that are wrongly empty
        self.is_down = False
        self.answers = {}  # by action: the statuses and pages to give before any real answer
        self.calls, self.throttled = Counter(), Counter()
        self.polls = Counter()  # the receives that are open, by queue
        self._node_url, self._random = node.url, random.Random(1)
        self._recent_calls, self._readings = defaultdict(deque), {}

    async def serve(self, started, stopping):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as self._session:
            runner = web.ServerRunner(web.Server(self._answer), shutdown_timeout=0.1)
            await runner.setup()
            await web.TCPSite(runner, HOST, 0, backlog=1024).start()
            self.url = f"http://{HOST}:{runner.addresses[0][1]}"
            started.set()
            await asyncio.to_thread(stopping.wait)
            await runner.cleanup()

    async def _answer(self, request):
        body, target = await request.content.read(), request.headers.get("X-Amz-Target", "")
        action = target.partition(".")[2] or parse_qs(body.decode()).get("Action", [""])[0]
        queue = json.loads(body).get("QueueUrl", "").rpartition("/")[2] if target else ""
        self.calls[action] += 1
        if self.is_down:
            request.transport.abort()
            return web.Response(status=503)
        if self.answers.get(action):
            status, page = self.answers[action].pop(0)
            return web.Response(status=status, text=page)
        if self._is_over_its_rate(action):
            self.throttled[action] += 1
            return _error(target, *((403, "RequestThrottled") if target else (400, "Throttling")))
        if self._random.random() < self.failure_rate:
            return _error(target, 500, "InternalError")
        if action == "ReceiveMessage" and self._random.random() < self.failure_rate:
            return web.json_response({})

        self.polls[queue] += action == "ReceiveMessage"
        try:
            async with self._session.request(
                request.method, self._node_url + request.path, data=body, headers=request.headers
            ) as answer:
                content = await answer.read()
        finally:
            self.polls[queue] -= action == "ReceiveMessage"
        if action == "DeleteMessageBatch" and self._random.random() < self.failure_rate:
            return _error(target, 500, "InternalError")  # although it has been carried out
        if action == "GetQueueAttributes" and answer.status == 200:
            content = self._with_old_counts(queue, json.loads(content))
        headers = {k: v for k, v in answer.headers.items() if k.lower().startswith("x-amzn")}
        return web.Response(status=answer.status, body=content, headers=headers)

    def _is_over_its_rate(self, action):
        if action not in CALLS_PER_SECOND:
            return False
        recent, now = self._recent_calls[action], time.monotonic()
        while recent and recent[0] < now - 1:
            recent.popleft()
        if len(recent) >= CALLS_PER_SECOND[action]:
            return True
        recent.append(now)
        return False

    def _with_old_counts(self, queue, answer):
        """The oldest reading that is within the lag. At first that is zero."""
        now = time.monotonic()
        readings = self._readings.setdefault(queue, deque([(now, dict.fromkeys(sdk.COUNTS, "0"))]))
        readings.append((now, {name: answer["Attributes"][name] for name in sdk.COUNTS}))
        while len(readings) > 1 and readings[0][0] <= now - self.counter_lag_s:
            readings.popleft()
        return json.dumps({"Attributes": answer["Attributes"] | readings[0][1]}).encode()


def _error(is_json, status, code):
    if is_json:
        return web.json_response({"__type": f"com.amazonaws.sqs#{code}"}, status=status)
    page = f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"
    return web.Response(status=status, text=page)


@contextlib.contextmanager
def unsteady_aws(folder):
    with Cluster(folder, 1, flags=["--account-id", ACCOUNT]) as cluster:
        aws = UnsteadyAws(cluster.start().nodes[0])
        started, stopping = threading.Event(), threading.Event()
        thread = threading.Thread(target=asyncio.run, args=[aws.serve(started, stopping)])
        thread.start()
        try:
            assert started.wait(30)
            yield aws
        finally:
            stopping.set()
            thread.join()
