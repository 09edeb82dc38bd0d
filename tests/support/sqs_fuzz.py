"""Requests that are nearly right, or not at all, in both protocols."""

import base64
import copy
import json
from urllib.parse import quote_from_bytes

from support.protocols import arn_of, redrive_to

SECRET = "s3cr3t-payload"  # in every body and attribute value, and so in no error or log
NOT_UTF8 = ["\ud800", "a\udfffb", "\udcff"]
TEXTS = [
    *NOT_UTF8, "", " ", "0", "-1", "1", "10", "901", "43200", "9" * 40, "1e9", "\u0663", "\u00b2",
    "true", "False", "All", ".*", "\x00", "\uffff", "<&>\r\n", "%", "%zz", "\\", '"', "é", "😀",
    "/", "a.fifo", "x" * 81, "x" * 129, "x" * 3000, "==", "AAAA", "{}", "[]", "null", "[" * 3000,
    '{"Statement": null}', '{"Statement": {"Sid": []}}', '{"Statement": [{"Sid": "\\ud800"}]}',
    '{"a": NaN}', '{"a": 1e999}', '{"a":' * 50 + "1" + "}" * 50, '{"a": %s}' % ("9" * 5000),
    '{"deadLetterTargetArn": [], "maxReceiveCount": {}}', '{"redrivePermission": {}}',
    '{"redrivePermission": "byQueue", "sourceQueueArns": [null]}', "arn:aws:sqs:x:000000000000:",
    "http://[/a/b", "Number", "Binary.x", "messageGroup", "perMessageGroupId", "Policy",
    "RedrivePolicy", "RedriveAllowPolicy", "FifoQueue", "KmsMasterKeyId", "AWSTraceHeader",
    "StringListValues", "BinaryListValues",
]  # fmt: skip
VALUES = [
    None,
    True,
    0,
    -1,
    1,
    11,
    2**31,
    2**64,
    -(2**70),
    10**4000,
    1.5,
    1e308,
    [],
    {},
    [[]],
    [None],
]
_MAPS = {"Attributes", "MessageAttributes", "MessageSystemAttributes", "Tags", "tags"}


def good_requests(queue, other, handle):
    """A valid request for every action, with all of its parameters."""
    value = {"DataType": "String", "StringValue": SECRET}
    binary = {"DataType": "Binary", "BinaryValue": "AAH/"}
    message = {
        "MessageBody": SECRET,
        "DelaySeconds": 0,
        "MessageGroupId": "g",
        "MessageAttributes": {"a": value, "b": binary},
        "MessageSystemAttributes": {"AWSTraceHeader": {"DataType": "String", "StringValue": "t"}},
    }
    attributes = {
        "VisibilityTimeout": "1",
        "KmsMasterKeyId": "k",
        "Policy": '{"Statement": []}',
        "RedrivePolicy": redrive_to(other),
        "RedriveAllowPolicy": '{"redrivePermission": "allowAll"}',
    }
    if queue.endswith(".fifo"):
        message["MessageDeduplicationId"] = "d"
        attributes |= {"FifoQueue": "true", "DeduplicationScope": "queue"}
    change = {"ReceiptHandle": handle, "VisibilityTimeout": 0}
    page = {"MaxResults": 1, "NextToken": base64.b64encode(b"after a").decode()}
    task = json.dumps({"taskId": "t", "sourceArn": arn_of(other)})
    on_queue = {
        "DeleteQueue": {},
        "PurgeQueue": {},
        "ListQueueTags": {},
        "GetQueueAttributes": {"AttributeNames": ["All"]},
        "SetQueueAttributes": {"Attributes": attributes},
        "TagQueue": {"Tags": {"k": "v"}},
        "UntagQueue": {"TagKeys": ["k"]},
        "AddPermission": {"Label": "l", "AWSAccountIds": ["1" * 12], "Actions": ["*"]},
        "RemovePermission": {"Label": "l"},
        "ListDeadLetterSourceQueues": page,
        "SendMessage": message,
        "SendMessageBatch": {"Entries": [{"Id": "a", **message}]},
        "ReceiveMessage": {
            "MaxNumberOfMessages": 10,
            "VisibilityTimeout": 0,
            "WaitTimeSeconds": 0,
            "AttributeNames": ["All"],
            "MessageSystemAttributeNames": ["All"],
            "MessageAttributeNames": ["All"],
            "ReceiveRequestAttemptId": "r",
        },
        "DeleteMessage": {"ReceiptHandle": handle},
        "DeleteMessageBatch": {"Entries": [{"Id": "a", "ReceiptHandle": handle}]},
        "ChangeMessageVisibility": change,
        "ChangeMessageVisibilityBatch": {"Entries": [{"Id": "a", **change}]},
    }
    return {action: {"QueueUrl": queue, **rest} for action, rest in on_queue.items()} | {
        "CreateQueue": {"QueueName": queue, "Attributes": attributes, "tags": {"k": "v"}},
        "GetQueueUrl": {"QueueName": queue, "QueueOwnerAWSAccountId": "0" * 12},
        "ListQueues": {"QueueNamePrefix": queue, **page},
        "StartMessageMoveTask": {
            "SourceArn": arn_of(other),
            "DestinationArn": arn_of(queue),
            "MaxNumberOfMessagesPerSecond": 500,
        },
        "ListMessageMoveTasks": {"SourceArn": arn_of(other), "MaxResults": 1},
        "CancelMessageMoveTask": {"TaskHandle": base64.b64encode(task.encode()).decode()},
    }


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from paths_in(member, (*path, key))


