"""Keys that live in the cluster, on real processes."""

import asyncio
import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from quorumq.chaos.real.cluster import rigged_cluster
from quorumq.client import Refused, Unreachable
from quorumq.client.transport import Credentials, Transport
from quorumq.node.queues.commands import SetAccessKeys
from support import sdk
from support.keys import (
    ADMIN,
    ADMIN_ENVIRONMENT,
    as_json,
    create_key,
    key,
    key_action,
    keyed_cluster,
    outcome,
)
from support.operator import (
    calls_in_log,
    fetch,
    launch_with,
    quorumq,
    refusal,
    restart_in_turn,
    wait_for_log,
)


def command(node, *arguments, run=quorumq, by=ADMIN, **more):
    credentials = {"AWS_ACCESS_KEY_ID": by[0], "AWS_SECRET_ACCESS_KEY": by[1]}
    return run("key", *arguments, QUORUMQ_ENDPOINT=node.url, **credentials, **more)


def key_in(output):
    made = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    assert made.keys() == {"id", "secret"}
    return made["id"], made["secret"]


def use(node, credentials):
    return outcome(sdk.client(node.url, credentials, sdk.NO_RETRIES).list_queues)


def listed(node, key_id):
    return next(each for each in key_action(node, "ListKeys")["Keys"] if each["Id"] == key_id)


def test_a_new_key_works_on_every_node_at_once(keyed):
    for number in range(6):
        made = create_key(keyed.nodes[number % 3], f"prompt-{number}", monitor=["*"])
        answers = [as_json(node.port, "ListQueues").signed(made).begin() for node in keyed.nodes]
        assert [finish().status for finish in answers] == [200] * 3
    assert [fetch(f"{node.url}/status", made)[0] for node in keyed.nodes] == [200] * 3


def test_a_keys_life_through_the_commands(keyed):
    n1, n2, n3 = keyed.nodes
    admin = sdk.client(n1.url, ADMIN)
    orders, mail = (admin.create_queue(QueueName=name)["QueueUrl"] for name in ("orders", "mail"))

    def sends(credentials):
        send = sdk.client(n2.url, credentials, sdk.NO_RETRIES).send_message
        return [outcome(send, QueueUrl=url, MessageBody="x") for url in (orders, mail)]

    first = key_in(command(n1, "create", "shop", "--send", "ord*, other", "--json"))
    assert sends(first) == ["ok", "AccessDenied"]
    assert "exists already" in command(n1, "create", "shop", "--send", "*", run=refusal)
    assert "an administrator's key, not shop" in command(n1, "list", run=refusal, by=first)

    assert "Before, it had: send ord*,other" in command(n3, "set", "shop", "--send", "mail")
    assert sends(first) == ["AccessDenied", "ok"]

    second = key_in(command(n3, "rotate", "shop", "--overlap", "2h", "--json"))
    assert sends(first) == sends(second) == ["AccessDenied", "ok"]
    wait_for(lambda: listed(n1, "shop")["OldSecrets"][0]["LastUsed"], "the use to be noted")
    shown = command(n1, "list")
    words = " ".join(shown.split())
    assert re.search(r"shop cluster just now [\w. ]+ send mail old secret just now", words)
    assert "filed file (n1, n2, n3) never 0 0 0 B 0 B send *" in words
    assert first[1] not in shown + command(n1, "list", "--json")

    command(n1, "revoke", "shop", "--old-secrets", "--yes")
    assert (use(n2, first), use(n2, second)) == ("SignatureDoesNotMatch", "ok")
    assert "last used: just now" in command(n1, "revoke", "shop", run=refusal, typed="n\n")
    assert use(n2, second) == "ok"
    command(n1, "revoke", "shop", typed="y\n")
    assert [use(node, second) for node in keyed.nodes] == ["InvalidClientTokenId"] * 3


def test_an_overlap_ends_by_itself(keyed):
    node = keyed.nodes[0]
    old, new = create_key(node, "brief", send=["*"]), ("brief", "n" * 20)
    began = time.time()
    key_action(node, "RotateKey", KeyId="brief", Secret=new[1], OverlapSeconds=1)
    wait_for(lambda: use(node, old) == "SignatureDoesNotMatch", "the overlap to end")
    assert time.time() >= began + 1
    assert (use(node, new), listed(node, "brief")["OldSecrets"]) == ("ok", [])


@pytest.mark.parametrize("action", ["CreateKey", "SetKey", "RotateKey", "RevokeKey", "ListKeys"])
def test_only_an_administrator_may_touch_keys(keyed, action):
    everything = dict.fromkeys(("send", "consume", "manage", "monitor"), ("*",))
    mighty = create_key(keyed.nodes[0], f"mighty-{action}", **everything)
    request = {"KeyId": mighty[0], "Secret": "s" * 20, "Administrator": True, "OverlapSeconds": 0}
    with pytest.raises(Refused, match="AccessDenied"):
        key_action(keyed.nodes[1], action, by=mighty, **request)


def test_a_node_without_keys_makes_none(shared_cluster):
    assert "--no-auth" in command(
        shared_cluster.nodes[0], "create", "a", "--send", "b", run=refusal
    )


