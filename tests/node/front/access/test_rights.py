import json

import pytest

from quorumq.chaos.harness.processes import wait_for
from quorumq.node.front.actions import SQS_ACTIONS
from support.keys import FORMS, key, outcome
from support.protocols import arn_of, name_of, redrive_to
from support.sdk import counts, receive, send_all

DENIED = "AccessDenied"
ANY = {"send", "consume", "manage", "monitor"}
NEEDS = {
    "send": ["SendMessage", "SendMessageBatch"],
    "consume": [
        *("ReceiveMessage", "DeleteMessage", "DeleteMessageBatch"),
        *("ChangeMessageVisibility", "ChangeMessageVisibilityBatch"),
    ],
    "manage": [
        *("CreateQueue", "DeleteQueue", "PurgeQueue", "SetQueueAttributes", "TagQueue"),
        *("UntagQueue", "AddPermission", "RemovePermission", "CancelMessageMoveTask"),
    ],
    "any": [
        *("GetQueueUrl", "GetQueueAttributes", "ListQueueTags"),
        *("ListDeadLetterSourceQueues", "ListMessageMoveTasks"),
    ],
    "owner": ["StartMessageMoveTask"],  # manage, consume and send
}
RIGHT_FOR = {action: right for right, actions in NEEDS.items() for action in actions}


def valid_call(admin, queue, url, action):
    """Prepare the queue so that the action can succeed. Return a function that tries it."""
    parameters = {"QueueUrl": url}
    grant = {"Label": "label", "AWSAccountIds": ["1" * 12], "Actions": ["SendMessage"]}
    entry = {}
    if action.startswith("Send"):
        entry = {"MessageBody": "x"}
    elif action.startswith(("DeleteMessage", "Change")):
        admin.send_message(QueueUrl=url, MessageBody="x")
        entry = {"ReceiptHandle": receive(admin, url, VisibilityTimeout=600)[0]["ReceiptHandle"]}
        if action.startswith("Change"):
            entry["VisibilityTimeout"] = 600
    elif action in ("CreateQueue", "GetQueueUrl"):
        parameters = {"QueueName": name_of(url)}
    elif action == "RemovePermission":
        admin.add_permission(QueueUrl=url, **grant)
    elif "MoveTask" in action:
        parameters = {"SourceArn": arn_of(url)}
        source = queue(RedrivePolicy=redrive_to(url))
        if action.startswith("Cancel"):
            send_all(admin, url, ["x"] * 240)  # so that the task outlasts the test
            started = admin.start_message_move_task(
                **parameters, DestinationArn=arn_of(source), MaxNumberOfMessagesPerSecond=1
            )
            parameters = {"TaskHandle": started["TaskHandle"]}
    parameters |= {"Entries": [{"Id": "a", **entry}]} if action.endswith("Batch") else entry
    parameters |= {
        "SetQueueAttributes": {"Attributes": {"DelaySeconds": "1"}},
        "TagQueue": {"Tags": {"a": "b"}},
        "UntagQueue": {"TagKeys": ["a"]},
        "AddPermission": grant,
        "RemovePermission": {"Label": "label"},
    }.get(action, {})
    method = {name: method for method, name in admin.meta.method_to_api_mapping.items()}[action]
    return lambda caller: outcome(getattr(caller, method), **parameters)


def dead_letter(admin, url, body="dead"):
    admin.send_message(QueueUrl=url, MessageBody=body)
    assert receive(admin, url, VisibilityTimeout=0)
    assert receive(admin, url) == []


def ended_task(admin, url):
    def ended():
        [task] = admin.list_message_move_tasks(SourceArn=arn_of(url))["Results"]
        return task["Status"] != "RUNNING" and task

    return wait_for(ended, "the task to end")


def test_the_tables_of_actions_agree():
    assert {*RIGHT_FOR, "ListQueues"} == set(SQS_ACTIONS)
    assert len(SQS_ACTIONS) == 23


