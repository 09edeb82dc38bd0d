"""Both of SQS's wire protocols: through real botocore, and by hand."""

import copy
import functools
import http.client
import itertools
import json
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

import boto3
import botocore.loaders
import botocore.session
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from support.in_memory import InMemoryNode

PROTOCOLS = ["json", "query"]
# The server must be the one to refuse, and no retry may hide a failure.
UNGUARDED = Config(retries={"total_max_attempts": 1}, parameter_validation=False)

_LEGACY = "AWS.SimpleQueueService."
# By the name in JSON's `__type`: the Query code and the HTTP status.
MODELLED_ERRORS = {
    "QueueDoesNotExist": (_LEGACY + "NonExistentQueue", 400),
    "QueueNameExists": ("QueueAlreadyExists", 400),
    "InvalidAttributeName": ("InvalidAttributeName", 400),
    "InvalidAttributeValue": ("InvalidAttributeValue", 400),
    "InvalidMessageContents": ("InvalidMessageContents", 400),
    "ReceiptHandleIsInvalid": ("ReceiptHandleIsInvalid", 404),
    "EmptyBatchRequest": (_LEGACY + "EmptyBatchRequest", 400),
    "TooManyEntriesInBatchRequest": (_LEGACY + "TooManyEntriesInBatchRequest", 400),
    "BatchEntryIdsNotDistinct": (_LEGACY + "BatchEntryIdsNotDistinct", 400),
    "InvalidBatchEntryId": (_LEGACY + "InvalidBatchEntryId", 400),
    "BatchRequestTooLong": (_LEGACY + "BatchRequestTooLong", 400),
    "OverLimit": ("OverLimit", 403),
    "RequestThrottled": ("RequestThrottled", 403),
    "ResourceNotFoundException": ("ResourceNotFoundException", 404),
    "InvalidAddress": ("InvalidAddress", 404),
}
INVALID, MISSING = "InvalidParameterValueException", "MissingRequiredParameterException"
ERRORS = MODELLED_ERRORS | {
    INVALID: ("InvalidParameterValue", 400),
    MISSING: ("MissingParameter", 400),
    "UnknownOperationException": ("InvalidAction", 400),
    "SerializationException": ("MalformedInput", 400),
}

_LIST_ITEMS = {
    "AWSAccountIdList": "AWSAccountId",
    "ActionNameList": "ActionName",
    "AttributeNameList": "AttributeName",
    "MessageAttributeNameList": "MessageAttributeName",
    "MessageSystemAttributeList": "MessageSystemAttributeName",
    "MessageList": "Message",
    "QueueUrlList": "QueueUrl",
    "TagKeyList": "TagKey",
    "StringList": "StringListValue",
    "BinaryList": "BinaryListValue",
}
_MAP_ITEMS = {
    "QueueAttributeMap": ("Attribute", "Name"),
    "MessageSystemAttributeMap": ("Attribute", "Name"),
    "MessageBodyAttributeMap": ("MessageAttribute", "Name"),
    "MessageBodySystemAttributeMap": ("MessageSystemAttribute", "Name"),
    "TagMap": ("Tag", "Key"),
}


def _as_query_model(json_model):
    """Put back the traits that the model had while SQS's SDKs spoke Query."""
    model = copy.deepcopy(json_model)
    model["metadata"] |= {"protocol": "query", "protocols": ["query"]}
    del model["metadata"]["awsQueryCompatible"]
    for name, operation in model["operations"].items():
        if "output" in operation:
            operation["output"]["resultWrapper"] = f"{name}Result"
    for name, shape in model["shapes"].items():
        if shape["type"] == "list":
            shape["flattened"] = True
            shape["member"]["locationName"] = _LIST_ITEMS.get(name, shape["member"]["shape"])
        elif shape["type"] == "map":
            shape["locationName"], shape["key"]["locationName"] = _MAP_ITEMS[name]
            shape["value"]["locationName"] = "Value"
        elif name in MODELLED_ERRORS:
            shape["error"] = {"code": MODELLED_ERRORS[name][0]}
        for member in shape.get("members", {}).values():
            if member["shape"] in ("StringList", "BinaryList"):
                member["locationName"] = _LIST_ITEMS[member["shape"]]
    return model


