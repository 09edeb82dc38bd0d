"""Seeded fuzzing of SNS's actions on a live node. FUZZ_SCALE=100 runs it for longer."""

import json
import os
import random
from collections import Counter
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest

from quorumq.node.front.actions import SNS_ACTIONS
from quorumq.node.front.sns import subscription_attributes, topic_attributes
from support import keys, sdk
from support import sqs_fuzz as fuzz
from support.sns_calls import good_requests, of_topic, take

pytestmark = pytest.mark.nodes

SCALE = int(os.environ.get("FUZZ_SCALE", 1))
SETTABLE = {
    "SetTopicAttributes": sorted(topic_attributes.WRITABLE),
    "SetSubscriptionAttributes": sorted(subscription_attributes.WRITABLE),
}
PAIRS = {"Attributes": ("key", "value"), "MessageAttributes": ("Name", "Value")}
LAST = ["Unsubscribe"] * 4 + ["DeleteTopic"] * 4


def fields_of(members, prefix=""):
    for name, value in members.items():
        if isinstance(value, dict) and name in PAIRS:
            pairs = [dict(zip(PAIRS[name], pair, strict=True)) for pair in value.items()]
            value = {"entry": dict(enumerate(pairs, 1))}
        elif isinstance(value, list):
            value = {"member": dict(enumerate(value, 1))}
        if isinstance(value, dict):
            yield from fields_of(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", str(value)


def varied(chance, action, parameters):
    """Changing one value at a time would seldom get a strange one past its name."""
    if action in SETTABLE and chance.random() < 0.8:
        name = chance.choice([each for each in SETTABLE[action] if "Feedback" not in each])
        return parameters | {"AttributeName": name, "AttributeValue": chance.choice(fuzz.TEXTS)}
    if action == "Publish" and chance.random() < 0.3:
        message = json.dumps({"default": fuzz.SECRET, "sqs": chance.choice(fuzz.TEXTS)})
        parameters = parameters | {"MessageStructure": "json", "Message": message}
    return fuzz.mutated(chance, parameters)


def send_varied(chance, node, action, parameters, signer):
    parameters, as_json = varied(chance, action, parameters), chance.random() < 0.3
    if as_json:
        request = keys.as_json(node.port, action, **parameters)
        request.headers["X-Amz-Target"] = f"QuorumQTopics.{action}"
    else:
        request = keys.as_form(node.port, action)
        request.body += (
            b"&" + urlencode(list(fields_of(parameters)), errors="surrogatepass").encode()
        )
    if not (intact := chance.random() < 0.85):
        request.body = fuzz.damaged(chance, request.body)
    if chance.random() < 0.3:
        request.headers["amz-sdk-invocation-id"] = "same"
    response = request.signed(signer, service="sqs" if as_json else "sns").send()
    assert response.status < 500, (action, request.body[:2000])
    (json.loads if as_json else ElementTree.fromstring)(response.body)
    if intact:  # damage can make a message part of another value
        assert fuzz.SECRET not in response.text
    return response.status


def test_a_live_node_answers_anything_in_good_form_and_never_fails(tmp_path):
    chance, statuses, succeeded = random.Random(4), Counter(), set()
    rights = {"owner": {right: ["t-*", "q-*"] for right in ("send", "consume", "manage")}}
    with keys.keyed_cluster(tmp_path, rights, 1, ["--checkpoint-bytes", "65536"]) as cluster:
        [node] = cluster.start().nodes
        sns, sqs = (sdk.client(node.url, keys.ADMIN, service=name) for name in ("sns", "sqs"))

        def everything():
            pages = sns.get_paginator("list_topics").paginate()
            return [of_topic(sns, arn) for arn in pages.search("Topics[].TopicArn")]

        for round_number in range(12 * SCALE):
            is_fifo = bool(round_number % 2)
            topic, url = sdk.new_topic(sns, is_fifo), sdk.new_queue(sqs, is_fifo)
            good = good_requests(topic, sdk.subscribe(sns, topic, url), url, fuzz.SECRET)
            assert good.keys() == SNS_ACTIONS.keys()
            often = [*SETTABLE, "Subscribe", "Publish", "PublishBatch"] * 3
            actions = [each for each in good if each not in LAST] + often
            last = LAST if round_number % 3 else []
            for action in chance.choices(actions, k=200) + last:
                signer = chance.choice([keys.ADMIN, keys.key("owner")])
                statuses[status := send_varied(chance, node, action, good[action], signer)] += 1
                if status == 200:
                    succeeded.add(action)
            while take(sqs, url):  # whatever was let through must also be delivered
                pass

        assert set(statuses) <= {200, 400, 403, 404}
        assert min(statuses[200], statuses[400]) > statuses.total() // 10
        assert succeeded == SNS_ACTIONS.keys() - {"ConfirmSubscription"}
        before = everything()
        node.kill()
        cluster.start()
        assert everything() == before
    assert fuzz.SECRET not in node.log_path.read_text()