@pytest.mark.parametrize("action", RIGHT_FOR)
def test_each_action_needs_its_own_right_on_its_own_queue(sqs, admin, queue, action):
    attempt = valid_call(admin, queue, queue(), action)
    allowed = ANY if RIGHT_FOR[action] == "any" else {RIGHT_FOR[action]}
    for key_id in sorted({*ANY, "stranger", "nobody"} - allowed):
        assert attempt(sqs[key_id]) == DENIED, key_id
    for key_id in allowed:
        assert attempt(sqs[key_id]) == "ok", key_id


@pytest.mark.parametrize("action", RIGHT_FOR)
def test_a_policy_can_deny_each_action(sqs, admin, queue, action):
    deny = {"Effect": "Deny", "Action": f"sqs:{action}", "Condition": {}}
    deny["Principal"] = {"AWS": "arn:aws:iam::000000000000:user/owner"}
    url = queue(Policy=json.dumps({"Statement": deny}))
    attempt = valid_call(admin, queue, url, action)
    assert attempt(sqs["owner"]) == DENIED
    assert attempt(admin) == "ok"


def test_a_refusal_does_not_tell_whether_the_queue_exists(sqs, queue):
    present = queue()
    for url in present, present + "-absent":
        assert outcome(sqs["stranger"].get_queue_url, QueueName=name_of(url)) == DENIED
        assert outcome(sqs["stranger"].send_message, QueueUrl=url, MessageBody="\0") == DENIED
        redrive = {"QueueUrl": queue("other"), "Attributes": {"RedrivePolicy": redrive_to(url)}}
        assert outcome(sqs["stranger"].set_queue_attributes, **redrive) == DENIED


@pytest.mark.parametrize("form", FORMS)
def test_a_permitted_path_does_not_cover_another_queue_url(admin, queue, port, form):
    url, path = queue(), "/000000000000/" + name_of(queue("other"))
    request = form(port, "SendMessage", path, QueueUrl=url, MessageBody="x")
    assert request.signed(key("stranger")).send().outcome == (403, DENIED)
    assert counts(admin, url) == (0, 0, 0)


def test_a_receipt_handle_is_of_no_use_through_another_queue(sqs, admin, queue):
    url = queue()
    admin.send_message(QueueUrl=url, MessageBody="x")
    [message] = receive(admin, url, VisibilityTimeout=600)
    stolen = {"QueueUrl": queue("other"), "ReceiptHandle": message["ReceiptHandle"]}
    outcome(sqs["stranger"].change_message_visibility, **stolen, VisibilityTimeout=0)
    outcome(sqs["stranger"].delete_message, **stolen)
    assert counts(admin, url) == (0, 1, 0)


def test_a_retry_under_another_key_does_not_get_the_first_answer(admin, queue, port):
    url = queue(VisibilityTimeout="600")
    admin.send_message(QueueUrl=url, MessageBody="only once")
    request = FORMS[0](port, "ReceiveMessage", QueueUrl=url)
    request.headers["amz-sdk-invocation-id"] = "the same"
    assert "only once" in request.signed(key("consume")).send().text
    assert request.signed(key("send")).send().outcome == (403, DENIED)
    assert request.signed(key("owner")).send().text == "{}"


def test_a_pattern_matches_whole_names_and_listing_shows_only_those(sqs, admin):
    matching = ["a-in-b.fifo", "exact"]
    for name in *matching, "exactly", "inexact", "EXACT", "a-in-b-fifo":
        admin.create_queue(QueueName=name, Attributes={"FifoQueue": "true"} if "." in name else {})
    pages = sqs["patterned"].get_paginator("list_queues").paginate(PaginationConfig={"PageSize": 1})
    assert [name_of(url) for page in pages for url in page["QueueUrls"]] == matching
    assert "QueueUrls" not in sqs["nobody"].list_queues()


def test_dead_letter_sources_are_listed_only_to_keys_with_a_right_on_them(sqs, queue):
    dead = queue()
    ours, _ = (queue(prefix, RedrivePolicy=redrive_to(dead)) for prefix in ("ours", "other"))
    answer = sqs["monitor"].list_dead_letter_source_queues(QueueUrl=dead, MaxResults=1)
    assert (answer["queueUrls"], answer.get("NextToken")) == ([ours], None)


