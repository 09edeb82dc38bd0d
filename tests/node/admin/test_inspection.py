"""The actions behind the console, without a browser."""

import json
import random

import pytest

from quorumq.client import BlockingClient
from quorumq.client.errors import Refused
from support import sdk
from support.protocols import name_of


@pytest.fixture
def client(node):
    with BlockingClient(node.url) as client:
        yield client


def peek_all(client, url, size=25, **terms):
    after, found = "0", []
    while after:
        page = client.call(
            "QuorumQ.PeekMessages", QueueUrl=url, After=after, MaxResults=size, **terms
        )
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
        one = {
            "QueueUrl": url,
            "Messages": [{"Position": each["Position"], "MessageGroupId": group}],
        }
        assert client.call("QuorumQ.RemoveMessages", **one) == {"Done": 1, "Failed": []}
    [failure] = client.call("QuorumQ.RemoveMessages", **one)["Failed"]
    assert "no longer in the queue" in failure["Message"]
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
        ("PeekMessages", {"Match": "x" * 1001}),
        ("PeekMessages", {"SentAfter": 2, "SentBefore": 1}),
        ("PeekMessages", {"State": "asleep"}),
        ("RemoveMessages", {"Messages": [{"Position": "1"}] * 101}),
        ("MoveMessages", {"Messages": [{"Position": "1"}], "Destination": "a b"}),
        ("RemoveMessages", {"Messages": [{"Position": "9" * 19}]}),
        ("RemoveMessages", {"Messages": [{"Position": "1", "MessageGroupId": "a b"}]}),
        ("DescribeQueues", {"Sort": "colour"}),
    ],
)
def test_bad_parameters_are_refused(client, sqs, action, parameters):
    with pytest.raises(Refused, match="InvalidParameterValue"):
        client.call(f"QuorumQ.{action}", QueueUrl=sdk.new_queue(sqs), **parameters)


def test_text_is_found_however_json_has_written_it(client, sqs):
    url, chance = sdk.new_queue(sqs), random.Random(2)
    texts = [f"<{n}" + "".join(chance.choices('a/"\\\n山😀ßu0', k=8)) + ">" for n in range(40)]
    for number, text in enumerate(texts):
        for _ in range(number % 4):
            text = json.dumps({"in": text}, ensure_ascii=chance.random() < 0.8)
        text = text.replace("/", "\\/") if number % 4 else text
        sqs.send_message(QueueUrl=url, MessageBody=f"C:\\x {text}")
    everything = peek_all(client, url)
    for text, message in zip(texts, everything, strict=True):
        [found] = peek_all(client, url, Match=text.upper())
        assert (found["Position"], text in found["Excerpt"]) == (message["Position"], True)


def test_attributes_and_ids_are_searched(client, sqs):
    url = sdk.new_queue(sqs)
    attributes = {"Tenant": {"DataType": "String", "StringValue": "acme"}}
    sent = sqs.send_message(
        QueueUrl=url, MessageBody="one", MessageAttributes=attributes, MessageGroupId="grp-7"
    )
    sdk.send_all(sqs, url, ['{"order":2}'])
    assert len(peek_all(client, url, Match='"order": 2')) == 1
    for text in "tenant=ACME", "grp-7", sent["MessageId"][:13]:
        assert [each["Body"] for each in peek_all(client, url, Match=text)] == ["one"]
    assert peek_all(client, url, Match=sent["MessageId"][-7:]) == []
    [found] = peek_all(client, url, MessageIds=[sent["MessageId"]])
    sent_ms = int(found["Attributes"]["SentTimestamp"])
    assert peek_all(client, url, SentBefore=sent_ms) == []
    assert len(peek_all(client, url, SentAfter=sent_ms)) == 2


def test_a_long_search_of_many_groups_misses_nothing_and_fifo_order_survives_a_move(client, sqs):
    source, target = (sdk.new_queue(sqs, fifo=True) for _ in range(2))
    for start in range(0, 2700, 10):
        entries = [
            {"Id": str(n), "MessageBody": f"{n:0200}.", "MessageGroupId": f"g{n % 1100}"}
            | {"MessageDeduplicationId": f"d{n}x"}
            for n in range(start, start + 10)
        ]
        client.call("SendMessageBatch", QueueUrl=source, Entries=entries)
    first = client.call("QuorumQ.PeekMessages", QueueUrl=source, Match="absent")
    assert (first["Messages"], first["Scanned"], "Next" in first) == ([], 2500, True)

    found = peek_all(client, source, size=7, Match="99.")
    assert [each["Body"] for each in found] == [f"{n:0200}." for n in range(99, 2700, 100)]
    places = [
        {"Position": each["Position"], "MessageGroupId": each["Attributes"]["MessageGroupId"]}
        for each in reversed(found)
    ]
    move = {"QueueUrl": source, "Messages": places, "Destination": name_of(target)}
    assert client.call("QuorumQ.MoveMessages", **move) == {"Done": 27, "Failed": []}
    assert client.call("QuorumQ.MoveMessages", **move)["Done"] == 0
    assert [each["Body"] for each in peek_all(client, target)] == [each["Body"] for each in found]
    assert sdk.counts(sqs, source) == (2700 - 27, 0, 0)
