"""The memory's reserve, on real nodes whose peak use is read from the kernel."""

import asyncio
import itertools
import shutil
from contextlib import suppress
from functools import partial

import pytest
from botocore.exceptions import ClientError

from quorumq.chaos.harness.processes import Cluster, wait_for
from quorumq.client.errors import Unreachable
from quorumq.client.transport import Credentials, Transport
from quorumq.node.config.memory_limit import usable_memory_bytes
from support import sdk
from support.crowd import run_crowd
from support.load import Load
from support.operator import metrics_of, quorumq, refusal, wait_for_log
from support.protocols import name_of
from support.sites import https
from support.system import memory_mib

pytestmark = pytest.mark.nodes

LIMIT_MIB = 320
CLIENTS = 32


def limited_to(mib):
    return {"QUORUMQ_MEMORY_LIMIT_BYTES": str(mib << 20)}


def in_parallel(node, client):
    """Run many of these until each has ended, or has been refused for lack of memory."""

    async def run():
        async def until_refused():
            try:
                await client(transport.call)
            except Unreachable as error:
                if "The memory of" not in str(error):
                    raise

        async with Transport(
            node.url, Credentials("a", "b"), attempt_s=30, patience_s=0
        ) as transport:
            await asyncio.gather(*(until_refused() for _ in range(CLIENTS)))

    asyncio.run(run())


