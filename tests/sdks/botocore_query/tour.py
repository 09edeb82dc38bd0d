"""All 23 actions through whichever botocore is installed. Prints the protocol that it spoke."""

import json
import sys
import urllib.request
import uuid

import botocore.exceptions
import botocore.session

BODY = "<a href='x'>&amp; 100% + caf\u00e9 \U0001f600\r\n\t</a>"
ATTRIBUTES = {
    "text": {"DataType": "String", "StringValue": "a&b=c"},
    "count": {"DataType": "Number.int", "StringValue": "17"},
    "blob": {"DataType": "Binary", "BinaryValue": bytes(range(256))},
}


def refusal(call, **parameters):
    try:
        call(**parameters)
    except botocore.exceptions.ClientError as error:
        return error
    raise AssertionError(f"{call} succeeded")


def attribute(sqs, url, name):
    return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[name])["Attributes"][name]


def settings(sqs, name, url):
    assert sqs.get_queue_url(QueueName=name)["QueueUrl"] == url
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"VisibilityTimeout": "600"})
    assert attribute(sqs, url, "VisibilityTimeout") == "600"
    sqs.tag_queue(QueueUrl=url, Tags={"team": "a b", "tier": "1"})
    sqs.untag_queue(QueueUrl=url, TagKeys=["tier"])
    assert sqs.list_queue_tags(QueueUrl=url)["Tags"] == {"team": "a b"}
    sqs.add_permission(QueueUrl=url, Label="x", AWSAccountIds=["1" * 12], Actions=["SendMessage"])
    assert json.loads(attribute(sqs, url, "Policy"))["Statement"][0]["Sid"] == "x"
    sqs.remove_permission(QueueUrl=url, Label="x")


def messages(sqs, url):
    sent = sqs.send_message(QueueUrl=url, MessageBody=BODY, MessageAttributes=ATTRIBUTES)
    [message] = sqs.receive_message(
        QueueUrl=url, AttributeNames=["All"], MessageAttributeNames=["All"], WaitTimeSeconds=20
    )["Messages"]
    assert (message["MessageId"], message["Body"]) == (sent["MessageId"], BODY)
    assert message["MessageAttributes"] == ATTRIBUTES
    assert message["Attributes"]["SenderId"] == "application"
    handle = message["ReceiptHandle"]
    sqs.change_message_visibility(QueueUrl=url, ReceiptHandle=handle, VisibilityTimeout=900)
    sqs.delete_message(QueueUrl=url, ReceiptHandle=handle)

    sqs.send_message_batch(QueueUrl=url, Entries=[{"Id": n, "MessageBody": n} for n in "abc"])
    received = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10)["Messages"]
    entries = [{"Id": each["Body"], "ReceiptHandle": each["ReceiptHandle"]} for each in received]
    changes = [{**entry, "VisibilityTimeout": 900} for entry in entries]
    assert (
        len(sqs.change_message_visibility_batch(QueueUrl=url, Entries=changes)["Successful"]) == 3
    )
    deleted = sqs.delete_message_batch(
        QueueUrl=url, Entries=[*entries, {"Id": "forged", "ReceiptHandle": "x"}]
    )
    assert sorted(each["Id"] for each in deleted["Successful"]) == ["a", "b", "c"]
    assert [(each["Id"], each["SenderFault"]) for each in deleted["Failed"]] == [("forged", True)]


def redrive(sqs, url, dead):
    source, target = attribute(sqs, dead, "QueueArn"), attribute(sqs, url, "QueueArn")
    policy = json.dumps({"deadLetterTargetArn": source, "maxReceiveCount": 5})
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"RedrivePolicy": policy})
    assert sqs.list_dead_letter_source_queues(QueueUrl=dead)["queueUrls"] == [url]
    for _ in range(30):  # enough that the task is still running when it is cancelled
        entries = [{"Id": str(n), "MessageBody": "dead"} for n in range(10)]
        sqs.send_message_batch(QueueUrl=dead, Entries=entries)
    handle = sqs.start_message_move_task(
        SourceArn=source, DestinationArn=target, MaxNumberOfMessagesPerSecond=1
    )["TaskHandle"]
    moved = sqs.cancel_message_move_task(TaskHandle=handle)["ApproximateNumberOfMessagesMoved"]
    [task] = sqs.list_message_move_tasks(SourceArn=source)["Results"]
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("CANCELLED", moved)
    sqs.purge_queue(QueueUrl=dead)
    assert attribute(sqs, dead, "ApproximateNumberOfMessages") == "0"


def presigned(sqs, url):
    parameters = {"QueueUrl": url, "MessageBody": BODY}
    link = sqs.generate_presigned_url("send_message", parameters, HttpMethod="GET")
    urllib.request.urlopen(link).close()
    [message] = sqs.receive_message(QueueUrl=url)["Messages"]
    assert message["Body"] == BODY


def main(endpoint):
    session = botocore.session.get_session()
    sqs = session.create_client("sqs", endpoint_url=endpoint)
    protocol, called = sqs.meta.service_model.protocol, set()
    sqs.meta.events.register("before-call", lambda model, **_: called.add(model.name))

    name = uuid.uuid4().hex
    url, dead = (sqs.create_queue(QueueName=name + end)["QueueUrl"] for end in ("", "-dead"))
    pages = sqs.get_paginator("list_queues").paginate(
        QueueNamePrefix=name, PaginationConfig={"PageSize": 1}
    )
    assert [page["QueueUrls"] for page in pages] == [[url], [dead]]
    settings(sqs, name, url)
    messages(sqs, url)
    if protocol == "query":
        presigned(sqs, url)
    redrive(sqs, url, dead)
    sqs.delete_queue(QueueUrl=url)

    assert isinstance(refusal(sqs.get_queue_url, QueueName=name), sqs.exceptions.QueueDoesNotExist)
    stranger = session.create_client(
        "sqs", endpoint_url=endpoint, aws_access_key_id="application", aws_secret_access_key="wrong"
    )
    assert refusal(stranger.list_queues).response["Error"]["Code"] == "SignatureDoesNotMatch"
    print(protocol, len(called))


if __name__ == "__main__":
    main(sys.argv[1])
