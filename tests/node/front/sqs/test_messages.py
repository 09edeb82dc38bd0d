"""Bodies, attributes, digests, and the filters that select attributes."""

import time
import uuid

import pytest

from support import protocols
from support.protocols import INVALID, MISSING, bodies, refused, send
from support.sdk import counts, new_queue, receive

MIB = 1 << 20
TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1"
BLOB = {"blob": {"DataType": "Binary.raw", "BinaryValue": b"\x00\x01\xff"}}


def text(value, data_type="String"):
    return {"DataType": data_type, "StringValue": value}


def peek(sqs, url, **filters):
    [message] = sqs.receive_message(QueueUrl=url, VisibilityTimeout=0, **filters)["Messages"]
    return message


def test_a_message_has_a_uuid_and_the_digest_of_its_utf8(sqs, url):
    sent = send(sqs, url, "héllo ✓")
    digest, message_id = "21b1ae5bc147bb564254200a4731e337", str(uuid.UUID(sent["MessageId"]))
    assert sent == {"MessageId": message_id, "MD5OfMessageBody": digest}
    message = peek(sqs, url)
    assert 0 < len(message.pop("ReceiptHandle")) <= 1024
    assert message == {"MessageId": message_id, "MD5OfBody": digest, "Body": "héllo ✓"}


def test_a_body_comes_back_byte_for_byte(sqs, url):
    awkward = [" ", "\r\n\t\r", "&amp; &#xD; <a> ]]> \"'", "%41+\\u0041\\", "\x7f\x85\u2028"]
    awkward += ["\ud7ff\ue000\ufffd\U00010000\U0010ffff"]
    for body in awkward:
        send(sqs, url, body)
    assert bodies(receive(sqs, url)) == awkward


def test_an_empty_body_or_a_forbidden_character_is_refused(sqs, url):
    with refused(MISSING, "MessageBody"):
        send(sqs, url, "")
    for character in "\x00\x08\x0b\x1f\ufffe\uffff":
        with refused("InvalidMessageContents", f"#x{ord(character):X}"):
            send(sqs, url, f"a{character}b")
    assert counts(sqs, url) == (0, 0, 0)


