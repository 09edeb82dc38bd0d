"""`quorumq queue`, `peek`, `redrive`, `remove` and `status --watch`."""

import json
import os
import pty
import secrets
import signal
import subprocess
from pathlib import Path

import pytest

from quorumq.chaos.harness.processes import Cluster, wait_for
from support import sdk
from support.protocols import redrive_to
from support.up import QUORUMQ, quorumq


@pytest.fixture
def node(shared_cluster):
    return shared_cluster.nodes[1]


@pytest.fixture
def sqs(node):
    return sdk.client(node.url)


@pytest.fixture
def run(node):
    environment = os.environ | {"AWS_ENDPOINT_URL": node.url}
    return lambda *arguments, **options: quorumq(*arguments, env=environment, **options)


@pytest.fixture
def name():
    return f"cli-{secrets.token_hex(4)}"


@pytest.fixture
def dead_letters(run, sqs, name):
    """The name of a queue that holds twenty dead letters of the queue `name`."""
    run("queue", "create", f"{name}-dead")
    run("queue", "create", name, "--dead-letter-queue", f"{name}-dead", "--max-receives", 1)
    sdk.send_all(sqs, name, [str(number) for number in range(20)])
    while sdk.receive(sqs, name, VisibilityTimeout=0):
        pass
    assert sdk.counts(sqs, f"{name}-dead") == (20, 0, 0)
    return f"{name}-dead"


def test_a_queue_from_creation_to_deletion(run, sqs, name):
    url = run("queue", "create", name, "VisibilityTimeout = 90", "--tag", "a=b").stdout.strip()
    sdk.send_all(sqs, url, ["one", "two"])
    [row] = run("queue", "list", name.upper()).stdout.splitlines()[1:]
    assert row.split()[:4] == [name, "2", "0", "0"]

    run("queue", "set", name, "DelaySeconds=3", "--tag", "c=d=e", "--untag", "a")
    shown = json.loads(run("queue", "show", url, "--json").stdout)
    settings = shown["Attributes"]["VisibilityTimeout"], shown["Attributes"]["DelaySeconds"]
    assert (settings, shown["Tags"]) == (("90", "3"), {"c": "d=e"})

    declined = run("queue", "purge", name, input="n\n")
    assert (declined.returncode, "lose its 2 messages" in declined.stderr) == (1, True)
    assert declined.stderr.startswith(f"At {sqs.meta.endpoint_url}: Purge {name}")
    assert sdk.counts(sqs, url) == (2, 0, 0)
    run("queue", "purge", name, input="y\n")
    assert sdk.counts(sqs, url) == (0, 0, 0)
    run("queue", "delete", name, "--yes")
    assert json.loads(run("queue", "list", name, "--json").stdout) == []


def test_peek_escapes_for_people_and_keeps_bodies_whole_for_scripts(run, sqs):
    url, bodies = sdk.new_queue(sqs), ["two\nlines \x9b2J", *["x" * 300] * 11]
    sdk.send_all(sqs, url, bodies)
    assert run("peek", url, "--count", 1).stdout.splitlines()[1].endswith("two\\nlines \\u009b2J")
    lines = run("peek", url, "--count", 99, "--json").stdout.splitlines()
    assert [json.loads(line)["Body"] for line in lines] == bodies
    assert sdk.receive(sqs, url, 1)[0]["Attributes"]["ApproximateReceiveCount"] == "1"


def test_redrive_shows_its_progress_on_a_terminal(node, sqs, name, dead_letters):
    ours, theirs = pty.openpty()
    command = [QUORUMQ, "redrive", dead_letters, "--endpoint", node.url]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, text=True)
    assert b"20/20" in os.read(ours, 65536)
    assert (result.stdout, sdk.counts(sqs, name)) == ("Moved 20 of 20 messages.\n", (20, 0, 0))
    os.close(ours)
    os.close(theirs)


