"""The actions behind the console, and its guards, without a browser."""

import json
import random

import pytest

from quorumq.client import BlockingClient
from quorumq.client.errors import Refused
from support import sdk
from support.keys import ADMIN, basic, keyed_cluster
from support.protocols import request


@pytest.fixture
def client(node):
    with BlockingClient(node.url) as client:
        yield client


def peek_all(client, url, size=25):
    after, found = "0", []
    while after:
        page = client.call("QuorumQ.PeekMessages", QueueUrl=url, After=after, MaxResults=size)
        found += page["Messages"]
        after = page.get("Next")
    return found


def test_pages_hold_every_message_once_in_the_order_sent_and_any_can_be_removed(client, sqs):
    url, chance = sdk.new_queue(sqs, VisibilityTimeout=600), random.Random(1)
    bodies = [str(number) for number in range(600)]
    for start in range(0, 600, 10):
        entries = [{"Id": body, "MessageBody": body} for body in bodies[start : start + 10]]
        for entry in entries:
            entry |= chance.choice(
                [{}] * 6 + [{"MessageGroupId": f"g{start % 7}"}, {"DelaySeconds": 900}]
            )
        sqs.send_message_batch(QueueUrl=url, Entries=entries)
    held = [message["Body"] for message in sdk.receive(sqs, url)]

    found = peek_all(client, url)
    assert [each["Body"] for each in found] == bodies
    assert {each["Body"] for each in found if each["State"] == "in flight"} == set(held)
    states = [each["State"] for each in found]
    assert tuple(map(states.count, ("visible", "in flight", "delayed"))) == sdk.counts(sqs, url)

    for each in (removed := [*found[:3], *chance.sample(found[3:], 60)]):
        group = each["Attributes"].get("MessageGroupId")
        place = {"QueueUrl": url, "Position": each["Position"], "MessageGroupId": group}
        client.call("QuorumQ.RemoveMessage", **place)
    with pytest.raises(Refused, match="no longer in the queue"):
        client.call("QuorumQ.RemoveMessage", **place)
    kept = [each for each in found if each not in removed]
    assert peek_all(client, url, size=7) == kept

    received = []
    while messages := sdk.receive(sqs, url):
        received += [message["Body"] for message in messages]
    assert sorted(received) == sorted(each["Body"] for each in kept if each["State"] == "visible")


def test_a_page_of_large_messages_is_cut_short_and_the_next_goes_on_from_there(client, sqs):
    url, bodies = sdk.new_queue(sqs), [f"{n:04}" * (250_000 if n % 2 else 5) for n in range(32)]
    for body in bodies:
        sqs.send_message(QueueUrl=url, MessageBody=body)
    first = client.call("QuorumQ.PeekMessages", QueueUrl=url, MaxResults=500)
    rest = client.call("QuorumQ.PeekMessages", QueueUrl=url, MaxResults=500, After=first["Next"])
    assert [each["Body"] for each in first["Messages"] + rest["Messages"]] == bodies
    assert (len(first["Messages"]), "Next" in rest) == (26, False)


@pytest.mark.parametrize(
    ("action", "parameters"),
    [
        ("PeekMessages", {"After": "-1"}),
        ("PeekMessages", {"MaxResults": 501}),
        ("RemoveMessage", {"Position": "9" * 19}),
        ("RemoveMessage", {"Position": "1", "MessageGroupId": "a b"}),
        ("DescribeQueues", {"Sort": "colour"}),
    ],
)
def test_bad_parameters_are_refused(client, sqs, action, parameters):
    with pytest.raises(Refused, match="InvalidParameterValue"):
        client.call(f"QuorumQ.{action}", QueueUrl=sdk.new_queue(sqs), **parameters)


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with keyed_cluster(tmp_path_factory.mktemp("locked"), {}, size=1) as cluster:
        yield cluster.start().nodes[0]


def ask(node, path, body=b"", key=ADMIN, **headers):
    headers |= basic(key) if key else {}
    return request(node, body, headers, "POST" if body else "GET", path)


def test_other_sites_can_neither_frame_the_console_nor_use_a_remembered_password(locked):
    listing = {"X-Amz-Target": "AmazonSQS.ListQueues"}
    assert ask(locked, "/console/api", b"{}", **listing).status == 200
    assert ask(locked, "/console/api", b"{}", key=None, **listing).status == 401
    for elsewhere in {"Origin": "http://localhost:1"}, {"Sec-Fetch-Site": "same-site"}:
        assert ask(locked, "/console/api", b"{}", **listing, **elsewhere).status == 403
    assert ask(locked, "/console/api", b"Action=ListQueues").status == 403  # a plain form
    assert ask(locked, "/", b"{}", **listing).status == 400  # the API itself takes only signatures
    assert ask(locked, "/console/app.js", key=None).status == 401
    assert "frame-ancestors 'none'" in ask(locked, "/console").headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("action", "own"), [("Receive", "PeekMessages"), ("Delete", "RemoveMessage")]
)
def test_a_deny_on_receiving_or_deleting_covers_peeking_or_removing(locked, action, own):
    denial = {"Effect": "Deny", "Principal": "*", "Action": f"sqs:{action}Message"}
    url = sdk.new_queue(sdk.client(locked.url, ADMIN), Policy=json.dumps({"Statement": [denial]}))
    body = json.dumps({"QueueUrl": url, "Position": "1"}).encode()
    response = ask(locked, "/console/api", body, **{"X-Amz-Target": f"QuorumQ.{own}"})
    assert (response.status, response.headers["x-amzn-query-error"]) == (403, "AccessDenied;Sender")
