import base64
import hashlib
import secrets
from dataclasses import replace

import pytest

from quorumq.chaos.harness.processes import wait_for
from support.keys import ADMIN, FORMS, Request, as_get, as_json, key, keyed_cluster
from support.sdk import client, new_queue, receive, send_all

PRIVATE = "private-0123456789abcdef"


def disguises(text):
    raw = text.encode()
    digests = hashlib.md5(raw), hashlib.sha256(raw)
    yield from (raw, raw.hex().encode(), base64.b64encode(raw)[:-4])
    yield from (digest.digest() for digest in digests)
    yield from (digest.hexdigest().encode() for digest in digests)


def contents(folder, pattern="*"):
    return b"".join(path.read_bytes() for path in folder.rglob(pattern) if path.is_file())


@pytest.mark.nodes
def test_no_file_holds_a_body_an_attribute_or_a_secret(tmp_path):
    hidden = [ADMIN[1], key("web")[1]]

    def private():
        hidden.append(secrets.token_hex(16))
        return hidden[-1]

    def send(url, group):
        body = private()
        sqs.send_message(
            QueueUrl=url,
            MessageBody=body,
            MessageGroupId=group,
            MessageAttributes={
                private(): {"DataType": "String", "StringValue": private()},
                "bytes": {"DataType": "Binary", "BinaryValue": private().encode()},
            },
            MessageSystemAttributes={
                "AWSTraceHeader": {"DataType": "String", "StringValue": private()}
            },
            **({"MessageDeduplicationId": private()} if url == urls[-1] else {}),
        )
        return body

    def checkpointed():
        send_all(sqs, filler, ["x" * 20_000] * 4)
        return all(node.status().get("log", {}).get("checkpoint", 0) >= mark for node in nodes)

    with keyed_cluster(tmp_path, {"web": {}}, flags=["--checkpoint-bytes", "65536"]) as cluster:
        nodes = cluster.start().nodes
        hidden.append(nodes[0].environment["QUORUMQ_CLUSTER_SECRET"])
        sqs = client(nodes[0].url, ADMIN)
        filler = new_queue(sqs)
        urls = [
            new_queue(sqs),
            new_queue(sqs, SqsManagedSseEnabled="false"),
            new_queue(sqs, KmsMasterKeyId="alias/any"),
            new_queue(sqs, fifo=True, ContentBasedDeduplication="true"),
            new_queue(sqs, fifo=True),
        ]
        early = [send(url, "group-in-the-checkpoint") for url in urls]
        mark = nodes[0].status()["log"]["applied"]
        wait_for(checkpointed, "a checkpoint on every node")
        late = [send(url, "group-in-the-log") for url in urls]
        for url, *bodies in zip(urls, early, late, strict=True):
            assert sorted(message["Body"] for message in receive(sqs, url)) == sorted(bodies)

    # Group ids are not sealed, which shows that the search reaches the messages.
    assert b"group-in-the-log" in contents(nodes[0].data)
    for node in nodes:
        assert b"group-in-the-checkpoint" in contents(node.data, "checkpoint.db*")
        stored = contents(node.data) + node.log_path.read_bytes()
        assert [text for text in hidden if any(each in stored for each in disguises(text))] == []


def assert_discreet(cluster, request):
    reply = request.send()
    assert 400 <= reply.status < 500
    logs = "".join(node.log_path.read_text() for node in cluster.nodes)
    for text in PRIVATE, ADMIN[1]:
        assert text not in f"{reply.headers}{reply.text}{logs}"


@pytest.mark.parametrize("form", FORMS)
def test_a_refusal_quotes_no_body_and_no_secret(locked, queue, port, form):
    url = queue(MaximumMessageSize="1024")
    good = form(port, "SendMessage", QueueUrl=url, MessageBody=PRIVATE)
    for request in (
        good,
        good.signed(key("consume")),
        good.signed(("admin", PRIVATE)),
        good.signed((PRIVATE, "admin")),
        replace(good, headers=good.headers | {"Authorization": f"Bearer {PRIVATE}"}),
        form(port, "SendMessage", QueueUrl=url, MessageBody=PRIVATE + "\0").signed(),
        form(port, "SendMessage", QueueUrl=url, MessageBody=PRIVATE * 50).signed(),
        form(port, "SendMessage", QueueUrl=url + "x", MessageBody=PRIVATE).signed(),
    ):
        assert_discreet(locked, request)


def test_a_malformed_message_is_not_quoted(locked, queue, port):
    url = queue()
    good = as_json(port, "SendMessage", QueueUrl=url, MessageBody=PRIVATE)
    requests = [replace(good, body=good.body[:-2] + end) for end in (b"", b'\xff"}')]
    requests.append(as_json(port, "SendMessage", QueueUrl=url, MessageBody=[PRIVATE]))
    for value in (
        {"DataType": "Number", "StringValue": PRIVATE},
        {"DataType": "String", "StringValue": PRIVATE + "\0"},
        {"DataType": "Binary", "BinaryValue": PRIVATE + "!"},
    ):
        message = {"MessageBody": "x", "MessageAttributes": {"a": value}}
        requests.append(as_json(port, "SendMessage", QueueUrl=url, **message))
    for request in requests:
        assert_discreet(locked, request.signed())


def test_a_request_that_is_not_valid_http_is_not_quoted(locked, port):
    chunked = {"Transfer-Encoding": "chunked"}
    for request in (
        as_get(port, "SendMessage", MessageBody=PRIVATE * 3000),
        Request(port, "GET", "/status", {"Authorization": f"Basic {PRIVATE}\x01"}),
        Request(port, "GET", "/status", {"Authorization": f"Basic {PRIVATE * 400}"}),
        Request(port, "POST", "/", chunked, PRIVATE.encode()),
    ):
        assert_discreet(locked, request)
