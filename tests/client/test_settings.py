"""Where a client or command calls, and as whom."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials as BotoCredentials

from quorumq.chaos.harness.processes import HOST
from quorumq.client import Client, Credentials, Misconfigured, Refused
from quorumq.client.settings import settle
from support import keys
from support.up import quorumq


@pytest.fixture
async def serve():
    """Starts mocks that note their requests."""

    async def serve():
        async def answer(request):
            calls.append((request, await request.read()))
            return web.json_response({"leader": "n1", "term": 1, "ready": True})

        calls, application = [], web.Application()
        application.router.add_route("*", "/{path:.*}", answer)
        server = await servers.enter_async_context(TestServer(application, host=HOST))
        return SimpleNamespace(url=f"http://{HOST}:{server.port}", calls=calls)

    async with AsyncExitStack() as servers:
        yield serve


@pytest.fixture
def aws(tmp_path, monkeypatch):
    """Writes the AWS files, and sets variables."""

    def write(config="", credentials="", **variables):
        files = {"AWS_CONFIG_FILE": config, "AWS_SHARED_CREDENTIALS_FILE": credentials}
        for name, text in files.items():
            (tmp_path / name).write_text(text)
            monkeypatch.setenv(name, str(tmp_path / name))
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return write


def section(name, key_id):
    return f"[{name}]\naws_access_key_id={key_id}\naws_secret_access_key={keys.key(key_id)[1]}\n"


def assert_signed(request, body, credentials, region):
    given = request.headers["authorization"]
    names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    assert "x-amz-security-token" in names
    url = f"http://{request.host}{request.raw_path}"
    again = AWSRequest(request.method, url, {name: request.headers[name] for name in names}, body)
    again.context["timestamp"] = request.headers["x-amz-date"]
    signer = SigV4Auth(BotoCredentials(*credentials), "sqs", region)
    text = signer.string_to_sign(again, signer.canonical_request(again))
    assert given.endswith(signer.signature(text, again))


async def test_every_command_goes_under_the_prefix_signed_as_the_profile_says(serve, aws, tmp_path):
    mock = await serve()
    aws(
        f"[profile dev]\nregion=eu-west-1\nendpoint_url={mock.url}/our%20queues\n",
        section("dev", "dev") + "aws_session_token=to/ken=\n",
        AWS_ACCESS_KEY_ID="outranked",
        AWS_SECRET_ACCESS_KEY="outranked",
    )
    for command in ["status", "--json"], ["leader", "transfer", "n1"], ["backup", tmp_path / "b"]:
        await asyncio.to_thread(quorumq, *command, "--profile", "dev")
    async with Client(profile="dev") as client:
        await client.list_queues()

    paths = ["status", "admin/transfer-leader?name=n1", "admin/backup", ""]
    assert [request.raw_path for request, _ in mock.calls] == [f"/our%20queues/{p}" for p in paths]
    for call in mock.calls:
        assert_signed(*call, (*keys.key("dev"), "to/ken="), "eu-west-1")


def test_credentials_are_taken_in_the_order_of_aws(aws, monkeypatch):
    def key_id(**given):
        return settle(**given).login.credentials.key_id

    aws(section("profile flag", "flag"), section("default", "default") + section("named", "named"))
    assert key_id() == "default"
    monkeypatch.setenv("AWS_PROFILE", "named")
    assert key_id() == "named"
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "variable")
    assert key_id() == "variable"
    assert key_id(profile="flag") == "flag"
    assert key_id(profile="flag", credentials=Credentials("argument", "secret")) == "argument"


def test_a_services_section_and_a_ca_bundle_count(aws):
    aws(
        f"[profile p]\nservices=s\nca_bundle=/ca.crt\nendpoint_url=http://{HOST}:1\n"
        f"[services s]\nsqs=\n  endpoint_url=https://{HOST}:2\n"
    )
    settings = settle(profile="p")
    assert (str(settings.endpoints[0]), settings.ca_bundle) == (f"https://{HOST}:2", "/ca.crt")


@pytest.mark.parametrize(
    "config", ["not a config", f"[default]\ncredential_process=false\nendpoint_url=http://{HOST}:1"]
)
def test_a_default_profile_that_nobody_asked_for_is_in_nobodys_way(aws, config):
    aws(config)
    settings = settle()
    assert str(settings.endpoints[0]) == "http://127.0.0.1:9324"
    assert settings.login.credentials.key_id == "anonymous"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("", "no profile 'p' in .*AWS_CONFIG_FILE"),
        ("aws_secret_access_key=hidden", "parse.*AWS_CONFIG_FILE"),
        ("[profile p]\naws_access_key_id=id", "missing: aws_secret_access_key"),
        ("[profile p]\ncredential_process=/no/such/program", "/no/such/program"),
        ("[profile p]\nendpoint_url=dev", "The profile 'p': 'dev' is not an endpoint"),
    ],
)
def test_a_named_profile_that_cannot_be_used_says_why(aws, config, cause):
    aws(config)
    with pytest.raises(Misconfigured, match=cause) as raised:
        Client(profile="p")
    assert "hidden" not in str(raised.value)


async def test_a_profile_without_keys_asks_no_metadata_service(serve, aws):
    mock = await serve()
    aws("[profile p]\n", AWS_CONTAINER_CREDENTIALS_FULL_URI=mock.url)
    settings = await asyncio.to_thread(settle, profile="p")
    assert ("in the profile 'p'" in settings.login.problem, mock.calls) == (True, [])


async def test_credentials_that_expire_are_renewed(serve, aws, tmp_path):
    def issue(key_id, expiration):
        fields = {"AccessKeyId": key_id, "SecretAccessKey": "s", "Expiration": expiration}
        (tmp_path / "issued").write_text(json.dumps({"Version": 1} | fields))

    mock, soon = await serve(), datetime.now(UTC) + timedelta(minutes=5)
    aws(f"[profile p]\ncredential_process=cat {tmp_path / 'issued'}")
    issue("first", soon.isoformat())
    async with Client(mock.url, profile="p") as client:
        issue("second", (soon + timedelta(hours=1)).isoformat())
        await client.list_queues()
    assert "Credential=second/" in mock.calls[0][0].headers["authorization"]


def test_botocore_is_not_loaded_when_the_variables_settle_it(aws, quorumq_endpoint):
    aws(credentials=section("default", "default"), AWS_PROFILE="default")
    script = "from quorumq.client import Client; import sys; Client(); print(*sys.modules)"
    assert b"botocore" not in subprocess.check_output([sys.executable, "-c", script])


@pytest.mark.nodes
async def test_a_server_that_needs_a_key_is_not_blamed_for_the_lack_of_one(aws, tmp_path):
    async def refusal():
        async with Client(node.url) as client:
            with pytest.raises(Refused) as raised:
                await client.list_queues()
        return raised.value.message

    with keys.keyed_cluster(tmp_path, {"app": {}}, size=1) as cluster:
        [node] = cluster.start().nodes
        aws("broken")
        assert "no credentials were found in QUORUMQ_ACCESS_KEY_ID" in await refusal()
        assert "AWS_CONFIG_FILE cannot be parsed" in await refusal()
        for command in ["status"], ["backup", tmp_path / "backup"]:
            assert "no credentials were found" in quorumq(*command, "--endpoint", node.url).stderr

        aws(credentials=section("default", "for-aws"))
        assert "The key is that of the default profile" in await refusal()

        aws(
            credentials=section("admin", "admin") + "aws_session_token=any", AWS_ACCESS_KEY_ID="app"
        )
        assert "its secret, AWS_SECRET_ACCESS_KEY, is not" in await refusal()
        flags = "--endpoint", node.url, "--profile", "admin"
        asked = quorumq("key", "revoke", "app", *flags, input="n\n").stderr
        assert asked.startswith(f"At {node.url}: Revoke app")


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_SQS"])
async def test_another_endpoint_in_a_variable_is_refused_until_it_is_named_as_an_alias(
    serve, aws, variable
):
    node, other, known = await serve(), await serve(), f"http://{HOST}:1"
    aws(QUORUMQ_ENDPOINT=node.url, QUORUMQ_ENDPOINT_ALIASES=known)
    aws(**{"AWS_ENDPOINT_URL_SQS": f"{node.url}/", variable: other.url})
    with pytest.raises(
        Misconfigured, match=f"^{variable} names {other.url}, which is not"
    ) as raised:
        Client()

    line = str(raised.value).partition("add to client.env: ")[2]
    aliases = subprocess.check_output(["sh", "-c", f"{line}; printenv QUORUMQ_ENDPOINT_ALIASES"])
    assert aliases.decode() == f"{known},{other.url}\n"
    aws(QUORUMQ_ENDPOINT_ALIASES=aliases.decode())
    async with Client() as client:
        assert await client.list_queues() == []
    assert (len(node.calls), other.calls) == (1, [])


def test_an_alias_says_nothing_of_an_endpoint_that_is_not_from_client_env(aws):
    balancer, dev = f"http://{HOST}:1", f"http://{HOST}:2"
    aws(
        f"[profile p]\nendpoint_url={balancer}",
        AWS_ENDPOINT_URL_SQS=dev,
        QUORUMQ_ENDPOINT_ALIASES=balancer,
    )
    with pytest.raises(Misconfigured, match="the cluster in AWS_ENDPOINT_URL_SQS"):
        settle(profile="p")


async def test_a_command_refuses_two_clusters_unless_it_is_given_an_endpoint(serve, aws):
    production, dev = await serve(), await serve()
    aws(f"[profile dev]\nendpoint_url={dev.url}", QUORUMQ_ENDPOINT=production.url)
    by_variable = {"env": os.environ | {"AWS_ENDPOINT_URL": dev.url}}
    for flags, options in ([], by_variable), (["--profile", "dev"], {}):
        purge = ["queue", "purge", "jobs", "--yes", *flags]
        result = await asyncio.to_thread(quorumq, *purge, **options)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert (
            f"{dev.url}, which is not known to be the cluster in QUORUMQ_ENDPOINT" in result.stderr
        )

    by_aws = os.environ | {"QUORUMQ_ENDPOINT": "", "AWS_ENDPOINT_URL": production.url}
    result = await asyncio.to_thread(quorumq, *purge, env=by_aws)
    assert "which is not known to be the cluster in AWS_ENDPOINT_URL" in result.stderr

    await asyncio.to_thread(quorumq, "status", "--json", "--endpoint", dev.url, **by_variable)
    assert (len(production.calls), len(dev.calls)) == (0, 1)


@pytest.mark.parametrize("path", ["/000000000000/jobs", "/?a=b"])
def test_a_queues_url_or_a_query_is_no_prefix(path):
    with pytest.raises(ValueError, match="is not an endpoint"):
        Client(f"http://{HOST}:1{path}")
