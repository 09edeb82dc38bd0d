"""Workers that know nothing of a pause or a rate live through both."""

import shutil
import time
from pathlib import Path

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import sdk
from support.keys import key_action
from support.workers import CELERY_APPLICATION, celery_settings, written

pytestmark = pytest.mark.third_party

HERE = Path(__file__).parent
RATE, COUNT = 10, 40


@pytest.fixture
def celery(python_with, endpoint, sqs, environment, run, start, results):
    python = python_with("celery_sqs")
    environment |= celery_settings(environment, endpoint, results)
    url = sqs.create_queue(QueueName="celery")["QueueUrl"]
    worker = start(python, "-m", "celery", "--app", "tasks", "worker", "--concurrency", "2")
    return url, worker, lambda count: run(python, CELERY_APPLICATION / "tasks.py", "0", str(count))


@pytest.fixture
def sqs_consumer(node_project, endpoint, sqs, start, results, tmp_path):
    for name in "work.js", "package.json":
        shutil.copy(HERE / "javascript" / name, tmp_path)
    (tmp_path / "node_modules").symlink_to(node_project / "node_modules")
    worker = start("node", "work.js", endpoint, url := sdk.new_queue(sqs), results)
    return url, worker, lambda count: sdk.send_all(sqs, url, ["job"] * count)


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.mark.parametrize("program", ["celery", "sqs_consumer"])
def test_a_worker_lives_through_a_pause_and_a_rate(request, program, steady_cluster, sqs, results):
    url, worker, produce = request.getfixturevalue(program)
    produce(1)
    wait_for(lambda: written(results, worker), "the first job", 120)
    wait_for(lambda: sdk.counts(sqs, url) == (0, 0, 0), "its delete")

    key_action(steady_cluster.nodes[0], "PauseQueue", QueueUrl=url)
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"MaximumReceivesPerSecond": str(RATE)})
    produce(COUNT)
    assert sdk.counts(sqs, url) == (COUNT, 0, 0)

    began = time.monotonic()
    key_action(steady_cluster.nodes[0], "ResumeQueue", QueueUrl=url)
    wait_for(lambda: len(written(results, worker)) > COUNT, "every job", 120)
    assert time.monotonic() - began >= (COUNT - RATE) / RATE
