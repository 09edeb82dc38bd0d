"""`quorumq export` and `apply`, and a node's warning that a declared queue differs."""

import json
import signal
import tomllib

import pytest
import tomli_w

from support import sdk
from support.operator import quorumq, refusal, wait_for_log

DENY = json.dumps({"Statement": [{"Effect": "Deny", "Action": "sqs:TagQueue"}]})
TABLES = {
    "a": {"dead_letter_queue": "b", "max_receive_count": 2, "tags": {"é k": "v\tw", "fifo": ""}},
    "b": {
        "dead_letter_queue": "a",
        "max_receive_count": 3,
        "RedriveAllowPolicy": '{"redrivePermission":"denyAll"}',
    },
    "c": {"Policy": DENY, "tags": {"k": "v"}, "VisibilityTimeout": 0, "KmsMasterKeyId": "123"},
    "c.fifo": {"ContentBasedDeduplication": True},
}


@pytest.fixture
def apply(shell, tmp_path):
    def apply(text, *flags, run=quorumq, **more):
        (path := tmp_path / "queues.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return run("apply", path, *flags, **shell | more)

    return apply


def test_what_is_applied_is_exported_whatever_order_its_links_need(apply, shell):
    text = tomli_w.dumps({"queues": TABLES})
    assert "Create c.fifo\n  ContentBasedDeduplication: false -> true" in apply(text, "--dry-run")
    assert tomllib.loads(quorumq("export", **shell)) == {"queues": {}}

    assert "created or changed: 4" in apply(text)
    exported = quorumq("export", **shell)
    expected = TABLES | {"c": TABLES["c"] | {"SqsManagedSseEnabled": False}}
    assert tomllib.loads(exported)["queues"] == expected
    assert apply(exported) == apply(text) == "Queues that are as they should be: 4\n"
    assert list(tomllib.loads(quorumq("export", "c*", **shell))["queues"]) == ["c", "c.fifo"]


def test_it_makes_a_queue_match_deletes_none_and_asks_before_harm(apply, ours, shell):
    settings = {"VisibilityTimeout": "99", "Policy": DENY.replace("TagQueue", "PurgeQueue")}
    ours.create_queue(QueueName="jobs", Attributes=settings, tags={"old": "1"})
    ours.create_queue(QueueName="dead", Attributes={"DelaySeconds": "5"})
    ours.create_queue(QueueName="other")
    sdk.send_all(ours, "jobs", ["kept"])
    before = quorumq("export", **shell)

    text = '[queues.jobs]\nMessageRetentionPeriod = 60\ndead_letter_queue = "dead"\n'
    asked = apply(text, run=refusal)
    for words in "jobs has 1 messages", "loses or changes a Deny", shell["QUORUMQ_ENDPOINT"]:
        assert words in asked
    assert quorumq("export", **shell) == before

    apply(text, typed="y\n")
    assert tomllib.loads(quorumq("export", **shell))["queues"] == {
        "dead": {"DelaySeconds": 5},
        "jobs": {"MessageRetentionPeriod": 60, "dead_letter_queue": "dead", "max_receive_count": 5},
        "other": {},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[queues.bad]\nVisibilityTimout = 1", "Unknown Attribute VisibilityTimout"),
        ('[queues.b.fifo]\nFifoThroughputLimit = "perMessageGroupId"', "DeduplicationScope must"),
        (f"[queues.bad]\nPolicy = '{DENY.replace('TagQueue', 'Nope')}'", "cannot evaluate"),
        ("[queue.bad]", "Did you mean 'queues'?"),
    ],
)
def test_a_bad_file_changes_nothing(apply, ours, text, cause):
    assert cause in apply(f"[queues.good]\n{text}", run=refusal)
    assert "QueueUrls" not in ours.list_queues()


def test_a_reload_creates_declared_queues_and_a_difference_is_logged(node, ours, tmp_path):
    (tmp_path / "quorumq.toml").write_text("[queues.jobs]\nVisibilityTimeout = 120\n")
    node.signal(signal.SIGHUP)
    wait_for_log(node, "key=- client=config action=CreateQueue target=jobs")
    ours.set_queue_attributes(QueueUrl="jobs", Attributes={"VisibilityTimeout": "5"})
    wait_for_log(node, "The queue jobs differs from its table")
    assert node.log_path.read_text().count("would change: VisibilityTimeout: 5 -> 120.") == 1
