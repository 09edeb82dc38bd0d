"""Hosts set up from `quorumq init` and the files in deploy/, on networks of their own."""

import json
import re
from urllib.parse import urlencode

import boto3
import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk
from support.load import Load
from support.operator import DEPLOY, fetch, launch_with, quorumq, stop
from support.sites import Site
from support.system import require_tools

pytestmark = pytest.mark.third_party

NAMES = ["n1", "n2", "n3"]
ONLY_WHEN_ROOM_IS_SHORT = {"quorumq_queue_sends_refused", "quorumq_topic_sends_refused"}


def start_prometheus(host, site):
    for name in "prometheus.yml", "alerts.yml":
        text = (DEPLOY / "prometheus" / name).read_text().replace("interval: 15s", "interval: 1s")
        (site.folder / name).write_text(re.sub(r"n(\d)\.example\.com", r"10.77.0.\1", text))
    command = ["prometheus", f"--config.file={site.folder}/prometheus.yml"]
    command += [f"--storage.tsdb.path={site.folder}/tsdb", "--web.listen-address=127.0.0.1:9090"]
    host.start(command, site.folder / "prometheus.log")


def query(expression):
    code, body = fetch(f"http://127.0.0.1:9090/api/v1/query?{urlencode({'query': expression})}")
    return json.loads(body)["data"]["result"] if code == 200 else []


def test_an_application_sees_no_error_while_a_host_dies_and_the_rest_restart(
    network, tmp_path, monkeypatch
):
    require_tools("haproxy", "prometheus")
    addresses = {name: f"10.77.0.{name[1]}" for name in NAMES}
    hosts = {name: network.host(name).plug("lan", at) for name, at in addresses.items()}
    office = network.host("office").plug("lan", "10.77.0.9")
    site = Site(tmp_path / "site", *addresses.values(), "--balancer", "10.77.0.9")

    def start(name):
        return hosts[name].start(site.command(name), tmp_path / f"{name}.log")

    processes = {name: start(name) for name in NAMES}
    nodes = {f"NODE_{name[1]}": f"{at}:9324" for name, at in addresses.items()}
    haproxy = ["haproxy", "-db", "-f", DEPLOY / "haproxy.cfg"]
    office.start(haproxy, tmp_path / "haproxy.log", NODE_CA=site.authority, **nodes)
    start_prometheus(office, site)

    with office.entered():
        site.wait_until_ready([*site.urls, site.variables["AWS_ENDPOINT_URL_SQS"]])
        sqs = site.client(monkeypatch)
        with Load(sqs) as load:
            # Without power, a host does not even close its connections.
            dead = site.leader(site.urls[0])
            hosts[dead].cut("lan")
            processes[dead].kill()
            load.carries_on()
            hosts[dead].reconnect("lan")
            processes[dead] = start(dead)
            site.wait_until_ready()

            for name in sorted(set(NAMES) - {dead}):
                stop(processes[name])
                load.carries_on()
                processes[name] = start(name)
                site.wait_until_ready()
        boto3.session.Session().client("sns", endpoint_url=site.urls[0]).create_topic(Name="t")
        assert "leader" in quorumq("member", "list", **site.variables)
        quorumq("queue", "create", "limited", "MaximumMessages=5", **site.variables)
        quorumq("queue", "pause", "limited", **site.variables)

        sent = f"quorumq_queue_sent_total == {len(load.sent)}"
        wait_for(lambda: len(query(sent)) == 3, "Prometheus to have each node's count")
        assert "QuorumqNoLeader" in fetch("http://127.0.0.1:9090/api/v1/rules")[1]
        wait_for(lambda: len(query("quorumq:up")) == 3, "the rules to know the nodes")

        def has_data(panel):
            with pytest.raises(sqs.exceptions.QueueDoesNotExist):  # for the panel of errors
                sqs.get_queue_url(QueueName="absent")
            expression = panel["targets"][0]["expr"].replace("$job", "quorumq")
            return query(expression.replace("$__rate_interval", "5m"))

        for panel in json.loads((DEPLOY / "grafana-dashboard.json").read_text())["panels"]:
            wait_for(lambda panel=panel: has_data(panel), f"data in {panel['title']!r}")
        alerted_on = set(re.findall(r"quorumq_\w+", (site.folder / "alerts.yml").read_text()))
        for metric in alerted_on - ONLY_WHEN_ROOM_IS_SHORT:
            assert query(f"last_over_time({metric}[5m])"), metric


