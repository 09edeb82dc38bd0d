"""Each client is installed once, apart from our own packages, and kept in pytest's cache."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.keys import key, keyed_cluster
from support.sdk import client
from support.system import require_tools

HERE = Path(__file__).parent
APPLICATION = key("application")
RIGHTS = {APPLICATION[0]: {right: ["*"] for right in ("send", "consume", "manage")}}


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture(scope="session")
def installed(pytestconfig, tmp_path_factory):
    cache = getattr(pytestconfig, "cache", None)  # absent with -p no:cacheprovider
    root = cache.mkdir("clients") if cache else tmp_path_factory.mktemp("clients")

    def folder_for(manifest, install):
        # An environment holds absolute paths, so it is of no use once moved.
        identity = f"{manifest.read_text()}{sys.version}{sys.base_prefix}{root}"
        folder = (
            root / f"{manifest.parent.name}-{hashlib.sha256(identity.encode()).hexdigest():.12}"
        )
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another worker may be installing it
            if not (folder / "complete").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                install(folder)
                (folder / "complete").touch()
        return folder

    return folder_for


@pytest.fixture(scope="session")
def python_with(installed):
    def interpreter(name):
        requirements, uv = HERE / name / "requirements.txt", find_uv_bin()

        def install(folder):
            _run(uv, "venv", "--python", sys.executable, folder)
            _run(uv, "pip", "install", "--python", folder, "--requirements", requirements)

        return installed(requirements, install) / "bin" / "python"

    return interpreter


@pytest.fixture(scope="session")
def node_project(installed):
    require_tools("node", "npm")
    manifest = HERE / "javascript" / "package.json"

    def install(folder):
        shutil.copy(manifest, folder)
        quiet = "--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier"
        _run("npm", "install", "--ignore-scripts", *quiet, cwd=folder)

    return installed(manifest, install)


@pytest.fixture(scope="session")
def tofu_prefix(installed):
    require_tools("micromamba")
    packages = HERE / "opentofu" / "packages.txt"

    def install(folder):
        source = "--override-channels", "-c", "conda-forge", "--file", packages
        _run("micromamba", "create", "--yes", "--quiet", "--prefix", folder / "prefix", *source)

    return installed(packages, install) / "prefix"


@pytest.fixture(scope="session")
def steady_cluster(tmp_path_factory):
    with keyed_cluster(tmp_path_factory.mktemp("steady"), RIGHTS) as cluster:
        yield cluster.start()


@pytest.fixture
def breakable_cluster(tmp_path):
    with keyed_cluster(tmp_path, RIGHTS) as cluster:
        yield cluster.start()


@pytest.fixture
def kill_leader(breakable_cluster):
    """If a busy machine has made the client's only node the leader, another node dies instead."""

    def kill(spared):
        leader = breakable_cluster.leader()
        (breakable_cluster.followers()[0] if leader is spared else leader).kill()

    return kill


@pytest.fixture
def endpoint(steady_cluster):
    """A follower, so that every call is forwarded."""
    return steady_cluster.followers()[0].url


@pytest.fixture
def sqs(endpoint):
    return client(endpoint, APPLICATION)


@pytest.fixture
def sns(endpoint):
    return client(endpoint, APPLICATION, service="sns")


@pytest.fixture
def environment():
    return os.environ | {
        "AWS_ACCESS_KEY_ID": APPLICATION[0],
        "AWS_SECRET_ACCESS_KEY": APPLICATION[1],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture
def run(environment):
    """Run a client to a successful end, and return what it printed."""
    return lambda *command: _run(*command, env=environment)


@pytest.fixture
def start(environment, tmp_path):
    """Start a client in the background. It is killed when the test ends."""

    def kill(process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # a worker has children
        process.wait()

    def started(*command):
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, process_group=0, env=environment, cwd=tmp_path
        )
        stack.callback(kill, process)
        return process

    with contextlib.ExitStack() as stack:
        yield started


class Tofu:
    """An OpenTofu project whose AWS provider is installed, and points at the cluster."""

    def __init__(self, prefix, folder, environment):
        self._program, self._folder = prefix / "bin" / "tofu", folder

        # With a mirror as its only source of providers, OpenTofu asks no registry.
        mirror, settings = prefix / "plugins", folder / "mirror.tfrc"
        settings.write_text(
            f'provider_installation {{\n  filesystem_mirror {{ path = "{mirror}" }}\n}}\n'
        )
        self._environment = environment | {"TF_CLI_CONFIG_FILE": str(settings)}

        # The mirror files the provider under another address than OpenTofu's default.
        [provider] = mirror.glob("*/hashicorp/aws")
        required = {"required_providers": {"aws": {"source": str(provider.relative_to(mirror))}}}
        (folder / "versions.tf.json").write_text(json.dumps({"terraform": required}))
        shutil.copy(HERE / "opentofu" / "provider.tf", folder)
        self._run("init")

    def apply(self, *names):
        """Add these files of opentofu/ to the project, apply it, and return its outputs."""
        for name in names:
            shutil.copy(HERE / "opentofu" / name, self._folder)
        self._run("apply", "-auto-approve")
        outputs = json.loads((self._folder / "terraform.tfstate").read_text())["outputs"]
        return {name: output["value"] for name, output in outputs.items()}

    def planned_changes(self):
        """The plan's text, or None if it would change nothing."""
        done = self._run("plan", "-detailed-exitcode", statuses=(0, 2))
        return done.stdout if done.returncode == 2 else None

    def _run(self, action, *flags, statuses=(0,)):
        command = self._program, action, "-input=false", "-no-color", *flags
        done = subprocess.run(
            command, cwd=self._folder, env=self._environment, capture_output=True, text=True
        )
        assert done.returncode in statuses, f"tofu {action} failed:\n{done.stdout}{done.stderr}"
        return done


@pytest.fixture
def tofu(tofu_prefix, environment, endpoint, tmp_path_factory):
    """Nothing is destroyed afterwards, as the provider waits two minutes for a deleted queue."""
    inherited = {name: value for name, value in environment.items() if not name.startswith("TF_")}
    with socket.socket() as closed:
        # A service that provider.tf gives no endpoint is refused here, rather than sought at AWS.
        closed.bind(("127.0.0.1", 0))
        own = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "CHECKPOINT_DISABLE": "1",
            "TF_VAR_endpoint": endpoint,
        }
        yield Tofu(tofu_prefix, tmp_path_factory.mktemp("tofu"), inherited | own)
