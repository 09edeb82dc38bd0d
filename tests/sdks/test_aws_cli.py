import json
import subprocess

import pytest

from support.sdk import counts

pytestmark = pytest.mark.third_party


@pytest.fixture
def aws(python_with, endpoint):
    return python_with("awscli"), "-m", "awscli", "--endpoint-url", endpoint, "sqs"


def test_a_script_sends_receives_and_deletes(run, aws, sqs):
    as_text = "--query", "QueueUrl", "--output", "text"
    url = run(*aws, "create-queue", "--queue-name", "script", *as_text).strip()
    on_queue = "--queue-url", url
    run(*aws, "send-message", *on_queue, "--message-body", "ship order 17")

    [message] = json.loads(run(*aws, "receive-message", *on_queue))["Messages"]
    assert message["Body"] == "ship order 17"
    run(*aws, "delete-message", *on_queue, "--receipt-handle", message["ReceiptHandle"])
    assert counts(sqs, url) == (0, 0, 0)

    # Scripts take no output to mean that the queue is empty.
    assert run(*aws, "receive-message", *on_queue) == ""


def test_an_error_is_printed_with_its_code(aws, environment):
    command = *aws, "get-queue-url", "--queue-name", "absent"
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    assert "(AWS.SimpleQueueService.NonExistentQueue)" in done.stderr
