"""Runs the examples of docs/python-client.md, and with them the pytest fixtures."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from quorumq.chaos.bench.client_speed import measure
from quorumq.chaos.harness.processes import wait_for

PAGE = Path(__file__).parents[2].joinpath("docs/python-client.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
FILES = {code.split()[1]: code for _, code in BLOCKS if re.match(r"# \w+\.py\n", code)}
SCRIPTS = [code for kind, code in BLOCKS if kind in ("python", "sh") and code not in FILES.values()]
WORKERS = [script for script in SCRIPTS if script.startswith("quorumq work")]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    for name, code in FILES.items():
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("script", [s for s in SCRIPTS if s not in WORKERS], ids=SCRIPTS.index)
def test_an_example_prints_what_the_page_says(blocking, script):
    position = [code for _, code in BLOCKS].index(script)
    (kind, _), (next_kind, promised) = BLOCKS[position : position + 2]
    assert next_kind == "text"
    assert run(*([sys.executable] if kind == "python" else ["sh", "-e"]), "-c", script) == promised


@pytest.mark.parametrize("line", "".join(WORKERS).splitlines())
def test_a_worker_example_handles_a_message(blocking, line):
    queue = blocking.create_queue("jobs")
    queue.send("seventeen")
    with subprocess.Popen(["sh", "-c", f"exec {line}"], stdout=subprocess.PIPE) as pool:
        try:
            wait_for(lambda: queue.counts() == (0, 0, 0), "the job")
        finally:
            pool.send_signal(signal.SIGTERM)
        assert b"seventeen" in pool.stdout.read().lower()
    assert pool.returncode == 0


def test_the_fixtures_work_in_a_project_with_no_configuration():
    Path("test_twice.py").write_text(FILES["test_orders.py"].partition("def test_a_failover")[0])
    assert "3 passed" in run("pytest", "-q", "test_orders.py", "test_twice.py")


def test_the_fixtures_load_nothing_in_a_run_that_does_not_use_them():
    Path("test_other.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    loaded = {name for name in sys.modules if name.startswith(('quorumq.', 'aiohttp'))}\n"
        "    assert loaded == {\n"
        "        f'quorumq.chaos{n}' for n in ('', '.harness', '.harness.pytest_plugin')}\n"
    )
    assert "1 passed" in run("pytest", "-q", "test_other.py")


def test_the_speed_measurement_runs_and_cleans_up(blocking, quorumq_endpoint):
    rates = measure(quorumq_endpoint, seconds=0.1, in_flight=4)
    assert min(rates.values()) > 0
    assert rates["ratio"] == round(rates["quorumq_per_s"] / rates["boto3_per_s"], 2)
    assert blocking.list_queues() == []
