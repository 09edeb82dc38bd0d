"""Follows docs/tutorial.md, on ports of its own."""

import subprocess

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import sdk
from support.manual import blocks_in, with_our_commands
from support.up import up

pytestmark = pytest.mark.nodes


def test_no_job_is_lost_with_the_leader_and_a_failed_one_is_mended(tmp_path):
    start, status, create, work, kill, count, send, peek, redrive = blocks_in("tutorial.md", "sh")
    [tasks] = blocks_in("tutorial.md", "python")
    (tmp_path / "tasks.py").write_text(tasks)
    assert start == "quorumq up\n"

    def run(script):
        own_ports = " ".join(str(cluster.port + number) for number in (1, 2, 3))
        script = script.replace("9325 9326 9327", own_ports)
        return subprocess.check_output(["sh", "-ec", script], text=True, **shell)

    with up(tmp_path) as cluster:
        shell = {"cwd": tmp_path, "env": with_our_commands(QUORUMQ_ENDPOINT=cluster.url)}
        sqs = sdk.client(cluster.wait_until_ready().url)
        leader = cluster.leader()
        assert f"{leader['name']} leads" in run(status)
        run(create)
        with subprocess.Popen(["sh", "-c", f"exec {work}"], **shell) as pool:
            try:
                run(kill)
                wait_for(lambda: f"Node {leader['name']} ended" in cluster.output(), "the kill")
                assert cluster.leader()["term"] > leader["term"]
                wait_for(lambda: sdk.counts(sqs, "jobs") == (0, 0, 0), "the jobs", seconds=150)
                assert run(count).strip() == "500"

                run(send)
                wait_for(lambda: sdk.counts(sqs, "jobs-dead")[0], "the dead letter")
            finally:
                pool.terminate()
        assert "seven" in run(peek)
        run(redrive)
        assert sdk.drain(sqs, "jobs") == ["seven"]
