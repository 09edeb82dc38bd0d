"""Rotating secrets and certificates, and what only an administrator may do."""

import shutil
import subprocess

import pytest
from botocore.exceptions import ClientError

from quorumq.chaos.harness.processes import Cluster, reserved_ports, wait_for
from support import sdk
from support.operator import fetch, quorumq, refusal, restart_in_turn, stop, wait_for_log
from support.sites import Site

pytestmark = pytest.mark.nodes

OLD, NEW, MONITOR = ("admin", "a" * 20), ("admin-2", "b" * 20), ("watcher", "c" * 20)
ADMINISTRATOR = {"QUORUMQ_ACCESS_KEY_ID": OLD[0], "QUORUMQ_SECRET_ACCESS_KEY": OLD[1]}
KEYS = f"""
[keys.{NEW[0]}]
secret = "{NEW[1]}"
administrator = true

[keys.{MONITOR[0]}]
secret = "{MONITOR[1]}"
monitor = ["*"]
manage = ["*"]
"""


def test_the_cluster_secret_and_the_keys_rotate_without_downtime_or_loss(tmp_path):
    config = tmp_path / "keys.toml"
    config.touch()
    with Cluster(tmp_path, 3, ["--config", str(config)], ADMINISTRATOR) as cluster:
        n1, n2, n3 = cluster.start().nodes
        old, new = n1.environment["QUORUMQ_CLUSTER_SECRET"], "n" * 32
        url, sent = sdk.new_queue(sdk.client(n1.url, OLD)), []

        def roll(key, **changes):
            for node in cluster.nodes:
                stop(node.process)
                for other in set(cluster.nodes) - {node}:
                    sent.append(f"message {len(sent):02}")
                    sdk.send_all(sdk.client(other.url, key, sdk.NO_RETRIES), url, sent[-1:])
                node.environment |= changes
                cluster.start()

        config.write_text(KEYS)
        roll(OLD, QUORUMQ_CLUSTER_SECRET=new, QUORUMQ_PREVIOUS_CLUSTER_SECRET=old)
        config.write_text("")
        promoted = {"QUORUMQ_ACCESS_KEY_ID": NEW[0], "QUORUMQ_SECRET_ACCESS_KEY": NEW[1]}
        roll(NEW, QUORUMQ_PREVIOUS_CLUSTER_SECRET="", **promoted)

        with pytest.raises(ClientError, match="InvalidClientTokenId"):
            sdk.client(n2.url, OLD).list_queues()
        quorumq("backup", "--endpoint", n2.url, tmp_path / "backup", **promoted)
        quorumq("restore", "--data", tmp_path / "copy", tmp_path / "backup", **n2.environment)
        assert sorted(sdk.drain(sdk.client(n2.url, NEW), url)) == sent

        n3.kill()
        shutil.rmtree(n3.data)
        n3.environment["QUORUMQ_CLUSTER_SECRET"] = old
        n3.start()
        wait_for_log(n3, "does not have this node's cluster secret")
        assert not n3.is_ready()


def test_a_node_that_was_stopped_as_soon_as_it_was_ready_needs_no_previous_secret(tmp_path):
    with Cluster(tmp_path, 1) as cluster:
        [node] = cluster.start().nodes
        sqs = sdk.client(node.url)
        url = sdk.new_queue(sqs)
        sdk.send_all(sqs, url, ["kept"])
        old = node.environment["QUORUMQ_CLUSTER_SECRET"]

        restart_in_turn(
            cluster, QUORUMQ_CLUSTER_SECRET="n" * 32, QUORUMQ_PREVIOUS_CLUSTER_SECRET=old
        )
        restart_in_turn(cluster, QUORUMQ_PREVIOUS_CLUSTER_SECRET="")
        assert sdk.drain(sqs, url) == ["kept"]


def test_only_an_administrator_changes_members_or_takes_backups(tmp_path):
    (config := tmp_path / "keys.toml").write_text(KEYS)
    with Cluster(tmp_path, 1, ["--config", str(config)], ADMINISTRATOR) as cluster:
        [node] = cluster.start().nodes
        for method, path, allowed in [
            ("GET", "backup", 200),
            ("POST", "transfer-leader?name=n1", 200),
            ("POST", "remove-member?name=n1", 409),
            ("POST", "add-member?name=n2&address=no..host:9325", 400),
        ]:
            keys = [None, (OLD[0], "wrong"), MONITOR, OLD, NEW]
            codes = [fetch(f"{node.url}/admin/{path}", key, method=method)[0] for key in keys]
            assert codes == [401, 401, 403, allowed, allowed]
        assert fetch(f"{node.url}/admin/remove-member?name=n1", OLD)[0] == 405
        assert [fetch(f"{node.url}/metrics", key)[0] for key in (None, MONITOR)] == [401, 200]

        monitor = {"AWS_ACCESS_KEY_ID": MONITOR[0], "AWS_SECRET_ACCESS_KEY": MONITOR[1]}
        file = tmp_path / "backup"
        assert "administrator's key" in refusal("backup", "--endpoint", node.url, file, **monitor)
        assert list(tmp_path.glob("backup*")) == []


def test_a_new_certificate_is_served_without_a_restart(tmp_path):
    log = tmp_path / "log"
    with reserved_ports() as port, log.open("w") as output:
        first, second = (Site(tmp_path / name, f"127.0.0.1:{port}") for name in ("a", "b"))
        health = f"{first.urls[0]}/healthz"
        process = subprocess.Popen([*first.command("n1"), "--founding-wait", "0"], stderr=output)
        try:
            first.wait_until_ready()
            assert "n1 leads" in quorumq("status", **first.variables)
            assert "CERTIFICATE_VERIFY_FAILED" in fetch(health, authority=second.authority)[1]

            shutil.copy(second.folder / "n1/tls.crt", first.folder / "n1")
            wait_for(lambda: "Keeping the old" in log.read_text(), "half a pair to be refused")
            assert fetch(health, authority=first.authority)[0] == 200

            shutil.copy(second.folder / "n1/tls.key", first.folder / "n1")
            wait_for(lambda: fetch(health, authority=second.authority)[0] == 200, "the new pair")
        finally:
            process.kill()
            process.wait()
