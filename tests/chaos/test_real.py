"""`quorumq-chaos run` and `check`, on real processes."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from quorumq.chaos.harness.waiting import wait_for
from quorumq.chaos.judge import history
from quorumq.chaos.judge.violations import Kind
from quorumq.chaos.real.errands import ERRANDS
from quorumq.chaos.real.faults import FAULTS
from support import sdk

pytestmark = pytest.mark.campaign

CHAOS = str(Path(sys.executable).with_name("quorumq-chaos"))


def chaos(*arguments, **options):
    return subprocess.run([CHAOS, *map(str, arguments)], capture_output=True, text=True, **options)


def node_processes(out):
    commands = subprocess.check_output(["ps", "-Aww", "-o", "args="], text=True).splitlines()
    return [command for command in commands if f"--data {out}" in command]


@pytest.mark.timeout(500)
@pytest.mark.parametrize(("nodes", "fronts", "part"), [(3, 0, 0), (3, 1, 1), (5, 0, 2)])
def test_the_product_passes_every_fault(tmp_path, nodes, fronts, part):
    of_fronts = [name for name, kind in FAULTS.items() if kind.needs_fronts]
    kinds = [name for name in FAULTS if name not in of_fronts][part::3]
    if fronts:
        kinds += of_fronts
    options = ["--nodes", nodes, "--seed", part, "--faults", ",".join(kinds), "--out", tmp_path]
    result = chaos("run", "--seconds", 1, "--each-once", "--fronts", fronts, *options)
    assert result.returncode == 0, result.stdout + result.stderr

    events = history.read(tmp_path / "history.jsonl")
    injected = {each.kind for each in events if isinstance(each, history.Fault)}
    assert injected == set(kinds) - set(re.findall(r"Leaving out (\S+):", result.stdout))
    assert len(events[-1].digests) == nodes
    assert "PASS" in (tmp_path / "report.html").read_text()
    assert not list(tmp_path.glob("nodes-*"))
    assert node_processes(tmp_path) == []
    assert chaos("check", tmp_path / "history.jsonl").stdout in result.stdout


def test_power_loss_catches_a_missing_fsync_that_a_kill_does_not(tmp_path, planted):
    # The mark stays behind too, so that the loss looks like a torn tail and not like damage.
    environment = planted(
        "write = Log._write\n"
        "Log._write = lambda log: write(log) and type('Unsynced', (), {'sync': list})\n"
        "Log._note_synced = lambda log, index, end: setattr(log, 'durable', index)\n"
        "init = Log.__init__\n"
        "Log.__init__ = lambda log, folder, segment_bytes: init(log, folder, 1 << 30)\n"
    )
    options = ["run", "--nodes", 1, "--seconds", 8, "--seed", 3, "--out", tmp_path / "out"]
    assert chaos(*options, "--faults", "kill-all", env=environment).returncode == 0

    result = chaos(*options, "--faults", "power-loss", env=environment)
    assert result.returncode == 1
    assert "FAIL" in (tmp_path / "out/report.html").read_text()
    assert chaos("check", tmp_path / "out").returncode == 1


def test_everything_at_once_passes_without_a_fault(tmp_path):
    result = chaos("run", "--faults", "none", "--seconds", 80, "--out", tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr

    events = history.read(tmp_path / "history.jsonl")
    done = {
        run.name for run in events if isinstance(run, history.ErrandRun) and run.outcome == "ok"
    }
    assert len(done) == len(ERRANDS)
    assert any(isinstance(event, history.Usage) for event in events)
    passes = re.findall(r"scrubbed its data (\d+) times", result.stdout)
    assert [int(count) >= 3 for count in passes] == [True] * 3


SCRUB_THAT_IGNORES_ADDED_PAYLOADS = """
from quorumq.node.storage.writer import Transaction
def add_payloads(transaction, payloads, add=Transaction.add_payloads):
    before = transaction._scrub.sum
    add(transaction, payloads)
    transaction._scrub.sum = before
Transaction.add_payloads = add_payloads
"""
LEAK_AND_FAULTY_ACTIONS = """
from quorumq.node.core.queries import queue_queries
from quorumq.node.front.own import search
from quorumq.node.queues.handlers import receiving
leaked = []
def receive(state, queue, count, until_ms, lease=receiving._lease):
    leaked.append(b"x" * 30_000)
    return lease(state, queue, count, until_ms)
