"""Unmodified boto3 clients, and what tests often do with one."""

import uuid

import boto3
from botocore.config import Config

NO_RETRIES = Config(retries={"total_max_attempts": 1})
COUNTS = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")]

_session = boto3.session.Session()


def client(endpoint, key=("test", "test"), config=None, service="sqs"):
    return _session.client(
        service,
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id=key[0],
        aws_secret_access_key=key[1],
        config=config,
    )


def new_queue(sqs, fifo=False, **attributes):
    name = f"q-{uuid.uuid4().hex[:12]}" + (".fifo" if fifo else "")
    if fifo:
        attributes["FifoQueue"] = "true"
    given = {key: str(value) for key, value in attributes.items()}
    return sqs.create_queue(QueueName=name, Attributes=given)["QueueUrl"]


def new_topic(sns, fifo=False, **attributes):
    name = f"t-{uuid.uuid4().hex[:12]}" + (".fifo" if fifo else "")
    if fifo:
        attributes["FifoTopic"] = "true"
    return sns.create_topic(Name=name, Attributes=attributes)["TopicArn"]


def queue_arn(url):
    return f"arn:aws:sqs:us-east-1:000000000000:{url.rpartition('/')[2]}"


def subscribe(sns, topic, url, **attributes):
    request = {"TopicArn": topic, "Protocol": "sqs", "Endpoint": queue_arn(url)}
    return sns.subscribe(**request, Attributes=attributes)["SubscriptionArn"]


def counts(sqs, url):
    """Visible, in flight and delayed."""
    attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=COUNTS)["Attributes"]
    return tuple(int(attributes[name]) for name in COUNTS)


def receive(sqs, url, count=10, **parameters):
    answer = sqs.receive_message(
        QueueUrl=url, MaxNumberOfMessages=count, MessageSystemAttributeNames=["All"], **parameters
    )
    return answer.get("Messages", [])


def send_all(sqs, url, bodies):
    for start in range(0, len(bodies), 10):
        batch = bodies[start : start + 10]
        entries = [{"Id": str(number), "MessageBody": body} for number, body in enumerate(batch)]
        assert not sqs.send_message_batch(QueueUrl=url, Entries=entries).get("Failed")


def delete_all(sqs, url, messages):
    entries = [{"Id": str(n), "ReceiptHandle": m["ReceiptHandle"]} for n, m in enumerate(messages)]
    assert "Failed" not in sqs.delete_message_batch(QueueUrl=url, Entries=entries)


def drain(sqs, url, wait_s=1):
    """Receive and delete until the queue is empty. Return the bodies."""
    bodies = []
    while counts(sqs, url) != (0, 0, 0):
        while messages := receive(sqs, url, WaitTimeSeconds=wait_s, VisibilityTimeout=600):
            bodies += [message["Body"] for message in messages]
            delete_all(sqs, url, messages)
    return bodies
