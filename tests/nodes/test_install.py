import shutil
import subprocess
import sys
from pathlib import Path

from support import sdk
from support.up import up

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_installed_from_a_git_url_into_a_clean_environment_it_runs_a_cluster(tmp_path):
    # A repository of the files as they are now, committed or not.
    repository, environment = tmp_path / "repository", tmp_path / "environment"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in ["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Test"]:
        run("git", *arguments, cwd=repository)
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
