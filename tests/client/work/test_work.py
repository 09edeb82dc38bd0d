"""`quorumq work`, with jobs that leave their traces in files."""

import contextlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from quorumq.chaos.harness.processes import wait_for
from quorumq.client import BlockingClient
from support.system import is_running, require_tools, unavailable
from support.up import QUORUMQ, quorumq

TASKS = """
import asyncio, ctypes, os, time

def note(event, message):
    with open(event, "a") as file:
        file.write(f"{message.body} {os.getpid()}\\n")

def gated(message):
    note("started", message)
    time.sleep(0.05)
    while not os.path.exists("open"):
        time.sleep(0.02)
    note("done", message)

def hold_the_gil(message):
    note("started", message)
    ctypes.PyDLL(None).system(b"until [ -e open ]; do sleep 0.1; done")
    note("done", message)

async def moody(message):
    note("started", message)
    if message.body == "poison":
        raise ValueError("cannot \\x1b[2J")
    if message.receive_count == 1 and message.body == "crash":
        if not os.fork():  # it outlives the worker, and keeps the worker's files open
            time.sleep(60)
        os._exit(3)
    if message.receive_count == 1 and message.body == "hang":
        await asyncio.Event().wait()
    note("done", message)

async def cancelled_once(message):
    note("started", message)
    if message.receive_count == 1:
        raise asyncio.CancelledError

def brief(message):
    time.sleep(0.02)
    note("done", message)

def needs_two(message, other): ...

def generator(message):
    yield
"""


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    (tmp_path / "tasks.py").write_text(TASKS)
    monkeypatch.chdir(tmp_path)


def noted(event):
    lines = Path(event).read_text().splitlines() if Path(event).exists() else []
    return [(body, int(pid)) for body, pid in map(str.split, lines)]


def bodies(event):
    return sorted(body for body, _ in noted(event))


def sizes(pool):
    lines = [line for line in pool.log().splitlines() if "Workers: " in line]
    return [int(line.partition("Workers: ")[2].partition(".")[0]) for line in lines]


@pytest.mark.nodes
def test_a_flood_grows_the_pool_outlives_two_kills_and_leaves_no_worker(
    healed_cluster, name, start
):
    endpoints = ",".join(node.url for node in healed_cluster.nodes)
    jobs = [f"job-{number}" for number in range(150)]
    with BlockingClient(endpoints) as client:
        queue = client.create_queue(name)
        flags = ["--min", 0, "--max", 4, "--idle-seconds", 1]
        pool = start("work", name, "tasks:gated", "--endpoint", endpoints, *flags)
        wait_for(lambda: sizes(pool) == [0], "an empty pool")

        with ThreadPoolExecutor(10) as threads:
            list(threads.map(queue.send, jobs))
        wait_for(lambda: len(noted("started")) == 4, "four busy workers")

        healed_cluster.leader().kill()
        interrupted, victim = noted("started")[0]
        os.kill(victim, signal.SIGKILL)
        wait_for(lambda: len(noted("started")) == 5, "a replacement")
        Path("open").touch()

        wait_for(lambda: queue.counts() == (0, 0, 0), "every job")
        assert bodies("done") == sorted(jobs)
        assert bodies("started") == sorted([*jobs, interrupted])

    wait_for(lambda: sizes(pool)[-1] == 0, "an empty pool")
    wait_for(lambda: not any(is_running(pid) for _, pid in noted("started")), "no worker")
    assert max(sizes(pool)) == 4
    assert pool.poll() is None


@pytest.mark.nodes
def test_a_long_job_that_holds_the_gil_runs_once_though_the_leader_dies(
    healed_cluster, name, start
):
    endpoints = ",".join(node.url for node in healed_cluster.nodes)
    with BlockingClient(endpoints) as client:
        queue = client.create_queue(name, VisibilityTimeout=1)
        queue.send("long")
        flags = [
            "--min",
            0,
            "--idle-seconds",
            0,
            "--endpoint",
            endpoints,
            "--visibility-seconds",
            6,
        ]
        start("work", name, "tasks:hold_the_gil", *flags)
        wait_for(lambda: noted("started"), "the job")

        healed_cluster.leader().kill()
        assert queue.receive(wait_s=7) == []

        Path("open").touch()
        wait_for(lambda: queue.counts() == (0, 0, 0), "the delete")
    assert bodies("started") == bodies("done") == ["long"]


def test_crashed_and_overdue_jobs_are_retried_and_poison_is_set_aside(blocking, start):
    queue, dead = blocking.create_queue("jobs"), blocking.create_queue("dead")
    queue.set_dead_letter_queue(dead, max_receives=2)
    for body in "hang", "crash", "poison", "fine":
        queue.send(body)

    pool = start("work", "jobs", "tasks:moody", "--min", 2, "--timeout-seconds", 2)
    wait_for(lambda: queue.counts() == (0, 0, 0), "an empty queue")
    assert bodies("done") == ["crash", "fine", "hang"]
    assert [message.body for message in dead.receive(10)] == ["poison"]
    assert not is_running(next(pid for body, pid in noted("started") if body == "hang"))
    for reason in "exited with status 3", "ran for over 2 s", "ValueError: cannot \\u001b[2J":
        assert reason in pool.log()
    assert "\x1b" not in pool.log()


def test_a_worker_that_dies_while_idle_is_replaced_at_no_cost_to_a_message(blocking, start):
    queue = blocking.create_queue("jobs")
    queue.send("first")
    pool = start("work", "jobs", "tasks:moody", "--max", 1)
    wait_for(lambda: queue.counts() == (0, 0, 0), "the first job")

    os.kill(noted("done")[0][1], signal.SIGKILL)
    wait_for(lambda: "idle worker died" in pool.log(), "the pool to notice")
    queue.send("second")
    wait_for(lambda: bodies("done") == ["first", "second"], "the second job")
    assert "failed" not in pool.log()


