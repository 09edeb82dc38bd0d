"""What tests of topics often do with boto3's clients."""

import json
from contextlib import contextmanager

import pytest
from botocore.exceptions import ClientError

from support import protocols, sdk

ACCOUNT = "000000000000"
ARN_PREFIX = f"arn:aws:sns:us-east-1:{ACCOUNT}:"
MISSING = ARN_PREFIX + "missing"
RAW = {"RawMessageDelivery": "true"}
_STATUSES = {"NotFound": 404, "ResourceNotFound": 404, "AuthorizationError": 403} | {
    f"{what}LimitExceeded": 403 for what in ("Topic", "Subscription", "FilterPolicy")
}


class InTurn(protocols.EveryNode):
    """For any service and key. It leaves all checks to the server, and never retries."""

    def __init__(self, service, nodes, key=("test", "test")):
        self._connect(nodes, lambda url: sdk.client(url, key, protocols.UNGUARDED, service))


@contextmanager
def refused(code, phrase=""):
    with pytest.raises(ClientError) as caught:
        yield
    error, metadata = caught.value.response["Error"], caught.value.response["ResponseMetadata"]
    expected = code, _STATUSES.get(code, 400), "Sender"
    assert (error["Code"], metadata["HTTPStatusCode"], error["Type"]) == expected, error
    assert phrase in error["Message"]


def invalid(phrase=""):
    return refused("InvalidParameter", phrase)


def text(value, data_type="String"):
    return {"DataType": data_type, "StringValue": value}


def dead_letters_to(url):
    return {"RedrivePolicy": json.dumps({"deadLetterTargetArn": sdk.queue_arn(url)})}


def subscribed(sns, sqs, topic, fifo=False, **attributes):
    """A new queue."""
    sdk.subscribe(sns, topic, url := sdk.new_queue(sqs, fifo), **attributes)
    return url


def publish(sns, topic, message="hello", **parameters):
    return protocols.result(sns.publish(TopicArn=topic, Message=message, **parameters))


def publish_batch(sns, topic, *entries):
    numbered = [{"Id": str(number), "Message": "m"} | each for number, each in enumerate(entries)]
    return protocols.result(sns.publish_batch(TopicArn=topic, PublishBatchRequestEntries=numbered))


def take(sqs, url):
    """Receive and delete what is there now, up to ten messages."""
    if messages := sdk.receive(sqs, url, MessageAttributeNames=["All"]):
        sdk.delete_all(sqs, url, messages)
    return messages


def taken(sqs, url):
    return protocols.bodies(take(sqs, url))


def of_topic(sns, topic):
    return sns.get_topic_attributes(TopicArn=topic)["Attributes"]


def set_topic(sns, topic, **attributes):
    for name, value in attributes.items():
        sns.set_topic_attributes(TopicArn=topic, AttributeName=name, AttributeValue=value)


def of_subscription(sns, arn):
    return sns.get_subscription_attributes(SubscriptionArn=arn)["Attributes"]


def set_subscription(sns, arn, **attributes):
    for name, value in attributes.items():
        sns.set_subscription_attributes(
            SubscriptionArn=arn, AttributeName=name, AttributeValue=value
        )


def good_requests(topic, subscription, queue, body="hello"):
    """A valid request for each action but ConfirmSubscription, for which none can be."""
    message = {"Message": body, "Subject": "s", "MessageGroupId": "g"}
    message["MessageAttributes"] = {"a": text(body), "b": text(f'["{body}"]', "String.Array")}
    settings = {"Policy": '{"Statement": []}', "DeliveryPolicy": '{"http": {}}'}
    if topic.endswith(".fifo"):
        message["MessageDeduplicationId"] = "d"
        settings["FifoTopic"] = "true"
    options = {"FilterPolicy": '{"a": [{"exists": true}]}'} | dead_letters_to(queue)
    tags, on_topic = [{"Key": "k", "Value": "v"}], {"TopicArn": topic}
    on_subscription = {"SubscriptionArn": subscription}
    return {
        "CreateTopic": {"Name": topic.rpartition(":")[2], "Attributes": settings, "Tags": tags},
        "ListTopics": {"NextToken": ""},
        "GetTopicAttributes": on_topic,
        "SetTopicAttributes": on_topic
        | {"AttributeName": "DeliveryPolicy", "AttributeValue": "{}"},
        "Subscribe": on_topic
        | {"Protocol": "sqs", "Endpoint": sdk.queue_arn(queue), "Attributes": options},
        "ConfirmSubscription": on_topic | {"Token": "t"},
        "ListSubscriptions": {"NextToken": ""},
        "ListSubscriptionsByTopic": on_topic | {"NextToken": ""},
        "GetSubscriptionAttributes": on_subscription,
        "SetSubscriptionAttributes": on_subscription
        | {"AttributeName": "FilterPolicy", "AttributeValue": options["FilterPolicy"]},
        "Publish": on_topic | message,
        "PublishBatch": on_topic | {"PublishBatchRequestEntries": [{"Id": "a", **message}]},
        "TagResource": {"ResourceArn": topic, "Tags": tags},
        "UntagResource": {"ResourceArn": topic, "TagKeys": ["k"]},
        "ListTagsForResource": {"ResourceArn": topic},
        "AddPermission": on_topic
        | {"Label": "l", "AWSAccountId": ["1" * 12], "ActionName": ["Publish"]},
        "RemovePermission": on_topic | {"Label": "l"},
        "Unsubscribe": on_subscription,
        "DeleteTopic": on_topic,
    }
