import json
from pathlib import Path

import pytest

from support.sdk import counts

pytestmark = pytest.mark.third_party

CONSUME = Path(__file__).parent / "aiobotocore_asyncio" / "consume.py"


def test_concurrent_polls_keep_each_group_in_order_through_a_release(
    run, python_with, endpoint, sqs
):
    report = json.loads(run(python_with("aiobotocore_asyncio"), CONSUME, endpoint, "asyncio.fifo"))

    assert report["missing"] == "AWS.SimpleQueueService.NonExistentQueue"
    assert report["seen"] == {
        "0": [[f"één {step}", f"0{step}ff", 1] for step in range(4)],
        "1": [
            ["two 0", "00ff", 1],
            ["two 1", "01ff", 1],
            ["two 1", "01ff", 2],
            ["two 2", "02ff", 1],
            ["two 3", "03ff", 1],
        ],
        "2": [[f"three 😀 {step}", f"0{step}ff", 1] for step in range(4)],
    }
    assert counts(sqs, sqs.get_queue_url(QueueName="asyncio.fifo")["QueueUrl"]) == (0, 0, 0)
