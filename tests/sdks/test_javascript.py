import json
import shutil
from pathlib import Path

import pytest

from support.sdk import counts

pytestmark = pytest.mark.third_party


def test_sqs_consumer_handles_retries_and_heartbeats_in_order(
    node_project, run, endpoint, sqs, tmp_path
):
    for name in "consume.js", "package.json":
        shutil.copy(Path(__file__).parent / "javascript" / name, tmp_path)
    (tmp_path / "node_modules").symlink_to(node_project / "node_modules")

    report = json.loads(run("node", tmp_path / "consume.js", endpoint, "consumer.fifo"))

    assert report["missing"], "a missing queue is a typed error"
    assert report["seen"] == [
        ["één", 0, 1],
        ["fails once", 1, 1],
        ["fails once", 1, 2],
        ["three 😀", 2, 1],
        ["slow", 3, 1],
    ]
    assert counts(sqs, sqs.get_queue_url(QueueName="consumer.fifo")["QueueUrl"]) == (0, 0, 0)
