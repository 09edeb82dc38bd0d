"""What is on the wire, and requests that only hand-written clients send."""

import json
import socket
import uuid
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest

from support.protocols import bodies, post_form, post_json, read_response, request, send
from support.sdk import counts, receive

NAMESPACE = "http://queue.amazonaws.com/doc/2012-11-05/"
AS_JSON = {"Accept": "application/json"}


def texts(response, tag):
    return [
        each.text for each in ElementTree.fromstring(response.body).iter(f"{{{NAMESPACE}}}{tag}")
    ]


def envelope(action, content, response):
    request_id = response.headers["x-amzn-RequestId"]
    return (
        f'<?xml version="1.0"?><{action}Response xmlns="{NAMESPACE}">{content}<ResponseMetadata>'
        f"<RequestId>{request_id}</RequestId></ResponseMetadata></{action}Response>"
    ).encode()


def test_each_protocol_is_answered_in_its_own_type_with_a_request_id(sqs):
    metadata = sqs.list_queues(MaxResults=1)["ResponseMetadata"]
    expected = {"json": "application/x-amz-json-1.0", "query": "text/xml"}[sqs.protocol]
    assert metadata["HTTPHeaders"]["content-type"] == expected
    assert str(uuid.UUID(metadata["RequestId"])) == metadata["HTTPHeaders"]["x-amzn-requestid"]


def test_json_leaves_empty_collections_out(node, queue):
    def answer(action, **parameters):
        return post_json(node, action, {"QueueUrl": queue, **parameters}).json

    for action in "ReceiveMessage", "ListQueueTags", "GetQueueAttributes", "PurgeQueue":
        assert answer(action) == {}
    assert answer("ListQueues", QueueNamePrefix=queue + "x") == {}
    assert answer("ListDeadLetterSourceQueues") == {"queueUrls": []}
    assert list(answer("SendMessageBatch", Entries=[{"Id": "a"}])) == ["Failed"]
    sent = answer("SendMessageBatch", Entries=[{"Id": "a", "MessageBody": "b"}])
    assert list(sent) == ["Successful"]
    [message] = answer("ReceiveMessage", MessageAttributeNames=["All"])["Messages"]
    assert message.keys() == {"MessageId", "ReceiptHandle", "MD5OfBody", "Body"}


def test_json_ignores_nulls_and_unknown_members_and_takes_a_queues_path(node, queue, plain_sqs):
    parameters = {"QueueUrl": None, "MessageBody": "b", "DelaySeconds": None, "Novel": [{}]}
    assert post_json(node, "SendMessage", parameters, path=f"/000000000000/{queue}").status == 200
    assert bodies(receive(plain_sqs, queue)) == ["b"]


@pytest.mark.parametrize(
    ("action", "parameters", "json_type", "header"),
    [
        ("PurgeQueue", {"QueueUrl": "none"}, "com.amazonaws.sqs#QueueDoesNotExist",
         "AWS.SimpleQueueService.NonExistentQueue;Sender"),
        ("ListQueues", {"MaxResults": 0}, "com.amazon.coral.service#InvalidParameterValueException",
         "InvalidParameterValue;Sender"),
        ("PurgeQueue", {}, "com.amazon.coral.service#MissingRequiredParameterException",
         "MissingParameter;Sender"),
        ("Dance", {}, "com.amazon.coral.service#UnknownOperationException", "InvalidAction;Sender"),
        ("ListQueues", b"{", "com.amazon.coral.service#SerializationException",
         "MalformedInput;Sender"),
    ],
)  # fmt: skip
def test_a_json_error_has_both_of_its_names(node, action, parameters, json_type, header):
    response = post_json(node, action, parameters)
    assert (response.status, response.headers["x-amzn-query-error"]) == (400, header)
    assert response.headers["Content-Type"] == "application/x-amz-json-1.0"
    assert response.json.keys() == {"__type", "message"}
    assert response.json["__type"] == json_type


def test_a_query_error_has_the_exact_envelope(node):
    response = post_form(node, {"Action": "GetQueueUrl", "QueueName": "none"})
    assert response.body.decode() == (
        f'<?xml version="1.0"?><ErrorResponse xmlns="{NAMESPACE}"><Error><Type>Sender</Type>'
        "<Code>AWS.SimpleQueueService.NonExistentQueue</Code><Message>The specified queue does not "
        "exist for this wsdl version.</Message><Detail/></Error>"
        f"<RequestId>{response.headers['x-amzn-RequestId']}</RequestId></ErrorResponse>"
    )


def test_an_error_that_quotes_forbidden_characters_is_still_xml(node):
    response = post_form(node, b"Action=%3C%00%FF%26")
    assert texts(response, "Message") == [
        "The action <\ufffd\ufffd& is not valid for this endpoint."
    ]


def test_an_empty_result_has_its_element_and_no_result_has_none(node, queue):
    response = post_form(node, {"Action": "ReceiveMessage", "QueueUrl": queue})
    assert response.body == envelope("ReceiveMessage", "<ReceiveMessageResult/>", response)
    response = post_form(node, {"Action": "PurgeQueue", "QueueUrl": queue})
    assert response.body == envelope("PurgeQueue", "", response)


