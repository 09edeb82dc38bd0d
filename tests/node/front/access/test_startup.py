"""Mistakes in the access settings. No node here has a cluster secret, so none can ever listen."""

import subprocess
import sys

import pytest

from quorumq.chaos.harness.processes import clean_environment
from support.keys import ADMIN, ADMIN_ENVIRONMENT

pytestmark = pytest.mark.nodes

SECRET = "a/secret+of-enough-length"
KEY = f'[keys.web]\nsecret = "{SECRET}"\n'
ID_NAME, SECRET_NAME = ADMIN_ENVIRONMENT


@pytest.fixture
def refusal(tmp_path):
    def start(*flags, config="", environment=None):
        (tmp_path / "quorumq.toml").write_text(config)
        command = [sys.executable, "-m", "quorumq.node", "serve", "--config", "quorumq.toml"]
        command += ["--name", "n1", "--data", "data", "--cluster", "n1=127.0.0.1:1", *flags]
        environment = clean_environment() | (environment or {})
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        [line] = done.stderr.splitlines()
        assert (done.returncode, done.stdout) == (1, "")
        assert SECRET not in line
        assert ADMIN[1] not in line
        assert not (tmp_path / "data").exists()
        return line

    return start


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--listen", "0.0.0.0:9324"),
        ("--listen", "[::]:9324"),
        ("--listen", "localhost.example:9324"),
        ("--public-url", "https://queues.example"),
    ],
)
def test_another_address_needs_a_key_and_the_refusal_says_how_to_make_one(refusal, flag, value):
    line = refusal("--no-auth", flag, value)
    assert f"{value} needs an access key" in line
    assert all(part in line for part in (ID_NAME, SECRET_NAME, "openssl rand"))


@pytest.mark.parametrize(
    "settings",
    [{}, {"config": "no_auth = false"}, {"environment": {"QUORUMQ_NO_AUTH": "false"}}],
    ids=str,
)
def test_a_node_is_never_open_unless_asked(refusal, settings):
    assert "needs an access key" in refusal(**settings)


def test_a_key_and_no_auth_exclude_each_other(refusal):
    assert "Remove one" in refusal("--no-auth", environment=ADMIN_ENVIRONMENT)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, "lacks its id and secret."),
        ({ID_NAME: "admin"}, "lacks its secret."),
        ({SECRET_NAME: ADMIN[1]}, "lacks its id."),
        ({ID_NAME: "admin", SECRET_NAME: "short"}, "16 characters"),
        ({ID_NAME: "admin", SECRET_NAME: "not UTF-8, but long: \udcff"}, "printable"),
        ({ID_NAME: ADMIN[1], SECRET_NAME: "admin"}, "The id of the administrator's"),
    ],
)
def test_a_mistake_in_the_administrators_key_is_named(refusal, environment, expected):
    assert expected in refusal(config=KEY, environment=environment)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (KEY + 'recieve = ["a"]', "`recieve`"),
        (KEY + 'send = "a"', 'such as send = ["jobs-*"]'),
        (KEY + 'send = ["a, b"]', "the pattern 'a, b'"),
        ('[keys.web]\nsend = ["a"]', "`secret`"),
        ('[keys.web]\nsecret = "short"', "[keys.web] needs 16 characters"),
        (f"[keys.web]\nsecret = {SECRET}", "line 2"),
        (f'[keys]\nweb = "{SECRET}"', "[keys.NAME]"),
        ("keys = []", "[keys.NAME]"),
        (KEY.replace("keys", "key"), "Did you mean 'keys'?"),
        (KEY.replace("web", '"a/b"'), "The id of [keys.a/b]"),
        (KEY.replace("web", "admin"), "has the id of the administrator's key"),
        (KEY.replace(SECRET, ADMIN[1]), "also that of the administrator's"),
        (KEY + KEY.replace("web", "jobs"), "[keys.jobs] is also that of [keys.web]"),
        (f'cluster_secret = "{SECRET}"\n{KEY}', "also that of the cluster"),  # too short to start
    ],
)
def test_a_mistake_in_the_config_file_is_named(refusal, config, expected):
    assert expected in refusal(config=config, environment=ADMIN_ENVIRONMENT)
