"""Names, URLs, the life of a queue, purging and listing."""

import uuid

import pytest

from support.protocols import (
    INVALID,
    MISSING,
    arn_of,
    attributes_of,
    bodies,
    delete,
    hide,
    name_of,
    refused,
    result,
    send,
)
from support.sdk import counts, new_queue, receive

FIFO = {"FifoQueue": "true"}
# Each of these requests would also be refused on a queue that exists.
BY_URL = [
    "set_queue_attributes", "send_message", "send_message_batch", "delete_message",
    "delete_message_batch", "change_message_visibility", "change_message_visibility_batch",
    "tag_queue", "untag_queue", "add_permission", "remove_permission",
]  # fmt: skip
BY_URL_ALONE = [
    "delete_queue", "purge_queue", "get_queue_attributes", "receive_message", "list_queue_tags",
    "list_dead_letter_source_queues",
]  # fmt: skip


@pytest.fixture
def name():
    return f"q{uuid.uuid4().hex}"


@pytest.mark.usefixtures("shared_cluster")
def test_every_node_gives_a_url_with_its_own_host(sqs, name):
    created = sqs.clients[0].create_queue(QueueName=name)["QueueUrl"]
    assert created == f"{sqs.clients[0].meta.endpoint_url}/000000000000/{name}"
    for each in sqs.clients:
        found = each.get_queue_url(QueueName=name, QueueOwnerAWSAccountId="000000000000")
        assert found["QueueUrl"] == f"{each.meta.endpoint_url}/000000000000/{name}"


def test_a_queue_is_found_by_its_path_or_bare_name(sqs, url):
    name = name_of(url)
    for address in name, f"/000000000000/{name}", f"https://localhost:1/000000000000/{name}/":
        assert attributes_of(sqs, address)["QueueArn"] == arn_of(url)
    for address in name.upper(), f"http://localhost/111111111111/{name}":
        with refused("QueueDoesNotExist"):
            attributes_of(sqs, address)
    with refused("QueueDoesNotExist"):
        sqs.get_queue_url(QueueName=name, QueueOwnerAWSAccountId="111111111111")
    with refused("InvalidAddress"):
        attributes_of(sqs, f"http://localhost/a/b/{name}")


def test_a_name_has_up_to_80_characters_with_its_suffix(sqs, name):
    for longest, attributes in (name.ljust(80, "_"), {}), (name.ljust(75, "-") + ".fifo", FIFO):
        assert sqs.create_queue(QueueName=longest, Attributes=attributes)["QueueUrl"].endswith(
            longest
        )
        with refused(INVALID, "QueueName"):
            sqs.create_queue(QueueName="x" + longest, Attributes=attributes)


def test_a_bad_name_is_refused(sqs):
    for bad in "a b", "a.b", "é", "a/b", "a\n", "a.fifo":
        with refused(INVALID, "QueueName"):
            sqs.create_queue(QueueName=bad)
    for bad in "plain", ".fifo", "a.FIFO":
        with refused(INVALID, "QueueName"):
            sqs.create_queue(QueueName=bad, Attributes=FIFO)