def test_get_on_a_queues_url_sends_receives_and_deletes(node, queue, plain_sqs):
    def get(**fields):
        return request(node, method="GET", path=f"/000000000000/{queue}?{urlencode(fields)}")

    assert get(Action="SendMessage", MessageBody="a b+c\r\n&amp;\\x41").status == 200
    received = get(Action="ReceiveMessage")
    assert b"<Body>a b+c&#xD;\n&amp;amp;\\x41</Body>" in received.body
    assert (
        get(Action="DeleteMessage", ReceiptHandle=texts(received, "ReceiptHandle")[0]).status == 200
    )
    assert counts(plain_sqs, queue) == (0, 0, 0)


def test_the_query_string_and_the_form_are_merged(node, queue, plain_sqs):
    post_form(node, {"MessageBody": "b"}, path=f"/000000000000/{queue}?Action=SendMessage")
    assert bodies(receive(plain_sqs, queue)) == ["b"]


def test_a_queue_url_parameter_wins_over_the_path(node, queue, plain_sqs):
    fields = {"Action": "SendMessage", "QueueUrl": queue, "MessageBody": "b"}
    post_form(node, fields, path="/000000000000/another")
    assert bodies(receive(plain_sqs, queue)) == ["b"]


def test_a_queues_url_finds_any_queue_but_neither_creates_nor_lists(node, queue):
    def ask(action):
        return post_form(node, {"Action": action, "QueueName": queue}, path="/000000000000/another")

    assert texts(ask("GetQueueUrl"), "QueueUrl") == [f"{node.url}/000000000000/{queue}"]
    for action in "CreateQueue", "ListQueues":
        assert (ask(action).status, ask(action).code) == (400, "InvalidAction")


@pytest.mark.parametrize("headers", [{}, AS_JSON])
def test_no_action_is_an_unknown_operation_in_xml(node, queue, headers):
    response = request(node, headers=headers, method="GET", path=f"/000000000000/{queue}")
    assert (response.status, response.body) == (404, b"<UnknownOperationException/>")


def test_lists_and_maps_need_no_index(node, queue):
    fields = {"QueueUrl": queue, "Attribute.Name": "DelaySeconds", "Attribute.Value": "7"}
    post_form(node, {"Action": "SetQueueAttributes", **fields})
    fields = {"QueueUrl": queue, "AttributeName": "DelaySeconds"}
    response = post_form(node, {"Action": "GetQueueAttributes", **fields})
    assert b"<Attribute><Name>DelaySeconds</Name><Value>7</Value></Attribute>" in response.body


def test_indexes_sort_as_numbers_and_may_have_gaps(node, queue, plain_sqs):
    fields = {"Action": "SendMessageBatch", "QueueUrl": queue}
    for index in "10", "100", "9", "002":
        fields[f"SendMessageBatchRequestEntry.{index}.Id"] = index
        fields[f"SendMessageBatchRequestEntry.{index}.MessageBody"] = index
    post_form(node, fields)
    assert bodies(receive(plain_sqs, queue)) == ["002", "9", "10", "100"]


@pytest.mark.parametrize("name", ["AttributeNames", "AttributeName"])
def test_a_list_with_no_index_and_no_value_is_empty(node, queue, name):
    response = post_form(node, {"Action": "GetQueueAttributes", "QueueUrl": queue, name: ""})
    assert b"<GetQueueAttributesResult/>" in response.body


def test_a_query_request_can_ask_for_its_envelope_in_json(node, queue, plain_sqs):
    def ask(action, **fields):
        return post_form(node, {"Action": action, "QueueUrl": queue, **fields}, AS_JSON).json

    answer = ask("GetQueueAttributes", AttributeName="DelaySeconds")["GetQueueAttributesResponse"]
    listed = [{"Name": "DelaySeconds", "Value": "0"}]
    assert answer["GetQueueAttributesResult"] == {"Attributes": listed}
    send(plain_sqs, queue, "b")
    answer = ask("ReceiveMessage")["ReceiveMessageResponse"]["ReceiveMessageResult"]
    assert bodies(answer["messages"]) == ["b"]
    assert ask("SendMessage")["Error"]["Code"] == "MissingParameter"


def test_a_client_that_expects_100_continue_is_told_to_go_on(node, queue, plain_sqs):
    body = json.dumps({"QueueUrl": queue, "MessageBody": "b"}).encode()
    with socket.create_connection(("127.0.0.1", node.port), timeout=60) as connection:
        connection.sendall(
            b"POST / HTTP/1.1\r\nHost: localhost\r\nX-Amz-Target: AmazonSQS.SendMessage\r\n"
            b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)
        )
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert read_response(connection).status == 200
    assert bodies(receive(plain_sqs, queue)) == ["b"]


def test_a_body_may_come_in_chunks(node, queue, plain_sqs):
    chunks = [b"Action=SendMessage&Queue", f"Url={queue}&MessageBody=%".encode(), b"41"]
    assert request(node, iter(chunks)).status == 200
    assert bodies(receive(plain_sqs, queue)) == ["A"]
