"""Bad input gets a 4xx that names the cause, and changes nothing."""

import base64
import json
import socket

import pytest

from support import sqs_fuzz as fuzz
from support.protocols import (
    attributes_of,
    bodies,
    name_of,
    post_form,
    post_json,
    read_response,
    request,
    send,
)
from support.sdk import counts, new_queue, receive

MIB = 1 << 20
SEND = b"POST / HTTP/1.1\r\nHost: localhost\r\nX-Amz-Target: AmazonSQS.SendMessage\r\n"
# These only select, so a value that matches nothing is no error.
SELECTORS = {"QueueNamePrefix", "TagKeys", "MessageAttributeNames", "MessageSystemAttributeNames"}


@pytest.fixture(autouse=True)
def nodes_stay_up_and_log_no_body(shared_cluster):
    yield
    for node in shared_cluster.nodes:
        assert node.running
        assert fuzz.SECRET not in node.log_path.read_text()


@pytest.fixture
def good(plain_sqs):
    """A valid request for each action, on a queue that must end as it began."""

    def state():
        return attributes_of(plain_sqs, queue), plain_sqs.list_queue_tags(QueueUrl=queue).get(
            "Tags"
        )

    queue, other = (name_of(new_queue(plain_sqs, fifo=True)) for _ in range(2))
    send(plain_sqs, queue, fuzz.SECRET)
    [held] = receive(plain_sqs, queue, VisibilityTimeout=3600)
    before = state()
    yield fuzz.good_requests(queue, other, held["ReceiptHandle"])
    assert state() == before


def assert_refused(response, code, phrase="", status=400):
    assert (response.status, response.code) == (status, code)
    assert phrase in response.body.decode()
    assert fuzz.SECRET not in response.body.decode()


