"""Every later release must open what an earlier one wrote, however long ago."""

import json
import shutil

import pytest
from fixtures.make_format import ADMINISTRATOR, SECRET

from quorumq.chaos.harness.processes import Cluster, wait_for
from quorumq.cluster.disk.directory import FORMAT
from support import sdk
from support.operator import ROOT, launch_with, quorumq

pytestmark = pytest.mark.nodes

FORMAT_WITH_KEYS = 2
# A node whose wall clock is a year ahead: past every delay, lease and retention period.
A_YEAR_LATER = """
import time
now = time.time
time.time = lambda: now() + 365 * 86400
from quorumq.node.cli import main
main()
"""


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request):
    return ROOT / f"tests/fixtures/format-{request.param}"


@pytest.fixture
def later(tmp_path):
    with Cluster(tmp_path, 1, environment={"QUORUMQ_CLUSTER_SECRET": SECRET}) as cluster:
        launch_with(A_YEAR_LATER, *cluster.nodes)
        yield cluster


def assert_whole(node, halves):
    sqs = sdk.client(node.url)
    urls = {url.rpartition("/")[2]: url for url in sqs.list_queues()["QueueUrls"]}
    if "of-topic-raw" in urls:
        assert sdk.drain(sqs, urls.pop("of-topic-raw")) == halves
        envelopes = map(json.loads, sdk.drain(sqs, urls.pop("of-topic-wrapped")))
        assert [each["Message"] for each in envelopes] == halves
    assert urls.keys() == {"plain", "delayed", "held", "dead", "failing", "ordered.fifo"}

    def take(name, count):
        wait_for(lambda: sdk.counts(sqs, urls[name]) == (count, 0, 0), f"the messages of {name}")
        return sdk.receive(sqs, urls[name], MessageAttributeNames=["All"])

    plain = {each["Body"]: each["MessageAttributes"] for each in take("plain", len(halves))}
    assert plain == {
        f"{half} é": {
            "text": {"DataType": "String", "StringValue": half},
            "bytes": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
        }
        for half in halves
    }
    for name, receives in ("delayed", "1"), ("held", "2"), ("dead", "2"):
        messages = take(name, len(halves))
        found = {each["Body"]: each["Attributes"]["ApproximateReceiveCount"] for each in messages}
        assert found == dict.fromkeys(halves, receives)
    assert take("failing", 0) == []
    ordered = [f"{half} {step}" for half in halves for step in ("first", "second")]
    assert [each["Body"] for each in take("ordered.fifo", len(ordered))] == ordered
    assert sqs.list_queue_tags(QueueUrl=urls["plain"])["Tags"] == dict.fromkeys(halves, "yes")
    settings = sqs.get_queue_attributes(QueueUrl=urls["plain"], AttributeNames=["All"])
    assert settings["Attributes"]["VisibilityTimeout"] == "77"


def test_a_data_directory_opens_whole(stored, later):
    [node] = later.nodes
    shutil.copytree(stored / "data", node.data)
    later.start()
    assert_whole(node, ["checkpoint", "log"])


def test_the_access_keys_come_back_too(tmp_path):
    stored = ROOT / f"tests/fixtures/format-{FORMAT_WITH_KEYS}"
    environment = ADMINISTRATOR | {"QUORUMQ_CLUSTER_SECRET": SECRET}
    with Cluster(tmp_path, 1, environment=environment) as cluster:
        shutil.copytree(stored / "data", cluster.nodes[0].data)
        for half in "checkpoint", "log":
            sqs = sdk.client(cluster.start().nodes[0].url, (half, half * 10))
            assert [url.rpartition("/")[2] for url in sqs.list_queues()["QueueUrls"]] == ["plain"]


def test_an_old_backup_restores_whole(stored, later):
    [node] = later.nodes
    quorumq("restore", "--data", node.data, stored / "backup", **node.environment)
    later.start()
    assert_whole(node, ["checkpoint"])
