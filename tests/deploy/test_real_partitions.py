"""The chaos tool drives and judges a cluster whose packets the kernel really drops."""

import sys

import pytest

from quorumq.chaos.harness.processes import wait_for
from support.operator import QUORUMQ, fetch

pytestmark = pytest.mark.campaign

KEY = ("admin", "k" * 20)
NUMBERS = {"n1": 1, "n2": 2, "n3": 3}
URLS = {name: f"http://10.77.0.{number}:9324" for name, number in NUMBERS.items()}
SETTINGS = {
    "QUORUMQ_CLUSTER": ",".join(f"{name}=10.77.1.{n}:9325" for name, n in NUMBERS.items()),
    "QUORUMQ_CLUSTER_SECRET": "s" * 32,
    "QUORUMQ_ACCESS_KEY_ID": KEY[0],
    "QUORUMQ_SECRET_ACCESS_KEY": KEY[1],
    "QUORUMQ_LISTEN": "0.0.0.0:9324",
    "QUORUMQ_FOUNDING_WAIT": "0",
}


def metric(name, series):
    lines = fetch(f"{URLS[name]}/metrics", KEY)[1].splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(series))


def leader_among(names):
    leads = 'quorumq_role{role="leader"}'
    return wait_for(lambda: next((name for name in names if metric(name, leads)), None), "a leader")


def wait_until_all_ready():
    wait_for(lambda: all(metric(name, "quorumq_ready") for name in URLS), "every node")


def wait_for_sends(name, chaos):
    before = metric(name, "quorumq_queue_sent_total")
    wait_for(
        lambda: metric(name, "quorumq_queue_sent_total") > before or chaos.poll() is not None,
        f"{name} to store messages",
    )


def test_silent_partitions_break_no_guarantee(network, tmp_path):
    hosts = {}
    for name, number in NUMBERS.items():
        host = hosts[name] = network.host(name)
        host.plug("clients", f"10.77.0.{number}").plug("peers", f"10.77.1.{number}")
        command = [*QUORUMQ, "serve", "--name", name, "--data", tmp_path / name]
        host.start(command, tmp_path / f"{name}.log", **SETTINGS)
    office = network.host("office").plug("clients", "10.77.0.9")

    with office.entered():
        wait_until_all_ready()
        command = [sys.executable, "-P", "-m", "quorumq.chaos", "run", "--seconds", 15]
        command += ["--endpoint", ",".join(URLS.values()), "--out", tmp_path / "run"]
        log = tmp_path / "chaos.log"
        chaos = office.start(command, log, AWS_ACCESS_KEY_ID=KEY[0], AWS_SECRET_ACCESS_KEY=KEY[1])
        wait_for_sends("n1", chaos)

        # Clients still reach the leader, which no longer reaches its peers.
        for _ in range(2):
            alone = leader_among(URLS)
            hosts[alone].cut("peers")
            successor = leader_among(URLS.keys() - {alone})
            wait_for(lambda alone=alone: not metric(alone, "quorumq_ready"), "it to notice")
            wait_for_sends(successor, chaos)
            hosts[alone].reconnect("peers")
            wait_until_all_ready()

        assert chaos.wait(150) == 0, log.read_text()