def test_keys_that_are_created_together_are_all_kept(keyed):
    names = [f"together-{number}" for number in range(12)]
    with ThreadPoolExecutor(12) as threads:
        made = list(threads.map(partial(create_key, send=["*"]), keyed.nodes * 4, names))
    assert [use(keyed.nodes[0], each) for each in made] == ["ok"] * 12


def test_using_a_key_does_not_write_to_the_log_for_each_call(keyed):
    node = keyed.leader()
    watcher = create_key(node, "watcher", monitor=["*"])
    assert listed(node, "watcher")["LastUsed"] is None
    assert fetch(f"{node.url}/status", watcher)[0] == 200
    wait_for(lambda: listed(keyed.followers()[0], "watcher")["LastUsed"], "the use to be noted")
    before = node.status()["log"]["last"]
    assert {fetch(f"{node.url}/status", watcher)[0] for _ in range(100)} == {200}
    assert node.status()["log"]["last"] - before < 10


def test_a_revocation_overrides_the_config_files(keyed):
    n1, n2, _ = keyed.nodes
    assert "last administrator" in command(n1, "revoke", "admin", "--yes", run=refusal)
    assert fetch(f"{n2.url}/metrics", key("doomed"))[0] == 200
    command(n1, "revoke", "doomed", "--yes")
    for node in keyed.nodes:
        assert use(node, key("doomed")) == "InvalidClientTokenId"
        assert fetch(f"{node.url}/metrics", key("doomed"))[0] == 401
        wait_for_log(node, "The key doomed in this node's settings has no effect")
    assert listed(n2, "doomed")["IsRevoked"]


def test_a_revocation_ends_that_keys_waiting_polls_and_no_others(keyed):
    n1, n2, n3 = keyed.nodes
    admin = sdk.client(n1.url, ADMIN)
    url = sdk.new_queue(admin)
    gone, kept = (create_key(n1, name, consume=["*"]) for name in ("gone", "kept"))
    poll = partial(as_json, action="ReceiveMessage", QueueUrl=url, WaitTimeSeconds=20)
    doomed = [poll(node.port).signed(gone).begin() for node in keyed.nodes]
    waiting = poll(n3.port).signed(kept).begin()
    for node in keyed.nodes:  # the polls were written first, so they are under way by now
        assert use(node, gone) == "ok"

    key_action(n2, "RevokeKey", KeyId="gone")
    assert [finish().status for finish in doomed] == [403] * 3
    sdk.send_all(admin, url, ["for the other"])
    assert json.loads(waiting().body)["Messages"][0]["Body"] == "for the other"


@pytest.mark.nodes
async def test_a_revocation_holds_through_a_partition_and_a_failover(tmp_path):
    def story():
        old_leader = next(node for node in rig.nodes if node.status()["role"] == "leader")
        one, other = rig.others(old_leader)
        admin = tuple(old_leader.basic.split(":"))
        url = sdk.new_queue(sqs := sdk.client(one.url, admin), VisibilityTimeout=600)
        sdk.send_all(sqs, url, ["held", "waiting"])
        worker = create_key(one, "worker", by=admin, send=["*"], consume=["*"])

        def receive(node, attempt):
            request = as_json(node.port, "ReceiveMessage", QueueUrl=url)
            request.headers |= {
                "amz-sdk-invocation-id": "1",
                "amz-sdk-request": f"attempt={attempt}",
            }
            return request.signed(worker).begin()

        assert b"held" in receive(one, attempt=1)().body

        # The leader is cut off, and so goes on believing in the key.
        for node in one, other:
            rig.proxy.block(old_leader, node)
            rig.proxy.block(node, old_leader)
        wait_for(lambda: one.status()["leader"] in (one.name, other.name), "a new leader")
        revoked = key_action(one, "RevokeKey", by=admin, KeyId="worker")
        assert revoked["Unconfirmed"] == [old_leader.name]
        newcomer = create_key(one, "newcomer", by=admin, send=["*"])
        assert use(old_leader, newcomer) == "ServiceUnavailable"  # which an SDK retries

        send = as_json(old_leader.port, "SendMessage", QueueUrl=url, MessageBody="too late")
        pending = [send.signed(worker).begin(), receive(old_leader, attempt=2)]
        assert old_leader.status()  # by now it has taken those
        loop.call_soon_threadsafe(rig.proxy.heal)
        assert {finish().status for finish in pending} <= {403, 503}
        wait_for(lambda: use(old_leader, newcomer) == "ok", "the old leader to catch up")
        assert [receive(node, attempt=3)().status for node in rig.nodes] == [403] * 3
        assert sdk.counts(sqs, url) == (1, 1, 0)

    loop = asyncio.get_running_loop()
    async with rigged_cluster(tmp_path, size=3, fronts=0, seed=0) as rig:
        await asyncio.to_thread(story)