@pytest.mark.parametrize(
    ("key_id", "source", "target", "expected"),
    [
        ("blind", "ours", "other", DENIED),
        ("mute", "other", "ours", DENIED),
        ("blind", "other", "ours", "ok"),
        ("mute", "ours", "other", "ok"),
    ],
)
def test_moving_messages_needs_consume_here_and_send_there(
    sqs, queue, key_id, source, target, expected
):
    caller, here, there = sqs[key_id], queue(source), queue(target)
    queue(RedrivePolicy=redrive_to(here))
    move = {"SourceArn": arn_of(here), "DestinationArn": arn_of(there)}
    assert outcome(caller.start_message_move_task, **move) == expected
    redrive = {"Attributes": {"RedrivePolicy": redrive_to(there)}}
    assert outcome(caller.set_queue_attributes, QueueUrl=here, **redrive) == expected
    name = name_of(here) + "-new"
    assert outcome(caller.create_queue, QueueName=name, **redrive) == expected


@pytest.mark.parametrize(
    ("denied", "end"),
    [("ReceiveMessage", "here"), ("DeleteMessage", "here"), ("SendMessage", "there")],
)
def test_a_move_task_is_no_way_around_a_deny(sqs, queue, denied, end):
    deny = json.dumps({"Statement": {"Effect": "Deny", "Action": f"sqs:{denied}"}})
    here, there = (queue(Policy=deny if end == each else "") for each in ("here", "there"))
    queue(RedrivePolicy=redrive_to(here))
    move = {"SourceArn": arn_of(here), "DestinationArn": arn_of(there)}
    assert outcome(sqs["owner"].start_message_move_task, **move) == DENIED


@pytest.mark.parametrize(("denied", "end"), [("ReceiveMessage", "here"), ("SendMessage", "there")])
def test_a_redrive_policy_is_no_way_around_a_deny(sqs, queue, denied, end):
    deny = json.dumps({"Statement": {"Effect": "Deny", "Action": f"sqs:{denied}"}})
    here, there = (queue(Policy=deny if end == each else "") for each in ("here", "there"))
    redrive = {"QueueUrl": here, "Attributes": {"RedrivePolicy": redrive_to(there)}}
    assert outcome(sqs["owner"].set_queue_attributes, **redrive) == DENIED


def test_a_task_returns_messages_only_to_queues_that_its_key_may_send_to(sqs, admin, queue):
    dead = queue("other")
    permitted, forbidden = (
        queue(each, RedrivePolicy=redrive_to(dead)) for each in ("other", "ours")
    )
    dead_letter(admin, permitted)
    dead_letter(admin, forbidden)

    sqs["mute"].start_message_move_task(SourceArn=arn_of(dead))
    assert ended_task(admin, dead)["FailureReason"] == "AccessDenied"
    assert [counts(admin, url)[0] for url in (permitted, forbidden, dead)] == [1, 0, 1]

    admin.start_message_move_task(SourceArn=arn_of(dead))
    assert ended_task(admin, dead)["Status"] == "COMPLETED"
    assert counts(admin, forbidden)[0] == 1


def test_recreating_a_dead_letter_queue_needs_consume_on_its_sources(sqs, admin, queue):
    dead = queue("other")
    source, name = queue(RedrivePolicy=redrive_to(dead)), name_of(dead)
    assert outcome(sqs["stranger"].create_queue, QueueName=name) == "ok"  # it changes nothing

    admin.delete_queue(QueueUrl=dead)
    assert outcome(sqs["stranger"].create_queue, QueueName=name) == DENIED
    assert outcome(sqs["blind"].create_queue, QueueName=name) == DENIED

    assert outcome(sqs["mute"].create_queue, QueueName=name) == "ok"
    dead_letter(admin, source)
    assert counts(admin, dead) == (1, 0, 0)
