import json
import time
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from support.sdk import counts, receive
from support.system import require_tools, unavailable

pytestmark = pytest.mark.third_party

PROGRAM = Path(__file__).parent / "symfony" / "messenger.php"
DEBIAN_COMPONENTS = Path("/usr/share/php/Symfony/Component")
NEEDED = (
    "EventDispatcher",
    "HttpClient",
    "Messenger/Bridge/AmazonSqs",
    "PropertyAccess",
    "Serializer",
)


@pytest.fixture
def messenger(run, environment, endpoint):
    require_tools("php")
    if missing := [name for name in NEEDED if not (DEBIAN_COMPONENTS / name).exists()]:
        unavailable(f"needs Debian's packages of Symfony's {', '.join(missing)}")

    # The key is in the DSN alone.
    key_id, secret = environment.pop("AWS_ACCESS_KEY_ID"), environment.pop("AWS_SECRET_ACCESS_KEY")
    address = f"{key_id}:{quote(secret, safe='')}@{urlsplit(endpoint).netloc}"

    def on_queue(name, *arguments):
        environment["MESSENGER_TRANSPORT_DSN"] = f"sqs://{address}/{name}?sslmode=disable"
        return run("php", PROGRAM, *arguments)

    return on_queue


def test_the_first_dispatch_creates_the_queue(messenger, sqs):
    assert messenger("symfony-new", "count") == "AWS.SimpleQueueService.NonExistentQueue"

    messenger("symfony-new", "send", "ship order 17")
    assert messenger("symfony-new", "count") == "1"

    url = sqs.get_queue_url(QueueName="symfony-new")["QueueUrl"]
    [message] = receive(sqs, url, MessageAttributeNames=["type"])
    assert json.loads(message["Body"]) == {"text": "ship order 17"}
    assert message["MessageAttributes"] == {"type": {"DataType": "String", "StringValue": "Order"}}


def test_a_worker_retries_a_failed_message_after_a_delay(messenger, sqs):
    messenger("symfony-retry", "send", "één", "fails once", "<three> & 😀")

    started = time.monotonic()
    *first_tries, retry = json.loads(messenger("symfony-retry", "consume", "3"))

    assert time.monotonic() - started >= 1, "Symfony delays a first retry by a second"
    assert sorted(first_tries) == [["<three> & 😀", 0], ["fails once", 0], ["één", 0]]
    assert retry == ["fails once", 1], "the count of retries travels in a message attribute"
    assert counts(sqs, sqs.get_queue_url(QueueName="symfony-retry")["QueueUrl"]) == (0, 0, 0)


def test_a_worker_that_stops_releases_its_buffer_and_the_next_goes_on_in_order(messenger, sqs):
    messenger("symfony.fifo", "send", "one", "two", "two", "three")
    url = sqs.get_queue_url(QueueName="symfony.fifo")["QueueUrl"]
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"VisibilityTimeout": "600"})
    assert counts(sqs, url) == (3, 0, 0), "the duplicate is dropped"

    # One poll takes all three.
    assert json.loads(messenger("symfony.fifo", "consume", "1")) == [["one", 0]]
    assert counts(sqs, url) == (2, 0, 0)

    assert json.loads(messenger("symfony.fifo", "consume", "2")) == [["two", 0], ["three", 0]]
    assert counts(sqs, url) == (0, 0, 0)