def test_ctrl_c_stops_a_redrive_and_loses_nothing(node, sqs, name, dead_letters):
    command = [
        QUORUMQ,
        "redrive",
        dead_letters,
        "--per-second",
        "1",
        "--json",
        "--endpoint",
        node.url,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        wait_for(lambda: sdk.counts(sqs, name)[0] >= 2, "the redrive to be under way")
        process.send_signal(signal.SIGINT)
        task = json.load(process.stdout)
    moved = task["ApproximateNumberOfMessagesMoved"]
    assert (process.returncode, task["Status"]) == (1, "CANCELLED")
    assert (sdk.counts(sqs, name)[0], sdk.counts(sqs, dead_letters)[0]) == (moved, 20 - moved)


def test_messages_are_found_and_then_redriven_or_removed(run, sqs, name, dead_letters):
    attributes = {"customer": {"DataType": "String", "StringValue": "Yamada"}}
    sqs.send_message(QueueUrl=dead_letters, MessageBody="stray", MessageAttributes=attributes)
    [row] = run("peek", dead_letters, "--match", "yamada").stdout.splitlines()[1:]
    assert row.endswith("customer=Yamada")
    assert "No message matches" in run("peek", dead_letters, "--sent-before", "1h").stderr
    lines = run("peek", dead_letters, "--source", name, "--count", 99, "--json").stdout.splitlines()
    ids = [json.loads(line)["MessageId"] for line in lines]

    assert run("redrive", dead_letters, "--id", ids[7]).stdout == "Moved 1 of 1 messages.\n"
    unmoved = run("redrive", dead_letters, "--match", "stray", "--yes")
    assert (unmoved.returncode, "no source queue" in unmoved.stderr) == (1, True)
    run("redrive", dead_letters, "--match", "stray", "--to", name, input="y\n")
    assert sdk.drain(sqs, name) == ["7", "stray"]

    for unsafe in [], ["--match", ""], ["--id", ids[0], "--id", ids[7]]:
        assert run("remove", dead_letters, "--yes", *unsafe).returncode != 0
    assert ids[0] in run("remove", dead_letters, "--id", ids[0], input="n\n").stderr
    assert sdk.counts(sqs, dead_letters) == (19, 0, 0)
    run("remove", dead_letters, "--id", ids[0], "--id", ids[1].upper(), input="y\n")
    assert sdk.drain(sqs, dead_letters) == [str(n) for n in range(2, 20) if n != 7]


def test_a_redrive_shows_all_that_its_search_has_found_and_asks(run, sqs, name, dead_letters):
    sdk.send_all(sqs, dead_letters, ["order 4837", "order 48377"])
    asked = run("redrive", dead_letters, "--match", "order 4837", "--to", name, input="")
    assert (asked.returncode, "order 48377" in asked.stderr) == (1, True)
    assert f"Move 2 messages to {name}?" in asked.stderr
    assert "And 2 more" in run("redrive", dead_letters, "--state", "visible", input="n\n").stderr
    assert sdk.counts(sqs, dead_letters) == (22, 0, 0)


@pytest.mark.nodes
@pytest.mark.parametrize("selection", [[], ["--state", "visible", "--yes"]])
@pytest.mark.parametrize("interruption", ["SIGTERM", "no answer"])
def test_an_interrupted_redrive_says_what_it_did(tmp_path, selection, interruption):
    with Cluster(tmp_path, 1) as cluster:
        [node] = cluster.start().nodes
        dead = sdk.new_queue(sqs := sdk.client(node.url))
        source = sdk.new_queue(sqs, RedrivePolicy=redrive_to(dead))
        sdk.send_all(sqs, dead, ["m"] * 100)
        command = [QUORUMQ, "redrive", dead, "--to", source, "--per-second", "2", *selection]
        with subprocess.Popen(
            [*command, "--json", "--endpoint", node.url], stdout=subprocess.PIPE
        ) as process:
            wait_for(lambda: sdk.counts(sqs, source)[0] >= 5, "the redrive to be under way")
            if interruption == "SIGTERM":
                process.terminate()
            else:
                node.kill()
            said = json.load(process.stdout)
    assert process.returncode == 1
    assert 0 < said["Done"] == 100 - sum(said["Left"].values()) < 100


def test_a_shorter_retention_or_a_lifted_deny_is_shown_and_asked_about(run, sqs, name):
    deny = '{"Statement": [{"Effect": "Deny", "Action": "sqs:PurgeQueue"}]}'
    run("queue", "create", name, f"Policy={deny}")
    sdk.send_all(sqs, name, ["kept"])
    assert run("queue", "set", name, "MessageRetentionPeriod=86400", input="").returncode == 0

    for change, warning in ("MessageRetentionPeriod=60", "has 1 messages"), ("Policy=", "a Deny"):
        before = run("queue", "show", name).stdout
        asked = run("queue", "set", name, change, "--json", input="")
        assert (asked.returncode, warning in asked.stderr) == (1, True)
        assert run("queue", "show", name).stdout == before
        assert run("queue", "set", name, change, "--yes").stdout != before


def test_so_is_a_dead_letter_queue_in_which_the_messages_would_expire(run, sqs, name):
    run("queue", "create", f"{name}-dead", "MessageRetentionPeriod=60")
    run("queue", "create", name)
    sdk.send_all(sqs, name, ["kept"])
    asked = run("queue", "set", name, "--dead-letter-queue", f"{name}-dead", input="")
    assert (asked.returncode, "dropped for good as they arrive" in asked.stderr) == (1, True)
    assert "--yes" in asked.stderr


def test_max_receives_is_never_ignored(run, name, dead_letters):
    def limit_after(*flags):
        shown = json.loads(run("queue", "set", name, *flags, "--json").stdout)
        return json.loads(shown["Attributes"]["RedrivePolicy"])["maxReceiveCount"]

    assert limit_after("--max-receives", 7) == 7
    assert limit_after("--dead-letter-queue", dead_letters) == 7
    for arguments in (
        ["create", f"{name}-new"],
        ["set", dead_letters, "DelaySeconds=1"],
        ["set", name, "--dead-letter-queue", ""],
    ):
        assert "needs a --dead-letter-queue" in run("queue", *arguments, "--max-receives", 3).stderr


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_redrive_passes_over_a_message_without_a_source(run, sqs, name, dead_letters, flags):
    sdk.send_all(sqs, dead_letters, ["stray"])
    sdk.send_all(sqs, name, ["last"])
    while sdk.receive(sqs, name, VisibilityTimeout=0):
        pass
    assert run("redrive", dead_letters, "--to", dead_letters).returncode == 2
    result = run("redrive", dead_letters, *flags)
    assert result.returncode == 1
    assert ('"Done": 21' if flags else "Moved 21 of 22 messages.\n") in result.stdout
    assert (sdk.counts(sqs, name)[0], sdk.drain(sqs, dead_letters)) == (21, ["stray"])


def test_a_change_is_saved_whole_or_not_at_all_and_a_queue_in_use_says_so(run, name, dead_letters):
    assert run("queue", "set", name, "DelaySeconds=9", "--tag", "a=b,c").returncode == 1
    assert (
        json.loads(run("queue", "show", name, "--json").stdout)["Attributes"]["DelaySeconds"] == "0"
    )
    assert "dead letters of 1 queues" in run("queue", "delete", dead_letters, input="y\n").stderr
    assert f"{dead_letters} (does not exist)" in run("queue", "list", name).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["peek", "nowhere"], "There is no queue named 'nowhere'"),
        (["queue", "create", "bad name\x1b[2J"], "Can only include"),
        (["queue", "create", "fine", "Colour=red"], "Unknown Attribute Colour"),
        (["queue", "create", "fine", "--dead-letter-queue", "nowhere"], "no queue named"),
        (["queue", "create", "not-utf-8-\udcff"], "UTF-8"),
    ],
)
def test_a_failure_is_one_line(run, arguments, cause):
    result = run(*arguments)
    assert (result.returncode, result.stderr.count("\n"), "\x1b" in result.stderr) == (1, 1, False)
    assert cause in result.stderr


