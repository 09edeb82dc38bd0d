"""To its operator and its clients, a core with fronts is one node."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest

from quorumq.chaos.bench.usage import cpu_seconds
from quorumq.chaos.harness.processes import HOST, wait_for
from quorumq.node.config import settings
from quorumq.node.config.sources import Sources
from support import sdk
from support.keys import ADMIN, ADMIN_ENVIRONMENT, as_json
from support.operator import fetch, metrics_of, quorumq, wait_for_log
from support.protocols import read_response
from support.sites import Site
from support.system import is_running

pytestmark = pytest.mark.nodes

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
LISTED = 'quorumq_request_seconds_count{action="ListQueues"}'


def connect(held, node, status=200):
    connection = held.enter_context(socket.create_connection((HOST, node.port), timeout=60))
    connection.sendall(HEALTH)
    assert read_response(connection).status == status
    return connection


@pytest.mark.parametrize(("cores", "fronts"), [(1, 0), (2, 0), (3, 2), (8, 7), (64, 8)])
def test_the_default_follows_the_usable_cores(tmp_path, monkeypatch, cores, fronts):
    monkeypatch.setattr(settings, "usable_cores", lambda: cores)
    config = tmp_path / "quorumq.toml"
    config.write_text(
        f'name = "n1"\ndata = "data"\ncluster = "n1=127.0.0.1:1"\nno_auth = true\n'
        f'cluster_secret = "{"s" * 32}"\n'
    )
    assert settings.load_settings(Sources(config, {})).fronts == fronts
    assert settings.load_settings(Sources(config, {"fronts": 0})).fronts == 0


def test_connections_are_spread_and_their_limit_is_the_whole_nodes(start, held):
    node = start("import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))")
    first = connect(held, node)
    for _ in range(383):
        connect(held, node)
    assert as_json(node.port, "ListQueues").send().status == 503

    first.sendall(HEALTH.replace(b"healthz", b"status"))
    report = read_response(first).json
    assert report["pid"] == node.process.pid
    assert min(front["connections"] for front in report["fronts"]) > 384 // 3


def test_metrics_are_the_sums_over_all_processes_and_outlive_a_front(start, held):
    node = start()
    for _ in range(40):
        connect(held, node)  # so that the fronts take turns
        assert as_json(node.port, "ListQueues").send().status == 200
        assert as_json(node.port, "GetQueueUrl", QueueName="missing").send().status == 400
    fronts = node.front_pids()
    used_s = cpu_seconds([node.process.pid, *fronts])

    def check(restarts):
        metrics = metrics_of(node)
        assert metrics[LISTED] == 40
        assert sum(n for name, n in metrics.items() if "request_errors_total" in name) == 40
        assert (metrics["quorumq_fronts"], metrics["quorumq_front_restarts_total"]) == (2, restarts)
        assert metrics["process_cpu_seconds_total"] >= used_s - 0.05  # each is rounded to ticks
        assert 0 < metrics["quorumq_core_cpu_seconds_total"] < metrics["process_cpu_seconds_total"]

    check(restarts=0)
    for pid in fronts:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: len({*node.front_pids()} - {*fronts}) == 2, "new fronts")
    check(restarts=2)


def test_a_front_writes_to_the_nodes_log_in_its_format(start):
    node = start(
        "from quorumq.node.front.sqs import messages\nmessages.body_bytes = None",
        ["--log-format", "json"],
    )
    answer = as_json(node.port, "SendMessage", QueueUrl="any", MessageBody="x").send()
    events = [json.loads(line) for line in node.log_path.read_text().splitlines()]
    [error] = [event for event in events if event["level"] == "error"]
    assert (error["node"], answer.headers["x-amzn-RequestId"] in error["message"]) == ("n1", True)


def test_no_secret_is_in_a_fronts_arguments_environment_or_files(start):
    node = start(**ADMIN_ENVIRONMENT)
    sqs = sdk.client(node.url, ADMIN)
    sdk.send_all(sqs, url := sdk.new_queue(sqs), ["sealed"])
    assert sdk.drain(sqs, url) == ["sealed"]

    for pid in node.front_pids():
        process = Path(f"/proc/{pid}")
        given = (process / "cmdline").read_text() + (process / "environ").read_text()
        assert ADMIN[1] not in given
        assert node.environment["QUORUMQ_CLUSTER_SECRET"] not in given
        files = {str(each.resolve()) for each in (process / "fd").iterdir() if each.is_file()}
        assert {each for each in files if "memfd:" not in each} == {str(node.log_path)}


def test_a_new_front_serves_the_certificate_in_use_though_its_files_are_gone(start, tmp_path):
    site = Site(tmp_path / "site", HOST)
    chain, key = site.folder / "n1/tls.crt", site.folder / "n1/tls.key"
    node = start(flags=["--tls-cert", str(chain), "--tls-key", str(key)], wait=False)

    def fronts():
        code, body = fetch(f"https://{HOST}:{node.port}/status", authority=site.authority)
        pids = {front["pid"] for front in json.loads(body)["fronts"]} if code == 200 else ()
        return len(pids) == 2 and pids

    first = wait_for(fronts, "both fronts")
    key.unlink()
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: (now := fronts()) and now.isdisjoint(first), "new fronts")


def test_a_backup_is_streamed_through_a_front(start, tmp_path):
    node = start()
    sqs = sdk.client(node.url)
    url = sdk.new_queue(sqs)
    for number in range(12):
        sqs.send_message(QueueUrl=url, MessageBody=f"{number:04}" * 250_000)
    quorumq("backup", tmp_path / "backup", "--endpoint", node.url)  # it verifies what it got
    assert (tmp_path / "backup").stat().st_size > 12_000_000


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_all_its_processes_drains_the_node(start, number):
    node = start()
    fronts, url = node.front_pids(), sdk.new_queue(sdk.client(node.url))
    poll = as_json(node.port, "ReceiveMessage", QueueUrl=url, WaitTimeSeconds=20)
    polls = [poll.begin() for _ in range(6)]
    wait_for(lambda: sum(f["connections"] for f in node.status()["fronts"]) > 6, "the polls")

    node.signal_all(signal.SIGHUP)
    wait_for_log(node, "Got SIGHUP")
    node.signal_all(number)
    answers = [finish() for finish in polls]
    assert {(each.status, each.headers["Connection"]) for each in answers} == {(200, "close")}
    assert node.process.wait(60) == 0
    assert not any(map(is_running, fronts))
    assert "WARNING" not in node.log_path.read_text()