def test_creating_again_compares_only_what_is_given_with_current_values(sqs, name):
    def create(**attributes):
        return name_of(sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"])

    create(DelaySeconds="5", Policy='{"a": 1, "b": 2}')
    assert create() == name
    assert create(DelaySeconds="05", SqsManagedSseEnabled="TRUE", Policy='{"b":2,"a":1}') == name
    with refused("QueueNameExists", "VisibilityTimeout"):
        create(DelaySeconds="5", VisibilityTimeout="31")

    sqs.set_queue_attributes(QueueUrl=name, Attributes={"DelaySeconds": "6"})
    assert create(DelaySeconds="6") == name
    with refused("QueueNameExists", "DelaySeconds"):
        create(DelaySeconds="5")


def test_a_deleted_queues_name_is_free_at_once_and_its_messages_are_gone(sqs, url):
    send(sqs, url)
    assert result(sqs.delete_queue(QueueUrl=url)) == {}
    with refused("QueueDoesNotExist", "The specified queue does not exist"):
        sqs.get_queue_url(QueueName=name_of(url))
    sqs.create_queue(QueueName=name_of(url))
    assert counts(sqs, url) == (0, 0, 0)


def test_a_missing_queue_is_reported_before_anything_else(sqs, name):
    for action in BY_URL + BY_URL_ALONE:
        with refused("QueueDoesNotExist"):
            getattr(sqs, action)(QueueUrl=name)


def test_a_missing_parameter_is_named(sqs, url):
    for action in BY_URL + BY_URL_ALONE:
        with refused(MISSING, "QueueUrl"):
            getattr(sqs, action)()
    for action, given, absent in [
        ("create_queue", {}, "QueueName"),
        ("get_queue_url", {}, "QueueName"),
        ("start_message_move_task", {}, "SourceArn"),
        ("list_message_move_tasks", {}, "SourceArn"),
        ("cancel_message_move_task", {}, "TaskHandle"),
    ]:
        with refused(MISSING, absent):
            getattr(sqs, action)(**given)
    for action, given, absent in [
        ("set_queue_attributes", {}, "Attribute"),
        ("send_message", {}, "MessageBody"),
        ("delete_message", {}, "ReceiptHandle"),
        ("change_message_visibility", {"VisibilityTimeout": 1}, "ReceiptHandle"),
        ("change_message_visibility", {"ReceiptHandle": "h"}, "VisibilityTimeout"),
        ("tag_queue", {}, "Tags"),
        ("untag_queue", {"TagKeys": []}, "TagKeys"),
        ("add_permission", {}, "Label"),
        ("add_permission", {"Label": "l", "Actions": ["*"]}, "AWSAccountIds"),
        ("add_permission", {"Label": "l", "AWSAccountIds": ["1" * 12]}, "Actions"),
        ("remove_permission", {}, "Label"),
    ]:
        with refused(MISSING, absent):
            getattr(sqs, action)(QueueUrl=url, **given)


def test_a_purge_takes_messages_in_every_state_and_may_be_repeated(sqs, url):
    send(sqs, url)
    [held] = receive(sqs, url)
    send(sqs, url)
    send(sqs, url, DelaySeconds=900)
    assert counts(sqs, url) == (1, 1, 1)
    for _ in range(2):
        assert result(sqs.purge_queue(QueueUrl=url)) == {}
        assert counts(sqs, url) == (0, 0, 0)

    send(sqs, url, "later")
    assert delete(sqs, url, held) == {}
    with refused(INVALID, "does not exist"):
        hide(sqs, url, held, 0)
    assert bodies(receive(sqs, url)) == ["later"]


def test_a_purge_forgets_deduplication_ids(sqs):
    url = new_queue(sqs, fifo=True)
    send(sqs, url, "once")
    sqs.purge_queue(QueueUrl=url)
    send(sqs, url, "once")
    assert bodies(receive(sqs, url)) == ["once"]


def test_queues_are_listed_by_prefix_in_name_order_and_in_pages(sqs, name):
    def page(**parameters):
        answer = sqs.list_queues(QueueNamePrefix=name, **parameters)
        return "".join(url[-1] for url in answer["QueueUrls"]), answer.get("NextToken")

    for letter in "dbac":
        sqs.create_queue(QueueName=name + letter)
    assert page() == page(MaxResults=4) == ("abcd", None)
    assert result(sqs.list_queues(QueueNamePrefix=name.upper())) == {}

    first, token = page(MaxResults=2)
    sqs.delete_queue(QueueUrl=name + "b")
    assert (first, page(MaxResults=2, NextToken=token)) == ("ab", ("cd", None))
    for parameters in {"MaxResults": 0}, {"MaxResults": 1001}, {"NextToken": "forged"}:
        with refused(INVALID, *parameters):
            page(**parameters)
