"""From earlier releases to the working tree, seen only through HTTP and the commands."""

import itertools
import json
import threading
from collections import defaultdict

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk
from support.load import Load
from support.operator import launch_with, quorumq, refusal, run, stop, voters, wait_for_log
from support.release import (
    FIRST_RELEASE,
    RELEASED,
    SECOND_RELEASE,
    Release,
    install_working_tree_on,
)

pytestmark = pytest.mark.nodes

from_the_first_release = pytest.mark.parametrize("release", [FIRST_RELEASE], indirect=True)


@pytest.fixture(scope="session")
def release(request, tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"), getattr(request, "param", RELEASED))


@pytest.fixture
def old_cluster(release, tmp_path):
    with Cluster(tmp_path, flags=["--checkpoint-bytes", "65536"]) as cluster:
        release.install_on(*cluster.nodes)
        yield cluster.start()


def client_of_all(cluster):
    """As through a balancer, each attempt goes to the next node that runs.

    Each thread takes its own turns. Otherwise a retry could meet the same starting node again, and
    such repeats use up botocore's quota of retries.
    """
    turns = defaultdict(itertools.count)

    def redirect(request, **_):
        running = [node for node in cluster.nodes if node.running]
        request.url = running[next(turns[threading.get_ident()]) % len(running)].url

    retries = Config(retries={"mode": "standard", "total_max_attempts": 10})
    sqs = sdk.client(cluster.nodes[0].url, config=retries)
    sqs.meta.events.register("before-send", redirect)
    return sqs


def restart(cluster, node, install):
    stop(node.process)
    install(node)
    cluster.start()


def make_leader(cluster, node):
    def leads():
        run("leader", "transfer", node.name, "--endpoint", node.url)
        return cluster.leader() is node

    wait_for(leads, f"{node.name} to lead")


class Stock:
    """Queues with some of everything that a cluster must remember."""

    def __init__(self, sqs):
        self._url = sdk.new_queue(sqs, MaximumMessageSize=2048)
        sqs.tag_queue(QueueUrl=self._url, Tags={"team": "billing"})
        self._bodies = []
        self.grow(sqs)  # past a checkpoint; what follows may be only in the log
        self._fifo = sdk.new_queue(sqs, fifo=True, ContentBasedDeduplication="true")
        for body in "first", "second":
            sqs.send_message(QueueUrl=self._fifo, MessageBody=body, MessageGroupId="g")
        self.unfinished = sdk.new_queue(sqs, VisibilityTimeout=3600)
        sqs.send_message(QueueUrl=self.unfinished, MessageBody="delayed", DelaySeconds=900)
        sdk.send_all(sqs, self.unfinished, ["deleted", "in flight"])
        deleted, self.in_flight = sdk.receive(sqs, self.unfinished)
        sdk.delete_all(sqs, self.unfinished, [deleted])

    def grow(self, sqs):
        more = [f"{len(self._bodies) + number} {'x' * 1000}" for number in range(100)]
        sdk.send_all(sqs, self._url, more)
        self._bodies += more

    def check(self, sqs):
        assert sqs.list_queue_tags(QueueUrl=self._url)["Tags"] == {"team": "billing"}
        answer = sqs.get_queue_attributes(QueueUrl=self._url, AttributeNames=["All"])
        assert answer["Attributes"]["MaximumMessageSize"] == "2048"
        assert sdk.counts(sqs, self.unfinished) == (0, 1, 1)
        sqs.send_message(QueueUrl=self._fifo, MessageBody="first", MessageGroupId="g")  # a repeat
        assert [each["Body"] for each in sdk.receive(sqs, self._fifo)] == ["first", "second"]
        assert sorted(sdk.drain(sqs, self._url)) == sorted(self._bodies)


def test_a_busy_cluster_is_upgraded_node_by_node_and_loses_nothing(old_cluster):
    sqs = client_of_all(old_cluster)
    stock, members = Stock(sqs), voters(old_cluster.leader().status())

    with Load(sqs) as load:
        first, second = old_cluster.followers()
        last = old_cluster.leader()
        restart(old_cluster, first, install_working_tree_on)
        load.carries_on()
        make_leader(old_cluster, first)
        for node in second, last:
            load.carries_on()
            restart(old_cluster, node, install_working_tree_on)

        # Files that began under the old release must compare as equal.
        def all_compared():
            return all(node.status()["compared_at"] for node in old_cluster.nodes)

        wait_for(all_compared, "the replicas to be compared")
        assert [node.status()["differs_from"] for node in old_cluster.nodes] == [[], [], []]

    # What the new code has made of the old files must also survive a crash.
    for node in old_cluster.nodes:
        node.kill()
    assert voters(old_cluster.start().leader().status()) == members
    stock.check(sqs)
    sdk.delete_all(sqs, stock.unfinished, [stock.in_flight])
    assert sdk.counts(sqs, stock.unfinished) == (0, 0, 1)


@pytest.mark.parametrize("release", [FIRST_RELEASE, RELEASED], indirect=True)
def test_a_backup_of_the_release_is_restored(release, tmp_path):
    file = tmp_path / "backup"
    with Cluster(tmp_path / "old", 1) as old:
        [node] = old.nodes
        secret = dict(node.environment)
        release.install_on(node)
        stock = Stock(client_of_all(old.start()))
        release.quorumq("backup", "--endpoint", node.url, file)

    with Cluster(tmp_path / "new", 1, environment=secret) as new:
        quorumq("restore", "--data", new.nodes[0].data, file, **secret)
        stock.check(client_of_all(new.start()))


@pytest.mark.parametrize("upgraded", ["follower", "leader"])
def test_a_node_that_falls_behind_catches_up_from_a_leader_of_the_other_release(
    old_cluster, upgraded
):
    sqs = client_of_all(old_cluster)
    stock = Stock(sqs)
    behind, other = old_cluster.followers()
    if upgraded == "leader":
        restart(old_cluster, other, install_working_tree_on)
        make_leader(old_cluster, other)
    else:
        install_working_tree_on(behind)
    leader = old_cluster.leader()

    stop(behind.process)
    left_at = leader.status()["log"]["last"]

    def trimmed():
        stock.grow(sqs)
        running = [node for node in old_cluster.nodes if node.running]
        return all(node.status()["log"]["first"] > left_at + 1 for node in running)

    wait_for(trimmed, "the logs to be trimmed")
    old_cluster.start()
    wait_for(lambda: behind.status().get("snapshots_installed"), "a snapshot")
    stock.check(sdk.client(behind.url))


def test_a_node_goes_back_to_the_release_while_a_member_still_runs_it(old_cluster, release):
    sqs = client_of_all(old_cluster)
    stock, members = Stock(sqs), voters(old_cluster.leader().status())
    upgraded = old_cluster.followers()

    # The new code has a majority, leads, and writes both log and checkpoints.
    for node in upgraded:
        restart(old_cluster, node, install_working_tree_on)
    make_leader(old_cluster, upgraded[0])

    def checkpointed():
        stock.grow(sqs)
        return all(node.status()["checkpoints"] for node in upgraded)

    wait_for(checkpointed, "checkpoints by the new code")
    with Load(sqs):
        for node in upgraded:
            restart(old_cluster, node, release.install_on)

    # A node that could not read its files would have rebuilt them, under another id.
    assert voters(old_cluster.leader().status()) == members
    stock.check(sdk.client(upgraded[0].url))


# The working tree, as it would be if tagging were a command that the release cannot decode.
WITH_A_NEW_COMMAND = """
from quorumq.node.queues import commands, machine
commands.SetTags.since = machine.VERSION
from quorumq.node.cli import main
main()
"""


def test_a_new_command_is_held_back_until_every_member_has_it(old_cluster):
    def install(node):
        launch_with(WITH_A_NEW_COMMAND, node)

    n1, n2, n3 = old_cluster.nodes
    for node in n1, n2:
        restart(old_cluster, node, install)
    url = sdk.new_queue(sqs := sdk.client(n1.url))
    with pytest.raises(ClientError, match=r"UnsupportedOperation.*Upgrade or start n3\."):
        sqs.tag_queue(QueueUrl=url, Tags={"too": "soon"})

    restart(old_cluster, n3, install)
    sqs.tag_queue(QueueUrl=url, Tags={"now": "fine"})
    assert sqs.list_queue_tags(QueueUrl=url)["Tags"] == {"now": "fine"}


def test_controls_wait_for_every_member_and_then_count_the_old_messages(old_cluster):
    n1, *others = old_cluster.nodes
    sdk.send_all(
        sqs := sdk.client(n1.url, config=sdk.NO_RETRIES), url := sdk.new_queue(sqs), ["old"]
    )
    limit = {"QueueUrl": url, "Attributes": {"MaximumBytes": "1027"}}
    restart(old_cluster, n1, install_working_tree_on)
    with pytest.raises(ClientError, match="Upgrade or start n2"):
        sqs.set_queue_attributes(**limit)
    assert "Upgrade or start n2" in refusal("queue", "pause", url, "--endpoint", n1.url)

    for node in others:
        restart(old_cluster, node, install_working_tree_on)
    sqs.set_queue_attributes(**limit)
    sqs.send_message(QueueUrl=url, MessageBody="new")
    with pytest.raises(ClientError, match="it has 1027,"):
        sqs.send_message(QueueUrl=url, MessageBody="x")
    assert sdk.drain(sqs, url) == ["old", "new"]


@from_the_first_release
def test_the_first_release_is_upgraded_all_at_once_and_a_node_that_is_left_says_so(old_cluster):
    stock, members = Stock(client_of_all(old_cluster)), voters(old_cluster.leader().status())
    n1, n2, n3 = old_cluster.nodes
    for node in old_cluster.nodes:
        stop(node.process)
    install_working_tree_on(n1, n2)
    for node in old_cluster.nodes:
        node.start()
    wait_for_log(n1, "Upgrade quorumq on n3")
    wait_for(lambda: n1.status().get("ready"), "the upgraded majority")

    sqs, sns = sdk.client(n1.url), sdk.client(n1.url, service="sns")
    url = sdk.new_queue(sqs)
    with pytest.raises(ClientError, match="Upgrade or start n3"):
        sdk.new_queue(sqs, MaximumDelaySeconds=1000)
    with pytest.raises(ClientError, match="Upgrade or start n3"):
        sdk.new_topic(sns)

    n3.kill()
    install_working_tree_on(n3)
    assert voters(old_cluster.start().leader().status()) == members
    sdk.subscribe(sns, topic := sdk.new_topic(sns), url, RawMessageDelivery="true")
    sns.publish(TopicArn=topic, Message="to a queue of the old version")
    assert sdk.drain(sdk.client(n3.url), url) == ["to a queue of the old version"]
    stock.check(sdk.client(n3.url))


@from_the_first_release
def test_the_first_release_is_upgraded_node_by_node_through_the_next(old_cluster, tmp_path):
    (folder := tmp_path / "next").mkdir()
    stock = Stock(sqs := client_of_all(old_cluster))
    with Load(sqs) as load:
        for install in Release(folder, SECOND_RELEASE).install_on, install_working_tree_on:
            for node in old_cluster.nodes:
                restart(old_cluster, node, install)
                load.carries_on()
    stock.check(sqs)


def test_every_member_can_read_what_is_published_before_and_after_an_upgrade(old_cluster):
    upgraded, *others = old_cluster.nodes
    sns, sqs = (sdk.client(upgraded.url, service=name) for name in ("sns", "sqs"))
    arn = sdk.subscribe(sns, topic := sdk.new_topic(sns), url := sdk.new_queue(sqs))

    def received_from(node):
        envelopes = list(map(json.loads, sdk.drain(sdk.client(node.url), url)))
        assert all(each["UnsubscribeURL"].endswith(arn) for each in envelopes)
        return sorted(each["Message"] for each in envelopes)

    restart(old_cluster, upgraded, install_working_tree_on)
    sns.publish(TopicArn=topic, Message="for the release")
    assert received_from(others[0]) == ["for the release"]

    sdk.client(others[0].url, service="sns").publish(TopicArn=topic, Message="by the release")
    for node in others:
        restart(old_cluster, node, install_working_tree_on)
    sns.publish(TopicArn=topic, Message="later")
    assert received_from(others[0]) == ["by the release", "later"]


def test_settings_that_are_now_refused_still_load_and_are_not_passed_on(release, tmp_path):
    archive, replay = (
        {"ArchivePolicy": '{"MessageRetentionPeriod":"3"}'},
        '{"PointType":"Timestamp"}',
    )
    with Cluster(tmp_path / "old", 1) as old, Cluster(tmp_path / "new", 1) as new:
        [node] = old.nodes
        release.install_on(node)
        sns = sdk.client(old.start().nodes[0].url, service="sns")
        topic, url = (
            sdk.new_topic(sns, fifo=True, **archive),
            sdk.new_queue(sqs := sdk.client(node.url)),
        )
        arn = sdk.subscribe(sns, topic, url, ReplayPolicy=replay)

        restart(old, node, install_working_tree_on)
        assert sns.get_topic_attributes(TopicArn=topic)["Attributes"].items() >= archive.items()
        raw = {"AttributeName": "RawMessageDelivery", "AttributeValue": "true"}
        sns.set_subscription_attributes(SubscriptionArn=arn, **raw)
        sns.publish(TopicArn=topic, Message="m", MessageGroupId="g", MessageDeduplicationId="d")
        assert sdk.drain(sqs, url) == ["m"]
        assert "Policy" not in quorumq("export", "--endpoint", node.url)

        said = quorumq(
            "migrate", "--from", node.url, "--endpoint", new.start().nodes[0].url, "--yes"
        )
        assert "ArchivePolicy is left out" in said
        assert "The ReplayPolicy for" in said
        assert "Subscriptions created or changed: 1" in said


def test_the_commands_work_with_nodes_of_the_release_or_say_to_upgrade_them(old_cluster):
    def command(*arguments, typed=""):
        return run(*arguments, "--endpoint", old_cluster.nodes[0].url, typed=typed)

    for arguments in [
        ("status",),
        ("member", "list"),
        ("queue", "create", "jobs"),
        ("queue", "set", "jobs", "DelaySeconds=0", "--tag", "a=b", "--yes"),
        ("send", "jobs", "hello"),
        ("queue", "list"),
        ("peek", "jobs"),
        ("topic", "create", "news"),
        ("topic", "publish", "news", "hello"),
        ("export",),
    ]:
        status, said = command(*arguments)
        assert status == 0, said
    status, said = command("topic", "publish", "news", typed="a line\n")
    assert (status, "Upgrade it" in said) == (1, True)
