"""What a queue gets of a published message."""

import json

from support import sdk


def test_one_publish_reaches_each_matching_queue_in_its_own_form(sns, plain_sqs):
    topic = sdk.new_topic(sns)
    raw, wrapped, picky = (sdk.new_queue(plain_sqs) for _ in range(3))
    sdk.subscribe(sns, topic, raw, RawMessageDelivery="true")
    subscription = sdk.subscribe(sns, topic, wrapped)
    sdk.subscribe(sns, topic, picky, FilterPolicy='{"kind": ["other"]}')

    attributes = {"kind": {"DataType": "String", "StringValue": "order"}}
    published = sns.publish(TopicArn=topic, Message="é", MessageAttributes=attributes)
    assert sdk.drain(plain_sqs, raw) == ["é"]
    [envelope] = map(json.loads, sdk.drain(plain_sqs, wrapped))
    assert (envelope["Message"], envelope["MessageId"]) == ("é", published["MessageId"])
    assert envelope["UnsubscribeURL"].endswith(subscription)
    assert sdk.counts(plain_sqs, picky) == (0, 0, 0)