class Flood:
    """Small messages, each in a group of its own if `is_grouped`."""

    def __init__(self, node, is_grouped=False):
        self._node, self._is_grouped, self._numbers = node, is_grouped, itertools.count()
        self.sqs = sdk.client(node.url, config=sdk.NO_RETRIES)
        self.urls, self.waiting = [sdk.new_queue(self.sqs)], set()

    def fill(self):
        """One queue alone cannot reach the reserve, so this goes on in others."""
        while True:
            self.fill_last_queue()
            if self._node.status()["short_of_memory"]:
                return len(self.waiting)
            with suppress(ClientError):  # a follower may not yet know that the memory is full
                self.urls.append(sdk.new_queue(self.sqs))

    def fill_last_queue(self):
        async def send(call):
            while True:
                bodies = [str(next(self._numbers)) for _ in range(10)]
                entries = [{"Id": body, "MessageBody": body} for body in bodies]
                if self._is_grouped:
                    for entry in entries:
                        entry["MessageGroupId"] = entry["Id"]
                await call("SendMessageBatch", {"QueueUrl": self.urls[-1], "Entries": entries})
                self.waiting.update(bodies)

        in_parallel(self._node, send)

    def receive_all(self, deletes):
        async def receive(url, call):
            request = {"QueueUrl": url, "MaxNumberOfMessages": 10, "VisibilityTimeout": 3600}
            while messages := (await call("ReceiveMessage", request)).get("Messages"):
                if deletes:
                    entries = [
                        {"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]}
                        for m in messages
                    ]
                    await call("DeleteMessageBatch", {"QueueUrl": url, "Entries": entries})
                    self.waiting -= {message["Body"] for message in messages}

        for url in self.urls:
            in_parallel(self._node, partial(receive, url))


def peaks_mib(cluster):
    return [memory_mib([node.process.pid, *node.front_pids()], "VmHWM") for node in cluster.nodes]


def test_the_smallest_member_stops_sends_until_messages_are_consumed(tmp_path):
    with Cluster(tmp_path) as cluster:
        other, _, small = cluster.nodes
        small.environment |= limited_to(256) | {"QUORUMQ_FRONTS": "0"}
        flood = Flood(cluster.start().nodes[0], is_grouped=True)
        sns = sdk.client(other.url, config=sdk.NO_RETRIES, service="sns")
        sdk.subscribe(sns, topic := sdk.new_topic(sns), url := flood.urls[0])
        with Load(sdk.client(other.url, config=sdk.NO_RETRIES)):
            flood.fill_last_queue()

        def use_up_what_the_load_has_left():
            for _ in range(1000):
                sns.publish(TopicArn=topic, Message="more")

        with pytest.raises(ClientError, match=f"of n3 is filling up, and {name_of(url)} is among"):
            use_up_what_the_load_has_left()
        flood.fill()

        def assert_refused():
            for grow in (
                lambda: flood.sqs.send_message(QueueUrl=url, MessageBody="more"),
                lambda: sns.publish(TopicArn=topic, Message="more"),
                lambda: sdk.new_queue(flood.sqs),
            ):
                with pytest.raises(
                    ClientError, match=r"ServiceUnavailable.*memory of n3 is nearly"
                ):
                    grow()

        assert_refused()
        assert flood.sqs.create_queue(QueueName=name_of(url))
        assert "the memory of n3 is nearly full" in quorumq("status", "--endpoint", other.url)
        metrics = metrics_of(small)
        assert metrics["quorumq_sends_refused"] == 1
        assert metrics["quorumq_state_memory_bytes"] >= metrics["quorumq_state_memory_max_bytes"]
        wait_for_log(other, "The memory of n3 is nearly full")

        small.kill()  # it would have to load all that is sent meanwhile
        wait_for(lambda: other.status()["leader"] in ("n1", "n2"), "a leader")
        assert_refused()

        flood.receive_all(deletes=True)
        assert flood.waiting == set()
        flood.sqs.send_message(QueueUrl=url, MessageBody="again")


@pytest.mark.timeout(600)
def test_a_cluster_is_filled_and_drained_three_times_and_a_full_follower_is_rebuilt(tmp_path):
    with Cluster(
        tmp_path, flags=["--checkpoint-bytes", "262144"], environment=limited_to(LIMIT_MIB)
    ) as cluster:
        leader = cluster.start().leader()
        rebuilt, behind = cluster.followers()
        for is_grouped in True, False, True:
            flood = Flood(leader, is_grouped)
            assert flood.fill() > 30_000
            flood.receive_all(deletes=True)
            assert flood.waiting == set()
        assert max(peaks_mib(cluster)) < LIMIT_MIB

        # The worst case: every message is a row, and a snapshot replaces a state that is as full.
        flood = Flood(leader)
        count = flood.fill()
        behind.kill()
        flood.receive_all(deletes=False)
        cluster.start()
        assert behind.status()["snapshots_installed"] > 0
        rebuilt.kill()
        shutil.rmtree(rebuilt.data)
        cluster.start()
        sqs = sdk.client(rebuilt.url)
        assert sum(sdk.counts(sqs, url)[1] for url in flood.urls) == count
        assert max(peaks_mib(cluster)) < LIMIT_MIB


@pytest.mark.usefixtures("held")
@pytest.mark.parametrize(
    ("uses_tls", "clients", "sizes"),
    [(False, 768, [60_000, 140_000]), (True, 219, [60_000, 300_000])],
    ids=["plain", "TLS"],
)
def test_as_many_clients_as_are_let_in_can_all_upload_at_once(tmp_path, uses_tls, clients, sizes):
    authority, flags = https(tmp_path) if uses_tls else (None, [])
    with Cluster(tmp_path, 1, [*flags, "--fronts", "0"], limited_to(LIMIT_MIB)) as cluster:
        [node] = cluster.nodes
        node.start()
        wait_for_log(node, "Ready at")
        assert run_crowd(node.port, sizes, authority) == clients
        wait_for_log(node, f"since {clients} are connected")
        assert memory_mib([node.process.pid], "VmHWM") < LIMIT_MIB


@pytest.mark.timeout(300)
@pytest.mark.usefixtures("held")
@pytest.mark.parametrize(("limit_mib", "fronts"), [(LIMIT_MIB, 0), (576, 1)])
def test_a_crowd_of_uploads_fits_beside_a_full_backlog_in_flight(tmp_path, limit_mib, fronts):
    flags = ["--fronts", str(fronts)]
    with Cluster(tmp_path, flags=flags, environment=limited_to(limit_mib)) as cluster:
        node = cluster.start().followers()[0]
        flood = Flood(node)
        room_for_the_crowd = sdk.new_queue(flood.sqs)
        sdk.send_all(flood.sqs, room_for_the_crowd, ["x"] * 25_000)
        flood.fill()
        flood.receive_all(deletes=False)
        flood.sqs.delete_queue(QueueUrl=room_for_the_crowd)
        wait_for(lambda: not node.status()["short_of_memory"], "the queue to be emptied")
        assert run_crowd(node.port, [60_000, 300_000]) > 700
        assert max(peaks_mib(cluster)) < limit_mib


def test_a_crowd_of_publishes_to_many_fifo_queues_stays_within_the_limit(tmp_path):
    with Cluster(tmp_path, environment=limited_to(LIMIT_MIB)) as cluster:
        node = cluster.start().followers()[0]
        sns, sqs = (sdk.client(node.url, service=name) for name in ("sns", "sqs"))
        topic, groups = sdk.new_topic(sns, fifo=True), itertools.count()
        for _ in range(1000):
            sdk.subscribe(sns, topic, sdk.new_queue(sqs, fifo=True))

        async def publish(call):
            for _ in range(5):
                ids = [str(next(groups)) for _ in range(10)]
                names = "Id", "Message", "MessageGroupId", "MessageDeduplicationId"
                entries = [dict.fromkeys(names, each) for each in ids]
                request = {"TopicArn": topic, "PublishBatchRequestEntries": entries}
                await call("QuorumQTopics.PublishBatch", request)

        in_parallel(node, publish)
        assert node.status()["short_of_memory"] == ["n1", "n2", "n3"]
        assert max(peaks_mib(cluster)) < LIMIT_MIB


@pytest.mark.parametrize(
    ("cgroup", "file_system", "files", "expected_mib"),
    [
        (
            "0::/a/b",
            "cgroup2 cgroup2 rw",
            {"a/b/memory.max": "max", "a/memory.max": 300 << 20},
            300,
        ),
        (
            "0::/a",
            "cgroup2 cgroup2 rw",
            {"a/memory.max": 300 << 20, "a/memory.high": 200 << 20},
            200,
        ),
        ("4:memory:/a", "cgroup cgroup rw,memory", {"a/memory.limit_in_bytes": 150 << 20}, 150),
        ("4:memory:/a", "cgroup cgroup rw,memory", {"a/memory.limit_in_bytes": 1 << 62}, None),
    ],
)
def test_the_default_limit_is_the_cgroups_or_else_the_machines(
    tmp_path, cgroup, file_system, files, expected_mib
):
    (tmp_path / "cgroup").write_text(f"{cgroup}\n")
    (tmp_path / "mountinfo").write_text(f"1 2 0:3 / {tmp_path}/fs rw - {file_system}\n")
    for name, content in files.items():
        (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fs" / name).write_text(f"{content}\n")
    of_the_machine = usable_memory_bytes(tmp_path / "no such process")
    assert usable_memory_bytes(tmp_path) == (expected_mib << 20 if expected_mib else of_the_machine)


@pytest.mark.parametrize(
    ("limit", "fronts", "phrase"),
    [
        (512, 0, "'--memory-limit-bytes': 512 is not in the range"),
        ("256MiB", 0, "not a valid number of bytes"),
        (256 << 20, 2, "leaves no room for messages"),
    ],
)
def test_a_limit_that_cannot_work_is_refused(tmp_path, limit, fronts, phrase):
    flags = "--name", "n", "--data", tmp_path, "--cluster", "n=127.0.0.1:1", "--no-auth"
    assert phrase in refusal("serve", *flags, "--memory-limit-bytes", limit, "--fronts", fronts)
