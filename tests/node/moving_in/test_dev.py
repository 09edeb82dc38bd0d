"""`quorumq dev`, and the page that puts it in an emulator's place."""

import contextlib
import json
import os
import signal
import socket
import subprocess

import boto3
import pytest

from quorumq.chaos.harness.processes import HOST, get, reserved_ports, wait_for
from support import sdk
from support.keys import Request, as_form, as_get, as_json
from support.manual import blocks_in, with_our_commands
from support.operator import QUORUMQ, fetch, quorumq, refusal

pytestmark = pytest.mark.nodes

PAGE = "from-an-emulator.md"
ANY_KEY = {"aws_access_key_id": "any", "aws_secret_access_key": "any"}
BROWSER = {"User-Agent": "Mozilla/5.0", "Accept-Language": "en"}


@contextlib.contextmanager
def dev(*flags, stop=signal.SIGTERM, **variables):
    with reserved_ports() as port:
        command = [*QUORUMQ, "dev", "--listen", f"localhost:{port}", *map(str, flags)]
        environment = os.environ | variables
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as server:
            try:
                assert "is ready at" in server.stdout.readline()
                yield port
            finally:
                server.send_signal(stop)
            assert "open" not in server.stdout.read()
        assert server.returncode == 0


@pytest.fixture(scope="module")
def port():
    with dev("--allow-host", "SQS.test:9324", "--create-queues") as port:
        yield port


def status(request, **headers):
    request.headers |= {name.replace("_", "-"): value for name, value in headers.items()}
    return request.send().status


@pytest.mark.parametrize(
    ("host", "for_programs", "for_the_console"),
    [
        ("localhost:9324", 200, 200),
        ("10.1.2.3:9324", 200, 200),
        ("[fd00::1]:9324", 200, 200),
        ("sqs.test", 200, 200),
        ("sqs:9324", 200, 403),
        ("my_queue", 200, 403),
        ("host.docker.internal:9324", 200, 403),
        ("sqs.us-east-1.localhost.localstack.cloud:4566", 200, 403),
        ("rebound.example:9324", 403, 403),
        ("10.1.2.3.example", 403, 403),
        ("sqs.:9324", 403, 403),
    ],
)
def test_names(port, host, for_programs, for_the_console):
    for form in as_json, as_form, as_get:
        assert status(form(port, "ListQueues"), Host=host) == for_programs
    assert status(Request(port, "GET", "/console", dict(BROWSER)), Host=host) == for_the_console
    own_page = as_json(port, "ListQueues", "/console/api")
    own_page.headers["X-Quorumq-Console"] = "1"
    assert status(own_page, Host=host, Origin=f"http://{host}", **BROWSER) == for_the_console


@pytest.mark.parametrize("host", ["0.0.0.0:9324", "10.1.2.3", "sqs:9324", "sqs.test"])
def test_no_page_can_use_it_even_if_it_hides_where_it_is_from(port, host):
    for origin in "http://evil.example", "null":
        assert status(as_form(port, "ListQueues"), Host=host, Origin=origin) == 403
    assert status(as_get(port, "ListQueues"), Host=host, **BROWSER) == 403


def test_it_dials_nobody(port):
    target = "/admin/add-member?name=x&address=127.0.0.1:1"
    assert status(Request(port, "POST", target, {})) == 404


def test_queues_are_created_on_first_use_but_not_by_asking_whether_they_are_gone(port):
    sqs = sdk.client(f"http://{HOST}:{port}")
    sqs.send_message(
        QueueUrl="http://sqs:9324/queue/sent.fifo", MessageBody="a", MessageGroupId="g"
    )
    assert sdk.drain(sqs, sqs.get_queue_url(QueueName="sent.fifo")["QueueUrl"]) == ["a"]
    assert sdk.receive(sqs, sqs.get_queue_url(QueueName="asked-for")["QueueUrl"]) == []
    with pytest.raises(sqs.exceptions.QueueDoesNotExist):
        sdk.counts(sqs, "gone")


def test_localhost_may_be_either_address(port):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("This machine has no IPv6.")
    assert [fetch(f"http://{host}:{port}/readyz")[0] for host in (HOST, "[::1]")] == [200, 200]