def value_at(parameters, path):
    for key in path:
        parameters = parameters[key]
    return parameters


def changed(parameters, path, value, rename=False):
    """A copy with another value at the path, or with `rename` another key."""
    parameters = json.loads(json.dumps(parameters))  # which also unshares its parts
    parent = value_at(parameters, path[:-1])
    if rename and isinstance(parent, dict):
        parent[str(value)] = parent.pop(path[-1])
    else:
        parent[path[-1]] = copy.deepcopy(value)
    return parameters


def as_json(action, parameters):
    return json.dumps(parameters).encode()


def as_form(action, parameters):
    item_names = {"Actions": "ActionName", "tags": "Tag", "Entries": f"{action}RequestEntry"}

    def fields(prefix, members):
        for name, value in members.items():
            items = prefix + item_names.get(name, name.removesuffix("s"))
            if isinstance(value, dict) and name in _MAPS:
                key = "Key" if name.lower() == "tags" else "Name"
                value = [{key: each, "Value": member} for each, member in value.items()]
            if isinstance(value, list):
                yield from fields(f"{items}.", {str(n): item for n, item in enumerate(value, 1)})
            elif isinstance(value, dict):
                yield from fields(f"{prefix}{name}.", value)
            elif value is not None:
                yield prefix + name, str(value)

    def quoted(text):
        return quote_from_bytes(text.encode(errors="surrogatepass"))

    pairs = [("Action", action), *fields("", parameters)]
    return "&".join(f"{quoted(name)}={quoted(value)}" for name, value in pairs).encode()


def mutated(random, parameters):
    for _ in range(random.choice([0, 1, 1, 1, 2, 3])):
        path = random.choice(list(paths_in(parameters)))
        value = random.choice(TEXTS if random.random() < 0.75 else VALUES)
        parameters = changed(parameters, path, value, rename=random.random() < 0.2)
    return parameters


def damaged(random, body):
    start = random.randrange(len(body))
    junk = random.choice([b"", b'"', b"\\", b"%", b"&", b"=", b".", b"{", b"\xff", b"\x00", b".1"])
    return body[:start] + junk + body[start + random.choice([0, 1, 5, len(body)]) :]
