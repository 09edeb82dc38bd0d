"""`quorumq salvage`, on the files of a real node."""

import json
import os
import pty
import shutil
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from quorumq.cluster.disk.log_remains import LogRemains
from quorumq.node.storage.database import INCOMPLETE, add_later_tables, checksum_of
from support import sdk
from support.operator import QUORUMQ, quorumq, refusal

SECRET = {"QUORUMQ_CLUSTER_SECRET": "0123456789abcdef" * 2}
ATTRIBUTES = {
    "picture": {"DataType": "Binary.png", "BinaryValue": b"\0\xff"},
    "price": {"DataType": "Number.euro", "StringValue": "1.50"},
}
LARGE = '"\n' * 400_000  # as JSON, it is longer than any message
JOBS = ["in flight", "saved \x9b31m", LARGE, "late 1", "late 2", "late 3"]
ORDERS = [(f"order {number}", "ab"[number % 2]) for number in range(6)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A node that runs, and a copy of its files from when it was killed.

    The checkpoint has the messages up to the large one, and only the log has the later ones.
    """
    folder = tmp_path_factory.mktemp("salvage")
    with Cluster(folder, 1, ["--checkpoint-bytes", "500000"], SECRET) as cluster:
        [node] = cluster.start().nodes
        sqs = sdk.client(node.url)
        jobs = sqs.create_queue(QueueName="jobs")["QueueUrl"]
        orders = sqs.create_queue(QueueName="orders.fifo", Attributes={"FifoQueue": "true"})

        def order(body, group):
            sqs.send_message(
                QueueUrl=orders["QueueUrl"],
                MessageBody=body,
                MessageGroupId=group,
                MessageDeduplicationId=body[-1],
                MessageAttributes=ATTRIBUTES,
            )

        def send(body):
            return sqs.send_message(QueueUrl=jobs, MessageBody=body)["MessageId"]

        for body, group in ORDERS[:3]:
            order(body, group)
        send("deleted")
        ids = [send(body) for body in JOBS[:3]]
        wait_for(lambda: node.status()["checkpoints"], "a checkpoint")
        deleted, _ = sdk.receive(sqs, jobs, 2)
        sdk.delete_all(sqs, jobs, [deleted])
        ids += [send(body) for body in JOBS[3:]]
        for body, group in ORDERS[3:]:
            order(body, group)
        node.kill()
        shutil.copytree(node.data, folder / "copy")
        cluster.start()
        yield SimpleNamespace(node=node, sqs=sqs, ids=ids, copy=folder / "copy")


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original.copy, original.node.data / f"set-aside-{tmp_path.name}")


def files_in(folder):
    paths = [folder, *folder.rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def salvage(folder, *arguments):
    before = files_in(folder)
    command = [*QUORUMQ, "salvage", folder, *arguments]
    ended = subprocess.run(command, env=os.environ | SECRET, capture_output=True, timeout=120)
    assert files_in(folder) == before
    assert b"Traceback" not in ended.stderr, ended.stderr.decode()
    lines = [json.loads(line) for line in ended.stdout.splitlines()]
    return SimpleNamespace(
        status=ended.returncode,
        text=ended.stdout.decode(),
        lines=lines,
        said=" ".join(ended.stderr.decode().split()),
        bodies=lambda queue: [line["Body"] for line in lines if line["Queue"] == queue],
    )


def open_checkpoint(folder):
    return closing(sqlite3.connect(folder / "group-0/checkpoint.db", isolation_level=None))


def test_messages_come_out_in_order_and_go_back_with_attributes_and_groups(original, folder):
    everything = salvage(folder)
    assert (everything.status, everything.bodies("jobs")) == (0, JOBS)
    assert [line["MessageId"] for line in everything.lines[:6]] == original.ids
    assert all(int(line["Attributes"]["SentTimestamp"]) for line in everything.lines)
    assert "jobs 6 0 0 orders.fifo 6 0 0" in everything.said

    sqs, send = original.sqs, ["send", "--json", "--endpoint", original.node.url]
    jobs, orders = sqs.list_queues()["QueueUrls"]
    for url in jobs, orders:
        sqs.purge_queue(QueueUrl=url)
    quorumq(*send, "orders.fifo", typed=salvage(folder, "--queue", "orders.fifo").text)
    back = sdk.receive(sqs, orders, MessageAttributeNames=["All"])
    by_group = sorted(ORDERS, key=lambda order: order[1])
    assert [(each["Body"], each["Attributes"]["MessageGroupId"]) for each in back] == by_group
    assert [each["MessageAttributes"] for each in back] == [ATTRIBUTES] * 6

    (file := folder.with_name("all.jsonl")).write_text(everything.text + "no JSON\n")
    with file.open() as lines:
        said = subprocess.run([*QUORUMQ, *send, "jobs"], stdin=lines, capture_output=True).stderr
    said = said.decode()
    assert said.count("belongs to the queue orders.fifo") == 6
    assert "Line 13 was not sent" in said
    assert sorted(each["Body"] for each in sdk.receive(sqs, jobs)) == sorted(JOBS)


def test_damaged_and_lacking_payloads_are_skipped_and_counted(folder):
    with open_checkpoint(folder) as checkpoint:
        *_, (lacking,), (damaged,) = checkpoint.execute("SELECT key FROM payloads ORDER BY key")
        checkpoint.execute("UPDATE payloads SET value = x'00' WHERE key = ?", (damaged,))
        add_later_tables(checkpoint)
        checkpoint.execute("DELETE FROM payloads WHERE key = ?", (lacking,))
        checkpoint.execute("INSERT INTO lacking VALUES (?)", (lacking,))
        [(position,)] = checkpoint.execute("SELECT position FROM checkpoint")
        checksum = checksum_of(INCOMPLETE, position)
        checkpoint.execute("UPDATE checkpoint SET checksum = ?", (checksum,))
    (folder / "identity.json").unlink()

    result = salvage(folder)
    assert (result.status, result.bodies("jobs")) == (1, [JOBS[0], *JOBS[3:]])
    for phrase in "jobs 4 1 1", "identity.json is missing", "catching up":
        assert phrase in result.said


def test_sends_behind_a_damaged_log_entry_are_still_found(folder):
    late_2 = LogRemains(folder / "group-0").entries[-5].data
    with sorted(folder.glob("group-0/*.log"))[late_2.segment].open("r+b") as segment:
        segment.seek(late_2.offset - 25)
        segment.write(b"\xff" * 40)

    result = salvage(folder)
    assert (result.status, result.bodies("jobs")) == (1, [*JOBS[:4], "late 3"])
    assert [bool(line["MessageId"]) for line in result.lines[:5]] == [True] * 4 + [False]
    orders = [(line["Body"], line["Attributes"]["MessageGroupId"]) for line in result.lines[5:]]
    assert orders == ORDERS
    assert "is unreadable at byte" in result.said


def test_without_the_log_the_checkpoint_is_still_read(folder):
    for segment in folder.glob("group-0/*.log"):
        segment.unlink()
    result = salvage(folder)
    assert (result.status, result.bodies("jobs")) == (1, ["deleted", *JOBS[:3]])
    assert ".log is missing" in result.said


@pytest.mark.parametrize("lost_rows", ["key > 0", "true"], ids=["keys in a row", "keys in the log"])
def test_without_the_state_payloads_come_without_queues(folder, lost_rows):
    with open_checkpoint(folder) as checkpoint:
        checkpoint.execute(f"UPDATE state SET checksum = 0 WHERE {lost_rows}")
    result = salvage(folder)
    saved = [*(body for body, _ in ORDERS[:3]), "deleted", *JOBS[:3]]
    assert (result.status, result.bodies(None), result.bodies("jobs")) == (1, saved, JOBS[3:])
    assert "(unknown) 7 0 0" in result.said


def test_a_write_ahead_log_that_sqlite_cannot_use_is_left_alone(folder):
    (folder / "group-0/checkpoint.db-wal").write_bytes(b"rot" * 1000)
    (folder / "group-0/checkpoint.db-shm").unlink()
    assert salvage(folder).bodies("jobs") == JOBS


def test_a_terminal_gets_no_control_characters(folder):
    ours, theirs = pty.openpty()
    command = [*QUORUMQ, "salvage", folder]
    with (
        subprocess.Popen(command, env=os.environ | SECRET, stdout=theirs) as process,
        os.fdopen(ours, "rb") as terminal,
    ):
        os.close(theirs)
        _, second = terminal.readline(), terminal.readline()
        process.kill()
    assert second.isascii()
    assert json.loads(second)["Body"] == JOBS[1]


def test_what_cannot_be_salvaged_is_refused_with_the_reason(original, folder, tmp_path):
    assert "has no group-0" in refusal("salvage", tmp_path, **SECRET)
    assert "in use" in refusal("salvage", original.node.data, **SECRET)
    assert "no queue named 'job'" in refusal("salvage", folder, "--queue", "job", **SECRET)
    wrong = {"QUORUMQ_CLUSTER_SECRET": "x" * 32}
    assert "another cluster secret" in refusal("salvage", folder, **wrong)
    (folder / "identity.json").unlink()
    assert "another cluster secret" in refusal("salvage", folder, **wrong)


@pytest.mark.nodes
def test_a_directory_that_has_just_been_restored_is_sound(tmp_path):
    with Cluster(tmp_path, 1, environment=SECRET) as cluster:
        sqs = sdk.client(url := cluster.start().nodes[0].url)
        sdk.send_all(sqs, sdk.new_queue(sqs), ["kept"])
        quorumq("backup", "--endpoint", url, tmp_path / "backup")
    quorumq("restore", "--data", tmp_path / "restored", tmp_path / "backup", **SECRET)
    assert '"Body":"kept"' in quorumq("salvage", tmp_path / "restored", **SECRET)
