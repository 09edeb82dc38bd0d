"""FIFO topics: order, and deduplication of their own."""

import hashlib
import json

from support import protocols, sdk
from support.sns_calls import (
    RAW,
    dead_letters_to,
    invalid,
    publish,
    publish_batch,
    set_topic,
    subscribed,
    take,
    taken,
)


def ids(group="g", deduplication="d"):
    return {"MessageGroupId": group, "MessageDeduplicationId": deduplication}


def ids_of(message):
    return {name: value for name, value in message["Attributes"].items() if name in ids()}


def test_a_publish_needs_a_group_and_a_deduplication_id(sns, fifo_topic):
    with invalid("Invalid parameter: The MessageGroupId parameter is required for FIFO topics"):
        publish(sns, fifo_topic, MessageDeduplicationId="d")
    with invalid(
        "Invalid parameter: The topic should either have ContentBasedDeduplication enabled or "
        "MessageDeduplicationId provided explicitly"
    ):
        publish(sns, fifo_topic, MessageGroupId="g")
    for bad in "", "d" * 129, "a b":
        with invalid():
            publish(sns, fifo_topic, **ids("g", bad))


def test_a_fifo_queue_gets_the_order_the_ids_and_an_unsigned_envelope(sns, sqs, fifo_topic):
    url = subscribed(sns, sqs, fifo_topic, fifo=True)
    answers = [publish(sns, fifo_topic, "same", **ids("g", str(n))) for n in range(5)]
    numbers = [int(answer["SequenceNumber"]) for answer in answers]
    assert numbers == sorted(set(numbers))

    copies = take(sqs, url)
    assert list(map(ids_of, copies)) == [ids("g", str(n)) for n in range(5)]
    for copy, answer in zip(copies, answers, strict=True):
        envelope = json.loads(copy["Body"])
        assert envelope.items() >= answer.items()
        assert " ".join(envelope) == (
            "Type MessageId SequenceNumber TopicArn Message Timestamp UnsubscribeURL"
        )
        assert copy["Attributes"]["SequenceNumber"].isdigit()


def test_a_duplicate_gets_the_first_answer_and_reaches_no_queue(sns, sqs, fifo_topic):
    standard = subscribed(sns, sqs, fifo_topic, **RAW)
    first = publish(sns, fifo_topic, "first", **ids())
    late = subscribed(sns, sqs, fifo_topic, fifo=True, **RAW)
    assert publish(sns, fifo_topic, "again", **ids("another")) == first
    batch = publish_batch(sns, fifo_topic, ids(), ids("g", "e"), ids("g", "e"))["Successful"]
    old, new, repeated = ({name: each[name] for name in first} for each in batch)
    assert first == old != new == repeated

    assert taken(sqs, late) == ["m"]
    assert [(each["Body"], ids_of(each)) for each in take(sqs, standard)] == [
        ("first", {}),
        ("m", {}),
    ]


def test_the_scope_narrows_deduplication_to_a_group_and_no_topic_shares_it(sns, fifo_topic):
    set_topic(sns, fifo_topic, FifoThroughputScope="MessageGroup")
    one, other, again = (publish(sns, fifo_topic, **ids(group)) for group in "aba")
    assert one == again != other
    assert publish(sns, sdk.new_topic(sns, fifo=True), **ids("a")) != one


def test_the_id_from_the_content_is_the_hash_of_the_published_message(sns, sqs, fifo_topic):
    url = subscribed(sns, sqs, fifo_topic, fifo=True)
    set_topic(sns, fifo_topic, ContentBasedDeduplication="true")
    for subject in "ab":
        publish(sns, fifo_topic, "é", MessageGroupId="g", Subject=subject)
    publish(sns, fifo_topic, "é", **ids())
    digest = hashlib.sha256("é".encode()).hexdigest()
    assert list(map(ids_of, take(sqs, url))) == [ids("g", digest), ids()]


def test_the_queues_own_window_applies_as_well(sns, sqs, fifo_topic):
    seen, fresh = (subscribed(sns, sqs, fifo_topic, fifo=True, **RAW) for _ in range(2))
    protocols.send(sqs, seen, "sent", **ids())
    publish(sns, fifo_topic, "published", **ids())
    assert (taken(sqs, seen), taken(sqs, fresh)) == (["sent"], ["published"])


def test_a_dead_letter_queue_gets_the_ids_that_the_queue_would_have(
    sns, sqs, fifo_topic, fifo, url
):
    sdk.subscribe(sns, fifo_topic, "absent.fifo", **dead_letters_to(fifo))
    sdk.subscribe(sns, fifo_topic, "absent", **dead_letters_to(url))
    publish(sns, fifo_topic, **ids())
    assert [ids_of(copy) for dead in (fifo, url) for copy in take(sqs, dead)] == [ids(), {}]
