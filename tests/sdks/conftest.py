"""Each client is installed once, apart from our own packages, and kept in pytest's cache."""

import fcntl
import hashlib
import os
import shutil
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
def steady_cluster(tmp_path_factory):
    with keyed_cluster(tmp_path_factory.mktemp("steady"), RIGHTS) as cluster:
        yield cluster.start()


@pytest.fixture
def breakable_cluster(tmp_path):
    with keyed_cluster(tmp_path, RIGHTS) as cluster:
        yield cluster.start()


@pytest.fixture
def endpoint(steady_cluster):
    """A follower, so that every call is forwarded."""
    return steady_cluster.followers()[0].url


@pytest.fixture
def sqs(endpoint):
    return client(endpoint, APPLICATION)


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
