"""What the tests of `quorumq migrate` share."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time

from quorumq.chaos.harness.processes import wait_for
from support import sdk

THEIRS = "arn:aws:sqs:us-east-1:123456789012:"
THEIR_TOPICS = "arn:aws:sns:us-east-1:123456789012:"


def create(sqs, name, tags=None, **attributes):
    if name.endswith(".fifo"):
        attributes["FifoQueue"] = "true"
    given = {key: to if isinstance(to, str) else json.dumps(to) for key, to in attributes.items()}
    return sqs.create_queue(QueueName=name, Attributes=given, tags=tags or {})["QueueUrl"]


def take_all(sqs, name):
    messages = []
    while batch := sdk.receive(sqs, name, MessageAttributeNames=["All"]):
        messages += batch
        sdk.delete_all(sqs, name, batch)
    return messages


def link_to(name):
    return {"deadLetterTargetArn": THEIRS + name, "maxReceiveCount": 9}


def denying(name, actions, condition):
    statement = {"Sid": name, "Effect": "Deny", "Principal": {"AWS": "*"}, "Action": actions}
    return {"Statement": [statement | {"Condition": condition}]}


# As in AWS's guide to least privilege, and as CDK's enforceSSL.
ONLY_A_ROLE_READS = denying(
    "Consumers",
    ["sqs:ReceiveMessage", "sqs:DeleteMessage"],
    {"StringNotLike": {"aws:PrincipalARN": "arn:aws:iam::123456789012:role/packer"}},
)
ONLY_A_TOPIC_SENDS = denying(
    "Producers", "sqs:SendMessage", {"ArnNotLike": {"aws:SourceArn": f"{THEIR_TOPICS}orders"}}
)
ONLY_OVER_TLS = denying("Tls", "sqs:*", {"Bool": {"aws:SecureTransport": "false"}})


class Running:
    """A command whose output can be waited for."""

    def __init__(self, process, log_path):
        self.process, self.said = process, log_path.read_text

    def wait_until_it_says(self, words):
        def has_said():
            has_ended = self.process.poll() is not None
            assert words in self.said() or not has_ended, self.said()
            return words in self.said()

        wait_for(has_said, f"the command to say {words!r}")

    def interrupt(self):
        """Return its exit status."""
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)


@contextlib.contextmanager
def running(command, folder, environment):
    """It is told yes if it asks."""
    (answer := folder / "answer").write_text("y\n")
    with (
        answer.open("rb") as typed,
        (log_path := folder / "command.log").open("wb") as log,
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | environment,
            stdin=typed,
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            yield Running(process, log_path)
        finally:
            process.kill()
            print(log_path.read_text())
    assert "Traceback" not in log_path.read_text()


@contextlib.contextmanager
def steadily(work, period_s):
    """Do the work again and again, on a thread."""
    stopping, failures = threading.Event(), []

    def repeat():
        try:
            due = time.monotonic()
            while not stopping.wait(max(due - time.monotonic(), 0)):
                work()
                due += period_s
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
    assert not failures