def interrupted_mid_job(queue, start):
    for body in "abc":
        queue.send(body)
    pool = start("work", "jobs", "tasks:gated", "--max", 1)
    wait_for(lambda: noted("started"), "a job")
    os.killpg(pool.pid, signal.SIGINT)  # as a terminal does
    wait_for(lambda: "Finishing" in pool.log(), "the pool to notice")
    return pool


def test_ctrl_c_finishes_the_running_job_and_starts_no_other(blocking, start):
    queue = blocking.create_queue("jobs", VisibilityTimeout=600)
    pool = interrupted_mid_job(queue, start)
    Path("open").touch()
    assert pool.wait(60) == 0
    assert bodies("started") == bodies("done") == ["a"]
    assert queue.counts() == (2, 0, 0)


def test_a_restart_sends_no_message_to_the_dead_letters_unseen(blocking, start):
    queue, dead = blocking.create_queue("jobs"), blocking.create_queue("dead")
    queue.set_dead_letter_queue(dead, max_receives=1)
    jobs = [f"job-{number}" for number in range(100)]
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(queue.send, jobs))

    pool = start("work", "jobs", "tasks:brief")
    wait_for(lambda: len(noted("done")) >= 10, "some jobs")
    pool.terminate()
    assert pool.wait(60) == 0

    start("work", "jobs", "tasks:brief")
    wait_for(lambda: queue.counts() == (0, 0, 0), "the rest")
    assert dead.counts() == (0, 0, 0)
    assert bodies("done") == sorted(jobs)


def test_a_job_that_raises_cancelled_error_is_retried_by_the_same_worker(blocking, start):
    queue = blocking.create_queue("jobs")
    queue.send("a")
    pool = start("work", "jobs", "tasks:cancelled_once", "--max", 1)
    wait_for(lambda: queue.counts() == (0, 0, 0), "the retry")
    first, second = noted("started")
    assert first == second
    assert "failed on receive 1: CancelledError" in pool.log()


def test_a_second_ctrl_c_kills_the_job_and_releases_its_message(blocking, start):
    queue = blocking.create_queue("jobs", VisibilityTimeout=600)
    pool = interrupted_mid_job(queue, start)
    os.killpg(pool.pid, signal.SIGINT)
    assert pool.wait(60) == 1
    assert not is_running(noted("started")[0][1])
    assert queue.counts() == (3, 0, 0)


def test_workers_end_with_a_pool_that_is_killed(blocking, start):
    blocking.create_queue("jobs").send("a")
    pool = start("work", "jobs", "tasks:hold_the_gil")
    [(_, worker)] = wait_for(lambda: noted("started"), "a job")
    assert is_running(worker)
    pool.kill()
    try:
        wait_for(lambda: not is_running(worker), "the worker to end")
    finally:
        Path("open").touch()


def children_of(pid):
    """Zombies included."""
    children = []
    for process in Path("/proc").iterdir():
        with contextlib.suppress(
            OSError, ValueError, IndexError
        ):  # it has just ended, or is no process
            if int((process / "stat").read_bytes().rpartition(b") ")[2].split()[1]) == pid:
                children.append(int(process.name))
    return children


def test_as_a_first_process_it_reaps_orphans_and_takes_one_ctrl_c_as_one(blocking):
    require_tools("unshare", "setsid")
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*container, "true"]).returncode:
        unavailable("needs PID namespaces")
    queue = blocking.create_queue("jobs")
    queue.send("a")
    job = "(true &); (true &); touch orphaned; until [ -e open ]; do sleep 0.05; done"
    command = [*container, "setsid", QUORUMQ, "work", "jobs", "--max", "1", "--", "sh", "-c", job]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as outside:
        try:
            wait_for(Path("orphaned").exists, "the orphans")
            [first] = children_of(outside.pid)
            wait_for(lambda: len(children_of(first)) == 1, "the orphans to be reaped")

            os.killpg(first, signal.SIGINT)  # as a terminal does
            assert any(b"Finishing" in line for line in outside.stderr)
            Path("open").touch()
            assert outside.wait(60) == 0
        finally:
            outside.kill()
    assert queue.counts() == (0, 0, 0)


def test_a_command_gets_the_body_on_standard_input_and_no_shell_sees_it(blocking, start):
    queue, body = blocking.create_queue("jobs"), "$(touch owned); é\r\n`touch owned`"
    queue.send(body)
    script = (
        "import os, sys; open(sys.argv[1], 'ab').write(sys.stdin.buffer.read());"
        "sys.exit(os.environ['QUORUMQ_RECEIVE_COUNT'] == '1')"
    )
    start("work", "jobs", "--", sys.executable, "-c", script, "$HOME; --max *")
    wait_for(lambda: queue.counts() == (0, 0, 0), "the job")
    assert Path("$HOME; --max *").read_bytes() == body.encode() * 2
    assert not Path("owned").exists()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("jobs absent:handle --min 0", "No module named 'absent'"),
        ("jobs tasks:needs_two", "missing a required argument: 'other'"),
        ("jobs tasks:generator", "it is a generator"),
        ("jobs -- no-such-program", "no such program"),
        ("jobs tasks.py", "as in tasks:handle"),
        ("jobs tasks:gated --min 3 --max 2", "more than --max"),
        ("jbos tasks:gated", "no queue named 'jbos'"),
    ],
)
def test_a_mistake_is_named_before_any_message_is_touched(blocking, arguments, reason):
    queue = blocking.create_queue("jobs")
    queue.send("untouched")
    result = quorumq("work", *arguments.split())
    assert result.returncode in (1, 2)
    assert reason in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert queue.receive()[0].receive_count == 1
