"""After a restore or a recovery, no stored key works until an administrator has seen it."""

import json

import pytest

from quorumq.chaos.harness.processes import Cluster
from support import sdk
from support.keys import (
    ADMIN,
    ADMIN_ENVIRONMENT,
    create_key,
    key,
    key_action,
    keyed_cluster,
    outcome,
)
from support.operator import fetch, quorumq, refusal, stop
from support.release import Release

pytestmark = pytest.mark.nodes

SUSPENDED = "ServiceUnavailable"


def use(node, key_id):
    return outcome(sdk.client(node.url, key(key_id), sdk.NO_RETRIES).list_queues)


def command(node, *arguments, run=quorumq, **more):
    return run("key", *arguments, "--endpoint", node.url, **ADMIN_ENVIRONMENT, **more)


@pytest.fixture(params=["restore", "recover"])
def revived(request, tmp_path):
    """A node that has come back with the keys shop, leaked and boss."""
    with keyed_cluster(tmp_path, {"filed": {"monitor": ["*"]}}, size=1) as cluster:
        [node] = cluster.start().nodes
        for name in "shop", "leaked":
            create_key(node, name, monitor=["*"])
        key_action(node, "CreateKey", KeyId="boss", Secret=key("boss")[1], Administrator=True)
        quorumq("backup", "--endpoint", node.url, tmp_path / "backup", **ADMIN_ENVIRONMENT)
        stop(node.process)
        if request.param == "restore":
            node.data.rename(tmp_path / "lost")
            said = quorumq("restore", "--data", node.data, tmp_path / "backup", **node.environment)
        else:
            said = quorumq("recover", "--data", node.data, "--yes", **node.environment)
        assert "quorumq key resume" in said
        yield cluster.start()


def test_stored_keys_come_back_suspended_until_each_is_resumed(revived):
    [node] = revived.nodes
    assert [use(node, name) for name in ("shop", "leaked", "boss")] == [SUSPENDED] * 3
    assert (use(node, "filed"), use(node, "admin")) == ("ok", "ok")
    status, page = fetch(f"{node.url}/status", key("leaked"))
    assert (status, "quorumq key resume leaked" in page) == (401, True)
    assert "last administrator" in command(node, "revoke", "admin", "--yes", run=refusal)

    asked = command(node, "resume", run=refusal, typed="n\n")
    assert all(name in asked for name in ("shop", "leaked", "boss"))
    assert "There is no key shap" in command(node, "resume", "shap", "--yes", run=refusal)
    assert use(node, "shop") == SUSPENDED

    # No other change to the table lifts the suspension, and nor does a restart.
    create_key(node, "new", send=["*"])
    assert "Resumed shop." in command(node, "resume", "shop", typed="y\n")
    node.kill()
    revived.start()
    assert [use(node, name) for name in ("new", "shop", "leaked")] == ["ok", "ok", SUSPENDED]
    listed = json.loads(command(node, "list", "--json"))
    assert [each["id"] for each in listed if each["suspended"]] == ["boss", "leaked"]
    assert "action=ResumeKeys target=shop" in node.log_path.read_text()

    assert "old secret of leaked no longer works" in command(node, "rotate", "leaked")
    assert "Resumed boss, leaked." in command(node, "resume", "--yes")
    assert (use(node, "boss"), use(node, "leaked")) == ("ok", "SignatureDoesNotMatch")


def test_a_backup_of_the_release_gives_suspended_keys_that_keep_their_topics(tmp_path):
    release, backup = Release(tmp_path), tmp_path / "backup"
    with keyed_cluster(tmp_path, {}, size=1) as old:
        [node] = old.nodes
        environment = dict(node.environment)
        release.install_on(node)
        old.start()
        topic = sdk.client(node.url, ADMIN, service="sns").create_topic(Name="orders")["TopicArn"]
        shop = create_key(node, "shop", send=["orders"])
        quorumq("backup", "--endpoint", node.url, backup, **ADMIN_ENVIRONMENT)

    with Cluster(tmp_path / "new", 1, environment=environment) as new:
        [node] = new.nodes
        quorumq("restore", "--data", node.data, backup, **environment)
        new.start()
        sns = sdk.client(node.url, shop, sdk.NO_RETRIES, "sns")
        assert outcome(sns.publish, TopicArn=topic, Message="m") == SUSPENDED
        assert "send orders,topic:orders" in command(node, "resume", "--yes")
        assert outcome(sns.publish, TopicArn=topic, Message="m") == "ok"