def test_a_peer_is_found_again_when_its_name_gets_another_address(network, tmp_path):
    hosts = {name: network.host(name).plug("lan", f"10.77.0.{name[1]}") for name in NAMES}
    for name in NAMES:
        network.name(f"{name}.test", f"10.77.0.{name[1]}")
    site = Site(tmp_path / "site", *(f"{name}.test" for name in NAMES), "--no-tls")
    urls = [f"http://10.77.0.{number}:9324" for number in (1, 2, 3)]
    command = {name: [*site.command(name), "--founding-wait", 0] for name in NAMES}
    for name in NAMES:
        hosts[name].start(command[name], tmp_path / f"{name}.log")

    with network.host("office").plug("lan", "10.77.0.9").entered():
        site.wait_until_ready(urls)
        url = sdk.new_queue(sdk.client(urls[0], site.key))

        # All move at once, so nobody can be reached at an address that it remembers.
        for name in NAMES:
            hosts[name].readdress("lan", f"10.77.0.1{name[1]}")
            network.name(f"{name}.test", f"10.77.0.1{name[1]}")
        sdk.send_all(sdk.client("http://10.77.0.11:9324", site.key), url, ["found"])
        assert sdk.drain(sdk.client("http://10.77.0.13:9324", site.key), url) == ["found"]


def test_a_cluster_runs_on_ipv6_and_replaces_a_host(network, tmp_path, monkeypatch):
    addresses = ["fd77::1", "fd77::2", "fd77::3"]

    def start(name, address):
        host = network.host(f"h{address[-1]}").plug("lan", address)
        return host.start([*site.command(name), "--founding-wait", 0], tmp_path / f"{name}.log")

    site = Site(tmp_path / "site", *addresses)
    processes = list(map(start, NAMES, addresses))
    with network.host("office").plug("lan", "fd77::9").entered():
        site.wait_until_ready()
        sqs = site.client(monkeypatch)
        url = sdk.new_queue(sqs)
        sdk.send_all(sqs, url, ["kept"])

        processes[2].kill()
        quorumq("member", "remove", "n3", **site.variables | {"QUORUMQ_ENDPOINT": site.urls[0]})
        (site.folder / "client.env").unlink()
        site = Site(site.folder, *addresses[:2], "n4=fd77::4")
        start("n4", "fd77::4")
        quorumq("member", "add", "n4=[fd77::4]:9325", **site.variables)

        processes[1].kill()
        assert sdk.drain(sqs, url) == ["kept"]


def test_expired_messages_are_counted_in_the_metrics(tmp_path):
    forgetful_node = (
        "from quorumq.node import cli\n"
        "from quorumq.node.front.sqs import queue_attributes\n"
        "queue_attributes.RANGES['MessageRetentionPeriod'] = (1, 60)\n"
        "cli.main()\n"
    )
    with Cluster(tmp_path, 1) as cluster:
        [node] = cluster.nodes
        launch_with(forgetful_node, node)
        sqs = sdk.client(cluster.start().leader().url)
        sqs.create_queue(QueueName="brief", Attributes={"MessageRetentionPeriod": "1"})
        sdk.send_all(sqs, "brief", ["one", "two"])
        line = 'quorumq_queue_expired_total{queue="brief"} 2\n'
        wait_for(lambda: line in fetch(f"{node.url}/metrics")[1], "the count")
