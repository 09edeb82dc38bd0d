"""The files in deploy/ pass their own tools, and the commands in them form a cluster."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from quorumq.chaos.harness.processes import wait_for
from support import sdk
from support.manual import blocks_in, with_our_commands
from support.operator import DEPLOY, fetch
from support.sites import Site
from support.system import require_tools

pytestmark = pytest.mark.third_party

KEY = ("admin", "k" * 20)
SECRETS = {"QUORUMQ_CLUSTER_SECRET": "s" * 32, "QUORUMQ_SECRET_ACCESS_KEY": KEY[1]}
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
INSTALLED = str(Path(sys.executable).parent)


def validate(*command):
    require_tools(command[0])
    ended = subprocess.run(command, capture_output=True, text=True, cwd=DEPLOY)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


def start_container(host, folder, environment, arguments=None):
    """What the image would run, with a folder for its volume."""
    entrypoint, default = map(yaml.safe_load, re.findall(r"(?:ENTRYPOINT|CMD) (.*)", DOCKERFILE))
    image = dict(re.findall(r"(QUORUMQ_\w+)=(\S+)", DOCKERFILE))
    here = {"QUORUMQ_DATA": folder / host.name, "PATH": f"{INSTALLED}:{os.environ['PATH']}"}
    command = [*entrypoint, *(arguments or default)]
    host.start(command, folder / f"{host.name}.log", **image | environment | here)


def assert_serves(url):
    wait_for(lambda: fetch(f"{url}/readyz")[0] == 200, f"{url} to be ready")
    sqs = sdk.client(url, KEY)
    queue = sdk.new_queue(sqs)
    sdk.send_all(sqs, queue, ["hello"])
    assert sdk.drain(sqs, queue) == ["hello"]


def test_the_alert_rules_pass_their_tests():
    assert "SUCCESS" in validate("promtool", "test", "rules", "prometheus/alerts_test.yml")
    rules, tests = (DEPLOY / f"prometheus/{name}.yml" for name in ("alerts", "alerts_test"))
    names = re.compile(r"Quorumq\w+")
    assert names.findall(rules.read_text()) == names.findall(tests.read_text())


def test_systemd_accepts_the_unit_and_its_command_runs(network, tmp_path):
    text = (DEPLOY / "quorumq.service").read_text().replace("/opt/quorumq/bin", INSTALLED)
    text = text.replace("/etc/quorumq", str(tmp_path / "site/n1"))
    (unit := tmp_path / "quorumq.service").write_text(text)
    assert "quorumq.service" not in validate("systemd-analyze", "verify", unit)
    validate("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)

    site, host = Site(tmp_path / "site", "127.0.0.1"), network.host("host")
    [command] = re.findall(r"ExecStart=(.*)", text)
    node = host.start(shlex.split(command), tmp_path / "log", QUORUMQ_DATA=tmp_path / "data")
    with host.entered():
        site.wait_until_ready()
    for command in re.findall(r"ExecReload=(.*)", text):
        subprocess.run(shlex.split(command.replace("$MAINPID", str(node.pid))), check=True)
    wait_for(
        lambda: "Got SIGHUP. Found nothing new" in (tmp_path / "log").read_text(), "the reload"
    )


def test_the_compose_services_form_a_cluster_behind_the_balancer(network, tmp_path):
    require_tools("haproxy")
    text = (DEPLOY / "compose.yaml").read_text()
    assert all(f"{name}: ${{{name}:?" in text for name in SECRETS)
    text = re.sub(r"\$\{(\w+):.*\}", lambda found: SECRETS.get(found[1], '""'), text)
    services = yaml.safe_load(text)["services"]
    hosts = {}
    for number, name in enumerate(services, 1):
        hosts[name] = network.host(name).plug("lan", f"10.77.0.{number}")
        network.name(name, f"10.77.0.{number}")

    haproxy = ["haproxy", "-db", "-f", DEPLOY / "haproxy.cfg"]
    hosts["balancer"].start(haproxy, tmp_path / "log", **services.pop("balancer")["environment"])
    for name, service in services.items():
        start_container(hosts[name], tmp_path, service["environment"])
    with hosts["balancer"].entered():
        for name in services:
            wait_for(
                lambda name=name: fetch(f"http://10.77.0.{name[1]}:9324/readyz")[0] == 200, name
            )
        assert_serves("http://127.0.0.1:9324")


def test_the_development_service_serves_another_container_under_its_name(network, tmp_path):
    [text] = blocks_in("from-an-emulator.md", "yaml")
    services, config = yaml.safe_load(text)["services"], tmp_path / "queues.toml"
    config.write_text("[queues.jobs]")
    network.name("sqs", "10.77.0.1")
    sqs, app = (
        network.host(name).plug("lan", f"10.77.0.{n}") for n, name in enumerate(services, 1)
    )
    arguments = [word.replace("/queues.toml", str(config)) for word in services["sqs"]["command"]]
    start_container(sqs, tmp_path, {}, arguments)

    check = [f"{INSTALLED}/quorumq", *services["sqs"]["healthcheck"]["test"][2:]]
    with sqs.entered():
        wait_for(lambda: subprocess.run(check, capture_output=True).returncode == 0, "its health")
    variables = services["app"]["environment"]
    assert (
        app.start(
            ["quorumq", "send", "jobs", "x"],
            tmp_path / "log",
            PATH=f"{INSTALLED}:{os.environ['PATH']}",
            **variables,
        ).wait(60)
        == 0
    )
    assert "Warning: It is open." in (tmp_path / "sqs.log").read_text()


def test_the_pods_of_the_stateful_set_form_a_cluster_and_pass_their_probes(network, tmp_path):
    *_, stateful_set = yaml.safe_load_all((DEPLOY / "kubernetes/quorumq.yaml").read_text())
    spec = stateful_set["spec"]
    [container] = spec["template"]["spec"]["containers"]
    pods = {f"quorumq-{number}": f"10.77.0.{number + 1}" for number in range(spec["replicas"])}
    for pod, address in pods.items():
        network.name(f"{pod}.{spec['serviceName']}", address)
    init, create_secret, _ = blocks_in("../deploy/README.md", "sh")[-1].splitlines()
    subprocess.run(shlex.split(init), cwd=tmp_path, env=with_our_commands(), check=True)
    secret_name, _, folder = create_secret.split()[-3:]
    volume = spec["template"]["spec"]["volumes"][0]
    [mount] = [each for each in container["volumeMounts"] if each["name"] == volume["name"]]
    assert volume["secret"]["secretName"] == secret_name
    arguments = [
        each.replace(mount["mountPath"], str(tmp_path / folder)) for each in container["args"]
    ]
    for pod, address in pods.items():
        environment = {each["name"]: each.get("value", pod) for each in container["env"]}
        host = network.host(pod).plug("lan", address)
        start_container(host, tmp_path, environment, arguments)

    network.name("quorumq", "10.77.0.1")
    url, authority = "https://quorumq:9324", tmp_path / "quorumq-config/ca.crt"
    application = network.host("application").plug("lan", "10.77.0.9")
    script = f"""
        . quorumq-config/client.env
        until curl -sf --cacert {authority} {url}/readyz; do sleep 0.2; done
        quorumq queue create jobs --endpoint {url}
        ! curl -sf {url.replace("https:", "http:")}/healthz || exit 1
    """
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        asked = container[probe]["httpGet"]
        script += f"curl -sfk {asked['scheme'].lower()}://10.77.0.1:9324{asked['path']}\n"
    command, log = ["sh", "-ec", f"cd {tmp_path}\n{script}"], tmp_path / "application.log"
    status = application.start(command, log, PATH=with_our_commands()["PATH"]).wait(60)
    assert status == 0, log.read_text()
