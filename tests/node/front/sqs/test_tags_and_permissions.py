import json

from support.protocols import INVALID, arn_of, attributes_of, name_of, refused, result
from support.sdk import new_queue

ONE, TWO = "111111111111", "222222222222"


def tags_of(sqs, url):
    return sqs.list_queue_tags(QueueUrl=url).get("Tags")


def set_policy(sqs, url, text):
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": text})


def permit(sqs, url, label, accounts=(ONE,), actions=("SendMessage",)):
    return sqs.add_permission(QueueUrl=url, Label=label, AWSAccountIds=accounts, Actions=actions)


def test_tags_merge_overwrite_and_go(sqs, url):
    assert tags_of(sqs, url) is None
    sqs.tag_queue(QueueUrl=url, Tags={"a": "1", "A": "2"})
    assert result(sqs.tag_queue(QueueUrl=url, Tags={"a": "", "é _.:/=+-@": "日本"})) == {}
    assert tags_of(sqs, url) == {"a": "", "A": "2", "é _.:/=+-@": "日本"}
    assert result(sqs.untag_queue(QueueUrl=url, TagKeys=["A", "é _.:/=+-@", "absent"])) == {}
    assert tags_of(sqs, url) == {"a": ""}


def test_tags_are_set_at_creation_but_not_by_creating_again(sqs, url):
    name = name_of(url) + "-tagged"
    sqs.create_queue(QueueName=name, tags={"team": "a"})
    sqs.create_queue(QueueName=name, tags={"team": "b"})
    assert tags_of(sqs, name) == {"team": "a"}


def test_a_tag_must_keep_the_rules(sqs, url):
    for bad in {"": "v"}, {"k" * 129: "v"}, {"k": "v" * 257}, {"aws:k": "v"}, {"k": "<"}:
        with refused(INVALID, "Tags"):
            sqs.tag_queue(QueueUrl=url, Tags={"good": "v"} | bad)
    sqs.tag_queue(QueueUrl=url, Tags={"k" * 128: "v" * 256})
    assert tags_of(sqs, url) == {"k" * 128: "v" * 256}


def test_a_queue_holds_200_tags(sqs, url):
    sqs.tag_queue(QueueUrl=url, Tags={f"k{number}": "v" for number in range(200)})
    with refused(INVALID, "200"):
        sqs.tag_queue(QueueUrl=url, Tags={"more": "v"})
    assert len(tags_of(sqs, url)) == 200


def test_a_policy_reads_back_as_written_until_it_is_emptied(sqs):
    text = '{ "Statement": {"Sid": "<é>", "Effect": "Allow", "N": [1.5, 10]} }'
    url = new_queue(sqs, Policy=text)
    assert attributes_of(sqs, url)["Policy"] == text
    set_policy(sqs, url, "")
    assert "Policy" not in attributes_of(sqs, url)


def test_a_policy_must_be_json_that_every_parser_can_read(sqs, url):
    numbers = [f'{{"a": {number}}}' for number in ("NaN", "-Infinity", "1e999", "9" * 1000)]
    for bad in "text", "[]", '{"Statement": [1]}', '{"a": "%s"}' % ("x" * 20_480), *numbers:
        with refused("InvalidAttributeValue", "Policy"):
            set_policy(sqs, url, bad)


def test_permissions_are_statements_of_the_policy(sqs, url):
    assert result(permit(sqs, url, "one")) == {}
    permit(sqs, url, "two", [ONE, TWO], ["ReceiveMessage", "*"])
    common = {"Effect": "Allow", "Resource": arn_of(url)}
    roots = [f"arn:aws:iam::{account}:root" for account in (ONE, TWO)]
    first = {"Sid": "one", "Principal": {"AWS": roots[0]}, "Action": "SQS:SendMessage"}
    second = {"Sid": "two", "Principal": {"AWS": roots}, "Action": ["SQS:ReceiveMessage", "SQS:*"]}
    assert json.loads(attributes_of(sqs, url)["Policy"]) == {
        "Version": "2008-10-17",
        "Id": f"{arn_of(url)}/SQSDefaultPolicy",
        "Statement": [first | common, second | common],
    }

    assert result(sqs.remove_permission(QueueUrl=url, Label="one")) == {}
    assert json.loads(attributes_of(sqs, url)["Policy"])["Statement"] == [second | common]
    sqs.remove_permission(QueueUrl=url, Label="two")
    assert "Policy" not in attributes_of(sqs, url)


def test_a_permission_must_keep_the_rules(sqs, url):
    permit(sqs, url, "taken")
    for label in "taken", "a b", "l" * 81:
        with refused(INVALID, "Label"):
            permit(sqs, url, label)
    with refused(INVALID, "Label"):
        sqs.remove_permission(QueueUrl=url, Label="unknown")
    with refused(INVALID, "AWSAccountIds"):
        permit(sqs, url, "new", accounts=["12"])
    with refused(INVALID, "Dance"):
        permit(sqs, url, "new", actions=["Dance"])
    with refused("OverLimit", "7"):
        permit(sqs, url, "new", actions=["SendMessage"] * 8)
