import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from support.keys import ADMIN, ADMIN_ENVIRONMENT
from support.manual import blocks_in
from support.operator import quorumq, wait_for_log
from support.sdk import client, counts
from support.workers import CELERY_APPLICATION, celery_settings, written

pytestmark = pytest.mark.third_party


def test_every_task_runs_although_the_leader_is_killed(
    python_with, breakable_cluster, environment, run, start, kill_leader, tmp_path
):
    python, results = python_with("celery_sqs"), tmp_path / "results"
    follower = breakable_cluster.followers()[0]
    environment |= celery_settings(environment, follower.url, results)
    produce = python, CELERY_APPLICATION / "tasks.py"
    worker = start(python, "-m", "celery", "--app", "tasks", "worker", "--concurrency", "2")

    def done():
        return set(map(int, written(results, worker)))

    # The leader dies with tasks waiting and in flight, and a producer at work.
    producer = start(*produce, "0", "100")
    wait_for(lambda: len(done()) >= 5, "the first tasks", 120)
    kill_leader(spared=follower)
    assert producer.wait() == 0
    run(*produce, "100", "110")

    expected = {number * number for number in range(110)}
    wait_for(lambda: done() == expected, "every task", 120)
    sqs = client(follower.url, ADMIN)
    url = sqs.get_queue_url(QueueName="celery")["QueueUrl"]
    wait_for(lambda: done() and counts(sqs, url) == (0, 0, 0), "every acknowledgement")


def test_a_broadcast_reaches_both_workers(
    python_with, endpoint, sns, environment, run, start, tmp_path
):
    python, results = python_with("celery_sqs"), tmp_path / "results"
    environment |= celery_settings(environment, endpoint, results)
    work = python, "-m", "celery", "--app", "broadcasts", "worker", "--concurrency", "1"
    workers = [start(*work, "--hostname", f"{name}@shop") for name in ("one", "two")]

    def subscribed():
        written(results, *workers)
        everything = sns.list_subscriptions()["Subscriptions"]
        return [each for each in everything if each["TopicArn"].endswith(":announcements")]

    wait_for(lambda: len(subscribed()) == 2, "each worker to subscribe a queue", 120)
    run(python, CELERY_APPLICATION / "broadcasts.py", "reload")

    wait_for(lambda: len(written(results, *workers)) >= 2, "both workers to run the task")
    assert sorted(written(results)) == ["one@shop reload", "two@shop reload"]


def test_the_recipe_for_https_works_with_the_certificates_of_init(
    python_with, environment, run, start, tmp_path
):
    python, results, config = python_with("celery_sqs"), tmp_path / "results", tmp_path / "config"
    quorumq("init", "127.0.0.1", "--out", config)
    [recipe] = [each for each in blocks_in("aws-sdks.md", "python") if "is_secure" in each]
    (tmp_path / "secure.py").write_text(f"from tasks import app, square\n{recipe}")
    flags = ["--tls-cert", str(config / "n1/tls.crt"), "--tls-key", str(config / "n1/tls.key")]
    with Cluster(tmp_path, 1, flags, ADMIN_ENVIRONMENT) as cluster:
        [node] = cluster.nodes
        node.start()
        wait_for_log(node, "Ready at https://")
        environment |= {"AWS_ACCESS_KEY_ID": ADMIN[0], "AWS_SECRET_ACCESS_KEY": ADMIN[1]}
        environment |= celery_settings(environment, node.url, results)
        environment["AWS_ENDPOINT_URL"] = node.url.replace("http:", "https:")
        environment["AWS_CA_BUNDLE"] = str(config / "ca.crt")
        environment["PYTHONPATH"] += f":{tmp_path}"
        worker = start(python, "-m", "celery", "--app", "secure", "worker", "--concurrency", "1")
        run(python, "-c", "import secure; secure.square.delay(7)")
        wait_for(lambda: written(results, worker) == ["49"], "the task")
