"""Requests that are written by hand, and the XML that answers them."""

import json
import uuid
from urllib.parse import urlencode
from xml.etree import ElementTree

from support import protocols, sdk
from support.sns_calls import ACCOUNT, MISSING, RAW, of_topic, subscribed, take, text

SNS = "{http://sns.amazonaws.com/doc/2010-03-31/}"


def call(node, action, **fields):
    return protocols.post_form(node, {"Action": action} | fields)


def outline(response):
    """The names of all elements in order, with SNS's namespace left out."""
    root = ElementTree.fromstring(response.body)
    assert root.tag.startswith(SNS)
    return " ".join(element.tag.removeprefix(SNS) for element in root.iter())


def test_without_a_version_the_action_decides_and_may_be_in_the_query_string(node):
    fields = {"Action": "CreateTopic", "Name": f"t-{uuid.uuid4()}"}
    for response in (
        protocols.post_form(node, fields),
        protocols.post_form(node, {}, path=f"/?{urlencode(fields)}"),
        protocols.request(node, method="GET", path=f"/?{urlencode(fields)}"),
    ):
        assert outline(response) == (
            "CreateTopicResponse CreateTopicResult TopicArn ResponseMetadata RequestId"
        )


def test_the_version_or_the_target_overrules_the_action(node):
    assert call(node, "ListTopics", Version="2012-11-05").outcome == (400, "InvalidAction")
    assert call(node, "ListQueues", Version="2010-03-31").outcome == (400, "InvalidAction")
    assert protocols.post_json(node, "ListTopics", {}).outcome == (400, "InvalidAction")


def test_a_topic_arn_tells_whose_permission_is_meant(sns, sqs, node, topic, url):
    of_sns = {"AWSAccountId.member.1": ACCOUNT, "ActionName.member.1": "Publish"}
    response = call(node, "AddPermission", TopicArn=topic, Label="for-topic", **of_sns)
    assert outline(response) == "AddPermissionResponse ResponseMetadata RequestId"
    of_sqs = {"AWSAccountId.1": ACCOUNT, "ActionName.1": "SendMessage"}
    call(node, "AddPermission", QueueUrl=url, Label="for-queue", **of_sqs)
    assert "for-topic" in of_topic(sns, topic)["Policy"]
    assert "for-queue" in protocols.attributes_of(sqs, url)["Policy"]
    call(node, "RemovePermission", TopicArn=topic, Label="for-topic")
    assert len(json.loads(of_topic(sns, topic)["Policy"])["Statement"]) == 1


def test_empty_lists_are_read_and_written(node, topic):
    for action, name in ("TagResource", "Tags"), ("UntagResource", "TagKeys"):
        response = call(node, action, ResourceArn=topic, **{name: ""})
        assert outline(response) == f"{action}Response {action}Result ResponseMetadata RequestId"
    assert "<Tags/>" in call(node, "ListTagsForResource", ResourceArn=topic).text
    listed = call(node, "ListSubscriptionsByTopic", TopicArn=topic, NextToken="").text
    assert "Result><Subscriptions/></" in listed


def test_nothing_is_flattened(sns, sqs, node, topic):
    url, entry = subscribed(sns, sqs, topic, **RAW), "PublishBatchRequestEntries.member.1."
    attribute = {"Name": "a", "Value.DataType": "String", "Value.StringValue": "v"}
    fields = {f"{entry}MessageAttributes.entry.1.{name}": to for name, to in attribute.items()}
    fields |= {f"{entry}Id": "one", f"{entry}Message": "m"}
    response = call(node, "PublishBatch", TopicArn=topic, **fields)
    assert "Result Successful member Id MessageId Failed ResponseMetadata" in outline(response)
    assert "<Failed/>" in response.text
    assert take(sqs, url)[0]["MessageAttributes"] == {"a": text("v")}
    attributes = call(node, "GetTopicAttributes", TopicArn=topic)
    assert "Result Attributes entry key value entry" in outline(attributes)


def test_an_error_has_no_detail(node):
    response = call(node, "GetTopicAttributes", TopicArn=MISSING)
    assert outline(response) == "ErrorResponse Error Type Code Message RequestId"
    assert response.outcome == (404, "NotFound")


def test_without_keys_the_caller_is_the_accounts_root(node):
    identity = protocols.result(sdk.client(node.url, service="sts").get_caller_identity())
    root = f"arn:aws:iam::{ACCOUNT}:root"
    assert identity == {"Account": ACCOUNT, "UserId": ACCOUNT, "Arn": root}
    document = ElementTree.fromstring(call(node, "GetCallerIdentity").body)
    assert document.tag == "{https://sts.amazonaws.com/doc/2011-06-15/}GetCallerIdentityResponse"
