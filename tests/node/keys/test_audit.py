"""Each change gives one line in one node's log, and refused authentication only a few."""

import json
import re
import signal
import socket

import pytest

from quorumq.chaos.harness.processes import HOST, wait_for
from support import sdk
from support.keys import (
    ADMIN,
    ADMIN_ENVIRONMENT,
    as_json,
    create_key,
    key,
    key_action,
    keyed_cluster,
)
from support.operator import fetch, quorumq, stop, wait_for_log
from support.protocols import redrive_to


def audit_lines(cluster, pattern):
    text = "".join(node.log_path.read_text() for node in cluster.nodes)
    return [line for line in re.findall("INFO Audit: (.*)", text) if re.search(pattern, line)]


def test_every_kind_of_change_is_logged_once_and_nothing_else_is(keyed, tmp_path):
    node = keyed.followers()[0]
    rights = dict.fromkeys(("send", "consume", "manage"), ("all-*",))
    sqs = sdk.client(node.url, owner := create_key(node, "all-owner", **rights))
    dead = sqs.create_queue(QueueName="all-dead")["QueueUrl"]
    for _ in range(2):
        url = sqs.create_queue(QueueName="all-live")["QueueUrl"]
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"RedrivePolicy": redrive_to("all-dead")})
    sqs.tag_queue(QueueUrl=url, Tags={"a key=forged": "private"})
    sqs.untag_queue(QueueUrl=url, TagKeys=["b"])
    sqs.add_permission(QueueUrl=url, Label="l", AWSAccountIds=["1" * 12], Actions=["SendMessage"])
    sqs.remove_permission(QueueUrl=url, Label="l")
    sdk.send_all(sqs, dead, ["private"] * 10)
    sdk.delete_all(sqs, dead, sdk.receive(sqs, dead, 1))
    arn = "arn:aws:sqs:us-east-1:000000000000:all-"
    task = sqs.start_message_move_task(
        SourceArn=f"{arn}dead", DestinationArn=f"{arn}live", MaxNumberOfMessagesPerSecond=1
    )
    sqs.cancel_message_move_task(TaskHandle=task["TaskHandle"])
    sqs.purge_queue(QueueUrl=url)
    sqs.delete_queue(QueueUrl=url)
    assert as_json(node.port, "PurgeQueue", QueueUrl=url).signed(owner).send().status == 400
    key_action(node, "SetKey", KeyId="all-owner", Rights={"send": ["a"]})
    key_action(node, "RotateKey", KeyId="all-owner", Secret="private" * 3, OverlapSeconds=5)
    key_action(node, "RevokeKey", KeyId="all-owner")

    lines = audit_lines(keyed, "target=all-")
    form = (
        r"key=(\S+) client=127\.0\.0\.1 action=(\S+) target=all-(\S+) outcome=done(?: detail=.*)?"
    )
    assert [" ".join(re.fullmatch(form, line).groups()) for line in lines] == [
        "admin CreateKey owner",
        "all-owner CreateQueue dead",
        "all-owner CreateQueue live",
        "all-owner SetQueueAttributes live",
        "all-owner TagQueue live",
        "all-owner UntagQueue live",
        "all-owner AddPermission live",
        "all-owner RemovePermission live",
        "all-owner StartMessageMoveTask dead",
        "all-owner CancelMessageMoveTask dead",
        "all-owner PurgeQueue live",
        "all-owner DeleteQueue live",
        "admin SetKey owner",
        "admin RotateKey owner",
        "admin RevokeKey owner",
    ]
    assert lines[4].endswith(' detail="a key=forged"')
    assert "private" not in "".join(lines)

    operate = ADMIN_ENVIRONMENT | {"QUORUMQ_ENDPOINT": node.url}
    quorumq("backup", tmp_path / "backup", **operate)
    quorumq("member", "add", "n9=127.0.0.1:1", "--wait", 0, **operate)
    quorumq("member", "remove", "n9", **operate)
    quorumq("leader", "transfer", keyed.leader().name, **operate)
    assert audit_lines(keyed, "action=(Backup|.*Member|.*Leader)") == [
        f"key=admin client=127.0.0.1 action={rest}"
        for rest in (
            f"Backup target={node.name} outcome=done",
            'AddMember target=n9 outcome=done detail="127.0.0.1:1"',
            "RemoveMember target=n9 outcome=done",
            f"TransferLeader target={keyed.leader().name} outcome=done",
        )
    ]


def test_a_retry_adds_no_line(keyed):
    node = keyed.nodes[0]
    url = sdk.new_queue(sdk.client(node.url, ADMIN))
    for attempt in 1, 2:
        request = as_json(node.port, "PurgeQueue", QueueUrl=url)
        request.headers |= {"amz-sdk-invocation-id": "7", "amz-sdk-request": f"attempt={attempt}"}
        assert request.signed().send().status == 200
    assert len(audit_lines(keyed, f"PurgeQueue target={url.rpartition('/')[2]}")) == 1


def test_a_client_that_hangs_up_is_logged_all_the_same(keyed):
    leader, followers = keyed.leader(), keyed.followers()
    url = sdk.new_queue(sdk.client(leader.url, ADMIN))
    request = as_json(leader.port, "DeleteQueue", QueueUrl=url).signed()
    for node in followers:
        node.signal(signal.SIGSTOP)
    try:
        before = leader.status()["log"]["last"]
        with socket.create_connection((HOST, leader.port)) as connection:
            connection.sendall(request.head() + request.body)
            wait_for(lambda: leader.status()["log"]["last"] > before, "an entry")
        assert leader.status()  # it has seen the connection close
    finally:
        for node in followers:
            node.signal(signal.SIGCONT)
    wait_for_log(leader, f"action=DeleteQueue target={url.rpartition('/')[2]} outcome=")
    keyed.start()


@pytest.mark.nodes
def test_refusals_are_added_up_and_a_json_log_has_fields(tmp_path):
    with keyed_cluster(tmp_path, {"shop": {}}, size=1, flags=["--log-format", "json"]) as cluster:
        [node] = cluster.start().nodes
        sdk.client(node.url, ADMIN).create_queue(QueueName="jobs")
        swapped, wrong = key("shop")[::-1], ("shop", "a guess at the secret")
        for _ in range(100):
            assert as_json(node.port, "ListQueues").signed(wrong).send().status == 403
            assert fetch(f"{node.url}/status", swapped)[0] == 401
        assert fetch(f"{node.url}/status")[0] == 401
        fetch(f"{node.url}/metrics", ADMIN)  # this gathers the counts of any fronts
        stop(node.process)

    lines = list(map(json.loads, (text := node.log_path.read_text()).splitlines()))
    assert [line["audit"] for line in lines if "audit" in line] == [
        {
            "key": "admin",
            "client": HOST,
            "action": "CreateQueue",
            "target": "jobs",
            "outcome": "done",
        }
    ]
    assert text.count("Refused authentication") < 10
    for cause in r"as shop \(wrong secret\)", r"\(unknown key\)":
        assert sum(map(int, re.findall(rf"([0-9]+) from 127\.0\.0\.1 {cause}", text))) == 100
    assert swapped[0] not in text
    assert "unsigned" not in text
