"""`quorumq-bench` runs and accounts for every message. No test here looks at a speed."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest

from quorumq.chaos.bench import command_speed, compare, generators, report, run
from quorumq.chaos.bench.drivers.driver import Load
from quorumq.chaos.bench.drivers.sns import Sns
from quorumq.chaos.bench.drivers.sqs import Sqs
from quorumq.chaos.bench.rows import SETS
from quorumq.chaos.harness.processes import Cluster

pytestmark = pytest.mark.campaign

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
        wrong = os.environ | key | {"QUORUMQ_SECRET_ACCESS_KEY": "wrong"}
        refused = subprocess.run(
            [BENCH, "run", "batch", *options[:2]], env=wrong, capture_output=True
        )
    assert refused.stderr.endswith(b"(SignatureDoesNotMatch)\n")
    figures = json.loads(line)
    assert (figures["lost"], figures["errors"], figures["confirmed"] > 0) == (0, {}, True)


def test_a_failover_on_a_cluster_of_its_own(tmp_path):
    [line] = bench("run", "kill", "--seconds", 1, "--rate", 100, cwd=tmp_path)
    assert json.loads(line).keys() >= {"pause_ms", "lost", "duplicated"}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "options",
    [
        "batch --https --attributes 2 --queues 5 --link-delay-ms 1 --fronts 1 --generators 2",
        "latency --sign --protocol query --pollers 2 --slow-disk-ms 1",
        "batch --sign --fanout envelope --queues 3",
    ],
)
def test_a_run_on_a_cluster_that_is_set_up_for_it(tmp_path, options):
    [line] = bench("run", *options.split(), "--seconds", 0.2, "--conns", 2, cwd=tmp_path)
    figures = json.loads(line)
    assert (figures["lost"], figures["errors"], figures["confirmed"] > 0) == (0, {}, True)
    assert ("--slow-disk-ms" in options) == (figures.get("slowed_syncs", 0) > 0)
    assert ("--fronts" in options) == ("leader_core_cpu_us_per_message" in figures)


def test_the_figures_of_several_generators_add_up():
    def part(rate, **errors):  # the servers use one core
        return {"messages_per_s": rate, "cpu_us_per_message": 1e6 / rate, "errors": errors}

    whole = generators.combined([part(1000, a=1), part(3000, a=2, b=1)])
    assert whole == part(4000, a=3, b=1)


@pytest.mark.parametrize(
    ("module", "package", "arguments"),
    [
        ("nats", "nats-py", "run batch --system nats"),
        ("boto3", "boto3", "client --endpoint http://127.0.0.1:1"),
    ],
)
def test_a_missing_package_is_named(module, package, arguments):
    program = "import sys; sys.modules[sys.argv.pop(1)] = None; "
    program += "from quorumq.chaos.bench.cli import main; main()"
    command = [sys.executable, "-c", program, module, *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == f"Error: This needs {package}: pip install {package}\n"


def test_a_slow_disk_says_that_it_needs_a_compiler(tmp_path):
    command = [BENCH, "run", "batch", "--slow-disk-ms", "2"]
    result = subprocess.run(command, capture_output=True, text=True, env={"PATH": str(tmp_path)})
    assert (result.returncode, "needs a C compiler" in result.stderr) == (1, True)


@pytest.mark.parametrize("protocol", ["json", "query"])
@pytest.mark.parametrize("is_spoilt", [False, True])
async def test_attributes_are_checked(shared_cluster, monkeypatch, protocol, is_spoilt):
    route = Sqs.route

    def spoiling_route(driver, bodies):
        driver.extras = driver.extras.replace(b"#attribute1", b"wrong")
        return route(driver, bodies)

    monkeypatch.setattr(Sqs, "route", spoiling_route if is_spoilt else route)
    monkeypatch.setattr(run, "WARM_UP_S", 0)
    monkeypatch.setattr(run, "DRAIN_S", 2 if is_spoilt else 40)
    urls = [urlsplit(shared_cluster.nodes[0].url)]
    load = Load(urls, "batch", 0.2, conns=1, groups=2, queues=2, attributes=2, protocol=protocol)
    figures = await run.Run(load).run()
    assert (figures["corrupt"] > 0, figures["errors"]) == (is_spoilt, {})


@pytest.mark.parametrize("test", SETS["fanout"], ids=lambda test: test.name)
async def test_each_fanout_row_accounts_for_every_copy(shared_cluster, monkeypatch, test):
    send, published = Sns.send, []

    async def counting_send(driver, bodies):
        await send(driver, bodies)
        published.extend(bodies)

    monkeypatch.setattr(Sns, "send", counting_send)
    monkeypatch.setattr(run, "WARM_UP_S", 0)
    urls = [urlsplit(shared_cluster.nodes[0].url)]
    figures = await run.Run(Load(urls, test.workload, 0.2, conns=2, **test.options)).run()
    assert figures["confirmed"] == 5 * len(published) > 0
    assert [figures[name] for name in ("lost", "duplicated", "corrupt", "errors")] == [0, 0, 0, {}]


async def test_a_copy_in_the_wrong_queue_does_not_make_up_for_a_lost_one(
    shared_cluster, monkeypatch
):
    receive = Sns.receive

    async def faulty_receive(driver):
        messages = await receive(driver)
        first = [each for each in messages if int(each[0][:12]) == 0]
        return [each for each in messages if each not in first] + first * 2 * driver.queue_number

    async def no_delete(driver, messages): ...

    monkeypatch.setattr(Sns, "receive", faulty_receive)
    monkeypatch.setattr(Sns, "delete", no_delete)
    monkeypatch.setattr(run, "WARM_UP_S", 0)
    monkeypatch.setattr(run, "DRAIN_S", 3)
    urls = [urlsplit(shared_cluster.nodes[0].url)]
    figures = await run.Run(Load(urls, "latency", 0.3, rate=20, queues=2, fanout="raw")).run()
    assert (figures["lost"], figures["duplicated"]) == (1, 1)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--fanout envelope --system rabbitmq", "has no --fanout envelope"),
        ("--fanout raw --groups 2", "cannot be used with --fanout"),
        ("--fanout raw --size 30000", "lower --size"),
    ],
)
def test_a_fanout_that_cannot_be_measured_is_refused(options, reason):
    command = [BENCH, "run", "batch", *options.split()]
    assert reason in subprocess.run(command, capture_output=True, text=True).stderr


def test_raw_fanout_is_compared_with_rabbitmq_and_the_envelope_with_raw():
    results = [
        {"system": system, "test": test, "round": 1, "messages_per_s": rate}
        for system, test, rate in [
            ("quorumq", "batch-fanout", 800),
            ("quorumq", "batch-fanout-envelope", 200),
            ("rabbitmq", "batch-fanout", 400),
        ]
    ]
    assert report.table(results).splitlines()[2:4] == [
        "| Batches to 5 queues, deliveries/s | 800 | 400 | 2.0 |",
        "| Batches to 5 queues, envelope, deliveries/s | 200 |  | 0.25 of plain |",
    ]


def test_compare_starts_a_system_again_only_when_it_must(monkeypatch):
    starts = []

    def started(name, setup, slowable):
        starts.append(name)
        return nullcontext(SimpleNamespace(measure=lambda workload, **options: {}))

    monkeypatch.setattr(compare, "started", started)
    list(compare.measure(["quorumq", "rabbitmq"], SETS["main"], 3, 1))
    assert starts == ["quorumq", "rabbitmq"]
    list(compare.measure(["rabbitmq"], SETS["failover"], 1, 1))
    assert starts.count("rabbitmq") == 1 + 2


def test_a_ratio_is_of_figures_from_the_same_round():
    rates = {"batch": (1000, 2000, 4321), "batch-query": (900, 500, 2160)}
    results = [
        {"system": "quorumq", "test": test, "round": n, "messages_per_s": rate}
        | {"cpu_us_per_message": 87.6}
        for test, each in rates.items()
        for n, rate in enumerate(each)
    ]
    assert "query protocol, msg/s | 900 (88 µs) | 0.50 of plain |" in report.table(results)


def test_the_stalls_scenario_at_a_small_scale(tmp_path):
    due, *jobs = map(json.loads, bench("growth", "stalls", "--scale", 0.001, cwd=tmp_path))
    assert due.keys() >= {"longest_receive_ms", "longest_stall_ms_at_most"}
    assert ["longest_stall_ms" in job for job in jobs] == [True] * 4


def test_the_topics_scenario_at_a_small_scale(tmp_path):
    made, *jobs = map(json.loads, bench("growth", "topics", "--scale", 0.001, cwd=tmp_path))
    assert made["subscriptions"] == 10
    assert [(job["lost"], job["unexpected"]) for job in jobs] == [(0, 0)] * 3
    reported = {"copies_per_s", "peak_memory_mib", "longest_stall_ms_at_most", "elections"}
    assert all(job.keys() >= reported for job in jobs)


def test_commands_are_timed(shared_cluster, monkeypatch):
    monkeypatch.setattr(command_speed, "_QUICK", ["status"])
    speed = command_speed.CommandSpeed(shared_cluster)
    lines = [*speed.quick(1), *speed.bulk(30)]
    assert [line.get("messages") for line in lines if "ms" not in line] == [30] * 4


def test_a_migration_is_timed(tmp_path):
    lines = bench("migrate", "--queues", 25, "--backlog", 0, cwd=tmp_path)
    assert [json.loads(line)["probes"] for line in lines] == [40, 5]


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


def test_a_search_is_timed_over_the_whole_queue(tmp_path):
    lines = bench("growth", "search", "--scale", 0.001, cwd=tmp_path)
    assert [json.loads(line)["scanned"] for line in lines] == [100, 100]
