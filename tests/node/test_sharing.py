"""Pauses, rates and what is shown of them, on real nodes and through the commands."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from quorumq.chaos.harness.processes import Cluster, wait_for
from quorumq.chaos.judge.stories import LEASE_TOLERANCE_S
from support import sdk
from support.keys import ADMIN, create_key, keyed_cluster, outcome
from support.operator import fetch, quorumq, refusal
from support.protocols import attributes_of, name_of

pytestmark = pytest.mark.nodes


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with keyed_cluster(tmp_path_factory.mktemp("keyed"), {}) as cluster:
        yield cluster.start()


@pytest.fixture
def node(keyed):
    return keyed.followers()[0]


@pytest.fixture
def sqs(node):
    return sdk.client(node.url, ADMIN)


@pytest.fixture
def command(node):
    def command(*arguments, by=ADMIN, run=quorumq):
        variables = {"AWS_ACCESS_KEY_ID": by[0], "AWS_SECRET_ACCESS_KEY": by[1]}
        return run(*arguments, QUORUMQ_ENDPOINT=node.url, **variables)

    return command


def test_fifty_pollers_get_no_more_than_the_rate_although_the_leader_is_killed(cluster):
    rate, count, deliveries = 50, 400, []
    config = Config(retries={"total_max_attempts": 1}, max_pool_connections=50)
    clients = [sdk.client(node.url, config=config) for node in cluster.nodes]
    url = sdk.new_queue(clients[0], MaximumReceivesPerSecond=rate, VisibilityTimeout=3600)
    sdk.send_all(clients[0], url, ["m"] * 2 * count)

    def poll(number):
        for _ in range(1000):
            try:
                if len(deliveries) < count:
                    deliveries.extend(sdk.receive(clients[number % 3], url, WaitTimeSeconds=1))
            except (BotoCoreError, ClientError):
                number += 1

    with ThreadPoolExecutor(50) as pool:
        polls = pool.map(poll, range(50))
        wait_for(lambda: len(deliveries) > count / 3, "the first messages")
        cluster.leader().kill()
        list(polls)
    # These are the leaders' own times, so a slow client cannot bunch them.
    times_ms = sorted(int(m["Attributes"]["ApproximateFirstReceiveTimestamp"]) for m in deliveries)
    assert len(times_ms) >= count
    for first, first_ms in enumerate(times_ms):
        for number, last_ms in enumerate(times_ms[first:], 1):
            assert number <= rate * ((last_ms - first_ms) / 1000 + 1 + LEASE_TOLERANCE_S)


def test_a_pause_takes_the_right_to_manage_and_is_audited_and_shown(node, sqs, command):
    sdk.send_all(sqs, url := sqs.create_queue(QueueName="halted")["QueueUrl"], ["waits"])
    worker = create_key(node, "worker", send=["halted"], consume=["halted"])
    on_call = create_key(node, "on-call", manage=["halted"])
    assert "does not have" in command("queue", "pause", "halted", by=worker, run=refusal)
    for wrong in "0", "soon", "2000d":
        command("queue", "pause", "halted", "--for", wrong, run=refusal)
    assert "PausedTimestamp" not in attributes_of(sqs, url)

    assert "Paused halted until" in command("queue", "pause", "halted", "--for", "30m", by=on_call)
    sqs.send_message(QueueUrl=url, MessageBody="goes on")
    assert sdk.receive(sqs, url) == []
    assert "goes on" in command("peek", "halted")
    assert re.search(r"halted +2 +0 +0 +12 B .* paused until", command("queue", "list"))
    assert re.search("State +paused until", command("queue", "show", "halted"))
    assert 'quorumq_queue_paused{queue="halted"} 1' in fetch(f"{node.url}/metrics", ADMIN)[1]

    said = [command("queue", "resume", "halted", by=on_call) for _ in range(2)]
    assert said == ["Resumed halted.\n", "halted was not paused.\n"]
    assert len(sdk.receive(sqs, url)) == 2
    audited = re.findall(r"Audit: key=on-call .* action=(.*)", node.log_path.read_text())
    assert audited == [
        'PauseQueue target=halted outcome=done detail="for 1800 s"',
        "ResumeQueue target=halted outcome=done",
    ]


def test_apply_sets_and_removes_controls_and_lifts_no_pause(sqs, command, tmp_path):
    command("queue", "create", "declared", "MaximumMessages=5")
    command("queue", "pause", "declared")
    table = "[queues.declared]\nMaximumReceivesPerSecond = 0.5\nMaximumBytes = 20_000_000_000\n"
    (file := tmp_path / "queues.toml").write_text(table)
    command("apply", file)
    found = attributes_of(sqs, "declared")
    assert (found["MaximumReceivesPerSecond"], found["MaximumBytes"]) == ("0.5", "20000000000")
    assert ("MaximumMessages" in found, "PausedTimestamp" in found) == (False, True)

    file.write_text(exported := command("export", "declared"))
    assert "Paused" not in exported
    assert command("apply", file) == "Queues that are as they should be: 1\n"


def test_a_keys_traffic_through_all_nodes_is_listed_and_each_node_has_its_share(keyed, command):
    url = sdk.new_queue(sdk.client(keyed.nodes[0].url, ADMIN), MaximumMessages=2)
    noisy = create_key(keyed.nodes[0], "noisy", send=["*"])
    narrow = create_key(keyed.nodes[0], "narrow", monitor=["mine-*"])
    for node in keyed.nodes:
        sqs = sdk.client(node.url, noisy, sdk.NO_RETRIES)
        outcome(sqs.send_message, QueueUrl=url, MessageBody="x" * 1000)

    def last_hour():
        keys = json.loads(command("key", "list", "--json"))
        return next(each["last_hour"] for each in keys if each["id"] == "noisy")

    wait_for(lambda: last_hour()["requests"] == 3, "every node's count")
    assert (last_hour()["errors"], last_hour()["bytes_in"] // 1000) == (1, 3)
    metrics = f"{keyed.nodes[1].url}/metrics"
    assert 'quorumq_key_requests_total{key="noisy"} 1.0' in fetch(metrics, ADMIN)[1]
    assert "noisy" not in fetch(metrics, narrow)[1]


def test_a_backup_keeps_a_pause_and_a_back_off(tmp_path):
    with Cluster(tmp_path / "old", 1) as old:
        [node] = old.start().nodes
        url = sdk.new_queue(sqs := sdk.client(node.url), MinimumBackoffSeconds=3600)
        sdk.send_all(sqs, url, ["fails", "waits"])
        sdk.receive(sqs, url, 1, VisibilityTimeout=0)
        quorumq("queue", "pause", url, "--endpoint", node.url)
        quorumq("backup", "--endpoint", node.url, file := tmp_path / "backup")
    with Cluster(tmp_path / "new", 1, environment=node.environment) as new:
        quorumq("restore", "--data", new.nodes[0].data, file, **node.environment)
        [node] = new.start().nodes
        sqs = sdk.client(node.url)
        assert sdk.receive(sqs, url) == []
        quorumq("queue", "resume", url, "--endpoint", node.url)
        assert [each["Body"] for each in sdk.receive(sqs, url)] == ["waits"]


def test_migrate_takes_no_source_that_holds_back_for_an_empty_one(shared_cluster, sqs, command):
    source = shared_cluster.nodes[0].url
    url = sdk.new_queue(theirs := sdk.client(source), MaximumReceivesPerSecond=0.3)
    sdk.send_all(theirs, url, ["a", "b", "c"])
    migrate = "migrate", name_of(url), "--from", source, "--messages", "--counter-lag", 0, "--yes"
    quorumq("queue", "pause", url, "--endpoint", source)
    assert "is paused at the source" in command(*migrate, run=refusal)
    quorumq("queue", "resume", url, "--endpoint", source)
    command(*migrate)
    assert (sdk.counts(theirs, url), sdk.counts(sqs, url)) == ((0, 0, 0), (3, 0, 0))


def test_migrate_fills_a_queue_whose_limit_is_below_a_batch(shared_cluster, sqs, command):
    source = shared_cluster.nodes[0].url
    bodies = [f"{number:02}" for number in range(30)]
    sdk.send_all(theirs := sdk.client(source), url := sdk.new_queue(theirs), bodies)
    theirs.set_queue_attributes(QueueUrl=url, Attributes={"MaximumMessages": "5"})
    migrate, received = ("migrate", name_of(url), "--from", source, "--yes"), []
    command(*migrate)
    with ThreadPoolExecutor() as pool:
        moving = pool.submit(command, *migrate, "--only-messages", "--counter-lag", 0)
        while not moving.done():
            received += sdk.drain(sqs, url)
    moving.result()
    assert sorted(received + sdk.drain(sqs, url)) == bodies


def test_copies_beyond_a_limit_can_be_redriven_as_the_refusal_says(sqs, command):
    command("queue", "create", "narrow", "MaximumMessages=1")
    command("queue", "create", "overflow")
    command("topic", "create", "news")
    command("topic", "subscribe", "news", "narrow", "--dead-letter-queue", "overflow")
    command("topic", "publish", "news", "fits")
    command("topic", "publish", "news", "overflows")
    assert "add --state visible --to QUEUE" in command("redrive", "overflow", run=refusal)
    command("redrive", "overflow", "--state", "visible", "--to", "narrow", "--yes")
    assert sdk.counts(sqs, "narrow") == (2, 0, 0)