receiving._lease = receive
queue_queries.summarize_queues = lambda state, query: 1 / 0
search.Search.excerpt = lambda *_: ""
"""


def test_everything_at_once_finds_faults_of_our_own(tmp_path, planted):
    environment = planted(SCRUB_THAT_IGNORES_ADDED_PAYLOADS + LEAK_AND_FAULTY_ACTIONS)
    options = ["--nodes", 1, "--faults", "none", "--seconds", 90, "--out", tmp_path / "out"]
    result = chaos("run", *options, env=environment)
    assert result.returncode == 1, result.stdout + result.stderr
    for kind in Kind.FALSE_ALARM, Kind.GROWTH, Kind.INTERNAL_ERROR, Kind.WRONG_RESULT:
        assert kind in result.stdout


def test_a_gap_in_the_backlog_and_a_logged_difference_are_violations(tmp_path):
    options = ["--nodes", "1", "--seconds", "3", "--faults", "clock-back", "--backlog-mb", "1"]
    command = [CHAOS, "run", *options, "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        assert any("Filling a backlog" in line for line in run.stdout)
        [node] = node_processes(tmp_path)
        [pid] = subprocess.check_output(["pgrep", "-P", str(run.pid)], text=True).split()
        found = re.search("SECRET_ACCESS_KEY=(\\w+)", Path(f"/proc/{pid}/environ").read_text())
        sqs = sdk.client("http://" + re.search(r"--listen (\S+)", node)[1], ("chaos", found[1]))
        [url] = wait_for(
            lambda: sqs.list_queues(QueueNamePrefix="quorumq-chaos-backlog").get("QueueUrls"),
            "the backlog's queue",
        )
        [stolen] = sqs.receive_message(QueueUrl=url, WaitTimeSeconds=20)["Messages"]
        sqs.delete_message(QueueUrl=url, ReceiptHandle=stolen["ReceiptHandle"])
        with next(tmp_path.glob("nodes-*/n1.log")).open("a") as log:
            log.write("The state of n2 at entry 9 differs from this node's.\n")
        verdict = run.stdout.read()
    assert f"{stolen['Body'].split()[0]}: in the backlog" in verdict
    assert "n1: The state of n2" in verdict
    assert (run.returncode, "FAIL: 2 violations" in verdict) == (1, True)


def test_small_disks_are_left_out_where_nothing_can_be_mounted(tmp_path):
    without_unshare = os.environ | {"PATH": str(tmp_path)}
    result = chaos("run", "--faults", "small-disk", "--out", tmp_path, env=without_unshare)
    assert (result.returncode, "Leaving out small-disk" in result.stdout) == (2, True)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_node_behind(tmp_path, how):
    command = [CHAOS, "run", "--faults", "freeze", "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            wait_for(lambda: len(node_processes(tmp_path)) == 3, "the nodes")
        finally:
            run.send_signal(how)
    wait_for(lambda: not node_processes(tmp_path), "the nodes to end")
    assert how == signal.SIGKILL or not list(tmp_path.glob("nodes-*"))


def test_an_existing_cluster_is_judged_on_queues_of_the_runs_own(cluster, tmp_path):
    sqs = sdk.client(cluster.nodes[0].url)
    url = sdk.new_queue(sqs)
    sdk.send_all(sqs, url, ["the operator's"])
    endpoints = ",".join(node.url for node in cluster.nodes)
    command = [CHAOS, "run", "--endpoint", endpoints, "--seconds", "4", "--out", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        assert any("Cause faults now" in line for line in run.stdout)
        cluster.leader().kill()
        cluster.start()
        assert "PASS" in run.stdout.read()
    assert (run.returncode, sqs.list_queues()["QueueUrls"]) == (0, [url])
    assert sdk.counts(sqs, url) == (1, 0, 0)


def test_text_from_a_history_stays_text_in_the_report(tmp_path):
    hostile = "<script>alert(1)</script>\x1b[2J"
    item = history.Item(hostile)
    events = [history.Start(hostile), history.Fault(hostile, hostile, 0, 1), history.End(2)]
    events += [history.Leader(1, hostile, 1), history.Call("send", "fifo", 0, 1, "ok", [item])]
    history.write(tmp_path / "hostile.jsonl", events)
    result = chaos("check", tmp_path / "hostile.jsonl", "--out", tmp_path)
    assert (result.returncode, "\x1b" in result.stdout) == (1, False)
    assert "<script" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"type":"start","description":""}\n', "has no end"), ("\n{]\n", "Line 2 of")],
)
def test_a_history_that_cannot_be_judged_gets_no_verdict(tmp_path, content, message):
    (tmp_path / "history.jsonl").write_text(content)
    result = chaos("check", tmp_path / "history.jsonl")
    assert (result.returncode, message in result.stderr) == (2, True)


def test_an_unknown_fault_is_named():
    result = chaos("run", "--faults", "wipe, meteor")
    assert (result.returncode, "no fault 'meteor'" in result.stderr) == (2, True)
    result = chaos("run", "--faults", "front")
    assert (result.returncode, "needs --fronts 1 or more" in result.stderr) == (2, True)