@pytest.mark.nodes
def test_status_watches_a_takeover(cluster):
    leader, [watched, _] = cluster.leader(), cluster.followers()
    command = [QUORUMQ, "status", "--watch", "--endpoint", watched.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert " leads in term " in process.stdout.readline()
            leader.kill()
            assert any(line.split()[:3:2] == [leader.name, "down"] for line in process.stdout)
        finally:
            process.send_signal(signal.SIGINT)
        process.stdout.read()
    assert process.returncode == 0


@pytest.mark.nodes
def test_the_manuals_commands_run_as_written(cluster):
    page = (Path(__file__).parents[3] / "docs/console.md").read_text()
    environment = os.environ | {"AWS_ENDPOINT_URL": cluster.nodes[0].url}
    for line in page.split("```sh\n")[1].split("```")[0].splitlines():
        result = quorumq(*line.split()[1:], env=environment)
        assert result.returncode == 0, (line, result.stderr)


@pytest.mark.parametrize("change", [["VisibilityTimeout=88"], ["--tag", "a=b"]])
def test_a_url_of_another_account_changes_no_queue_of_the_same_name(run, sqs, name, change):
    url = run("queue", "create", name).stdout.strip()
    before = run("queue", "show", url, "--json").stdout
    refused = run("queue", "set", url.replace("000000000000", "123456789012"), *change)
    assert (refused.returncode, "another account" in refused.stderr) == (1, True)
    assert run("queue", "show", url, "--json").stdout == before


@pytest.mark.parametrize(
    "command",
    [["send", "hello"], ["send", "hello", "--create"], ["receive"], ["work", "--", "true"]],
)
def test_only_a_url_is_cut_to_its_last_part(run, sqs, name, command):
    url = run("queue", "create", name).stdout.strip()
    assert run("send", url, "kept").returncode == 0
    refused = run(command[0], f"staging/{name}", *command[1:])
    assert (refused.returncode, f"staging/{name}" in refused.stderr) == (1, True)
    assert sdk.counts(sqs, url) == (1, 0, 0)


@pytest.mark.parametrize(
    "command",
    [
        ["send", "{url}", "hello"],
        ["send", "{url}", "hello", "--create"],
        ["receive", "{url}"],
        ["work", "{url}", "--", "true"],
        ["topic", "unsubscribe", "{name}", "{url}", "--yes"],
    ],
)
def test_a_url_of_another_account_reaches_no_queue_of_the_same_name(run, sqs, name, command):
    url = run("queue", "create", name).stdout.strip()
    run("topic", "create", name)
    run("topic", "subscribe", name, url)
    theirs = url.replace("000000000000", "123456789012")
    refused = run(*(word.format(url=theirs, name=name) for word in command))
    assert (refused.returncode, "another account" in refused.stderr) == (1, True)
    run("topic", "publish", name, "still subscribed")
    assert sdk.counts(sqs, url) == (1, 0, 0)