def test_its_data_goes_unless_it_is_kept_and_production_settings_do_not_reach_it(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    production = {"QUORUMQ_DATA": str(tmp_path / "real"), "QUORUMQ_ACCESS_KEY_ID": "admin"}
    with dev(stop=signal.SIGHUP, TMPDIR=str(temporary), **production) as port:
        assert status(as_json(port, "CreateQueue", QueueName="jobs")) == 200
        assert list(temporary.iterdir())
    assert [path.name for path in tmp_path.rglob("*")] == ["tmp"]

    for expected in 1, 2:
        with dev("--data", tmp_path / "kept", "--create-queues") as port:
            sdk.send_all(sqs := sdk.client(f"http://{HOST}:{port}"), "jobs", ["x"])
            assert sdk.counts(sqs, "jobs")[0] == expected


def test_it_refuses_a_real_clusters_data_and_serve_points_here(node):
    node.kill()
    before = sorted(node.data.rglob("*"))
    assert "is not from `quorumq dev`" in refusal("dev", "--data", node.data)
    assert sorted(node.data.rglob("*")) == before
    serve = ["serve", "--name", "a", "--data", "d", "--cluster", "a=127.0.0.1:1", "--no-auth"]
    secret = {"QUORUMQ_CLUSTER_SECRET": "s" * 32}
    assert "quorumq dev" in refusal(*serve, "--listen", "0.0.0.0:9324", **secret)


def test_it_creates_declared_topics(tmp_path):
    (config := tmp_path / "topics.toml").write_text("[topics.orders.subscriptions.billing]")
    with dev("--config", config) as port:
        sns = sdk.client(url := f"http://{HOST}:{port}", service="sns")
        sns.publish(TopicArn="arn:aws:sns:us-east-1:000000000000:orders", Message="order 17")
        [message] = sdk.receive(sdk.client(url), "billing")
    assert f"http://localhost:{port}/?Action=Unsubscribe" in message["Body"]


def test_the_pages_commands_run(moto, tmp_path):
    def shell(script):
        script = script.replace("http://localhost:4566", moto).replace(":9324", f":{port}")
        script = script.replace("quorumq dev", f"quorumq dev --listen localhost:{port}")
        return ["sh", "-ec", script]

    start, bring, in_ci = blocks_in(PAGE, "sh")
    sdk.client(moto).create_queue(QueueName="jobs", Attributes={"VisibilityTimeout": "77"})
    with reserved_ports() as port:
        variables = with_our_commands(QUORUMQ_ENDPOINT=f"http://localhost:{port}")
        options = {"cwd": tmp_path, "env": variables}
        with subprocess.Popen(shell(f"exec {start}"), **options) as server:
            try:
                wait_for(lambda: get(port, "/readyz")[0] == 200, "the server")
                subprocess.run(shell(bring), check=True, **options)
            finally:
                server.terminate()
        script = f"trap 'kill $!; wait' EXIT\n{in_ci}quorumq queue show jobs"
        assert b"77" in subprocess.check_output(shell(script), **options)


def test_it_satisfies_the_waits_for_localstack_and_elasticmq():
    with reserved_ports() as port:
        command = [*QUORUMQ, "dev", "--listen", f"localhost:{port}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert [server.stdout.readline() for _ in range(2)][-1] == "Ready.\n"
                for path in "/_localstack/health", "/health":
                    status, page = fetch(f"http://localhost:{port}{path}")
                    assert (status, '"sqs": "running"' in page) == (200, True)
            finally:
                server.terminate()


def arns_in(region, port):
    sqs, sns = (
        boto3.client(name, region, endpoint_url=f"http://{HOST}:{port}", **ANY_KEY)
        for name in ("sqs", "sns")
    )
    url, topic = sdk.new_queue(sqs), sdk.new_topic(sns)
    queue = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]["QueueArn"]
    subscription = sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue)["SubscriptionArn"]
    sns.publish(TopicArn=topic, Message="m")
    return [queue, topic, subscription, json.loads(sdk.drain(sqs, url)[0])["TopicArn"]]


def test_arns_have_the_callers_region_unless_one_is_set(port, tmp_path):
    def regions(arns):
        return {arn.split(":")[3] for arn in arns}

    assert regions(arns_in("eu-west-1", port)) == {"eu-west-1"}
    assert regions(arns_in("ap-south-1", port)) == {"ap-south-1"}
    assert "region" not in quorumq("export", "--endpoint", f"http://{HOST}:{port}")

    with dev("--region", "us-east-1", "--account-id", "123456789012") as other:
        assert regions(arns_in("eu-west-1", other)) == {"us-east-1"}
        exported = quorumq("export", "--endpoint", f"http://{HOST}:{other}")
    (config := tmp_path / "queues.toml").write_text(exported)
    with dev("--config", config) as other:
        assert all(":us-east-1:123456789012:" in arn for arn in arns_in("eu-west-1", other))
        sqs = sdk.client(f"http://{HOST}:{other}")
        with pytest.raises(sqs.exceptions.QueueDoesNotExist, match="another account, 000000000000"):
            sqs.send_message(QueueUrl=f"http://{HOST}/000000000000/jobs", MessageBody="m")


def test_elasticmqs_config_is_pointed_to_migrate(tmp_path):
    (config := tmp_path / "elasticmq.conf").write_text("queues {\n  jobs { }\n}\n")
    assert "quorumq migrate" in refusal("dev", "--config", config)
