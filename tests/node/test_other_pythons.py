"""Pythons and systems that lack what this one has."""

import resource
import subprocess
import sys

import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from quorumq.cluster import open_files
from support import sdk
from support.operator import ROOT, fetch, quorumq
from support.system import require_tools

pytestmark = pytest.mark.third_party


@pytest.fixture
def newest_conda_python(tmp_path):
    require_tools("micromamba")
    prefix, source = tmp_path / "conda", ("--override-channels", "-c", "conda-forge")
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *source, "python"]
    subprocess.run(create, check=True)
    python = prefix / "bin/python"
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python]
    subprocess.run([*install, "--editable", ROOT], check=True)
    return str(python)


def test_a_cluster_with_tls_and_fronts_runs_on_the_newest_python_of_conda_forge(
    newest_conda_python, tmp_path, monkeypatch
):
    quorumq("init", "127.0.0.1", "--out", config := tmp_path / "config")
    tls = ["--tls-cert", str(config / "n1/tls.crt"), "--tls-key", str(config / "n1/tls.key")]
    monkeypatch.setattr(sys, "executable", newest_conda_python)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(authority := config / "ca.crt"))
    with Cluster(tmp_path, flags=[*tls, "--fronts", "2"]) as cluster:
        urls = [node.url.replace("http", "https") for node in cluster.nodes]
        for node in cluster.nodes:
            node.start()

        def are_ready():
            for node in cluster.nodes:
                assert node.running, node.log_path.read_text()
            return all(fetch(f"{url}/readyz", authority=authority)[0] == 200 for url in urls)

        wait_for(are_ready, "the nodes")
        sqs, sns = sdk.client(urls[1]), sdk.client(urls[0], service="sns")
        sdk.subscribe(
            sns, topic := sdk.new_topic(sns), url := sdk.new_queue(sqs), RawMessageDelivery="true"
        )
        sns.publish(TopicArn=topic, Message="published")
        cluster.nodes[0].kill()
        sdk.send_all(sqs, url, ["sent"])
        assert sorted(sdk.drain(sdk.client(urls[2]), url)) == ["published", "sent"]
        assert not any("Traceback" in node.log_path.read_text() for node in cluster.nodes)


def test_the_limit_on_open_files_is_raised_only_as_far_as_the_kernel_allows(monkeypatch):
    limits = [256, resource.RLIM_INFINITY]

    def as_on_macos(_kind, wanted):
        if wanted[0] > 10_240:
            raise ValueError("current limit exceeds maximum limit")
        limits[:] = wanted

    monkeypatch.setattr(resource, "getrlimit", lambda _kind: tuple(limits))
    monkeypatch.setattr(resource, "setrlimit", as_on_macos)
    open_files.raise_limit()
    assert limits == [10_000, resource.RLIM_INFINITY]