class _QueryLoader(botocore.loaders.Loader):
    def load_service_model(self, service_name, type_name, api_version=None):
        model = super().load_service_model(service_name, type_name, api_version)
        return _as_query_model(model) if type_name == "service-2" else model


@functools.cache
def _session(protocol):
    core = botocore.session.Session()
    if protocol == "query":
        core.register_component("data_loader", _QueryLoader())
    return boto3.session.Session(botocore_session=core)


def client(protocol, endpoint, config=UNGUARDED):
    return _session(protocol).client(
        "sqs",
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id="test",
        aws_secret_access_key="test",
        config=config,
    )


class EveryNode:
    """A boto3 client for each node. Each call goes to the next, so all must agree at once."""

    def __init__(self, protocol, nodes):
        self.protocol = protocol
        self._connect(nodes, lambda url: client(protocol, url))

    def _connect(self, nodes, client_for):
        self.clients = [client_for(node.url) for node in nodes]
        self._turns = itertools.cycle(self.clients)
        if isinstance(nodes[0], InMemoryNode):
            nodes[0].attach(self.clients[0])

    def __getattr__(self, name):
        return getattr(next(self._turns), name)


@contextmanager
def refused(name, *phrases):
    """Expect exactly this error: its class, code, status and fault, and part of its message."""
    with pytest.raises(ClientError) as caught:
        yield
    error, metadata = caught.value.response["Error"], caught.value.response["ResponseMetadata"]
    assert (error["Code"], metadata["HTTPStatusCode"], error["Type"]) == (*ERRORS[name], "Sender")
    if "json" in metadata["HTTPHeaders"]["content-type"]:
        assert error["QueryErrorCode"] == name
    if name in MODELLED_ERRORS:
        assert type(caught.value).__name__ == name
    for phrase in phrases:
        assert phrase in error["Message"]


def result(answer):
    return {name: value for name, value in answer.items() if name != "ResponseMetadata"}


def name_of(url):
    return url.rpartition("/")[2]


def arn_of(url):
    return f"arn:aws:sqs:us-east-1:000000000000:{name_of(url)}"


def redrive_to(url, receives=1):
    return json.dumps({"deadLetterTargetArn": arn_of(url), "maxReceiveCount": receives})


def attributes_of(sqs, url):
    return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]


def bodies(messages):
    return [message["Body"] for message in messages]


def send(sqs, url, body="hello", group=None, **parameters):
    """On a FIFO queue the body is also the deduplication id, unless one is given."""
    if url.endswith(".fifo"):
        parameters = {"MessageGroupId": "g", "MessageDeduplicationId": body} | parameters
    if group:
        parameters["MessageGroupId"] = group
    return result(sqs.send_message(QueueUrl=url, MessageBody=body, **parameters))


def delete(sqs, url, message):
    return result(sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"]))


def hide(sqs, url, message, seconds):
    sqs.change_message_visibility(
        QueueUrl=url, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=seconds
    )


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def code(self):
        return self.headers.get("x-amzn-query-error", "").partition(";")[0]

    @property
    def outcome(self):
        return self.status, self.code


def request(node, body=b"", headers=None, method="POST", path="/"):
    with closing(http.client.HTTPConnection("127.0.0.1", node.port, timeout=60)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())


def post_json(node, action, parameters, headers=None, path="/"):
    body = parameters if isinstance(parameters, bytes) else json.dumps(parameters).encode()
    target = {"X-Amz-Target": f"AmazonSQS.{action}", "Content-Type": "application/x-amz-json-1.0"}
    return request(node, body, target | (headers or {}), path=path)


def post_form(node, fields, headers=None, path="/"):
    body = fields if isinstance(fields, bytes) else urlencode(fields).encode()
    form = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}
    return request(node, body, form | (headers or {}), path=path)


def read_response(connection):
    """From a socket on which the request was written by hand."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return Response(response.status, response.headers, response.read())


def raw_request(action, parameters, *lines):
    """An unsigned request, as bytes."""
    body = json.dumps(parameters).encode()
    head = [b"POST / HTTP/1.1", b"Host: localhost", b"X-Amz-Target: AmazonSQS." + action, *lines]
    return b"\r\n".join([*head, b"Content-Length: %d" % len(body), b"", body])