def exchange(node, data):
    with socket.create_connection(("127.0.0.1", node.port), timeout=60) as connection:
        connection.sendall(data)
        return read_response(connection)


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        (b'{"MessageBody": "%b' % fuzz.SECRET.encode(), "Unterminated string"),
        (b'{"MessageBody": "%b\xff"}' % fuzz.SECRET.encode(), "utf-8"),
        (b'{"MessageBody": ["%b"]}' % fuzz.SECRET.encode(), "$.MessageBody"),
        (b'"%b"' % fuzz.SECRET.encode(), "Expected `object`"),
        (b"{} {}", "Extra data"),
        (b'{"DelaySeconds": NaN}', "$.DelaySeconds"),
        (b'{"DelaySeconds": %b}' % (b"9" * 5000), "digits"),
        (b'{"MessageAttributes": {"a": {"BinaryValue": "!"}}}', "base64"),
        (b"[" * 20_000, "nested too deeply"),
        (b"[" * (8 * MIB), "more JSON values"),
        (b'{"x": [%b1]}' % (b"1e-320," * 100_000), "more JSON values"),
        (b'{"x": [%b1]}' % ((b"9" * 4000 + b",") * 100), "more JSON values"),
        (b'{"x": [%b""]}' % (b'"",' * 100_000), "more JSON values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_json_is_refused(node, body, phrase):
    assert_refused(post_json(node, "SendMessage", body), "MalformedInput", phrase)


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        (b"MessageBody=%b%%" % fuzz.SECRET.encode(), "starts no escape"),
        (b"MessageBody=%b&MessageBody=other" % fuzz.SECRET.encode(), "given twice"),
        (b"DelaySeconds=1.0", "must be an integer"),
        (b"DelaySeconds=" + b"9" * 5000, "must be an integer"),
        (b"DelaySeconds=%D9%A3", "must be an integer"),
        (b"MessageAttribute.1.Value.BinaryValue=" + fuzz.SECRET.encode(), "base64"),
        (b"a=b&" * 100_000, "more than 2000 parameters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_form_is_refused(node, fields, phrase):
    assert_refused(post_form(node, b"Action=SendMessage&" + fields), "MalformedInput", phrase)


def test_a_form_name_of_endless_depth_is_just_unknown(node, good):
    form = fuzz.as_form("ListQueueTags", good["ListQueueTags"]) + b"&" + b"a." * MIB
    assert post_form(node, form).status == 200


def test_a_wrong_type_is_refused_in_every_parameter(node, good):
    for action, parameters in good.items():
        for path in fuzz.paths_in(parameters):
            is_text = isinstance(fuzz.value_at(parameters, path), str)
            for wrong in True, 7 if is_text else "7":
                response = post_json(node, action, fuzz.changed(parameters, path, wrong))
                assert_refused(response, "MalformedInput", f"$.{path[0]}")


@pytest.mark.parametrize("encode", [fuzz.as_json, fuzz.as_form])
def test_broken_or_endless_text_and_huge_numbers_are_refused_in_every_parameter(node, good, encode):
    for action, parameters in good.items():
        for path in fuzz.paths_in(parameters):
            value = fuzz.value_at(parameters, path)
            selects = path[0] in SELECTORS or (action, path[0]) == (
                "ReceiveMessage",
                "AttributeNames",
            )
            wrongs = []
            if isinstance(value, str):
                wrongs = [fuzz.changed(parameters, path, value + each) for each in fuzz.NOT_UTF8]
                if encode is fuzz.as_json:  # too long for a command, if it were let through
                    wrongs.append(fuzz.changed(parameters, path, value + "A" * (2 * MIB + 4)))
            elif isinstance(value, int):
                wrongs = [fuzz.changed(parameters, path, each) for each in (2**64, -(10**29))]
            if len(path) > 1 and str(path[-2]).lower().endswith(("attributes", "tags")):
                wrongs += [
                    fuzz.changed(parameters, path, each, rename=True) for each in fuzz.NOT_UTF8
                ]
            for wrong in wrongs:
                body = encode(action, wrong)
                response = (
                    post_json(node, action, body)
                    if encode is fuzz.as_json
                    else post_form(node, body)
                )
                entry_failed = response.status == 200 and b"SenderFault" in response.body
                assert response.status in (400, 404) or entry_failed or selects, (action, path)
                assert response.status < 500
                assert fuzz.SECRET.encode() not in response.body


def test_a_lone_surrogate_fails_only_its_own_entry(node, queue, plain_sqs):
    entries = [{"Id": "bad", "MessageBody": "\ud800"}, {"Id": "good", "MessageBody": "b"}]
    answer = post_json(node, "SendMessageBatch", {"QueueUrl": queue, "Entries": entries}).json
    assert [(each["Id"], each["Code"]) for each in answer["Failed"]] == [
        ("bad", "InvalidMessageContents")
    ]
    assert bodies(receive(plain_sqs, queue)) == ["b"]


def test_long_lists_and_maps_are_refused(node, good):
    many = [str(number) for number in range(1500)]
    for action, name, value, code, status in [
        ("TagQueue", "Tags", dict.fromkeys(many, ""), "InvalidParameterValue", 400),
        ("UntagQueue", "TagKeys", many, "InvalidParameterValue", 400),
        ("SetQueueAttributes", "Attributes", dict.fromkeys(many, ""), "InvalidAttributeName", 400),
        ("ReceiveMessage", "MessageAttributeNames", many, "InvalidParameterValue", 400),
        (
            "SendMessage",
            "MessageAttributes",
            {key: {} for key in many},
            "InvalidParameterValue",
            400,
        ),
        ("AddPermission", "AWSAccountIds", ["1" * 12] * 1500, "OverLimit", 403),
    ]:
        assert_refused(post_json(node, action, good[action] | {name: value}), code, status=status)


def test_the_largest_requests_that_are_allowed_fit_in_the_log(node, queue, plain_sqs):
    wide = "\U00020000"  # a letter of four bytes
    tags = {wide * 125 + f"{number:03}": wide * 256 for number in range(200)}
    assert post_json(node, "TagQueue", {"QueueUrl": queue, "Tags": tags}).status == 200
    trace = {"AWSTraceHeader": {"DataType": "String", "StringValue": wide * 8192}}
    entry = {"MessageBody": "x" * (MIB // 10), "MessageSystemAttributes": trace}
    entries = [entry | {"Id": str(number), "MessageGroupId": "g" * 128} for number in range(10)]
    assert (
        post_json(node, "SendMessageBatch", {"QueueUrl": queue, "Entries": entries}).status == 200
    )
    assert counts(plain_sqs, queue) == (10, 0, 0)


def test_a_handle_that_is_changed_anywhere_is_refused(node, good):
    parameters = good["DeleteMessage"]
    handle = parameters["ReceiptHandle"]
    forged = [handle[:at] + "01"[handle[at] == "0"] + handle[at + 1 :] for at in range(len(handle))]
    for each in *forged, handle[:-2], handle[:58], handle + "00", "00":
        response = post_json(node, "DeleteMessage", parameters | {"ReceiptHandle": each})
        assert_refused(response, "ReceiptHandleIsInvalid", status=404)


def test_forged_tokens_and_task_handles_are_refused(node):
    wrong_types = json.dumps({"taskId": 1, "sourceArn": None}).encode()
    for raw in (
        b"\xff",
        b"after ../",
        b"{}",
        wrong_types,
        b'{"x":' + b"[" * 100_000,
        b'{"taskId":"\xff"}',
    ):
        text = base64.b64encode(raw).decode()
        for action, name in ("ListQueues", "NextToken"), ("CancelMessageMoveTask", "TaskHandle"):
            assert_refused(post_json(node, action, {name: text}), "InvalidParameterValue", name)


def test_invalid_utf8_in_a_header_is_refused_where_the_header_matters(node, queue, plain_sqs):
    def status(name):
        parameters = {"QueueUrl": queue, "MessageBody": "b"}
        return post_json(node, "SendMessage", parameters, {name: b"\xff\xed\xa0\x80"}).status

    refusing = ["X-Amz-Target", "X-Amzn-Trace-Id", "Content-Encoding", "Host", "Origin"]
    assert list(map(status, refusing)) == [400, 400, 400, 403, 403]
    assert counts(plain_sqs, queue) == (0, 0, 0)
    opaque = ["amz-sdk-invocation-id", "aws-sdk-invocation-id", "amz-sdk-request", "Accept"]
    opaque += ["Content-Type", "Expect", "Authorization", "X-Amz-Date", "Cookie"]
    assert set(map(status, opaque)) == {200}


@pytest.mark.parametrize(
    "target",
    [b"/%ff/%00", b"/\xff/\xed\xa0\x80", b"//[", b"/a/b/c", b"/%", b"/" + b"a" * 70_000, b"x"],
    ids=lambda target: repr(target[:12]),
)
def test_a_strange_path_is_refused(node, target):
    data = b"GET %b?Action=PurgeQueue HTTP/1.1\r\nHost: localhost\r\n\r\n" % target
    assert exchange(node, data).status in (400, 404)


def test_other_methods_and_compressed_bodies_are_refused(node):
    assert_refused(request(node, b"Action=ListQueues", method="PUT"), "InvalidAction", "PUT")
    response = post_json(node, "ListQueues", {}, {"Content-Encoding": "gzip"})
    assert_refused(response, "MalformedInput", "Content-Encoding")


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: -1\r\n\r\n",
        b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n{}",
        b"Transfer-Encoding: chunked\r\n\r\n%b\r\n" % fuzz.SECRET.encode(),
        b"Long: %b\r\n\r\n" % (b"x" * 10_000),
    ],
    ids=["negative length", "two lengths", "bad chunk", "long header"],
)
def test_broken_http_is_refused(node, rest):
    assert exchange(node, SEND + rest).status == 400


def test_an_oversized_request_is_refused_before_or_while_it_is_sent(node):
    announced = SEND + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % (8 * MIB + 1)
    chunked = SEND + b"Transfer-Encoding: chunked\r\n\r\n900000\r\n" + b" " * (8 * MIB + 1)
    for data in announced, chunked:
        assert_refused(exchange(node, data), "RequestEntityTooLarge", "8388608", status=413)


def test_a_request_that_stalls_is_cut_off_and_holds_up_nobody(node, good):
    body = json.dumps(good["SendMessage"]).encode()
    with socket.create_connection(("127.0.0.1", node.port), timeout=60) as stalled:
        stalled.sendall(SEND + b"Content-Length: %d\r\n\r\n%b" % (len(body) + 1, body))
        assert post_json(node, "ListQueueTags", good["ListQueueTags"]).status == 200
        assert_refused(read_response(stalled), "RequestTimeout", "seconds", status=408)
