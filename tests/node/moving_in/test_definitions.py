"""`quorumq export` and `apply`, and a node's warning that a declared queue differs."""

import json
import signal
import tomllib

import pytest
import tomli_w

from support import sdk
from support.operator import quorumq, refusal, wait_for_log

pytestmark = pytest.mark.nodes

DENY = json.dumps({"Statement": [{"Effect": "Deny", "Action": "sqs:TagQueue"}]})
ACCOUNT = {"account_id": "000000000000", "region": "us-east-1"}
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
    assert tomllib.loads(quorumq("export", **shell)) == ACCOUNT | {"queues": {}}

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


def test_a_list_of_allowed_sources_is_never_lifted_to_make_a_link(apply, node, ours):
    def allowing(*names):
        arns = [sdk.queue_arn(name) for name in names]
        policy = {"redrivePermission": "byQueue", "sourceQueueArns": arns}
        return {"RedriveAllowPolicy": json.dumps(policy)}

    ours.create_queue(QueueName="dead", Attributes=allowing("early"))
    link = {"dead_letter_queue": "dead"}
    tables = {"dead": allowing("late"), "early": link, "late": link}
    with_a_stranger = tomli_w.dumps({"queues": tables | {"never": link}})
    assert "does not let never use it" in apply(with_a_stranger, run=refusal)
    assert len(ours.list_queues()["QueueUrls"]) == 1

    apply(tomli_w.dumps({"queues": tables}))
    assert len(ours.list_dead_letter_source_queues(QueueUrl="dead")["queueUrls"]) == 2
    assert node.log_path.read_text().count("action=SetQueueAttributes target=dead") == 1


def test_the_plan_shows_where_two_long_policies_differ(apply, ours):
    def sparing(key_id):
        deny = {"Sid": "x" * 400, "Effect": "Deny", "Action": "sqs:PurgeQueue"}
        return json.dumps(
            {"Statement": deny | {"Condition": {"StringNotEquals": {"aws:username": key_id}}}}
        )

    ours.create_queue(QueueName="jobs", Attributes={"Policy": sparing("before")})
    plan = apply(tomli_w.dumps({"queues": {"jobs": {"Policy": sparing("after")}}}), "--dry-run")
    assert ('"before"' in plan, '"after"' in plan, "x" * 200 in plan) == (True, True, False)


def test_a_deny_from_a_file_of_another_account_holds(apply, ours):
    deny = {"Effect": "Deny", "Action": "*", "Resource": "arn:aws:sqs:eu-west-1:123456789012:*"}
    tables = {name: {"Policy": {"Statement": [deny]}} for name in ("jobs", "tags", "Policy")}
    apply(tomli_w.dumps({"account_id": "123456789012", "queues": tables}))
    for name in tables:
        with pytest.raises(ours.exceptions.ClientError, match="AccessDenied"):
            ours.purge_queue(QueueUrl=name)
    assert "account_id" in apply('account_id = "12"\n[queues.jobs]', run=refusal)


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