@pytest.mark.nodes
def test_keys_outlive_a_rebuild_a_new_cluster_secret_and_a_restore_and_are_never_stored_in_clear(
    tmp_path,
):
    backup, new_secret = tmp_path / "backup", "n" * 32
    with keyed_cluster(tmp_path, {}, flags=["--checkpoint-bytes", "65536"]) as cluster:
        n1, n2, n3 = cluster.start().nodes
        first = key_in(command(n1, "create", "service", "--send", "*", "--json"))
        service = key_in(command(n1, "rotate", "service", "--json"))
        sdk.send_all(sqs := sdk.client(n1.url, ADMIN), sdk.new_queue(sqs), ["x" * 90_000] * 10)

        def works_once_it_answers():
            result = use(n3, service) if fetch(f"{n3.url}/healthz")[0] == 200 else ""
            assert result in ("", "ServiceUnavailable", "ok")
            return result == "ok"

        n3.kill()
        shutil.rmtree(n3.data)
        n3.start()
        wait_for(works_once_it_answers, "the rebuilt node to take the key")
        cluster.start()

        old_secret = n1.environment["QUORUMQ_CLUSTER_SECRET"]
        restart_in_turn(
            cluster, QUORUMQ_CLUSTER_SECRET=new_secret, QUORUMQ_PREVIOUS_CLUSTER_SECRET=old_secret
        )
        restart_in_turn(cluster, QUORUMQ_PREVIOUS_CLUSTER_SECRET="")
        assert [use(node, service) for node in cluster.nodes] == ["ok"] * 3
        quorumq("backup", "--endpoint", n2.url, backup, **ADMIN_ENVIRONMENT)
        command(n1, "revoke", "service", "--yes")

    environment = ADMIN_ENVIRONMENT | {"QUORUMQ_CLUSTER_SECRET": new_secret}
    with Cluster(tmp_path / "restored", 1, environment=environment) as restored:
        [node] = restored.nodes
        said = quorumq("restore", "--data", node.data, backup, **environment)
        assert "quorumq key resume" in said
        restored.start()
        command(node, "resume", "--yes")
        assert (use(node, service), use(node, first)) == ("ok", "ok")

    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"checkpoint.db", "backup", "n1.log"} <= {path.name for path in files}
    for path in files:
        content = path.read_bytes()
        for secret in first[1], service[1], ADMIN[1], old_secret, new_secret:
            assert secret.encode() not in content, path
        for secret in first[1], service[1]:
            assert bytes.fromhex(secret) not in content, path


@pytest.mark.nodes
def test_fifty_keys_made_at_once_each_cost_one_entry_or_little_more(tmp_path):
    async def create_all(urls):
        async def create(number):
            request = {"KeyId": f"k{number}", "Secret": key(number)[1], "Administrator": True}
            url = urls[number % len(urls)]
            async with Transport(url, Credentials(*ADMIN), attempt_s=30, patience_s=0) as transport:
                await transport.call("QuorumQ.CreateKey", request)

        await asyncio.gather(*map(create, range(50)))

    with keyed_cluster(tmp_path, {}) as cluster:
        leader = cluster.start().leader()
        asyncio.run(create_all([node.url for node in cluster.nodes]))
        assert len(key_action(leader, "ListKeys")["Keys"]) == 51
        leader.kill()
        changes = [call for call in calls_in_log(leader) if isinstance(call.command, SetAccessKeys)]
        assert len(changes) <= 3 * 50


ALWAYS_OUTDATED = """
import asyncio
from quorumq.node import seam
seam.HOLD_S = 1
from quorumq.node import cli
from quorumq.node.core.access.key_administration import KeyAdministration

async def change(self, ask):
    self._access.configure(self._access.file_keys, {})
    await asyncio.sleep(0.01)
    return seam.KeysOutdated()

KeyAdministration.change = change
cli.main()
"""


@pytest.mark.nodes
def test_a_request_whose_keys_keep_changing_gets_an_answer(tmp_path):
    with keyed_cluster(tmp_path, {}, size=1) as cluster:
        [node] = cluster.nodes
        launch_with(ALWAYS_OUTDATED, node)
        cluster.start()

        async def create():
            request = {"KeyId": "k", "Secret": key("k")[1], "Administrator": True}
            async with Transport(node.url, Credentials(*ADMIN), attempt_s=30, patience_s=0) as to:
                await to.call("QuorumQ.CreateKey", request)

        with pytest.raises(Unreachable, match="keys keep changing"):
            asyncio.run(create())


def test_a_keys_last_use_outlives_its_secret_but_not_the_key(keyed):
    node = keyed.nodes[0]
    assert use(node, create_key(node, "rotated", send=["*"])) == "ok"
    wait_for(lambda: listed(node, "rotated")["LastUsed"], "the use to be noted")
    used_at = listed(node, "rotated")["LastUsed"]
    command(node, "rotate", "rotated", "--overlap", "0")
    assert listed(node, "rotated")["LastUsed"] == used_at

    command(node, "revoke", "rotated", "--yes")
    wait_for(lambda: time.time() > used_at + 1, "the next second")
    command(node, "create", "rotated", "--send", "*")
    assert listed(node, "rotated")["LastUsed"] is None
