import json

from support.protocols import (
    INVALID,
    arn_of,
    attributes_of,
    bodies,
    delete,
    name_of,
    redrive_to,
    refused,
    send,
)
from support.sdk import counts, new_queue, receive

TEXT = {"DataType": "String", "StringValue": "v"}


def change(sqs, url, name, value):
    text = value if isinstance(value, str) else json.dumps(value)
    sqs.set_queue_attributes(QueueUrl=url, Attributes={name: text})
    return attributes_of(sqs, url).get(name)


def test_a_redrive_policy_reads_back_compact_until_it_is_emptied(sqs, url):
    source = new_queue(sqs)
    given = {"maxReceiveCount": "1000", "deadLetterTargetArn": arn_of(url)}
    compact = f'{{"deadLetterTargetArn":"{arn_of(url)}","maxReceiveCount":1000}}'
    assert change(sqs, source, "RedrivePolicy", given) == compact
    assert change(sqs, source, "RedrivePolicy", "") is None


def test_a_bad_redrive_policy_is_refused(sqs, url, fifo):
    source, good = new_queue(sqs), json.loads(redrive_to(url))
    for bad in [
        {"deadLetterTargetArn": arn_of(url)},
        {"maxReceiveCount": 1},
        good | {"extra": 1},
        *(good | {"maxReceiveCount": count} for count in (0, 1001, "many", 1.5, True, None)),
        *(good | {"deadLetterTargetArn": arn} for arn in ("x", 1, arn_of("none"), arn_of(fifo))),
    ]:
        with refused(INVALID, "RedrivePolicy"):
            change(sqs, source, "RedrivePolicy", bad)
    for bad in "text", "[]":
        with refused("InvalidAttributeValue", "RedrivePolicy"):
            change(sqs, source, "RedrivePolicy", bad)


def test_the_receive_after_the_last_allowed_moves_a_message_whole_and_goes_on(sqs):
    target = new_queue(sqs, DelaySeconds=900, MaximumMessageSize=1024)
    source = new_queue(sqs, RedrivePolicy=redrive_to(target, 2), VisibilityTimeout=0)
    extras = {"MessageAttributes": {"a": TEXT}, "MessageSystemAttributes": {"AWSTraceHeader": TEXT}}
    send(sqs, source, "x" * 2000, "tenant", **extras)
    receive(sqs, source)
    [last] = receive(sqs, source, MessageAttributeNames=["All"])
    assert (counts(sqs, source), counts(sqs, target)) == ((1, 0, 0), (0, 0, 0))

    send(sqs, source, "next", "tenant")
    assert bodies(receive(sqs, source, 1)) == ["next"]
    assert delete(sqs, source, last) == {}  # too late: the copy stays
    [dead] = receive(sqs, target, MessageAttributeNames=["All"])
    added = {"ApproximateReceiveCount": "3", "DeadLetterQueueSourceArn": arn_of(source)}
    assert dead == last | {
        "Attributes": last["Attributes"] | added,
        "ReceiptHandle": dead["ReceiptHandle"],
    }


def test_a_fifo_move_unblocks_the_group_and_renames_the_message(sqs, fifo):
    source = new_queue(sqs, fifo=True, RedrivePolicy=redrive_to(fifo))
    sent = send(sqs, source, "poison")
    send(sqs, source, "next")
    receive(sqs, source, 1, VisibilityTimeout=0)
    assert bodies(receive(sqs, source, 1)) == ["next"]
    [dead] = receive(sqs, fifo)
    assert dead["MessageId"] == dead["Attributes"]["MessageDeduplicationId"] == sent["MessageId"]
    assert dead["Attributes"]["SequenceNumber"] > sent["SequenceNumber"]
    assert dead["Attributes"]["MessageGroupId"] == "g"


def test_delivery_goes_on_if_the_target_is_gone_or_is_the_queue_itself(sqs, url):
    orphan, circular = new_queue(sqs, RedrivePolicy=redrive_to(url)), new_queue(sqs)
    sqs.delete_queue(QueueUrl=url)
    change(sqs, circular, "RedrivePolicy", redrive_to(circular))
    for source in orphan, circular:
        send(sqs, source, "kept")
        for _ in range(3):
            assert bodies(receive(sqs, source, VisibilityTimeout=0)) == ["kept"]


def test_the_allow_policy_decides_who_may_name_a_target(sqs, url):
    listed, other = new_queue(sqs), new_queue(sqs)
    policy = {"redrivePermission": "byQueue", "sourceQueueArns": [arn_of(listed)]}
    assert json.loads(change(sqs, url, "RedriveAllowPolicy", policy)) == policy
    change(sqs, listed, "RedrivePolicy", redrive_to(url))
    with refused(INVALID, "RedriveAllowPolicy"):
        change(sqs, other, "RedrivePolicy", redrive_to(url))

    change(sqs, url, "RedriveAllowPolicy", {"redrivePermission": "denyAll"})
    with refused(INVALID, "RedriveAllowPolicy"):
        new_queue(sqs, RedrivePolicy=redrive_to(url))
    send(sqs, listed)
    for _ in range(2):
        receive(sqs, listed, VisibilityTimeout=0)
    assert counts(sqs, url) == (1, 0, 0)

    assert change(sqs, url, "RedriveAllowPolicy", "") is None
    assert change(sqs, other, "RedrivePolicy", redrive_to(url))


def test_a_bad_allow_policy_is_refused(sqs, url):
    for bad in "text", {}, {"redrivePermission": "some"}, {"redrivePermission": ["allowAll"]}:
        with refused("InvalidAttributeValue", "RedriveAllowPolicy"):
            change(sqs, url, "RedriveAllowPolicy", bad)
    arn = arn_of(url)
    for permission, arns in [
        ("byQueue", []), ("byQueue", [arn] * 11), ("byQueue", ["x"]), ("allowAll", [arn]),
    ]:  # fmt: skip
        bad = {"redrivePermission": permission, "sourceQueueArns": arns}
        with refused(INVALID, "RedriveAllowPolicy"):
            change(sqs, url, "RedriveAllowPolicy", bad)


def test_the_sources_of_a_target_are_listed_in_pages(sqs, url):
    def page(**parameters):
        answer = sqs.list_dead_letter_source_queues(QueueUrl=url, **parameters)
        return list(map(name_of, answer.get("queueUrls", []))), answer.get("NextToken")

    assert page() == ([], None)
    names = sorted(name_of(new_queue(sqs, RedrivePolicy=redrive_to(url))) for _ in range(3))
    assert page() == (names, None)
    first, token = page(MaxResults=2)
    assert (first, page(MaxResults=2, NextToken=token)) == (names[:2], (names[2:], None))
