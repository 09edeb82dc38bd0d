"""SIGHUP applies a config file, and nodes say when theirs differ."""

import json
import signal

import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk
from support.keys import ADMIN, ADMIN_ENVIRONMENT, as_json, key, key_action, outcome
from support.operator import fetch, listed_as, quorumq, stop, voters, wait_for_log

pytestmark = pytest.mark.nodes

SHOP = key("shop")
SHOP_TABLE = f'[keys.shop]\nsecret = "{SHOP[1]}"\nsend = ["b", "a"]\nconsume = ["*"]\n'


def configure(node, text="", nodes=None):
    """The first call moves the node's list from its flags to a file of its own."""
    path = node.data.with_suffix(".toml")
    if nodes or not path.exists():
        node.listed = [*map(listed_as, nodes)] if nodes else node.flags[-1].split(",")
    node.flags = ["--config", str(path)] + ["--no-auth"] * ("--no-auth" in node.flags)
    path.write_text(f"cluster = {json.dumps(node.listed)}\n{text}")


def reload(node, text="", nodes=None):
    """Return what the node says to it."""

    def answers():
        return [line for line in node.log_path.read_text().splitlines() if "Got SIGHUP" in line]

    configure(node, text, nodes)
    before = len(answers())
    node.signal(signal.SIGHUP)
    return wait_for(lambda: answers()[before:], "the reload")[0]


def use(node, credentials):
    return outcome(sdk.client(node.url, credentials, sdk.NO_RETRIES).list_queues)


def test_a_reload_applies_the_keys_and_a_bad_file_changes_nothing(tmp_path):
    with Cluster(tmp_path, 1, environment=ADMIN_ENVIRONMENT) as cluster:
        configure(node := cluster.nodes[0])
        url = sdk.new_queue(sdk.client(cluster.start().leader().url, ADMIN))
        assert use(node, SHOP) == "InvalidClientTokenId"
        assert reload(node, SHOP_TABLE).endswith("INFO Got SIGHUP. Reloaded the keys.")
        wait_for(lambda: use(node, SHOP) == "ok", "the key to work")

        for text, cause in ("[keys.shop", "not valid TOML"), ('regoin = "x"', "mean 'region'"):
            said = reload(node, text)
            assert ("ERROR Got SIGHUP, and changed nothing." in said, cause in said) == (True, True)
        node.data.with_suffix(".toml").unlink()
        node.signal(signal.SIGHUP)
        wait_for_log(node, "changed nothing. Cannot read")
        assert use(node, SHOP) == "ok"

        poll = as_json(node.port, "ReceiveMessage", QueueUrl=url, WaitTimeSeconds=20)
        waiting = poll.signed(SHOP).begin()
        assert use(node, SHOP) == "ok"  # the poll was written first, so it is under way by now
        said = reload(node, 'region = "eu-west-1"', [node])
        assert said.endswith("Reloaded the keys. Restart the node for: region.")
        assert (waiting().status, use(node, SHOP)) == (403, "InvalidClientTokenId")


def test_a_single_node_grows_with_a_reload_and_cannot_be_told_that_it_is_alone_again(tmp_path):
    with Cluster(tmp_path) as cluster:
        n1, n2, n3 = cluster.nodes
        configure(n1, nodes=[n1])
        n1.start()
        wait_for(n1.is_ready, "n1 to found a cluster")
        assert "Reloaded the cluster list." in reload(n1, nodes=cluster.nodes)
        for node in n2, n3:
            node.start()
            quorumq("member", "add", listed_as(node), "--endpoint", n1.url)
        assert "changed nothing. --cluster lists only this node" in reload(n1, nodes=[n1])
        assert list(voters(cluster.start().nodes[0].status())) == ["n1", "n2", "n3"]


def test_a_difference_is_named_in_status_log_and_metrics_until_it_is_mended(tmp_path):
    def wait_until_n1_sees(expected):
        wait_for(lambda: n1.status()["settings_differ"] == expected, f"n1 to see {expected}")
        line = f"quorumq_settings_differing {len(expected)}.0"
        assert line in fetch(f"{n1.url}/metrics", ADMIN)[1]

    with Cluster(tmp_path, environment=ADMIN_ENVIRONMENT) as cluster:
        n1, n2, n3 = cluster.nodes
        configure(n1, SHOP_TABLE)
        configure(n2, SHOP_TABLE.replace('"b", "a"', '"a", " b"'))
        configure(n3, 'region = "eu-west-1"\npublic_url = "https://q.example"\n')
        n3.environment["QUORUMQ_SECRET_ACCESS_KEY"] = other_secret = "another secret of admin"
        cluster.start()
        of_n3 = [
            "region is eu-west-1, but on n1 us-east-1",
            "public_url is https://q.example, but on n1 not set",
            "the administrator's key has another secret",
            "it lacks the key shop of n1",
        ]
        wait_until_n1_sees({"n3": of_n3})
        wait_for_log(n1, f"WARNING The settings of n3 are not this node's: {'; '.join(of_n3)}.")
        shown = quorumq("status", "--endpoint", n1.url, **ADMIN_ENVIRONMENT)
        assert f"Warning: The settings of n3 are not those of n1: {of_n3[0]}" in shown

        reload(n2, SHOP_TABLE.replace('"b"', '"c"'))
        wait_until_n1_sees({"n2": ["the key shop has other rights"], "n3": of_n3})

        # A node that lacks a key can revoke it, and a revoked key is no difference.
        wait_for(lambda: len(n3.status()["settings_differ"]) == 2, "n3 to hear of the others")
        key_action(n3, "RevokeKey", by=(ADMIN[0], other_secret), KeyId="shop")
        assert use(n1, SHOP) == "InvalidClientTokenId"
        wait_until_n1_sees({"n3": of_n3[:3]})

        stop(n3.process)
        configure(n3)
        n3.environment |= ADMIN_ENVIRONMENT
        cluster.start()
        wait_for_log(n1, "The settings of n3 agree with this node's again.")
        wait_until_n1_sees({})
    for secret in SHOP[1], ADMIN[1], other_secret:
        assert secret not in shown + "".join(node.log_path.read_text() for node in cluster.nodes)
