"""Disks that have no room for a second copy of the data."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from botocore.exceptions import ClientError

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk
from support.load import Load
from support.operator import metrics_of, outrun, quorumq, refusal, set_aside, stop, wait_for_log
from support.protocols import name_of

pytestmark = pytest.mark.nodes

DISK_MIB, RESERVE_MIB = 64, 20


def mount(path, *options):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", ",".join(options), "tmpfs", path]).returncode:
        pytest.skip("may not mount a tmpfs, which takes root")


@pytest.fixture
def small(tmp_path):
    flags = ["--disk-reserve-bytes", str(RESERVE_MIB << 20), "--checkpoint-bytes", "262144"]
    with ExitStack() as cleanup:
        cluster = Cluster(tmp_path, flags=flags)
        for node in cluster.nodes:
            node.data.mkdir()
            mount(node.data, f"size={DISK_MIB}m")
            cleanup.callback(subprocess.run, ["umount", node.data], check=True)
        yield cleanup.enter_context(cluster).start()


class Stock:
    """One queue alone cannot reach the reserve, so this goes on in others."""

    def __init__(self, node):
        self.sqs = sdk.client(node.url, config=sdk.NO_RETRIES)
        self.urls, self.sent, self.refusal = [sdk.new_queue(self.sqs)], [], None

    def send(self):
        body = f"{len(self.sent):04} " + "x" * 200_000
        try:
            self.sqs.send_message(QueueUrl=self.urls[-1], MessageBody=body)
        except ClientError as error:
            if "among the largest queues" in str(error):
                self.urls.append(sdk.new_queue(self.sqs))
                return self.send()
            self.refusal = error.response
            return False
        self.sent.append(body)
        return True

    def fill(self, count):
        for _ in range(count):
            wait_for(self.send, "a send to be taken")
        return self

    def fill_up(self):
        wait_for(lambda: not all(self.send() for _ in range(10)), "the disks to fill")
        return self

    def drain(self, node):
        sqs = sdk.client(node.url)
        return [body for url in self.urls for body in sdk.drain(sqs, url, wait_s=0)]

    def check(self, node):
        assert sorted(self.drain(node)) == self.sent


def wipe(node):
    node.kill()
    shutil.rmtree(node.data / "group-0")
    (node.data / "identity.json").unlink()


def test_a_flood_into_one_queue_is_refused_while_another_serves_without_an_error(small):
    for node in small.nodes[:2]:
        mount(node.data, "remount", "size=1g")
    node, refusals = small.nodes[0], []
    sqs, sns = (sdk.client(node.url, config=sdk.NO_RETRIES, service=s) for s in ("sqs", "sns"))
    sdk.subscribe(sns, topic := sdk.new_topic(sns), flooded := sdk.new_queue(sqs))

    def flood(_):
        while len(refusals) < 1000:
            try:
                sqs.send_message(QueueUrl=flooded, MessageBody="x" * 100_000)
            except ClientError as error:
                refusals.append(error.response)

    with Load(sdk.client(small.nodes[1].url, config=sdk.NO_RETRIES)), ThreadPoolExecutor(8) as pool:
        list(pool.map(flood, range(8)))
    named = f"The disk of n3 is filling up, and {name_of(flooded)} is among the largest queues."
    assert all(named in each["Error"]["Message"] for each in refusals)
    assert {each["ResponseMetadata"]["HTTPStatusCode"] for each in refusals} == {503}

    def is_reported():  # a refusal may end by itself, when the log is trimmed
        with suppress(ClientError):
            sns.publish(TopicArn=topic, Message="x" * 200_000)
            return False
        gauge = metrics_of(node).get(f'quorumq_queue_sends_refused{{queue="{name_of(flooded)}"}}')
        return gauge and f"refused: {name_of(flooded)}." in quorumq(
            "status", "--endpoint", node.url
        )

    wait_for(is_reported, "the metrics and the status to name the queue")
    wait_for_log(node, f"sends to the largest queues are refused: {name_of(flooded)}.")
    sqs.purge_queue(QueueUrl=flooded)
    sqs.send_message(QueueUrl=flooded, MessageBody="again")


def test_a_flood_leaves_room_for_a_member_that_is_down(small):
    (node, other), down = small.nodes[:2], small.nodes[2]
    for each in node, other:
        mount(each.data, "remount", "size=1g")
    stock = Stock(node).fill(5)
    stop(down.process)
    wait_for(lambda: node.status()["leader"] in ("n1", "n2"), "a leader")
    while len(stock.urls) == 1 and len(stock.sent) < 400:
        stock.send()
    assert len(stock.urls) == 2

    small.start()
    assert not node.status()["short_of_space"]
    stock.check(down)


def test_a_nearly_full_disk_refuses_sends_until_a_few_messages_are_consumed(small):
    for node in small.nodes[:2]:
        mount(node.data, "remount", "size=1g")
    stock = Stock(small.nodes[0])

    def stays_full():  # a first refusal may end by itself, when the log is trimmed
        stock.fill_up()
        return "Sends are refused" in quorumq("status", "--endpoint", small.nodes[0].url)

    wait_for(stays_full, "the status to show it")
    assert stock.refusal["ResponseMetadata"]["HTTPStatusCode"] == 503
    assert "n3 is nearly full" in stock.refusal["Error"]["Message"]

    # That frees far less than half of the file.
    for _ in range(6):
        messages = sdk.receive(stock.sqs, stock.urls[0])
        sdk.delete_all(stock.sqs, stock.urls[0], messages)
        consumed = {each["Body"] for each in messages}
        stock.sent = [body for body in stock.sent if body not in consumed]
    wait_for(lambda: not small.nodes[0].status()["short_of_space"], "sends to resume")
    assert all(node.is_ready() for node in small.nodes)
    stock.check(small.nodes[0])


def test_a_follower_catches_up_and_then_carries_the_cluster(small):
    leader, (behind, other) = small.leader(), small.followers()
    stock = Stock(leader).fill(170)
    outrun(small, behind)
    other.kill()

    behind.start()
    wait_for(behind.is_ready, "it to catch up")
    assert behind.status()["snapshots_installed"] == 1
    stock.check(behind)


def test_rebuild_backup_restore_and_recovery_work_when_sends_are_already_refused(small, tmp_path):
    leader, (follower, other) = small.leader(), small.followers()
    stock, secret = Stock(leader).fill_up(), leader.environment
    wipe(follower)
    small.start()
    quorumq("backup", "--endpoint", follower.url, tmp_path / "backup")

    for node in leader, other:
        wipe(node)
    follower.kill()
    quorumq("restore", "--data", leader.data, tmp_path / "backup", **secret)
    shown = quorumq("recover", "--yes", "--data", follower.data, **secret)
    assert f"{len(stock.sent)} messages" in shown
    follower.start()
    wait_for(follower.is_ready, "the survivor")
    stock.check(follower)


@pytest.mark.parametrize("free_mib", [RESERVE_MIB, 3])
def test_a_stale_follower_on_a_full_disk_frees_what_was_deleted(small, free_mib):
    leader, (stale, _) = small.leader(), small.followers()
    old = Stock(leader).fill_up()
    stale.kill()
    mount(stale.data, "remount", f"size={shutil.disk_usage(stale.data).used + (free_mib << 20)}")
    for url in old.urls:
        old.sqs.delete_queue(QueueUrl=url)
    new = Stock(leader).fill(20)
    outrun(small, stale)

    small.start()
    wait_for(new.send, "a send to be taken")
    new.check(stale)


def test_set_aside_files_stay_and_the_node_says_what_to_free(small, tmp_path):
    leader, (node, _) = small.leader(), small.followers()
    stock = Stock(leader).fill(170)
    node.kill()
    (node.data / "group-0/synced").unlink()
    node.start()
    wait_for_log(node, "too little disk space to catch up")
    [aside] = set_aside(node)
    assert str(aside) in node.status()["why_not_ready"]
    wait_for(stock.send, "a send to be taken")
    row = next(
        line
        for line in quorumq("status", "--endpoint", leader.url).splitlines()
        if line.startswith(f"{node.name}  ")
    )
    assert re.search("not ready +[1-9]", row)

    # It has no whole copy, and recovering from it says so.
    node.kill()
    shown = refusal("recover", "--data", node.data, typed="n\n", **node.environment)
    assert "lacks the bodies of" in shown

    shutil.copytree(
        node.data, copy := tmp_path / "copy", ignore=shutil.ignore_patterns("set-aside-*")
    )
    shutil.rmtree(aside)
    small.start()
    stock.check(node)

    # As a last resort, it gives the messages that it does have.
    for each in small.nodes:
        each.kill()
    node.data = copy
    quorumq("recover", "--yes", "--data", copy, **node.environment)
    node.start()
    wait_for(node.is_ready, "the survivor")
    recovered = stock.drain(node)
    assert set() < set(recovered) < set(stock.sent)
