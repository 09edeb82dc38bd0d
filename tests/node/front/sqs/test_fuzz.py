"""Seeded fuzzing of the decoders and of a live node. FUZZ_SCALE=100 runs it for longer."""

import json
import os
import random
from collections import Counter
from urllib.parse import parse_qsl, quote_from_bytes
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quorumq.chaos.harness.processes import Cluster
from quorumq.node.front.actions import SQS_ACTIONS
from quorumq.node.front.errors import ApiError
from quorumq.node.front.protocols import json_protocol
from quorumq.node.front.protocols.forms import parse_form, tree_of
from quorumq.node.front.protocols.json_protocol import JsonCodec
from quorumq.node.front.protocols.query_protocol import QueryCodec
from quorumq.node.front.sqs.service import Sqs
from support import keys, protocols, sdk
from support import sqs_fuzz as fuzz
from support.sdk import receive

SCALE = int(os.environ.get("FUZZ_SCALE", 1))
GOOD = fuzz.good_requests("q.fifo", "other.fifo", "handle")


def decode(action, body, as_json):
    request = (
        JsonCodec(f"AmazonSQS.{action}", Sqs.target_prefix, body)
        if as_json
        else QueryCodec(tree_of(parse_form(body)), Sqs.dialect, False)
    )
    return request.parameters(SQS_ACTIONS[action].parameters)


def test_both_protocols_decode_every_action_to_the_same_parameters():
    assert GOOD.keys() == SQS_ACTIONS.keys()
    assert len(SQS_ACTIONS) == 23
    for action, parameters in GOOD.items():
        from_form = decode(action, fuzz.as_form(action, parameters), False)
        assert from_form == decode(action, fuzz.as_json(action, parameters), True)


def test_a_decoder_gives_parameters_or_a_400():
    chance, outcomes = random.Random(1), Counter()
    for _ in range(3000 * SCALE):
        action, as_json = chance.choice(list(GOOD)), chance.random() < 0.5
        encode = fuzz.as_json if as_json else fuzz.as_form
        body = encode(action, fuzz.mutated(chance, GOOD[action]))
        try:
            decode(action, fuzz.damaged(chance, body) if chance.random() < 0.5 else body, as_json)
            outcomes[as_json, 200] += 1
        except ApiError as error:
            outcomes[as_json, error.kind.status] += 1
    assert outcomes.keys() == {(True, 200), (True, 400), (False, 200), (False, 400)}


