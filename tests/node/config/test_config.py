"""Config files: as `init` writes them, as people save them, and the queues that they declare."""

import json
import shlex
import tomllib

import pytest
from click.testing import CliRunner

from quorumq.chaos.harness.processes import Cluster, wait_for
from quorumq.client.settings import settle
from quorumq.node.cli import main
from quorumq.node.cli.serve import serve
from quorumq.node.cli.up import up
from quorumq.node.config.settings import load_settings
from quorumq.node.config.sources import Sources
from support import sdk
from support.operator import ROOT, restart_in_turn
from support.up import quorumq

CONFIG = f"""\
name = "n1"
data = "data"
cluster = "n1=10.0.0.1:9325,n2=10.0.0.2:9325,n3=10.0.0.3:9325"
cluster_secret = "{"s" * 32}"
access_key_id = "admin"
secret_access_key = "{"k" * 20}"
"""


def invoke(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def check(tmp_path, content):
    (path := tmp_path / "quorumq.toml").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return invoke("config", "check", path)


def with_cluster(value):
    return "\n".join(
        f"cluster = {value}" if line.startswith("cluster =") else line
        for line in CONFIG.splitlines()
    )


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "content",
    [
        CONFIG.replace("\n", "\r\n"),
        CONFIG.encode("utf-8-sig"),
        with_cluster('" n1 = a.example:9325 , n2=b.example:9325 ,n3=c:9325, "'),
        with_cluster('[" n1=[fd00::1]:9325 ",\n "n2=[fd00::2]:9325", "n3=[::1]:9325",]'),
    ],
    ids=["crlf", "byte-order mark", "spaces and names", "list and ipv6"],
)
def test_a_config_works_as_people_save_it(tmp_path, content):
    status, output = check(tmp_path, content)
    assert (status, "node n1 of 3" in output) == (0, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONFIG + 'lisen = "0.0.0.0:1"', "'lisen'. Did you mean 'listen'?"),
        (CONFIG + 'peer-listen = "0.0.0.0:1"', "Did you mean 'peer_listen'?"),
        (CONFIG + "listen = 9324", "listen: '9324' is not HOST:PORT"),
        (CONFIG + "founding_wait = nan", "founding_wait"),
        (CONFIG.replace('"data"', '""'), "data"),
        (CONFIG.replace('"data"', "[1]"), "data"),
        (CONFIG.replace('data = "data"', ""), "data: is missing."),
        (CONFIG.replace("s" * 32, "short"), "CLUSTER_SECRET has 5 characters"),
        (CONFIG.encode("utf-16"), "Save it as UTF-8"),
        (with_cluster('"n1=fd00::1:9325"'), "[::1]:9324"),
        (with_cluster('"n1=a..example:9325"'), "a..example"),
        (CONFIG + 'tls_cert = "absent.crt"\ntls_key = "absent.key"', "absent.crt"),
        (CONFIG + "[queues.jobs]\nVisibilityTimout = 5", "VisibilityTimout"),
        (CONFIG + '[queues.jobs]\ndead_letter_queue = "dead.fifo"', "both be FIFO"),
        (CONFIG + '[queues.a]\ndead_letter_queue="b"\n[queues.b]\ndead_letter_queue="a"', "circle"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_mistake_is_named(tmp_path, content, message):
    status, output = check(tmp_path, content)
    assert (status, message in output) == (1, True), output


def test_a_flag_beats_a_variable_which_beats_the_file_and_the_file_can_be_read_again(
    tmp_path, monkeypatch
):
    def region(**flags):
        return load_settings(Sources(path, flags)).front.account.region

    (path := tmp_path / "quorumq.toml").write_text(CONFIG)
    assert load_settings(Sources(path, {})).data == tmp_path / "data"
    assert region() == "us-east-1"
    path.write_text(CONFIG + 'region = "file"')
    assert region() == "file"
    monkeypatch.setenv("QUORUMQ_REGION", "variable")
    assert (region(), region(region="flag")) == ("variable", "flag")


def test_serve_names_the_flag_of_a_missing_or_wrong_setting(monkeypatch):
    # A real process, as `serve` would leave SIGHUP blocked in this one and in its children.
    missing = quorumq("serve")
    assert missing.returncode == 2
    assert missing.stderr.endswith("Error: Missing option '--name'.\n")
    monkeypatch.setenv("QUORUMQ_NAME", "no name")
    wrong = quorumq("serve")
    assert wrong.returncode == 2
    assert "Error: Invalid value for '--name': 'no name' is not" in wrong.stderr


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    names = {option.name for option in (*serve.params, *up.params) if not option.hidden}
    assert {name for name in names - {"config"} if f"`{name}`" not in page} == set()


def test_init_writes_private_files_and_keeps_them_when_the_cluster_grows(tmp_path):
    out, hosts = tmp_path / "out", ["a.example", "10.0.0.2", "fd00::3"]
    assert invoke("init", hosts[0], "--out", out)[0] == 0
    before = files_in(out)

    status, output = invoke("init", *hosts, "--out", out)
    assert status == 0
    assert "quorumq member add 'n3=[fd00::3]:9325'" in output
    assert output.index("config of n1, here and there, and reload") < output.index("member add")
    assert before.items() <= files_in(out).items()
    assert all(path.stat().st_mode & 0o077 == 0 for path in out.rglob("*"))
    configs = sorted(out.glob("*/quorumq.toml"))
    assert [invoke("config", "check", path)[0] for path in configs] == [0, 0, 0]
    [secret] = {tomllib.loads(path.read_text())["cluster_secret"] for path in configs}
    assert secret not in output

    before = files_in(out)
    assert "old order" in invoke("init", *reversed(hosts), "--out", out)[1]
    assert "--no-tls" in invoke("init", *hosts, "--out", out, "--no-tls")[1]
    assert files_in(out) == before

    invoke("init", *hosts, "--out", tmp_path / "plain", "--no-tls")
    assert "HTTP on" in invoke("config", "check", tmp_path / "plain/n2/quorumq.toml")[1]
    assert secret not in (tmp_path / "plain/n2/quorumq.toml").read_text()


@pytest.mark.parametrize("old_file", ["secrets.toml", "n1/quorumq.toml"])
def test_init_keeps_the_account_and_region_and_takes_on_an_old_clusters_secrets(tmp_path, old_file):
    def config(folder, name):
        found = tomllib.loads((folder / name / "quorumq.toml").read_text())
        return {key: found[key] for key in found.keys() - {"name", "cluster"}}

    old, new = tmp_path / "old", tmp_path / "new"
    assert invoke("init", "a", "--out", old, "--account-id", "1" * 12, "--region", "eu-1")[0] == 0
    assert invoke("init", "a", "b", "c", "--out", old)[0] == 0
    assert config(old, "n3") == config(old, "n1")
    assert (config(old, "n3")["account_id"], config(old, "n3")["region"]) == ("1" * 12, "eu-1")
    assert "AWS_DEFAULT_REGION=eu-1" in (old / "client.env").read_text()
    assert "another region" in invoke("init", "a", "--out", old, "--region", "us-1")[1]

    assert (
        "quorumq restore" in invoke("init", "x", "--out", new, "--secrets-from", old / old_file)[1]
    )
    assert config(new, "n1") == config(old, "n1")
    assert (new / "ca.crt").read_text() == (old / "ca.crt").read_text()
    (old / "ca.key").unlink()
    _, said = invoke("init", "x", "--out", tmp_path / "lost", "--secrets-from", old / old_file)
    assert "No client can connect until it trusts" in said
    invoke("init", "x", "--out", tmp_path / "other")
    _, said = invoke("init", "x", "--out", tmp_path / "other", "--secrets-from", old / old_file)
    assert "another cluster_secret" in said


@pytest.mark.parametrize("hosts", ["a b", "a a b", "https://a", "a:1 a:2 b", "../x=a", "a:65535"])
def test_init_writes_nothing_for_hosts_that_make_no_cluster(tmp_path, hosts):
    assert invoke("init", *hosts.split(), "--out", tmp_path / "out")[0] == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.nodes
def test_declared_queues_are_created_if_missing_and_never_changed_or_deleted(tmp_path):
    (config := tmp_path / "queues.toml").write_text("""
        log_format = "json"
        [queues.jobs]
        VisibilityTimeout = 120
        dead_letter_queue = "jobs-dead"
        max_receive_count = 3
        tags = { team = "billing" }
        [queues.orders.fifo]
        ContentBasedDeduplication = true
    """)
    with Cluster(tmp_path, 1, ["--config", str(config)]) as cluster:
        [node] = cluster.start().nodes
        sqs = sdk.client(node.url)

        def names():
            return {url.rpartition("/")[2] for url in sqs.list_queues().get("QueueUrls", ())}

        # They exist by the time that the node is ready, so an application can start at once.
        assert names() == {"jobs", "jobs-dead", "orders.fifo"}
        config.write_text('log_format = "json"\n[queues.jobs]\nDelaySeconds = 9\n[queues.more]')
        restart_in_turn(cluster)
        assert names() == {"jobs", "jobs-dead", "orders.fifo", "more"}

        url = sqs.get_queue_url(QueueName="jobs")["QueueUrl"]
        attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        assert (attributes["VisibilityTimeout"], attributes["DelaySeconds"]) == ("120", "0")
        assert json.loads(attributes["RedrivePolicy"])["maxReceiveCount"] == 3
        assert sqs.list_queue_tags(QueueUrl=url)["Tags"] == {"team": "billing"}

        wait_for(lambda: node.log_path.read_text().count("Ready at") == 2, "the last line")
        logged = node.log_path.read_text()
        sdk.send_all(sqs, url, ["quietly"] * 50)
        assert node.log_path.read_text() == logged
        assert {json.loads(line)["node"] for line in logged.splitlines()} == {"n1"}


def test_client_env_names_its_balancer_as_an_alias(tmp_path, monkeypatch):
    assert invoke("init", "a", "b", "c", "--balancer", "lb", "--out", tmp_path)[0] == 0
    for line in (tmp_path / "client.env").read_text().splitlines():
        monkeypatch.setenv(*shlex.split(line)[1].split("=", 1))
    assert [url.host for url in settle().endpoints] == ["a", "b", "c"]
