import shutil
from pathlib import Path

import pytest

from quorumq.chaos.harness.processes import wait_for
from support.keys import ADMIN
from support.sdk import client, counts

pytestmark = pytest.mark.third_party

SERVICE = Path(__file__).parent / "tomodachi_service" / "billing.py"


def test_every_paid_order_gets_a_receipt_although_the_leader_is_killed(
    python_with, breakable_cluster, environment, start, kill_leader, tmp_path
):
    follower, results = breakable_cluster.followers()[0], tmp_path / "results"
    sqs, sns = (client(follower.url, ADMIN, service=name) for name in ("sqs", "sns"))
    environment |= {
        "ENDPOINT": follower.url,
        "AWS_ENDPOINT_URL": follower.url,
        "RESULTS": str(results),
    }
    python = python_with("tomodachi_service")
    shutil.copy(SERVICE, tmp_path)  # tomodachi looks for it under the working directory
    service = start(python, "-m", "tomodachi", "run", "--production", SERVICE.name)

    def order(numbers):
        for first in numbers[::10]:
            entries = [
                {"Id": str(number), "Message": str(number), "MessageAttributes": state(number)}
                for number in range(first, first + 10)
            ]
            topic = "arn:aws:sns:us-east-1:000000000000:orders"
            sns.publish_batch(TopicArn=topic, PublishBatchRequestEntries=entries)

    def state(number):
        return {"state": {"DataType": "String", "StringValue": "paid" if number % 3 else "open"}}

    def is_up():
        assert service.poll() is None, "The service ended."
        return results.exists()

    def receipts():
        return is_up() and set(results.read_text().split())

    # The service makes its own topics, queues and subscriptions.
    wait_for(is_up, "the service to subscribe", 120)

    # The leader dies while the service is receiving orders and publishing receipts.
    order(range(200))
    wait_for(receipts, "the first receipt")
    kill_leader(spared=follower)
    order(range(200, 240))

    expected = {f"receipt-{number}" for number in range(240) if number % 3}
    wait_for(lambda: receipts() >= expected, "every receipt", 120)
    urls = [sqs.get_queue_url(QueueName=q)["QueueUrl"] for q in ("paid-orders", "receipts")]
    wait_for(lambda: all(counts(sqs, url) == (0, 0, 0) for url in urls), "every deletion")
    assert receipts() == expected
