"""`quorumq topic`, and `quorumq send` for later."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from quorumq.client import BlockingClient
from quorumq.client.cli import main
from support import sdk
from support.keys import ADMIN, key, keyed_cluster
from support.up import QUORUMQ


@pytest.fixture
def url(shared_cluster):
    return shared_cluster.nodes[1].url


@pytest.fixture
def client(url):
    with BlockingClient(url) as client:
        yield client


@pytest.fixture
def run(url):
    def run(*arguments, status=0, typed=None):
        result = CliRunner().invoke(
            main, [*arguments, "--endpoint", url], typed, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result.output

    return run


def piped(tmp_path, text, *arguments):
    """What the command said, and how many bytes of its input it read."""
    (path := tmp_path / "input").write_text(text)
    with path.open("rb", buffering=0) as source:
        ended = subprocess.run([QUORUMQ, *arguments], stdin=source, capture_output=True, text=True)
        assert ended.returncode == 1, ended.stderr
        return ended.stderr, source.tell()


def test_a_topic_is_made_changed_shown_and_deleted(run, client, name, url):
    arn = run("topic", "create", name, "DisplayName=One", "--tag", "a=1", "--tag", "b=2").strip()
    assert sdk.client(url, service="sns").get_topic_attributes(TopicArn=arn)
    assert json.loads(run("topic", "list", name[3:], "--json")) == [{"Name": name}]
    assert "no queue named" in run("topic", "subscribe", name, name, status=1)
    for queue in name, f"{name}-dead":
        client.create_queue(queue)
    settings = ["--filter", '{"a":{"b":[1]}}', "--dead-letter-queue", f"{name}-dead"]
    assert "nested" in run("topic", "subscribe", name, name, *settings, status=1)
    run("topic", "subscribe", name, name, *settings, "--scope", "MessageBody")

    said = run("topic", "set", name, "--subscription", name, "RawMessageDelivery=true")
    assert said.split()[-5:] == [name, "raw", f"{name}-dead", "MessageBody", settings[1]]
    shown = json.loads(run("topic", "set", name, "DisplayName=Two", "--untag", "a", "--json"))
    assert (shown["Attributes"]["DisplayName"], shown["Tags"]) == ("Two", {"b": "2"})
    assert "Say what to change" in run("topic", "set", name, status=1)

    assert f"At {url}" in run("topic", "unsubscribe", name, name, typed="n\n", status=1)
    assert "its 1 subscriptions?" in run("topic", "delete", name, typed="n\n", status=1)
    run("topic", "unsubscribe", name, name, "--yes")
    assert "is subscribed" in run("topic", "unsubscribe", name, name, status=1)
    run("topic", "delete", name, typed="y\n")
    assert "no topic named" in run("topic", "show", name, status=1)


def test_lines_are_published_in_order_and_a_bad_one_is_named(run, client, name, url, tmp_path):
    run("topic", "create", name := f"{name}.fifo", "MaximumMessageSize=1024")
    client.topic(name).subscribe(queue := client.create_queue(name))
    publish = ["topic", "publish", name, "--subject", " Log ", "--attribute", "host=a"]
    said, _ = piped(tmp_path, f"same\n{'x' * 2000}\nsame\n", *publish, "--endpoint", url)
    assert [line.partition(".")[0] for line in said.splitlines()] == ["Line 2 was not sent"]
    run(*publish, "last")
    envelopes = [json.loads(message.body) for message in queue.receive(10)]
    assert [each["Message"] for each in envelopes] == ["same", "same", "last"]
    assert {(e["Subject"], *e["MessageAttributes"]) for e in envelopes} == {(" Log ", "host")}
    said, read = piped(tmp_path, "a\n", *publish, "--subject", "", "--endpoint", url)
    assert ("1 to 100 characters" in said, read) == (True, 0)


@pytest.mark.parametrize(
    ("command", "attributes", "cause"),
    [
        ("send", ["a b=c"], "must be named with"),
        ("send", ["山=c"], "must be named with"),
        ("send", ["a:Text=c"], "must have String, Number or Binary"),
        ("send", ["a:Number=seven"], "must be a number"),
        ("send", [f"a{number}=1" for number in range(11)], "exceeds the allowed maximum [10]"),
        ("topic publish", ["é=c"], "must be named with"),
    ],
)
def test_the_node_refuses_a_bad_attribute_before_anything_is_read(
    client, name, url, tmp_path, command, attributes, cause
):
    queue = client.create_queue(name)
    client.create_topic(name).subscribe(queue)
    flags = [f"--attribute={each}" for each in attributes]
    said, read = piped(tmp_path, "a\n", *command.split(), name, *flags, "--endpoint", url)
    assert (cause in said, read, queue.counts()) == (True, 0, (0, 0, 0))


def test_a_publish_may_have_more_attributes_than_a_send(run, client, name):
    client.create_topic(name).subscribe(queue := client.create_queue(name))
    run("topic", "publish", name, "m", *(f"--attribute=a{number}=1" for number in range(11)))
    [message] = queue.receive()
    assert len(json.loads(message.body)["MessageAttributes"]) == 11


def test_a_queue_is_not_made_its_own_dead_letter_queue_unasked(run, client, name):
    topic, own = client.create_topic(name), ["--dead-letter-queue", name]
    client.create_queue(name)
    warning = "its own dead-letter queue"
    assert warning in run("queue", "set", name, *own, status=1)
    assert warning in run("topic", "subscribe", name, name, *own, status=1, typed="n\n")
    run("topic", "subscribe", name, name)
    assert warning in run("topic", "set", name, "--subscription", name, *own, status=1, typed="n\n")
    [subscription] = topic.subscriptions()
    assert "RedrivePolicy" not in subscription.attributes | client.queue(name).attributes()


@pytest.mark.nodes
def test_a_key_needs_only_its_right_and_no_input_is_read_without_it(tmp_path, monkeypatch):
    with keyed_cluster(
        tmp_path, {"shop": {"send": ["topic:orders"], "consume": ["topic:news"]}}, size=1
    ) as one:
        sns = sdk.client(url := one.start().nodes[0].url, ADMIN, service="sns")
        for topic in "orders", "news":
            sns.create_topic(Name=topic)
        monkeypatch.setenv("QUORUMQ_ACCESS_KEY_ID", key("shop")[0])
        monkeypatch.setenv("QUORUMQ_SECRET_ACCESS_KEY", key("shop")[1])
        with BlockingClient(url) as client:
            client.topic("orders").publish("order 17")
        said, read = piped(tmp_path, "a\n", "topic", "publish", "news", "--endpoint", url)
    assert ("the right to send" in said, read) == (True, 0)


def test_send_takes_a_time_and_reads_no_input_if_the_delay_is_too_long(
    run, client, name, url, tmp_path
):
    queue = client.create_queue(name)
    at = f"{datetime.now(UTC) + timedelta(days=2):%FT%RZ}"
    assert "MaximumDelaySeconds" in run("send", name, "later", "--at", at, status=1)
    said, read = piped(tmp_path, "a\n", "send", name, "--at", at, "--endpoint", url)
    assert ("MaximumDelaySeconds" in said, read) == (True, 0)

    queue.set_attributes(MaximumDelaySeconds=3 * 86_400)
    run("send", name, "later", "--at", at)
    run("send", name, "later", "--delay-seconds", "86400")
    run("send", name, "now", "--at", "2001-01-01 09:00")
    assert queue.counts() == (1, 0, 2)
    assert "not a time such as" in run("send", name, "x", "--at", "tomorrow", status=2)
    assert "not both" in run("send", name, "x", "--at", at, "--delay-seconds", "0", status=2)
    assert "takes no --at" in run("send", "a.fifo", "x", "--at", at, status=2)


def test_set_asks_before_a_filter_or_a_deny_goes(run, client, name):
    deny = '{"Statement": [{"Effect": "Deny", "Action": "sns:DeleteTopic"}]}'
    topic = client.create_topic(name, Policy=deny)
    topic.subscribe(client.create_queue(name), filter={"kind": ["a"]})
    run("topic", "set", name, "--subscription", name, 'FilterPolicy={"kind": ["b"]}')

    for change, warning in (
        (["--subscription", name, "FilterPolicy="], "every message"),
        (["Policy="], "a Deny"),
    ):
        before = run("topic", "show", name)
        assert warning in run("topic", "set", name, *change, status=1, typed="n\n")
        assert run("topic", "show", name) == before
        assert run("topic", "set", name, *change, "--yes") != before


def test_publish_carries_the_trace_header_of_a_json_line(run, client, name):
    client.create_topic(name).subscribe(queue := client.create_queue(name), raw=True)
    run("topic", "publish", name, "--json", '{"body": "m", "trace_header": "Root=1-a"}')
    assert [each.trace_header for each in queue.receive()] == ["Root=1-a"]


def test_subscribe_asks_if_the_queue_would_drop_copies(run, client, name):
    topic, dead = client.create_topic(name), client.create_queue(f"{name}-dead")
    client.create_queue(name, MaximumMessageSize=1024)
    assert "will be dropped" in run("topic", "subscribe", name, name, status=1, typed="n\n")
    assert topic.subscriptions() == []

    run("topic", "subscribe", name, name, "--dead-letter-queue", dead.name)
    unlink = ["topic", "set", name, "--subscription", name, "--dead-letter-queue", ""]
    assert "will be dropped" in run(*unlink, status=1, typed="n\n")


@pytest.mark.parametrize(
    "arguments",
    [
        ("topic", "subscribe", "orders", "billing", "--filter", ""),
        ("topic", "set", "orders", "DisplayName=Orders", "--subscription", ""),
        ("topic", "show", ""),
        ("redrive", "dead", "--to", ""),
        ("queue", "list", "--profile", ""),
        ("backup", ""),
        ("apply", ""),
    ],
)
def test_an_empty_value_is_not_taken_for_one_that_was_left_out(run, arguments):
    assert "it is empty" in run(*arguments, status=2)


@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_a_tag_that_would_not_be_stored_is_refused(run, name, kind):
    run(kind, "create", name, "--tag", "a=1")
    run(kind, "create", name, "--tag", "a=1")
    assert " tags" in run(kind, "create", name, "--tag", "b=2", status=1)
    assert "both --tag and --untag" in run(
        kind, "set", name, "--tag", "a=2", "--untag", "a", status=2
    )
    assert json.loads(run(kind, "show", name, "--json"))["Tags"] == {"a": "1"}


def test_a_bad_name_is_refused_with_the_rule_that_sns_leaves_out(run):
    assert "letters, digits, hyphens" in run("topic", "create", "a b", status=1)
