"""`quorumq up` and `quorumq status`."""

import json
import os
import pty
import re
import shlex
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from quorumq.chaos.harness.processes import get, reserved_ports, wait_for
from support import sdk
from support.system import is_frozen, is_running
from support.up import QUORUMQ, quorumq, up

pytestmark = pytest.mark.nodes


def test_up_prints_a_line_that_works_and_keeps_its_data_between_runs(tmp_path):
    with up(tmp_path) as first:
        [line] = re.findall("curl .*", first.wait_until_ready().output())
        assert b"/jobs</QueueUrl>" in subprocess.check_output(shlex.split(line))
        assert len({status["pid"] for status in first.statuses()}) == 3
        sdk.client(first.url).send_message(QueueUrl="jobs", MessageBody="kept")
        assert first.stop(signal.SIGINT) == 0
        assert "Traceback" not in first.output()
    assert stat.S_IMODE((tmp_path / "quorumq-data/cluster-secret").stat().st_mode) == 0o600

    with up(tmp_path) as second:
        assert sdk.drain(sdk.client(second.wait_until_ready().url), "jobs") == ["kept"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_up_leaves_no_process_behind_not_even_a_frozen_one(tmp_path, how):
    with up(tmp_path) as cluster:
        pids = [status["pid"] for status in cluster.wait_until_ready().statuses()]
        assert len(pids) == 3
        os.kill(pids[0], signal.SIGSTOP)
        wait_for(lambda: is_frozen(pids[0]), "the signal to take effect")
        cluster.stop(how)
        wait_for(lambda: not any(map(is_running, pids)), "the nodes to end")


def test_the_nodes_of_up_survive_a_hangup_of_their_own_but_not_its_terminal(tmp_path):
    def pids():
        answers = [get(port + number, "/status") for number in (1, 2, 3)]
        return all(code == 200 for code, _ in answers) and [
            json.loads(b)["pid"] for _, b in answers
        ]

    window, terminal = pty.openpty()
    with reserved_ports() as port, os.fdopen(window, "rb", buffering=0) as screen:
        command = ["setsid", "--ctty", QUORUMQ, "up", "--port", str(port)]
        process = subprocess.Popen(
            command, cwd=tmp_path, stdin=terminal, stdout=terminal, stderr=terminal
        )
        os.close(terminal)
        try:
            before = wait_for(pids, "the nodes")
            os.kill(before[0], signal.SIGHUP)
            line = next(line for line in screen if b"SIGHUP" in line or b"ended" in line)
            assert b"n1 INFO Got SIGHUP. Found nothing new to apply." in line
            assert pids() == before

            screen.close()
            process.wait(60)
            wait_for(lambda: not any(map(is_running, before)), "the nodes to end")
        finally:
            process.kill()
            process.wait()


def test_up_ends_with_the_message_of_a_node_that_refuses_to_start(tmp_path):
    with up(tmp_path) as cluster:
        cluster.wait_until_ready()
    (tmp_path / "quorumq-data/cluster-secret").write_text("another secret, and long enough too")
    with up(tmp_path) as cluster:
        assert cluster.process.wait(60) == 1
        assert cluster.output().count("Error") == 1
        assert "was written under another cluster secret" in cluster.output()
        assert all(get(cluster.port + number, "/healthz")[0] == 0 for number in range(4))


def test_up_refuses_the_data_of_a_cluster_of_another_size(tmp_path):
    with up(tmp_path, "--nodes", "1") as cluster:
        cluster.wait_until_ready()
    with up(tmp_path, "--nodes", "3") as cluster:
        assert cluster.process.wait(60) == 1
        assert "holds a cluster of 1, not 3" in cluster.output()


def test_up_refuses_data_whose_secret_is_gone(tmp_path):
    (tmp_path / "quorumq-data/n1").mkdir(parents=True)
    with up(tmp_path) as cluster:
        assert cluster.process.wait(60) == 1
        assert "cluster-secret is missing" in cluster.output()
    assert not (tmp_path / "quorumq-data/cluster-secret").exists()


def test_up_refuses_a_directory_of_other_files(tmp_path):
    with up(tmp_path, "--data", ".") as cluster:
        assert cluster.process.wait(60) == 1
        assert "is not empty" in cluster.output()
    assert [path.name for path in tmp_path.iterdir()] == ["up.log"]


@pytest.mark.parametrize("offset", [0, 2, 53])
def test_up_refuses_a_taken_port_before_it_creates_anything(tmp_path, offset):
    with reserved_ports() as port, socket.create_server(("127.0.0.1", port + offset)):
        result = quorumq("up", "--port", port, cwd=tmp_path)
    assert result.returncode == 1
    assert f"Cannot listen on 127.0.0.1:{port + offset}" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_status_shows_who_leads(shared_cluster):
    leader, follower = shared_cluster.leader(), shared_cluster.followers()[0]
    table = quorumq("status", "--endpoint", follower.url).stdout
    assert re.search(rf"^{leader.name} +127.0.0.1:{leader.peer_port} +leader ", table, re.M)
    assert table.count("follower") == 2

    report = json.loads(quorumq("status", "--endpoint", follower.url, "--json").stdout)
    assert (report["name"], report["pid"]) == (follower.name, follower.process.pid)
    assert (report["role"], report["leader"]) == ("follower", leader.name)
    assert report["term"] >= 1
    assert [member["name"] for member in report["members"]] == ["n1", "n2", "n3"]


def test_status_says_what_to_do_when_nothing_answers():
    with reserved_ports() as port:
        result = quorumq("status", "--endpoint", f"http://127.0.0.1:{port}")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "start one with `quorumq up`" in result.stderr


def test_the_readmes_example_runs(tmp_path):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    example = readme.split("```python\n")[1].split("```")[0]
    with up(tmp_path, "--nodes", "1") as cluster:
        example = example.replace("http://127.0.0.1:9324", cluster.wait_until_ready().url)
        assert subprocess.check_output([sys.executable, "-c", example], text=True) == "hello\n"
