import sys
from pathlib import Path

import pytest

from support.sdk import new_queue, receive

pytestmark = pytest.mark.third_party

TOUR = Path(__file__).parent / "botocore_query" / "tour.py"


def test_the_current_botocore_runs_every_action_in_json(run, endpoint):
    assert run(sys.executable, TOUR, endpoint) == "json 23\n"


def test_botocore_1_29_runs_every_action_in_the_query_protocol(run, python_with, endpoint):
    assert run(python_with("botocore_query"), TOUR, endpoint) == "query 23\n"


def test_boto3_signs_the_largest_message_although_escaping_triples_it(sqs):
    url, body = new_queue(sqs), "\U0001f600" * (1 << 18)
    sqs.send_message(QueueUrl=url, MessageBody=body)
    assert [message["Body"] for message in receive(sqs, url)] == [body]


def test_a_boto3_resource_needs_only_the_environment(run, environment, endpoint):
    environment["AWS_ENDPOINT_URL"] = endpoint
    program = """
import boto3
queue = boto3.resource("sqs").create_queue(QueueName="resource")
queue.send_message(MessageBody="hello")
[message] = queue.receive_messages()
message.delete()
print(message.body, queue.attributes["ApproximateNumberOfMessagesNotVisible"])
"""
    assert run(sys.executable, "-c", program) == "hello 0\n"