@pytest.mark.parametrize("unit", ["x", "😀", '\\",[', "\r&"], ids=["ascii", "emoji", "json", "xml"])
def test_a_message_may_have_one_mebibyte_however_it_is_escaped(sqs, url, unit):
    body = unit * (MIB // len(unit.encode()))
    send(sqs, url, body)
    assert bodies(receive(sqs, url)) == [body]
    with refused(INVALID, "1048576"):
        send(sqs, url, body + "x")


def test_size_counts_attributes_but_not_system_attributes(sqs):
    url = new_queue(sqs, MaximumMessageSize=1024)
    extras = {"MessageAttributes": BLOB, "MessageSystemAttributes": {"AWSTraceHeader": text(TRACE)}}
    room = 1024 - len("blob") - len("Binary.raw") - 3
    send(sqs, url, "x" * room, **extras)
    for size in room + 1, MIB + 1:
        with refused(INVALID, "1024 bytes"):
            send(sqs, url, "x" * size, **extras)
    assert counts(sqs, url) == (1, 0, 0)


@pytest.mark.parametrize(
    ("attributes", "digest"),
    [
        ({"a": text("b")}, "bef8bf215374a0a228d67533b1a488be"),
        (BLOB, "02b610d7ad94d55fc7c02e075cba57ae"),
        ({"city": text("Zürich"), "Zone": text("42", "Number.int")} | BLOB,
         "c559eb616890530d1d7b01db1aab92bd"),
    ],
)  # fmt: skip
def test_attributes_come_back_with_the_digest_that_sdks_compute(sqs, url, attributes, digest):
    assert send(sqs, url, MessageAttributes=attributes)["MD5OfMessageAttributes"] == digest
    message = peek(sqs, url, MessageAttributeNames=["All"])
    assert (message["MessageAttributes"], message["MD5OfMessageAttributes"]) == (attributes, digest)


def test_ten_attributes_at_the_edge_of_the_rules_are_kept_as_given(sqs, url):
    attributes = {
        "n" * 256: text("v"),
        "é.A-b_1": text(" \r\n"),
        "AWSx": text("v", "String." + "l" * 249),
        "long": text("007.50", "Number.java.lang.Long"),
        "digits": text("9" * 38 + "000", "Number"),
        "small": text("-1e-128", "Number"),
        "large": text("1E+126", "Number"),
        "zero": text("0", "Number"),
        "Zero": text("v"),
    } | BLOB
    send(sqs, url, MessageAttributes=attributes)
    assert peek(sqs, url, MessageAttributeNames=["All"])["MessageAttributes"] == attributes
    with refused(INVALID, "[11]"):
        send(sqs, url, MessageAttributes=attributes | {"more": text("v")})


def test_a_bad_attribute_is_refused(sqs, url):
    for name in "", "n" * 257, ".a", "a.", "a..b", "aWs.a", "AMAZON.a", "a b", "§", "a\n":
        with refused(INVALID, "attribute"):
            send(sqs, url, MessageAttributes={name: text("v")})
    for value in [
        {"StringValue": "v"},
        *(text("v", kind) for kind in ("string", "Strings", "String.", "String." + "l" * 250)),
        text(""),
        text("\x00"),
        text("v", "Binary"),
        {"DataType": "String", "BinaryValue": b"v"},
        {"DataType": "Binary", "BinaryValue": b""},
        *(text(number, "Number") for number in ("x", "NaN", "1" * 39, "1e127", "1e-129", " 1")),
        text("v") | {"StringListValues": ["v"]},
        text("v") | {"BinaryListValues": [b"v"]},
    ]:
        with refused(INVALID, "'name'"):
            send(sqs, url, MessageAttributes={"name": value})
    assert counts(sqs, url) == (0, 0, 0)


def test_empty_list_values_are_ignored(sqs, url):
    value = text("b") | {"StringListValues": [], "BinaryListValues": []}
    sent = send(sqs, url, MessageAttributes={"a": value})
    assert sent["MD5OfMessageAttributes"] == "bef8bf215374a0a228d67533b1a488be"


def test_filters_select_attributes_and_the_digest_covers_only_those(sqs, url):
    def selected(*names):
        return sorted(peek(sqs, url, MessageAttributeNames=names).get("MessageAttributes", []))

    everything = ["a", "pre.x", "prefix"]
    send(sqs, url, MessageAttributes=dict.fromkeys(everything, text("b")))
    assert selected("All") == selected("*") == selected(".*") == everything
    assert selected("pre.*") == ["pre.x", "prefix"]
    assert selected() == selected("pre", "A", "AWS.", "..") == []
    digest = peek(sqs, url, MessageAttributeNames=["a", "none"])["MD5OfMessageAttributes"]
    assert digest == "bef8bf215374a0a228d67533b1a488be"
    assert "MD5OfMessageAttributes" not in peek(sqs, url, MessageAttributeNames=["none"])


def test_system_attributes_tell_when_and_how_often(sqs, url):
    before_ms = time.time() * 1000 - 1000
    send(sqs, url)
    first, second = (peek(sqs, url, AttributeNames=["All"])["Attributes"] for _ in range(2))
    assert second == first | {"ApproximateReceiveCount": "2"}
    sent_ms, received_ms = first.pop("SentTimestamp"), first.pop("ApproximateFirstReceiveTimestamp")
    assert before_ms <= int(sent_ms) <= int(received_ms) <= time.time() * 1000
    assert first == {"SenderId": "000000000000", "ApproximateReceiveCount": "1"}


def test_both_system_filters_count_and_unknown_names_are_skipped(sqs, url):
    send(sqs, url)
    message = peek(
        sqs,
        url,
        AttributeNames=["SenderId", "Colour"],
        MessageSystemAttributeNames=["SentTimestamp", "SequenceNumber"],
    )
    assert message["Attributes"].keys() == {"SenderId", "SentTimestamp"}
    assert "Attributes" not in peek(sqs, url, AttributeNames=[], MessageSystemAttributeNames=[])


def test_the_trace_header_is_the_only_system_attribute_that_can_be_sent(sqs, url):
    trace = {"AWSTraceHeader": text(TRACE)}
    sent = send(sqs, url, MessageSystemAttributes=trace)
    assert "MD5OfMessageAttributes" not in sent
    assert receive(sqs, url)[0]["Attributes"]["AWSTraceHeader"] == TRACE
    ordinary = send(sqs, url, MessageAttributes=trace)
    assert sent["MD5OfMessageSystemAttributes"] == ordinary["MD5OfMessageAttributes"]
    for bad in {"SenderId": text("me")}, {"AWSTraceHeader": text("1", "Number")}:
        with refused(INVALID, "AWSTraceHeader"):
            send(sqs, url, MessageSystemAttributes=bad)


def test_the_http_trace_header_counts_unless_one_is_given(sqs, url, node):
    traced = protocols.client(sqs.protocol, node.url)
    traced.meta.events.register(
        "before-sign", lambda request, **_: request.headers.add_header("X-Amzn-Trace-Id", "Root=1")
    )
    send(traced, url)
    send(traced, url, MessageSystemAttributes={"AWSTraceHeader": text(TRACE)})
    assert [each["Attributes"]["AWSTraceHeader"] for each in receive(sqs, url)] == ["Root=1", TRACE]
