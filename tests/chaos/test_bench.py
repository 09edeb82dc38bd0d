"""`quorumq-bench` runs and accounts for every message. No test here looks at a speed."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest

from quorumq.chaos.bench import run
from quorumq.chaos.bench.driver import Load
from quorumq.chaos.bench.sqs import Sqs
from quorumq.chaos.harness.processes import Cluster

BENCH = str(Path(sys.executable).with_name("quorumq-bench"))


def bench(*arguments, **options):
    result = subprocess.run(
        [BENCH, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_a_signed_fifo_run_against_an_endpoint(tmp_path):
    key = {"QUORUMQ_ACCESS_KEY_ID": "bench", "QUORUMQ_SECRET_ACCESS_KEY": "a secret of some length"}
    with Cluster(tmp_path, 1, environment=key) as cluster:
        options = ["--endpoint", cluster.start().nodes[0].url, "--seconds", 0.5, "--conns", 4]
        [line] = bench("run", "batch", "--groups", 5, *options, env=os.environ | key)
    figures = json.loads(line)
    assert (figures["lost"], figures["errors"], figures["confirmed"] > 0) == (0, {}, True)


def test_a_failover_on_a_cluster_of_its_own(tmp_path):
    [line] = bench("run", "kill", "--seconds", 1, "--rate", 100, cwd=tmp_path)
    assert json.loads(line).keys() >= {"pause_ms", "lost", "duplicated"}
    assert list(tmp_path.iterdir()) == []


def test_the_backlog_scenario_at_a_small_scale(tmp_path):
    lines = [
        json.loads(line) for line in bench("growth", "backlog", "--scale", 0.001, cwd=tmp_path)
    ]
    assert [line.get("waiting") for line in lines] == [0, 300, 3000, None, 0]
    assert lines[2].keys() >= {"restart_s", "snapshot_s", "memory_mib"}


@pytest.mark.parametrize(
    ("spoil", "figure"),
    [(lambda body: None, "lost"), (lambda body: body[:-1] + b"!", "corrupt")],
)
async def test_a_run_notices_one_bad_message(shared_cluster, monkeypatch, spoil, figure):
    send = Sqs.send

    async def faulty_send(driver, bodies):
        if (body := spoil(bodies[0]) if int(bodies[0][:12]) == 0 else bodies[0]) is not None:
            await send(driver, [body])

    monkeypatch.setattr(Sqs, "send", faulty_send)
    monkeypatch.setattr(run, "DRAIN_S", 4)
    load = Load([urlsplit(shared_cluster.nodes[0].url)], "latency", seconds=0.2, rate=20)
    assert (await run.Run(load).run())[figure] == 1


def test_the_table_and_chart_show_medians(tmp_path):
    results = [
        {"system": "quorumq", "test": "batch", "messages_per_s": n} for n in (1000, 9000, 2000)
    ]
    (tmp_path / "results.jsonl").write_text("\n".join(map(json.dumps, results)))
    assert "| Batches, msg/s | 2,000 |  |" in bench(
        "compare", "--rounds", 0, "--chart", "c.svg", cwd=tmp_path
    )
    assert "2,000" in "".join(ElementTree.parse(tmp_path / "c.svg").getroot().itertext())
