import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from quorumq.chaos.harness.processes import get
from support import sdk
from support.up import up

pytestmark = pytest.mark.third_party

ROOT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv", "--quiet")


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("source", ["git URL", "wheel"])
def test_installed_into_a_clean_environment_it_runs_a_cluster_the_console_and_chaos(
    tmp_path, source
):
    # A repository of the files as they are now, committed or not.
    repository, environment = tmp_path / "repository", tmp_path / "environment"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in ["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Test"]:
        run("git", *arguments, cwd=repository)
    if source == "wheel":
        run(*UV, "build", "--wheel", "--out-dir", tmp_path, repository)
        run(*UV, "venv", "--python", sys.executable, environment)
        run(*UV, "pip", "install", "--python", environment, *tmp_path.glob("*.whl"))
    else:
        run(sys.executable, "-m", "venv", environment)
        run(environment / "bin/pip", "install", "--quiet", f"git+{repository.as_uri()}")
    shutil.rmtree(repository)

    bare = "import importlib.util as u; print([u.find_spec(n) for n in ('cluster', 'node')])"
    assert run(environment / "bin/python", "-c", bare, cwd=tmp_path) == "[None, None]\n"
    with up(tmp_path, program=environment / "bin/quorumq") as cluster:
        sqs = sdk.client(cluster.wait_until_ready().url)
        url = sdk.new_queue(sqs)
        sqs.send_message(QueueUrl=url, MessageBody="installed")
        assert sdk.drain(sqs, url) == ["installed"]
        for file in (ROOT / "node/admin/console/static").iterdir():
            assert get(cluster.port, f"/console/{file.name}") == (200, file.read_bytes())
    chaos = "run", "--nodes", "1", "--seconds", "1", "--faults", "power-loss"
    assert "PASS" in run(environment / "bin/quorumq-chaos", *chaos, cwd=tmp_path)