@settings(max_examples=200 * SCALE)
@given(
    st.binary(),
    st.lists(st.sampled_from([b"\\", b"+", b"x41", b"u0041", b"N{", b"\xc3", b"=", b"%5C"])),
)
def test_a_form_is_read_as_the_standard_library_reads_it(escaped, raw):
    form = b"a=" + quote_from_bytes(escaped).encode() + b"&b=" + b"".join(raw)
    expected = parse_qsl(form.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
    read = [(name, value.encode(errors="surrogateescape")) for name, value in parse_form(form)]
    assert read == [(name, value.encode("latin-1")) for name, value in expected]


@settings(max_examples=100 * SCALE)
@given(st.text('\\",[{ a', max_size=6))
def test_no_text_inside_a_string_counts_as_structure_or_hides_it(text):
    many = json_protocol.STRUCTURE_BYTES_MAX
    long = {"MessageBody": text * many, "QueueUrl": text}
    assert decode("SendMessage", json.dumps(long).encode(), True).message_body == text * many
    with pytest.raises(ApiError, match="more JSON values"):
        decode("SendMessage", json.dumps(long | {"x": [1] * many}).encode(), True)


def test_bytes_that_are_not_utf_8_are_refused_even_in_a_member_that_is_not_read():
    assert decode("SendMessage", b'{"MessageBody": "a", "Other": "\xc3\xa9"}', True).message_body
    with pytest.raises(ApiError, match="utf-8"):
        decode("SendMessage", b'{"MessageBody": "a", "Other": "\xc3"}', True)


@pytest.mark.nodes
@pytest.mark.parametrize("has_keys", [False, True])
def test_a_live_node_answers_anything_in_good_form_and_never_fails(tmp_path, has_keys):
    chance, statuses = random.Random(2), Counter()
    # A node of its own, since a mutated request may name any queue.
    environment = keys.ADMIN_ENVIRONMENT if has_keys else {}
    with Cluster(tmp_path, 1, ["--checkpoint-bytes", "65536"], environment) as cluster:
        [node] = cluster.start().nodes
        sqs, signers = sdk.client(node.url, keys.ADMIN), []
        if has_keys:
            rights = dict.fromkeys(("send", "consume", "manage"), ("q*", "other*"))
            signers = [keys.ADMIN, keys.create_key(node, "owner", **rights)]
        for round_number in range(20 * SCALE):
            suffix = ".fifo" * (round_number % 2)
            queue, other = f"q{round_number}{suffix}", f"other{round_number}{suffix}"
            for name in other, queue:
                sqs.create_queue(QueueName=name, Attributes={"FifoQueue": "true"} if suffix else {})
            protocols.send(sqs, queue, fuzz.SECRET)
            good = fuzz.good_requests(queue, other, receive(sqs, queue)[0]["ReceiptHandle"])
            del good["ReceiveMessage"]["WaitTimeSeconds"]  # a long poll is no hang
            for action in [
                *chance.choices([each for each in good if each != "DeleteQueue"], k=150),
                "DeleteQueue",
            ]:
                statuses[send_mutated(chance, node, action, good[action], signers)] += 1

        assert set(statuses) <= {200, 400, 404, *[403] * has_keys}
        assert min(statuses[200], statuses[400]) > statuses.total() // 10
        before = sqs.list_queues()["QueueUrls"]
        node.kill()
        cluster.start()  # whatever was let through must also replay
        assert sdk.client(node.url, keys.ADMIN).list_queues()["QueueUrls"] == before
    assert fuzz.SECRET not in node.log_path.read_text()


@pytest.mark.nodes
def test_the_actions_on_keys_never_fail_either_nor_quote_a_secret(tmp_path):
    chance, statuses = random.Random(3), Counter()
    with keys.keyed_cluster(tmp_path, {}, size=1) as cluster:
        [node] = cluster.start().nodes
        for number in range(400 * SCALE):
            action = chance.choice(["CreateKey", "SetKey", "RotateKey", "RevokeKey", "ListKeys"])
            good = {"KeyId": chance.choice("ab"), "Secret": f"{fuzz.SECRET}-{number:04}"}
            good |= {"Rights": {"send": ["q*"]}, "OverlapSeconds": 1, "OnlyOldSecrets": False}
            request = keys.as_json(node.port, f"QuorumQ.{action}")
            request.body = fuzz.as_json(action, fuzz.mutated(chance, good))
            response = request.signed().send()
            statuses[response.status] += 1
            assert good["Secret"].encode() not in response.body
        assert statuses.keys() == {200, 400, 404}
    assert fuzz.SECRET not in node.log_path.read_text()


def send_mutated(chance, node, action, parameters, signers):
    as_json = chance.random() < 0.5
    body = (fuzz.as_json if as_json else fuzz.as_form)(action, fuzz.mutated(chance, parameters))
    intact = chance.random() < 0.85
    body = body if intact else fuzz.damaged(chance, body)
    headers = {"amz-sdk-invocation-id": "same"} if chance.random() < 0.3 else {}
    request = (keys.as_json if as_json else keys.as_form)(node.port, action)
    request.body, request.headers = body, request.headers | headers
    if signers:
        request = request.signed(chance.choice(signers))
        if chance.random() < 0.05:
            name = chance.choice(["Authorization", "X-Amz-Date"])
            spoilt = fuzz.damaged(chance, request.headers[name].encode())
            request.headers[name] = bytes(byte for byte in spoilt if byte >= 32 and byte != 127)
    response = request.send()
    assert response.status < 500, (action, body[:2000])
    (json.loads if as_json else ElementTree.fromstring)(response.body)
    if intact and action != "ReceiveMessage":  # damage can make a body part of another value
        assert fuzz.SECRET.encode() not in response.body
    return response.status
