import contextlib
import os
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote

from quorumq.chaos.harness.processes import HOST, wait_for
from support.keys import ADMIN
from support.sdk import client, counts

APPLICATION = Path(__file__).parent / "celery_sqs"


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # a worker has children


def test_every_task_runs_although_the_leader_is_killed(
    python_with, breakable_cluster, environment, run, tmp_path
):
    python, results = python_with("celery_sqs"), tmp_path / "results"
    follower = breakable_cluster.followers()[0]
    key_id, secret = environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"]
    environment |= {
        "BROKER_URL": f"sqs://{key_id}:{quote(secret, safe='')}@{HOST}:{follower.port}",
        "AWS_ENDPOINT_URL": follower.url,
        "RESULTS": str(results),
        "PYTHONPATH": str(APPLICATION),
    }
    results.touch()
    produce = python, APPLICATION / "tasks.py"
    work = python, "-m", "celery", "--app", "tasks", "worker", "--concurrency", "2"

    with running(work, env=environment, cwd=tmp_path) as worker:

        def done():
            assert worker.poll() is None, "The worker ended."
            return set(map(int, results.read_text().split()))

        # The leader dies with tasks waiting and in flight, and a producer at work.
        with running([*produce, "0", "100"], env=environment) as producer:
            wait_for(lambda: len(done()) >= 5, "the first tasks", 120)
            # It may be the node that Celery talks to, if a busy machine has forced an election.
            victim = breakable_cluster.leader()
            (breakable_cluster.followers()[0] if victim is follower else victim).kill()
            assert producer.wait() == 0
        run(*produce, "100", "110")

        expected = {number * number for number in range(110)}
        wait_for(lambda: done() == expected, "every task", 120)
        sqs = client(follower.url, ADMIN)
        url = sqs.get_queue_url(QueueName="celery")["QueueUrl"]
        wait_for(lambda: done() and counts(sqs, url) == (0, 0, 0), "every acknowledgement")
